"""Narrowing the Gaussian of a method that has no rule of its own for that."""

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.checks import fraction
from gradless.optimizers.gaussian.distribution import FIRST_SIGMA, Gaussian


class Annealing:
    """Holds the Gaussian fixed while the search travels, and narrows it while it only circles.

    Over a window of steps, a random walk ends at a squared distance equal to the sum of its
    squared steps. Ending much nearer shows an optimum that the Gaussian is too wide to resolve.
    Ending much farther undoes an earlier narrowing. With `shrink=1`, nothing changes.
    """

    def __init__(self, gaussian: Gaussian, shrink: float, window: int) -> None:
        self._shrink = fraction("shrink", shrink)
        self._gaussian, self._window = gaussian, window
        self._net = np.zeros(len(gaussian.mean))
        self._squares, self._count = 0.0, 0

    def note(self, step: FloatArray) -> None:
        """Take a generation's step, in units of sigma."""
        self._net += step
        self._squares += float(step @ step)
        self._count += 1
        if self._count < self._window:
            return
        sigma, distance = self._gaussian.sigma, self._net @ self._net
        if distance <= self._squares / 2:
            sigma *= self._shrink
        elif distance > 2 * self._squares:
            sigma[:] = np.minimum(sigma / self._shrink, self._gaussian.table[FIRST_SIGMA])
        self._net[:], self._squares, self._count = 0, 0.0, 0
