"""What the data say about each parameter, from the Jacobian at the answer."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from gradless.arrays import BoolArray, FloatArray
from gradless.optimizers.fitting.measuring import Measurement, norms, singular
from gradless.optimizers.fitting.terrain import Terrain

# A way to move is seen in the residuals if it changes them by this many of the differences' errors.
_SEEN = 4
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

    @property
    def undetermined(self) -> BoolArray:
        return self.unseen | self.vague


def uncertainty(
    terrain: Terrain, taken: Measurement, residuals: FloatArray, is_equal: BoolArray | None
) -> Uncertainty:
    """Work out the errors. `is_equal` says which levels are equalities, which the errors keep to.

    Each difference is divided by its own error first, so that the rank needs no tolerance.
    """
    size, box, found = terrain.size, terrain.box, taken.found
    scales = terrain.scales.chart(taken.point).scales
    probes = found.probes / scales
    first, second = (_finite(each[:, :size]) for each in (found.first, found.second))
    lengths, changes = norms(probes), norms(first)
    steepest = (changes / lengths).max(initial=1e-300)
    # A difference is off by a share that grows with its length, and for a central one its square.
    bending = (norms(second) / lengths**2).max(initial=0) / steepest
    shares = np.where(np.isnan(found.second[:, 0]), lengths, np.square(bending * lengths))
    errors = taken.error + np.minimum(shares, _MOST_BENT) * changes
    errors += _ROUNDING * (steepest + norms(residuals))
    first, probes = first / errors[:, None], probes / errors[:, None]
    if is_equal is not None:
        normals = _finite(found.first[:, size:][:, is_equal] / errors[:, None]).T
        ways = null_space(_finite(normals / norms(normals)[:, None]), _SAME_NORMAL).T
        first, probes = ways @ first, ways @ probes
    signals, ways = singular(first.T)
    ways, is_seen = ways @ probes, signals > _SEEN
    root, flats = ways[is_seen] / signals[is_seen, None], ways[~is_seen]
    spreads = norms(root.T)
    unseen = norms(flats.T) > _TAKES_PART * spreads
    freedom = size - len(root)
    variance = (
        np.nan if freedom < 1 or size < len(first) else terrain.loss.variance(residuals, freedom)
    )
    covariance = variance * (root * scales).T @ (root * scales)
    sizes = np.maximum(scales / terrain.scales.units, terrain.scales.sizes)
    stderr = np.sqrt(covariance.diagonal())
    vague = stderr > _VAGUE * sizes
    if unseen.any() or vague.any():
        effects = norms(found.gradients(scales)[:, :size])
        # An error may also dwarf a value because that is near zero, and then it means what it says.
        nearest = np.abs(found.probes / scales / lengths[:, None]).argmax(axis=0)
        is_bent = stderr / scales * norms(second)[nearest] > (changes * lengths)[nearest]
        vague &= is_bent | (stderr * effects > _ENTANGLED * np.sqrt(variance))
        least = max(norms(residuals) / _DEAD, _SEEN * (errors / lengths).min())
        dead = (unseen | vague) & (effects * sizes <= least)
    else:
        dead = unseen
    vague |= stderr > box.high - box.low
    if unseen.any():
        covariance[unseen] = covariance[:, unseen] = np.nan
        covariance[unseen, unseen] = np.inf + variance * 0
    return Uncertainty(covariance, freedom, flats * scales * unseen, unseen, vague, dead)


def _finite(numbers: FloatArray) -> FloatArray:
    return np.where(np.isfinite(numbers), numbers, 0)
