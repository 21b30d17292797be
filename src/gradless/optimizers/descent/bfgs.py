"""The BFGS quasi-Newton method."""

import numpy as np

from gradless.arrays import FloatArray
from gradless.optimizers.descent.base import Descent

# How much bolder than the first curvature a model stays, if the values have errors.
_TAMED = 5


class BFGS(Descent):
    """Learns the inverse Hessian from how the gradient changes. It is fastest on smooth costs.

    See `Descent` for the parameters.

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
