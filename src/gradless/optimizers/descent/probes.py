"""How far, and along which directions, a descent takes its finite differences."""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.box import Box
from gradless.optimizers.constraints.linear import Region

EPSILON = float(np.finfo(float).eps)
# A cost is taken to be a sum of terms this many times its size, each with its rounding.
TERMS = 10
# Probes are this many times the length at which curvature equals the error, forward and central.
# Longer ones drown the error, but bend. Central differences cancel the bending.
_REACH = {False: 2, True: 100}
# A measured error is far above rounding, and probes as long as that would bend even so.
_MEASURED_REACH = {False: 2, True: 6}
# A young model underrates curvature, so no probe changes the cost by more than this many errors.
_SIGNAL = 3_000
# While the slope is steep, this share of the model's step costs no accuracy, and rides out jitter.
_SHARE_OF_STEP = 1e-3
# As shares of a variable's size: a shorter probe is lost in rounding, and a longer one bends.
_SHORTEST, _LONGEST = 1e-9, {False: 1e-5, True: 1e-2}
# However large an error is, no probe exceeds this share of a variable's size.
_LONGEST_IN_ERROR = 0.4
# It is cut to this share of the way to a bound, unless that leaves less than this share of it.
_CLEARANCE, _LEAST_FIT = 0.9, 0.03
# A variable's size is at least this share of its value, so that float64 can take its probes.
_LEAST_SIZE = 4e-6
# Rounding follows a variable's value, within this factor of its size either way.
_VALUE_RANGE = 10
# A round step on a linear function would change it as if its output were rounded.
_UNROUND = math.pi / 3
# A probe that the region cuts to less than this share of its length finds no new direction.
_LEAST_LEFT = 1e-3
# A region's levels are free of noise, so this share of a variable's size suits them.
_LEVEL_STEP = 1e-6


def along_model(
    box: Box,
    point: FloatArray,
    sizes: FloatArray,
    cost: float,
    gradient: FloatArray,
    root: FloatArray,
    measured: float,
    central: bool,
) -> FloatArray | None:
    """Return steps over which the model's curvature just outweighs the error in costs.

    That is rounding, or the `measured` one. The steps run along the model's own axes, so
    that steep directions do not blur flat ones. None if the bounds are in the way.
    """
    noise = EPSILON * (TERMS * abs(cost) + np.abs(gradient * point).sum())
    slope = math.hypot(*gradient @ root)
    reach = max(math.sqrt(noise) * _REACH[central], _SHARE_OF_STEP * slope)
    wide = min(
        math.sqrt(measured) * _MEASURED_REACH[central], _SIGNAL * measured / (slope or 1e-300)
    )
    extent = np.abs(root.T / _at_least_value(sizes, point)).max(axis=1, keepdims=True)
    lengths = np.maximum(
        np.clip(reach * extent, _SHORTEST, _LONGEST[central]),
        np.minimum(wide * extent, _LONGEST_IN_ERROR),
    )
    probes = root.T * (lengths / extent)
    if measured:  # These are long, and shorter ones still serve better than the axes.
        room = np.minimum(point - box.low, box.high - point)
        fits = _CLEARANCE / np.abs(probes / room).max(axis=1, keepdims=True)
        probes *= np.where(fits > _LEAST_FIT, np.minimum(fits, 1), 1)
    span = np.abs(probes).max(axis=0)
    # NaN, from a model that has degenerated, fails this test too.
    return probes if ((box.low <= point - span) & (point + span <= box.high)).all() else None


def along_axes(point: FloatArray, sizes: FloatArray, central: bool) -> FloatArray:
    """Return the textbook step for each variable."""
    scales = np.clip(np.abs(point), sizes / _VALUE_RANGE, sizes * _VALUE_RANGE)
    steps = _UNROUND * scales * EPSILON ** (1 / 3 if central else 1 / 2)
    return np.maximum(steps, _SHORTEST * _LEAST_SIZE * np.abs(point))


def above_error(sizes: FloatArray, shares: FloatArray, central: bool) -> FloatArray:
    """Return steps for errors that are these shares of the change over each variable's size."""
    lengths = _MEASURED_REACH[central] * np.sqrt(shares)
    return sizes * np.minimum(lengths, _LONGEST_IN_ERROR)


def _at_least_value(sizes: FloatArray, point: FloatArray) -> FloatArray:
    return np.maximum(sizes, np.abs(point) * _LEAST_SIZE)


def within(region: Region, box: Box, point: FloatArray, probes: FloatArray) -> FloatArray:
    """Return probes as long as these that span the directions which are open, even when doubled."""
    from scipy.linalg import qr

    reach = np.abs(probes / box.sigma).max() * box.sigma
    wanted = np.vstack([np.diag(reach), -np.diag(reach)])
    possible = (region.nearest(box.clip(point + 2 * wanted)) - point) / 2
    triangle, order = qr((possible / reach).T, mode="r", pivoting=True)
    return possible[order[: np.count_nonzero(np.abs(triangle.diagonal()) > _LEAST_LEFT)]]


def region_slopes(
    region: Region, box: Box, point: FloatArray, sizes: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the region's levels at `point`, and a column with the gradient of each."""
    steps = np.diag(_LEVEL_STEP * np.maximum(sizes, np.abs(point) * _LEVEL_STEP))
    ahead, behind = box.clip(point + steps), box.clip(point - steps)
    slopes = (region.levels(ahead) - region.levels(behind)) / (ahead - behind).diagonal()[:, None]
    return region.levels(point[None])[0], slopes
