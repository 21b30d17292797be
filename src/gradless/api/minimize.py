"""`minimize` and `maximize`."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from gradless.arrays import FloatArray
from gradless.core.archive import Archive
from gradless.core.box import Bounds
from gradless.core.checks import in_lower_case, real_number, whole_number, yes_or_no
from gradless.core.constraints import Constraints
from gradless.core.generations import Plan, TrialSearch
from gradless.core.outputs import Outputs
from gradless.core.result import Result, Snapshot
from gradless.core.space import Space, Start
from gradless.core.variables import Choice, Variable
from gradless.running.log.description import describe_problem, encode
from gradless.running.loop import Review, run
from gradless.running.objective import Objective, Simulator
from gradless.running.study import Answer, Setup
from gradless.sampling.streams import Seed, resolve_seed

if TYPE_CHECKING:
    from gradless.optimizers.launch import Builder
    from gradless.running.log.file import PathLike

Function = Callable[..., Any]

CAP_PER_VARIABLE = 10_000


def minimize(
    f: Function,
    x0: Start = None,
    *,
    bounds: Bounds = None,
    space: Mapping[str, Variable] | None = None,
    objective: str | None = None,
    constraints: Any = (),
    known: Any = None,
    budget: int | None = None,
    method: "str | Builder" = "auto",
    sigma: Start = None,
    noisy: bool | None = None,
    gradient: Function | None = None,
    batch: bool = False,
    target: float | None = None,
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
    maximize: bool = False,
) -> Result:
    """Find the least value of `f`, using only the values that it returns.

    Parameters
    ----------
    f : callable
        Takes a float array, or a dict if there is a `space`, and returns a number, or a dict of
        outputs. An exception, NaN or infinity is a failed evaluation, which ranks last. If it names
        a parameter `rng`, it gets a NumPy generator, and counts as noisy.
    x0 : array_like or dict, optional
        Where to start. By default the middle of each range.
    bounds : sequence of (low, high) or scipy.optimize.Bounds, optional
        None means no bound. Equal bounds hold a variable fixed.
    space : dict of Real, Integer or Choice, optional
        Named variables, in place of `bounds`.
    objective : str, optional
        The output to optimize, if `f` returns a dict. The others are kept too.
    constraints : dict, callable, SciPy constraint, or a list of those
        A dict gives outputs their `(low, high)`, in which None is open and equal ends are an
        equality. A function takes what `f` takes, and returns a number or an array to be kept at
        or below zero. No evaluated point breaks a `LinearConstraint`.
    known : str, path, DataFrame or dict of columns, optional
        Earlier results: a log, a CSV file or a table, with a column for each variable, and "fun"
        or the outputs. The search starts from the best of them, and they cost no budget.
    budget : int, optional
        The most evaluations. The search restarts until they are spent. Without a budget it stops
        at convergence, or after 10,000 evaluations a variable (up to 1,000 under noise). With
        bounds and up to a few hundred, a model of the values so far chooses each point.
    method : str or class
        "auto" chooses for you. The others are "bayes", "cmaes", "sep_cmaes", "cem", "mppi",
        "random_search", "one_plus_one", "openai_es", "sqrt_search", "bfgs", "gradient_descent",
        "nested_partitions", or a class such as `functools.partial(CMAES, population=50)`.
    sigma : float, array_like or dict, optional
        How far to look at first, in the variables' units (decades for a log variable). By default
        a quarter of each range or, without bounds, half the size of the start.
    noisy : bool, optional
        By default a few evaluations are repeated to find out. Under noise, the end of the budget
        goes to choosing the answer and estimating its mean.
    gradient : callable, optional
        The true gradient of `f`, as an array or a dict. It replaces finite differences, and lets
        BFGS polish what a sampling method finds. It runs in this process, outside the budget.
    batch : bool
        If true, `f` takes an `(n, d)` array, or a dict of columns, and returns `n` values.
    target : float, optional
        Stop once this value is reached. Under noise, the mean must reach it.
    max_time : float, optional
        Start no evaluation after this many seconds.
    seed : int, optional
        Repeats a run exactly, unless it is asynchronous. `Result.seed` holds the one used.
    workers : int
        How many processes evaluate `f`.
    executor : Dask Client or concurrent.futures.Executor, optional
        Evaluates `f` in place of local processes. `workers` above 1 then says how many evaluations
        to keep in flight, which is by default the executor's size.
    asynchronous : bool, optional
        Whether a free worker gets a new point at once, without waiting for the others. That is
        sooner, but the run depends on their timing. By default it does, unless there is a `seed`.
    timeout : float, optional
        Fail an evaluation after this many seconds, and end any processes that it started. An
        executor cannot do that, so the two are refused together.
    log : str or path, optional
        A SQLite file that gets every evaluation. The same call resumes from it, and a larger
        budget carries on. `load` reads it.
    accept_edits : bool
        Resume from `log` although the code of `f` has changed, because its values have not.
    recheck : bool
        Before resuming, evaluate two stored points again, outside the budget, and refuse the log
        if their values have changed. Turn it off if `f` is too slow for that.
    callback : callable, optional
        Gets `.x`, `.fun`, `.nfev` and `.failures` after each generation or, in an asynchronous run,
        as results come. Returning true stops.
    progress : bool, optional
        Whether to show a progress bar. By default it shows on a terminal and in a notebook.
    maximize : bool
        Find the greatest value instead, as `maximize` does.

    Returns
    -------
    Result
        The best point `.x`, its value `.fun`, and `.message`, which says why the run ended.

    Examples
    --------
    >>> minimize(lambda x: (x[0] - 1) ** 2 + (x[1] + 2) ** 2, [0, 0], seed=0).x.round(5)
    array([ 1., -2.])
    """
    review = reviewing(callback)
    setup, function = set_up(
        f, x0, bounds, space, objective, constraints, known, budget, method, sigma, noisy,
        gradient, batch, target, seed, maximize,
    )  # fmt: skip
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
    objective: str | None,
    constraints: Any,
    known: Any,
    budget: int | None,
    method: "str | Builder",
    sigma: Start,
    noisy: bool | None,
    gradient: Function | None,
    batch: bool,
    target: float | None,
    seed: Seed,
    maximize: bool,
) -> tuple[Setup[Result], Objective]:
    """Check the arguments that describe a problem, as `minimize` and `Study` take them."""
    limits = Constraints.read(constraints, objective)
    space = Space(x0, bounds, variables, sigma, limits.linear)
    outputs = Outputs(objective, limits.limits, maximize)
    plan, method = planned(budget, target, noisy), in_lower_case(method)
    if gradient is not None and not callable(gradient):
        raise TypeError(f"gradient = {gradient!r} must be a function.")
    if isinstance(f, Simulator):
        function = f.as_objective(space, resolve_seed(seed))
    else:
        function = Objective(f, space, resolve_seed(seed), batch, outputs, limits.functions)

    def search(archive: Archive, seed: int, width: int, state: Any) -> TrialSearch[Result]:
        # Numba loads here, while the workers are starting.
        from gradless.optimizers.minimization import Minimization
        from gradless.optimizers.problem import Problem

        problem = Problem(space, space.start, seed, width=width, outputs=archive.outputs)
        problem.gradient = gradient and _in_coordinates(gradient, space, outputs.sign)
        problem.paired = function.takes_rng
        problem.noisy = function.takes_rng if noisy is None else noisy
        return Minimization(archive, problem, method, noisy is None, state)

    settings = {"kind": "minimize", "method": method, "noisy": noisy}
    settings["gradient"] = gradient is not None
    code = {"the objective": f, "the gradient": gradient}
    describe = describing(space, outputs, limits, settings, code)
    cap = CAP_PER_VARIABLE * len(space.start)
    given = None if seed is None else function.seed
    return exploring(Setup(space, outputs, search, given, plan, cap, describe), known), function


def exploring(setup: Setup[Answer], known: Any) -> Setup[Answer]:
    """Return it for a search that chooses its own points, and starts from any earlier results."""
    if known is not None:
        from gradless.running.known.columns import read_known

        known = read_known(known, setup.space, setup.outputs)
    return dataclasses.replace(setup, known=known, may_overlap=True, explores=True)


def reviewing(callback: Callable[[Snapshot], object] | None) -> Review | None:
    if callback is not None and not callable(callback):
        raise TypeError(f"callback = {callback!r} must be a function.")
    return callback and (lambda search: callback(search.snapshot()))


def planned(budget: int | None, target: float | None, noisy: bool | None) -> Plan:
    yes_or_no("noisy", noisy)
    return Plan(
        None if budget is None else whole_number("budget", budget),
        None if target is None else real_number("target", target),
    )


def describing(
    space: Space, outputs: Outputs, limits: Constraints, settings: dict[str, Any], code: Any
) -> Callable[[], tuple[dict[str, Any], dict[str, Any]]]:
    """Return what gives a log the problem, and the user's `code` by name."""

    def describe() -> tuple[dict[str, Any], dict[str, Any]]:
        f, kinds = code["the objective"], (space.variables or {}).values()
        choices = sum((kind.options for kind in kinds if isinstance(kind, Choice)), ())
        parts = limits.functions | (f.digested() if isinstance(f, Simulator) else {})
        problem = {"kind": settings["kind"]} | describe_problem(space, outputs)
        problem |= encode(settings | {"constraints": len(limits.functions)})
        return problem, code | {"the choices": choices} | parts

    return describe


def _in_coordinates(
    gradient: Function, space: Space, sign: float
) -> Callable[[FloatArray], FloatArray]:
    """Return the gradient of the cost that the search sees."""

    def translated(coordinates: FloatArray) -> FloatArray:
        points = space.points(coordinates[None])
        return sign * space.slopes(points[0], gradient(space.arguments(points)[0]))

    return translated


def maximize(f: Function, x0: Start = None, **options: Any) -> Result:
    """Find the greatest value of `f`. Takes the arguments of `minimize`; values keep their sign.

    Examples
    --------
    >>> round(maximize(lambda x: 3 - (x[0] - 1) ** 2, [0], seed=0).fun, 9)
    3.0
    """
    return minimize(f, x0, maximize=True, **options)
