"""Whether the means of each design's outputs are within their limits."""

import math
from typing import NamedTuple

import numpy as np

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.core.outputs import Outputs
from gradless.jit import compiled, inlined
from gradless.selection.doubts import binomial_score, odds_of, scores_of
from gradless.selection.estimates import (
    RAREST_BORROWED,
    Estimates,
    estimate,
    evidence,
    joint_freedom,
    surprise,
    variance_of_surprise,
)
from gradless.selection.rarity import loss_doubt
from gradless.selection.record import Record
from gradless.selection.replications import LARGEST_VALUE
from gradless.selection.tally import Tally

MOST_LEVELS = 10**7
# An event is reported as one of these, and its absence as 0: a share, or a percentage.
_SHARE, _PERCENT = 1.0, 100.0
# Zeros alone could be either. They are read as the more demanding, a percentage, unless the limit
# would then be a chance below this, which takes over 4,000 replications to show.
_RAREST_GUESSED = 1e-3


class Feasibility(NamedTuple):
    """Which designs look `feasible`, the score of that verdict, and each one's `chances`.

    A part `own` of each doubt is the design's, and the rest that of the most replicated design.
    `luck` is what each sample mean owes to its streams. It and `stderr` have a column a level.
    `events` has, for each level, the value that marks an event, or NaN if its output is no event.
    """

    feasible: BoolArray
    scores: FloatArray
    own: FloatArray
    chances: FloatArray
    luck: FloatArray
    stderr: FloatArray
    events: FloatArray


class Levels:
    """Each replication's levels, which are the amounts by which it breaks each limit."""

    def __init__(self, record: Record) -> None:
        self._record, self._size = record, len(record.counts)
        self._tally, self._values = Tally(0), np.empty((0, 0))

    def extend(self, designs: IntArray, levels: FloatArray) -> None:
        """Take a row for each replication that the record is about to. A failure is all NaN."""
        if not len(self._values):  # The first that works lays down how many levels there are.
            if np.isnan(levels).all():
                return
            self._lay_out(levels.shape[1])
        start, levels = self._record.spent, levels.T.clip(-LARGEST_VALUE, LARGEST_VALUE)
        if (end := start + len(designs)) > self._values.shape[1]:
            self._values = np.hstack([self._values, np.full((len(levels), end), np.nan)])
        self._values[:, start:end] = levels
        places = designs + self._size * np.arange(len(levels))[:, None]
        self._tally.add(places.ravel(), levels.ravel())

    def _lay_out(self, width: int) -> None:
        if self._size * width > MOST_LEVELS:
            raise ValueError(
                f"{self._size:,} designs with {width:,} limits each are over the limit of "
                f"{MOST_LEVELS:,} in all. Take a sample of the designs."
            )
        self._tally, self._values = Tally(self._size * width), np.empty((width, 0))

    @property
    def constant(self) -> bool:
        return not self._tally.squares.any()

    def judge(self, outputs: Outputs, risk: float) -> Feasibility:
        """Judge every design. One that has no value is infeasible."""
        record, tally, among = self._record, self._tally, self._record.has_value
        if not among.any():
            nothing, unknown = np.zeros(self._size), np.full((self._size, 1), np.nan)
            return Feasibility(among, nothing, nothing + 1, nothing, unknown, unknown, unknown[0])
        shape = len(self._values), self._size
        plain, extremes = tally.means.reshape(shape), tally.extremes.reshape(*shape, 2)
        # A design's failures may be on its worst streams, so no other shows what its mean is.
        paired = record.paired and not record.failures[among].any()
        faces = _coin_faces(outputs, extremes[:, among])
        means, stderr, scores, own = _score_levels(
            record.rows[0], self._values, record.counts,
            plain, tally.squares.reshape(shape), tally.skews.reshape(shape), extremes,
            among, paired, risk, faces,
        )  # fmt: skip
        broken, odds = means > 0, odds_of(scores)
        feasible = among & ~broken.any(axis=0)
        # The level that decides is the least safe of a feasible design, or the most surely broken.
        order = np.where(feasible, scores, np.where(broken, -scores, 0))
        deciding = order.argmin(axis=0), range(self._size)
        # One broken limit is enough, but each that is near had its chance to look broken.
        near = np.where(broken, 1.0, odds).sum(axis=0)
        if_broken = np.minimum(np.where(broken, odds, 1.0).min(axis=0) * near, 1.0)
        verdicts = scores_of(np.where(feasible, odds.sum(axis=0), if_broken))
        chances = (np.where(broken, odds, 1.0) / (1 + odds)).prod(axis=0) * among
        # Against a limit of 0, any event is one too many, and only the count speaks against it.
        is_never = (_levels_at(outputs, 0.0) == 0)[:, None] & ~extremes.any(axis=2)
        chances *= 1 - is_never.any(axis=0) * loss_doubt(record.counts)
        luck = np.where(among, plain - means, 0)
        events = faces[:, 1] - faces[:, 0]
        return Feasibility(feasible, verdicts, own[deciding], chances, luck.T, stderr.T, events)


