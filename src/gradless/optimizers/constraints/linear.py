"""Linear constraints, which are known in advance, so that no point need break them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.constraints import Linear
from gradless.core.space import Space
from gradless.optimizers.constraints.least_distance import least_distance

# As shares of the size of a row's terms: what counts as rounding, and how far inside an
# inequality a point is put, so that it holds in whatever order the terms are added.
_ROUNDING, _MARGIN = 1e-13, 4e-15
# A far point lands with an error in proportion to its distance, which the next round removes.
_ROUNDS = 3
_MOST_REMEMBERED = 100_000

Rows = Callable[[FloatArray], FloatArray]


class Region(NamedTuple):
    """Constraints that cost nothing to evaluate. Both functions take rows.

    `nearest` gives allowed rows, and `levels` a column for each limit, at most zero where it holds.
    """

    nearest: Rows
    levels: Rows

    def through(self, outward: Rows, inward: Rows) -> "Region":
        """Return the same region in other coordinates, from which `outward` leads to these."""

        def nearest(rows: FloatArray) -> FloatArray:
            moved = self.nearest(points := outward(rows))
            # The way out and back would add rounding to a row that needs no change.
            return np.where((moved == points).all(axis=1, keepdims=True), rows, inward(moved))

        return Region(nearest, lambda rows: self.levels(outward(rows)))


class Polytope:
    """Moves points to the nearest that meet a space's linear constraints, bounds and grids."""

    def __init__(self, space: Space, linear: Linear) -> None:
        self._space, self._linear = space, linear
        ends = np.concatenate([linear.high, -linear.low])
        used = np.isfinite(ends)
        self._rows, self._ends = np.vstack([linear.matrix, -linear.matrix])[used], ends[used]
        self._equal = np.tile(linear.low == linear.high, 2)[used]
        self._rounding = _ROUNDING * (linear.low == linear.high)
        self._moves = (space.low < space.high) & linear.matrix.any(axis=0)
        self._solved: dict[bytes, FloatArray] = {}
        self._anchor: FloatArray | None = None
        self._anchor = self.nearest(space.points(space.start[None]))[0]

    @property
    def region(self) -> Region:
        """The same, in search coordinates."""
        region = Region(self.nearest, lambda points: points @ self._rows.T - self._ends)
        return region.through(self._space.points, self._space.coordinates)

    def nearest(self, points: FloatArray) -> FloatArray:
        broken = np.flatnonzero(~self._linear.holds(points, self._rounding))
        if len(broken):
            points = points.copy()
            points[broken] = [self._repaired(point) for point in points[broken]]
        return points

    def _repaired(self, point: FloatArray) -> FloatArray:
        """Move the reals alone if that is enough, and otherwise the whole numbers too."""
        scales = self._space.first_steps(point)
        if not self._holds(moved := self._move_reals(point, scales)):
            if (key := point.tobytes()) not in self._solved:
                if len(self._solved) == _MOST_REMEMBERED:
                    self._solved.clear()
                self._solved[key] = self._move_reals(self._move_all(point, scales), scales)
            moved = self._solved[key]
        if self._holds(moved):
            return moved
        if self._anchor is None:
            raise ValueError(
                "No point within the bounds meets every LinearConstraint. Check their ends."
            )
        return self._anchor

    def _holds(self, point: FloatArray) -> bool:
        return bool(self._linear.holds(point[None], _ROUNDING)[0])

    def _move_reals(self, point: FloatArray, scales: FloatArray) -> FloatArray:
        space, real = self._space, self._moves & (self._space.steps == 0)
        axes = np.diag(scales[real])
        rows = np.vstack([self._rows[:, real] @ axes, axes, -axes])
        for _ in range(_ROUNDS if real.any() else 0):
            slack = self._ends - self._rows @ point
            margins = _MARGIN * (np.abs(self._rows) @ np.abs(point)) * ~self._equal
            box = np.append((space.high - point)[real], (point - space.low)[real])
            # Where the inequalities leave no room between them, there is none for margins.
            solved = least_distance(rows, np.append(slack - margins, box)) or least_distance(
                rows, np.append(slack + margins, box)
            )
            if solved is None:
                break
            point = point.copy()
            point[real] = np.clip(point[real] + axes @ solved[0], space.low[real], space.high[real])
            if self._linear.holds(point[None], self._rounding)[0]:
                break
        return point

    def _move_all(self, point: FloatArray, scales: FloatArray) -> FloatArray:
        """Solve for the moves up and down, in steps, whose scaled sum is least."""
        from scipy.optimize import milp

        space, moves = self._space, self._moves
        whole = space.steps[moves] > 0
        units = np.where(whole, space.steps[moves], scales[moves])
        rows = self._rows[:, moves] * units
        sizes = np.maximum(np.abs(rows).max(axis=1, initial=0), np.finfo(float).tiny)
        reach = np.append((space.high - point)[moves] / units, (point - space.low)[moves] / units)
        prices = np.tile(units / scales[moves], 2)
        moved = point.copy()
        if moves.any():
            with np.errstate(over="ignore"):
                room = (self._ends - self._rows @ point) / sizes
            found = milp(
                prices / prices.max(),
                constraints=(np.hstack([rows, -rows]) / sizes[:, None], -np.inf, room),
                integrality=np.tile(whole, 2),
                bounds=(0, np.where(np.tile(whole, 2), np.rint(reach), reach)),
            )
            if found.x is not None:
                moved[moves] += units * np.subtract(*found.x.reshape(2, -1))
        return space.nearest(moved[None])[0]
