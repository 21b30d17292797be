"""The cross-entropy method."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray, IntArray
from gradless.core.checks import fraction
from gradless.core.cost_weights import effective_sample_size, elite_weights
from gradless.optimizers.gaussian.distribution import STEPS
from gradless.optimizers.gaussian_search import GaussianSearch


class CEM(GaussianSearch):
    """The cross-entropy method: fits a Gaussian to the best samples of each generation.

    The covariance is measured around the old mean, so it grows along a slope instead of
    collapsing, and is blended with the old one.

    Parameters
    ----------
    elite : float
        The share of the samples that count as best.
    blend : float, optional
        The weight of the new covariance. By default it follows how well the elite can estimate it.
    x0, sigma, **options
        See `GaussianSearch`.

    Examples
    --------
    >>> search = CEM([0.0, 0.0], 1.0, seed=0)
    >>> while search.stop_reason is None:
    ...     search.tell(((search.ask() - [1, 2]) ** 2).sum(axis=1))
    >>> search.recommendation.round(6)
    array([1., 2.])
    """

    correlated = True
    least_population = 4
    restarts_grow = takes_late_samples = True

    def __init__(
        self,
        x0: ArrayLike,
        sigma: ArrayLike | None = None,
        *,
        elite: float = 0.25,
        blend: float | None = None,
        **options: Any,
    ) -> None:
        self._elite = fraction("elite", elite)
        self._blend = None if blend is None else fraction("blend", blend)
        super().__init__(x0, sigma, **options)

    def _default_population(self) -> int:
        return min(24 + 8 * self.dimension, 1000)

    def _update(self, costs: FloatArray, order: IntArray) -> None:
        gaussian = self.gaussian
        if self._widen_on_plateau(costs, order):
            return
        weights = elite_weights(costs, self._elite)
        gaussian.mean[:] += self._mean_step(weights)
        count = effective_sample_size(weights)
        blend = self._blend or count / (count + self.dimension**2 / 2 + 2)
        steps = self._draws[STEPS]
        covariance = (1 - blend) * gaussian.factor @ gaussian.factor.T
        covariance += blend * (weights * steps.T) @ steps
        # The floor keeps every direction open, however few the elite.
        floor = 1e-13 * covariance.diagonal()
        gaussian.set_factor(np.linalg.cholesky(covariance + np.diag(floor)).astype(float))
