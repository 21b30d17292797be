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


def posterior(comparison: Comparison, tolerance: float = 0.0) -> float:
    """Return the chance, under a flat prior, that no design is misplaced by over `tolerance`."""
    leader, _, _, gaps, own, shared, freedom = comparison
    return _chance(leader, gaps, own, shared, freedom, tolerance, _NODES, _WEIGHTS)


def chance_correct(comparison: Comparison, top: int, tolerance: float = 0.0) -> float:
    """Return `posterior`, corrected where it is known to differ from the rate of right choices.

    The sizes of the corrections were fitted to simulated runs.
    """
    chance = posterior(comparison, tolerance)
    # A flat prior expects wide gaps, and so flatters a leader that owes its place to luck.
    chance *= min(1.0, chance + 0.2)
    if top == 1:
        # It also fears each of many tied rivals, when together they show how far behind they are.
        odds = _stands_out(comparison.leader, comparison.gaps, comparison.own, comparison.shared)
        chance += (1 - chance) * min((1 + math.tanh(1.5 * odds)) / 2, 0.9)
    return chance


@compiled
def _stands_out(leader: int, gaps: FloatArray, own: FloatArray, shared: FloatArray) -> float:
    """Return the log odds that the leader is ahead of a tied field, and not one of a spread."""
    live = gaps < np.inf
    size = live.sum()
    if size < 4:
        return -np.inf
    variances = own.copy()
    variances[leader] = (shared[live].sum() - shared[leader]) / (size - 1)
    place, gaps, variances = live[:leader].sum(), gaps[live], variances[live]
    unit = variances.mean()
    if not variances.min() > 1e-12 * unit:
        return -np.inf
    gaps, variances = gaps / math.sqrt(unit), variances / unit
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
        score = math.sqrt(evidence(gaps[i] + tolerance, variance, freedom[i]))
        if score < 6:
            # The cap keeps the integrand smooth enough for the nodes.
            part = min(shared[i] / variance, 0.9) if variance > 0 else 0.0
            load, scale = math.sqrt(part), math.sqrt(2 * (1 - part))
            for node in range(len(nodes)):
                if chances[node] > 1e-12:
                    chances[node] *= math.erfc((load * nodes[node] - score) / scale) / 2
    return min(chances.sum(), 1.0)
