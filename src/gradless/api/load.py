"""`load`: the result so far of a logged run, whether it is live, finished or broken off."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gradless.core.history import Failed, History
from gradless.core.result import Limit, Result
from gradless.core.search import Incumbent
from gradless.core.space import Space
from gradless.core.variables import Integer
from gradless.running.driver import negated
from gradless.running.log.description import decode, read_space
from gradless.running.log.file import Contents, LogError, PathLike, read_log
from gradless.running.log.lock import is_live
from gradless.selection.result import Selection

RUNNING = "running"
_UNFINISHED = {
    RUNNING: "The run is still going.",
    Limit.INTERRUPTED: "The run stopped before its end. The same call or command resumes it.",
}


@dataclass(frozen=True, eq=False, repr=False)
class LoggedSelection(Selection):
    """A `Selection` with its `history`, in which the one variable is the design's `index`."""

    history: History


def load(path: PathLike) -> Result | LoggedSelection:
    """Read the log of `minimize`, `maximize`, `select` or `gradless run`, even while it runs.

    None of the user's code is needed, and none is run. Designs and choices that were not plain
    data come back as text.

    Returns
    -------
    Result or Selection
        Its `.status` is "running" or "interrupted" until the run has ended. Its `.history` also
        has `.durations`, and in `.failed` the status and error of each failure.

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
    file = Path(path).expanduser().resolve()
    if not file.exists():
        raise FileNotFoundError(f"There is no log at {file}.")
    # Asked first, so that a run that ends meanwhile is not taken for one that broke off.
    live = is_live(file)
    if (stored := read_log(file)) is None:
        raise LogError(f"{file} is empty: no run has begun to write it.")
    fields = decode(stored.facts.get("result"))
    if live or not fields or fields["nfev"] != len(stored.rows.ids):
        status = RUNNING if live else Limit.INTERRUPTED
        fields = {"success": False, "status": str(status), "message": _UNFINISHED[status]}
        if stored.facts.get("hopeless"):
            cause = stored.failures[0].message
            fields |= {"status": "failed", "message": f"Every evaluation failed. {cause}"}
    fields |= {
        "nfev": len(stored.rows.ids),
        "failures": len(stored.failures),
        "seed": stored.facts["seed"],
    }
    return (_selection if stored.facts["problem"]["kind"] == "select" else _result)(stored, fields)


def _result(stored: Contents, fields: dict[str, Any]) -> Result:
    space, rows = read_space(stored.facts["problem"]), stored.rows
    history = _history(stored, space)
    if estimate := decode(stored.facts.get("estimate")):
        point, fun, stderr = np.array(estimate["point"]), estimate["fun"], estimate["stderr"]
    else:
        best = Incumbent(space.points(space.start[None])[0])
        if len(rows.ids):
            best.offer(rows.points, negated(rows.values) if history.maximize else rows.values)
        point, fun, stderr = best.point, -best.cost if history.maximize else best.cost, 0.0
    x, fun = space.arguments(point[None])[0], fun if math.isfinite(fun) else math.nan
    return Result(x=x, fun=fun, stderr=stderr, history=history, **fields)


def _selection(stored: Contents, fields: dict[str, Any]) -> LoggedSelection:
    from gradless.api.selecting import Resumable, findings
    from gradless.selection.selector import MOST_BUDGET

    problem = stored.facts["problem"]
    designs = decode(problem["designs"])
    maximize = problem["goal"] == "maximize"
    search = Resumable(len(designs), budget=MOST_BUDGET, maximize=maximize, **problem["options"])
    search.adopt(stored.rows)
    chosen = fields.pop("top_indices", search.chosen).astype(np.int64)
    space = Space(variables={"index": Integer(0, max(1, len(designs) - 1))})
    fields = findings(search, designs, chosen) | fields
    return LoggedSelection(history=_history(stored, space), **fields)


def _history(stored: Contents, space: Space) -> History:
    rows = stored.rows
    values = rows.values if rows.values.ndim > 1 else rows.values[:, None]
    return History(
        x=rows.points,
        fun=values[:, 0],
        constraints=values[:, 1:],
        step_sizes=np.array(stored.facts.get("step_sizes") or [], float).reshape(-1, 2),
        space=space,
        maximize=stored.facts["problem"]["goal"] == "maximize",
        durations=rows.durations,
        failed={index: Failed(why.status, why.message) for index, why in stored.failures.items()},
    )
