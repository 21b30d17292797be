"""A valley between the axes, so narrow that each axis rises although its floor still falls."""

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.search import Incumbent, Steps
from gradless.optimizers.problem import Problem

# Along a narrow valley, the curvature is below this share of that along the axes.
_NARROW = 1e-3
# Differences show none that is below this share.
_FLATTEST = 1e-8


def narrow_valley(problem: Problem, best: Incumbent, steps: FloatArray) -> Steps[FloatArray | None]:
    """Return a root of the covariance that fits such a valley through `best`, if there is one.

    Each of `steps` makes the same clear rise along its axis, or is NaN.
    """
    box = problem.box
    free = np.flatnonzero(steps < np.minimum(best.point - box.low, box.high - best.point))
    if len(free) < 2:
        return None
    one, other = np.triu_indices(len(free))
    axes = np.diag(np.nan_to_num(steps))[free]
    offsets = axes[one] + axes[other] * (one != other)[:, None]
    costs = yield np.vstack([best.point + offsets, best.point - offsets])
    bends = np.zeros((len(free), len(free)))
    bends[one, other] = bends[other, one] = (costs - best.cost).reshape(2, -1).sum(axis=0)
    own = bends.diagonal()
    if not (np.isfinite(bends).all() and (own > 0).all()):
        return None
    mixed = (bends - own - own[:, None]) / (2 * np.sqrt(own) * np.sqrt(own[:, None]))
    np.fill_diagonal(mixed, 1)
    curvatures, directions = np.linalg.eigh(mixed)
    if np.abs(curvatures).min() > _NARROW:
        return None
    root = np.diag(np.fmin(steps, box.sigma))
    root[np.ix_(free, free)] = steps[free, None] * directions
    root[:, free] /= np.sqrt(np.maximum(np.abs(curvatures), _FLATTEST))
    return root
