"""`load`: the result so far of a logged run, whether it is live, finished or broken off."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gradless.core.archive import Archive
from gradless.core.designs import Scatter
from gradless.core.fit import Fit, fit_fields
from gradless.core.front import Front, front_fields
from gradless.core.generations import Plan
from gradless.core.history import History
from gradless.core.outputs import Outputs
from gradless.core.result import Estimate, Limit, Result, answer
from gradless.running.log.contents import Contents, read_log
from gradless.running.log.description import decode, read_problem
from gradless.running.log.file import LogError, PathLike
from gradless.running.log.lock import is_live
from gradless.selection.designs import DESIGN_SPACE
from gradless.selection.replications import read_outputs
from gradless.selection.result import Selection

_UNFINISHED = {
    Limit.RUNNING: "The run is still going.",
    Limit.INTERRUPTED: "The run stopped before its end. The same call or command resumes it.",
}


@dataclass(frozen=True, eq=False, repr=False)
class LoggedSelection(Selection):
    """A `Selection` with its `history`, in which the one variable is the design's `index`."""

    history: History


@dataclass(frozen=True)
class LoggedRun:
    """A log's result, with what was asked for.

    Attributes
    ----------
    outputs : Outputs
        The objective's name, the limits and their tolerances.
    options : dict
        Those of a selection, or the method and the other settings of a search.
    by_hand, of_program : bool
        Whether the caller asks and tells, and whether each evaluation runs a study's command.
    pending : int
        The trials that were handed out, and have no result.
    """

    result: Result | Front | LoggedSelection
    outputs: Outputs
    plan: Plan
    options: dict[str, Any]
    by_hand: bool
    of_program: bool
    pending: int


def load(path: PathLike) -> Result | Front | LoggedSelection:
    """Read the log of any search, fit, front, selection or study, even while it runs.

    None of the user's code is needed, and none is run. Designs and choices that were not plain
    data come back as text.

    Returns
    -------
    Result, Fit, Front or Selection
        Its `.status` is "running" or "interrupted" until the run has ended. Its `.history` also
        has `.durations` and `.spans`.

    Examples
    --------
    >>> import tempfile
    >>> from gradless import minimize
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = minimize(lambda x: x @ x, [1, 2], budget=50, log=f"{folder}/run.db")
    ...     result = load(f"{folder}/run.db")
    >>> result.nfev, list(result.history.table())
    (50, ['x0', 'x1', 'fun', 'status', 'error', 'duration'])
    """
    return load_run(path).result


def load_run(path: PathLike) -> LoggedRun:
    """Like `load`, with all else that a report tells."""
    file = Path(path).expanduser().resolve()
    if not file.exists():
        raise FileNotFoundError(f"There is no log at {file}.")
    # Asked first, so that a run that ends meanwhile is not taken for one that broke off.
    live = is_live(file)
    if (stored := read_log(file)) is None:
        raise LogError(f"{file} is empty: no run has begun to write it.")
    facts = stored.facts
    fields = decode(facts.get("result"))
    if live or not fields or fields["status"] == Limit.INTERRUPTED:
        # A study that is run by hand has no process between its calls.
        status = Limit.RUNNING if live or "call" in facts else Limit.INTERRUPTED
        fields = {"success": False, "status": str(status), "message": _UNFINISHED[status]}
        if facts.get("hopeless") and stored.first_failure:
            cause = stored.first_failure.message
            fields |= {"status": "failed", "message": f"Every evaluation failed. {cause}"}
    fields["seed"] = facts["seed"]
    problem = facts["problem"]
    if problem["kind"] == "select":
        options = decode(problem["options"]) | {"maximize": problem["goal"] == "maximize"}
        outputs = read_outputs(options.get("objective"), options.get("constraints"))
        archive = stored.archive(DESIGN_SPACE, outputs)
        result: Any = _selection(stored, archive, options, fields)
    else:
        options, archive = decode(problem), stored.archive(*read_problem(problem))
        result = _result(stored, archive, fields)
    pending = archive.asked - archive.nfev
    return LoggedRun(
        result, archive.outputs, stored.plan(), options, "call" in facts, "id" in facts, pending
    )


def _result(stored: Contents, archive: Archive, fields: dict[str, Any]) -> Result | Front:
    facts = stored.facts
    estimate = Estimate.from_fields(decode(facts.get("estimate")), archive.outputs.sign)
    history = archive.history(facts.get("step_sizes") or [], stored.durations, stored.spans)
    if facts["problem"]["kind"] == "pareto":
        return Front(
            **fields | front_fields(archive, history, Scatter.from_fields(facts.get("scatter")))
        )
    if facts["problem"]["kind"] == "least_squares":
        found = fit_fields(archive, estimate, decode(facts.get("fit")))
        return Fit(**fields | found, history=history)
    return Result(**fields | answer(archive, estimate), history=history)


def _selection(
    stored: Contents, archive: Archive, options: dict[str, Any], fields: dict[str, Any]
) -> LoggedSelection:
    from gradless.selection.findings import findings
    from gradless.selection.search import selector_of
    from gradless.selection.selector import MOST_BUDGET

    designs, maximize = decode(stored.facts["problem"]["designs"]), options["maximize"]
    selector = selector_of(archive, len(designs), options, MOST_BUDGET, stored.facts.get("counted"))
    chosen = fields.pop("top_indices", selector.chosen).astype(np.int64)
    fields = findings(selector, archive, designs, chosen) | fields | {"nfev": archive.nfev}
    history = replace(archive.history([], stored.durations, stored.spans), maximize=maximize)
    return LoggedSelection(history=history, **fields)
