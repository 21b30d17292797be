"""One descent of a fit: Gauss-Newton steps on a model that learns from each of them."""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.result import Limit
from gradless.core.search import Steps, Stop
from gradless.optimizers.fitting.charts import ChartChoice
from gradless.optimizers.fitting.limited import Limited
from gradless.optimizers.fitting.measurement import Measurement
from gradless.optimizers.fitting.measuring import Measuring
from gradless.optimizers.fitting.model import Fitted, Model
from gradless.optimizers.fitting.stages import SHORT, Stages
from gradless.optimizers.fitting.stepping import Step, Stepping
from gradless.optimizers.fitting.terrain import Terrain
from gradless.optimizers.fitting.trust import TrustRegion
from gradless.optimizers.fitting.trying import Tried, Trying

# The Jacobian is measured again after this many poor steps, or this many in a row on a fresh one.
_POOR_STEPS, _POOR_WHEN_FRESH = 12, 2
# A measurement stays fresh within this distance, or above an error that of its longest probe.
_FRESH = 1e-3
# A fit is exact with residuals of this share of the steepest slope, or this many of their error.
_EXACT_FIT, _WITHIN_ERROR = 1e-13, 2
# A promise is lost at this share of what errors can hide, or of one mean squared residual.
_LOST = 0.3
# The model has foretold a step if it missed by less than this many errors.
_FORETOLD = 2.5
# It has stalled if a step of this radius would still gain this share of the cost. Above an error,
# the share is beyond what slopes of pure noise would promise.
_STEEP, _STEEP_IF_ROUGH = (1e-4, 1e-7), (0.1, 0.05)
# It gives up when it promises less than this share of its cost, and cannot gain this over a rival.
_NEARLY_DONE, _WORTH_WINNING = 1e-2, 1e-4
# One that is broken off has converged if it promises this share of a mean squared residual, as
# the step is then about a tenth of a standard error.
_NEAR_ENOUGH = 1e-2
# The most steps that only mend the constraints.
_MENDS = 12
# The points that are remembered: two for each parameter, one more for up to this many, and these.
_MOST_EXTRA, _SPARE = 50, 3


