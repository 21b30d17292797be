"""Each design's mean of one output, and how far it can be trusted.

With common random numbers, each design is regressed on the most replicated one, the *anchor*, over
the streams that they share. A slope of 1 gives plain paired differences and a slope of 0 gives
independent means, so sharing the numbers helps as far as the designs move together, and costs
little if they do not.

A sample variance is least just when the sample has missed the tail that matters. So a gap of g may
be false in two ways: by the noise that shows, of variance V, or by a surprise of size B, beyond all
that n values have shown. A surprise that adds x to the mean is missed with probability exp(-nx/B).
The likeliest mix of the two gives a squared score of g²/V while gB/n ≤ V, and from there on
2gn/B - V(n/B)², which stays finite when the values are all equal.
"""

import math
from typing import NamedTuple

import numpy as np

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.jit import compiled, inlined, square

# The slope common to all designs weighs as much as this many replications of one.
_SLOPE_PRIOR = 4.0
# However alike the variances look, the common one is worth at most these degrees of freedom.
_MOST_PRIOR_FREEDOM = 30.0
# Streams that show under this share of the anchor's variance have missed what drives it.
_TELLING_SHARE = 0.25
# What a regression leaves is mere rounding if it is under this share of the sums of squares.
_ROUNDING = 1e-12
# A skew counts beyond this many of its standard errors, so that normal noise pays nothing for it.
_SKEW_ERRORS = 2.0
# Beyond any point, a power tail of index a has a mean of a / (a - 1) times that point. This is for
# an index of 1.5, about that of a lognormal with σ = 2 where a few hundred values end. Less lets
# such a tail decide the choice unseen, and more slows every choice among mildly skewed outputs.
TAIL_REACH = 3.0
# An event that was seen elsewhere is looked for down to this chance. Without a limit, one wild
# design would keep all the others in doubt.
RAREST_BORROWED = 0.01


class Estimates(NamedTuple):
    """A design that has no value, or is left out, has an infinite mean.

    The variance of a mean is its `own`, and its slope squared times the `anchor_error`. Likewise it
    may meet a surprise of its own, or its slope's part of the `common_surprise`.
    """

    means: FloatArray
    stderr: FloatArray
    own: FloatArray
    slopes: FloatArray
    freedom: FloatArray
    surprises: FloatArray
    anchor_error: float
    common_surprise: float


@compiled
def estimate(
    keys: IntArray,
    values: FloatArray,
    counts: IntArray,
    sample_means: FloatArray,
    sample_squares: FloatArray,
    sample_skews: FloatArray,
    extremes: FloatArray,
    among: BoolArray,
    paired: bool,
    risk: float,
) -> Estimates:
    """Take the rows of a `Record`, and the figures of a `Tally`, for the designs `among` all."""
    size = len(counts)
    means, stderr, own = np.full(size, np.inf), np.full(size, np.nan), np.zeros(size)
    squares, slopes, leverage = np.zeros(size), np.zeros(size), np.zeros(size)
    freedom, surprises, unexplained = np.zeros(size), np.zeros(size), np.zeros(size)
    anchor = 0
    for i in range(size):
        if among[i] and counts[i] > 0:
            means[i], squares[i], freedom[i] = sample_means[i], sample_squares[i], counts[i] - 1
            leverage[i] = 1 / counts[i]
            low, high = extremes[i, 0] - means[i], extremes[i, 1] - means[i]
            surprises[i] = surprise(sample_skews[i], low, high, squares[i], counts[i], risk)
            if means[anchor] == np.inf or (-counts[i], means[i]) < (-counts[anchor], means[anchor]):
                anchor = i
    common = squares[anchor] / freedom[anchor] if paired and squares[anchor] > 0 else 0.0
    common_surprise = surprises[anchor]
    if common > 0:
        _regress(
            keys, values, counts, anchor, risk,
            means, squares, freedom, slopes, leverage, surprises, unexplained,
        )  # fmt: skip
    prior, prior_freedom = _typical_variance(squares, freedom)
    anchor_error = common / max(counts[anchor], 1)
    for i in range(size):
        if means[i] == np.inf:
            continue
        stderr[i] = np.sqrt(leverage[i] * squares[i] / freedom[i] + slopes[i] ** 2 * anchor_error)
        if i == anchor and common > 0:
            stderr[i], freedom[i] = np.sqrt(anchor_error), counts[i] - 1
        else:
            own[i] = (squares[i] + prior_freedom * prior) / (freedom[i] + prior_freedom)
            # Shrinking a large variance would hide the outlier that may be all of the gap.
            own[i] = max(own[i], squares[i] / max(freedom[i], 1)) * leverage[i] + unexplained[i]
        freedom[i] += prior_freedom
    return Estimates(means, stderr, own, slopes, freedom, surprises, anchor_error, common_surprise)


