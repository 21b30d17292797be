"""Reading a start, bounds and step sizes into checked arrays."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import BoolArray, FloatArray

# `(low, high)` pairs, in which None means no bound, or a `scipy.optimize.Bounds`.
Bounds = Any
Names = Sequence[str] | None


@dataclass(frozen=True)
class Box:
    """Where a search starts, how far it first looks, and where it may go."""

    start: FloatArray
    sigma: FloatArray
    low: FloatArray
    high: FloatArray
    integer: BoolArray

    @classmethod
    def read(
        cls,
        x0: ArrayLike,
        sigma: ArrayLike | None = None,
        bounds: Bounds = None,
        integer: ArrayLike | None = None,
    ) -> Self:
        """Check the arguments that every ask/tell class takes."""
        start = read_vector("x0", x0)
        low, high = read_bounds(bounds, len(start))
        check_start(start, low, high)
        whole = np.zeros(len(start), bool)
        if integer is not None:
            whole = read_vector("integer", integer, len(start)) != 0
            low, high = np.where(whole, np.ceil(low), low), np.where(whole, np.floor(high), high)
            check_bounds(low, high)
        if (fixed := _first(low == high)) is not None:
            raise ValueError(
                f"bounds[{fixed}] leaves no room: both ends are {low[fixed]}. "
                "Leave that variable out, or use minimize, which holds it fixed."
            )
        return cls(start, read_sigma(sigma, default_sigma(start, low, high)), low, high, whole)

    @property
    def dimension(self) -> int:
        return len(self.start)

    @property
    def bounded(self) -> BoolArray:
        """Which variables have two finite bounds."""
        return np.isfinite(self.high - self.low)

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that give a method these limits. Those with no effect are left out."""
        options: dict[str, Any] = {}
        if np.isfinite(self.low).any() or np.isfinite(self.high).any():
            options["bounds"] = np.column_stack([self.low, self.high])
        if self.integer.any():
            options["integer"] = self.integer
        return options

    def clip(self, points: FloatArray) -> FloatArray:
        """Return the nearest allowed points."""
        return np.clip(np.where(self.integer, np.rint(points), points), self.low, self.high)

    def random_point(self, rng: np.random.Generator) -> FloatArray:
        """Draw uniformly between the bounds, and around the start where there are none."""
        low, width = self._reach
        return self.clip(low + width * rng.random(len(low)))

    @cached_property
    def _reach(self) -> tuple[FloatArray, FloatArray]:
        reach, pad = 4 * self.sigma, 0.5 * self.integer
        low = np.where(self.bounded, self.low - pad, np.maximum(self.low, self.start - reach))
        high = np.where(self.bounded, self.high + pad, np.minimum(self.high, self.start + reach))
        return low, high - low


def read_vector(name: str, values: ArrayLike, size: int | None = None) -> FloatArray:
    """Return a new flat float array. Given a `size`, one number stands for all."""
    try:
        vector = np.array(values, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        raise TypeError(f"{name} = {values!r} must be a list of numbers.") from None
    if vector.ndim != 1 or vector.size == 0:
        raise ValueError(f"{name} has shape {vector.shape}, and must be a flat list of numbers.")
    if size is None or len(vector) == size:
        return vector
    if len(vector) == 1:
        return np.full(size, vector[0])
    raise ValueError(f"{name} has {len(vector)} values for {size} variables.")


def read_bounds(bounds: Bounds, size: int | None) -> tuple[FloatArray, FloatArray]:
    """Return the lows and highs, infinite where there is no bound."""
    if bounds is None:
        return np.full(size or 0, -np.inf), np.full(size or 0, np.inf)
    if hasattr(bounds, "lb"):
        low, high = read_vector("bounds", bounds.lb, size), read_vector("bounds", bounds.ub, size)
    else:
        try:
            pairs = np.array(
                [(-np.inf if a is None else a, np.inf if b is None else b) for a, b in bounds],
                dtype=float,
            )
            low, high = pairs.T.copy()
        except (TypeError, ValueError):
            raise ValueError(
                "bounds must hold one (low, high) pair of numbers a variable, such as "
                "[(0, 1), (-5, None)]. For lists of lows and highs, pass list(zip(lows, highs))."
            ) from None
        if size is not None and len(low) != size:
            raise ValueError(f"bounds has {len(low)} pairs, but x0 has {size} values.")
    check_bounds(low, high)
    return low, high


def check_bounds(low: FloatArray, high: FloatArray, names: Names = None) -> None:
    if (i := _first(~(low <= high) | (low == np.inf) | (high == -np.inf))) is not None:
        raise ValueError(
            f"{_label('space' if names else 'bounds', i, names)} = ({low[i]}, {high[i]}) "
            "holds no value. Give the low end first, then the high end."
        )


def check_start(start: FloatArray, low: FloatArray, high: FloatArray, names: Names = None) -> None:
    if (i := _first(~np.isfinite(start))) is not None:
        raise ValueError(f"{_label('x0', i, names)} = {start[i]} must be a finite number.")
    if (i := _first((start < low) | (start > high))) is not None:
        raise ValueError(
            f"{_label('x0', i, names)} = {start[i]} is outside its bounds ({low[i]}, {high[i]}). "
            "Move the start or widen the bounds."
        )


def square_root(name: str, matrix: ArrayLike, size: int) -> FloatArray:
    """Return the Cholesky factor of a covariance that the user gave."""
    square = np.array(matrix, float)
    if square.shape != (size, size):
        raise ValueError(f"{name} has shape {square.shape}, and must be ({size}, {size}).")
    if np.isfinite(square).all() and np.allclose(square, square.T, atol=1e-9 * abs(square).max()):
        with contextlib.suppress(np.linalg.LinAlgError):
            return np.linalg.cholesky(square).astype(float)
    raise ValueError(f"{name} must be a symmetric, positive definite matrix.")


def default_sigma(start: FloatArray, low: FloatArray, high: FloatArray) -> FloatArray:
    """Return a quarter of each range or, where that is infinite, half the size of the start."""
    width = high - low
    return np.where(np.isfinite(width), width / 4, np.where(start == 0, 1.0, np.abs(start)) / 2)


def read_sigma(
    sigma: ArrayLike | None, default: FloatArray, names: Names = None, name: str = "sigma"
) -> FloatArray:
    """Return one step size a variable. Where the default is zero, the variable is fixed."""
    if sigma is None:
        return default
    steps = read_vector(name, sigma, len(default))
    if (i := _first(~(np.isfinite(steps) & (steps > 0)) & (default > 0))) is not None:
        raise ValueError(
            f"{_label(name, i, names)} = {steps[i]} must be a finite number above zero. "
            "To hold a variable fixed, give it equal bounds."
        )
    return steps


def _first(wrong: BoolArray) -> int | None:
    return int(wrong.argmax()) if wrong.any() else None


def _label(argument: str, index: int, names: Names) -> str:
    return f"{argument}[{names[index]!r}]" if names else f"{argument}[{index}]"
