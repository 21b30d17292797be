"""The adapter that lets `scipy.optimize.minimize` call gradless."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from gradless.api.minimize import minimize
from gradless.arrays import FloatArray
from gradless.core.result import Snapshot

Function = Callable[[FloatArray], Any]


def scipy_method(
    fun: Callable[..., Any],
    x0: FloatArray,
    args: tuple[Any, ...] = (),
    *,
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    callback: Callable[..., Any] | None = None,
    tol: float | None = None,
    maxfev: int | None = None,
    disp: bool | None = None,
    **options: Any,
) -> Any:
    """Pass this as the `method` of `scipy.optimize.minimize`.

    SciPy's `options` are the keywords of `gradless.minimize`, and `maxfev` and `disp` stand for
    `budget` and `progress`. `hess`, `hessp` and `tol` have no effect: a run goes to full accuracy.

    Examples
    --------
    >>> from scipy.optimize import minimize, rosen
    >>> minimize(rosen, [0, 0], method=scipy_method, options={"seed": 0}).x.round(5)
    array([1., 1.])
    """
    from scipy.optimize import OptimizeResult

    if "maxiter" in options:
        raise TypeError(
            "gradless counts evaluations, not iterations. Give maxfev in place of maxiter."
        )
    if not isinstance(constraints, list | tuple):
        constraints = [] if constraints is None else [constraints]
    options.setdefault("budget", maxfev)
    options.setdefault("progress", disp)
    generations = 0

    def each_generation(best: Snapshot) -> bool:
        nonlocal generations
        generations += 1
        try:
            if callback and "intermediate_result" in inspect.signature(callback).parameters:
                callback(intermediate_result=OptimizeResult(vars(best)))
            elif callback:
                callback(best.x)
        except StopIteration:
            return True
        return False

    result = minimize(
        lambda x: fun(x, *args),
        x0,
        bounds=bounds,
        constraints=[g for each in constraints for g in _at_most_zero(each, np.asarray(x0, float))],
        gradient=(lambda x: jac(x, *args)) if callable(jac) else None,
        callback=each_generation,
        **options,
    )
    return OptimizeResult(vars(result), status=int(not result.success), nit=generations)


def _at_most_zero(constraint: Any, x0: FloatArray) -> list[Function]:
    """Return a function for each finite side of each entry of one of SciPy's constraints."""
    function: Function
    if isinstance(constraint, dict):
        kind = str(constraint.get("type")).lower()
        if kind not in ("eq", "ineq"):
            raise ValueError(f"A constraint's type must be 'ineq', not {constraint.get('type')!r}.")
        function = lambda x: constraint["fun"](x, *constraint.get("args", ()))  # noqa: E731
        low, high = 0.0, (0.0 if kind == "eq" else np.inf)
    else:
        function = constraint.fun if hasattr(constraint, "fun") else constraint.A.__matmul__
        low, high = constraint.lb, constraint.ub
    if np.any(np.equal(low, high)):
        raise ValueError(
            "gradless does not take equality constraints. Solve the equality for one variable, or "
            "allow a band with two inequalities."
        )
    shared = _LastValue(function)
    lows, highs, _ = np.broadcast_arrays(low, high, shared(x0))
    return [
        lambda x, i=i, sign=sign, limit=limit: sign * (shared(x)[i] - limit)  # type: ignore[misc]
        for sign, limits in ((-1, lows), (1, highs))
        for i, limit in enumerate(limits)
        if np.isfinite(limit)
    ]


class _LastValue:
    """Calls a vector constraint once for all its entries."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._last = b"", np.empty(0)

    def __call__(self, x: FloatArray) -> FloatArray:
        last = self._last
        if last[0] != (key := x.tobytes()):
            last = self._last = key, np.array(self._function(x.copy()), float).ravel()
        return last[1]