@inlined
def joint_freedom(part: float, first: float, second: float) -> float:
    """Return Welch and Satterthwaite's degrees of freedom. `part` is the first variance's share."""
    return 1 / (square(part) / first + square(1 - part) / second)


@inlined
def variance_of_surprise(variance: float, pull: float) -> float:
    """Return what to add to V so that g²/V is the score of the likeliest mix. `pull` is gB/n."""
    return pull * square(1 - variance / pull) / (2 - variance / pull) if pull > variance else 0.0


@inlined
def surprise(
    skew: float, low: float, high: float, squares: float, count: int, risk: float
) -> float:
    """Return the size of an event that may lie beyond these values: a loss, or if below 0 a gain.

    `low` and `high` are the extremes, measured from the mean. The size is reckoned from the one on
    the side of the skew, as the moments of a long tail are far below its reach.
    """
    by_chance = _SKEW_ERRORS * math.sqrt(6 * squares) / count
    extreme = high if skew > 0 else low
    if abs(skew) <= by_chance or extreme == 0:
        return 0.0
    largest = extreme * (1 - by_chance / abs(skew))
    # The variance is that of m events of the largest size. They may have been small ones: all fall
    # in the lowest risk^(1/m) of their range with probability `risk`.
    events = max(squares / largest / largest, 1.0)
    return TAIL_REACH * largest * math.pow(risk, -1 / events)


@compiled
def _regress(
    keys: IntArray,
    values: FloatArray,
    counts: IntArray,
    anchor: int,
    risk: float,
    means: FloatArray,
    squares: FloatArray,
    freedom: FloatArray,
    slopes: FloatArray,
    leverage: FloatArray,
    surprises: FloatArray,
    unexplained: FloatArray,
) -> None:
    """Take out of each mean and sum of squares the luck that shows in the anchor's values.

    The surprises become those of what is left. `unexplained` is the variance of a correction
    for luck of a kind that the design's own streams did not hold.
    """
    luck = np.zeros(len(values))
    for row in range(len(values)):
        if keys[row, 0] == anchor and np.isfinite(values[row]):
            luck[keys[row, 1]] = values[row] - means[anchor]
    sums, scales = np.zeros((len(counts), 3)), np.zeros(len(counts))
    for row in range(len(values)):
        if np.isfinite(values[row]):
            i, x = keys[row, 0], luck[keys[row, 1]]
            y = values[row] - means[i]
            sums[i, 0] += x
            sums[i, 1] += x * x
            sums[i, 2] += x * y
    weight = pooled = 0.0
    for i in range(len(counts)):
        if i != anchor and means[i] < np.inf:
            sums[i, 1] = max(sums[i, 1] - sums[i, 0] ** 2 / counts[i], 0.0)
            weight += sums[i, 1]
            # Clipped, so that one wild design cannot set the slope of the others.
            pooled += min(max(sums[i, 2], -2 * sums[i, 1]), 2 * sums[i, 1])
    pooled = min(max(pooled / weight, 0.0), 1.0) if weight > 1e-9 * squares[anchor] else 1.0
    common = squares[anchor] / freedom[anchor]
    ridge = _SLOPE_PRIOR * common
    for i in range(len(counts)):
        if i != anchor and means[i] < np.inf:
            offset, xx, xy = sums[i, 0] / counts[i], sums[i, 1], sums[i, 2]
            slopes[i] = slope = (xy + ridge * pooled) / (xx + ridge)
            if counts[i] < counts[anchor] or abs(offset) > 1e-9 * np.sqrt(ridge):
                means[i] -= slope * offset
            left = max(squares[i] - 2 * slope * xy + slope**2 * xx, 0.0)
            if left > _ROUNDING * (squares[i] + squares[anchor]):
                scales[i] = 1 / math.sqrt(left)
            squares[i] = left
            shown = xx / (max(freedom[i], 1.0) * common)
            unexplained[i] = max(1 - shown / _TELLING_SHARE, 0.0) * offset**2
            freedom[i] *= 1 - xx / (xx + ridge) / counts[i]
            leverage[i] += offset**2 / (xx + ridge)
    slopes[anchor], squares[anchor], freedom[anchor] = 1.0, 0.0, 0.0
    cubes, lows, highs = np.zeros(len(counts)), np.zeros(len(counts)), np.zeros(len(counts))
    for row in range(len(values)):
        if np.isfinite(values[row]):
            i = keys[row, 0]
            residual = values[row] - means[i] - slopes[i] * luck[keys[row, 1]]
            lows[i], highs[i] = min(lows[i], residual), max(highs[i], residual)
            # So scaled, the cubes cannot overflow.
            cubes[i] += residual * square(residual * scales[i])
    for i in range(len(counts)):
        if means[i] < np.inf:
            surprises[i] = surprise(cubes[i], lows[i], highs[i], squares[i], counts[i], risk)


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
