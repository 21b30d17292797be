"""`minimize` and `maximize`."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from gradless.api.monitor import Callback, Monitor
from gradless.api.run import Problem, run
from gradless.arrays import FloatArray
from gradless.core.box import Bounds
from gradless.core.checks import real_number, whole_number
from gradless.core.result import Result
from gradless.core.space import Space, Start
from gradless.core.variables import Variable
from gradless.optimizers.problem import Problem as Job
from gradless.running.evaluator import Evaluator
from gradless.running.log.description import describe_space, encode
from gradless.running.objective import Objective
from gradless.sampling.streams import Seed, resolve_seed

if TYPE_CHECKING:
    from gradless.optimizers.launch import Method
    from gradless.running.log.file import PathLike

Function = Callable[..., Any]

CAP_PER_VARIABLE = 10_000


def minimize(
    f: Function,
    x0: Start = None,
    *,
    bounds: Bounds = None,
    space: Mapping[str, Variable] | None = None,
    budget: int | None = None,
    method: "str | Method" = "auto",
    sigma: Start = None,
    constraints: Function | Sequence[Function] = (),
    noisy: bool | None = None,
    gradient: Function | None = None,
    batch: bool = False,
    target: float | None = None,
    max_time: float | None = None,
    seed: Seed = None,
    workers: int = 1,
    executor: Any = None,
    timeout: float | None = None,
    log: "PathLike | None" = None,
    accept_edits: bool = False,
    callback: Callback | None = None,
    progress: bool | None = None,
    maximize: bool = False,
) -> Result:
    """Find the least value of `f`, using only the values that it returns.

    Parameters
    ----------
    f : callable
        Takes a float array, or a dict if there is a `space`, and returns a number. An exception,
        NaN or infinity is a failed evaluation, which ranks last. If it names a parameter `rng`,
        it gets a NumPy generator, and counts as noisy.
    x0 : array_like or dict, optional
        Where to start. By default the middle of each range.
    bounds : sequence of (low, high) or scipy.optimize.Bounds, optional
        None means no bound. Equal bounds hold a variable fixed.
    space : dict of Real, Integer or Choice, optional
        Named variables, in place of `bounds`.
    budget : int, optional
        The most evaluations. The search restarts until they are spent. Without a budget it stops
        at convergence, or after 10,000 evaluations a variable (1,000 under noise).
    method : str or class
        A name, or an ask/tell class such as `functools.partial(CMAES, population=50)`.
    sigma : float, array_like or dict, optional
        How far to look at first, in the variables' units (decades for a log variable). By default
        a quarter of each range or, without bounds, half the size of the start.
    constraints : callable or list of callables
        Each takes what `f` takes and returns one number, to be kept at or below zero.
    noisy : bool, optional
        By default a few evaluations are repeated to find out. Under noise, the end of the budget
        goes to choosing the answer and estimating its mean.
    gradient : callable, optional
        The true gradient of `f`, as an array or a dict. It replaces finite differences, and lets
        BFGS polish what a sampling method finds. It runs in this process, outside the budget.
    batch : bool
        If true, `f` takes an `(n, d)` array, or a dict of columns, and returns `n` values.
    target : float, optional
        Stop after the generation that reaches this value. Under noise, the mean must reach it.
    max_time : float, optional
        Start no evaluation after this many seconds.
    seed : int, optional
        Repeats a run exactly. `Result.seed` holds the one used.
    workers : int
        How many processes evaluate `f`.
    executor : Dask Client or concurrent.futures.Executor, optional
        Evaluates `f` in place of local processes. `workers` above 1 then says how many evaluations
        to keep in flight, which is by default the executor's size.
    timeout : float, optional
        Fail an evaluation after this many seconds, and end any processes that it started. An
        executor cannot do that, so the two are refused together.
    log : str or path, optional
        A SQLite file that gets every evaluation. The same call resumes from it, and a larger
        budget carries on. `load` reads it.
    accept_edits : bool
        Resume from `log` although the code of `f` has changed, because its values have not.
    callback : callable, optional
        Gets `.x`, `.fun`, `.nfev` and `.failures` after each generation. Returning true stops.
    progress : bool, optional
        Whether to show a progress bar. By default it shows on a terminal and in a notebook.
    maximize : bool
        Find the greatest value instead, as `maximize` does.

    Returns
    -------
    Result

    Examples
    --------
    >>> minimize(lambda x: (x[0] - 1) ** 2 + (x[1] + 2) ** 2, [0, 0], seed=0).x.round(5)
    array([ 1., -2.])
    """
    domain = Space(x0, bounds, space, sigma)
    budget = None if budget is None else whole_number("budget", budget)
    target = None if target is None else real_number("target", target)
    constraints = list(constraints) if isinstance(constraints, Sequence) else [constraints]
    for name, function in {"callback": callback, "gradient": gradient}.items():
        if function is not None and not callable(function):
            raise TypeError(f"{name} = {function!r} must be a function.")
    if noisy not in (None, True, False):
        raise TypeError(f"noisy = {noisy!r} must be True, False or None.")
    if hasattr(type(f), "as_objective"):  # A study's outside program.
        objective = f.as_objective(domain, resolve_seed(seed))  # type: ignore[attr-defined]
    else:
        objective = Objective(f, domain, resolve_seed(seed), batch, constraints)
    job = Job(
        domain,
        domain.start,
        objective.seed,
        constrained=bool(constraints),
        gradient=gradient and _in_coordinates(gradient, domain, -1 if maximize else 1),
        noisy=objective.takes_rng if noisy is None else noisy,
        paired=objective.takes_rng,
    )

    def course(evaluator: Evaluator) -> Monitor:
        return Monitor(evaluator, job, method, noisy is None, maximize, target, callback)

    def describe() -> tuple[dict[str, Any], dict[str, Any]]:
        settings = {
            "method": method,
            "constraints": len(constraints),
            "noisy": noisy,
            "gradient": gradient is not None,
        }
        goal = "maximize" if maximize else "minimize"
        code = {"the objective": f, "the constraints": constraints, "the gradient": gradient}
        code["the choices"] = [getattr(kind, "options", ()) for kind in (space or {}).values()]
        return {"kind": "minimize", "goal": goal} | describe_space(domain) | encode(settings), code

    cap = CAP_PER_VARIABLE * len(domain.start)
    return run(
        Problem(objective, budget, cap, seed is not None, course, describe),
        max_time=max_time,
        workers=workers,
        executor=executor,
        timeout=timeout,
        log=log,
        accept_edits=accept_edits,
        progress=progress,
    )


def _in_coordinates(
    gradient: Function, space: Space, sign: int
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
