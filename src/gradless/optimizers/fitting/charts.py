"""The coordinates in which a fit takes its steps, and how their scales are learned."""

import math
from typing import NamedTuple

import numpy as np

from gradless.arrays import BoolArray, FloatArray
from gradless.core.box import Box
from gradless.jit import in_place, inlined

# A parameter moves by ratios down to this share of its start, and by amounts from there to zero.
_KNEE = 0.05
# Bounds with first steps this long are a guard against nonsense, and no hint of a zero's scale.
_GUARD = 1e4
# A start below this may only be a zero with a rounding error.
_TINY = 1e-6
# On a straight chart, a unit step is at least this share of the start.
_LEAST_STRAIGHT = 0.3
# A unit step changes the residuals by at most this many times a usual change.
_STIFFEST = 3
# A unit step is at least this share of the value, so that float64 can take a small part of it.
_LEAST_UNIT = 1e-9
# On a log scale, a unit step is a factor of e.
_DECADES_A_UNIT = 1 / math.log(10)
# Evidence for the straight chart is a log ratio of misses. It fades by this factor a step, wins
# above this, and grows by this at most. The bent chart is put to that test for this many steps.
_EVIDENCE_MEMORY, _FOR_STRAIGHT, _MOST_EVIDENCE, _COMPARED = 0.6, 0.7, 2, 6
# A restart lies this many units from the first start in each parameter, by turns.
_SPREADS = 1.2, 0.6, 2.4


@inlined
def offset_of(value: float, centre: float, knee: float, scale: float) -> float:
    """Return `value` on a chart: in proportion to asinh(value / knee), from the centre."""
    if knee == math.inf or value == centre:
        return (value - centre) / scale
    here, there = math.hypot(centre, knee), math.hypot(value, knee)
    if value * centre > 0:  # This form keeps the digits of a short offset.
        turn = (value - centre) * ((value + centre) / (value * here + centre * there))
    else:
        turn = (value * here - centre * there) / knee / knee
    return math.asinh(turn) * here / scale


@in_place
def _inward(point: FloatArray, chart: FloatArray, offsets: FloatArray) -> None:
    for k in range(len(point)):
        offsets[k] = point[k]
        if math.isfinite(point[k]):
            offsets[k] = offset_of(point[k], chart[0, k], chart[1, k], chart[2, k])


@inlined
def place(offsets: FloatArray, chart: FloatArray, point: FloatArray) -> None:
    """Fill `point` with what lies at these offsets on a chart."""
    for k in range(len(point)):
        centre, knee, move = chart[0, k], chart[1, k], chart[2, k] * offsets[k]
        if knee < math.inf:
            here = math.hypot(centre, knee)
            half = math.sinh(move / here / 2)
            move = here * math.sinh(move / here) + 2 * centre * half * half
        point[k] = centre + move


@in_place
def _outward(offsets: FloatArray, chart: FloatArray, point: FloatArray) -> None:
    place(offsets, chart, point)


class Chart(NamedTuple):
    """Offsets from a centre, in which a step of 1 is a large change of any parameter.

    The rows of `table` are the centre, the knees and the scales. Beyond its knee a parameter moves
    by ratios, which straightens the valleys of most fits. A scale is its change for a unit offset.
    """

    table: FloatArray

    @property
    def scales(self) -> FloatArray:
        return self.table[2]

    def inward(self, point: FloatArray) -> FloatArray:
        _inward(point, self.table, offsets := np.empty(len(point)))
        return offsets

    def outward(self, offsets: FloatArray) -> FloatArray:
        _outward(offsets, self.table, point := np.empty(len(offsets)))
        return point


@in_place
def _fill(centre: FloatArray, sizes: FloatArray, is_bent: bool, table: FloatArray) -> None:
    for k in range(len(centre)):
        knee, least, most, unit = sizes[0, k], sizes[1, k], sizes[2, k], sizes[3, k]
        scale = min(math.hypot(centre[k], knee if is_bent else least), most) * unit
        table[0, k], table[1, k] = centre[k], knee if is_bent else math.inf
        table[2, k] = max(scale, _LEAST_UNIT * abs(centre[k]))


