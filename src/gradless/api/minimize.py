"""`minimize` and `maximize`."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from gradless.api.monitor import Callback, Monitor
from gradless.core.box import Bounds
from gradless.core.errors import real_number, whole_number
from gradless.core.result import Limit, Result
from gradless.core.space import Space, Start
from gradless.core.variables import Variable
from gradless.running.driver import drive
from gradless.running.evaluator import Evaluator
from gradless.running.objective import Objective
from gradless.running.progress import ProgressBar
from gradless.sampling.streams import Seed, resolve_seed

if TYPE_CHECKING:
    from gradless.optimizers.restarts import Method

CAP_PER_VARIABLE = 10_000


def minimize(
    f: Callable[..., Any],
    x0: Start = None,
    *,
    bounds: Bounds = None,
    space: Mapping[str, Variable] | None = None,
    budget: int | None = None,
    method: "str | Method" = "auto",
    sigma: Start = None,
    batch: bool = False,
    target: float | None = None,
    max_time: float | None = None,
    seed: Seed = None,
    workers: int = 1,
    timeout: float | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    maximize: bool = False,
) -> Result:
    """Find the least value of `f`, using only the values that it returns.

    Parameters
    ----------
    f : callable
        Takes a float array, or a dict if there is a `space`, and returns a number. An exception,
        NaN or infinity is a failed evaluation, which ranks last.
    x0 : array_like or dict, optional
        Where to start. By default the middle of each range.
    bounds : sequence of (low, high) or scipy.optimize.Bounds, optional
        None means no bound. Equal bounds hold a variable fixed.
    space : dict of Real, Integer or Choice, optional
        Named variables, in place of `bounds`.
    budget : int, optional
        The most evaluations. The search restarts until they are spent. Without a budget it stops
        at convergence, or after 10,000 evaluations a variable.
    method : str or class
        A name, or an ask/tell class such as `functools.partial(CMAES, population=50)`.
    sigma : float, array_like or dict, optional
        How far to look at first, in the variables' units (decades for a log variable). By default
        a quarter of each range or, without bounds, half the size of the start.
    batch : bool
        If true, `f` takes an `(n, d)` array, or a dict of columns, and returns `n` values.
    target : float, optional
        Stop after the generation that reaches this value.
    max_time : float, optional
        Start no evaluation after this many seconds.
    seed : int, optional
        Repeats a run exactly. `Result.seed` holds the one used.
    workers : int
        How many processes evaluate `f`.
    timeout : float, optional
        Fail an evaluation after this many seconds, and end any processes that it started.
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
    seed = resolve_seed(seed)
    budget = None if budget is None else whole_number("budget", budget)
    target = None if target is None else real_number("target", target)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback = {callback!r} must be a function.")
    evaluator = Evaluator(
        Objective(f, domain, seed, batch),
        budget=budget or CAP_PER_VARIABLE * len(domain.start),
        max_time=max_time,
        workers=workers,
        timeout=timeout,
    )
    monitor = Monitor(domain, evaluator, maximize, target, callback)
    with evaluator:
        # Numba loads here, while the workers are starting.
        from gradless.optimizers.registry import find_method
        from gradless.optimizers.restarts import Runs

        search = monitor.search = Runs(find_method(method), domain, seed, budget is not None)
        bar = ProgressBar(progress, budget, monitor.progress)
        try:
            status = drive(search, evaluator, monitor.review, bar, maximize)
        except KeyboardInterrupt as interrupt:
            result = monitor.result(Limit.INTERRUPTED, budget is None)
            interrupt.result = result  # type: ignore[attr-defined]
            interrupt.add_note(f"The best so far is this exception's .result:\n{result}")
            raise
    return monitor.result(status, budget is None)


def maximize(f: Callable[..., Any], x0: Start = None, **options: Any) -> Result:
    """Find the greatest value of `f`. Takes the arguments of `minimize`; values keep their sign.

    Examples
    --------
    >>> round(maximize(lambda x: 3 - (x[0] - 1) ** 2, [0], seed=0).fun, 9)
    3.0
    """
    return minimize(f, x0, maximize=True, **options)
