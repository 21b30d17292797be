"""What the methods that follow a gradient have in common."""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.box import Bounds, Box
from gradless.core.checks import whole_number
from gradless.core.search import Procedure, Steps, Stop
from gradless.optimizers.descent.differences import differences
from gradless.optimizers.descent.line_search import line_search
from gradless.optimizers.descent.model_step import model_step
from gradless.sampling.streams import Seed, generator

Gradient = Callable[[FloatArray], ArrayLike]

MOST_VARIABLES = 2_000
_EPSILON = float(np.finfo(float).eps)
# After each failed step, the differences assume this much more error in the costs.
_DOUBTS = (1, 1, 1e6, 1e11)


class Descent(Procedure):
    """Steps to the minimum of a quadratic model. A subclass says how the model's curvature changes.

    `tell` also takes rows of a cost and constraint values, each to be kept at or below zero. The
    step is then that of sequential quadratic programming.

    Parameters
    ----------
    x0 : array_like
    sigma : float or array_like, optional
        The scale of each variable. By default it follows the bounds or the size of the start.
    bounds : sequence of (low, high) or scipy.optimize.Bounds, optional
    gradient : callable, optional
        The cost's true gradient. Without it, finite differences are asked for.
    noisy : bool
        If true, the differences are central and wide, and narrow only slowly.
    width : int
        How many points can be evaluated at once for the price of one.
    seed : int, optional
        Used only to move away from a start that fails.
    """

    # Whether the model's shape follows the cost's.
    learns: ClassVar[bool] = False

    def __init__(
        self,
        x0: ArrayLike,
        sigma: ArrayLike | None = None,
        *,
        bounds: Bounds = None,
        gradient: Gradient | None = None,
        noisy: bool = False,
        width: int = 1,
        seed: Seed = None,
    ) -> None:
        box = self._box = Box.read(x0, sigma, bounds)
        if box.dimension > MOST_VARIABLES:
            raise ValueError(
                f"{type(self).__name__} takes at most {MOST_VARIABLES:,} variables, not "
                f"{box.dimension:,}. Use sep_cmaes, which is linear in the number of variables."
            )
        super().__init__(box.start)
        self._true_gradient, self._rng = gradient, generator(seed)
        self._noisy = noisy
        self._width = whole_number("width", width)
        # The model's inverse Hessian is `root @ root.T`.
        self.root = np.diag(box.sigma)
        self.last_step = box.sigma.copy()
        self._point, self._values = box.start, np.array([np.nan])
        self._gradients = np.zeros((box.dimension, 1))
        self._doubt = 0
        self.iterations = 0
        # The share of recent steps that fell far short of what the model promised.
        self.roughness = 0.0
        # What the last few steps gained, the latest counting most.
        self.recent_gain = math.inf

    @property
    def step_size(self) -> float:
        return float(np.abs(self.last_step / self._box.sigma).mean())

    def tell(self, costs: ArrayLike) -> None:
        # Costs near overflow are expected, and every result is checked before it is used.
        with np.errstate(all="ignore"):
            super().tell(costs)

    def _learn(self, step: FloatArray, change: FloatArray, length: float) -> None:
        """Update `root` from a step, the gradient's change over it, and the length taken."""
        raise NotImplementedError

    def _run(self) -> Steps[str]:
        if not (yield from self._find_footing()):
            return Stop.FAILED
        yield from self._start_model()
        self._penalties = np.zeros(len(self._values) - 1)
        while True:
            before, values, gradients = self._point, self._values, self._gradients
            length, multipliers = yield from self._advance()
            step = self._point - before
            if not (np.abs(self._point) < 1e25 * (np.abs(self._box.start) + self._box.sigma)).all():
                return Stop.DIVERGED
            gain = self._merit(values) - self._merit(self._values)
            self.recent_gain = gain + (self.recent_gain * 0.3 if self.iterations else 0)
            tiny = gain < 1e-13 * abs(values[0]) or (np.abs(step) < 1e-11 * self._sizes()).all()
            if not length or tiny:
                if self._doubt + 1 == len(_DOUBTS) or (self._doubt and self._settled):
                    return Stop.CONVERGED if self._settled else Stop.STALLED
                self._doubt += 1
            yield from self._measure(along_model=self.learns and self._doubt < 2)
            if length and not tiny:
                self.iterations += 1
                if self.iterations > self._box.dimension:
                    self.roughness += ((length < 0.1 * self._first_length) - self.roughness) / 5
                self.last_step = step
                self._learn(step, (self._gradients - gradients) @ np.append(1, multipliers), length)

    def _find_footing(self) -> Steps[bool]:
        """Evaluate the start or, if it fails, points ever nearer and ever farther."""
        points = self._point[None]
        for attempt in range(1, 40):
            values = (yield points).reshape(len(points), -1)
            if (works := np.isfinite(values).all(axis=1)).any():
                self._point, self._values = points[works.argmax()], values[works.argmax()]
                return True
            reach = self._box.sigma * 1.5 ** (attempt // 2 * (-1) ** attempt)
            noise = self._rng.standard_normal((max(4, self._width), len(reach)))
            points = self._box.clip(self._box.start + reach * noise)
        return False

    def _sizes(self) -> FloatArray:
        """Return each variable's scale, which follows its size where it has no bounds."""
        box = self._box
        least = np.maximum(box.sigma / 10, box.sigma - np.abs(box.start) / 2)
        return np.where(box.bounded, box.sigma, np.maximum(np.abs(self._point) / 2, least))

    def _start_model(self) -> Steps[None]:
        """Measure the first gradient, and take the same curvature in every scaled variable."""
        yield from self._measure(along_model=False)
        sizes = self._box.sigma
        slope = max(math.hypot(*self._gradients[:, 0] * sizes), 1e-280)
        # BFGS learns fastest from a model whose steps are far too long.
        boldness = 300 if self.learns and len(self._values) == 1 else 1
        self.root = np.diag(sizes * np.sqrt(boldness / slope))

    def _measure(self, along_model: bool) -> Steps[None]:
        """Find the gradients at the current point."""
        given = self._given_gradient()
        dimension = self._box.dimension
        if given is not None and len(self._values) == 1:
            self._gradients = given[:, None]
            return
        # The second side is free if it fits in the same number of rounds.
        free = math.ceil(2 * dimension / self._width) == math.ceil(dimension / self._width)
        central = free or self._doubt > 0 or self._noisy
        probes = self._probes(central, along_model)
        found = yield from differences(
            self._point, self._values, probes, central, self._box.low, self._box.high
        )
        try:
            self._gradients = np.nan_to_num(found.gradients(), posinf=0, neginf=0)
        except np.linalg.LinAlgError:
            self._gradients = np.zeros((dimension, len(self._values)))
        if given is not None:
            self._gradients[:, 0] = given

    def _given_gradient(self) -> FloatArray | None:
        if self._true_gradient is None:
            return None
        given = np.array(self._true_gradient(self._point.copy()), float, ndmin=1)
        if given.shape != self._point.shape:
            raise ValueError(
                f"gradient returned shape {given.shape} for {len(self._point)} variables."
            )
        return given if np.isfinite(given).all() else None

    def _probes(self, central: bool, along_model: bool) -> FloatArray:
        """Return steps over which the model's curvature just outweighs the error in the costs.

        They run along the model's own axes, so that steep directions do not blur flat ones.
        """
        box, point = self._box, self._point
        widest = (box.high - box.low) / 4
        if self._noisy:
            return np.diag(np.minimum(box.sigma / 2 / (1 + self.iterations) ** (1 / 3), widest))
        error = _EPSILON * _DOUBTS[self._doubt]
        noise = error * (10 * abs(self._values[0]) + np.abs(self._gradients[:, 0] * point).sum())
        reach = math.sqrt(noise) * (100 if central else 2)
        # While the slope is steep, longer steps cost no accuracy, and ride out unknown jitter.
        reach = max(reach, 1e-3 * math.hypot(*self._gradients[:, 0] @ self.root))
        sizes = np.maximum(self._sizes(), np.abs(point) * 1e-3)
        axes = self.root.T * reach
        if along_model and len(self._values) == 1:
            extent = np.abs(axes / sizes).max(axis=1, keepdims=True)
            probes = axes * (np.clip(extent, 1e-9, 1e-2 if central else 1e-5) / extent)
            span = np.abs(probes).max(axis=0)
            # NaN, from a model that has degenerated, fails this test too.
            if ((box.low <= point - span) & (point + span <= box.high)).all():
                return probes
        steps = np.maximum(sizes / 10, np.abs(point)) * error ** (1 / 3 if central else 1 / 2)
        return np.diag(np.minimum(steps, widest))

    def _merit(self, values: FloatArray) -> float:
        return float(values[0] + self._penalties @ np.maximum(values[1:] + self._margins, 0))

    def _advance(self) -> Steps[tuple[float, FloatArray]]:
        """Search along the model's step. Return the length taken, and the multipliers."""
        box, start, values, sizes = self._box, self._point, self._values, self._sizes()
        # Aiming just inside each constraint makes the limit point feasible.
        self._margins = 1e-10 * np.abs(self._gradients[:, 1:].T) @ sizes
        levels = values[1:] + self._margins
        limit = 2 * sizes
        down, up = box.low - start, box.high - start
        step, multipliers = model_step(self.root, self._gradients, levels, down, up)
        self._penalties = np.maximum(1.5 * multipliers, (self._penalties + 1.5 * multipliers) / 2)
        slopes = step @ self._gradients
        repaired = np.maximum(levels + slopes[1:], 0) - np.maximum(levels, 0)
        slope = float(slopes[0] + self._penalties @ repaired)
        self._settled = abs(slope) <= 1e-11 * abs(values[0]) or (np.abs(step) < 1e-9 * sizes).all()
        if not slope < -_EPSILON * abs(values[0]) or not np.isfinite(step).all():
            return 0.0, multipliers

        tried: dict[float, tuple[FloatArray, FloatArray]] = {0.0: (start, values)}
        arc = np.zeros(len(step))

        def measure(lengths: list[float]) -> Steps[list[float]]:
            points = box.clip(start + np.outer(lengths, step) + np.outer(np.square(lengths), arc))
            rows = (yield points).reshape(len(points), -1)
            tried.update(zip(lengths, zip(points, rows, strict=True), strict=True))
            return [self._merit(row) - self._merit(values) for row in rows]

        longest = 1 / np.abs(step / limit).max()
        first = self._first_length = min(1.0, longest / 2)
        if multipliers.any() and first == 1:
            # A full step leaves a curved constraint (the Maratos effect), so bend the path back.
            if (yield from measure([1.0]))[0] < 0.1 * slope:
                self._point, self._values = tried[1.0]
                return 1.0, multipliers
            missed = tried[1.0][1][1:] + self._margins - slopes[1:]
            if np.isfinite(missed).all():
                arc = model_step(self.root, self._gradients, missed, down, up)[0] - step
                arc *= np.abs(arc / sizes).max() < np.abs(step / sizes).max()
        length = yield from line_search(measure, slope, first, longest, self._width)
        self._point, self._values = tried[length]
        return length, multipliers
