"""One descent of a fit: Gauss-Newton steps on a model that learns from each of them."""

import contextlib
import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.search import Steps, Stop, lowest
from gradless.optimizers.fitting.measuring import Measurement, Measuring
from gradless.optimizers.fitting.model import Memory, Weights
from gradless.optimizers.fitting.stepping import Step, Stepping
from gradless.optimizers.fitting.terrain import Terrain

# The trust region's first radius, and the longest change of the parameters' sizes that it allows.
_FIRST_RADIUS, _LONGEST = 0.7, 1.4
# It grows after a step that keeps this share of its promise, and shrinks after one below this.
_GOOD, _POOR = 0.5, 0.1
_GROWTH, _SHRINKING = 1.6, 0.4
# If the model missed by less than this share, it grows by as much as that allows, up to this.
_EXACT, _MOST_GROWTH = 0.02, 30
# The Jacobian is measured again after this many poor steps, or this many on a fresh one.
_POOR_STEPS, _POOR_WHEN_FRESH = 8, 2
# A measurement stays fresh within this distance, or this share of its longest probe.
_FRESH, _FRESH_IF_ROUGH = 1e-3, 1.0
# The stages of a descent: far off, closing in, and sure of its slopes from central differences.
_FAR, _CLOSING, _SURE = range(3)
# Each ends with a promise of this share of the cost, or with a step this short,
_SPENT, _SHORT = (2e-4, 1e-6, 1e-11), (1e-4, 1e-6, 1e-10)
# or with this many steps, and this many a parameter, that gain less than this share in all.
_IDLE_STEPS, _IDLE_EACH, _IDLE = 8, 2, (1e-2, 1e-4, 1e-8)
# A share of the cost that is lost in rounding, and of the steepest slope that is an exact fit.
_ROUNDING, _EXACT_FIT = 1e-14, 1e-13
# A promise is lost in the error at this share of it.
_LOST = 0.3
# A descent is far off again once it has gained this share of the cost.
_LARGE_GAIN = 0.05
# It has stalled if a step of this radius would still gain this share of the cost.
_SMALL_RADIUS, _STEEP = 1e-4, 1e-7
# It gives up when it promises less than this share of its cost, and cannot gain this over a rival.
_NEARLY_DONE, _WORTH_WINNING = 1e-2, 1e-4
# Steps that only mend the constraints.
_MENDS = 5
# Evidence for a straight chart fades by this factor a step, and must exceed this log ratio.
_EVIDENCE_MEMORY, _FOR_STRAIGHT, _MOST_EVIDENCE = 0.6, 0.7, 2
# The charts are compared for this many steps.
_COMPARED = 6
# The points that are remembered: two for each parameter, one more for up to this many, and these.
_MOST_EXTRA, _SPARE = 50, 4
# Spare workers try these multiples of the step.
_MULTIPLES = 0.4, 2.0, 0.15, 4.0, 0.7, 1.4, 0.05, 8.0, 0.25, 0.015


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
        self, terrain: Terrain, point: FloatArray, values: FloatArray, is_noisy: bool = False
    ) -> None:
        self.terrain, dimension = terrain, len(point)
        capacity = 2 * dimension + min(dimension, _MOST_EXTRA) + _SPARE
        capacity += min(terrain.width - 1, dimension + len(_MULTIPLES))
        self._memory = Memory(point, values, terrain.size, capacity)
        self._measuring, self._is_noisy = Measuring(terrain, len(values)), is_noisy
        self.cost, self.rival = terrain.loss.total(values[: terrain.size]), math.inf
        self.measurement: Measurement | None = None
        self._stepping: Stepping | None = None
        self._radius = self._good_radius = _FIRST_RADIUS
        self._stage, self._stage_cost = _FAR, self.cost
        # How far it has moved since it measured, and whether spare workers have probed here.
        self._drift, self._is_probed = math.inf, False
        self._evidence, self._steps = -_FOR_STRAIGHT, 0
        bundles, rest = divmod(terrain.width, dimension + 1)
        self._multiples = _MULTIPLES[: bundles + rest - 1 if bundles else rest // 2]
        self._shape = np.ones(dimension), np.eye(dimension)

    @property
    def point(self) -> FloatArray:
        return self._memory.centre

    @property
    def values(self) -> FloatArray:
        return self._memory.values

    @property
    def is_fresh(self) -> bool:
        """Whether the last measurement still holds here."""
        return self._drift <= max(_FRESH, _FRESH_IF_ROUGH * self._measuring.length)

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are down to their rounding."""
        return bool(self.cost <= (_EXACT_FIT * self._shape[0][0]) ** 2 and self.measurement)

    def run(self) -> Steps[str]:
        yield from self._measure(False, self._is_noisy)
        mends = 0
        while True:
            if (stepping := self._model()) is None:
                if self._drift:
                    yield from self._measure(False, True)
                    continue
                return Stop.FLAT
            step, holds = stepping.step(self._radius), stepping.holds(self.values)
            if self._is_beaten(step):
                return Stop.STALLED
            if self._is_spent(step):
                if not holds and mends < _MENDS:
                    mends += 1
                elif self._stage == _SURE and self.is_fresh:
                    return (yield from self._end(stepping, step))
                else:
                    self._stage = min(self._stage + 1, _SURE)
                    self._stage_cost, self._idle = self.cost, 0
                    if self._stage == _SURE or not (self.is_fresh or self._is_probed):
                        yield from self._measure(self._stage == _SURE, self._stage == _SURE)
                    continue
            yield from self._try(stepping, step)
            if self.cost < (1 - _LARGE_GAIN) * self._stage_cost - self._blur and not self.is_fresh:
                self._stage = _FAR
            is_misled = self._poor_when_fresh >= _POOR_WHEN_FRESH and not self._is_gauged
            if is_misled or self._poor >= _POOR_STEPS:
                yield from self._measure(self._stage == _SURE, True)

    def close(self, room: int) -> Steps[bool]:
        """Measure the Jacobian here with at most `room` evaluations, and say if little is left."""
        central = 2 * len(self.point) + 2
        if not self.is_fresh and room >= len(self.point):
            yield from self._measure(room >= central, room >= central)
        if not self.is_fresh or (stepping := self._model()) is None:
            return False
        step = stepping.step(_FIRST_RADIUS)
        return step.promise <= _SPENT[_FAR] * self.cost + self._blur or step.length < _SHORT[_FAR]

    @property
    def _blur(self) -> float:
        """How much of a change in the cost the errors can hide."""
        if not (error := self._measuring.error):
            return 0.0
        size = self.terrain.size
        shared = abs(self.values[:size] @ self._measuring.errors[:size])
        return 2 * max(shared, error * math.sqrt(self.cost / size)) + error * error / math.sqrt(
            size
        )

    def _is_spent(self, step: Step) -> bool:
        """Say whether this stage has no more to gain."""
        if self._idle > _IDLE_STEPS + _IDLE_EACH * len(self.point) or self.is_exact:
            return True
        if step.is_at_edge:  # On a plateau a tiny promise is the only lead.
            return not step.promise > _ROUNDING * self.cost or step.length < _SHORT[_SURE]
        least = _SPENT[self._stage] * self.cost + _LOST * self._blur
        return not step.promise > least or step.length < _SHORT[self._stage]

    def _is_beaten(self, step: Step) -> bool:
        if self.rival == math.inf or self._stepping.limits:  # type: ignore[union-attr]
            return self.rival < math.inf and self._stage == _SURE
        is_known = self._stage > _FAR or (self.is_fresh and not step.is_at_edge)
        is_done = is_known and step.promise < _NEARLY_DONE * self.cost
        return is_done and self.cost - step.promise > (1 - _WORTH_WINNING) * self.rival

    def _end(self, stepping: Stepping, step: Step) -> Steps[str]:
        if self._measuring.is_rough and step.promise > 0:  # The model knows more than costs show.
            yield step.point[None]
        if not stepping.holds(self.values):
            return Stop.STALLED
        promise = stepping.step(_SMALL_RADIUS).promise
        is_steep = promise > _STEEP * self.cost + self._blur and step.is_at_edge
        return Stop.STALLED if is_steep and not self.is_exact else Stop.CONVERGED

    def _measure(self, is_central: bool, gauges: bool) -> Steps[None]:
        memory, dimension, width = self._memory, len(self.point), self.terrain.width
        # The second side is free if it fits in the same number of rounds.
        is_central |= math.ceil(2 * dimension / width) == math.ceil(dimension / width)
        slopes, axes = self._shape
        known = slopes[:, None] * axes if self.measurement else None
        was_rough = self._measuring.is_rough
        taken = yield from self._measuring.measure(
            self.point, self.values, known, is_central, gauges
        )
        self.measurement, self._is_gauged = taken, gauges
        # Far points could bias the last digits, and probes that an error drowned would mislead.
        if self._stage == _SURE or self._measuring.is_rough != was_rough:
            memory.forget()
        probes, first, second = taken.found.probes, taken.found.first, taken.found.second
        if is_central:
            is_even = ~np.isnan(second[:, 0])
            bends = np.where(is_even[:, None], second / 2, 0)
            probes = np.vstack([probes, -probes[is_even]])
            first = np.vstack([bends + first, (bends - first)[is_even]])
        memory.add_rises(self.point + probes, first)
        if known is None or self._measuring.is_rough != was_rough:
            scales = self.terrain.scales.chart(self.point).scales
            jacobian = taken.found.gradients(scales)[:, : self.terrain.size].T * scales
            padded = np.vstack([jacobian, np.zeros((max(0, dimension - len(jacobian)), dimension))])
            self._shape = np.linalg.svd(padded, full_matrices=False)[1:]
            self._good_radius = max(self._good_radius, _FIRST_RADIUS)
        self._radius = max(self._radius, self._good_radius / 2)
        self._drift, self._poor, self._poor_when_fresh = 0.0, 0, 0
        if known is None:
            self._idle, self._idle_cost = 0, self.cost

    def _weights(self, is_bent: bool) -> Weights:
        chart = self.terrain.scales.chart(self.point, is_bent and not self.terrain.region)
        misfit = math.sqrt(self.cost)
        return self._memory.weights(chart, *self._shape, misfit, self._measuring.error)

    def _model(self) -> Stepping | None:
        """Fit the model. Return None if it has no slope, or has broken down."""
        with contextlib.suppress(np.linalg.LinAlgError):
            errors = self._measuring.errors[self.terrain.size :]
            weights, last = self._weights(self._evidence <= 0), self._stepping
            found = Stepping(self.terrain, self._memory, weights, errors, last, self._stage > _FAR)
            if 0 < found.slopes[0] < math.inf:
                self._stepping, self._shape = found, (found.slopes, found.axes)
                return found
        return None

    def _try(self, stepping: Stepping, step: Step) -> Steps[None]:
        """Evaluate the step, learn from it, and move if it gains."""
        memory, size, blur = self._memory, self.terrain.size, self._blur
        if self.terrain.width > 1:
            step, values, others = yield from self._try_widely(stepping, step)
        else:
            values, others = (yield step.point[None])[0], []
        gain = stepping.merit(self.values) - stepping.merit(values)
        kept, miss, was_fresh = -1.0, math.inf, self.is_fresh or self._is_probed
        if math.isfinite(gain):
            kept = (gain + 2 * blur) / max(step.promise + 2 * blur, 1e-300)
            miss = self._miss(stepping.weights, step.offset, values)
            self._compare_charts(step.point, values, miss)
            if gain > -blur and kept > 0:
                memory.move(step.point, values)
                self.cost = self.terrain.loss.total(values[:size])
                self._drift += step.length
                self._poor_when_fresh = 0
                self._is_probed = len(others) >= len(step.point) + len(self._multiples)
            else:
                memory.add(step.point, values)
            for point, row in others:
                memory.add(point, row)
        self._steps, self._idle = self._steps + 1, self._idle + 1
        if abs(self._idle_cost - self.cost) > _IDLE[self._stage] * self.cost + 2 * blur:
            self._idle, self._idle_cost = 0, self.cost
        if not (self._poor or self._poor_when_fresh):
            self._good_radius = self._radius
        if kept > _GOOD:
            moves = step.offset * self.terrain.scales.units
            most = _LONGEST * step.length / math.sqrt(moves @ moves + 1e-300)
            exact = _EXACT * math.sqrt(max(step.promise, 0)) / (miss + 1e-300)
            grown = min(max(self._radius, _GROWTH * step.length), most)
            self._radius = max(grown, min(exact, _MOST_GROWTH) * step.length)
        elif kept < _POOR:
            self._radius = _SHRINKING * min(self._radius, step.length)
            self._poor += not was_fresh
            self._poor_when_fresh += was_fresh

    def _miss(self, weights: Weights, offset: FloatArray, values: FloatArray) -> float:
        missed = (values - self.values - weights.rise(offset) @ self._memory.rises)[
            : self.terrain.size
        ]
        return math.sqrt(missed @ missed)

    def _compare_charts(self, point: FloatArray, values: FloatArray, miss: float) -> None:
        """Weigh which chart foretold a step better. A linear model is exact on the straight one."""
        is_bent = self._evidence <= 0
        if self._steps < _COMPARED or not is_bent:
            with contextlib.suppress(np.linalg.LinAlgError):
                other = self._weights(not is_bent)
                ratio = (miss + 1e-300) / (
                    self._miss(other, other.chart.inward(point), values) + 1e-300
                )
                news = (
                    min(max(math.log(ratio), -_MOST_EVIDENCE), _MOST_EVIDENCE) if ratio > 0 else 0
                )
                kept = (self._evidence + _FOR_STRAIGHT) * _EVIDENCE_MEMORY
                self._evidence = kept - _FOR_STRAIGHT + (news if is_bent else -news)

    def _try_widely(
        self, stepping: Stepping, step: Step
    ) -> Steps[tuple[Step, FloatArray, list[tuple[FloatArray, FloatArray]]]]:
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
        best = lowest(np.array([stepping.merit(row) for row in rows[: len(steps)]]))
        is_useful = np.append(np.arange(len(steps)) != best, owners == best) & ~np.isnan(rows[:, 0])
        return steps[best], rows[best], list(zip(points[is_useful], rows[is_useful], strict=True))