def _levels_at(outputs: Outputs, value: float) -> FloatArray:
    """Return the levels of a replication whose every output has this value."""
    return outputs.costs(np.full((1, outputs.width), value))[0, 1:]


def _coin_faces(outputs: Outputs, extremes: FloatArray) -> FloatArray:
    """Return the two values of each level whose output is an event or not, and NaN for others."""
    absent, *events = (_levels_at(outputs, value) for value in (0.0, _SHARE, _PERCENT))
    is_absent = extremes == absent[:, None, None]
    is_share, is_percent = (
        (is_absent | (extremes == event[:, None, None])).all(axis=(1, 2)) & (absent * event < 0)
        for event in events
    )
    if (is_either := is_share & is_percent & (abs(absent) >= _PERCENT * _RAREST_GUESSED)).any():
        names = np.array([outputs.name_of_level(level) for level in range(len(absent))])
        shares = [*outputs.flags, *names[~is_absent.all(axis=(1, 2)) & ~is_percent]]
        is_share &= ~is_either | np.isin(names, shares)
    event = np.select([is_share, is_percent], events, np.nan)
    return np.column_stack([np.minimum(absent, event), np.maximum(absent, event)])


@compiled
def _score_levels(
    keys: IntArray,
    values: FloatArray,
    counts: IntArray,
    means: FloatArray,
    squares: FloatArray,
    skews: FloatArray,
    extremes: FloatArray,
    among: BoolArray,
    paired: bool,
    risk: float,
    faces: FloatArray,
) -> FloatArray:
    """Return each level's means, their errors, their scores against zero, and the own parts."""
    table, anchor = np.ones((4, len(means), len(counts))), (counts * among).argmax()
    for j in range(len(means)):
        width = faces[j, 1] - faces[j, 0]
        found = estimate(
            keys, values[j, : len(keys)], counts, means[j], squares[j], skews[j], extremes[j],
            among, paired and not width > 0, risk,
        )  # fmt: skip
        events = _crossing_events(counts * among, means[j], squares[j], skews[j], extremes[j])
        for i, count in enumerate(counts):
            mean, score, own, event = found.means[i], 0.0, 1.0, 0.0
            if not among[i]:
                pass
            elif width > 0:
                # A run without events has no variance, and yet it proves little.
                hits = round(count * (mean - faces[j, 0]) / width)
                score = binomial_score(hits, count, -faces[j, 0] / width)
                event = width * (hits in (0, count))
            elif not squares[j, i] and means[j, i] == 0:
                mean, score = 0.0, np.inf
            else:
                borrowed = events[0] if mean > 0 else events[1]
                if squares[j, i]:  # Its own values say how far its tail reaches.
                    borrowed = min(borrowed, abs(mean) / RAREST_BORROWED)
                # What has so far struck this design and the anchor alike may yet strike one alone.
                event = abs(found.slopes[i] * skews[j, anchor]) * (count < counts[anchor])
                score, own = _score_mean(found, i, max(borrowed, event), count, counts[anchor])
                event = event if squares[j, i] else max(event, borrowed)
            table[0, j, i], table[1, j, i] = mean, math.hypot(found.stderr[i], event / count)
            table[2, j, i], table[3, j, i] = score, own
    return table


@inlined
def _score_mean(
    found: Estimates, i: int, borrowed: float, count: int, anchor_count: int
) -> tuple[float, float]:
    """Return the score of a mean against zero, and the part of the doubt that is the design's."""
    mean, slope = found.means[i], found.slopes[i]
    towards_zero = -1.0 if mean > 0 else 1.0
    own, shared = found.own[i], slope * slope * found.anchor_error
    if own + shared > 0:
        freedom = joint_freedom(own / (own + shared), found.freedom[i], max(anchor_count - 1, 1))
    else:
        freedom = found.freedom[i]
    its = max(borrowed, towards_zero * found.surprises[i]) / count
    common = towards_zero * slope * found.common_surprise / anchor_count
    added = variance_of_surprise(own + shared, abs(mean) * max(its, common))
    variance = own + shared + added
    part = (own + added * (its > common)) / variance if variance and count < anchor_count else 1.0
    return evidence(mean, variance, freedom), part


@inlined
def _crossing_events(
    counts: IntArray,
    means: FloatArray,
    squares: FloatArray,
    skews: FloatArray,
    extremes: FloatArray,
) -> tuple[float, float]:
    """Return the greatest rare gain, and loss, that has taken any design across the limit."""
    gain = loss = 0.0
    for i in range(len(counts)):
        if counts[i] and extremes[i, 0] <= 0 < extremes[i, 1]:
            low, high = extremes[i, 0] - means[i], extremes[i, 1] - means[i]
            side = surprise(skews[i], low, high, squares[i], counts[i], 1.0)
            gain, loss = max(gain, -low * (side < 0)), max(loss, high * (side > 0))
    return gain, loss
