"""What the methods that keep their best point have in common."""

import math
import sys

from gradless.arrays import FloatArray, IntArray
from gradless.optimizers.gaussian.distribution import STEPS
from gradless.optimizers.gaussian.stopping import judge
from gradless.optimizers.gaussian_search import GaussianSearch


class Elitist(GaussianSearch):
    """Samples around the best point so far. The first point asked for is the start itself."""

    least_population = 1
    elitist = True

    def _prepare(self) -> None:
        self._cost = math.inf
        self._started = False

    def _draw(self) -> FloatArray:
        noise = super()._draw()
        if not self._started:
            noise[0] = 0
        return noise

    def _learn(self, costs: FloatArray) -> int:
        self._started = True
        if not self._cost < math.inf:
            return super()._learn(costs)
        # Once there is a point to stand on, failures around it are only steps not taken.
        order = costs.argsort(kind="stable")
        self._update(costs, order)
        return judge(
            self.gaussian.table, self._watch, min(sys.float_info.max, costs[order[0]]), self._cost
        )

    def _update(self, costs: FloatArray, order: IntArray) -> None:
        best = order[0]
        # Ties move too, to cross plateaus.
        moved = bool(costs[best] <= self._cost)
        if moved:
            self.gaussian.mean[:] += self.gaussian.sigma * self._draws[STEPS, best]
        self._adapt(moved)
        self._cost = min(self._cost, costs[best])

    def _adapt(self, moved: bool) -> None:
        """Change the step size, knowing whether this generation found a better point."""
        raise NotImplementedError
