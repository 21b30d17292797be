"""What the replications so far say about each design's gap to the leader.

With common random numbers, each design is regressed on the most replicated one over the streams
that they share. A slope of 1 gives plain paired differences and a slope of 0 gives independent
means, so sharing the numbers helps as far as the designs move together, and costs little if they
do not.
"""

import math
from typing import NamedTuple

import numpy as np

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.jit import compiled
from gradless.selection.allocation import boundary
from gradless.selection.record import Record

# The slope common to all designs weighs as much as this many replications of one.
_SLOPE_PRIOR = 4.0
# However alike the variances look, the common one is worth at most these degrees of freedom.
_MOST_PRIOR_FREEDOM = 30.0


class Comparison(NamedTuple):
    """Estimates for every design. One that has no value, or is set aside, has an infinite mean.

    The `leader` is the last of the designs that would be chosen now. The variance of a design's
    gap to the other side has a part of its `own`, and a part `shared` through the leader.
    """

    leader: int
    means: FloatArray
    stderr: FloatArray
    gaps: FloatArray
    own: FloatArray
    shared: FloatArray
    freedom: FloatArray


def compare(record: Record, top: int) -> Comparison:
    leader, table = _compare(
        *record.rows,
        record.counts,
        record.means,
        record.squares,
        record.usable,
        record.paired,
        record.lumpy,
        top,
    )
    return Comparison(leader, table[0], table[1], table[2], table[3], table[4], table[5])


@compiled
def _compare(
    keys: IntArray,
    values: FloatArray,
    counts: IntArray,
    sample_means: FloatArray,
    sample_squares: FloatArray,
    usable: BoolArray,
    paired: bool,
    lumpy: bool,
    top: int,
) -> tuple[int, FloatArray]:
    size = len(counts)
    table = np.zeros((6, size))
    means, stderr, gaps, own, shared, freedom = (
        table[0], table[1], table[2], table[3], table[4], table[5]
    )  # fmt: skip
    squares, slopes, leverage = np.zeros(size), np.zeros(size), np.zeros(size)
    anchor = 0
    for i in range(size):
        means[i] = np.inf
        if usable[i] and counts[i] > 0:
            means[i], squares[i], freedom[i] = sample_means[i], sample_squares[i], counts[i] - 1
            leverage[i] = 1 / counts[i]
            if means[anchor] == np.inf or (-counts[i], means[i]) < (-counts[anchor], means[anchor]):
                anchor = i
    common = squares[anchor] / freedom[anchor] if paired and squares[anchor] > 0 else 0.0
    if common > 0:
        _regress(keys, values, counts, anchor, means, squares, freedom, slopes, leverage)
    leader, first_out = boundary(means, top)
    prior, prior_freedom = _typical_variance(squares, freedom)
    # Among lumpy outcomes a run of equal values proves little. A design as good as the leader
    # would vary as the leader does, and its next value could differ by the whole gap.
    lump = sample_squares[leader] / max(counts[leader] - 1, 1) if lumpy else 0.0
    anchor_error = common / max(counts[anchor], 1)
    for i in range(size):
        gaps[i] = means[i] - means[leader]
        if means[i] == np.inf:
            gaps[i], stderr[i] = np.inf, np.nan
            continue
        if gaps[i] < 0:
            gaps[i] = means[first_out] - means[i]
        stderr[i] = np.sqrt(leverage[i] * squares[i] / freedom[i] + slopes[i] ** 2 * anchor_error)
        if i == anchor and common > 0:
            stderr[i], freedom[i] = np.sqrt(anchor_error), counts[i] - 1
        else:
            surprise = lump + gaps[i] ** 2 if lumpy else 0.0
            total = max(squares[i] + prior_freedom * prior, surprise)
            own[i] = total / (freedom[i] + prior_freedom)
            # Shrinking a large variance would hide the outlier that may be all of the gap.
            own[i] = max(own[i], squares[i] / max(freedom[i], 1)) * leverage[i]
            if lumpy:
                # Its streams may have missed all the anchor's events, leaving the slope unknown.
                own[i] += _SLOPE_PRIOR * common * (leverage[i] - 1 / counts[i])
        freedom[i] += prior_freedom
    for i in range(size):
        shared[i] = own[leader] + (slopes[i] - slopes[leader]) ** 2 * anchor_error
        if i != leader and own[i] + shared[i] > 0:
            # Welch and Satterthwaite's degrees of freedom for the gap.
            part = own[i] / (own[i] + shared[i])
            freedom[i] = 1 / (part**2 / freedom[i] + (1 - part) ** 2 / freedom[leader])
    return leader, table


