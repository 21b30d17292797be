"""One descent of a fit: Gauss-Newton steps on a model that learns from each of them."""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.result import Limit
from gradless.core.search import Steps, Stop, lowest
from gradless.optimizers.fitting.limited import Limited
from gradless.optimizers.fitting.measuring import Measurement, Measuring
from gradless.optimizers.fitting.model import Fitted, Model
from gradless.optimizers.fitting.stepping import Step, Stepping
from gradless.optimizers.fitting.terrain import Terrain
from gradless.optimizers.fitting.trust import FIRST_RADIUS, TrustRegion

# The Jacobian is measured again after this many poor steps, or this many in a row on a fresh one.
_POOR_STEPS, _POOR_WHEN_FRESH = 12, 2
# A measurement stays fresh within this distance, or above an error that of its longest probe.
_FRESH = 1e-3
# The stages of a descent: far off, closing in, and sure of its slopes from central differences.
_FAR, _CLOSING, _SURE = range(3)
# Each ends with a promise of this share of the cost, or with a step this short,
_SPENT, _SHORT = (3e-5, 1e-6, 1e-11), (1e-4, 1e-6, 1e-10)
# or with this many steps, and this many a parameter, that gain less than this share in all.
_IDLE_STEPS, _IDLE_EACH, _IDLE = 8, 2, (1e-2, 1e-4, 1e-6)
# A descent is far off again once it has gained this share of the cost.
_LARGE_GAIN = 0.05
# A promise is lost at this share of the cost, or of what the errors can hide.
_ROUNDING, _LOST = 1e-14, 0.3
# A fit is exact with residuals of this share of the steepest slope, or this many of their error.
_EXACT_FIT, _WITHIN_ERROR = 1e-13, 1.5
# The model has foretold a step if it missed by less than this many errors.
_FORETOLD = 2.5
# It has stalled if a step of this radius would still gain this share of the cost.
_SMALL_RADIUS, _STEEP = 1e-4, 1e-7
# It gives up when it promises less than this share of its cost, and cannot gain this over a rival.
_NEARLY_DONE, _WORTH_WINNING = 1e-2, 1e-4
# One that is broken off has converged if it promises this share of a mean squared residual, as
# the step is then about a tenth of a standard error.
_NEAR_ENOUGH = 1e-2
# Steps that only mend the constraints.
_MENDS = 5
# Evidence for a straight chart is a log ratio of misses. It fades by this factor a step, counts
# above this, and grows by this at most. The bent chart is put to that test for this many steps.
_EVIDENCE_MEMORY, _FOR_STRAIGHT, _MOST_EVIDENCE, _COMPARED = 0.6, 0.7, 2, 6
# The points that are remembered: two for each parameter, one more for up to this many, and these.
_MOST_EXTRA, _SPARE = 50, 4
# Spare workers try these multiples of the step.
_MULTIPLES = 0.4, 2.0, 0.15, 4.0, 0.7, 1.4, 0.05, 8.0, 0.25, 0.015

Seen = list[tuple[FloatArray, FloatArray]]


