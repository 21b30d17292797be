"""Measuring the Jacobian, with probes that suit each parameter's scale and the values' error."""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.search import Steps
from gradless.optimizers.descent.differences import Differences, differences
from gradless.optimizers.descent.probes import within
from gradless.optimizers.fitting.terrain import Terrain

# A probe's length on the chart: short of any bend, and well above a good solver's error.
PROBE = 1e-4 * math.pi / 3
# The first are longer, as far from the answer a bend matters less than an error not yet known,
# unless one changes the residuals by this share of their size.
_FIRST_PROBE, _TOO_TELLING = 1e-2 * math.pi / 3, 0.15
# Above an error, it is this many times the root of the error's share of the slope along it,
_OVER_ERROR = 3
# but at most this many times the cube root of its share of the steepest slope, and at most this.
_SHORT_OF_BEND, _LONGEST = 5, 0.3
# Probes are taken again if they prove to be off by this factor, up to this many times in all.
_OFF, _TRIES = 4, 7
# If no probe changes anything, they grow by this factor.
_OVER_SILENCE = 20
# An error above these shares of the change along a probe, and of the misfit, may be a sharp bend.
_OF_CHANGE, _OF_MISFIT = 1e-2, 1e-2
# It is, if it falls by this factor on a probe that is shorter by one of these.
_FALL, _SHORTENINGS = 100, (1e-3, 1e-6, 1e-10)
# The error is the third difference over these shares of a probe. They are uneven, so that a rounded
# straight line does not look straight.
_PLACES = np.array([0, 1, 1 / math.e, 1 / math.sqrt(2)])
_THIRD_DIFFERENCE = 1 / (_PLACES[:, None] - _PLACES + np.eye(4)).prod(axis=1)
_THIRD_DIFFERENCE /= np.linalg.norm(_THIRD_DIFFERENCE)


class Measurement(NamedTuple):
    """The `values` at `point`, the differences there, and the norm of the residuals' error."""

    point: FloatArray
    values: FloatArray
    found: Differences
    error: float
    is_central: bool

    def rises(self) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield each offset that worked, with the rise in the values there."""
        found = self.found
        for probe, slope, bend in zip(found.probes, found.first, found.second, strict=True):
            if not math.isnan(bend[0]):
                yield probe, bend / 2 + slope
                yield -probe, bend / 2 - slope
            elif not math.isnan(slope[0]):
                yield probe, slope

    def shape(self, terrain: Terrain) -> tuple[FloatArray, FloatArray]:
        """Return the singular values and vectors of the Jacobian on the chart."""
        scales = terrain.scales.chart(self.point).scales
        return singular(self.found.gradients(scales)[:, : terrain.size].T * scales)


def singular(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return a singular value and a right vector for each column, however few the rows are."""
    rows, columns = matrix.shape
    if rows < columns:
        matrix = np.vstack([matrix, np.zeros((columns - rows, columns))])
    return np.linalg.svd(matrix, full_matrices=False)[1:]


