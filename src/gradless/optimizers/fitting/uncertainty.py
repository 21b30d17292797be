"""What the data say about each parameter, from the Jacobian at the answer."""

from typing import NamedTuple

import numpy as np

from gradless.arrays import BoolArray, FloatArray
from gradless.optimizers.fitting.measuring import Measurement
from gradless.optimizers.fitting.terrain import Terrain

# A way to move is seen in the residuals if it changes them by this many of the differences' errors.
_SEEN = 4
# A parameter takes part in a way that is not seen, if this many times more than errors explain.
_TAKES_PART = 3
# A difference is good to this share of the residuals and their changes, and a forward one of itself.
_ROUNDING, _FORWARD = 2e-15, 1e-4
# A parameter is as good as undetermined if its error is this many times its size.
_VAGUE = 10
# It has no effect if, moved alone by this many times its size, it changes less than the noise.
_DEAD = 1e3
# Equalities whose normals are alike to this share count as one.
_SAME_NORMAL = 1e-6


class Uncertainty(NamedTuple):
    """For the real parameters, in search coordinates.

    Attributes
    ----------
    covariance : array
        It is infinite for a parameter that is `unseen`, and NaN with no `freedom` left.
    flats : array
        Rows along which the residuals do not change.
    unseen, vague, dead : bool array
        Which parameters take part in those; have an error that dwarfs them; have no effect at all.
    """

    covariance: FloatArray
    freedom: int
    flats: FloatArray
    unseen: BoolArray
    vague: BoolArray
    dead: BoolArray


def uncertainty(
    terrain: Terrain, taken: Measurement, residuals: FloatArray, equalities: FloatArray
) -> Uncertainty:
    """Work out the errors. `equalities` has a row with the normal of each one that must hold.

    Each difference is divided by its own error first, so that the rank needs no tolerance.
    """
    size, box, found = terrain.size, terrain.box, taken.found
    scales = terrain.scales.chart(taken.point).scales
    probes = found.probes / scales
    first, second = (_finite(each[:, :size]) for each in (found.first, found.second))
    lengths, changes = _norms(probes), _norms(first)
    steepest = (changes / lengths).max(initial=1e-300)
    # A central difference is off by the third order, which is about the second's square over the first.
    bends = np.where(np.isnan(found.second[:, 0]), _FORWARD * changes, 0)
    bends += _norms(second) ** 2 / (lengths * steepest)
    errors = taken.error + bends + _ROUNDING * (steepest + _norms(residuals))
    first, probes = first / errors[:, None], probes / errors[:, None]
    if len(equalities):
        normals = equalities * scales / _norms(equalities * scales)[:, None]
        _, sizes, ways = np.linalg.svd(_finite(normals @ probes.T))
        least = _SAME_NORMAL * _norms(probes).max(initial=0)
        ways = ways[np.count_nonzero(sizes > least) :]
        first, probes = ways @ first, ways @ probes
    padded = np.vstack([first.T, np.zeros((max(0, len(first) - size), len(first)))])
    _, signals, ways = np.linalg.svd(padded, full_matrices=False)
    ways, is_seen = ways @ probes, signals > _SEEN
    root, flats = ways[is_seen] / signals[is_seen, None], ways[~is_seen]
    spreads = _norms(root.T)
    unseen = _norms(flats.T) > _TAKES_PART * spreads
    freedom = size - len(root)
    variance = (
        np.nan if freedom < 1 or size < len(first) else terrain.loss.variance(residuals, freedom)
    )
    covariance = variance * (root * scales).T @ (root * scales)
    sizes = np.maximum(np.maximum(np.abs(taken.point), np.abs(box.start)), terrain.scales.sizes)
    vague = np.sqrt(covariance.diagonal()) > np.minimum(_VAGUE * sizes, box.high - box.low)
    if unseen.any():
        covariance[unseen] = covariance[:, unseen] = np.nan
        covariance[unseen, unseen] = np.inf + variance * 0
    dead = unseen | vague
    if dead.any():
        effects = _norms(found.gradients(scales)[:, :size]) * sizes
        dead &= effects <= max(_norms(residuals) / _DEAD, _SEEN * (errors / lengths).min())
    return Uncertainty(covariance, freedom, flats * scales * unseen, unseen, vague, dead)


def _norms(rows: FloatArray) -> FloatArray:
    return np.sqrt(np.vecdot(rows, rows))


def _finite(numbers: FloatArray) -> FloatArray:
    return np.where(np.isfinite(numbers), numbers, 0)
