"""Model predictive path integral weighting, as a search for one point."""

from typing import Any

from numpy.typing import ArrayLike

from gradless.arrays import FloatArray, IntArray
from gradless.core.cost_weights import Temperature, check_temperature, softmax_weights
from gradless.optimizers.gaussian.annealing import Annealing
from gradless.optimizers.gaussian_search import GaussianSearch


class MPPI(GaussianSearch):
    """Moves the mean to the average of the samples, weighted by `exp(-cost / temperature)`.

    Parameters
    ----------
    temperature : "auto", float or Spread
        By default it is solved for a target effective sample size, whatever the costs' units.
    shrink : float
        The factor on sigma once the mean only circles an optimum. 1 keeps the Gaussian fixed.
    x0, sigma, **options
        See `GaussianSearch`.

    Examples
    --------
    >>> search = MPPI([0.0, 0.0], 1.0, seed=0)
    >>> while search.stop_reason is None:
    ...     search.tell(abs(search.ask() - [1, 2]).sum(axis=1))
    >>> search.recommendation.round(6)
    array([1., 2.])
    """

    takes_late_samples = True

    def __init__(
        self,
        x0: ArrayLike,
        sigma: ArrayLike | None = None,
        *,
        temperature: Temperature = "auto",
        shrink: float = 0.3,
        **options: Any,
    ) -> None:
        super().__init__(x0, sigma, **options)
        check_temperature(temperature)
        self._temperature = temperature
        self._annealing = Annealing(self.gaussian, shrink, 5 + self.dimension // 2)

    def _default_population(self) -> int:
        return 32

    def _update(self, costs: FloatArray, order: IntArray) -> None:
        if costs[order[0]] == costs[order[-1]]:
            return
        step = self._mean_step(softmax_weights(costs, self._temperature))
        self.gaussian.mean[:] += step
        self._annealing.note(step / self.gaussian.sigma)
