"""Local random search, the (1+λ) evolution strategy."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradless.core.checks import fraction
from gradless.optimizers.gaussian.distribution import FIRST_SIGMA
from gradless.optimizers.gaussian.elitist import Elitist


class RandomSearch(Elitist):
    """Samples around the best point, and moves when a sample beats it.

    Parameters
    ----------
    shrink : float
        The factor on sigma after a generation that finds nothing better. Two successes undo
        one such step. 1 keeps the Gaussian fixed.
    x0, sigma, **options
        See `GaussianSearch`.

    Examples
    --------
    >>> search = RandomSearch([0.0, 0.0], 1.0, seed=0)
    >>> while search.stop_reason is None:
    ...     search.tell(((search.ask() - [1, 2]) ** 2).sum(axis=1))
    >>> search.recommendation.round(6)
    array([1., 2.])
    """

    def __init__(
        self, x0: ArrayLike, sigma: ArrayLike | None = None, *, shrink: float = 0.7, **options: Any
    ) -> None:
        self._shrink = fraction("shrink", shrink)
        super().__init__(x0, sigma, **options)

    def _adapt(self, moved: bool) -> None:
        sigma = self.gaussian.sigma
        if moved:
            sigma[:] = np.minimum(sigma / self._shrink**0.5, self.gaussian.table[FIRST_SIGMA])
        else:
            sigma *= self._shrink
