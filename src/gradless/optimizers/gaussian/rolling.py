"""Generations of a Gaussian search that are made of whichever samples come back first."""

from collections.abc import Callable

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.quorum import WELCOME, Quorum
from gradless.core.search import lowest

# The generations' worth of new samples that are offered for each one.
_OFFERED = 6
# A sample may be this many generations old. Older ones pull the Gaussian back to where it was, and
# a generation that is mostly those makes no headway at all.
_OLDEST = 2
# The first generations choose the valley, before anything is known of where evaluations are slow.
# They wait for this share of their own samples, and take none from an earlier one.
_FIRST_GENERATIONS, _INSISTED = 3, 0.9


class Rolling:
    """Offers more samples than a generation needs, and carries the late ones into its next offer.

    A sample that is too old counts only if it is the best. If samples are `paired`, a late one had
    other random numbers than the rest, and does not count at all.
    """

    def __init__(self, population: int, dimension: int, paired: bool) -> None:
        self._population, self._paired, self._generations = population, paired, 0
        self.quorum, self._late = Quorum.of_all(0), np.empty(0, np.int64)
        # For each row of the offer: its point and that before folding into the bounds, and its age.
        self._rows, self._ages = np.empty((0, 2, dimension)), np.empty(0, np.int64)

    def offer(self, draw: Callable[[], FloatArray]) -> FloatArray:
        """Return the next points. `draw` gives the rows of one generation."""
        size, late = self._population, self._late
        self._rows = np.concatenate([self._rows[late], *(draw() for _ in range(_OFFERED))])
        is_early = self._generations < _FIRST_GENERATIONS
        self._ages = np.append(
            self._ages[late] + 1 + _OLDEST * is_early, np.zeros(_OFFERED * size, np.int64)
        )
        roles = np.where(self._ages > _OLDEST, WELCOME, 0)
        required = int(np.flatnonzero(roles == 0)[size - 1]) + 1
        self.quorum = Quorum(roles, required, size, [self.quorum.numbers[row] for row in late])
        self.quorum.insisted = int(_INSISTED * size) * is_early
        self.quorum.origins, self._late = late, np.arange(len(late))
        return self._rows[:, 0].copy()

    def generation(self, costs: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the unfolded points that make one up, and their costs, from those of the offer."""
        heard, is_old = self.quorum.heard, self._ages > _OLDEST
        rows, old = np.flatnonzero(heard & ~is_old), np.flatnonzero(heard & is_old)
        least = np.fmin.reduce(costs[rows], initial=np.inf)
        if len(old) and costs[best := old[lowest(costs[old])]] < least:
            rows[costs[rows].argmax()] = best
        self._generations += 1
        self._late = self.quorum.stragglers[: 0 if self._paired else None]
        return self._rows[rows, 1], costs[rows]
