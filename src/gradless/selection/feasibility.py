"""Whether the means of each design's outputs are within their limits."""

from typing import NamedTuple

import numpy as np

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.core.outputs import Outputs
from gradless.jit import compiled, inlined
from gradless.selection.comparison import (
    RAREST_BORROWED,
    evidence,
    shrunk_variance,
    surprise,
    typical_variance,
    variance_of_surprise,
)
from gradless.selection.doubts import binomial_score, odds_of, scores_of
from gradless.selection.record import LARGEST_VALUE
from gradless.selection.tally import Tally

MOST_LEVELS = 10**7


class Feasibility(NamedTuple):
    """Which designs look `feasible`, the score of that verdict, and each one's `chances`."""

    feasible: BoolArray
    scores: FloatArray
    chances: FloatArray


class Levels:
    """A tally of each design's levels: the amounts by which it breaks each limit."""

    def __init__(self, size: int) -> None:
        self._size, self._width, self._tally = size, 0, Tally(0)

    def extend(self, designs: IntArray, levels: FloatArray) -> None:
        """Take a row of levels for each replication that worked."""
        if not len(designs):
            return
        if not self._width:  # The first that works lays down how many there are.
            self._width = levels.shape[1]
            if self._size * self._width > MOST_LEVELS:
                raise ValueError(
                    f"{self._size:,} designs with {self._width:,} limits each are over the limit "
                    f"of {MOST_LEVELS:,} in all. Take a sample of the designs."
                )
            self._tally = Tally(self._size * self._width)
        places = designs[:, None] + self._size * np.arange(self._width)
        self._tally.add(places.ravel(), levels.clip(-LARGEST_VALUE, LARGEST_VALUE).ravel())

    @property
    def constant(self) -> bool:
        return not self._tally.squares.any()

    def judge(self, outputs: Outputs, among: BoolArray, risk: float) -> Feasibility:
        """Judge the designs `among` all. The others are infeasible."""
        if not self._width:
            return Feasibility(among, np.zeros(self._size), np.zeros(self._size))
        tally, shape = self._tally, (self._width, self._size)
        means, extremes = tally.means.reshape(shape), tally.extremes.reshape(*shape, 2)
        odds = odds_of(
            _score_levels(
                tally.counts[: self._size] * among,
                means,
                tally.squares.reshape(shape),
                tally.skews.reshape(shape),
                extremes,
                _coin_faces(outputs, extremes[:, among]),
                risk,
            )
        )
        broken = means > 0
        feasible = among & ~broken.any(axis=0)
        # One broken limit is enough, but each that is near had its chance to look broken.
        near = np.where(broken, 1.0, odds).sum(axis=0)
        if_broken = np.minimum(np.where(broken, odds, 1.0).min(axis=0) * near, 1.0)
        scores = scores_of(np.where(feasible, odds.sum(axis=0), if_broken))
        chances = (np.where(broken, odds, 1.0) / (1 + odds)).prod(axis=0)
        return Feasibility(feasible, scores, chances * among)


def _coin_faces(outputs: Outputs, extremes: FloatArray) -> FloatArray:
    """Return the two values of each level whose output has been 0 or 1, and NaN for the others."""
    faces = np.sort(outputs.costs(np.outer([0.0, 1.0], np.ones(outputs.width)))[:, 1:].T)
    is_coin = (extremes[..., None] == faces[:, None, None]).any(axis=-1).all(axis=(1, 2))
    return np.where((is_coin & (faces[:, 0] < 0) & (faces[:, 1] > 0))[:, None], faces, np.nan)


@compiled
def _score_levels(
    counts: IntArray,
    means: FloatArray,
    squares: FloatArray,
    skews: FloatArray,
    extremes: FloatArray,
    faces: FloatArray,
    risk: float,
) -> FloatArray:
    """Score each mean against zero. The arrays have a row for each level."""
    scores, surprises = np.zeros(means.shape), np.zeros(len(counts))
    freedom: FloatArray = np.add(counts, -1.0)
    for j in range(len(means)):
        prior, prior_freedom = typical_variance(squares[j], freedom)
        gain, loss = _find_surprises(
            counts, means[j], squares[j], skews[j], extremes[j], risk, surprises
        )
        for i, count in enumerate(counts):
            mean, width = means[j, i], faces[j, 1] - faces[j, 0]
            if not count:
                continue
            if width > 0:
                # A run without events has no variance, and yet it proves little.
                hits = round(count * (mean - faces[j, 0]) / width)
                scores[j, i] = binomial_score(hits, count, -faces[j, 0] / width)
            elif mean == 0:
                scores[j, i] = 0.0 if squares[j, i] else np.inf
            else:
                size = gain if mean > 0 else loss
                if squares[j, i]:  # Its own values say how far its tail reaches.
                    size = min(size, abs(mean) / RAREST_BORROWED)
                size = max(size, -surprises[i] if mean > 0 else surprises[i])
                variance = shrunk_variance(squares[j, i], freedom[i], prior, prior_freedom) / count
                variance += variance_of_surprise(variance, abs(mean) * size / count)
                scores[j, i] = evidence(mean, variance, freedom[i] + prior_freedom)
    return scores


@inlined
def _find_surprises(
    counts: IntArray,
    means: FloatArray,
    squares: FloatArray,
    skews: FloatArray,
    extremes: FloatArray,
    risk: float,
    surprises: FloatArray,
) -> tuple[float, float]:
    """Fill in each design's surprise. Return the greatest gain and loss that crossed the limit."""
    gain = loss = 0.0
    for i in range(len(counts)):
        if counts[i]:
            low, high = extremes[i, 0] - means[i], extremes[i, 1] - means[i]
            surprises[i] = surprise(skews[i], low, high, squares[i], counts[i], risk)
            if extremes[i, 0] <= 0 < extremes[i, 1]:
                gain = max(gain, -low * (surprises[i] < 0))
                loss = max(loss, high * (surprises[i] > 0))
    return gain, loss