class GaussNewton:
    """Descends from a point whose `values` are known. `run` yields points, and gets their values.

    Attributes
    ----------
    rival : float
        The cost to beat. It stops as stalled once it plainly cannot.
    measurement : Measurement or None
        The last differences that it took.
    """

    def __init__(
        self, terrain: Terrain, point: FloatArray, values: FloatArray, is_noisy: bool
    ) -> None:
        self.terrain, self._is_noisy, dimension = terrain, is_noisy, len(point)
        bundles, rest = divmod(terrain.width, dimension + 1)
        self._multiples = _MULTIPLES[: bundles + rest - 1 if bundles else rest // 2]
        capacity = 2 * dimension + min(dimension, _MOST_EXTRA) + _SPARE
        capacity += min(terrain.width - 1, dimension + len(self._multiples))
        self.model = Model(point, values, terrain.size, capacity)
        self._measuring, self._trust = Measuring(terrain, len(values)), TrustRegion()
        self._limited = Limited(terrain, len(values) - terrain.size)
        self.cost, self.rival = terrain.loss.total(values[: terrain.size]), math.inf
        self.measurement: Measurement | None = None
        self._enter(_FAR)
        self._evidence, self._steps, self._blur = 0.0, 0, 0.0
        # How far it has moved since it measured, and whether spare workers have probed here.
        self._drift, self._is_probed = math.inf, False

    @property
    def is_fresh(self) -> bool:
        """Whether the last measurement still holds here."""
        return self._drift <= (self._measuring.length if self._measuring.is_rough else _FRESH)

    @property
    def is_closing(self) -> bool:
        return self._stage > _FAR

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are down to their rounding, or to their error."""
        rounding = _EXACT_FIT * self._slopes[0] if self.measurement else 0
        return bool(math.sqrt(self.cost) <= max(rounding, _WITHIN_ERROR * self._measuring.error))

    def run(self) -> Steps[str]:
        yield from self._measure(False, self._is_noisy)
        mends, size = 0, self.terrain.size
        while True:
            if not (planned := self._plan(self._trust.radius)):
                if not self._drift:
                    return Stop.STALLED if self._slopes[0] else Stop.FLAT
                self.model.forget()
                yield from self._measure(False, True)
                continue
            stepping, step = planned
            if self.rival < math.inf and self._is_beaten(step):
                return Stop.STALLED
            if self._is_spent(step):
                if mends < _MENDS and not self._limited.holds(self.model.values[size:]):
                    mends += 1
                elif self._stage == _SURE and self.is_fresh:
                    return (yield from self._end(stepping, step))
                else:
                    self._enter(min(self._stage + 1, _SURE))
                    if self._stage == _SURE or not (self.is_fresh or self._is_probed):
                        yield from self._measure(self._stage == _SURE, self._stage == _SURE)
                    continue
            yield from self._try(stepping, step)
            has_gained = self.cost < (1 - _LARGE_GAIN) * self._stage_cost - self._blur
            if self.is_closing and has_gained and not self.is_fresh:
                self._enter(_FAR)
            # No bend excuses a poor step that is shorter than the probes.
            is_short = (
                self._trust.has_shrunk and step.is_at_edge and step.length < self._measuring.length
            )
            is_misled = is_short or self._poor_when_fresh >= _POOR_WHEN_FRESH
            if (is_misled and not self._is_gauged) or self._poor >= _POOR_STEPS:
                yield from self._measure(self._stage == _SURE, True)

    def close(self, room: int) -> Steps[str]:
        """Measure the Jacobian here in at most `room` evaluations. Converge if little is left."""
        dimension, last = self.terrain.box.dimension, self.measurement
        is_central = room >= 2 * dimension + 2
        if room >= dimension and not (last and self.is_fresh and last.is_central >= is_central):
            yield from self._measure(is_central, is_central)
        if self.is_fresh and (planned := self._plan(FIRST_RADIUS)):
            step, least = planned[1], _NEAR_ENOUGH * self.cost / self.terrain.size + self._blur
            if step.promise <= least or step.length < _SHORT[_FAR]:
                return Stop.CONVERGED
        return Limit.BUDGET

    def _enter(self, stage: int) -> None:
        self._stage, self._stage_cost, self._idle, self._idle_gain = stage, self.cost, 0, 0.0

    def _is_spent(self, step: Step) -> bool:
        """Say whether this stage has no more to gain."""
        if self._idle > _IDLE_STEPS + _IDLE_EACH * len(step.point):
            return True
        least, shortest = _SPENT[self._stage] * self.cost + _LOST * self._blur, _SHORT[self._stage]
        if step.is_at_edge:  # On a plateau a tiny promise is the only lead.
            least = _ROUNDING * self.cost + _LOST * self._blur * self._trust.has_shrunk
            shortest = _SHORT[_SURE]
        return not step.promise > least or step.length < shortest

    def _is_beaten(self, step: Step) -> bool:
        if self._limited.has_constraints:
            return self._stage == _SURE
        is_known = self.is_closing or (self.is_fresh and not step.is_at_edge)
        is_done = is_known and step.promise < _NEARLY_DONE * self.cost
        return is_done and self.cost - step.promise > (1 - _WORTH_WINNING) * self.rival

    def _end(self, stepping: Stepping, step: Step) -> Steps[str]:
        if self._measuring.is_rough and step.promise > 0:  # The model knows more than costs show.
            yield step.point[None]
        if not self._limited.holds(self.model.values[self.terrain.size :]):
            return Stop.STALLED
        if self.is_exact or not (step.is_at_edge or self._idle):
            return Stop.CONVERGED
        is_steep = stepping.step(_SMALL_RADIUS).promise > _STEEP * self.cost + self._blur
        return Stop.STALLED if is_steep else Stop.CONVERGED

    def _measure(self, is_central: bool, gauges: bool) -> Steps[None]:
        model, measuring, terrain = self.model, self._measuring, self.terrain
        point, values, dimension = model.centre, model.values, terrain.box.dimension
        # The second side is free if it fits in the same number of rounds.
        is_central |= math.ceil(2 * dimension / terrain.width) == math.ceil(
            dimension / terrain.width
        )
        known = self._slopes[:, None] * self._axes if self.measurement else None
        was_rough = measuring.is_rough
        taken = yield from measuring.measure(point, values, known, is_central, gauges)
        self.measurement, self._is_gauged = taken, gauges or measuring.is_rough
        self._limited.errors = np.abs(measuring.errors[terrain.size :])
        is_new = known is None or measuring.is_rough != was_rough
        # Far points could bias the last digits, and probes that an error drowned would mislead.
        if is_new or self._stage == _SURE:
            model.forget()
        for probe, rise in taken.rises():
            model.add(point + probe, values + rise)
        if is_new:
            self._slopes, self._axes = taken.shape(terrain)
        self._trust.restore(anew=is_new)
        self._drift, self._poor, self._poor_when_fresh = 0.0, 0, 0
        self._blur = measuring.blur(values, self.cost)

    def _fitted(self, is_bent: bool) -> Fitted:
        terrain, model = self.terrain, self.model
        chart = terrain.scales.chart(model.centre, is_bent and not terrain.region)
        misfit, error = math.sqrt(self.cost), self._measuring.error
        return model.fit(chart, self._slopes, self._axes, misfit, error)

    def _plan(self, radius: float) -> tuple[Stepping, Step] | None:
        """Fit the model, and find a step. Return None if it has no slope, or has broken down."""
        try:
            fitted = self._fitted(self._evidence <= _FOR_STRAIGHT)
            stepping = Stepping(self.terrain, self.model, fitted, self._limited, self.is_closing)
            step = stepping.step(radius)
        except np.linalg.LinAlgError:
            return None
        self._slopes, self._axes = stepping.slopes, stepping.axes
        return (stepping, step) if math.isfinite(sum(step.point.tolist())) else None

    def _try(self, stepping: Stepping, step: Step) -> Steps[None]:
        """Evaluate the step, learn from it, and move if it gains."""
        model, terrain, size, blur = self.model, self.terrain, self.terrain.size, self._blur
        others: Seen = []
        if terrain.width > 1:
            step, values, others = yield from self._try_widely(stepping, step)
        else:
            values = (yield step.point[None])[0]
        cost = terrain.loss.total(values[:size])
        gain = self.cost - cost
        if self._limited.has_constraints:
            gain = self._merit(model.values) - self._merit(values)
        kept, miss, was_fresh = -1.0, math.inf, self.is_fresh or self._is_probed
        if math.isfinite(gain):
            miss = model.miss(stepping.fitted, step.point, values)
            self._compare_charts(step.point, values, miss)
            kept = (gain + blur) / max(step.promise + blur, 1e-300)
            # The centre's own cost may be lucky, so the residuals decide where they can.
            if miss < _FORETOLD * self._measuring.error and gain > -2 * _FORETOLD * blur:
                kept = 1.0
            if kept > 0:
                model.move(step.point, values)
                self.cost, self._drift = cost, self._drift + step.length
                self._idle_gain += gain
                self._is_probed = len(others) >= len(step.point) + len(self._multiples)
                self._blur = blur and self._measuring.blur(values, cost)
            else:
                model.add(step.point, values)
            for point, row in others:
                model.add(point, row)
        self._steps, self._idle = self._steps + 1, self._idle + 1
        if self._idle_gain > _IDLE[self._stage] * self.cost + 2 * blur:
            self._idle, self._idle_gain = 0, 0.0
        is_straight = self._evidence > _FOR_STRAIGHT or terrain.region
        self._trust.heed(step, kept, miss, terrain.scales.units, bool(is_straight))
        self._poor += self._trust.has_shrunk and not was_fresh
        self._poor_when_fresh = (self._poor_when_fresh + 1) * (self._trust.has_shrunk and was_fresh)

    def _merit(self, values: FloatArray) -> float:
        size = self.terrain.size
        return self._limited.merit(self.terrain.loss.total(values[:size]), values[size:])

    def _compare_charts(self, point: FloatArray, values: FloatArray, miss: float) -> None:
        """Weigh which chart foretold a step better. A linear model is exact on the straight one."""
        is_bent = self._evidence <= _FOR_STRAIGHT
        if self._steps < _COMPARED or not is_bent:
            other = self.model.miss(self._fitted(not is_bent), point, values)
            news = (
                math.log(miss + 1e-300) - math.log(other + 1e-300)
                if other < math.inf
                else -math.inf
            )
            news = min(max(news if is_bent else -news, -_MOST_EVIDENCE), _MOST_EVIDENCE)
            self._evidence = _EVIDENCE_MEMORY * self._evidence + news

    def _try_widely(self, stepping: Stepping, step: Step) -> Steps[tuple[Step, FloatArray, Seen]]:
        """Fill the workers with other lengths, and with probes for the Jacobian at their ends.

        Returns the best step, its values, and all else that is worth remembering.
        """
        terrain, dimension = self.terrain, len(step.point)
        steps = [step, *(stepping.stretched(step, multiple) for multiple in self._multiples)]
        ends = np.array([each.point for each in steps])
        spare = np.arange(min(terrain.width - len(steps), dimension * len(steps)))
        owners, axes = spare // dimension, (spare + self._steps * len(spare)) % dimension
        probes = self._measuring.length * terrain.scales.chart(step.point).scales
        probes = np.where(step.point + probes > terrain.box.high, -probes, probes)
        points = np.vstack([ends, terrain.allowed(ends[owners] + np.diag(probes)[axes])])
        rows = yield points
        best = lowest(np.array([self._merit(row) for row in rows[: len(steps)]]))
        is_useful = np.append(np.arange(len(steps)) != best, owners == best) & ~np.isnan(rows[:, 0])
        return steps[best], rows[best], list(zip(points[is_useful], rows[is_useful], strict=True))
