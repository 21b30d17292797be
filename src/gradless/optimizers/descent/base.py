"""What the methods that follow a gradient have in common."""

import copy
import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import BoolArray, FloatArray
from gradless.core.box import Bounds, Box
from gradless.core.checks import whole_number
from gradless.core.search import Steps, Stop
from gradless.optimizers.constraints.linear import Region
from gradless.optimizers.descent import probes
from gradless.optimizers.descent.ahead import first_back, lengths_near
from gradless.optimizers.descent.coasting import guess_after
from gradless.optimizers.descent.line_search import line_search
from gradless.optimizers.descent.model_step import model_step
from gradless.optimizers.descent.sensing import Gradient, Sensing
from gradless.optimizers.descent.slopes import Slopes
from gradless.sampling.streams import Seed, generator

MOST_VARIABLES = 2_000
# Looking for a point that works: the rounds, the least points in each, and how the reach changes.
_FOOTING_ROUNDS, _FOOTING_POINTS, _FOOTING_GROWTH = 40, 4, 1.5
# BFGS learns fastest from a model whose steps are far too long, unless constraints bend them.
_BOLDNESS = 300
# A line search goes this many sizes at most, and starts at half that. Caution keeps a calibration
# out of overflow, but reaching an equality is a long way that has to be gone.
_LONGEST, _LONGEST_TO_EQUALITY = 2, 6
# A step that gains this share of its promise is kept. One this share of the first tried is short.
_ENOUGH_GAIN, _SHORT_STEP = 0.1, 0.1
# Roughness is an average over about this many steps, and old gains fade by this factor a step.
_ROUGHNESS_STEPS, _GAIN_MEMORY = 5, 0.3
# As shares of the cost and of the sizes: a step that is lost in rounding, a promise of no more.
_TINY_GAIN, _TINY_STEP = 1e-13, 1e-11
_SETTLED_GAIN, _SETTLED_STEP = 1e-11, 1e-9
# Variables this many times their first size have run off.
_RUNAWAY = 1e25
# On an equality, the end is a step this short with this share of the gradient left unbalanced.
_BALANCED_STEP, _BALANCED = 1e-5, 1e-5
# Or, where the constraints do not bind, a step this short with this share of the first gradient.
_FLAT_STEP, _FLAT = 1e-3, 1e-8
# At the end, up to this many steps mend the constraints.
_MENDS = 4
# Before a promise that rounding hides is believed, the model's root is made this much bolder.
_EMBOLDENING = 10
# A step that gains less than this share of what its slope foretold was misled, perhaps by error.
_MISLED = 0.1
# A promise below this share of all that was gained is more likely spent than misled.
_SPENT = 1e-9
# A promise is near the errors within this factor.
_NEAR_BLUR = 30
# A variable is faint if it changes the values by less than this share of what another does.
_FAINT = 1e-6
# A model is started again if an error shows before it has had this many iterations.
_YOUNG = 3
# Steps on guessed slopes: the most in a row, the least promise for one as a share of the last
# measured step's gain, and the share of its promise that earns another.
_COASTS, _WORTH_COASTING, _COASTED_WELL = 2, 0.03, 0.3


