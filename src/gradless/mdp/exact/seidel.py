"""Gauss-Seidel sweeps for a chain that mixes quickly, with its one slow mode taken out."""

import numpy as np
from numpy.typing import NDArray

from gradless.arrays import FloatArray
from gradless.jit import compiled, vectorized
from gradless.mdp.rows import Indices, Sparse, rows_of

Singles = NDArray[np.float32]
# At this rate a sweep, sweeping and BiCGSTAB cost about the same.
SLOW_RATE = 0.82


class Seidel:
    """Solves x + g = b + γPx for x and any constant g, roughly, for one chain after another.

    With g fixed, a constant in x would settle only at the rate γ. So after each sweep, g is set to
    what would have left the mean of x alone. Single precision halves the time, and is enough for a
    step that the next Bellman sweep checks.
    """

    def __init__(self) -> None:
        # How one sweep's result moves with g. The first chain's is near enough for the others.
        self._response: Singles | None = None

    def solve(
        self, chain: Sparse, discount: float, b: FloatArray, reduction: float
    ) -> FloatArray | None:
        """Return x once its changes have shrunk by `reduction`, or None if they shrink slowly."""
        starts, columns, weights = rows_of(chain)
        rows, factor = (starts, columns, weights.astype(np.float32)), np.float32(discount)
        scale = np.ptp(b)
        centred = ((b - b.mean()) / scale).astype(np.float32)
        x, before = np.zeros_like(centred), np.zeros_like(centred)
        if self._response is None:
            self._response = x.copy()
            _sweep(*rows, factor, x, np.float32(-1), self._response)
        total, gain = float(self._response.sum()), 0.0
        sizes: list[float] = []
        while len(sizes) < 6 or sizes[-1] < SLOW_RATE**3 * sizes[-4]:
            shift = _sweep(*rows, factor, centred, np.float32(gain), x) / total
            gain += shift
            sizes.append(_correct(x, before, self._response, np.float32(shift)))
            if sizes[-1] <= max(reduction, 1e-5) * sizes[0]:
                return x.astype(np.float64) * scale
        return None


@compiled
def _sweep(
    starts: Indices,
    columns: Indices,
    weights: Singles,
    discount: np.float32,
    b: Singles,
    gain: np.float32,
    x: Singles,
) -> float:
    """Update x in place, and return the change in its sum."""
    change = 0.0
    for state in range(np.uint64(len(x))):
        onward = np.float32(0)
        for entry in range(starts[state], starts[state + np.uint64(1)]):
            onward += weights[entry] * x[columns[entry]]
        new = b[state] - gain + discount * onward
        change += new - x[state]
        x[state] = new
    return change


@vectorized
def _correct(x: Singles, before: Singles, response: Singles, shift: np.float32) -> float:
    """Apply a shift in g to x, and return how far x is from `before`, which then catches up."""
    squares = 0.0
    for state in range(len(x)):
        x[state] -= shift * response[state]
        squares += (x[state] - before[state]) ** 2
        before[state] = x[state]
    return np.sqrt(squares)
