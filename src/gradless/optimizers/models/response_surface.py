"""Newton steps on a regression over all nearby evaluations, for costs that noise dominates."""

import math

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.box import Box
from gradless.core.search import Procedure, Steps, Stop
from gradless.optimizers.descent.model_step import model_step
from gradless.optimizers.models.regression import Fit, regress
from gradless.sampling.noise import orthogonalize
from gradless.sampling.streams import fresh_streams

_MOST_REMEMBERED = 30_000


class ResponseSurface(Procedure):
    """Samples an ellipsoid around `centre`, given by the columns of `root`, and moves by the fit.

    A wide ellipsoid lifts the signal above the noise, so it grows for as long as the model's misfit
    is no more than the noise itself. Its shape follows the fitted curvature.
    """

    def __init__(
        self,
        box: Box,
        centre: FloatArray,
        root: FloatArray,
        rng: np.random.Generator,
        paired: bool,
        width: int,
    ) -> None:
        super().__init__(centre)
        self._box, self._rng, self._paired, self._width = box, rng, paired, width
        self.centre, self._root = centre, root
        # The latest centre that was no worse than the one before it.
        self._trusted, self._trusted_costs = centre, np.empty(0)
        # Rows of a point, its value and its group.
        self._data = np.empty((0, box.dimension + 2))
        self._noise_squares = self._noise_count = 0.0

    @property
    def recommendation(self) -> FloatArray:
        return self._box.clip(self.centre)

    @property
    def step_size(self) -> float:
        return float(np.mean(np.linalg.norm(self._root, axis=1) / self._box.sigma))

    def _run(self) -> Steps[str]:
        while 1e-14 < self.step_size < 1e14:
            self._confine()
            failed, rise = yield from self._sample()
            with np.errstate(all="ignore"):
                if failed > 0.5 or rise > 5:
                    # The last step was a mistake, so the model was trusted too far.
                    self.centre, self._root = self._trusted, 0.6 * self._root
                    continue
                if rise < 1:
                    self._trusted, self._trusted_costs = self.centre, self._centre_costs
                self._update(most_growth=2 if failed < 0.05 else 1 - failed)
        return Stop.CONVERGED

    def _confine(self) -> None:
        """Keep each deviation within its range, and wide enough to change an integer."""
        box = self._box
        axes, lengths, _ = np.linalg.svd(self._root / box.sigma[:, None])
        # The longest axes are cut, and the others left as they are.
        ranges = np.linalg.norm(axes * (box.sigma / (box.high - box.low))[:, None], axis=0)
        lengths = np.maximum(lengths / np.maximum(1, lengths * ranges / 0.25), 1e-7 * lengths[0])
        root = box.sigma[:, None] * axes * lengths
        self._root = root * np.maximum(1, 0.5 * box.integer / np.linalg.norm(root, axis=1))[:, None]

    def _sample(self) -> Steps[tuple[float, float]]:
        """Evaluate mirrored pairs at two distances, and measure the noise.

        Returns the share that failed, and by how many standard errors the centre is worse than
        the trusted one.
        """
        d, rng = self._box.dimension, self._rng
        pairs = max(int(1.5 * d + 4), int(self.evaluations * 0.015), self._width)
        noise = orthogonalize(rng.standard_normal((pairs, d)))
        radii = np.resize([1.1, 0.4], pairs) * rng.uniform(0.85, 1.15, pairs) * math.sqrt(d)
        offsets = (noise * (radii / np.linalg.norm(noise, axis=1))[:, None]) @ self._root.T
        repeats = max(3, pairs // 4 + 1)
        if self._paired:
            # Each pair shares its random numbers with the centre. Some pairs run twice, and the
            # second time the trusted centre joins them.
            offsets = np.concatenate([offsets, offsets[:repeats]])
            groups = np.append(np.arange(len(offsets)).repeat(3), pairs + np.arange(repeats))
            offsets = np.stack([offsets, -offsets, 0 * offsets], axis=1).reshape(-1, d)
            offsets = np.concatenate([offsets, np.tile(self._trusted - self.centre, (repeats, 1))])
            self.streams = (groups + fresh_streams(rng)).tolist()
            groups += self.evaluations
        else:
            offsets = np.concatenate([offsets, -offsets, np.zeros((repeats, d))])
            groups = np.zeros(len(offsets), np.int64)
        points = self._box.clip(self.centre + offsets)
        values = yield points
        works = np.abs(values) < 1e150
        values = np.where(works, values, np.nan)
        self._data = np.concatenate([self._data, np.column_stack([points, values, groups])[works]])[
            -_MOST_REMEMBERED:
        ]

        self._centre_costs = values[-repeats:]
        if self._paired:
            triples = values[:-repeats].reshape(-1, 3)
            gaps = (triples[:repeats] - triples[-repeats:]) / math.sqrt(2)
            rise = _t_statistic(triples[-repeats:, 2] - values[-repeats:], np.zeros(1))
        else:
            gaps = values[None, -repeats:]
            rise = _t_statistic(self._centre_costs, self._trusted_costs)
        gaps = gaps[~np.isnan(gaps).any(axis=1)]
        self._scatter = gaps.var(axis=1).sum() * gaps.shape[1], gaps.size - len(gaps)
        return float(1 - works.mean()), rise if (self.centre != self._trusted).any() else 0.0

    def _nearby(self) -> tuple[FloatArray, FloatArray, FloatArray, IntArray]:
        z = np.linalg.solve(self._root, (self._data[:, :-2] - self.centre).T).T
        weights = np.minimum(1, 1.5 / (z * z).mean(axis=1)) ** 4
        near = weights > 0.01
        groups = np.unique(self._data[near, -1], return_inverse=True)[1]
        return z[near], self._data[near, -2], weights[near], groups

    def _update(self, most_growth: float) -> None:
        box, d = self._box, self._box.dimension
        try:
            fit = regress(*self._nearby())
            curvatures, axes = np.linalg.eigh(fit.hessian)
        except (np.linalg.LinAlgError, ValueError):
            self._root = np.diag(np.linalg.norm(self._root, axis=1))
            return
        slopes = np.abs(fit.gradient @ axes)
        # No step leaves the sampled region by much, and none trusts a curvature that may be noise.
        least = np.maximum(0.3 * fit.doubt, 1e-300)
        curvatures = np.abs(curvatures)
        damped = np.maximum(np.maximum(curvatures, least), slopes / (1.5 * math.sqrt(d)))
        damped += max(0, np.linalg.norm(slopes / damped) / (1.5 * math.sqrt(d)) - 1) * damped.min()
        root = self._root @ (axes / np.sqrt(damped))
        gradient = np.linalg.solve(self._root.T, fit.gradient).astype(float)
        step, _ = model_step(
            root, gradient[:, None], np.empty(0), box.low - self.centre, box.high - self.centre
        )
        if not np.isfinite(step).all():
            return
        self.centre = self.centre + step
        stride = np.linalg.norm(np.linalg.solve(self._root, step)) / math.sqrt(d)

        logs = np.log(np.maximum(curvatures, least) + 0.1 * slopes)
        stretch = np.exp(np.clip(0.5 * (logs.mean() - logs), -0.7, 0.7))
        self._root = self._root @ (axes * stretch) * min(self._growth(fit, stride), most_growth)

    def _growth(self, fit: Fit, stride: float) -> float:
        if not fit.misfit:
            return 1.3
        # Pooled as a share of the misfit, as both may be falling fast.
        squares, count = self._scatter
        self._noise_squares = 0.4 * self._noise_squares + min(squares / fit.misfit, 3 * count)
        self._noise_count = 0.4 * self._noise_count + count
        share = max(self._noise_squares, 1e-9) / max(self._noise_count, 1)
        excess = max(-math.log(share * 2.3), 0.25 * math.log(max(0.01, fit.cubic) / 1.4))
        growth = math.exp(np.clip(-0.5 * excess, -0.7, 0.5))
        # While the centre is still travelling, the region stays as large as its steps.
        return max(growth, min(1 * stride, 1.2))


def _t_statistic(new: FloatArray, old: FloatArray) -> float:
    """Return how far the mean of `new` is above that of `old`, which is exact if single."""
    new, old = new[~np.isnan(new)], old[~np.isnan(old)]
    if len(new) < 2 or not len(old):
        return 0.0 if len(new) else math.inf
    variance = new.var(ddof=1) / len(new) + (old.var(ddof=1) / len(old) if len(old) > 1 else 0)
    return float(new.mean() - old.mean()) / max(math.sqrt(variance), 1e-150)
