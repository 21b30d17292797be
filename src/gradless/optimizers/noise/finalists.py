"""The end of a noisy run: choosing among finalists, and estimating the winner afresh."""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.outputs import Outputs
from gradless.core.result import Estimate
from gradless.core.search import Incumbent, Steps
from gradless.sampling.streams import fresh_streams

LEAST_FOR_STDERR = 5
# A mean is told from a limit by this many standard errors.
_ERRORS = 2


@np.errstate(over="ignore", invalid="ignore")
def estimate_of(point: FloatArray, costs: FloatArray, outputs: Outputs) -> Estimate:
    rows = costs.reshape(len(costs), -1)
    rows = rows[np.isfinite(rows).all(axis=1)]
    if not (count := len(rows)):
        return Estimate(point, math.inf)
    means, stderr, violation = rows.mean(axis=0), math.nan, 0.0
    if count >= LEAST_FOR_STDERR:
        # Widened as Student's t is, so that 1.96 errors cover 95% at any count.
        widening = 1 + 1.21 / (count - 1) + 1.44 / (count - 1) ** 2 + 1.6 / (count - 1) ** 3
        stderr = widening * float(rows[:, 0].std(ddof=1)) / math.sqrt(count)
    if outputs.limits:
        violation = outputs.violations(_with_margins(rows, outputs, 0)[None]).item()
    return Estimate(point, float(means[0]), stderr, violation, count)


@np.errstate(over="ignore", invalid="ignore")
def _with_margins(rows: FloatArray, outputs: Outputs, errors: float) -> FloatArray:
    """Return the mean row, with a margin on each inequality and leeway on each equality."""
    margins = np.where(outputs.equal, -_ERRORS, errors) * rows[:, 1:].std(axis=0)
    return rows.mean(axis=0) + np.append(0, margins / math.sqrt(len(rows)))


class Replicating:
    """Lets a generator compare and estimate noisy points. `_paired` shares random numbers."""

    streams: list[int] | None
    _rng: np.random.Generator
    _paired: bool
    # How many standard errors a challenger must lead the favourite by.
    _doubt = 0.0

    def _replicate(self, point: FloatArray, count: int) -> Steps[FloatArray]:
        """Evaluate `point` on random numbers that nothing else has seen."""
        self.streams = list(range(first := fresh_streams(self._rng), first + count))
        values = yield np.tile(point, (count, 1))
        self.streams = None
        return values

    def _choose(self, points: FloatArray, budget: int) -> Steps[int]:
        """Return the index of the best point. The first is the favourite, and wins near ties."""
        from gradless.selection.selector import Selector  # A run without noise need not load it.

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

    def _feasible(self, points: FloatArray, budget: int, outputs: Outputs) -> Steps[FloatArray]:
        """Return the points whose constraints surely hold on average, or else the nearest one."""
        points = points[:budget]
        each, rows = budget // len(points), []
        for point in points:
            rows.append(_with_margins((yield from self._replicate(point, each)), outputs, _ERRORS))
        safe = np.array(rows)
        nearest = Incumbent(points[0], outputs)
        nearest.offer(points, safe)
        feasible = outputs.violations(safe) == 0
        return points[feasible] if feasible.any() else nearest.point[None]
