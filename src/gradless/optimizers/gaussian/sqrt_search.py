"""Square-root search, with the curvature update of Glasmachers and Krause (2020)."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray, IntArray
from gradless.core.box import square_root
from gradless.core.checks import one_of
from gradless.core.cost_weights import by_rank, effective_sample_size, log_rank_weights
from gradless.optimizers.gaussian.distribution import NOISE
from gradless.optimizers.gaussian_search import GaussianSearch

_MOST_CONDITION = 1e14
# Curvatures within one generation are trusted up to this ratio.
_TRUST = 3.0


class SqrtSearch(GaussianSearch):
    """Probes `x ± sigma S z` along orthogonal `z`, where `A = S Sᵀ` tracks the inverse Hessian.

    The central differences, shaped by rank, estimate `Sᵀ∇f`, so a step against `S` times them
    follows `A∇f`. The second differences of the same pairs stretch `S` where the curvature is
    low. `det A` stays 1, and the step size adapts apart from it.

    Parameters
    ----------
    factor : "cholesky" or "symmetric"
        Which square root of `A` to keep.
    preconditioner : "identity" or (d, d) array_like, optional
        A fixed `A`, which is then never adapted. It is scaled to determinant 1.
    x0, sigma, **options
        See `GaussianSearch`. A generation is some pairs and their centre, so an even population
        grows by one.

    Examples
    --------
    >>> search = SqrtSearch([0.0, 0.0], 1.0, seed=0)
    >>> while search.stop_reason is None:
    ...     search.tell(((search.ask() - [1, 2]) ** 2) @ [1, 1e6])
    >>> search.recommendation.round(6)
    array([1., 2.])
    """

    correlated = True
    least_population = 4

    def __init__(
        self,
        x0: ArrayLike,
        sigma: ArrayLike | None = None,
        *,
        factor: str = "cholesky",
        preconditioner: ArrayLike | str | None = None,
        population: int | None = None,
        **options: Any,
    ) -> None:
        population = population | 1 if isinstance(population, int) else population
        super().__init__(x0, sigma, population=population, orthogonal=True, **options)
        self._symmetric = one_of("factor", factor, ("cholesky", "symmetric")) == "symmetric"
        self._adaptive = preconditioner is None
        if isinstance(preconditioner, str):
            one_of("preconditioner", preconditioner, ("identity",))
        elif preconditioner is not None:
            self._set_factor(square_root("preconditioner", preconditioner, self.dimension))
        probes = 2 * self._directions
        self._weights = np.maximum(log_rank_weights(probes), 0)
        mu_eff = effective_sample_size(self._weights)
        self._path_rate = (mu_eff + 2) / (self.dimension + mu_eff + 3)
        # Mirrored samples partly cancel, which the path's gain makes up for.
        mirrored = mu_eff / (1 - (mu_eff - 1) / (probes - 1))
        self._path_gain = math.sqrt(self._path_rate * (2 - self._path_rate) * mirrored)
        self._path = np.zeros(self.dimension)
        self._generation = 0

    def _default_population(self) -> int:
        return 2 * (3 + int(2 * math.log(self.dimension))) + 1

    @property
    def _directions(self) -> int:
        return self.population // 2

    def _draw(self) -> FloatArray:
        noise = super()._draw()
        return np.concatenate([noise, -noise, np.zeros((1, self.dimension))])

    def _update(self, costs: FloatArray, order: IntArray) -> None:
        if self._widen_on_plateau(costs, order):
            return
        weights = by_rank(self._weights, costs[:-1], order[order < len(costs) - 1])
        weights = np.append(weights * (costs[:-1] < np.inf), 0)
        self.gaussian.mean[:] += self._mean_step(weights)
        self._path *= 1 - self._path_rate
        self._path += self._path_gain * (weights @ self._draws[NOISE])
        excess = (
            np.linalg.norm(self._path) / math.sqrt(self.dimension - 0.5 + 1 / (8 * self.dimension))
            - 1
        )
        self.gaussian.sigma[:] *= math.exp(min(1, self._path_rate / (1 + self._path_rate) * excess))
        if self._adaptive:
            self._learn_curvature(costs)

    def _learn_curvature(self, costs: FloatArray) -> None:
        pairs = self._directions
        noise = self._draws[NOISE, :pairs]
        lengths = np.linalg.norm(noise, axis=1)
        with np.errstate(invalid="ignore", over="ignore"):
            curvatures = (costs[:pairs] + costs[pairs:-1] - 2 * costs[-1]) / lengths**2
        known = np.isfinite(curvatures)
        if not (curvatures[known] > 0).any():
            return
        logs = np.log(np.maximum(curvatures[known] / curvatures[known].max(), 1 / _TRUST))
        # Half of the way to equal curvatures. Blocks of directions beyond the first overlap.
        stretch = np.expm1((logs.mean() - logs) / (4 * math.ceil(pairs / self.dimension)))
        axes = noise[known] / lengths[known, None]
        factor = self.gaussian.factor + (self.gaussian.factor @ axes.T * stretch) @ axes
        self._generation += 1
        if self._generation % math.ceil(self.dimension / 50):
            self.gaussian.set_factor(factor)
        else:
            self._set_factor(factor)

    def _set_factor(self, root: FloatArray) -> None:
        """Keep the chosen square root of `root @ root.T`, with its condition capped and det 1."""
        axes, lengths, _ = np.linalg.svd(root)
        lengths = np.maximum(lengths, lengths[0] / math.sqrt(_MOST_CONDITION))
        root = axes * (lengths / np.exp(np.log(lengths).mean()))
        if self._symmetric:
            self.gaussian.set_factor(root @ axes.T)
        else:
            upper = np.linalg.qr(root.T).R
            self.gaussian.set_factor(upper.T * np.sign(upper.diagonal()))
