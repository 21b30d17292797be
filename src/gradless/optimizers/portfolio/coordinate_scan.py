"""A global search along each axis, which solves costs that are sums over their variables."""

import numpy as np

from gradless.core.box import Box
from gradless.core.search import Incumbent, Procedure, Steps, Stop


class CoordinateScan(Procedure):
    """Tests whether the cost is separable and, if so, searches every axis through `origin`.

    Each axis follows Brent-STEP (Baudiš and Pošík, 2015): a parabola where one promises a gain,
    and otherwise the middle of the interval that most easily could hide a better point.
    """

    def __init__(
        self, box: Box, origin: Incumbent, rng: np.random.Generator, patience: int
    ) -> None:
        super().__init__(origin.point)
        self._box, self._rng, self._patience = box, rng, patience
        self._origin, self._cost = origin.point, origin.cost

    def _run(self) -> Steps[str]:
        if not (yield from self._is_separable()):
            return Stop.STALLED
        box, origin = self._box, self._origin
        # For each axis, the change in cost at each position tried.
        axes = [{position: 0.0} for position in origin.tolist()]
        tries = np.array([box.low, box.high])
        for row in tries:
            yield from self._probe(axes, dict(enumerate(row.tolist())))
        idle = 0
        while idle < self._patience:
            before = sum(min(axis.values()) for axis in axes)
            yield from self._probe(axes, {i: _next_position(axis) for i, axis in enumerate(axes)})
            gain = before - sum(min(axis.values()) for axis in axes)
            idle = 0 if gain > 1e-11 * abs(before) else idle + 1
            if gain > 0:
                yield np.array([[min(axis, key=axis.__getitem__) for axis in axes]])
        return Stop.CONVERGED

    def _is_separable(self) -> Steps[bool]:
        """Move a random half of the variables, the other half, and both: do the changes add up?"""
        origin = self._origin
        for _ in range(min(len(origin) - 1, 3)):
            far = self._box.random_point(self._rng)
            half = self._rng.permutation(len(origin)) % 2 == 0
            costs = yield np.array([np.where(half, far, origin), np.where(half, origin, far), far])
            first, second, both = (costs - self._cost).tolist()
            if not abs(first + second - both) < 1e-9 * min(abs(first), abs(second)) + 1e-13 * abs(
                both
            ):
                return False
        return True

    def _probe(self, axes: list[dict[float, float]], positions: dict[int, float]) -> Steps[None]:
        points = np.tile(self._origin, (len(positions), 1))
        points[range(len(positions)), list(positions)] = list(positions.values())
        changes = (yield points) - self._cost
        for (i, position), change in zip(positions.items(), changes.tolist(), strict=True):
            axes[i][position] = change if change < np.inf else max(axes[i].values())


def _next_position(axis: dict[float, float]) -> float:
    x, y = np.array(sorted(axis.items())).T
    y -= y.min()
    gaps, span = x[1:] - x[:-1], x[-1] - x[0]
    # A typical rise, taken away from the cluster of samples at the best point.
    scale = (np.sqrt(np.minimum(y[1:], y[:-1])) @ gaps / span) ** 2
    if len(x) > 2 and len(x) % 2:
        slopes = (y[1:] - y[:-1]) / gaps
        bends = (slopes[1:] - slopes[:-1]) / (x[2:] - x[:-2])
        dips = np.flatnonzero((y[1:-1] <= y[:-2]) & (y[1:-1] <= y[2:]) & (bends > 0))
        left, right = gaps[dips], gaps[dips + 1]
        # Where a parabola understates the fall, the wider side may still hide a lower point.
        falls = bends[dips] * np.maximum(left, right) ** 2 * 0.25
        depths = np.where(np.maximum(left, right) > 1e-8 * span, y[dips + 1] - falls, np.inf)
        if len(dips) and depths.min() < -1e-13 * scale:
            k = depths.argmin()
            dip, middle = dips[k], x[dips[k] + 1]
            step = (x[dip] + middle) / 2 - slopes[dip] / (2 * bends[dip]) - middle
            wide = right[k] if right[k] > left[k] else -left[k]
            if abs(wide) > 10 * min(left[k], right[k]) or abs(step) < 1e-3 * abs(wide):
                step = np.sign(wide) * np.sqrt(left[k] * right[k]) / 2
            return float(middle + step)
    heights = np.sqrt(y + 0.05 * scale)
    easiest = ((heights[1:] + heights[:-1]) / gaps).argmin()
    return float(x[easiest] + gaps[easiest] / 2)
