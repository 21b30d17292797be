"""The evolution strategy of Salimans and others, arXiv:1703.03864."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradless.adam import Adam
from gradless.arrays import FloatArray, IntArray
from gradless.core.checks import positive_number
from gradless.core.cost_weights import by_rank
from gradless.optimizers.gaussian.annealing import Annealing
from gradless.optimizers.gaussian.distribution import NOISE
from gradless.optimizers.gaussian_search import GaussianSearch

# Adam's usual momentum of 0.9 keeps the mean swinging around an optimum.
_MOMENTUM, _MEMORY = 0.6, 0.999


class OpenAIES(GaussianSearch):
    """Follows the gradient of the smoothed cost with Adam, from ranked, mirrored pairs.

    Time and memory are linear in the number of variables.

    Parameters
    ----------
    learning_rate : float, optional
        Adam's step, as a multiple of sigma. By default it falls as variables outnumber pairs.
    shrink : float
        The factor on sigma once the mean only circles an optimum. 1 keeps the Gaussian fixed.
    x0, sigma, **options
        See `GaussianSearch`. The population must be even.

    Examples
    --------
    >>> search = OpenAIES([0.0, 0.0], 1.0, seed=0)
    >>> while search.stop_reason is None:
    ...     search.tell(((search.ask() - [1, 2]) ** 2).sum(axis=1))
    >>> search.recommendation.round(6)
    array([1., 2.])
    """

    def __init__(
        self,
        x0: ArrayLike,
        sigma: ArrayLike | None = None,
        *,
        learning_rate: float | None = None,
        shrink: float = 0.4,
        **options: Any,
    ) -> None:
        super().__init__(x0, sigma, **options)
        if self.population % 2:
            raise ValueError(f"population = {self.population} must be even, to form pairs.")
        coverage = self._directions / self.dimension
        if learning_rate is None:
            learning_rate = min(0.4, math.sqrt(coverage) / 2)
        self._rate = positive_number("learning_rate", learning_rate)
        self._annealing = Annealing(self.gaussian, shrink, 12 + int(8 / coverage))
        self._adam = Adam((self.dimension,), _MOMENTUM, _MEMORY, floor=1e-8)

    def _default_population(self) -> int:
        return 2 * super()._default_population()

    @property
    def _directions(self) -> int:
        return max(1, self.population // 2)

    def _draw(self) -> FloatArray:
        noise = super()._draw()
        return np.concatenate([noise, -noise])

    def _update(self, costs: FloatArray, order: IntArray) -> None:
        if self._widen_on_plateau(costs, order):
            return
        ranks = by_rank(np.linspace(-0.5, 0.5, len(costs)), costs, order)
        pairs = self._directions
        gradient = (ranks[:pairs] - ranks[pairs:]) @ self._draws[NOISE, :pairs]
        step = self._rate * self._adam.direction(gradient)
        self.gaussian.mean[:] -= self.gaussian.sigma * step
        self._annealing.note(gradient)
