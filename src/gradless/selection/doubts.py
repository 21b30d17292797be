"""How firmly each design is on its side of a choice, whatever the reason that puts it there.

A *score* is twice the log likelihood ratio against the likeliest way to be wrong. For a normal mean
that is the square of the gap in standard errors, so means, quantiles and limits share one scale.
"""

import math
from typing import NamedTuple

import numpy as np

from gradless.arrays import BoolArray, FloatArray
from gradless.jit import inlined


class Doubts(NamedTuple):
    """A score for each design, which is infinite where nothing is in doubt.

    A part `own` of each doubt is for the design's replications to remove, and the rest for those
    of the `leader`, the last of the `chosen`. A doubt `of_limits` shares with the anchor instead.
    """

    leader: int
    chosen: BoolArray
    scores: FloatArray
    own: FloatArray
    of_limits: BoolArray


def odds_of(scores: FloatArray) -> FloatArray:
    return np.exp(-scores / 2)


def scores_of(odds: FloatArray) -> FloatArray:
    with np.errstate(divide="ignore"):
        return -2 * np.log(odds)


@inlined
def deviance(count: float, expected: float) -> float:
    """Return one cell's term in the score of some counts against what was expected of them."""
    return 2 * count * math.log(count / expected) if count > 0 else 0.0


@inlined
def binomial_score(hits: float, trials: float, chance: float) -> float:
    """Return the score of so many `hits` against this `chance` of each."""
    score = deviance(hits, trials * chance) + deviance(trials - hits, trials * (1 - chance))
    return max(score, 0.0)