class Descent(Sensing):
    """Steps to the minimum of a quadratic model. A subclass says how the model's curvature changes.

    `tell` also takes rows of a cost and constraint values, each to be kept at or below zero. The
    step is then that of sequential quadratic programming. See `BFGS` for the parameters.
    """

    # Whether the model's shape follows the cost's.
    learns: ClassVar[bool] = False
    takes = ("gradient", "noisy", "error", "region", "unordered")
    handles_constraints = sees_to_start = is_local = True

    def __init__(
        self,
        x0: ArrayLike,
        sigma: ArrayLike | None = None,
        *,
        bounds: Bounds = None,
        gradient: Gradient | None = None,
        noisy: bool = False,
        error: ArrayLike = 0,
        width: int = 1,
        seed: Seed = None,
        region: Region | None = None,
        integer: ArrayLike = False,
        unordered: ArrayLike = False,
    ) -> None:
        if np.any(integer) or np.any(unordered):
            raise ValueError(
                f"{type(self).__name__} needs real variables. Use auto for integers, steps and "
                "choices."
            )
        box = Box.read(x0, sigma, bounds)
        if box.dimension > MOST_VARIABLES:
            raise ValueError(
                f"{type(self).__name__} takes at most {MOST_VARIABLES:,} variables, not "
                f"{box.dimension:,}. Use sep_cmaes, which is linear in the number of variables."
            )
        width = whole_number("width", width)
        super().__init__(box, region, gradient, noisy, error, width, generator(seed))
        self.last_step, self._penalties = box.sigma.copy(), np.empty(0)
        self._gained, self._gauged_at, self.cost_is_flat = 0.0, np.empty(0), False
        self._faint: Any = False
        # The share of recent steps that fell far short of what the model promised.
        self.roughness = 0.0
        # What the last few steps gained, the latest counting most.
        self.recent_gain = math.inf

    @property
    def step_size(self) -> float:
        return float(np.abs(self.last_step / self._box.sigma).mean())

    @property
    def error(self) -> float:
        """The deviation of the error in the cost, as it was last measured."""
        return float(self._errors.flat[0])

    @property
    def silent(self) -> BoolArray:
        """In which variables the first slopes were faint, or the last were zero."""
        return np.asarray(self._faint | ~self._slopes.gradients.any(axis=1))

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
        self._errors = self._errors + np.zeros(len(self._values))
        yield from self._start_model()
        box, emboldened = self._box, False
        while True:
            before, values, slopes = self._point, self._values, self._slopes
            aim, multipliers = self._step_by(slopes, self.root)
            self._penalties = slopes.penalties(self._penalties, multipliers)
            promise = slopes.descent(aim, self._penalties)
            blur = self._blur()
            is_due = self.iterations >= self._gauge_due
            # Errors often shrink with the cost, so they are gauged again before they are believed.
            if abs(promise) < _NEAR_BLUR * blur and is_due and (yield from self._regauge()):
                continue
            if abs(promise) < blur:
                if not self._doubt:  # Forward differences this wide are biased.
                    self._doubt = True
                    yield from self._measure(along_model=self.learns)
                elif not emboldened:
                    self.root, emboldened = self.root * _EMBOLDENING, True
                elif not (yield from self._regauge()):
                    return (yield from self._mend())
                continue
            settled = abs(promise) <= _SETTLED_GAIN * abs(values[0]) or self._is_within(
                aim, _SETTLED_STEP
            )
            length = 0.0
            if promise < -max(blur, probes.EPSILON * abs(values[0])) and np.isfinite(aim).all():
                length = yield from self._advance(aim, promise, bool(multipliers.any()))
            if slopes.has_equality and self._is_stationary(aim, multipliers):
                return (yield from self._mend())
            if slopes.has_equality and length == 1:
                yield from self._coast(before, values, multipliers)
            step = self._point - before
            if not (np.abs(self._point) < _RUNAWAY * (np.abs(box.start) + box.sigma)).all():
                return Stop.DIVERGED
            gain = self._merit(values) - self._merit(self._values)
            self._gained += max(gain, 0)
            if emboldened and gain <= blur:
                if not (yield from self._regauge()):
                    return (yield from self._mend())
                continue
            emboldened = False
            self.recent_gain = gain + (self.recent_gain * _GAIN_MEMORY if self.iterations else 0)
            tiny = gain < _TINY_GAIN * abs(values[0]) or self._is_within(step, _TINY_STEP)
            misled = gain <= -_MISLED * promise * min(length, 1) and not settled
            is_suspect = misled and (self._doubt or -promise > _SPENT * self._gained)
            if is_suspect and is_due and (yield from self._regauge()):
                continue
            if not length or tiny:
                if self._doubt:
                    return (yield from self._mend(Stop.CONVERGED if settled else Stop.STALLED))
                self._doubt = True
            yield from self._measure(along_model=self.learns)
            if length and not tiny:
                self.iterations += 1
                if self.iterations > box.dimension:
                    short = length < _SHORT_STEP * self._first_length
                    self.roughness += (short - self.roughness) / _ROUGHNESS_STEPS
                self.last_step = step
                change = self._slopes.gradients - slopes.gradients
                self._learn(step, change @ np.append(1, multipliers), length)

    def _find_footing(self) -> Steps[bool]:
        """Evaluate the start or, if it fails, points ever nearer and ever farther."""
        points = self._allowed(self._point[None])
        for attempt in range(1, _FOOTING_ROUNDS):
            values = (yield points).reshape(len(points), -1)
            if (works := np.isfinite(values).all(axis=1)).any():
                self._point, self._values = points[works.argmax()], values[works.argmax()]
                return True
            reach = self._box.sigma * _FOOTING_GROWTH ** (attempt // 2 * (-1) ** attempt)
            noise = self._rng.standard_normal((max(_FOOTING_POINTS, self._width), len(reach)))
            points = self._allowed(self._box.start + reach * noise)
        return False

    def _is_within(self, step: FloatArray, share: float) -> bool:
        return bool((np.abs(step) < share * self._sizes()).all())

    def _start_model(self) -> Steps[None]:
        """Measure the first gradient, and take the same curvature in every scaled variable."""
        self._has_model = False
        yield from self._measure(along_model=False, first=True)
        self._has_model = self.learns
        sizes, gradient = self._box.sigma, self._slopes.gradients[:, 0]
        self.cost_is_flat = not gradient.any()
        spans = np.abs(self._slopes.gradients) * sizes[:, None]
        self._faint = (spans <= _FAINT * spans.max(axis=0)).all(axis=1)
        # With no slope to go by, any scale of the cost serves to reach the constraints.
        least = abs(self._values[0]) or 1 if self.cost_is_flat and len(self._values) > 1 else 1e-280
        self._first_slope = max(math.hypot(*gradient * sizes), least)
        bold = self.learns and len(self._values) == 1 and not self._slopes.has_equality
        self.root = np.diag(sizes * np.sqrt((_BOLDNESS if bold else 1) / self._first_slope))
        self._penalties = np.zeros(len(self._slopes.levels))

    def _regauge(self) -> Steps[bool]:
        """Gauge the errors and, if they are not as was thought, measure the slopes again."""
        if self._noisy or self._gauged_at is self._point:
            return False
        self._gauged_at = self._point
        if not (yield from self._gauge()):
            return False
        self._doubt = False
        # A young model has learned little, and that from slopes which were wrong.
        if self.iterations < _YOUNG:
            yield from self._start_model()
        else:
            yield from self._measure(along_model=self.learns)
        return True

    def _blur(self) -> float:
        """Return how much of a change in merit the errors can hide."""
        weights = np.append(1, self._penalties)[: len(self._errors)]
        return float(self._errors @ weights)

    def _merit(self, values: FloatArray) -> float:
        return self._slopes.merit(values, self._penalties)

    def _step_by(
        self, slopes: Slopes, root: FloatArray, levels: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        down, up = self._box.low - self._point, self._box.high - self._point
        return model_step(
            root, slopes.gradients, slopes.levels if levels is None else levels, down, up
        )

    def _longest(self, step: FloatArray) -> float:
        sizes = _LONGEST_TO_EQUALITY if self._slopes.has_equality else _LONGEST
        return float(1 / np.abs(step / (sizes * self._sizes())).max())

    def _advance(self, step: FloatArray, promise: float, constrained: bool) -> Steps[float]:
        """Search along the model's step, and return the length taken."""
        start, values, slopes = self._point, self._values, self._slopes
        tried: dict[float, tuple[FloatArray, FloatArray]] = {0.0: (start, values)}
        arc = np.zeros(len(step))

        def ends(lengths: Any) -> FloatArray:
            return self._allowed(
                start + np.outer(lengths, step) + np.outer(np.square(lengths), arc)
            )

        def measure(lengths: list[float]) -> Steps[dict[float, float]]:
            if self._is_hasty:
                near = lengths_near(lengths[0], early := self._early_probes(self.learns))
                found = yield from first_back(
                    self, ends(near), early, self._box.low, self._box.high
                )
                self._ahead.append(found[2])
                tried[(lengths := [near.item(found[0])])[0]] = found[2].point, found[1]
            else:
                rows = (yield (points := ends(lengths))).reshape(len(points), -1)
                tried.update(zip(lengths, zip(points, rows, strict=True), strict=True))
            return {each: self._merit(tried[each][1]) - self._merit(values) for each in lengths}

        self._ahead.clear()
        longest = self._longest(step)
        first = self._first_length = min(1.0, longest / 2)
        if (constrained or slopes.has_equality) and first == 1:
            # A full step leaves a curved constraint (the Maratos effect), so bend the path back.
            [(length, change)] = (yield from measure([1.0])).items()
            if change < _ENOUGH_GAIN * promise:
                self._point, self._values = tried[length]
                return 1.0
            if np.isfinite(missed := slopes.levels_behind(length * step, tried[length][1])).all():
                arc = self._step_by(slopes, self.root, missed)[0] - step
                arc *= self._longest(arc) > longest
        length = yield from line_search(measure, promise, first, longest, self._width, self._blur())
        self._point, self._values = tried[length]
        return length

    def _coast(
        self, before: FloatArray, values: FloatArray, multipliers: FloatArray
    ) -> Steps[None]:
        """Take further steps on guessed slopes, at one evaluation each, while they pay."""
        columns, root = len(values), self.root
        gradients, gain = (
            self._slopes.gradients[:, :columns],
            self._merit(values) - self._merit(self._values),
        )
        for _ in range(_COASTS):
            try:
                gradients, root = guess_after(
                    self._point - before,
                    self._values - values,
                    gradients,
                    multipliers[: columns - 1],
                    root,
                    self._sizes(),
                )
            except np.linalg.LinAlgError:
                return
            slopes = self._slopes_here(gradients.copy())
            step, multipliers = self._step_by(slopes, root)
            promise = slopes.descent(step, self._penalties)
            if not promise < -_WORTH_COASTING * gain or self._is_within(step, _BALANCED_STEP):
                return
            point = self._allowed(self._point + min(1, self._longest(step) / 2) * step[None])
            found = (yield point).ravel()
            if not (change := self._merit(found) - self._merit(self._values)) < 0:
                return
            before, values, self._point, self._values = self._point, self._values, point[0], found
            if change > _COASTED_WELL * promise:
                return

    def _mend(self, reason: str = Stop.CONVERGED) -> Steps[str]:
        """End with Newton steps on the constraints alone, which a rounded cost cannot stop."""
        slopes, none = copy.deepcopy(self._slopes), np.zeros(len(self._point))
        slopes.gradients[:, 0] = 0
        for _ in range(_MENDS):
            if slopes.holds(self._values):
                break
            step = self._step_by(slopes, self.root, slopes.levels_behind(none, self._values))[0]
            found = (yield (point := self._allowed(self._point + step[None]))).ravel()
            if not np.isfinite(found).all():
                break
            self._point, self._values = point[0], found
        return reason

    def _is_stationary(self, aim: FloatArray, multipliers: FloatArray) -> bool:
        """Say whether the slopes meet the conditions for an optimum, as well as equalities hold."""
        box, sizes, gradients = self._box, self._sizes(), self._slopes.gradients
        free = (box.low < self._point) & (self._point < box.high)
        left = np.abs(gradients @ np.append(1, multipliers) * sizes)[free].max(initial=0)
        # A slope of exactly zero is more likely a rounded output than an optimum.
        if self._errors.any() and not self._doubt:
            return False
        if not (self.iterations and (slope := np.abs(gradients[:, 0] * sizes).max())):
            return False
        balanced = left < _BALANCED * slope and self._is_within(aim, _BALANCED_STEP)
        return bool(
            balanced or (slope < _FLAT * self._first_slope and self._is_within(aim, _FLAT_STEP))
        )
