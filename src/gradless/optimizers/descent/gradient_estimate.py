"""Estimating a gradient from values, with a step that suits their noise."""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.box import Box
from gradless.core.search import Procedure, Steps, Stop
from gradless.optimizers.descent.differences import differences
from gradless.optimizers.descent.gauge import gauge
from gradless.sampling.noise import orthogonalize

_EPSILON = float(np.finfo(float).eps)
# A variable's step is at most this share of its size.
_WIDEST = 0.5
# The lines along which noise is gauged, as shares of the sizes.
_LINES = (3e-7, 3e-5, 3e-3)


class GradientEstimate(Procedure):
    """Estimates `gradient` at `box.start`. `box.sigma` holds the variables' sizes."""

    def __init__(self, box: Box, step: FloatArray | None, rng: np.random.Generator) -> None:
        super().__init__(box.start)
        self._box, self._rng = box, rng
        self.gradient = np.full(box.dimension, np.nan)
        self.step, self.noise = step, math.nan

    def _evaluate(self, offsets: FloatArray) -> Steps[FloatArray]:
        return (yield self._box.clip(self._box.start + offsets))

    def _centre(self) -> Steps[float]:
        """Return the value at the start. Unless the step is given, also gauge the noise."""
        box = self._box
        centre = yield box.start[None]
        if self.step is None and np.isfinite(centre[0]):
            inward = np.where(box.high - box.start < box.start - box.low, -1, 1)
            direction = inward * box.sigma * self._rng.uniform(0.5, 1, box.dimension)
            errors = yield from gauge(box.start, centre, np.outer(_LINES, direction), box.clip)
            self.noise = max(errors[0], _EPSILON * abs(centre[0]))
        return float(centre[0])

    def _share(self, centre: float, order: int) -> Steps[FloatArray]:
        """Return each variable's step, as a share of its size, for a formula of this order.

        It balances the noise against the first derivative that the formula leaves out.
        """
        box = self._box
        if self.noise <= 1e3 * _EPSILON * abs(centre):
            return np.full(
                box.dimension, (max(self.noise / (abs(centre) or 1), _EPSILON)) ** (1 / (order + 1))
            )
        # Measure the second and third derivatives, along a line wide enough for them to show.
        direction = box.sigma * self._rng.choice([-1, 1], box.dimension) / math.sqrt(box.dimension)
        reach = min(_WIDEST, 3 * (self.noise / (abs(centre) + self.noise)) ** (1 / (order + 2)))
        for _ in range(4):
            middle = np.clip(
                0,
                box.low - box.start + 2 * reach * abs(direction),
                box.high - box.start - 2 * reach * abs(direction),
            )
            values = yield from self._evaluate(
                middle + np.outer(reach * np.arange(-2, 3), direction)
            )
            size = np.abs(np.diff(values, order + 1)).max()
            if math.isnan(size):
                return np.full(box.dimension, reach / 10)
            if size > 30 * self.noise or reach == _WIDEST:
                break
            reach = min(_WIDEST, 4 * reach)
        ratio = (3 * self.noise / max(size, self.noise)) ** (1 / (order + 1))
        return np.full(box.dimension, min(_WIDEST, reach * ratio))

    def ask(self) -> FloatArray:
        points = super().ask()
        # All points share their random numbers, which cancel in the differences.
        self.streams = [0] * len(points)
        return points


class FiniteDifferences(GradientEstimate):
    """Forward or central differences along each axis."""

    def __init__(
        self, box: Box, step: FloatArray | None, rng: np.random.Generator, central: bool
    ) -> None:
        super().__init__(box, step, rng)
        self._central = central

    def _run(self) -> Steps[str]:
        box = self._box
        centre = yield from self._centre()
        if math.isnan(centre):
            return Stop.FAILED
        if self.step is None:
            self.step = box.sigma * (yield from self._share(centre, 1 + self._central))
        self.step = np.minimum(self.step, (box.high - box.low) / 4)
        found = yield from differences(
            box.start, np.array([centre]), np.diag(self.step), self._central, box.low, box.high
        )
        self.gradient = found.first[:, 0] / found.probes.diagonal()
        return Stop.CONVERGED


class Smoothing(GradientEstimate):
    """The gradient of the cost smoothed by a Gaussian whose square root is `step * root`."""

    def __init__(
        self,
        box: Box,
        step: FloatArray | None,
        rng: np.random.Generator,
        samples: int,
        root: FloatArray | None,
        mirrored: bool,
        orthogonal: bool,
    ) -> None:
        super().__init__(box, step, rng)
        self._samples, self._root, self._mirrored, self._orthogonal = (
            samples,
            root,
            mirrored,
            orthogonal,
        )

    def _run(self) -> Steps[str]:
        box = self._box
        baseline = yield from self._centre()
        if math.isnan(baseline):
            return Stop.FAILED
        if self.step is None:
            share = yield from self._share(baseline, 1 + self._mirrored)
            self.step = box.sigma * share / math.sqrt(box.dimension)
        noise = self._rng.standard_normal((self._samples // (1 + self._mirrored), box.dimension))
        if self._orthogonal:
            noise = orthogonalize(noise)
        offsets = self.step * (noise if self._root is None else noise @ self._root.T)
        if self._mirrored:
            ahead, behind = (yield box.start + np.concatenate([offsets, -offsets])).reshape(2, -1)
            rises = (ahead - behind) / 2
        else:
            rises = (yield box.start + offsets) - baseline
        if (works := np.isfinite(rises)).any():
            if works.sum() >= box.dimension * (1 if self._orthogonal and works.all() else 2):
                # Least squares has the average's limit, and is exact for a linear function.
                whitened = np.linalg.lstsq(noise[works], rises[works])[0]
            else:
                whitened = rises[works] @ noise[works] / works.sum()
            self.gradient = (
                whitened if self._root is None else np.linalg.solve(self._root.T, whitened)
            ) / self.step
        return Stop.CONVERGED
