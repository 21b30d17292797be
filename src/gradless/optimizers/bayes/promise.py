"""What a point promises: its expected improvement, times the chance that it is feasible."""

import math

import numpy as np
from scipy.special import erfcx, log_ndtr

from gradless.arrays import FloatArray, IntArray
from gradless.optimizers.bayes.cube import Cube
from gradless.optimizers.bayes.evidence import Evidence
from gradless.optimizers.bayes.views import View
from gradless.optimizers.models.kernel import Kernel
from gradless.optimizers.models.process import Embedding, Process

# Deviations count this many times, as a model that chose its own data is too sure of itself.
_DOUBT = 1.2
# A fit takes only so many steps, as the next carries on from it.
_STEPS = 3
# Noise is loud where the middle half of the values span fewer of its deviations than this.
_LOUD, _LOUD_PRIOR = 100, {"noise": (-2.0, 2.0)}
# A step along a limit keeps this many deviations from it.
_CAUTION = 1.0
# The limits that are nearest to binding get a model each. One more stands for all the rest.
_MOST_LIMITS = 5
# Values are not squashed within this many deviations of their noise.
_BLUR = 10
# A noisy limit must hold by this many deviations of its noise, so that a fresh test shows it.
_MARGIN = 0.8
# Only so many of the points that failed or are still out, the nearest, lower the uncertainty.
_MOST_BELIEVED = 48
_FAILURES, _OTHER_LIMITS = -1, -2


class Models:
    """The kernels of the cost and of each limit over these `axes`, which one fit hands the next."""

    def __init__(self, cube: Cube, axes: IntArray, rng: np.random.Generator) -> None:
        self.cube, self.axes, is_number = cube, axes, axes < cube.numbers
        choices = cube.choices[axes[~is_number] - cube.numbers]
        self.embedding = Embedding(int(is_number.sum()), choices, rng)
        self._kernels: dict[tuple[int, bool], Kernel] = {}
        self.weights = np.ones(len(axes))

    def kernel(self, output: int, is_loud: bool) -> Kernel:
        if (key := (output, is_loud)) not in self._kernels:
            self._kernels[key] = Kernel(self.embedding.owners, _LOUD_PRIOR if is_loud else {})
        if output == 0:
            self.weights = self._kernels[key].weights
        return self._kernels[key]


class Promise:
    """Fits `models` to a `view` of the evidence, with their trends about `centre`.

    Attributes
    ----------
    leader : array
        The row that is best by the models, which under noise is seldom the best value.
    """

    def __init__(
        self, models: Models, evidence: Evidence, view: View, centre: FloatArray, noise: FloatArray
    ) -> None:
        self._cube, self._axes, self._centre = models.cube, models.axes, centre
        rows = view.rows
        works = np.isfinite(evidence.costs[rows, 0])
        self._failed, good = evidence.units[rows[~works]], rows[works]
        costs, frame = evidence.costs[good], (centre[models.axes], view.frame)

        def fit(output: int, rows: IntArray, values: FloatArray) -> Process:
            points, deviation = evidence.units[rows][:, models.axes], _at(noise, output)
            is_loud = (
                deviation > 0 and np.ptp(np.quantile(values, [0.25, 0.75])) < _LOUD * deviation
            )
            kernel, blur = models.kernel(output, bool(is_loud)), _BLUR * deviation
            limit = 0 if output else None
            return Process(models.embedding, kernel, points, values, *frame, _STEPS, blur, limit)

        self._cost, self._limits = fit(0, good, costs[:, 0]), list[tuple[Process, float]]()
        excess = np.zeros(len(good))
        for output, levels in _telling_levels(costs).items():
            model = fit(output, good, levels)
            is_noisy = _at(noise, output) > 0
            edge = model.squashing(np.zeros(1)).item() - _MARGIN * model.noise * is_noisy
            excess += np.maximum((model.fitted if is_noisy else model.squashing(levels)) - edge, 0)
            self._limits.append((model, edge))
        if len(self._failed):
            model = fit(_FAILURES, rows, 0.5 - works)
            self._limits.append((model, model.squashing(np.zeros(1)).item()))
        best = np.lexsort((self._cost.fitted, excess, ~evidence.eligible[good]))[0]
        self.leader = evidence.units[good[best]]
        # Until a point is feasible, any cost will do.
        self._to_beat = self._cost.fitted.max() if excess[best] else self._cost.fitted[best]
        self._hoped = self._cost, self._to_beat

    def expect(self, pending: FloatArray) -> None:
        """Take these points to give what is expected of them, so that others are preferred."""
        model, to_beat = self._cost, self._to_beat
        if len(pending):
            holds = np.ones(len(pending), bool)
            for limit, edge in self._limits:
                holds &= limit.predict(pending[:, self._axes])[0] <= edge
            to_beat = model.predict(pending[:, self._axes])[0].min(initial=to_beat, where=holds)
        if len(points := np.vstack([pending, self._failed])):
            order = self._cube.gaps(points, self._centre).sum(axis=1).argsort(kind="stable")
            model = model.believing(points[order[:_MOST_BELIEVED]][:, self._axes])
        self._hoped = model, to_beat

    @property
    def is_limited(self) -> bool:
        return bool(self._limits)

    def outlook(self, units: FloatArray) -> FloatArray:
        """Return the expected cost, and levels that are at most zero where a limit likely holds."""
        points = units[:, self._axes]
        columns = [self._cost.predict(points)[0]]
        for limit, edge in self._limits:
            means, deviations = limit.predict(points)
            columns.append(means + _CAUTION * deviations - edge)
        return np.column_stack(columns)

    def __call__(self, units: FloatArray) -> FloatArray:
        """Return the logarithm of what each row promises."""
        points, (model, to_beat) = units[:, self._axes], self._hoped
        means, deviations = model.predict(points)
        logs = _log_improvement(to_beat - means, _DOUBT * deviations)
        for limit, edge in self._limits:
            means, deviations = limit.predict(points)
            logs += log_ndtr((edge - means) / deviations)
        return logs


def _at(noise: FloatArray, output: int) -> float:
    return noise.item(output) if 0 <= output < len(noise) else 0.0


def _telling_levels(costs: FloatArray) -> dict[int, FloatArray]:
    """Return the levels that may bind, by their columns. The first row is the best."""
    spans = np.ptp(costs / 2, axis=0)
    near = np.flatnonzero((costs.max(axis=0) / 2 > -spans) & (spans > 0))
    near = near[near > 0]
    scaled = costs[:, near] / 2 / spans[near]
    order = np.argsort(-scaled[0], kind="stable")
    levels = {int(output): costs[:, output] for output in near[order[:_MOST_LIMITS]]}
    if len(rest := order[_MOST_LIMITS:]):
        levels[_OTHER_LIMITS] = scaled[:, rest].max(axis=1)
    return levels


def _log_improvement(gains: FloatArray, deviations: FloatArray) -> FloatArray:
    """Return the logarithm of the expected gain, which stays in order where that underflows."""
    z = gains / deviations
    # Above this the gain is certain, and below it the formula cancels.
    mid = np.clip(z, -1e3, 5)
    logs = np.log(1 / math.sqrt(2 * math.pi) + mid / 2 * erfcx(-mid / math.sqrt(2))) - mid**2 / 2
    return np.log(deviations) + logs + np.where(z > 0, np.log(np.maximum(z / 5, 1)), z - mid)
