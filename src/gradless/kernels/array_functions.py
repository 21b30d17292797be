"""NumPy's functions that compare, choose or create, which its code for objects cannot trace."""

import math
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from gradless.kernels import elementwise
from gradless.kernels.traced import (
    FUNCTIONS,
    Traced,
    each,
    fold,
    has_nodes,
    lift,
    plain,
    tracing,
    wrap,
    wrap_floats,
)


def _implements(*functions: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    def register(implementation: Callable[..., Any]) -> Callable[..., Any]:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def as_array(value: Any) -> Any:
    return value if isinstance(value, Traced) else wrap(lift(value))


def _reduction(ufunc: np.ufunc, identity: Any) -> Callable[..., Any]:
    def reduction(a: Any, axis: Any = None, *, dtype: Any = None, **options: Any) -> Any:
        rule = partial(elementwise.apply, ufunc)
        return fold(rule, lift(a), axis, **{"initial": identity, **options})

    return reduction


for _function, _ufunc, _identity in (
    (np.sum, np.add, 0.0),
    (np.prod, np.multiply, 1.0),
    (np.any, np.logical_or, False),
    (np.all, np.logical_and, True),
    (np.min, np.minimum, None),
    (np.amin, np.minimum, None),
    (np.max, np.maximum, None),
    (np.amax, np.maximum, None),
):
    FUNCTIONS[_function] = _reduction(_ufunc, _identity)


@_implements(np.mean)
def _mean(a: Any, axis: Any = None, **options: Any) -> Any:
    total = np.sum(a, axis, **options)
    return total / (a.size // np.size(total))


@_implements(np.var)
def _var(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    total = np.sum((a - np.mean(a, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)
    return total / (a.size // np.size(total) - ddof)


FUNCTIONS[np.std] = lambda *args, **options: np.sqrt(_var(*args, **options))
FUNCTIONS[np.count_nonzero] = lambda a, axis=None: np.sum(a != 0, axis)
FUNCTIONS[np.cumsum] = lambda a, axis=None: np.add.accumulate(
    1.0 * (a.flatten() if axis is None else a), axis or 0
)
FUNCTIONS[np.reshape] = lambda a, shape: a.reshape(shape)
FUNCTIONS[np.ravel] = lambda a: a.reshape(-1)
FUNCTIONS[np.transpose] = lambda a, axes=None: a.T if axes is None else a.transpose(axes)
FUNCTIONS[np.sinc] = lambda x: np.where(x == 0, 1.0, np.sin(np.pi * x) / (np.pi * x))


@_implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    a, b = as_array(a), as_array(b)
    return (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)


@_implements(np.where)
def _where(condition: Any, yes: Any, no: Any) -> Any:
    return wrap(each(elementwise.choose, condition, yes, no))


@_implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(condition, choice, default)
    return default


@_implements(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, **named: Any) -> Any:
    low, high = named.get("min", a_min), named.get("max", a_max)
    a = as_array(a) if low is None else np.maximum(as_array(a), as_array(low))
    return np.minimum(a, math.inf if high is None else as_array(high), out=out)


@_implements(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    return np.rint(a * 10.0**decimals) / 10.0**decimals if decimals else np.rint(a)


@_implements(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    largest = float(np.finfo(np.float32).max)
    x = _where(x == math.inf, largest if posinf is None else posinf, x)
    x = _where(x == -math.inf, -largest if neginf is None else neginf, x)
    return _where(np.isnan(x), nan, x)


@_implements(np.take)
def _take(a: Any, indices: Any, axis: int | None = None) -> Any:
    a = a.flatten() if axis is None and a.ndim > 1 else a
    return a[(slice(None),) * ((axis or 0) % a.ndim) + (indices,)]


@_implements(np.argmin)
def _argmin(a: Any, axis: int | None = None) -> Any:
    rows = a.flatten() if axis is None else np.moveaxis(a, axis, 0)
    best, place = rows[0], np.zeros(rows.shape[1:])
    for i in range(1, len(rows)):
        better = ~(rows[i] >= best) & ~np.isnan(best)
        best, place = _where(better, rows[i], best), _where(better, i, place)
    return place


FUNCTIONS[np.argmax] = lambda a, axis=None: _argmin(-1.0 * a, axis)


@_implements(np.interp)
def _interp(x: Any, xp: Any, fp: Any) -> Any:
    x, xp, fp = as_array(x), as_array(xp), as_array(fp)
    value = fp[0] + np.zeros(np.shape(x))
    for i in range(len(xp) - 1):
        slope = (fp[i + 1] - fp[i]) / (xp[i + 1] - xp[i])
        value = _where(x < xp[i], value, fp[i] + slope * (x - xp[i]))
    return _where(x >= xp[-1], fp[-1], value)


@_implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord not in (None, "fro") and (isinstance(axis, tuple) or (axis is None and x.ndim > 1)):
        raise ValueError(f"The matrix norm of order {ord!r} cannot be traced. Use the default.")
    along = {"axis": axis, "keepdims": keepdims}
    if ord in (None, "fro", 2):
        return np.sqrt(np.sum(x * x, **along))
    if ord in (math.inf, -math.inf):
        return (np.max if ord > 0 else np.min)(abs(x), **along)
    return np.sum(abs(x) ** ord, **along) ** (1 / ord) if ord else np.sum(x != 0, **along)


def _triangular(matrix: Any) -> tuple[list[Any], Any]:
    """Return the rows after Gaussian elimination, and the sign of their permutation.

    Each rollout chooses its own pivots.
    """
    rows, sign = list(matrix), 1.0
    for k in range(len(rows)):
        for i in range(k + 1, len(rows)):
            swap = abs(rows[i][k]) > abs(rows[k][k])
            rows[k], rows[i] = _where(swap, rows[i], rows[k]), _where(swap, rows[k], rows[i])
            sign = _where(swap, -sign, sign)
        for i in range(k + 1, len(rows)):
            factor = _where(rows[i][k] == 0, 0.0, rows[i][k] / rows[k][k])
            rows[i] = rows[i] - factor * rows[k]
    return rows, sign


def _square(matrix: Any) -> Any:
    matrix = as_array(matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"Expected one square matrix, but its shape is {matrix.shape}.")
    return matrix


@_implements(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    a, b = _square(a), as_array(b)
    size = len(a)
    rows, _ = _triangular(np.column_stack([a, b]))
    solution: dict[int, Any] = {}
    for k in reversed(range(size)):
        known = sum(rows[k][i] * row for i, row in solution.items())
        solution[k] = (rows[k][size:] - known) / rows[k][k]
    return as_array([solution[k] for k in range(size)]).reshape(b.shape)


FUNCTIONS[np.linalg.inv] = lambda a: _solve(a, np.eye(len(a)))


@_implements(np.linalg.det)
def _det(a: Any) -> Any:
    rows, sign = _triangular(_square(a))
    return math.prod((row[k] for k, row in enumerate(rows)), start=sign)


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _array(Traced(np.broadcast_to(lift(fill_value), shape)), dtype)


@_implements(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return _full(np.shape(a) if shape is None else shape, fill_value, dtype or float)


@_implements(np.zeros_like, np.empty_like)
def _zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return _full_like(a, 0.0, dtype, shape=shape)


@_implements(np.ones_like)
def _ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return _full_like(a, 1.0, dtype, shape=shape)


def _array(value: Any, dtype: Any = None, *, ndmin: int = 0, **_: Any) -> Any:
    items = np.array(lift(value), ndmin=ndmin)
    if not has_nodes(items):
        return wrap_floats(np.array(plain(items), dtype))
    return Traced(items) if dtype is None else Traced(items).astype(dtype)


def _asarray(value: Any, dtype: Any = None, **_: Any) -> Any:
    if isinstance(value, Traced) and np.dtype(dtype).kind == "f":
        return value
    return _array(value, dtype)


def _holds_traced(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_traced, value))
    return isinstance(value, Traced) or (isinstance(value, np.ndarray) and value.dtype == object)


def _stand_in(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `function`, made to see traced values inside lists and to return assignable arrays."""
    own = _CONSTRUCTORS.get(function)

    def stand_in(*args: Any, **options: Any) -> Any:
        if not tracing.active:
            return function(*args, **options)
        if own and _holds_traced([*args, *options.values()]):
            return own(*args, **options)
        if function in FUNCTIONS:
            args = tuple(as_array(a) if _holds_traced(a) else a for a in args)
        return wrap_floats(function(*args, **options))

    return stand_in


_CONSTRUCTORS: dict[Any, Callable[..., Any]] = {
    np.array: _array,
    np.asarray: _asarray,
    np.asanyarray: _asarray,
    np.full: _full,
}
_CREATORS = (np.zeros, np.ones, np.empty, np.eye, np.identity, np.diag, np.copy, np.linspace)


class _Namespace(ModuleType):
    """NumPy as a model sees it while it is traced.

    NumPy has no hook for `np.array([a, b])` or `np.zeros(3)`, so these need stand-ins.
    """

    def __init__(self, module: ModuleType) -> None:
        super().__init__(module.__name__)
        self._module = module

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._module, name)
        if isinstance(value, np.ufunc) and tracing.active:
            return _Ufunc(value)
        return STAND_INS.get(id(value), value)


class _Ufunc:
    """A ufunc that sees traced values inside lists."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self._function(*(as_array(a) if _holds_traced(a) else a for a in args), **options)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._function, name)
        return _Ufunc(value) if callable(value) else value


# By the id of what each stands in for.
STAND_INS: dict[int, Any] = {
    **{id(module): _Namespace(module) for module in (np, np.linalg)},
    **{id(function): _stand_in(function) for function in (*_CONSTRUCTORS, *_CREATORS, *FUNCTIONS)},
}
