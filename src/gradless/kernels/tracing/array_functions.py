"""NumPy's functions that compare, choose or create, which its code for objects cannot trace."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from gradless.kernels.tracing import elementwise
from gradless.kernels.tracing.refusals import refuse
from gradless.kernels.tracing.tables import Table
from gradless.kernels.tracing.traced import (
    FUNCTIONS,
    Traced,
    each,
    fold,
    has_nodes,
    lift,
    plain,
    wrap,
    wrap_floats,
)

# Up to this length, comparing with every entry is faster than a binary search.
_SHORT = 16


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
FUNCTIONS[np.ptp] = lambda a, axis=None: np.max(a, axis) - np.min(a, axis)
FUNCTIONS[np.transpose] = lambda a, axes=None: a.T if axes is None else a.transpose(axes)
FUNCTIONS[np.copyto] = lambda dst, src, where=True: dst.fill(np.where(where, src, dst))
FUNCTIONS[np.put] = lambda a, ind, v: np.put(a.items, ind, lift(v))
FUNCTIONS[np.fill_diagonal] = lambda a, val: np.fill_diagonal(a.items, lift(val))
FUNCTIONS[np.sinc] = lambda x: np.where(x == 0, 1.0, np.sin(np.pi * x) / (np.pi * x))


def _view(function: Callable[..., Any], a: Any, *args: Any, **options: Any) -> Any:
    """Rearrange the items themselves, so that assigning into the result changes `a`."""
    items = lift(a)
    result = function(items if items.ndim else items.copy(), *args, **options)
    return (
        [Traced(part) for part in result]
        if isinstance(result, list)
        else Traced(np.asarray(result, object))
    )


_VIEWS = "reshape ravel squeeze expand_dims swapaxes moveaxis flip split array_split hsplit vsplit"
FUNCTIONS.update({vars(np)[name]: partial(_view, vars(np)[name]) for name in _VIEWS.split()})


def _at_least(function: Callable[..., Any], *arrays: Any) -> Any:
    views = tuple(_view(function, a) for a in arrays)
    return views if len(views) > 1 else views[0]


FUNCTIONS.update({least: partial(_at_least, least) for least in (np.atleast_1d, np.atleast_2d)})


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


@_implements(np.sort)
def _sort(a: Any, axis: int = -1) -> Any:
    rows = list(np.moveaxis(a, axis, 0))
    for end in range(1, len(rows)):
        for i in range(end, 0, -1):
            # NaN goes last, as in NumPy.
            rows[i - 1], rows[i] = np.fmin(*rows[i - 1 : i + 1]), np.maximum(*rows[i - 1 : i + 1])
    return Traced(np.moveaxis(lift(rows), 0, axis))


def _searchable(values: Any) -> Any:
    """Return a long list of constants as a table, in which a lookup is a single read."""
    if not isinstance(values, Table) and len(values) > _SHORT and not has_nodes(lift(values)):
        return Table.frozen(plain(lift(values)))
    return values if isinstance(values, Traced) else Traced(lift(values))


@_implements(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    a, v = _searchable(a), as_array(v)
    precedes = np.less_equal if side == "left" else np.less
    if len(a) <= _SHORT or not isinstance(a, Table):
        return sum(_where(precedes(v, value), 0, 1) for value in a)
    count = 0
    for bit in reversed(range(len(a).bit_length())):
        more = np.minimum(count + 2**bit, len(a))
        count = _where(precedes(v, a[more - 1]), count, more)
    return count


@_implements(np.interp)
def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    if period is not None:
        raise refuse("Leave out period: write x % period, and end xp and fp a period later.")
    x, xp, fp = as_array(x), _searchable(xp), _searchable(fp)
    if len(xp) != len(fp):
        raise ValueError("fp and xp are not of the same length.")
    points: Any = range(len(xp))
    if len(xp) > _SHORT:
        after = np.minimum(np.maximum(_searchsorted(xp, x, "right"), 1), len(xp) - 1)
        points = (after - 1, after)
    value = (fp[0] if left is None else left) + np.zeros(np.shape(x))
    for (x0, y0), (x1, y1) in pairwise((xp[i], fp[i]) for i in points):
        value = _where(x < x0, value, y0 + (y1 - y0) / (x1 - x0) * (x - x0))
    value = _where(x >= xp[-1], fp[-1], value)
    return value if right is None else _where(x > xp[-1], right, value)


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


# NumPy has no hook for these, so they are reached through stand-ins.
CONSTRUCTORS: dict[Any, Callable[..., Any]] = {
    np.array: _array,
    np.asarray: _asarray,
    np.asanyarray: _asarray,
    np.full: _full,
    np.isscalar: lambda value: isinstance(value, Traced) and not value.shape,
}
