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
from gradless.optimizers.fitting.gauging import gauge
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
# If all probes fail, the scales shrink by this factor.
_AFTER_FAILURE = 1e-3
# Once the residuals have bent sharply within some change, this share of that is usual.
_USUAL_IF_SHARP = 0.03
# A parameter is faint if its longest probe changes the residuals by less than this many errors.
_FAINT = 10
# It is then moved further by these factors, until it changes them by this many.
_WIDENINGS, _TELLING = (10, 100, 1e4, 1e7), 30
# It is linear over that way if the middle lies off the straight line by less than this share.
_LINEAR = 0.1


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


def norms(rows: FloatArray) -> FloatArray:
    return np.sqrt(np.vecdot(rows, rows))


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
        self.length, self.is_rough, self._axes = _FIRST_PROBE, False, np.eye(terrain.box.dimension)
        # The largest misfit so far, and what is usual for a change if the residuals bend sharply.
        self._misfit, self._usual = 0.0, 0.0
        self._widened: set[int] = set()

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
        misfit = math.sqrt(values[:size].dot(values[:size]))
        self._misfit, is_first = max(self._misfit, misfit), jacobian is None
        probes = self._probes(point, jacobian, _FIRST_PROBE if is_first else PROBE)
        for attempt in range(_TRIES):
            found = yield from differences(
                point, values, probes, is_central, box.low, box.high, bool(terrain.region)
            )
            taken, scales = self.length, terrain.scales.chart(point).scales
            changes, lengths = norms(found.first[:, :size]), norms(found.probes / scales)
            slopes, is_young = changes / lengths, is_first and not attempt
            if not len(probes) or (taken >= _LONGEST and not changes.any()):
                break
            if not changes.any():
                probes = self._probes(point, None, min(_OVER_SILENCE * taken, _LONGEST))
                continue
            if not self._suits_scales(changes, slopes, misfit, is_young):
                probes = self._probes(point, None, PROBE)
                continue
            if not (gauges or self.is_rough or not changes.all()):
                break
            if (yield from self._gauge(point, values, found, slopes, lengths)):
                probes = self._probes(point, None, PROBE)
                continue
            if not self._longest(np.fmax.reduce(slopes)) and not self.is_rough:
                break
            jacobian = found.gradients(scales)[:, :size].T * scales
            is_wider = self.is_rough and (yield from self._widen(point, values, jacobian))
            probes = self._probes(point, jacobian, PROBE)
            if (
                not is_wider
                and self.length < _OFF * taken
                and (is_young or taken < _OFF * self.length)
            ):
                self.length = taken
                break
        return Measurement(point, values, found, self.error, is_central)

    def _suits_scales(
        self, changes: FloatArray, slopes: FloatArray, misfit: float, is_young: bool
    ) -> bool:
        """Learn the scales from differences, and say whether those were short enough for them."""
        terrain, known = self._terrain, sorted(each for each in slopes.tolist() if each == each)
        if not known:
            terrain.scales.units *= _AFTER_FAILURE
            return False
        usual = self._usual or max(misfit, known[(len(known) - 1) // 2])
        if is_young and not (changes <= _TOO_TELLING * usual).all():
            return False
        return (
            self.is_rough or bool(terrain.region) or terrain.scales.heed(slopes / usual) > 1 / _OFF
        )

    def _longest(self, steepest: float) -> float:
        """Return the longest probe that the error calls for, or 0 if it does not matter."""
        longest = (
            min(_SHORT_OF_BEND * math.cbrt(self.error / steepest), _LONGEST) if steepest else 0
        )
        return longest if longest > _OFF * PROBE else 0

    def _probes(self, point: FloatArray, jacobian: FloatArray | None, length: float) -> FloatArray:
        """Above an error they follow the Jacobian's own axes, so that flat ways get long ones."""
        terrain, box = self._terrain, self._terrain.box
        scales, probes = terrain.scales.chart(point).scales, length * self._axes
        self.length, self.is_rough = length, False
        if jacobian is not None and (longest := self._longest((slopes := norms(jacobian.T)).max())):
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
        lengths: FloatArray,
    ) -> Steps[bool]:
        """Sample the error along the steepest probe. Say if it was only far too long instead."""
        row = int(np.where(np.isfinite(found.changes[: len(slopes), 0]), slopes, -1).argmax())
        probe, rise = found.probes[row], found.changes[row]
        misfit = None if self.is_rough or self._usual else self._misfit
        errors, shorter, change = yield from gauge(
            self._terrain, point, values, probe, rise, lengths[row], misfit
        )
        if change:
            self._terrain.scales.units *= shorter
            self._usual = _USUAL_IF_SHARP * change
        elif errors is not None:
            self.errors, self.error = errors, float(norms(errors[: self._terrain.size]))
        return bool(change)

    def _widen(self, point: FloatArray, values: FloatArray, jacobian: FloatArray) -> Steps[bool]:
        """Enlarge the scale of each parameter that is too small to show above the error.

        Returns whether any was. Its column of `jacobian` is then the new one.
        """
        terrain, size, is_wider = self._terrain, self._terrain.size, False
        scales = terrain.scales.chart(point).scales
        faint = np.flatnonzero(self.length * norms(jacobian.T) < _FAINT * self.error).tolist()
        for axis in sorted(set(faint) - self._widened):
            self._widened.add(axis)
            for factor in _WIDENINGS:
                probe = (
                    math.copysign(factor * self.length * scales[axis], point[axis])
                    * self._axes[axis]
                )
                points = terrain.allowed(point + np.array([probe, probe / 2]))
                if not np.allclose(points[0], point + probe, rtol=1e-9, atol=0):
                    break
                end, middle = ((yield points) - values)[:, :size]
                if norms(end) < _TELLING * self.error:
                    continue
                if norms(middle - end / 2) < _LINEAR * norms(end):
                    scale = (
                        abs(probe[axis]) * min(1, _TELLING * self.error / norms(end)) / self.length
                    )
                    terrain.scales.widen(axis, scale)
                    jacobian[:, axis], is_wider = end * scale / probe[axis], True
                break
        return is_wider
