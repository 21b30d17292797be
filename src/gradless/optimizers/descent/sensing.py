"""How a descent measures its slopes, with probes that suit the errors in the values."""

import contextlib
import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.box import Box
from gradless.core.search import Procedure, Steps
from gradless.optimizers.constraints.linear import Region
from gradless.optimizers.descent import probes
from gradless.optimizers.descent.ahead import Ahead
from gradless.optimizers.descent.differences import differences
from gradless.optimizers.descent.gauge import gauge
from gradless.optimizers.descent.slopes import Slopes

Gradient = Callable[[FloatArray], ArrayLike]

# Error is gauged along a line of one probe that suits it or, until one is known, of this many.
_GAUGE_PROBES = 10
# Where the values do not vary, the line grows by these factors, up to this share of the sizes.
_GAUGE_GROWTH, _LONGEST_GAUGE = 30.0 ** np.arange(6), 0.3
# Gauging is due again at this multiple of the iterations.
_GAUGE_SPACING = 1.3
# An error below this share of the change along that line does not disturb the slopes.
_HARMLESS = 1e-3
# An error, or a probe that suits it, is worth changing by this factor.
_NEWS = 5
# The first differences are taken at most this often, until they suit the error.
_FIRST_TRIES = 4
# A variable whose start is this many first steps from zero owes its scale to something else.
OFF_CENTRE = 100
# A variable's size is at least this share of the way that it has come.
_TRAVEL = 0.25
# A second difference of this many errors is surely curvature, and of this many, too much of it.
_CURVED, _TOO_CURVED = 10, 1_000


