"""Active CMA-ES. Equation numbers are those of Hansen's tutorial, arXiv:1604.00772.

A Cholesky factor stands in for the symmetric square root (Krause, Arbonès and Igel, 2016): the
step-size path sums the noise itself, so no eigendecomposition is needed.
"""

import math

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.cost_weights import effective_sample_size, log_rank_weights
from gradless.jit import square, vectorized_in_place
from gradless.optimizers.gaussian.blas import multiply
from gradless.optimizers.gaussian.distribution import (
    MEAN,
    NOISE,
    SIGMA,
    SPREAD,
    STEPS,
    confine,
    sample,
    usual_shares,
)
from gradless.optimizers.gaussian.sort_and_factor import cholesky, fill_ranking
from gradless.optimizers.gaussian.stopping import STALLED, judge
from gradless.optimizers.gaussian_search import PLATEAU_WIDENING, GaussianSearch

# The entries of the settings array, which ends with a weight for each rank.
_C_SIGMA, _DAMPING, _C_PATH, _C_ONE, _C_MU, _REFRESH, _GENERATION, _UNFILLED, _WEIGHTS = range(9)
# The rows of the memory array. It ends with the covariance: d rows, or one for a diagonal.
_SIGMA_PATH, _PATH, _SHIFT, _NOISE_SHIFT, _COVARIANCE = range(5)


class CMAES(GaussianSearch):
    """The covariance matrix adaptation evolution strategy.

    It learns the shape of the valley that it is in, and uses only the order of the costs.
    See `GaussianSearch` for the parameters, and `Restarts` for BIPOP restarts.

    Examples
    --------
    >>> search = CMAES([0.0, 0.0], 1.0, seed=0)
    >>> while search.stop_reason is None:
    ...     x = search.ask()
    ...     search.tell(((x - [1, 2]) ** 2).sum(axis=1))
    >>> search.recommendation.round(6)
    array([1., 2.])
    """

    correlated = True
    least_population = 4
    restarts_grow = takes_late_samples = True

    def _learning_rates(self, mu_eff: float) -> tuple[float, float, float]:
        """Return the rates of the path, the rank-one and the rank-μ update (eqs. 56 to 58)."""
        d = self.dimension
        return (
            (4 + mu_eff / d) / (d + 4 + 2 * mu_eff / d),
            2 / ((d + 1.3) ** 2 + mu_eff),
            2 * (mu_eff - 1.75 + 1 / mu_eff) / ((d + 2) ** 2 + mu_eff),
        )

    def _prepare(self) -> None:
        d = self.dimension
        weights = log_rank_weights(self.population)
        mu_eff = effective_sample_size(weights[weights > 0])
        c_path, c_one, c_mu = self._learning_rates(mu_eff)
        c_mu = min(c_mu, 1 - c_one)
        weights[weights < 0] *= min(  # eqs. 50 to 53
            1 + c_one / c_mu,
            1 + 2 * effective_sample_size(weights[weights < 0]) / (mu_eff + 2),
            (1 - c_one - c_mu) / (d * c_mu),
        )
        c_sigma = (mu_eff + 2) / (d + mu_eff + 3)
        damping = 1 + 2 * max(0, math.sqrt((mu_eff - 1) / (d + 1)) - 1) + c_sigma
        # The covariance changes slowly, so its factor can lag by this many generations.
        refresh = max(1, int(1 / (2 * d * (c_one + c_mu))))
        self._settings = np.array([c_sigma, damping, c_path, c_one, c_mu, refresh, 0, 1, *weights])
        self._order = np.empty(self.population, np.int64)
        self._memory = np.zeros((_COVARIANCE + (d if self.correlated else 1), d))
        self._memory[_COVARIANCE + np.arange(d) * self.correlated, np.arange(d)] = 1.0

    def start_from(self, root: FloatArray) -> None:
        """Take `root @ root.T`, in the variables' own units, as the covariance."""
        std = np.linalg.norm(root, axis=1)
        correlation = (root / std[:, None]) @ (root / std[:, None]).T + 1e-13 * np.eye(len(std))
        self._memory[_COVARIANCE:] = correlation
        self.gaussian.sigma[:] = std
        self.gaussian.set_factor(np.linalg.cholesky(correlation))
        confine(self.gaussian.table)

    def inject(self, noise: FloatArray) -> FloatArray:
        """Replace the last point asked for by the one that this noise gives, and return it."""
        point, draws = noise[None] * usual_shares(noise[None]), np.empty((2, 1, self.dimension))
        sample(self.gaussian.table, self.gaussian.factor, point, draws)
        self._draws[:, -1:] = draws
        return point[0]

    def _learn(self, costs: FloatArray) -> int:
        # Joining these steps in compiled code would have each of them compiled twice.
        table, factor = self.gaussian.table, self.gaussian.factor
        memory, settings, draws = self._memory, self._settings, self._draws
        best, median, worst = fill_ranking(costs, self._order)
        if best == worst < math.inf:
            # A plateau has no order to learn from: look farther.
            table[SIGMA] *= PLATEAU_WIDENING
        elif best < math.inf:
            decay = _adapt(table, memory, settings, draws, costs, self._order)
            if not self.correlated:
                _learn_variances(table, memory, settings, draws, decay)
            elif not _learn_covariance(table, factor, memory, settings, draws, decay):
                return STALLED
        return judge(table, self._watch, best, median)


