"""Ways on from a descent's end: past dead parameters, along failures, and to other choices."""

import dataclasses
import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.search import Steps, Stop
from gradless.optimizers.fitting.descent import Descent
from gradless.optimizers.fitting.descents import GAIN, TURN, Descents

# A parameter that has no effect is tried at these multiples of its value.
_REVIVING = 0.1, 10, 1e-2, 1e3, 1e-4, 1e6, 1e-7, 1e10, 1e-12, 1e15, 1e22
# It has one if the residuals change by this many errors and this share, and this share is enough.
_OVER_ERROR, _STIRRED, _REVIVED = 10, 1e-6, 1e-2
# A wall of failures is looked over at these distances on the chart, in case it is only a band.
_BEYOND = 0.1, 0.5, 2, 8
# It is square to its axis if failures go on this far beyond it, while the others move by this.
_JUST_BEYOND, _SIDEWAYS = 2e-4, 0.05


class Escapes(Descents):
    """Each of these may give the lead to a new descent."""

    # Once failures have proved not to lie along the axes, they are not followed again.
    _has_slanting_wall = False

    def _revive(self, lead: Descent, dead: list[int]) -> Steps[None]:
        """Look for where parameters without an effect have one, and descend from there."""
        start, search, box, lead.stopped = lead.coordinates, lead.search, self._box, []
        values, centre, norm = search.model.values, search.model.centre, search.terrain.norm
        error = _OVER_ERROR * search.measurement.error if search.measurement else 0
        for axis in dead:
            column, most = int(self._real[axis]), error + _STIRRED * norm(values)
            tries = [box.start[axis], *(centre[axis] or box.sigma[axis]) * np.array(_REVIVING)]
            for other in dict.fromkeys(np.clip(tries, box.low[axis], box.high[axis]).tolist()):
                if other != centre[axis] and self._has_room():
                    rows = yield from self._evaluate(self._moved(lead, column, other)[None])
                    if most < (change := norm(rows[0] - values)) < math.inf:
                        most, start[column] = change, other
                if most > error + _REVIVED * norm(values):
                    break
            if start[column] != centre[axis]:
                lead.stopped.append(column)
        # A probe that changed the residuals by no more than their error can only have been lucky.
        if lead.stopped and self._best.cost < (1 - GAIN) * search.cost - search.blur:
            yield from self._take_up_best(rescales=True)
        self._led = self._best.number
        if lead.stopped and self._lead is lead:
            yield from self._challenge(start, self._scales_at(start[self._real]))

    def _follow_walls(self, lead: Descent) -> Steps[None]:
        """Take failures beside a stalled descent for bounds, and go on along them."""
        search, box = lead.search, lead.search.terrain.box
        sides = dict(search.measurement.failed_sides()) if search.measurement else {}
        lead.walls = [int(self._real[axis]) for axis in sides]
        if not sides or lead.is_sampled or self._has_slanting_wall:
            return
        low, high, point = box.low.copy(), box.high.copy(), search.model.centre
        for axis, side in sides.items():
            (high if side > 0 else low)[axis] = point[axis]
        box = dataclasses.replace(box, low=low, high=high)
        along = self._descent(lead.coordinates, search.model.values, search.terrain.scales, box)
        self._lead, self._led = along, self._best.number
        yield from self._drive(along, TURN)
        end = along.search.model.centre
        for axis in range(len(end)) if along.status == Stop.CONVERGED else ():
            # This includes the walls that an earlier descent met.
            side = int(self._box.high[axis] > high[axis] == end[axis])
            side -= int(self._box.low[axis] < low[axis] == end[axis])
            if side and self._lead is along:
                along.walls.append(int(self._real[axis]))
                yield from self._test_wall(along, axis, side)

    def _test_wall(self, along: Descent, axis: int, side: int) -> Steps[None]:
        """Descend from beyond a wall, or call the end stalled if the wall slants."""
        end = along.search.model.centre
        scales, outward = (
            along.search.terrain.scales.chart(end).scales,
            side * np.eye(len(end))[axis],
        )
        sideways = _SIDEWAYS * self._rng.uniform(-1, 1, len(end)) * (outward == 0)
        offsets = [_JUST_BEYOND * outward + sign * sideways for sign in (1, -1)]
        offsets += [reach * outward for reach in _BEYOND]
        points = along.slice.outward(self._box.clip(end + scales * np.array(offsets)))
        if self._has_room():
            rows = yield from self._evaluate(self._problem.allowed(points[:2]))
            if not np.isnan(rows[:, 0]).all():
                self._has_slanting_wall, along.status = True, Stop.STALLED
                yield from self._take_up_best()
        for point in points[2:]:
            if self._lead is along:
                yield from self._challenge(point)

    def _move_discrete(self, lead: Descent) -> Steps[None]:
        """Fit the reals again for each other choice, and for each integer at growing strides."""
        space, box = self._problem.space, self._problem.space.whole_box
        for axis in np.flatnonzero(box.integer).tolist():
            if axis >= space.box.dimension:
                for option in sorted(
                    set(range(int(box.high[axis]) + 1)) - {lead.coordinates[axis]}
                ):
                    yield from self._challenge(self._moved(lead, axis, option))
            for stride in (1, -1) if axis < space.box.dimension else ():
                while (value := space.moved(lead.coordinates, axis, stride)[0]) != lead.coordinates[
                    axis
                ]:
                    yield from self._challenge(self._moved(lead, axis, value))
                    if self._lead is lead or self._lead is None:
                        break
                    lead, stride = self._lead, 2 * stride
            lead = self._lead or lead

    def _moved(self, descent: Descent, axis: int, value: float) -> FloatArray:
        coordinates = descent.coordinates
        coordinates[axis] = value
        return self._problem.allowed(coordinates[None])[0]
