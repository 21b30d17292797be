"""Reading `constraints=`, in any of its forms, into limits, functions and linear constraints."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gradless.arrays import BoolArray, FloatArray

# An output's low and high ends, each a number or an array. Equal ends are an equality.
Limits = dict[str, tuple[FloatArray, FloatArray]]


@dataclass(frozen=True)
class Linear:
    """`low <= matrix @ point <= high`."""

    matrix: FloatArray
    low: FloatArray
    high: FloatArray

    def holds(self, points: FloatArray, rounding: Any) -> BoolArray:
        """Say which points meet every row, to within `rounding` times the size of its terms."""
        sums, slack = points @ self.matrix.T, rounding * (np.abs(points) @ np.abs(self.matrix.T))
        return np.asarray(((self.low - slack <= sums) & (sums <= self.high + slack)).all(axis=1))

    def check_columns(self, names: list[str], is_choice: BoolArray) -> None:
        if (columns := self.matrix.shape[1]) != len(names):
            raise ValueError(
                f"A LinearConstraint has {columns} columns for {len(names)} variables."
            )
        if (used := is_choice & self.matrix.any(axis=0)).any():
            raise ValueError(
                f"{names[used.argmax()]} is a choice, so a LinearConstraint must give it 0."
            )


@dataclass(frozen=True)
class Constraints:
    """Each of the `functions` gives the output of its name: `g0`, `g1` and so on."""

    limits: Limits
    functions: dict[str, Callable[..., Any]]
    linear: Linear | None

    @classmethod
    def read(cls, given: Any, objective: str | None) -> Self:
        limits: Limits = {}
        named: Limits = {}
        functions: dict[str, Callable[..., Any]] = {}
        rows = []
        for each in given if isinstance(given, Sequence) else [] if given is None else [given]:
            name = f"g{len(functions)}"
            if callable(each):
                functions[name], limits[name] = each, read_ends(name, (None, 0))
            elif isinstance(each, Mapping) and callable(each.get("fun")):
                functions[name], limits[name] = _from_scipy_dict(each)
            elif isinstance(each, Mapping):
                if each and objective is None:
                    raise ValueError(
                        f"constraints limits the outputs {list(each)}, so f must return a dict. "
                        "Say which of its entries to optimize, as in objective='mass'."
                    )
                named |= {key: read_ends(f"constraints[{key!r}]", each[key]) for key in each}
            else:
                # Slow to import, but the user has done so if this is one of SciPy's.
                from scipy.optimize import LinearConstraint, NonlinearConstraint

                if isinstance(each, NonlinearConstraint):
                    ends = read_ends("A NonlinearConstraint's (lb, ub)", (each.lb, each.ub))
                    functions[name], limits[name] = each.fun, ends
                elif isinstance(each, LinearConstraint):
                    matrix = np.asarray(
                        each.A @ np.eye(each.A.shape[1]), float
                    )  # It may be sparse.
                    ends = read_ends("A LinearConstraint's (lb, ub)", (each.lb, each.ub))
                    rows.append((matrix, *(np.broadcast_to(end, len(matrix)) for end in ends)))
                else:
                    raise TypeError(
                        f"constraints holds {each!r}. Give a function g, to keep g(x) <= 0; limits "
                        "on outputs, as in {'stress': (None, 250)}; or SciPy's constraint objects."
                    )
        for name in functions.keys() & {objective, *named}:
            raise ValueError(f"{name!r} is the name of a constraint function. Rename that output.")
        return cls(limits | named, functions, _joined(rows) if rows else None)


def read_ends(label: str, pair: Any) -> tuple[FloatArray, FloatArray]:
    try:
        low, high = pair
        low, high = np.broadcast_arrays(_end(low, -np.inf), _end(high, np.inf))
    except (TypeError, ValueError):
        raise TypeError(
            f"{label} = {pair!r} must be a pair (low, high), such as (None, 250) for at most 250, "
            "or (250, None) for at least 250."
        ) from None
    if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
        raise ValueError(f"{label} = {pair!r} holds no value. Give the low end first.")
    return low, high


def _end(end: Any, open_end: float) -> FloatArray:
    entries = np.array(end, object)
    return np.where(entries == None, open_end, entries).astype(float)  # noqa: E711


def _from_scipy_dict(constraint: Mapping[str, Any]) -> tuple[Any, tuple[FloatArray, FloatArray]]:
    kind, function, args = constraint.get("type"), constraint["fun"], constraint.get("args", ())
    if str(kind).lower() not in ("eq", "ineq"):
        raise ValueError(f"A constraint's type must be 'eq' or 'ineq', not {kind!r}.")
    ends = read_ends("", (0, 0 if str(kind).lower() == "eq" else None))
    return (lambda x: function(x, *args)) if args else function, ends


def _joined(rows: list[tuple[FloatArray, ...]]) -> Linear:
    if len(widths := {matrix.shape[1] for matrix, *_ in rows}) > 1:
        raise ValueError(
            f"The LinearConstraints have {sorted(widths)} columns. Each needs one a variable."
        )
    linear = Linear(*map(np.concatenate, zip(*rows, strict=True)))
    if not np.isfinite(linear.matrix).all():
        raise ValueError("A LinearConstraint's matrix must hold finite numbers.")
    return linear


def mirrors(columns: FloatArray, tolerance: float = 1e-6) -> tuple[Any, Any]:
    """Return the indices of the pairs of columns that point in opposite directions."""
    with np.errstate(all="ignore"):
        units = np.nan_to_num(columns / np.abs(columns).max(axis=0))
    # Opposite columns have opposite projections, so sorting finds them without trying all pairs.
    keys = np.sqrt(np.arange(2, 2 + len(units)) * np.pi) @ units
    order, firsts = keys.argsort(), np.flatnonzero(keys > 0)
    above = np.minimum(keys[order].searchsorted(-keys[firsts]), len(keys) - 1)
    near = order[[np.maximum(above - 1, 0), above]]
    gaps = np.abs(units[:, None, firsts] + units[:, near]).max(axis=0)
    found = gaps.min(axis=0) <= tolerance
    return firsts[found], np.where(gaps[0] < gaps[1], near[0], near[1])[found]
