"""A logarithmic scale for variables whose size is unknown."""

from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.optimizers.descent.sensing import OFF_CENTRE

# About 1e30 times the start.
_FARTHEST = 72.0
# A positive start is dwarfed by first steps this many times its size, or by bounds of this ratio.
_DWARFING, _DECADES = 20, 50


class Warp:
    """Puts variables of unknown size on a scale that is logarithmic, except around zero.

    A calibration's valleys are straighter there, and a step is a ratio and not an amount.
    """

    def __init__(
        self, start: FloatArray, sigma: FloatArray, low: FloatArray, high: FloatArray, wanted: Any
    ) -> None:
        # Bounds that are far wider than a positive start say little about its size.
        spans_decades = (low > 0) & (high > _DECADES * low) & (start < sigma / 2)
        dwarfed = (low >= 0) & (start > 0) & ((start < sigma / _DWARFING) | spans_decades) & wanted
        self._on = (~np.isfinite(high - low) | dwarfed) & wanted
        self._on &= np.abs(start) <= OFF_CENTRE * sigma
        sigma = np.where(dwarfed & np.isfinite(high), start / 2, sigma)
        self._knee = np.maximum(0.2 * sigma, 2 * sigma - np.abs(start))
        self._low, self._high = low, high
        self.sigma = sigma / self.slope(start)
        self.bounds = np.column_stack([self.inward(low), self.inward(high)])
        self.bounds[self._on] = np.clip(self.bounds[self._on], -_FARTHEST, _FARTHEST)

    def inward(self, x: FloatArray) -> FloatArray:
        return np.where(self._on, np.arcsinh(x / self._knee), x)

    def outward(self, u: FloatArray) -> FloatArray:
        x = np.where(self._on, self._knee * np.sinh(u * self._on), u)
        x = np.where((u <= self.bounds[:, 0]) & (self._low > -np.inf), self._low, x)
        return np.clip(x, self._low, self._high)

    def slope(self, x: FloatArray) -> FloatArray:
        """Return the derivative of `outward` where it gives `x`."""
        return np.where(self._on, np.hypot(x, self._knee), 1.0)

    def scatter(
        self, start: FloatArray, others: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        """Return `others`, with each warped variable a few times larger or smaller than `start`."""
        moved = self.inward(start) + 3 * self.sigma * rng.standard_normal(len(start))
        return np.where(self._on, self.outward(np.clip(moved, *self.bounds.T)), others)
