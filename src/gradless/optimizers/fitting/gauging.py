"""Telling, along one probe, an error in the values from a bend that is sharper than expected."""

import math
from typing import NamedTuple

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.search import Steps
from gradless.optimizers.fitting.terrain import Terrain

# The error is the third difference over these shares of a probe. They are uneven, so that a rounded
# straight line does not look straight.
_PLACES = np.array([0, 1, 1 / math.e, 1 / math.sqrt(2)])
_THIRD = 1 / (_PLACES[:, None] - _PLACES + np.eye(4)).prod(axis=1)
_THIRD /= np.linalg.norm(_THIRD)
_SECOND = 2 * np.linalg.pinv(np.vander(_PLACES, 3))[0]
# A second difference of this many errors is a bend. It is sharp if the slope changes by its own
# size within this distance on the chart.
_BENT, _SHARP = 60, 0.01
# An error above these shares of the change along a probe, and of the misfit, may be a whole peak.
# A sharp bend within less of the misfit is only a ripple.
_OF_CHANGE, _OF_MISFIT = 1e-2, 1e-2
# It is a peak if it falls by this factor on a probe that is shorter by one of these.
_FALL, _SHORTENINGS = 100, (1e-3, 1e-6, 1e-10)
# An error of this many times the last is sampled again, along this share of the probe.
_SURPRISING, _SECOND_LOOK = 2.5, 0.2
# If a point fails, these shares of the probe are tried.
_AFTER_FAILURE = 0.9, 0.8, 0.6


class Gauged(NamedTuple):
    """A sample of the `errors` in the values, unless the probe was far too long to give one.

    Then a probe should be `shorter` by this factor, and the residuals bend within a `change`.
    """

    errors: FloatArray | None
    shorter: float = 1.0
    change: float = 0.0


def error_along(
    terrain: Terrain, point: FloatArray, values: FloatArray, probe: FloatArray
) -> Steps[FloatArray]:
    """Return a sample of the error in the values along a probe that has not been evaluated."""
    rises = (yield terrain.allowed(point + _PLACES[1:, None] * probe)) - values
    return _THIRD[1:].dot(rises)


def gauge(
    terrain: Terrain,
    point: FloatArray,
    values: FloatArray,
    taken: tuple[FloatArray, FloatArray, float],
    misfit: float | None,
    expected: float,
) -> Steps[Gauged]:
    """Look along a probe, `taken` with its rise and its length on the chart.

    The error is `expected` to be of about this size. Without a `misfit`, the scales are taken to
    be right.
    """
    (probe, rise, length), norm = taken, terrain.norm

    def rises_within(share: float) -> Steps[FloatArray]:
        return (yield terrain.allowed(point + share * _PLACES[1:, None] * probe)) - values

    rises = np.empty((3, len(values)))
    rises[0] = rise
    rises[1:] = (yield terrain.allowed(point + _PLACES[2:, None] * probe)) - values
    errors = _THIRD[1:].dot(rises)
    for share in _AFTER_FAILURE:
        if not math.isfinite(norm(errors)):
            errors = _THIRD[1:].dot((yield from rises_within(share)))
    if not math.isfinite(error := norm(errors)):
        return Gauged(None)
    if error > _SURPRISING * expected:  # A long probe may have bent.
        near = yield from rises_within(_SECOND_LOOK)
        if 0 < norm(others := _THIRD[1:].dot(near)) < error:
            return Gauged(others)
    if misfit is None:
        return Gauged(errors)
    change, bend = norm(rise), norm(_SECOND[1:].dot(rises))
    is_sharp = _BENT * error < bend < change and length * change < _SHARP * bend
    if is_sharp and change * change > _OF_MISFIT * misfit * bend:
        return Gauged(None, length * change / bend, change * change / bend)
    for share in _SHORTENINGS if error > max(_OF_CHANGE * change, _OF_MISFIT * misfit) else ():
        near = yield from rises_within(share)
        if not norm(near[0]):
            break
        if _FALL * norm(_THIRD[1:].dot(near)) < min(error, norm(near[0])):
            return Gauged(None, share, max(change, error))
    return Gauged(errors)
