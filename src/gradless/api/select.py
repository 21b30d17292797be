"""`select`."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from gradless.arrays import FloatArray
from gradless.core.result import Limit
from gradless.core.search import Stop
from gradless.running.driver import drive
from gradless.running.evaluator import Evaluator
from gradless.running.objective import Objective
from gradless.running.progress import ProgressBar
from gradless.sampling.streams import Seed, resolve_seed
from gradless.selection.designs import Designs
from gradless.selection.result import Selection

if TYPE_CHECKING:
    from gradless.selection.selector import Selector


def select(
    simulate: Callable[..., Any],
    designs: Iterable[Any] | int,
    *,
    budget: int | None = None,
    method: str = "auto",
    top: int = 1,
    confidence: float | None = None,
    indifference: float | None = None,
    common_random_numbers: bool | None = None,
    first_stage: int | None = None,
    step: int | None = None,
    maximize: bool = False,
    max_time: float | None = None,
    seed: Seed = None,
    workers: int = 1,
    timeout: float | None = None,
    progress: bool | None = None,
) -> Selection:
    """Find the design with the least mean, in as few replications as possible.

    Parameters
    ----------
    simulate : callable
        Takes a design, runs one replication and returns a number. If it names a parameter `rng`,
        it gets a NumPy generator. An exception, NaN or infinity is a failed replication.
    designs : iterable or int
        Any objects, the rows of an array or DataFrame, or a count `n` for `range(n)`.
    budget : int, optional
        The most replications. They are all spent, unless `confidence` is reached first. Without a
        budget, the run stops at `confidence`, or after 20,000 replications and 100 more a design
        ("kn" runs to its end).
    method : {"auto", "equal", "ocba", "ocba_m", "kn"}
        "auto" is a top-two rule or, given an `indifference`, Kim and Nelson's procedure ("kn").
    top : int
        How many of the best designs to find.
    confidence : float, optional
        Stop when the choice is this likely to be right. Without a budget, and for "kn", 0.95.
    indifference : float, optional
        The least gap between means that matters.
    common_random_numbers : bool, optional
        Whether the n-th replications of all designs get the same `rng`. By default they do, if
        `simulate` takes one.
    first_stage : int, optional
        The least replications for each design. By default 2 for "auto" and "equal", 10 for OCBA,
        and 10 for "kn" (20 above 30 designs).
    step : int, optional
        The replications in each later round. By default rounds grow with the run.
    maximize : bool
        Find the greatest mean instead.
    max_time, seed, workers, timeout, progress
        As for `minimize`.

    Returns
    -------
    Selection

    Examples
    --------
    >>> def cost(staff, rng):
    ...     return 2 * staff + rng.exponential(50 / staff)
    >>> select(cost, [1, 2, 5, 10, 20], budget=200, seed=0).best
    5
    """
    from gradless.selection.selector import Selector  # Workers need not load Numba.

    domain = Designs(designs)
    objective = Objective(simulate, domain, resolve_seed(seed))
    if common_random_numbers and not objective.takes_rng:
        raise ValueError(
            "common_random_numbers = True needs a simulate that draws from a parameter named rng."
        )
    search = Selector(
        len(domain.items),
        budget=budget,
        method=method,
        top=top,
        confidence=confidence,
        indifference=indifference,
        common_random_numbers=objective.takes_rng and common_random_numbers in (None, True),
        first_stage=first_stage,
        step=step,
        maximize=maximize,
    )
    evaluator = Evaluator(
        objective, budget=search.budget, max_time=max_time, workers=workers, timeout=timeout
    )

    def keep_short_round(_: FloatArray, values: FloatArray) -> None:
        if evaluator.count > search.spent:
            search.tell_first(values)

    def note() -> tuple[int, str]:
        return evaluator.count, f"pcs {search.pcs:.3f}"

    with evaluator:
        try:
            status = drive(search, evaluator, keep_short_round, ProgressBar(progress, budget, note))
        except KeyboardInterrupt as interrupt:
            result = _result(search, domain, evaluator, Limit.INTERRUPTED)
            interrupt.result = result  # type: ignore[attr-defined]
            interrupt.add_note(f"The best so far is this exception's .result:\n{result}")
            raise
    return _result(search, domain, evaluator, status)


def _result(search: "Selector", domain: Designs, evaluator: Evaluator, status: str) -> Selection:
    chosen = search.chosen
    if len(chosen) < search.top and status in (Limit.BUDGET, Stop.CONVERGED):
        status = Stop.FAILED
    top = [domain.items[i] for i in chosen.tolist()]
    reached = status == Stop.CONVERGED or (search.confidence is None and len(top) == search.top)
    return Selection(
        best=top[0] if top else None,
        index=int(chosen[0]) if top else None,
        top=top,
        top_indices=chosen,
        means=search.means,
        stderr=search.stderr,
        counts=search.counts,
        pcs=search.pcs,
        guaranteed=search.guaranteed,
        nfev=evaluator.count,
        failures=evaluator.failures.total,
        success=reached and status != Limit.INTERRUPTED,
        status=str(status),
        message=_explain(search, evaluator, status),
        designs=domain.items,
        method=search.method,
        maximize=search.maximize,
        seed=evaluator.objective.seed,
    )


def _explain(search: "Selector", evaluator: Evaluator, status: str) -> str:
    if status == Stop.FAILED:
        first = evaluator.failures.first
        cause = first.message if first else "The simulation returned NaN or infinity."
        return (
            f"Too few designs work: {evaluator.failures.total:,} of {evaluator.count:,} "
            f"replications failed. {cause}"
        )
    if search.guaranteed:
        message = (
            f"For normal outputs, the choice is right with probability {search.confidence:g} or "
            f"more if the best design leads by {search.indifference:g} or more."
        )
    elif status == Stop.CONVERGED and search.method == "kn":
        message = "One design is left, but the guarantee does not hold: some replications failed."
    elif status == Stop.CONVERGED:
        alone = len(search.counts) - search.set_aside == search.top
        message = "There is no other design to choose." if alone else "The confidence was reached."
    else:
        message = _LIMITS[status]
        if search.method == "kn":
            message += " The procedure had not finished, so the guarantee does not hold."
        elif search.confidence is not None:
            message += (
                f" A confidence of {search.confidence:g} was not established. The best designs may "
                "be tied: give a larger budget, or an indifference."
            )
    if search.set_aside:
        message += f" Designs set aside because they kept failing: {search.set_aside:,}."
    return message


_LIMITS: dict[str, str] = {
    Limit.BUDGET: "The budget is spent.",
    Limit.MAX_TIME: "The time ran out.",
    Limit.INTERRUPTED: "The run was interrupted.",
}