@compiled
def _regress(
    keys: IntArray,
    values: FloatArray,
    counts: IntArray,
    anchor: int,
    means: FloatArray,
    squares: FloatArray,
    freedom: FloatArray,
    slopes: FloatArray,
    leverage: FloatArray,
) -> None:
    """Take out of each mean and sum of squares the luck that shows in the anchor's values."""
    luck = np.zeros(keys[:, 1].max() + 1)
    for row in range(len(values)):
        if keys[row, 0] == anchor and np.isfinite(values[row]):
            luck[keys[row, 1]] = values[row] - means[anchor]
    sums = np.zeros((len(counts), 3))
    for row in range(len(values)):
        if np.isfinite(values[row]):
            i, x = keys[row, 0], luck[keys[row, 1]]
            sums[i, 0] += x
            sums[i, 1] += x * x
            sums[i, 2] += x * (values[row] - means[i])
    weight = pooled = 0.0
    for i in range(len(counts)):
        if i != anchor and means[i] < np.inf:
            sums[i, 1] = max(sums[i, 1] - sums[i, 0] ** 2 / counts[i], 0.0)
            weight += sums[i, 1]
            # Clipped, so that one wild design cannot set the slope of the others.
            pooled += min(max(sums[i, 2], -2 * sums[i, 1]), 2 * sums[i, 1])
    pooled = min(max(pooled / weight, 0.0), 1.0) if weight > 1e-9 * squares[anchor] else 1.0
    ridge = _SLOPE_PRIOR * squares[anchor] / freedom[anchor]
    for i in range(len(counts)):
        if i != anchor and means[i] < np.inf:
            offset, xx, xy = sums[i, 0] / counts[i], sums[i, 1], sums[i, 2]
            slopes[i] = slope = (xy + ridge * pooled) / (xx + ridge)
            if counts[i] < counts[anchor] or abs(offset) > 1e-9 * np.sqrt(ridge):
                means[i] -= slope * offset
            squares[i] = max(squares[i] - 2 * slope * xy + slope**2 * xx, 0.0)
            freedom[i] *= 1 - xx / (xx + ridge) / counts[i]
            leverage[i] += offset**2 / (xx + ridge)
    slopes[anchor], squares[anchor], freedom[anchor] = 1.0, 0.0, 0.0


@compiled
def _typical_variance(squares: FloatArray, freedom: FloatArray) -> tuple[float, float]:
    """Return the variance to shrink towards, and the degrees of freedom that it is worth.

    Both come from the moments of the log variances, as in Smyth (2004), with the more replicated
    designs weighing more. The more the variances differ, the less each is shrunk.
    """
    weight = first = second = chance = 0.0
    for i in range(len(squares)):
        if squares[i] > 0 and freedom[i] > 0:
            # Series in 2/ν for the mean and variance of log(χ²/ν).
            u = 2 / max(freedom[i], 1.0)
            log = math.log(squares[i] / freedom[i]) + u / 2 + u**2 / 14
            weight += freedom[i]
            first += freedom[i] * log
            second += freedom[i] * log**2
            chance += freedom[i] * (u + u**2 / 2 + u**3 / 8)
    if weight == 0:
        return 0.0, 1.0
    spread = max((second - chance) / weight - (first / weight) ** 2, 1e-3)
    worth = (1 + math.sqrt(1 + 2.4 * spread)) / spread
    return math.exp(first / weight), min(worth, _MOST_PRIOR_FREEDOM)


@compiled
def evidence(gap: float, variance: float, freedom: float) -> float:
    """Return the square of the normal score that is as unlikely as this Student's t."""
    if gap == 0:
        return 0.0
    # Wallace's (1959) approximation.
    return max(freedom - 0.5, freedom / 2) * math.log1p(gap * gap / (variance * freedom))
