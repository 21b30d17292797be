"""The end of a noisy run: choosing among finalists, and estimating the winner afresh."""

import math
from dataclasses import dataclass

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.search import Incumbent, Procedure, Steps
from gradless.sampling.streams import fresh_streams
from gradless.selection.selector import Selector

LEAST_FOR_STDERR = 5


@dataclass(frozen=True)
class Estimate:
    """A point's mean cost and constraint values. `stderr` is NaN if it cannot be trusted."""

    point: FloatArray
    cost: float
    stderr: float = math.nan
    violation: float = 0.0
    count: int = 0

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(cls, point: FloatArray, values: FloatArray) -> "Estimate":
        rows = values.reshape(len(values), -1)
        rows = rows[np.isfinite(rows).all(axis=1)]
        if not (count := len(rows)):
            return cls(point, math.inf)
        means, stderr = rows.mean(axis=0), math.nan
        if count >= LEAST_FOR_STDERR:
            # Widened as Student's t is, so that 1.96 errors cover 95% at any count.
            widening = 1 + 1.21 / (count - 1) + 1.44 / (count - 1) ** 2 + 1.6 / (count - 1) ** 3
            stderr = widening * float(rows[:, 0].std(ddof=1)) / math.sqrt(count)
        return cls(point, float(means[0]), stderr, float(np.maximum(means[1:], 0).sum()), count)


class Replicating(Procedure):
    """A procedure that can compare and estimate noisy points. `paired` shares random numbers."""

    # How many standard errors a challenger must lead the favourite by.
    _doubt = 0.0

    def __init__(self, start: FloatArray, rng: np.random.Generator, paired: bool) -> None:
        super().__init__(start)
        self._rng, self._paired = rng, paired

    def _replicate(self, point: FloatArray, count: int) -> Steps[FloatArray]:
        """Evaluate `point` on random numbers that nothing else has seen."""
        self.streams = list(range(first := fresh_streams(self._rng), first + count))
        values = yield np.tile(point, (count, 1))
        self.streams = None
        return values

    def _choose(self, points: FloatArray, budget: int) -> Steps[int]:
        """Return the index of the best point. The first is the favourite, and wins near ties."""
        points = points[: budget // 4]
        if len(points) < 2:
            return 0
        first = fresh_streams(self._rng)
        rule = Selector(
            len(points), budget=budget, common_random_numbers=self._paired, first_stream=first
        )
        while rule.stop_reason is None:
            designs = rule.ask()
            self.streams = rule.streams
            values = (yield points[designs]).reshape(len(designs), -1)[:, 0]
            rule.tell(np.where(np.abs(values) < 1e150, values, np.nan))
        self.streams = None
        winner = rule.recommendation or 0
        lead, errors = rule.means[0] - rule.means[winner], rule.stderr[[0, winner]]
        return 0 if lead < self._doubt * math.hypot(*errors) else winner

    def _feasible(self, points: FloatArray, budget: int) -> Steps[FloatArray]:
        """Return the points whose constraints surely hold on average, or else the nearest one."""
        points = points[:budget]
        each, rows = budget // len(points), []
        for point in points:
            values = yield from self._replicate(point, each)
            with np.errstate(over="ignore", invalid="ignore"):
                margins = 2 * values[:, 1:].std(axis=0) / math.sqrt(each)
                rows.append(values.mean(axis=0) + np.append(0, margins))
        safe = np.array(rows)
        nearest = Incumbent(points[0])
        nearest.offer(points, safe)
        feasible = (safe[:, 1:] <= 0).all(axis=1)
        return points[feasible] if feasible.any() else nearest.point[None]
