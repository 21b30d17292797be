"""Black-box constraints for methods that understand only costs."""

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.search import Procedure, Search, Steps


class Penalized(Procedure):
    """Takes rows of a cost and constraint values, and tells `search` one cost for each.

    The cost is an augmented Lagrangian whose multipliers and penalties adapt each generation
    (Atamna, Auger and Hansen, 2016). An elitist search compares across generations, so it gets
    a fixed order instead: feasible points by cost, then the others by violation.
    """

    def __init__(self, search: Search, elitist: bool) -> None:
        super().__init__(search.recommendation)
        self._search = self._current = search
        self._elitist = elitist
        self._previous: FloatArray | None = None

    @property
    def recommendation(self) -> FloatArray:
        return self._search.recommendation

    def _run(self) -> Steps[str]:
        while self._search.stop_reason is None:
            points = self._search.ask()
            self.streams = getattr(self._search, "streams", None)
            values = yield points
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                self._search.tell(
                    _feasible_first(values) if self._elitist else self._adaptive(values)
                )
        return self._search.stop_reason

    def _adaptive(self, values: FloatArray) -> ArrayLike:
        working = values[np.isfinite(values).all(axis=1)]
        if not len(working):
            return values[:, 0] * np.nan
        centre, spreads = working.mean(axis=0), working.std(axis=0)
        spreads[spreads == 0] = np.maximum(np.abs(centre), 1e-100)[spreads == 0]
        if self._previous is None:
            self._multipliers = np.zeros(len(centre) - 1)
            self._penalties = spreads[0] / spreads[1:] ** 2
        else:
            self._adapt(centre, self._previous)
        self._previous = centre
        return self._lagrangian(values)

    def _lagrangian(self, values: FloatArray) -> FloatArray:
        levels = np.maximum(values[..., 1:], -self._multipliers / self._penalties)
        return values[..., 0] + (levels * (self._multipliers + self._penalties * levels / 2)).sum(
            -1
        )

    def _adapt(self, centre: FloatArray, previous: FloatArray) -> None:
        dimension, levels = len(self.best.point), centre[1:]
        change = abs(self._lagrangian(centre) - self._lagrangian(previous))
        weak = self._penalties * levels**2 < 10 * change / dimension
        weak |= 5 * np.abs(levels - previous[1:]) < np.abs(levels)
        active = levels > -self._multipliers / self._penalties
        self._multipliers = np.maximum(self._multipliers + self._penalties * levels / 5, 0)
        self._penalties *= 2.0 ** (active * np.where(weak, 0.25, -1) / np.sqrt(dimension))


def _feasible_first(values: FloatArray) -> FloatArray:
    violations = np.maximum(values[:, 1:], 0).sum(axis=1)
    return np.where(violations > 0, 1e200 * np.sqrt(np.sqrt(violations)), values[:, 0])
