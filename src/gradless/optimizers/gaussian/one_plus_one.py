"""The (1+1) evolution strategy."""

import math

from gradless.optimizers.gaussian.elitist import Elitist


class OnePlusOne(Elitist):
    """Tries one point at a time, with a step size at which one try in five succeeds.

    See `GaussianSearch` for the parameters.

    Examples
    --------
    >>> search = OnePlusOne([0.0, 0.0], 1.0, seed=0)
    >>> while search.stop_reason is None:
    ...     search.tell(((search.ask() - [1, 2]) ** 2).sum(axis=1))
    >>> search.recommendation.round(6)
    array([1., 2.])
    """

    def _default_population(self) -> int:
        return 1

    def _adapt(self, moved: bool) -> None:
        self.gaussian.sigma[:] *= math.exp((moved - 1 / 5) / math.sqrt(self.dimension + 1))
