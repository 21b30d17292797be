"""What the replications so far say about each design's gap to the leader."""

from typing import NamedTuple

import numpy as np

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.jit import compiled, inlined
from gradless.selection.allocation import boundary
from gradless.selection.estimates import (
    RAREST_BORROWED,
    TAIL_REACH,
    estimate,
    joint_freedom,
    variance_of_surprise,
)
from gradless.selection.rarity import UNSEEN_SHARE
from gradless.selection.record import Record


class Comparison(NamedTuple):
    """Estimates for every design. One that has no value, or is left out, has an infinite mean.

    The `leader` is the last of the designs that would be `chosen` now. A design's gap to the other
    side includes the tolerance, and is below 0 only if it may not be chosen. Its variance has a
    part of its `own`, and a part `shared` through the leader. `plain` is its own part before any
    allowance for surprises.
    """

    leader: int
    chosen: BoolArray
    means: FloatArray
    stderr: FloatArray
    gaps: FloatArray
    own: FloatArray
    shared: FloatArray
    freedom: FloatArray
    plain: FloatArray


def compare(
    record: Record,
    among: BoolArray,
    eligible: BoolArray,
    top: int,
    tolerance: float,
    confidence: float | None,
) -> Comparison:
    """Compare the designs `among` all, as warily as the `confidence` to be claimed demands.

    Only the `eligible` ones may be chosen.
    """
    return _compare(
        *record.rows,
        record.counts,
        record.means,
        record.squares,
        record.skews,
        record.extremes,
        among,
        eligible,
        record.paired,
        top,
        tolerance,
        UNSEEN_SHARE * (1 - (confidence or 0.0)),
    )


@compiled
def _compare(
    keys: IntArray,
    values: FloatArray,
    counts: IntArray,
    sample_means: FloatArray,
    sample_squares: FloatArray,
    sample_skews: FloatArray,
    extremes: FloatArray,
    among: BoolArray,
    eligible: BoolArray,
    paired: bool,
    top: int,
    tolerance: float,
    risk: float,
) -> Comparison:
    size = len(counts)
    means, stderr, own, slopes, freedom, surprises, anchor_error, common_surprise = estimate(
        keys, values, counts, sample_means, sample_squares, sample_skews, extremes,
        among, paired, risk,
    )  # fmt: skip
    gaps, shared, plain = np.full(size, np.inf), np.zeros(size), np.zeros(size)
    merits, chosen, candidates = np.full(size, np.inf), np.zeros(size, np.bool_), 0
    for i in range(size):
        if eligible[i] and means[i] < np.inf:
            merits[i], candidates = means[i], candidates + 1
    leader, first_out = boundary(merits, max(min(top, candidates), 1))
    first_rival = np.inf if first_out == leader else merits[first_out]
    for i in range(size):
        if means[i] < np.inf:
            gaps[i] = means[i] - means[leader]
            chosen[i] = eligible[i] and (gaps[i] < 0 or (gaps[i] == 0 and i <= leader))
            if i != leader:
                gaps[i] = tolerance + (first_rival - means[i] if chosen[i] else gaps[i])
    for i in range(size):
        plain[i], shared[i] = own[i], own[leader] + (slopes[i] - slopes[leader]) ** 2 * anchor_error
        if i != leader and own[i] + shared[i] > 0:
            freedom[i] = joint_freedom(own[i] / (own[i] + shared[i]), freedom[i], freedom[leader])
    _allow_for_surprises(
        leader, chosen, gaps, counts, surprises, common_surprise, slopes, own, shared
    )
    return Comparison(leader, chosen, means, stderr, gaps, own, shared, freedom, plain)


@inlined
def _allow_for_surprises(
    leader: int,
    chosen: BoolArray,
    gaps: FloatArray,
    counts: IntArray,
    surprises: FloatArray,
    common_surprise: float,
    slopes: FloatArray,
    own: FloatArray,
    shared: FloatArray,
) -> None:
    """Add to each gap's variance what a gain to the worse side, or a loss to the better, could do.

    Each may meet its own surprise, or borrow one. It borrows any event that was shown near the
    leader, but not the tail beyond that event. And it borrows its slope's part of the anchor's
    `common_surprise`: what has so far struck all designs alike may yet strike one alone.
    """
    shown = common_surprise / TAIL_REACH
    nearby_gain, nearby_loss = max(-shown, 0.0), max(shown, 0.0)
    for i in range(len(gaps)):
        shown = surprises[i] / TAIL_REACH
        nearby_gain = max(nearby_gain, -shown - abs(gaps[i]))
        nearby_loss = max(nearby_loss, shown - abs(gaps[i]))
    for i in range(len(gaps)):
        if i == leader or not 0 < gaps[i] < np.inf:
            continue
        most = gaps[i] / RAREST_BORROWED
        # The sign of a surprise in the leader that would close the gap.
        side = -1.0 if chosen[i] else 1.0
        its, leaders = (nearby_loss, nearby_gain) if chosen[i] else (nearby_gain, nearby_loss)
        its_part = side * slopes[i] * common_surprise
        leaders_part = side * slopes[leader] * common_surprise
        its, leaders = min(max(its, -its_part), most), min(max(leaders, leaders_part), most)
        its = max(its, -side * surprises[i])
        leaders = max(leaders, side * surprises[leader], leaders_part - its_part)
        if counts[i] < counts[leader]:
            # As far as a design's mean follows the leader's, only the streams that both have had
            # can show an event that strikes the leader alone.
            follows = min(max(slopes[i], 0.0), 1.0)
            its, leaders = max(its, follows * leaders), (1 - follows) * leaders
        its, leaders = its / counts[i], leaders / counts[leader]
        added = variance_of_surprise(own[i] + shared[i], gaps[i] * max(its, leaders))
        if added:
            # The side that is the easier to move takes the more of it.
            part = its / (its + leaders)
            own[i] += part * added
            shared[i] += (1 - part) * added