@vectorized_in_place
def _adapt(
    table: FloatArray,
    memory: FloatArray,
    settings: FloatArray,
    draws: FloatArray,
    costs: FloatArray,
    order: IntArray,
) -> float:
    """Update the mean, the paths and the step size, and return the covariance's rate of decay.

    The noise is then used up, so its place takes each step times its weight in eq. 47.
    """
    noise, steps = draws[NOISE], draws[STEPS]
    count, d = noise.shape
    settings[_GENERATION] += 1
    # The share of the path that is still its start at zero.
    settings[_UNFILLED] = max(1e-20, settings[_UNFILLED] * square(1 - settings[_C_SIGMA]))

    total = squares = 0.0
    for i in range(d):
        memory[_SHIFT, i] = memory[_NOISE_SHIFT, i] = 0.0
    for rank in range(count // 2):
        k, weight = order[rank], settings[_WEIGHTS + rank]
        if costs[k] < np.inf:
            total += weight
            squares += weight * weight
            for i in range(d):
                memory[_SHIFT, i] += weight * steps[k, i]
                memory[_NOISE_SHIFT, i] += weight * noise[k, i]

    c_sigma, c_path = settings[_C_SIGMA], settings[_C_PATH]
    gain, length = math.sqrt(c_sigma * (2 - c_sigma) / squares), 0.0
    for i in range(d):
        table[MEAN, i] += table[SIGMA, i] * memory[_SHIFT, i] / total  # eq. 42
        memory[_SIGMA_PATH, i] *= 1 - c_sigma  # eq. 43
        memory[_SIGMA_PATH, i] += gain * memory[_NOISE_SHIFT, i]
        length += square(memory[_SIGMA_PATH, i])
    expected = math.sqrt(d) * (1 - 1 / (4 * d) + 1 / (21 * d * d))
    growth = math.exp(min(1.0, c_sigma / settings[_DAMPING] * (math.sqrt(length) / expected - 1)))
    # While the step size is catching up, the path would stretch the covariance too fast.
    steady = length / (1 - settings[_UNFILLED]) < d * (2 + 4 / (d + 1))
    gain = math.sqrt(c_path * (2 - c_path) / squares) if steady else 0.0
    for i in range(d):
        table[SIGMA, i] *= growth  # eq. 44
        memory[_PATH, i] = (1 - c_path) * memory[_PATH, i] + gain * memory[_SHIFT, i]  # eq. 45

    decay = settings[_C_ONE] * (1.0 if steady else 1 - c_path * (2 - c_path))
    for rank in range(count):
        k, weight = order[rank], settings[_C_MU] * settings[_WEIGHTS + rank]
        if weight > 0 and not costs[k] < np.inf:
            weight = 0.0
        decay += weight
        if weight < 0:  # eq. 46
            length = 0.0
            for i in range(d):
                length += square(noise[k, i])
            weight *= d / length
        for i in range(d):
            noise[k, i] = weight * steps[k, i]
    return decay


@vectorized_in_place
def _learn_covariance(
    table: FloatArray,
    factor: FloatArray,
    memory: FloatArray,
    settings: FloatArray,
    draws: FloatArray,
    decay: float,
) -> bool:
    """Apply eq. 47, and refresh the factor when it is due. Only the lower triangle is kept right.

    Returns False once the valley is too narrow for float64 to describe.
    """
    d, covariance = len(factor), memory[_COVARIANCE:]
    multiply(draws[NOISE].T, draws[STEPS], 1 - decay, covariance)
    for i in range(d):
        pull = settings[_C_ONE] * memory[_PATH, i]
        for j in range(i + 1):
            covariance[i, j] += pull * memory[_PATH, j]
    if np.int64(settings[_GENERATION]) % np.int64(settings[_REFRESH]):
        return True
    for i in range(d):
        table[SPREAD, i] = math.sqrt(covariance[i, i])
    return cholesky(covariance, factor)


@vectorized_in_place
def _learn_variances(
    table: FloatArray, memory: FloatArray, settings: FloatArray, draws: FloatArray, decay: float
) -> None:
    """Apply the diagonal of eq. 47."""
    _, count, d = draws.shape
    for i in range(d):
        memory[_COVARIANCE, i] *= 1 - decay
        memory[_COVARIANCE, i] += settings[_C_ONE] * square(memory[_PATH, i])
    for k in range(count):
        for i in range(d):
            memory[_COVARIANCE, i] += draws[NOISE, k, i] * draws[STEPS, k, i]
    for i in range(d):
        table[SPREAD, i] = math.sqrt(memory[_COVARIANCE, i])
