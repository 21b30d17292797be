"""Newton steps on a regression over all nearby evaluations, for costs that noise dominates."""

import math

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.box import Box
from gradless.core.search import Procedure, Steps, Stop
from gradless.optimizers.model_step import model_step
from gradless.optimizers.regression import Fit, regress
from gradless.sampling.noise import orthogonalize
from gradless.sampling.streams import fresh_streams

_MOST_REMEMBERED = 30_000


class ResponseSurface(Procedure):
    """Samples an ellipsoid around `centre`, given by the columns of `root`, and moves by the fit.

    A wide ellipsoid lifts the signal above the noise, so it grows for as long as the model's misfit
    is no more than the noise itself. Its shape follows the fitted curvature.
    """

    def __init__(
        self, box: Box, centre: FloatArray, root: FloatArray, rng: np.random.Generator, paired: bool, width: int
    ) -> None:
        super().__init__(centre)
        self._box, self._rng, self._paired, self._width = box, rng, paired, width
        self.centre, self._root = centre, root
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
        last_good = self.centre
        while 1e-14 < self.step_size < 1e14:
            self._confine()
            failed = yield from self._sample()
            if failed > 0.5:
                self.centre = last_good
            else:
                last_good = self.centre
                with np.errstate(all="ignore"):
                    self._update(may_grow=failed < 0.05)
            if failed > 0.2:
                self._root = 0.7 * self._root
        return Stop.CONVERGED

    def _confine(self) -> None:
        """Keep each deviation within its range, and wide enough to change an integer."""
        box, std = self._box, np.linalg.norm(self._root, axis=1)
        allowed = np.maximum(np.minimum(std, (box.high - box.low) * 0.3), 0.5 * box.integer)
        self._root = self._root * (allowed / std)[:, None]

    def _sample(self) -> Steps[float]:
        """Evaluate mirrored pairs, measure the noise, and return the share that failed."""
        d, rng = self._box.dimension, self._rng
        pairs = max(int(1.5 * d + 4), int(self.evaluations * 0.04), self._width)
        noise = orthogonalize(rng.standard_normal((pairs, d)))
        noise *= math.sqrt(d) / np.linalg.norm(noise, axis=1, keepdims=True)
        offsets = (noise * rng.uniform(0.5, 1.2, (pairs, 1))) @ self._root.T
        repeats = max(2, int(pairs * 0.25))
        if self._paired:
            # Each pair shares its random numbers with the centre, and some pairs run twice.
            offsets = np.concatenate([offsets, offsets[:repeats]])
            offsets = np.stack([offsets, -offsets, 0 * offsets], axis=1).reshape(-1, d)
            groups = np.arange(len(offsets)) // 3
            self.streams = (groups + fresh_streams(rng)).tolist()
            groups += self.evaluations
        else:
            offsets = np.concatenate([offsets, -offsets, np.zeros((repeats + 1, d))])
            groups = np.zeros(len(offsets), np.int64)
        points = self._box.clip(self.centre + offsets)
        values = yield points
        works = np.abs(values) < 1e150
        values = np.where(works, values, np.nan)

        if self._paired:
            triples = values.reshape(-1, 3)
            gaps = (triples[:repeats] - triples[-repeats:]) / math.sqrt(2)
        else:
            gaps = values[None, -repeats - 1 :]
        gaps = gaps[~np.isnan(gaps).any(axis=1)]
        self._noise_squares = 0.6 * self._noise_squares + gaps.var(axis=1).sum() * gaps.shape[1]
        self._noise_count = 0.6 * self._noise_count + gaps.size - len(gaps)
        rows = np.column_stack([points, values, groups])[works]
        self._data = np.concatenate([self._data, rows])[-_MOST_REMEMBERED:]
        return float(1 - works.mean())

    def _nearby(self) -> tuple[FloatArray, FloatArray, FloatArray, IntArray]:
        z = np.linalg.solve(self._root, (self._data[:, :-2] - self.centre).T).T
        weights = np.minimum(1, 1.5 / (z * z).mean(axis=1)) ** 4
        near = weights > 0.01
        groups = np.unique(self._data[near, -1], return_inverse=True)[1]
        return z[near], self._data[near, -2], weights[near], groups

    def _update(self, may_grow: bool) -> None:
        box, d = self._box, self._box.dimension
        try:
            fit = regress(*self._nearby())
            curvatures, axes = np.linalg.eigh(fit.hessian)
        except (np.linalg.LinAlgError, ValueError):
            self._root = np.diag(np.linalg.norm(self._root, axis=1))
            return
        slopes = np.abs(fit.gradient @ axes)
        # No step leaves the sampled region by much, and none trusts a curvature that may be noise.
        least = np.maximum(1 * fit.doubt, 1e-300)
        curvatures = np.maximum(np.abs(curvatures), least)
        damped = np.maximum(curvatures, slopes / (1.5 * math.sqrt(d)))
        damped += max(0, np.linalg.norm(slopes / damped) / (1.5 * math.sqrt(d)) - 1) * damped.min()
        root = self._root @ (axes / np.sqrt(damped))
        gradient = np.linalg.solve(self._root.T, fit.gradient)
        step, _ = model_step(root, gradient[:, None], np.empty(0), box.low - self.centre, box.high - self.centre)
        if not np.isfinite(step).all():
            return
        self.centre = self.centre + step

        logs = np.log(curvatures + 0.3 * slopes)
        stretch = np.exp(np.clip(0.25 * (logs.mean() - logs), -0.5, 0.5))
        self._root = self._root @ (axes * stretch) * min(self._growth(fit), 9 if may_grow else 1)

    def _growth(self, fit: Fit) -> float:
        if not self._noise_count or not fit.misfit:
            return 1.3
        noise = self._noise_squares / self._noise_count
        excess = math.log(fit.misfit / noise / 1.5) if noise else math.inf
        return math.exp(np.clip(-0.25 * excess, -0.7, 0.3))
