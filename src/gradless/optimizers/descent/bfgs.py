"""The BFGS quasi-Newton method."""

import numpy as np

from gradless.arrays import FloatArray
from gradless.optimizers.descent.base import Descent

# How much bolder than the first curvature a model stays, if the values have errors.
_TAMED = 5


class BFGS(Descent):
    """Learns the inverse Hessian from how the gradient changes. It is fastest on smooth costs.

    Parameters
    ----------
    x0 : array_like
        Where to start.
    sigma : float or array_like, optional
        The scale of each variable. By default it follows the bounds or the size of the start.
    bounds : sequence of (low, high) or scipy.optimize.Bounds, optional
        The range of each variable. None means no bound.
    gradient : callable, optional
        The cost's true gradient. Without it, finite differences are asked for.
    noisy : bool
        If true, the differences are central and wide, and narrow only slowly.
    error : float or array_like
        The deviation of slight errors in the cost, or in each value of a row, if it is known.
        Otherwise it is measured when a step fails.
    width : int
        How many points can be evaluated at once for the price of one.
    seed : int, optional
        Used only to move away from a start that fails.
    region, integer, unordered
        For `minimize`: its linear constraints, and the discrete variables, which are refused.

    Examples
    --------
    >>> search = BFGS([0.0, 0.0])
    >>> while search.stop_reason is None:
    ...     search.tell(((search.ask() - [1, 2]) ** 2) @ [1, 1e6])
    >>> search.recommendation.round(6)
    array([1., 2.])
    """

    learns = True

    def _learn(self, step: FloatArray, change: FloatArray, length: float) -> None:
        # Updating the square root keeps the model positive definite, whatever the rounding.
        try:
            whitened = np.linalg.solve(self.root, step)
        except np.linalg.LinAlgError:
            return
        pulled = self.root.T @ change
        expected, found = whitened @ whitened, whitened @ pulled
        if self.iterations == 1 and self._errors.any() and found > _TAMED * expected:
            # A bold model magnifies the errors in the slopes, so it is tamed at the first chance.
            tame = np.sqrt(_TAMED * expected / found)
            self.root = self.root * tame
            whitened, pulled, expected = whitened / tame, pulled * tame, expected / tame**2
        if found < 0.2 * expected and length < 0.3:
            # The model already overreaches here. Stretching it on every step would degenerate it.
            return
        if found < 0.2 * expected and (found <= 0 or len(self._slopes.levels)):
            # Powell's damping, where the cost or the Lagrangian is not convex.
            share = 0.8 * expected / (expected - found)
            pulled = share * pulled + (1 - share) * whitened
            found = whitened @ pulled
        if expected > found > 0:
            # BFGS soon mends a model that is too bold, but not a timid one, so scale up at once.
            grow = np.sqrt(np.minimum(expected / found, 100))
            self.root = self.root * grow
            whitened, pulled, expected = whitened / grow, pulled * grow, expected / grow**2
        root = self.root + np.outer(step, whitened / np.sqrt(found * expected) - pulled / found)
        if np.isfinite(root).all():
            self.root = root
