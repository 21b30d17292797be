"""What the data say about each parameter, from the Jacobian at the answer."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from gradless.arrays import BoolArray, FloatArray
from gradless.optimizers.fitting.measurement import Measurement, jacobian_of, norms, singular
from gradless.optimizers.fitting.terrain import Terrain

# A way to move is seen in the residuals if it changes them by this many of the differences' errors.
_SEEN, _SEEN_IF_WHITE = 4, 2
# A parameter takes part in a way that is not seen, if this many times more than errors explain.
_TAKES_PART = 3
# A difference is good to this share of the residuals and their changes.
_ROUNDING = 2e-15
# Long probes follow the Jacobian's own axes, where a bend adds at most this share to another's.
_MOST_BENT = 0.03
# A parameter is as good as undetermined if its error is this many times its size.
_VAGUE = 10
# That is, if it bends the model within its error, or others inflate that by this factor.
_ENTANGLED = 30
# Or if ways that are seen by fewer than this many errors make its error this share of its size.
_BARELY, _WIDE = 20, 0.5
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
    roughness : float
        The model's own error, as a share of the misfit.
    """

    covariance: FloatArray
    freedom: int
    flats: FloatArray
    unseen: BoolArray
    vague: BoolArray
    dead: BoolArray
    roughness: float

    @property
    def undetermined(self) -> BoolArray:
        return self.unseen | self.vague


def uncertainty(
    terrain: Terrain, taken: Measurement, residuals: FloatArray, is_equal: BoolArray | None
) -> Uncertainty:
    """Work out the errors. `is_equal` says which levels are equalities, which the errors keep to.

    Each difference is divided by its own error first, so that the rank needs no tolerance.
    """
    size, found, scales = terrain.size, taken.found, terrain.scales.chart(taken.point).scales
    first, probes = _finite(found.first[:, :size]), found.probes / scales
    changes, lengths, bends = norms(first), norms(probes), norms(found.second[:, :size])
    errors = _errors(changes, lengths, bends) + taken.error + _ROUNDING * norms(residuals)
    first, ways = first / errors[:, None], probes / errors[:, None]
    if is_equal is not None:
        normals = _finite(found.first[:, size:][:, is_equal] / errors[:, None]).T
        along = null_space(_finite(normals / norms(normals)[:, None]), _SAME_NORMAL).T
        first, ways = along @ first, along @ ways
    signals, turned = singular(first.T)
    ways, is_seen = turned @ ways * scales, signals > (_SEEN_IF_WHITE if taken.is_white else _SEEN)
    root, flats = ways[is_seen] / signals[is_seen, None], ways[~is_seen]
    unseen, freedom = norms(flats.T) > _TAKES_PART * norms(root.T), size - len(root)
    has_freedom = freedom > 0 and size >= len(first)
    deviation = math.sqrt(terrain.loss.variance(residuals, freedom)) if has_freedom else math.nan
    root *= deviation
    covariance, stderr = root.T @ root, norms(root.T)

    sizes = np.maximum(scales / terrain.scales.units, terrain.scales.sizes)
    vague, dead = stderr > _VAGUE * sizes, unseen
    if unseen.any() or vague.any():
        effects = norms(jacobian_of(terrain, taken.point, found).T) / scales
        # An error may also dwarf a value because that is near zero, and then it means what it says.
        own = np.abs(probes / lengths[:, None]).argmax(axis=0)
        is_bent = stderr / scales * bends[own] > (changes * lengths)[own]
        vague &= is_bent | (stderr * effects > _ENTANGLED * deviation)
        least = max(float(norms(residuals)) / _DEAD, _SEEN * (errors / lengths).min())
        dead = (unseen | vague) & (effects * sizes <= least)
        covariance[unseen] = covariance[:, unseen] = np.nan
        covariance[unseen, unseen] = np.inf * has_freedom
    vague |= stderr > terrain.box.high - terrain.box.low
    vague |= norms(root[signals[is_seen] < _BARELY].T) > _WIDE * sizes
    roughness = taken.error / (float(norms(residuals)) + 1e-300)
    return Uncertainty(covariance, freedom, flats * unseen, unseen, vague, dead, roughness)


def _errors(changes: FloatArray, lengths: FloatArray, bends: FloatArray) -> FloatArray:
    """Return by how much each difference is off through its length, and through rounding."""
    steepest = (changes / lengths).max(initial=1e-300)
    bending = (_finite(bends) / lengths**2).max(initial=0) / steepest
    # A forward difference has no bend of its own to go by.
    shares = np.where(np.isnan(bends), lengths, np.square(bending * lengths))
    return np.minimum(shares, _MOST_BENT) * changes + _ROUNDING * steepest


def _finite(numbers: FloatArray) -> FloatArray:
    return np.where(np.isfinite(numbers), numbers, 0)