class GaussNewton:
    """Descends from a point whose `values` are known. `run` yields points, and gets their values.

    Attributes
    ----------
    rival : float
        The cost to beat. It stops as stalled once it plainly cannot.
    blur : float
        How much of a change in the cost the errors can hide.
    measurement : Measurement or None
        The last differences that it took.
    """

    def __init__(
        self, terrain: Terrain, point: FloatArray, values: FloatArray, is_noisy: bool
    ) -> None:
        self.terrain, self._is_noisy, dimension = terrain, is_noisy, len(point)
        self.cost, self.rival, self.blur = terrain.cost(values), math.inf, 0.0
        self.measurement: Measurement | None = None
        self._limited = Limited(terrain, len(values) - terrain.size)
        self._measuring, self._try = Measuring(terrain, len(values)), Trying(terrain, self._limited)
        self._trust, self._stages = TrustRegion(dimension), Stages(dimension, self.cost)
        self._charts = ChartChoice(may_bend=not terrain.region)
        capacity = 2 * dimension + min(dimension, _MOST_EXTRA) + _SPARE + self._try.most
        self.model = Model(point, values, terrain.size, capacity)
        # The singular values and vectors of the last Jacobian, and the last step's promise.
        self._slopes, self._axes, self._promise = np.zeros(1), np.zeros(1), math.inf
        # Since it measured: how far it has moved, and its poor steps on stale and on fresh slopes.
        self._drift, self._poor, self._poor_when_fresh = math.inf, 0, 0
        # Whether it sampled the error then, and whether spare workers have probed where it is now.
        self._is_gauged = self._is_probed = False

    @property
    def is_fresh(self) -> bool:
        """Whether the last measurement still holds here."""
        return self._drift <= (self._measuring.length if self._measuring.is_rough else _FRESH)

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are down to their rounding, or to their error."""
        least = max(_EXACT_FIT * self._slopes[0], _WITHIN_ERROR * self._measuring.error)
        return bool(self.terrain.norm(self.model.values) <= least)

    def run(self) -> Steps[str]:
        stages = self._stages
        yield from self._measure(False, self._is_noisy)
        while True:
            if not (planned := self._plan(self._trust.radius)):
                if not self._drift:
                    return Stop.STALLED if self._slopes[0] else Stop.FLAT
                self.model.forget()
                yield from self._measure(False, True)
                continue
            stepping, step = planned
            self._promise = step.promise
            if self.rival < math.inf and self._is_beaten(step):
                return Stop.STALLED
            if not stages.is_spent(step, self.cost, self._lost(), self._trust.has_shrunk):
                tried = yield from self._try(
                    stepping, step, self.model.values, self._measuring.length
                )
                self._learn(stepping.fitted, tried)
                if self._is_misled(tried.step):
                    yield from self._measure(stages.is_sure, True)
            elif stages.is_sure and self.is_fresh:
                here = self.model.centre, self.model.values, self._slopes, self._axes
                if not self.is_exact and (yield from self._measuring.look_wider(*here)):
                    stages = self._stages = Stages(len(step.point), self.cost)
                    yield from self._measure(True, False)
                    continue
                return (yield from self._end(stepping, step))
            else:
                stages.advance(self.cost)
                if stages.is_sure or not (self.is_fresh or self._is_probed):
                    yield from self._measure(stages.is_sure, stages.is_sure)

    def close(self, room: int) -> Steps[str]:
        """Measure the Jacobian here in at most `room` evaluations. Converge if little is left."""
        dimension, last = self.terrain.box.dimension, self.measurement
        is_central = room >= 2 * dimension + 2
        # One measurement alone may be spoiled by an error that is not yet known.
        was_near = self._stages.is_closing or self._promise < _NEARLY_DONE * self.cost
        if room >= dimension and not (last and self.is_fresh and last.is_central >= is_central):
            yield from self._measure(is_central, is_central)
        if was_near and self.is_fresh and (planned := self._plan(self._trust.first)):
            step, least = planned[1], _NEAR_ENOUGH * self.cost / self.terrain.size + self.blur
            is_exact = step.length < SHORT[0] and step.promise > (1 - _NEARLY_DONE) * self.cost
            is_near = (step.promise <= least or is_exact) and not step.is_at_edge
            if is_near and (yield from self._mend(planned[0])):
                return Stop.CONVERGED
        return Limit.BUDGET

    def _fitted(self, is_bent: bool) -> Fitted:
        terrain, model = self.terrain, self.model
        chart, misfit = terrain.scales.chart(model.centre, is_bent), terrain.norm(model.values)
        return model.fit(chart, self._slopes, self._axes, misfit, self._measuring.error)

    def _plan(self, radius: float) -> tuple[Stepping, Step] | None:
        """Fit the model, and find a step. Return None if it has no slope, or has broken down."""
        fitted, is_near = self._fitted(self._charts.is_bent), self._stages.is_closing
        try:
            stepping = Stepping(self.terrain, self.model, fitted, self._limited, is_near)
            step = stepping.step(radius)
        except np.linalg.LinAlgError:
            return None
        self._slopes, self._axes = stepping.slopes, stepping.axes
        return (stepping, step) if math.isfinite(sum(step.point.tolist())) else None

    def _learn(self, fitted: Fitted, tried: Tried) -> None:
        """Add a step to the model, move if it gains, and judge how far the model holds."""
        (step, values, others, is_probed), model, blur = tried, self.model, self.blur
        cost, was_fresh = self.terrain.cost(values), self.is_fresh or self._is_probed
        gain, kept, miss = self.cost - cost, -1.0, math.inf
        if self._limited.has_constraints:
            gain = self._limited.merit(model.values) - self._limited.merit(values)
        if math.isfinite(gain):
            miss = model.miss(fitted, step.point, values)
            if self._charts.is_open:
                other = self._fitted(not self._charts.is_bent)
                self._charts.weigh(miss, model.miss(other, step.point, values))
            kept = (gain + blur) / max(step.promise + blur, 1e-300)
            # The centre's own cost may be lucky, so the residuals decide where they can.
            if miss < _FORETOLD * self._measuring.error and gain > -2 * _FORETOLD * blur:
                kept = 1.0
            if kept > 0:
                model.move(step.point, values)
                self.cost, self._drift, self._is_probed = cost, self._drift + step.length, is_probed
                self.blur = blur and self._measuring.blur(values)
            else:
                model.add(step.point, values)
            for point, row in others:
                model.add(point, row)
        self._stages.note(gain if kept > 0 else 0, self.cost, self.blur, self.is_fresh)
        self._trust.heed(step, kept, miss, self.terrain.scales.units, self._charts.is_bent)
        self._poor += self._trust.has_shrunk and not was_fresh
        self._poor_when_fresh = (self._poor_when_fresh + 1) * (self._trust.has_shrunk and was_fresh)

    def _lost(self) -> float:
        """Return a promise that errors may explain. With many residuals, that is below the blur."""
        if not self.blur:
            return 0
        size, error = self.terrain.size, self._measuring.error
        return min(
            _LOST * self.blur, (_LOST * self.cost + len(self._slopes) * error * error) / size
        )

    def _is_misled(self, step: Step) -> bool:
        """Say whether the slopes are likely to be stale, or spoiled by an error."""
        trust = self._trust
        if self._poor >= _POOR_STEPS or (trust.has_collapsed and not self.is_fresh):
            return True
        # No bend excuses a poor step that is shorter than the probes.
        is_short = trust.has_shrunk and step.is_at_edge and step.length < self._measuring.length
        return (is_short or self._poor_when_fresh >= _POOR_WHEN_FRESH) and not self._is_gauged

    def _is_beaten(self, step: Step) -> bool:
        if self._limited.has_constraints:
            return self._stages.is_sure
        is_known = self._stages.is_closing or (self.is_fresh and not step.is_at_edge)
        is_done = is_known and step.promise < _NEARLY_DONE * self.cost
        return is_done and self.cost - step.promise > (1 - _WORTH_WINNING) * self.rival

    def _measure(self, is_central: bool, gauges: bool) -> Steps[None]:
        model, measuring, terrain = self.model, self._measuring, self.terrain
        point, values, rounds = model.centre, model.values, terrain.box.dimension / terrain.width
        # The second side is free if it fits in the same number of rounds.
        is_central |= math.ceil(2 * rounds) == math.ceil(rounds)
        known = self._slopes[:, None] * self._axes if self.measurement else None
        was_rough = measuring.is_rough
        taken = yield from measuring.measure(point, values, known, is_central, gauges)
        is_new = known is None or measuring.is_rough != was_rough
        # Far points could bias the last digits, and probes that an error drowned would mislead.
        if is_new or self._stages.is_sure:
            model.forget()
            self._try.late.clear()
        for probe, rise in taken.rises():
            model.add(point + probe, values + rise)
        if is_new:
            self._slopes, self._axes = taken.shape(terrain)
        self._trust.restore(anew=is_new)
        self._limited.errors = np.abs(measuring.errors[terrain.size :])
        self.measurement, self._is_gauged = taken, gauges or measuring.is_rough
        self._drift, self._poor, self._poor_when_fresh = 0.0, 0, 0
        self.blur = measuring.blur(values)

    def _end(self, stepping: Stepping, step: Step) -> Steps[str]:
        radius, share = _STEEP_IF_ROUGH if self._measuring.is_rough else _STEEP
        share += self._measuring.is_rough * len(step.point) / self.terrain.size
        is_stuck = (step.is_at_edge or self._stages.is_idle) and not self.is_exact
        is_stuck = is_stuck and stepping.step(radius).promise > share * self.cost + self.blur
        if self._measuring.is_rough and step.promise > 0:  # The model knows more than costs show.
            yield step.point[None]
        holds = yield from self._mend(stepping)
        return Stop.CONVERGED if holds and not is_stuck else Stop.STALLED

    def _mend(self, stepping: Stepping) -> Steps[bool]:
        """Take steps on the constraints alone, which the cost cannot stop. Say if they hold."""
        model = self.model
        for _ in range(_MENDS):
            if self._limited.holds(model.values):
                return True
            point = self._limited.mended(model.centre, model.values, stepping.fitted.chart)
            if math.isfinite((values := (yield point[None])[0])[0]):
                model.move(point, values)
                self.cost = self.terrain.cost(values)
        return False
