"""CMA-ES with a diagonal covariance (Ros and Hansen, 2008)."""

import math

from gradless.optimizers.gaussian.cmaes import CMAES


class SepCMAES(CMAES):
    """Learns a scale for each variable but no correlations, in time and memory linear in d.

    See `GaussianSearch` for the parameters.

    Examples
    --------
    >>> search = SepCMAES([0.0, 0.0], 1.0, seed=0)
    >>> while search.stop_reason is None:
    ...     search.tell(((search.ask() - [1, 2]) ** 2) @ [1, 1e6])
    >>> search.recommendation.round(6)
    array([1., 2.])
    """

    correlated = False

    def _learning_rates(self, mu_eff: float) -> tuple[float, float, float]:
        # With d numbers to learn in place of d², the rates can be about d times higher.
        d = self.dimension
        return (
            (1 + 1 / d + mu_eff / d) / (math.sqrt(d) + 1 / d + 2 * mu_eff / d),
            1 / (d + 2 * math.sqrt(d) + mu_eff / d),
            (mu_eff - 1.75 + 1 / mu_eff) / (d + 4 * math.sqrt(d) + mu_eff / 2),
        )
