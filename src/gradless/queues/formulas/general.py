"""Queues whose times need not be exponential: M/G/1 exactly, and G/G/c approximately."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.queues.distributions import Distribution, Erlang, Gamma, Hyperexponential
from gradless.queues.formulas.birth_death import NO_WAIT, Chain, require_states
from gradless.queues.formulas.solution import Solution

_MAX_PHASES = 1000


def single_server(arrival: float, service: Distribution, shape_known: bool) -> Solution:
    """M/G/1. The means need only the variance of the service; the distributions need its shape."""
    markov = Chain(arrival, 1 / service.mean, 1).solve()
    solution = _with_wait(markov, (1 + service.scv) / 2, service, "Pollaczek-Khinchine formula")
    if not service.sd or (shape_known and isinstance(service, Gamma | Hyperexponential)):
        solution = replace(solution, _probability=partial(_probability, arrival, service))
    if not service.sd:
        return replace(solution, _wait_tail=partial(_constant_tail, arrival, service))
    if isinstance(service, Erlang | Hyperexponential):
        return replace(solution, _wait_tail=partial(_phase_tail, arrival, service))
    return solution


def approximate(gaps: Distribution, service: Distribution, servers: float) -> Solution:
    """G/G/c by Allen and Cunneen, with Krämer and Langenbach-Belz's factor for smooth arrivals."""
    markov = Chain(1 / gaps.mean, 1 / service.mean, servers).solve()
    if servers == math.inf:
        return _with_wait(markov, 0, service, "Little's law")
    variability, load = gaps.scv + service.scv, markov.utilization
    if not variability:
        return replace(_with_wait(markov, 0, service, "no variation, so no wait"), p_wait=0.0)
    smoothing = 2 * (1 - load) * max(1 - gaps.scv, 0) ** 2 / (3 * load * variability)
    factor = variability / 2 * math.exp(-smoothing)
    return replace(_with_wait(markov, factor, service, "Allen-Cunneen approximation"), exact=False)


def _with_wait(markov: Solution, factor: float, service: Distribution, method: str) -> Solution:
    """Scale the mean wait of an M/M/c queue, and drop its distributions."""
    Wq, rate = factor * markov.Wq, markov.throughput
    W = Wq + service.mean
    return replace(
        markov,
        L=rate * W,
        Lq=rate * Wq,
        W=W,
        Wq=Wq,
        method=method,
        _probability=None,
        _wait_tail=None if markov.p_wait and factor else NO_WAIT,
        _service_level=None,
    )


def _more_than(arrival: float, service: Distribution, counts: IntArray) -> FloatArray:
    """Return the chance that more than each of these counts arrive during one service."""
    from scipy.special import betainc, gammainc

    if isinstance(service, Hyperexponential):
        arrival_first = arrival / (arrival + 1 / service.means)
        return arrival_first ** (counts[:, None] + 1) @ service.weights
    if not service.sd:
        return gammainc(counts + 1, arrival * service.mean)
    odds = arrival * service.mean * service.scv
    return betainc(counts + 1, 1 / service.scv, odds / (1 + odds))


def _shares(arrival: float, service: Distribution, states: int) -> FloatArray:
    """Return the first shares of time. Each level is crossed as often upward as downward:

    p(n) P(A = 0) = p(0) P(A > n - 1) + Σ p(k) P(A > n - k) over 0 < k < n,

    where A is the arrivals during a service. Every term is positive, so nothing cancels.
    """
    from scipy.signal import lfilter

    require_states(states)
    more = _more_than(arrival, service, np.arange(states))
    more = more[: np.count_nonzero(more) or 1]
    require_states(states * len(more) / 1000)
    empty = np.zeros(states)
    empty[0] = 1 - arrival * service.mean
    return np.append(empty[0], lfilter(more, np.append(1 - more[0], -more[1:]), empty)[:-1])


def _probability(arrival: float, service: Distribution, n: IntArray) -> FloatArray:
    return _shares(arrival, service, int(n.max()) + 1)[n]


def _constant_tail(arrival: float, service: Distribution, time: float) -> float:
    """M/D/1 by Franx (2001), whose terms do not cancel as those of Erlang's own formula do."""
    from scipy.special import gammainc
    from scipy.stats import poisson

    load = arrival * service.mean
    services = math.floor(time / service.mean) + 1
    expected = arrival * (services * service.mean - time)
    # The shares fall faster than load ** n, so this many more leave nothing that a float can hold.
    shares = _shares(arrival, service, services + 20 + math.ceil(40 / (1 - load)))
    at_least = shares[::-1].cumsum()[::-1]
    newcomers = np.arange(services)
    crowded = poisson.pmf(newcomers, expected) @ at_least[services + 1 - newcomers]
    return crowded + gammainc(services, expected)


def _phase_tail(arrival: float, service: Erlang | Hyperexponential, time: float) -> float:
    """The wait is a geometric sum of remaining services, and so is of phase type too."""
    from scipy.linalg import expm

    phases = service.stages if isinstance(service, Erlang) else len(service.means)
    if phases > _MAX_PHASES:
        raise ValueError(f"{phases:,} phases are over the limit of {_MAX_PHASES:,}. Simulate it.")
    if isinstance(service, Erlang):
        found_in = np.full(phases, arrival * service.mean / phases)
        rates = phases / service.mean * (np.eye(phases, k=1) - np.eye(phases))
    else:
        found_in = arrival * service.weights * service.means
        rates = np.diag(-1 / service.means)
    return found_in @ expm((rates - np.outer(rates.sum(axis=1), found_in)) * time).sum(axis=1)
