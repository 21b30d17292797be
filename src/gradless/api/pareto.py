"""`pareto`."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from gradless.api.minimize import Function, describing, exploring, planned, reviewing
from gradless.core.archive import MOST_POINT_BYTES, Archive
from gradless.core.box import Bounds
from gradless.core.constraints import Constraints
from gradless.core.front import Front
from gradless.core.generations import TrialSearch
from gradless.core.objectives import Objectives, read_goals
from gradless.core.result import Snapshot
from gradless.core.space import Space, Start
from gradless.core.variables import Variable
from gradless.running.loop import run
from gradless.running.objective import Objective, Simulator
from gradless.running.several_objectives import SeveralObjectives
from gradless.running.study import Setup
from gradless.sampling.streams import Seed, resolve_seed

if TYPE_CHECKING:
    from gradless.running.log.file import PathLike

CAP_PER_VARIABLE, MOST_CAP = 500, 50_000


def pareto(
    f: Function,
    x0: Start = None,
    *,
    bounds: Bounds = None,
    space: Mapping[str, Variable] | None = None,
    objectives: Mapping[str, str] | list[str] | None = None,
    constraints: Any = (),
    known: Any = None,
    budget: int | None = None,
    sigma: Start = None,
    noisy: bool | None = None,
    batch: bool = False,
    max_time: float | None = None,
    seed: Seed = None,
    workers: int = 1,
    executor: Any = None,
    asynchronous: bool | None = None,
    timeout: float | None = None,
    log: "PathLike | None" = None,
    accept_edits: bool = False,
    recheck: bool = True,
    callback: Callable[[Snapshot], object] | None = None,
    progress: bool | None = None,
) -> Front:
    """Find the trade-off between two to four objectives: the designs that no other beats in all.

    The arguments that are not described here are those of `minimize`.

    Parameters
    ----------
    f : callable
        Takes a float array, or a dict if there is a `space`. Returns a tuple of numbers, which are
        named `f0`, `f1` and so on, or a dict of outputs. Their units do not matter.
    objectives : dict or list, optional
        The goal of each objective, as in `{"mass": "minimize", "stiffness": "maximize"}`. For a
        tuple, a list of the goals will do, and by default all are minimized.
    constraints : dict, callable, SciPy constraint, or a list of those
        As for `minimize`. An objective may have limits too.
    budget : int, optional
        How many evaluations to make, by default 500 a variable. A small budget says that they are
        dear, so a model of the results chooses each point.
    noisy : bool, optional
        By default a few evaluations are repeated to find out. Under noise, the end of the budget
        goes to fresh evaluations of some designs, and the front is made of their means.
    batch : bool
        If true, `f` takes an `(n, d)` array, or a dict of columns. It returns an array with a row
        for each point, or a tuple or a dict with a column for each objective.
    callback : callable, optional
        Gets `.x` and `.fun` of the front so far, `.nfev` and `.failures`. Returning true stops.

    Returns
    -------
    Front
        Those designs `.x`, their objectives `.fun`, and a `.compromise` among them.

    Examples
    --------
    >>> front = pareto(lambda x: (x[0] ** 2, (x[0] - 2) ** 2), bounds=[(-5, 5)], seed=0)
    >>> front.x.min().round(1) + 0, front.x.max().round(1), front.compromise.x.round(1)
    (np.float64(0.0), np.float64(2.0), array([1.]))
    """
    review = reviewing(callback)
    setup, function = set_up(
        f, x0, bounds, space, objectives, constraints, known, budget, sigma, noisy, batch, seed
    )
    return run(
        setup,
        function,
        max_time=max_time,
        workers=workers,
        executor=executor,
        asynchronous=asynchronous,
        timeout=timeout,
        log=log,
        accept_edits=accept_edits,
        recheck=recheck,
        review=review,
        progress=progress,
    )


def set_up(
    f: Function,
    x0: Start,
    bounds: Bounds,
    variables: Mapping[str, Variable] | None,
    objectives: Any,
    constraints: Any,
    known: Any,
    budget: int | None,
    sigma: Start,
    noisy: bool | None,
    batch: bool,
    seed: Seed,
) -> tuple[Setup[Front], Objective]:
    """Check the arguments that describe a trade-off, as `pareto` and `Study` take them."""
    goals = read_goals(objectives)
    limits = Constraints.read(constraints, "f0")
    for name in limits.functions.keys() & (goals or {}):
        raise ValueError(f"{name!r} is the name of a constraint function. Rename that objective.")
    space = Space(x0, bounds, variables, sigma, limits.linear)
    outputs, plan = Objectives(goals, limits.limits), planned(budget, None, noisy)
    cap = min(CAP_PER_VARIABLE * len(space.start), MOST_CAP)
    if (plan.budget or cap) > (most := MOST_POINT_BYTES // (8 * len(space.low))):
        raise ValueError(
            f"A front is drawn from all the points, and at most {most:,} of {len(space.low):,} "
            "variables are kept. Give a smaller budget."
        )
    if isinstance(f, Simulator):
        function = f.as_objective(space, resolve_seed(seed))
    else:
        function = SeveralObjectives(f, space, resolve_seed(seed), batch, outputs, limits.functions)

    def search(archive: Archive, seed: int, width: int, state: Any) -> TrialSearch[Front]:
        # Numba loads here, while the workers are starting.
        from gradless.optimizers.fronts.search import FrontSearch
        from gradless.optimizers.problem import Problem

        problem = Problem(space, space.start, seed, width=width, outputs=archive.outputs)
        problem.paired = function.takes_rng and not function.indivisible
        declared = True if noisy is None and function.takes_rng else noisy
        return FrontSearch(archive, problem, declared, cap, state)

    settings = {"kind": "pareto", "noisy": noisy}
    describe = describing(space, outputs, limits, settings, {"the objective": f})
    given = None if seed is None else function.seed
    return exploring(Setup(space, outputs, search, given, plan, cap, describe), known), function


def misplaced(objective: Any, method: Any, target: Any, gradient: Any, maximize: Any) -> list[str]:
    """Return the names of those arguments of `minimize` that were given."""
    given = {"objective": objective, "target": target, "gradient": gradient}
    given |= {"method": None if method == "auto" else method, "maximize": maximize or None}
    return [name for name, value in given.items() if value is not None]
