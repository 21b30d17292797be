"""Events that no replication has shown yet.

No statistic can tell that some values missed a rare event. Only their number can: n replications
miss an event of chance p with probability (1 - p)ⁿ.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray

# The rarest event that is looked for. Halving it would double the cost of an easy choice.
RARE_CHANCE = 0.04
# The part of the risk that goes to what has not shown. The rest is for the noise that does show.
UNSEEN_SHARE = 0.5
# Up to this many designs are each searched in full for a rare gain. In a larger crowd that would
# cost as much as equal allocation, and a thin search finds next to nothing, so it fades out.
_SEARCHED_DESIGNS = 100
# The most that is doubted, on no sign of it, that the choice hides a rare loss and that a rival
# hides a rare gain. The first is far the greater: missing its loss is what makes a design lead.
_LOSS_DOUBT, _GAIN_DOUBT = 0.5, 0.125

_DECAY = -math.log1p(-RARE_CHANCE)


def replications_to_see(risk: float) -> int:
    """Return the replications that a rare event escapes with at most its share of the `risk`."""
    return math.ceil(-math.log(UNSEEN_SHARE * risk) / _DECAY)


def least_counts(size: int, risk: float) -> tuple[int, int]:
    """Return the replications that a chosen design needs, and those that any other needs."""
    # Any one of the designs could lead for having missed its loss, so they share the risk.
    chosen = replications_to_see(risk / max(size - 1, 1))
    return chosen, math.ceil(replications_to_see(risk) / _crowding(size))


def missable(count: float, risk: float) -> float:
    """Return the chance of an event that `count` replications miss with probability `risk`."""
    return float(1 - risk ** (1 / count)) if count else 1.0


def loss_doubt(counts: ArrayLike) -> FloatArray:
    """Return the doubt that so many replications leave that a design hides a rare loss."""
    return np.minimum(np.exp(-_DECAY * np.asarray(counts)), _LOSS_DOUBT)


def unseen_doubt(size: int, chosen_count: float, rival_count: float) -> float:
    """Return the doubt that is left by the least replicated chosen design, and by such a rival."""
    loss = float(loss_doubt(chosen_count))
    return max(loss, min(math.exp(-_DECAY * _crowding(size) * rival_count), _GAIN_DOUBT))


def search_scores(size: int, top: int) -> FloatArray:
    """Return -2 log of one design's share in that doubt, which is on the scale of a squared score.

    The rows are for a rival and for a chosen design. Each holds a start, and the rise that comes
    with each replication.
    """
    rival = math.log(max(size - top, 1) / _GAIN_DOUBT), _DECAY * _crowding(size)
    return 2 * np.array([rival, (math.log(top / _LOSS_DOUBT), _DECAY)])


def no_search() -> FloatArray:
    """Return `search_scores` for a choice that no rare event can sway."""
    return np.array([(np.inf, 0.0)] * 2)


def _crowding(size: int) -> float:
    return max(size / _SEARCHED_DESIGNS, 1.0) ** 2
