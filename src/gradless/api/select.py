"""`select`."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from gradless.core.archive import Archive
from gradless.core.generations import Plan
from gradless.running.log.description import encode
from gradless.running.loop import run
from gradless.running.objective import Objective
from gradless.running.study import Setup
from gradless.sampling.streams import Seed, resolve_seed
from gradless.selection.designs import DESIGN_SPACE, Designs
from gradless.selection.replications import read_outputs
from gradless.selection.result import Selection

if TYPE_CHECKING:
    from gradless.running.log.file import PathLike


def select(
    simulate: Callable[..., Any],
    designs: Iterable[Any] | int,
    *,
    objective: str | None = None,
    constraints: Mapping[str, Any] | None = None,
    quantile: float | None = None,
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
    executor: Any = None,
    asynchronous: bool | None = None,
    timeout: float | None = None,
    log: "PathLike | None" = None,
    accept_edits: bool = False,
    recheck: bool = True,
    progress: bool | None = None,
) -> Selection:
    """Find the design with the least mean or quantile, in as few replications as possible.

    A replication is one run of a random simulation, for one design.

    Parameters
    ----------
    simulate : callable
        Takes a design, runs one replication and returns a number, or a dict of outputs. If it
        names a parameter `rng`, it gets a NumPy generator. An exception, NaN or infinity is a
        failed replication, but a `quantile` counts an infinite objective as a value.
    designs : iterable or int
        Any objects, the rows of an array or DataFrame, or a count `n` for `range(n)`.
    objective : str, optional
        The output to rank by, if `simulate` returns a dict.
    constraints : dict, optional
        A pair `(low, high)` for each output whose mean is limited, with None for an open end. An
        output may be an array. Only a design that meets them all is chosen.
    quantile : float, optional
        Rank by this quantile of the objective, such as 0.95, and not by its mean.
    budget : int, optional
        The most replications. They are all spent, unless `confidence` is reached first. Without a
        budget, the run stops at `confidence`, or after 20,000 replications and 100 more a design
        ("kn" runs to its end).
    method : {"auto", "equal", "ocba", "ocba_m", "kn"}
        "auto" is a top-two rule or, given an `indifference`, Kim and Nelson's procedure ("kn").
        With `constraints` or a `quantile`, there are only the top-two rule and "equal".
    top : int
        How many of the best designs to find.
    confidence : float, optional
        Stop when the choice is this likely to be right. Without a budget, and for "kn", 0.95.
        For means, that takes about 100 replications a design, to have seen any rare event.
    indifference : float, optional
        The least gap in the objective that matters.
    common_random_numbers : bool, optional
        Whether the n-th replications of all designs get the same `rng`. By default they do, if
        `simulate` takes one.
    first_stage : int, optional
        The least replications for each design. By default 2 for "auto" and "equal", 10 for OCBA,
        and 10 for "kn" (20 above 30 designs).
    step : int, optional
        The replications in each later round. By default rounds grow with the run.
    maximize : bool
        Find the greatest instead.
    max_time, seed, workers, executor, asynchronous, timeout, log, accept_edits, recheck, progress
        As for `minimize`.

    Returns
    -------
    Selection
        The `.best` design, and `.pcs`, the estimated chance that the choice is right.

    Examples
    --------
    >>> def cost(staff, rng):
    ...     return 2 * staff + rng.exponential(50 / staff)
    >>> select(cost, [1, 2, 5, 10, 20], budget=200, seed=0).best
    5
    >>> def day(staff, rng):
    ...     return {"cost": staff, "wait": rng.exponential(50 / staff)}
    >>> select(day, [5, 10, 20, 40], objective="cost", constraints={"wait": (None, 4)}, seed=0).best
    20
    """
    # Imported late, as workers need not load Numba.
    from gradless.selection.search import SelectionSearch
    from gradless.selection.selector import Selector

    domain, outputs = Designs(designs), read_outputs(objective, constraints, quantile)
    function = Objective(simulate, domain, resolve_seed(seed), outputs=outputs)
    if common_random_numbers and not function.takes_rng:
        raise ValueError(
            "common_random_numbers = True needs a simulate that draws from a parameter named rng."
        )
    options: dict[str, Any] = {
        "method": method,
        "top": top,
        "confidence": confidence,
        "indifference": indifference,
        "common_random_numbers": function.takes_rng and common_random_numbers in (None, True),
        "first_stage": first_stage,
        "step": step,
    }
    # A list keeps the order of the limits, which is that of the values in a log.
    limits = [{name: [end.tolist() for end in ends]} for name, ends in outputs.limits.items()]
    aim = {"objective": objective, "constraints": limits or None, "quantile": quantile}
    options |= {key: value for key, value in aim.items() if value is not None}
    # Built now, so that wrong options are refused before any worker starts.
    first = Selector(len(domain.items), budget=budget, maximize=maximize, **options)
    cap, unused = first.budget, {budget: first}

    def search(archive: Archive, seed: int, width: int, state: Any) -> SelectionSearch:
        return SelectionSearch(
            archive, domain.items, options | {"maximize": maximize}, seed, unused
        )

    def describe() -> tuple[dict[str, Any], dict[str, Any]]:
        goal = "maximize" if maximize else "minimize"
        problem = {"kind": "select", "goal": goal, "designs": domain.items, "options": options}
        return encode(problem), {
            "the simulation": simulate,
            "the designs": tuple(filter(callable, domain.items)),
        }

    given, plan = None if seed is None else function.seed, Plan(budget and cap)
    return run(
        Setup(DESIGN_SPACE, outputs, search, given, plan, cap, describe, may_overlap=True),
        function,
        max_time=max_time,
        workers=workers,
        executor=executor,
        asynchronous=asynchronous,
        timeout=timeout,
        log=log,
        accept_edits=accept_edits,
        recheck=recheck,
        progress=progress,
    )
