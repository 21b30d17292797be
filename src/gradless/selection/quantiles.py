"""Comparing designs by a quantile, with no assumption about their distributions.

A design's q-quantile is above a rival's just if, at some threshold, under a share q of its values
and at least q of the rival's lie at or below it. So a gap is scored by counting values on each
side of a threshold, at the threshold where the counts say the least. Designs whose quantiles are
equal, as whole numbers often are, can be shown to be no worse than each other.
"""

import math

import numpy as np

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.jit import compiled, inlined
from gradless.selection.allocation import boundary
from gradless.selection.doubts import Doubts, binomial_score, deviance
from gradless.selection.record import Record

# Counts are too lumpy to be trusted when they put all of a doubt on one side.
_LEAST_PART = 0.2
# Keeps a product such as 0.95 × 100 from rounding past a whole number.
_ROUNDING = 1e-9


class Samples:
    """Each design's costs in order of size, for their quantile at `level`."""

    def __init__(self, record: Record, level: float) -> None:
        self._record, self._level = record, level
        keys, values = record.rows
        self._starts = np.append(0, record.counts.cumsum())
        self._sorted = _group(keys, values, values.argsort(), self._starts)
        self._by_stream = _group(keys, values, np.arange(len(values)), self._starts)
        # After a failure, a design's n-th value is no longer that of the n-th stream.
        self._whole = record.has_value & (record.failures == 0) & record.paired

    def quantiles(self, from_above: bool = False) -> FloatArray:
        """Return the sample quantiles. Where one falls between two values, `from_above` picks."""
        return self._ranked(self._ranks(self._record.counts, from_above))

    def _ranks(self, counts: IntArray, from_above: bool = False) -> IntArray:
        place = self._level * counts
        ranks = np.floor(place + _ROUNDING) + 1 if from_above else np.ceil(place - _ROUNDING)
        return ranks.clip(1, counts).astype(np.int64)

    def intervals(self, confidence: float) -> FloatArray:
        """Return the two values of each design that hold its quantile, by the binomial law."""
        from scipy.special import bdtrik

        counts, places = np.unique(self._record.counts, return_inverse=True)
        tails = np.array([[1 - confidence], [1 + confidence]]) / 2
        low, high = np.ceil(bdtrik(tails, np.maximum(counts, 1), self._level))
        return np.column_stack([self._ranked(low[places]), self._ranked(high[places] + 1)])

    def _ranked(self, ranks: FloatArray | IntArray) -> FloatArray:
        """Return each design's value of this rank from 1, which is infinite beyond either end."""
        record, ranks = self._record, ranks.astype(np.int64)
        found = np.where(ranks < 1, -np.inf, np.inf)
        within = (ranks >= 1) & (ranks <= record.counts)
        found[within] = self._sorted[(self._starts[:-1] + ranks - 1)[within]]
        return np.where(record.has_value, found, np.nan)

    def places(self) -> FloatArray:
        """Return each design's place in the order of merit, infinite if it has no value."""
        counts, estimates = self._record.counts, self.quantiles()
        if self._whole.any():
            estimates -= self._luck()
        places = np.empty(len(counts))
        places[np.lexsort((-counts, estimates))] = np.arange(len(counts))
        return np.where(self._record.has_value, places, np.inf)

    def _luck(self) -> FloatArray:
        """Return what each quantile owes to its streams, as the most replicated design shows."""
        counts = self._record.counts * self._whole
        anchor = counts.argmax()
        values = self._by_stream[self._starts[anchor] :]
        sizes, places = np.unique(np.maximum(counts, 1), return_inverse=True)
        ranks = self._ranks(sizes) - 1
        seen = np.array([np.partition(values[:n], k)[k] for n, k in zip(sizes, ranks, strict=True)])
        return _slopes(self._by_stream, self._starts, counts, anchor) * (seen - seen[-1])[places]

    def doubts(self, places: FloatArray, top: int, tolerance: float) -> Doubts:
        """Score the `top` designs by these `places` against all the others that have a value."""
        record, (leader, first_out) = self._record, boundary(places, top)
        chosen = places <= places[leader]
        scores, own = _score_all(
            self._sorted, self._by_stream, self._starts, self._whole, record.has_value, chosen,
            leader, first_out if np.inf > places[first_out] > places[leader] else -1,
            self._level, tolerance,
        )  # fmt: skip
        return Doubts(leader, chosen, scores, own, np.zeros_like(chosen))


@compiled
def _group(keys: IntArray, values: FloatArray, order: IntArray, starts: IntArray) -> FloatArray:
    """Return the values by design, and then in this `order`."""
    grouped, ends = np.empty(starts[-1]), starts.copy()
    for row in order:
        if np.isfinite(values[row]):
            grouped[ends[keys[row, 0]]] = values[row]
            ends[keys[row, 0]] += 1
    return grouped


@compiled
def _slopes(values: FloatArray, starts: IntArray, counts: IntArray, anchor: int) -> FloatArray:
    """Return each design's slope on the anchor, times their correlation: tails agree less."""
    slopes = np.zeros(len(counts))
    for i, count in enumerate(counts):
        x_mean = y_mean = xx = xy = yy = 0.0
        for n in range(count):
            dx, dy = values[starts[anchor] + n] - x_mean, values[starts[i] + n] - y_mean
            x_mean, y_mean, weight = x_mean + dx / (n + 1), y_mean + dy / (n + 1), n / (n + 1)
            xx, xy, yy = xx + weight * dx * dx, xy + weight * dx * dy, yy + weight * dy * dy
        if xy > 0:
            slopes[i] = xy / xx * (xy / math.sqrt(xx) / math.sqrt(yy))
    return slopes


