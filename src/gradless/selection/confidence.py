"""How likely it is that the designs that look best are the best."""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.jit import in_place, square
from gradless.selection.comparison import Comparison
from gradless.selection.doubts import Doubts, odds_of
from gradless.selection.estimates import evidence

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
_WEIGHTS /= _WEIGHTS.sum()
# The centre and spread of the prior have settled after this many steps.
_FITTING_STEPS = 12


def scores(comparison: Comparison) -> FloatArray:
    """Return the score of each design's gap. That of the leader is infinite."""
    leader, _, _, _, gaps, own, shared, freedom, _ = comparison
    found = np.full(len(gaps), np.inf)
    _fill_scores(leader, gaps, own, shared, freedom, found)
    return found


def tie_odds(comparison: Comparison) -> FloatArray:
    """Return for each design the odds that it is on the wrong side of the leader.

    The likeliest way for that to be so is a tie, which makes the values exp(-z²/2) times as likely
    as the estimates do. Unlike a normal tail, this likelihood ratio does not flatter a lead that
    luck alone would give, and it can be looked at again and again with little harm.
    """
    return odds_of(scores(comparison))


def tolerable_odds(risk: float, growth: float) -> float:
    """Return the `tie_odds` to stop at, once the counts are `growth` times the least that may."""
    # Luck gets a fresh try each time that the counts grow about sevenfold.
    return risk / (1 + max(math.log(growth), 0.0) / 2)


def chance_correct(comparison: Comparison, top: int) -> float:
    """Return the chance that the choice is right, if the values have shown all that can happen.

    It is the posterior probability, marked down twice, as no smooth prior expects designs to be as
    close as they often are: towards a blind pick as far as all look tied, and to what the odds
    against the closest rival allow.
    """
    leader, _, means, _, gaps, own, shared, _, plain = comparison
    rivals = gaps < np.inf
    rivals[leader] = False
    # Read as independent measurements, the designs give the leader the error that they share.
    own, plain, count = own.copy(), plain.copy(), np.count_nonzero(rivals)
    own[leader] = shared[rivals].sum() / count
    plain[leader] = plain[leader] or own[leader]
    odds = tie_odds(comparison)
    tied = _all_tied(np.where(means < means[leader], means - means[leader], gaps), plain)
    # All cannot be tied unless some rival is.
    tied = min(tied, 1 - 1 / (1 + float(odds.sum())))
    if top == 1:
        gaps, shared = gaps.copy(), shared.copy()
        _shrink(leader, gaps, own, shared)
    leads = np.sqrt(scores(comparison._replace(gaps=gaps, own=own, shared=shared)))
    posterior = _chance(np.where(gaps < 0, -leads, leads), own, shared, _NODES, _WEIGHTS.copy())
    blind = math.exp(math.lgamma(top + 1) + math.lgamma(count + 2 - top) - math.lgamma(count + 2))
    marked_down = (1 - tied) * posterior + tied * blind
    return min(posterior, marked_down, 1 / (1 + float(odds.max())))


def chance_of_scores(doubts: Doubts) -> float:
    """The same for `doubts`, under a flat prior."""
    found, own = doubts.scores, doubts.own
    posterior = _chance(np.sqrt(np.maximum(found, 0)), own, 1 - own, _NODES, _WEIGHTS.copy())
    return min(posterior, 1 / (1 + float(odds_of(found).max())))


@in_place
def _all_tied(values: FloatArray, variances: FloatArray) -> float:
    """Return the likelihood of equal means, over that of means as scattered as these values."""
    freedom, total, centre, scatter = -1.0, 0.0, 0.0, 0.0
    for i in range(len(values)):
        if values[i] < np.inf:
            weight, step = 1 / variances[i], values[i] - centre
            freedom, total = freedom + 1, total + weight
            centre += step * (weight / total)
            scatter += weight * step * (values[i] - centre)
    # This is Cochran's Q over its mean under a tie. It is not finite where a variance is zero.
    ratio = scatter / freedom
    if not ratio < np.inf:
        return 0.0
    return math.exp(freedom / 2 * (1 + math.log(ratio) - ratio)) if ratio > 1 else 1.0


@in_place
def _fill_scores(
    leader: int,
    gaps: FloatArray,
    own: FloatArray,
    shared: FloatArray,
    freedom: FloatArray,
    found: FloatArray,
) -> None:
    for i in range(len(gaps)):
        if i != leader and gaps[i] < np.inf:
            found[i] = evidence(gaps[i], own[i] + shared[i], freedom[i])


@in_place
def _shrink(leader: int, gaps: FloatArray, own: FloatArray, shared: FloatArray) -> None:
    """Change these estimates to those under a normal prior fitted to them (empirical Bayes).

    Under a flat prior, thousands of barely sampled designs would each seem a threat.
    """
    size = typical = widest = 0.0
    least = np.inf
    for i in range(len(gaps)):
        if gaps[i] < np.inf:
            size, typical = size + 1, typical + own[i]
            least, widest = min(least, own[i]), max(widest, gaps[i])
    # In a unit of one typical error, nothing below overflows.
    typical /= size
    unit, spread = math.sqrt(typical), widest * widest / typical
    if not (least > 1e-12 * typical and spread < 1e100):
        return
    centre = error = 0.0
    for _ in range(_FITTING_STEPS):
        total = moment = square_total = excess = 0.0
        for i in range(len(gaps)):
            if gaps[i] < np.inf:
                value, variance = gaps[i] / unit, own[i] / typical
                weight = 1 / (variance + spread)
                total, moment = total + weight, moment + weight * value
                square_total += weight * weight
                excess += weight * weight * (square(value - centre) - variance)
        centre, spread = moment / total, max(excess / square_total, 0.0)
        error = math.sqrt(2 / square_total)
    prior, centre = (spread + error) * typical, centre * unit
    leaders_trust = prior / (prior + own[leader])
    for i in range(len(gaps)):
        if gaps[i] < np.inf:
            trust = prior / (prior + own[i])
            gaps[i] = trust * (gaps[i] - centre) + leaders_trust * centre
            own[i], shared[i] = own[i] * trust, shared[i] * leaders_trust


@in_place
def _chance(
    leads: FloatArray,
    own: FloatArray,
    shared: FloatArray,
    nodes: FloatArray,
    chances: FloatArray,
) -> float:
    """Integrate over the error that the gaps share, given which they are taken as independent.

    `leads` are the gaps in standard errors. `chances` holds the weights of the `nodes`, and is used
    up.
    """
    for i in range(len(leads)):
        variance, score = own[i] + shared[i], leads[i]
        if score < 6:
            # The cap keeps the integrand smooth enough for the nodes.
            part = min(shared[i] / variance, 0.9) if variance > 0 else 0.0
            load, scale = math.sqrt(part), math.sqrt(2 * (1 - part))
            for node in range(len(nodes)):
                if chances[node] > 1e-12:
                    chances[node] *= math.erfc((load * nodes[node] - score) / scale) / 2
    return min(chances.sum(), 1.0)