class Sensing(Procedure):
    """The measuring half of `Descent`, which moves `_point` and learns `root`."""

    def __init__(
        self,
        box: Box,
        region: Region | None,
        gradient: Gradient | None,
        noisy: bool,
        error: ArrayLike,
        width: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(box.start)
        self._box, self._region, self._true_gradient = box, region, gradient
        self._noisy, self._width, self._rng = noisy, width, rng
        self._point, self._values, self.iterations = box.start, np.array([np.nan]), 0
        # The model's inverse Hessian is `root @ root.T`, once it `_has_model`.
        self.root, self._has_model = np.diag(box.sigma), False
        self._slopes = Slopes(np.zeros((box.dimension, 1)), np.empty(0), np.empty(0), box.sigma)
        # After a step has failed, differences are central.
        self._doubt = False
        # The deviation of each output's error, and the iteration from which to gauge it again.
        self._errors, self._gauge_due = np.array(error, float), 0.0
        self._heeds_silence, self._has_overreached = not noisy, False
        self._is_hasty, self._ahead = False, list[Ahead]()

    def keep_busy(self, paired: bool) -> None:
        # Under noise, a quick value may be a biased one.
        self._is_hasty = not self._noisy

    def _allowed(self, points: FloatArray) -> FloatArray:
        points = self._box.clip(points)
        return self._region.nearest(points) if self._region else points

    def _sizes(self) -> FloatArray:
        """Return each variable's scale, which follows its size where it has no bounds."""
        box = self._box
        least = np.maximum(box.sigma / 10, box.sigma - np.abs(box.start) / 2)
        fixed = box.bounded | (np.abs(box.start) > OFF_CENTRE * box.sigma)
        sizes = np.where(fixed, box.sigma, np.maximum(np.abs(self._point) / 2, least))
        return np.maximum(sizes, _TRAVEL * np.abs(self._point - box.start))

    def _measure(self, along_model: bool, first: bool = False) -> Steps[None]:
        """Find the slopes at the current point."""
        given = self._given_gradient()
        if given is None or len(self._values) > 1:
            gradients = yield from self._gradients(along_model, first and not self._noisy)
            if given is not None:
                gradients[:, 0] = given
        else:
            gradients = given[:, None]
        self._slopes = self._slopes_here(gradients)

    def _slopes_here(self, gradients: FloatArray) -> Slopes:
        sizes, levels = self._sizes(), self._values[1:]
        if self._region:
            own, normals = probes.region_slopes(self._region, self._box, self._point, sizes)
            gradients, levels = np.hstack([gradients, normals]), np.append(levels, own)
        return Slopes(gradients, levels, self._errors[1:], sizes)

    def _gradients(self, along_model: bool, first: bool) -> Steps[FloatArray]:
        """Take differences, and again if they prove too short or too long for the error."""
        gradients, changes = yield from self._differences(along_model)
        if self._has_overreached:
            gradients, changes = yield from self._differences(along_model)
        # Probes that change nothing are more likely lost in rounding than on a flat.
        still = changes == 0
        silent = len(still) and (still.all(axis=0).any() or still.all(axis=1).mean() > 0.5)
        if silent and self._heeds_silence and self.iterations >= self._gauge_due:
            if (yield from self._gauge()):
                gradients, _ = yield from self._differences(along_model)
            self._heeds_silence = bool(self._errors.any())
        for _ in range(_FIRST_TRIES - 1 if first and self._errors.any() else 0):
            taken, self._slopes = self._error_shares(), self._slopes_here(gradients.copy())
            if np.abs(np.log(self._error_shares() / taken)).max() < 4 * math.log(_NEWS):
                break
            gradients, _ = yield from self._differences(along_model)
        return gradients

    def _gauge(self) -> Steps[bool]:
        """Measure the errors here, and say whether they are not as was thought."""
        box, point, sizes = self._box, self._point, self._sizes()
        self._gauge_due = _GAUGE_SPACING * self.iterations + 1
        inward = np.where(box.high - point < point - box.low, -1, 1)
        shares, harmless = self._axis_probes(central=False) / sizes, 0.0
        if not self._errors.any():
            shares, harmless = _GAUGE_PROBES * shares, _HARMLESS
        shares = np.unique(np.minimum(np.outer(_GAUGE_GROWTH, shares), _LONGEST_GAUGE), axis=0)
        lines = shares * inward * sizes * self._rng.uniform(0.5, 1, len(point))
        found = yield from gauge(point, self._values, lines, self._allowed, harmless)
        spans = np.abs(point) @ np.abs(self._slopes.gradients[:, : len(found)])
        rounding = probes.TERMS * probes.EPSILON * (np.abs(self._values) + spans)
        found[found < _NEWS * rounding] = 0
        old, self._errors = self._errors, found
        return bool(((found > _NEWS * old) | (_NEWS * found < old)).any())

    def _error_shares(self) -> FloatArray:
        """Return the worst error as a share of its output's change over each variable's size."""
        sizes, errors = self._sizes(), self._errors
        spans = sizes @ np.abs(self._slopes.gradients[:, : len(errors)])
        spans = np.where(spans > 0, spans, np.abs(self._values))
        bends = np.zeros(len(sizes))
        if self._has_model:
            with contextlib.suppress(np.linalg.LinAlgError):
                bends = np.square(np.linalg.inv(self.root) * sizes).sum(axis=0)
        of_levels = (errors[1:] / (spans[1:] + errors[1:]))[errors[1:] > 0].max(initial=0)
        return np.fmax(errors[0] / (spans[0] + bends + errors[0]), of_levels)

    def _differences(self, along_model: bool) -> Steps[tuple[FloatArray, FloatArray]]:
        """Return the gradients, and the changes in the values that they come from."""
        box, point, region = self._box, self._point, self._region
        # The second side is free if it fits in the same number of rounds.
        free = math.ceil(2 * box.dimension / self._width) == math.ceil(box.dimension / self._width)
        central = free or self._doubt or self._noisy
        steps = self._probes(central, along_model and self._slopes.gradients.shape[1] == 1)
        if region:
            steps = probes.within(region, box, point, steps)
        ahead = next((each for each in self._ahead if each.point is point), None)
        numbers: Sequence[int] = ()
        self._ahead.clear()
        if ahead and len(ahead.probes) and not (central or self._errors.any()):
            _, steps, numbers = ahead
        if len(steps):
            hasty = self if self._is_hasty else None
            found = yield from differences(
                point, self._values, steps, central, box.low, box.high, bool(region), hasty, numbers
            )
            with contextlib.suppress(np.linalg.LinAlgError):
                self._heed_curvature(found.probes, found.second[:, 0])
                return np.nan_to_num(found.gradients(box.sigma), posinf=0, neginf=0), found.changes
        return np.zeros((box.dimension, len(self._values))), np.empty((0, len(self._values)))

    def _early_probes(self, along_model: bool) -> FloatArray:
        """Return probes to send with a step, or none if the next are unlikely to be such."""
        is_plain = self._slopes.gradients.shape[1] == 1
        if self._doubt or self._errors.any() or self._region or (self._true_gradient and is_plain):
            return np.empty((0, len(self._point)))
        return self._probes(central=False, along_model=along_model and is_plain)

    def _heed_curvature(self, steps: FloatArray, seconds: FloatArray) -> None:
        """Raise the model's curvature to what probes have met, as it sizes those above an error."""
        error, self._has_overreached = self._errors[0], False
        if not (error and self._has_model and len(steps) == len(self.root)) or self._noisy:
            return
        expected = np.square(np.linalg.solve(self.root, steps.T)).sum(axis=0)
        factors = np.where(seconds > _CURVED * error, np.fmin(1, np.sqrt(expected / seconds)), 1)
        self.root = (steps.T * factors) @ np.linalg.solve(steps.T, self.root)
        self._has_overreached = bool((seconds > _TOO_CURVED * error).any())

    def _probes(self, central: bool, along_model: bool) -> FloatArray:
        box = self._box
        if along_model and not self._noisy:
            model = self._values[0], self._slopes.gradients[:, 0], self.root
            steps = probes.along_model(
                box, self._point, self._sizes(), *model, self._errors[0], central
            )
            if steps is not None:
                return steps
        return np.diag(self._axis_probes(central))

    def _axis_probes(self, central: bool) -> FloatArray:
        box, sizes = self._box, self._sizes()
        if self._noisy:
            steps = box.sigma / 2 / (1 + self.iterations) ** (1 / 3)
        else:
            steps = probes.along_axes(self._point, sizes, central)
            if self._errors.any():
                steps = np.fmax(steps, probes.above_error(sizes, self._error_shares(), central))
        return np.minimum(steps, (box.high - box.low) / 4)

    def _given_gradient(self) -> FloatArray | None:
        if self._true_gradient is None:
            return None
        given = np.array(self._true_gradient(self._point.copy()), float, ndmin=1)
        if given.shape != self._point.shape:
            raise ValueError(
                f"gradient returned shape {given.shape} for {len(self._point)} variables."
            )
        return given if np.isfinite(given).all() else None
