"""Finding out whether an objective is noisy, by repeating evaluations."""

import copy
import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.archive import Archive
from gradless.core.search import Incumbent, Steps


class NoiseWatch:
    """Decides when to repeat the best point, and whether a difference is more than rounding."""

    def __init__(self, archive: Archive) -> None:
        self.due = 0.0
        self._archive, self._gap = archive, 6 * (len(archive.space.start) + 1)
        self._first: FloatArray | None = None

    def check(self, other: Incumbent, planned: int | None) -> Steps[bool]:
        """Evaluate the best again, and `other` too if the values look like counts."""
        best, spent, budget = (
            copy.copy(self._archive.best),
            self._archive.asked,
            planned or math.inf,
        )
        if best.cost == math.inf:
            return False
        if self._first is None:
            self._first = np.atleast_1d(best.values)
        # Checks thin out, but one comes while there is still budget left to act on it.
        self.due = 4 * spent + self._gap
        if spent < 0.8 * budget:
            self.due = min(self.due, 0.8 * budget)
        rows = [best]
        if spent > 1 and all(
            float(cost).is_integer() for cost in (best.cost, self._first[0], other.cost)
        ):
            # Equal outcomes of a coin prove little.
            rows = [best, other, best] * int(np.clip(min(budget / 100, spent / 4), 1, 8))
        before = np.array([row.values for row in rows]).reshape(len(rows), -1)
        after = yield np.array([row.point for row in rows])
        latest = np.atleast_1d(self._archive.best.values)
        return self._differ(before, after.reshape(len(rows), -1), latest)

    def _differ(self, before: FloatArray, after: FloatArray, best: FloatArray) -> bool:
        assert self._first is not None
        # Rounding is small beside the value and, once that is known, beside what the search gained.
        gained = np.abs(self._first - best)
        rounding = np.fmin(1e-6 * np.abs(before), np.where(gained > 0, 1e-5 * gained, np.nan))
        # A value near zero is the difference of larger terms, whose rounding it keeps.
        terms = np.maximum(np.abs(before), np.minimum(np.abs(self._first), 1e4))
        return bool((np.abs(after - before) > np.maximum(rounding, 1e-12 * terms)).any())
