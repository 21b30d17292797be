"""`solve`, which finds the formula that fits, and the staffing questions built on it."""

import bisect
import math
from typing import Unpack

from gradless.core.checks import probability
from gradless.queues import kendall
from gradless.queues.arrivals import Population, Schedule
from gradless.queues.distributions import Distribution, Erlang, Exponential, amount
from gradless.queues.formulas import general
from gradless.queues.formulas.birth_death import Chain
from gradless.queues.formulas.jackson import solve_network
from gradless.queues.formulas.solution import Solution
from gradless.queues.network import Network, count


def solve(model: str | Network, **parameters: Unpack[kendall.Parameters]) -> Solution:
    """Return the steady state of a queue, or of an open Jackson network.

    Parameters
    ----------
    model : str or Network
        Kendall notation A/B/c/K/N in any letter case: the arrivals, the service, the servers, and
        optionally the capacity (counting those in service) and the population.
    servers : int, optional
        The number that the letter c stands for, as in "M/M/c".
    arrival_rate : float
        With a finite population, the rate of each member who is away.
    service_rate : float
        The rate of each server.
    abandon_rate : float, optional
        The rate at which each waiting customer gives up, as in Erlang A.
    arrival_cv, service_cv : float
        For G and H2, the standard deviation over the mean.
    interarrival, service, patience : Distribution
        Each takes the place of a rate and its cv.

    Returns
    -------
    Solution

    Raises
    ------
    ValueError
        If the queue is unstable, or no formula fits it.

    Examples
    --------
    >>> queue = solve("M/M/10", arrival_rate=9, service_rate=1)
    >>> round(queue.p_wait, 6), round(queue.wait_tail(1), 4)
    (0.668732, 0.246)
    """
    if isinstance(model, Network):
        kendall.refuse_parameters(parameters)
        return solve_network(model)
    station, arrivals, shape_known = kendall.parse(model, parameters, for_formula=True)
    service, patience, servers = station.service, station.patience, station.servers
    gaps, population = (
        (arrivals.away, arrivals.size) if isinstance(arrivals, Population) else (arrivals, math.inf)
    )
    if not isinstance(gaps, Distribution) or isinstance(servers, Schedule):
        raise ValueError("A Schedule has no steady state to solve. Use gl.queues.simulate.")
    # Where nobody can wait, only the mean of the service matters.
    insensitive = servers >= min(station.capacity, population)
    if _memoryless(gaps) and (
        insensitive or (_memoryless(service) and (not patience or _memoryless(patience)))
    ):
        rates = 1 / gaps.mean, 1 / service.mean
        abandon = 1 / patience.mean if patience else 0.0
        return Chain(*rates, servers, station.capacity, population, abandon).solve()
    if patience or min(station.capacity, population) < math.inf:
        raise ValueError(
            f"No formula fits {model!r}: a capacity, a population or abandonment needs "
            "exponential times. Use gl.queues.simulate, which takes the same arguments."
        )
    if _memoryless(gaps) and servers == 1:
        return general.single_server(1 / gaps.mean, service, shape_known)
    return general.approximate(gaps, service, servers)


def _memoryless(times: Distribution) -> bool:
    return isinstance(times, Exponential) or (isinstance(times, Erlang) and times.stages == 1)


def erlang_b(servers: int, erlangs: float) -> float:
    """Return the share of calls lost where nobody can wait.

    `erlangs` is the offered traffic: the arrival rate times the mean service time.

    >>> round(erlang_b(15, 8.108), 4)
    0.01
    """
    lines, traffic = count("servers", servers), amount("erlangs", erlangs, zero=True)
    return traffic and Chain(traffic, 1, lines, lines).solve().p_block


def erlang_c(servers: int, erlangs: float) -> float:
    """Return the share of calls that wait, where all wait as long as it takes.

    >>> round(erlang_c(10, 9), 6)
    0.668732
    """
    agents, traffic = count("servers", servers), amount("erlangs", erlangs, zero=True)
    return traffic and Chain(traffic, 1, agents).solve().p_wait


def erlang_a(
    servers: int, *, arrival_rate: float, service_rate: float, abandon_rate: float
) -> Solution:
    """Return the steady state of M/M/c where each waiting caller gives up at `abandon_rate`.

    >>> round(erlang_a(10, arrival_rate=10, service_rate=1, abandon_rate=1).p_abandon, 4)
    0.1251
    """
    arrival, service, abandon = _rates(arrival_rate, service_rate, abandon_rate)
    return Chain(arrival, service, count("servers", servers), abandon=abandon).solve()


def fewest_servers(
    *,
    arrival_rate: float,
    service_rate: float,
    service_level: float,
    within: float = 0.0,
    abandon_rate: float = 0.0,
    waiting_places: float = math.inf,
) -> int:
    """Return the fewest servers that answer the share `service_level` of arrivals `within` a time.

    Times are exponential. Callers who give up or are turned away count as not answered, so
    `waiting_places=0` sizes a loss system by Erlang B.

    Examples
    --------
    A hundred calls of 3 minutes in half an hour, with 80% to be answered in 20 seconds:

    >>> fewest_servers(arrival_rate=100 / 30, service_rate=1 / 3, service_level=0.8, within=1 / 3)
    14
    """
    arrival, service, abandon = _rates(arrival_rate, service_rate, abandon_rate)
    level, within = probability("service_level", service_level), amount("within", within, zero=True)
    places = count("waiting_places", waiting_places) if waiting_places else 0

    def enough(servers: int) -> bool:
        queue = Chain(arrival, service, servers, servers + places, abandon=abandon)
        return queue.solve().service_level(within) >= level

    # Too few to serve that share at all, or where nobody leaves unserved, to keep up.
    share = 1 + 1e-13 if places == math.inf and not abandon else level
    too_few, step = math.floor(share * arrival / service), 1
    while not enough(too_few + step):
        too_few, step = too_few + step, 2 * step
    candidates = range(too_few + 1, too_few + step + 1)
    return candidates[bisect.bisect_left(candidates, True, key=enough)]


def _rates(arrival: float, service: float, abandon: float) -> tuple[float, float, float]:
    return (
        amount("arrival_rate", arrival),
        amount("service_rate", service),
        amount("abandon_rate", abandon, zero=True),
    )
