"""How likely it is that the designs that look best are the best."""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.jit import compiled
from gradless.selection.comparison import Comparison, evidence

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
_WEIGHTS /= _WEIGHTS.sum()
# Spreads of the true means that the two models below allow, in standard errors.
_SPREADS = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
_LEADS = _SPREADS[2:]
# From this many designs on, their means show the prior that they came from.
_MANY = 30


def posterior(comparison: Comparison, tolerance: float = 0.0) -> float:
    """Return the chance, under a flat prior, that no design is misplaced by over `tolerance`."""
    leader, _, _, gaps, own, shared, freedom = comparison
    return _chance(leader, gaps, own, shared, freedom, tolerance, _NODES, _WEIGHTS)


def chance_correct(comparison: Comparison, top: int, lumpy: bool, tolerance: float = 0.0) -> float:
    """Return `posterior`, corrected where it is known to differ from the rate of right choices.

    The sizes of the corrections were fitted to simulated runs.
    """
    leader, _, _, gaps, own, shared, freedom = comparison
    chance = posterior(comparison, tolerance)
    if top == 1 and len(gaps) >= _MANY:
        # A normal prior is in turn unfair to a leader from a heavy tail, so the kinder one counts.
        shrunk = _shrunk(leader, gaps, own, shared)
        chance = max(chance, _chance(leader, *shrunk, freedom, tolerance, _NODES, _WEIGHTS))
    # A flat prior expects wide gaps, and so flatters a leader that owes its place to luck.
    chance *= min(1.0, chance + 0.2)
    if top == 1 and not lumpy:
        # It also fears each of many tied rivals, when together they show how far behind they are.
        # Among lumpy outcomes, rivals look tied when they are not.
        odds = _stands_out(leader, gaps, own, shared)
        chance += (1 - chance) * min((1 + math.tanh(1.5 * odds)) / 2, 0.9)
    return chance


@compiled
def _field(
    leader: int, gaps: FloatArray, own: FloatArray, shared: FloatArray
) -> tuple[int, float, FloatArray, FloatArray]:
    """Return the live designs as independent measurements, in a unit of one typical error.

    That is the leader's place among them, the unit (0 if there is none), values and variances.
    """
    live = gaps < np.inf
    place, variances = live[:leader].sum(), own[live]
    variances[place] = (shared[live].sum() - shared[leader]) / (len(variances) - 1)
    typical = variances.mean()
    unit = math.sqrt(typical) if variances.min() > 1e-12 * typical else 0.0
    return place, unit, gaps[live] / unit, variances / typical


@compiled
def _shrunk(
    leader: int, gaps: FloatArray, own: FloatArray, shared: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return these estimates under a normal prior that is fitted to them (empirical Bayes).

    Under a flat prior, thousands of barely sampled designs would each seem a threat.
    """
    place, unit, values, variances = _field(leader, gaps, own, shared)
    spread, centre, error = values.var(), 0.0, 0.0
    if not (unit and spread < 1e100):
        return gaps, own, shared
    for _ in range(10):
        weights = 1 / (variances + spread)
        centre = (weights * values).sum() / weights.sum()
        weights *= weights
        excess = (weights * ((values - centre) ** 2 - variances)).sum() / weights.sum()
        spread, error = max(excess, 0.0), math.sqrt(2 / weights.sum())
    trust = (spread + error) / (spread + error + variances)
    values = trust * (values - centre)
    live = np.flatnonzero(gaps < np.inf)
    gaps, own = gaps.copy(), own.copy()
    for row, i in enumerate(live):
        gaps[i], own[i] = unit * (values[row] - values[place]), own[i] * trust[row]
    return gaps, own, shared * trust[place]


@compiled
def _stands_out(leader: int, gaps: FloatArray, own: FloatArray, shared: FloatArray) -> float:
    """Return the log odds that the leader is ahead of a tied field, and not one of a spread."""
    place, unit, gaps, variances = _field(leader, gaps, own, shared)
    size = len(gaps)
    if size < 4 or not unit:
        return -np.inf
    spread = ahead = -np.inf
    for each in _SPREADS:
        spread = np.logaddexp(spread, _log_likelihood(gaps, variances + each**2))
    measured = variances[place]
    for each in _LEADS:
        variances[place] = measured + each**2
        ahead = np.logaddexp(ahead, _log_likelihood(gaps, variances))
    # Any design might have been the one, and a normal lead is ahead only half of the time.
    odds = ahead - spread + math.log(len(_SPREADS) / len(_LEADS) * 2 / size)
    return odds if np.isfinite(odds) else -np.inf


@compiled
def _log_likelihood(values: FloatArray, variances: FloatArray) -> float:
    """Of normal values around one unknown mean, up to a constant."""
    weight = total = 0.0
    for i in range(len(values)):
        weight, total = weight + 1 / variances[i], total + values[i] / variances[i]
    misfit = math.log(weight)
    for i in range(len(values)):
        misfit += math.log(variances[i]) + (values[i] - total / weight) ** 2 / variances[i]
    return -misfit / 2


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
        gap = gaps[i] + tolerance
        score = math.copysign(math.sqrt(evidence(gap, variance, freedom[i])), gap)
        if score < 6:
            # The cap keeps the integrand smooth enough for the nodes.
            part = min(shared[i] / variance, 0.9) if variance > 0 else 0.0
            load, scale = math.sqrt(part), math.sqrt(2 * (1 - part))
            for node in range(len(nodes)):
                if chances[node] > 1e-12:
                    chances[node] *= math.erfc((load * nodes[node] - score) / scale) / 2
    return min(chances.sum(), 1.0)