@compiled
def _score_all(
    values: FloatArray,
    by_stream: FloatArray,
    starts: IntArray,
    whole: BoolArray,
    has_value: BoolArray,
    chosen: BoolArray,
    leader: int,
    first_out: int,
    level: float,
    tolerance: float,
) -> tuple[FloatArray, FloatArray]:
    scores, own = np.full(len(chosen), np.inf), np.ones(len(chosen))
    for i in range(len(chosen)):
        better, worse = (i, first_out) if chosen[i] else (leader, i)
        if has_value[i] and i != leader and worse >= 0:
            one, other = (
                slice(starts[better], starts[better + 1]), slice(starts[worse], starts[worse + 1])
            )  # fmt: skip
            common = min(len(values[one]), len(values[other])) * (whole[better] and whole[worse])
            scores[i], part = _score_pair(
                values[one], values[other], by_stream[one][:common], by_stream[other][:common],
                level, tolerance,
            )  # fmt: skip
            own[i] = min(max(1 - part if chosen[i] else part, _LEAST_PART), 1 - _LEAST_PART)
    return scores, own


@compiled
def _score_pair(
    better: FloatArray,
    worse: FloatArray,
    better_streams: FloatArray,
    worse_streams: FloatArray,
    level: float,
    tolerance: float,
) -> tuple[float, float]:
    """Return the score that `better` is no worse than `worse`, and the part that is the latter's.

    Both are sorted. The other two arrays hold their values on the streams that they share.
    """
    # Between two values of `worse`, a higher threshold only adds to the score.
    thresholds = worse + tolerance
    entering = np.zeros((len(worse) + 1, 3), np.int64)
    for stream in range(len(better_streams)):
        one = _count_below(thresholds, better_streams[stream], False)
        other = _count_below(worse, worse_streams[stream], False)
        entering[one, 0] += 1
        entering[other, 1] += 1
        entering[max(one, other), 2] += 1
    least, part = binomial_score(0, len(worse), level), 1.0
    below_better = below_worse = below_both = 0
    for rank in range(len(worse)):
        below_better += entering[rank, 0]
        below_worse += entering[rank, 1]
        below_both += entering[rank, 2]
        if rank + 1 < len(worse) and worse[rank + 1] == worse[rank]:
            continue
        one_side = _count_below(better, thresholds[rank], True), len(better), below_better
        other_side = rank + 1, len(worse), below_worse
        score, its_part = _score_counts(
            one_side, other_side, below_both, len(better_streams), level
        )
        if score < least:
            least, part = score, its_part
    return least, part


@inlined
def _count_below(ordered: FloatArray, value: float, or_equal: bool) -> int:
    """As `np.searchsorted`, which takes Numba far longer to compile."""
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        if ordered[middle] < value or (or_equal and ordered[middle] == value):
            low = middle + 1
        else:
            high = middle
    return low


Side = tuple[int, int, int]  # values below a threshold, all values, and shared ones below it


@inlined
def _score_counts(
    better: Side, worse: Side, both: int, shared: int, level: float
) -> tuple[float, float]:
    """Score the counts against shares of at most `level` for `better`, and at least for `worse`."""
    share_better, share_worse = better[0] / better[1], worse[0] / worse[1]
    off_better = binomial_score(better[0], better[1], level)
    off_worse = binomial_score(worse[0], worse[1], level)
    of_better, of_worse = off_better * (share_better > level), off_worse * (share_worse < level)
    part = of_worse / (of_better + of_worse) if of_better + of_worse > 0 else 0.5
    if not shared:
        return of_better + of_worse, part
    # On shared streams, to move one share is to drag the other. It may be enough to move one.
    score = np.inf
    if _dragged(worse, better[2], both, shared, min(share_better, level), 1.0) >= level:
        score = of_better
    if _dragged(better, worse[2], both, shared, max(share_worse, level), 0.0) <= level:
        score = min(score, of_worse)
    if score < np.inf:
        return score, part
    # Otherwise both are at `level`. The table of the shared streams adds to what the margins say.
    margins = binomial_score(better[2], shared, level) + binomial_score(worse[2], shared, level)
    table = _score_table(both, better[2] - both, worse[2] - both, shared, level)
    return max(off_better + off_worse + table - margins, 0.0), part


@inlined
def _dragged(side: Side, others: int, both: int, shared: int, moved: float, blind: float) -> float:
    """Return the share of `side` below the threshold, if the other design's were `moved`.

    What follows from an outcome that the other has never had is taken to be `blind`.
    """
    if_below = both / others if others else blind
    if_above = (side[2] - both) / (shared - others) if others < shared else blind
    return (shared * (moved * if_below + (1 - moved) * if_above) + side[0] - side[2]) / side[1]


@inlined
def _score_table(both: int, first: int, second: int, total: int, level: float) -> float:
    """Score a 2 × 2 table against the likeliest one whose two margins are `level`."""
    apart, neither = first + second, total - both - first - second
    # The chance of each cell off the diagonal is the lesser root of a quadratic.
    middle, product = apart + both * (1 - level) + neither * level, apart * level * (1 - level)
    cell = total * 2 * product / (middle + math.sqrt(max(middle * middle - 4 * total * product, 0)))
    return (
        deviance(both, total * level - cell)
        + deviance(neither, total * (1 - level) - cell)
        + deviance(first, cell)
        + deviance(second, cell)
    )
