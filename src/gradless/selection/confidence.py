"""How likely it is that the designs that look best are the best."""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.jit import compiled
from gradless.selection.comparison import Comparison, evidence

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
_WEIGHTS /= _WEIGHTS.sum()
# Of `clues`, in the log odds of a right choice. benchmarks/selection_fit.py refits them. The clues
# overlap, so another sample of problems gives other weights but much the same estimates.
CLUE_WEIGHTS = np.array([-3.8, 2.76, 0.82, 0.24, 3.0, -1.1])
_SUREST = 1e-4
# A typical rival this far behind shows that the designs differ, and further adds nothing.
_CLEAR_SCORE = 2.5


def posterior(comparison: Comparison, tolerance: float = 0.0) -> float:
    """Return the chance, under a flat prior, that no design is misplaced by over `tolerance`."""
    leader, _, _, gaps, own, shared, freedom = comparison
    return _chance(leader, gaps, own, shared, freedom, tolerance, _NODES, _WEIGHTS)


def chance_correct(comparison: Comparison, top: int, tolerance: float = 0.0) -> float:
    """Estimate how often a run like this one chooses right.

    A posterior alone flatters a leader that owes its place to luck, as no prior expects designs to
    be as close as they often are. So the leads over the closest and the typical rival count most.
    """
    found = clues(comparison, top, tolerance)
    fitted = (1 + math.tanh(found @ CLUE_WEIGHTS / 2)) / 2
    # It is no likelier to beat every rival than to beat the closest.
    return min(fitted, math.erfc(-found[1] / math.sqrt(2)) / 2)


def clues(comparison: Comparison, top: int, tolerance: float = 0.0) -> FloatArray:
    """Return what a run shows of its own chance.

    That is 1, the normal scores of the closest and the median rival, the posterior's log odds, one
    over the number of designs, and log(top).
    """
    leader, _, _, gaps, own, shared, freedom = comparison
    scores = _scores(leader, gaps, own, shared, freedom, tolerance)
    leads = scores.min(), min(np.median(scores), _CLEAR_SCORE)
    if top == 1:
        gaps, own, shared = _shrunk(leader, gaps, own, shared)
    chance = _chance(leader, gaps, own, shared, freedom, tolerance, _NODES, _WEIGHTS)
    chance = min(max(chance, _SUREST), 1 - _SUREST)
    odds = math.log(chance / (1 - chance))
    return np.array([1.0, *leads, odds, 1 / (len(scores) + 1), math.log(top)])


@compiled
def _shrunk(
    leader: int, gaps: FloatArray, own: FloatArray, shared: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return these estimates under a normal prior that is fitted to them (empirical Bayes).

    Under a flat prior, thousands of barely sampled designs would each seem a threat.
    """
    live = np.flatnonzero(gaps < np.inf)
    # The designs are read as independent measurements, in a unit of one typical error.
    place, variances = np.searchsorted(live, leader), own[live]
    variances[place] = (shared[live].sum() - shared[leader]) / (len(live) - 1)
    typical = variances.mean()
    unit = math.sqrt(typical)
    values, variances = gaps[live] / unit, variances / typical
    spread, centre, error = values.var(), 0.0, 0.0
    if not (typical > 0 and variances.min() > 1e-12 and spread < 1e100):
        return gaps, own, shared
    for _ in range(10):
        weights = 1 / (variances + spread)
        centre = (weights * values).sum() / weights.sum()
        weights *= weights
        excess = (weights * ((values - centre) ** 2 - variances)).sum() / weights.sum()
        spread, error = max(excess, 0.0), math.sqrt(2 / weights.sum())
    trust = (spread + error) / (spread + error + variances)
    values = trust * (values - centre)
    gaps, own = gaps.copy(), own.copy()
    for row, i in enumerate(live):
        gaps[i], own[i] = unit * (values[row] - values[place]), own[i] * trust[row]
    return gaps, own, shared * trust[place]


@compiled
def _score(gap: float, variance: float, freedom: float) -> float:
    return math.copysign(math.sqrt(evidence(gap, variance, freedom)), gap)


@compiled
def _scores(
    leader: int,
    gaps: FloatArray,
    own: FloatArray,
    shared: FloatArray,
    freedom: FloatArray,
    tolerance: float,
) -> FloatArray:
    rivals = [i for i in range(len(gaps)) if i != leader and gaps[i] < np.inf]
    return np.array([_score(gaps[i] + tolerance, own[i] + shared[i], freedom[i]) for i in rivals])


@compiled
def _chance(
    leader: int,
    gaps: FloatArray,
    own: FloatArray,
    shared: FloatArray,
    freedom: FloatArray,
    tolerance: float,
    nodes: FloatArray,
    weights: FloatArray,
) -> float:
    # Given the error that they share, the gaps are taken to be independent.
    chances = weights.copy()
    for i in range(len(gaps)):
        if i == leader or gaps[i] == np.inf:
            continue
        variance = own[i] + shared[i]
        score = _score(gaps[i] + tolerance, variance, freedom[i])
        if score < 6:
            # The cap keeps the integrand smooth enough for the nodes.
            part = min(shared[i] / variance, 0.9) if variance > 0 else 0.0
            load, scale = math.sqrt(part), math.sqrt(2 * (1 - part))
            for node in range(len(nodes)):
                if chances[node] > 1e-12:
                    chances[node] *= math.erfc((load * nodes[node] - score) / scale) / 2
    return min(chances.sum(), 1.0)