class Measuring:
    """Takes differences for one descent.

    Attributes
    ----------
    errors : array
        A sample of the error in each value, or zeros until one has been taken.
    error : float
        The norm of those of the residuals.
    length : float
        That of the longest probe, on the chart.
    """

    def __init__(self, terrain: Terrain, width: int) -> None:
        self._terrain, self.errors, self.error = terrain, np.zeros(width), 0.0
        self.length, self._least, self._axes = PROBE, _FIRST_PROBE, np.eye(terrain.box.dimension)
        self.is_rough = False

    def blur(self, values: FloatArray, cost: float) -> float:
        """Return how much of a change in the cost the errors can hide, where these are the values."""
        if not (error := self.error):
            return 0.0
        size = self._terrain.size
        # A solver's error is often alike in all residuals, and does not average out.
        shared = abs(values[:size].dot(self.errors[:size]))
        return 2 * max(shared, error * math.sqrt(cost / size)) + error * error / math.sqrt(size)

    def measure(
        self,
        point: FloatArray,
        values: FloatArray,
        jacobian: FloatArray | None,
        is_central: bool,
        gauges: bool,
    ) -> Steps[Measurement]:
        """Take differences. `jacobian` has the slopes so far, or any rows with the same product."""
        terrain, box, size = self._terrain, self._terrain.box, self._terrain.size
        misfit = math.sqrt(values[:size] @ values[:size])
        probes = self._probes(point, jacobian)
        for _ in range(_TRIES):
            found = yield from differences(
                point, values, probes, is_central, box.low, box.high, bool(terrain.region)
            )
            scales, taken = terrain.scales.chart(point).scales, self.length
            changes = np.sqrt(np.vecdot(found.first[:, :size], found.first[:, :size]))
            slopes = changes / np.sqrt(np.vecdot(found.probes / scales, found.probes / scales))
            is_along_axes = not (self.is_rough or terrain.region)
            usual = max(misfit, sorted(slopes.tolist() or [0])[(len(slopes) - 1) // 2])
            is_first, self._least = self._least == _FIRST_PROBE, PROBE
            if not len(probes) or (not changes.any() and taken >= _LONGEST):
                break
            if not changes.any():
                self._least = min(_OVER_SILENCE * taken, _LONGEST)
            elif np.isnan(changes).all():
                terrain.scales.narrow(point, _SHORTENINGS[0])
            elif is_first and not (changes <= _TOO_TELLING * usual).all():
                pass
            elif not is_along_axes or terrain.scales.heed(slopes / usual).min() > 1 / _OFF:
                if not (gauges or self.is_rough or not changes.all()):
                    break
                if not (yield from self._gauge(point, values, found, slopes, misfit)):
                    jacobian = found.gradients(scales)[:, :size].T * scales
                    probes = self._probes(point, jacobian)
                    if self.length < _OFF * taken and (is_first or taken < _OFF * self.length):
                        self.length = taken
                        break
                    continue
            probes = self._probes(point, jacobian := None)
        return Measurement(point, values, found, self.error, is_central)

    def _probes(self, point: FloatArray, jacobian: FloatArray | None) -> FloatArray:
        """Above an error they follow the Jacobian's own axes, so that flat ways get long ones."""
        terrain, box = self._terrain, self._terrain.box
        scales, self.length = terrain.scales.chart(point).scales, self._least
        probes, self.is_rough = self._least * self._axes, False
        if jacobian is not None and self.error:
            slopes = np.sqrt(np.vecdot(jacobian, jacobian, axis=0))
            longest = min(_SHORT_OF_BEND * np.cbrt(self.error / slopes.max()), _LONGEST)
            if longest > _OFF * PROBE:
                axes, room = self._axes.copy(), np.minimum(point - box.low, box.high - point)
                free = np.flatnonzero((room > longest * scales) & (not terrain.region))
                slopes[free], axes[np.ix_(free, free)] = singular(jacobian[:, free])
                lengths = np.clip(_OVER_ERROR * np.sqrt(self.error / slopes), PROBE, longest)
                probes, self.length, self.is_rough = lengths[:, None] * axes, lengths.max(), True
        if terrain.region:
            reach = dataclasses.replace(box, sigma=probes.diagonal() * scales)
            return within(terrain.region, reach, point, probes * scales)
        return probes * scales

    def _gauge(
        self,
        point: FloatArray,
        values: FloatArray,
        found: Differences,
        slopes: FloatArray,
        misfit: float,
    ) -> Steps[bool]:
        """Sample the error along the steepest probe. Say if it was only far too long instead."""
        size, works = self._terrain.size, np.isfinite(found.changes[: len(slopes), 0])
        steepest = int(np.where(works, slopes, -1).argmax())
        probe, rise = found.probes[steepest], found.changes[steepest]
        rises = (yield self._terrain.allowed(point + _PLACES[2:, None] * probe)) - values
        errors = _THIRD_DIFFERENCE[1] * rise + _THIRD_DIFFERENCE[2:] @ rises
        if not math.isfinite(error := math.sqrt(errors[:size] @ errors[:size])):
            return False
        if error > max(_OF_CHANGE * np.linalg.norm(rise[:size]), _OF_MISFIT * misfit):
            for share in () if self.is_rough else _SHORTENINGS:
                points = self._terrain.allowed(point + share * _PLACES[1:, None] * probe)
                rises = ((yield points) - values)[:, :size]
                if not rises[0].any():
                    break
                if _FALL * np.linalg.norm(_THIRD_DIFFERENCE[1:] @ rises) < min(
                    error, np.linalg.norm(rises[0])
                ):
                    self._terrain.scales.narrow(point, share)
                    return True
        self.errors, self.error = errors, error
        return False