class ChartChoice:
    """Follows the chart that foretells the steps better. A linear model is exact on the straight.

    While it `is_open`, it wants to hear of each step.
    """

    def __init__(self, may_bend: bool) -> None:
        self.is_bent = self.is_open = may_bend
        self._evidence, self._steps = 0.0, 0

    def weigh(self, miss: float, other: float) -> None:
        """Take by how much the present chart missed a step, and by how much the other would."""
        news = math.log(miss + 1e-300) - math.log(other + 1e-300) if other < math.inf else -math.inf
        news = min(max(news if self.is_bent else -news, -_MOST_EVIDENCE), _MOST_EVIDENCE)
        self._evidence, self._steps = _EVIDENCE_MEMORY * self._evidence + news, self._steps + 1
        self.is_bent = not self._evidence > _FOR_STRAIGHT * self.is_bent
        self.is_open = self._steps < _COMPARED or not self.is_bent


class Scales:
    """The size of each parameter: at first its start's, and then as the residuals respond.

    Attributes
    ----------
    sizes : array
        That of its start or, if that is zero, a guess.
    units : array
        The share of its size that is a unit step. It is small for the centre of a narrow peak.
    """

    def __init__(self, box: Box, start: FloatArray, is_log: BoolArray, sigma_given: bool) -> None:
        self._box, self._start, sizes = box, start, np.abs(start)
        guesses = np.where((box.sigma < _GUARD) | sigma_given, 2 * box.sigma, 1)
        knees = np.where(sizes > 0, _KNEE * sizes, guesses)
        most = (box.high - box.low) / 2
        if sigma_given:
            knees = np.maximum(knees, 2 * box.sigma - sizes)
            most = np.where(is_log | (4 * box.sigma < sizes), 2 * box.sigma, most)
        least = np.maximum(knees, _LEAST_STRAIGHT * sizes)
        self.sizes = np.maximum(knees, sizes)
        if any(is_log):
            knees[is_log] = least[is_log] = np.inf
            most[is_log] = np.minimum(most, np.inf if sigma_given else _DECADES_A_UNIT)[is_log]
            self.sizes[is_log] = _DECADES_A_UNIT
        self._sizes = np.array([knees, least, most, np.ones(len(knees))])
        self.units = self._sizes[3]

    def chart(self, centre: FloatArray, is_bent: bool = True) -> Chart:
        _fill(centre, self._sizes, is_bent, table := np.empty((3, len(centre))))
        return Chart(table)

    def heed(self, responses: FloatArray) -> None:
        """Take by how many of a usual change each parameter's unit step changes the residuals."""
        self.units[:] = np.fmin(self.units * _STIFFEST / responses, 1)

    def round_to_zero(self, is_faint: BoolArray) -> bool:
        """Take tiny starts of these parameters for zeros, as cos(π/2) is. Say if there was any."""
        axes = np.flatnonzero(is_faint & (self.sizes < _TINY) & (self._sizes[2] > _TINY)).tolist()
        for axis in axes:
            self.widen(axis, 1)
        return bool(axes)

    def widen(self, axis: int, size: float) -> None:
        """Hear that a parameter acts as one near zero does, until it is of this size."""
        self._sizes[:2, axis] = np.maximum(self._sizes[:2, axis], size)
        self.sizes[axis], self.units[axis] = max(self.sizes[axis], size), 1

    def scattered(self, turn: int, rng: np.random.Generator) -> FloatArray:
        """Return a point to start again from."""
        box, units = self._box, self.units.copy()
        self.units **= rng.random() < 0.5
        offsets = _SPREADS[turn % len(_SPREADS)] * rng.standard_normal(len(units))
        point = self.chart(self._start).outward(offsets)
        self.units[:] = units
        # Bounds may be where the answer is thought to lie, or only a guard against nonsense.
        anywhere = box.bounded & ((point < box.low) | (point > box.high) | bool(turn % 2))
        return box.clip(np.where(anywhere, box.random_point(rng), point))
