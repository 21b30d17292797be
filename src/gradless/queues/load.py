"""How hard each station works, and how long the network takes to forget its past."""

import math
from typing import NamedTuple

import numpy as np

from gradless.arrays import FloatArray
from gradless.queues.arrivals import Population, Schedule, open_rate
from gradless.queues.distributions import Distribution, Lognormal
from gradless.queues.network import Network, Path, Station

_DENSE_STATIONS = 200
# Rates such as 0.3 and 3 × 0.1 differ only by rounding.
_FULL_LOAD = 1 - 1e-14


def require_stable(what: str, load: float, way_out: str = "") -> None:
    """Refuse a steady state that does not exist."""
    if load >= _FULL_LOAD:
        raise ValueError(
            f"{what} has a load of {load:.6g} (arrivals over what the servers can handle). At 1 "
            "or more the line grows without end, so there is no steady state. Add servers, a "
            f"capacity or abandonment.{way_out}"
        )


class Traffic(NamedTuple):
    """Arrival rates by class and station, as far as the model alone assures them.

    Customers who may have been lost or given up on the way, and those whose source slows down
    with the network, are left out. Unless `complete`, the rates are therefore a lower bound.
    """

    flows: list[list[float]]
    complete: bool
    loads: list[float]  # By station, from the customers who cannot go unserved there.


def traffic(network: Network) -> Traffic:
    """Follow the arrivals through the network."""
    stations = list(network.stations.values())
    flows, complete, loads = [], True, [0.0] * len(stations)
    for path in network.paths.values():
        rates = [0.0] * len(stations)
        for number, arrivals in path.sources.items():
            rates[number] = open_rate(arrivals) or 0.0
            complete &= rates[number] > 0
        leaks = [
            path.patience[number] is not None
            or (each.capacity < math.inf and (each.when_full == "lose" or number in path.sources))
            for number, each in enumerate(stations)
        ]
        if any(path.routes):
            complete &= not any(leaks)
            rates = _solve_traffic(path, rates, leaks)
        flows.append(rates)
        for number, station in enumerate(stations):
            if not leaks[number]:
                work = rates[number] * path.service[number].mean
                loads[number] += work / _most_effort(network, number, station)
    return Traffic(flows, complete, loads)


def _most_effort(network: Network, number: int, station: Station) -> float:
    """Return the mean number of servers at work if the line never empties, erring high."""
    shifts = station.servers
    if not isinstance(shifts, Schedule) or station.shift_end == "resume":
        return station.mean_servers
    # Each server who goes off duty first finishes a service.
    staff, services = shifts.rates.tolist(), (p.service[number] for p in network.paths.values())
    leavers = sum(max(staff[step - 1] - servers, 0) for step, servers in enumerate(staff))
    overtime = leavers * max(service.mean * max(service.scv, 1) for service in services)
    return min(shifts.mean_rate + overtime / shifts.period, max(staff))


def _solve_traffic(path: Path, outside: list[float], leaks: list[bool]) -> list[float]:
    """Solve flows = outside + Pᵀ flows."""
    size = len(outside)
    routes = [{} if leak else route for route, leak in zip(path.routes, leaks, strict=True)]
    targets = [target for route in routes for target in route]
    origins = [origin for origin, route in enumerate(routes) for _ in route]
    shares = [share for route in routes for share in route.values()]
    if size <= _DENSE_STATIONS:
        matrix = np.eye(size)
        matrix[targets, origins] -= shares
        flows = np.linalg.solve(matrix, outside)
    else:
        from scipy.sparse import csc_array, eye_array, linalg

        moves = csc_array((shares, (targets, origins)), (size, size))
        flows = linalg.spsolve(eye_array(size, format="csc") - moves, np.array(outside))
    return np.maximum(flows, 0).tolist()


def require_stable_network(network: Network, assured: Traffic, way_out: str = "") -> None:
    """Refuse a network with a station that is sure to get more work than it can do."""
    names, highest = list(network.stations), max(assured.loads)
    busiest = f"Station {names[assured.loads.index(highest)]!r}"
    require_stable(busiest if len(names) > 1 else "The queue", highest, way_out)


def outside_rate(network: Network) -> float:
    """Return the long-run rate of the arrivals that come whatever happens inside."""
    paths = network.paths.values()
    return sum(open_rate(source) or 0.0 for path in paths for source in path.sources.values())


def schedules(network: Network) -> list[Schedule]:
    """Return every Schedule, of arrivals or of servers."""
    sources = [source for path in network.paths.values() for source in path.sources.values()]
    servers = [station.servers for station in network.stations.values()]
    return [each for each in (*sources, *servers) if isinstance(each, Schedule)]


def longest_period(network: Network) -> float:
    """Return the longest period of any Schedule, or 0."""
    return max((schedule.period for schedule in schedules(network)), default=0.0)


def relaxation_time(
    network: Network,
    assured: Traffic,
    measured_flows: FloatArray,
    blocked: list[float],
    enough: float,
) -> float:
    """Return about how long the slowest station takes to forget its state.

    The work at a busy station moves like a reflected Brownian motion, which forgets in a time of
    variance / drift² (Whitt, "Planning queueing simulations", 1989). This comes from the model
    wherever it can, because a short run that missed the long lines also looks quick to forget.
    Only a run can tell how many servers at each station are `blocked` on average. The search ends
    at the first station that takes longer than `enough`.
    """
    flows = assured.flows if assured.complete else measured_flows.tolist()
    classes = list(zip(flows, network.paths.values(), strict=True))
    sources = [source for _, path in classes for source in path.sources.values()]
    arrival_scv = max(s.scv if isinstance(s, Distribution) else 1.0 for s in sources)
    closed = [source for source in sources if isinstance(source, Population)]
    crowd = sum(source.size for source in closed) if len(closed) == len(sources) else math.inf
    away = max((source.away.mean for source in closed), default=0.0)
    # The shortest run that is trusted then holds two periods in each of its batches.
    slowest = max(longest_period(network) / 5, away)
    for number, station in enumerate(network.stations.values()):
        work = _work(classes, number)
        if not work.busy:
            continue
        servers = station.mean_servers
        mean, drift = work.busy / work.rate, servers - work.busy - blocked[number]
        scv = arrival_scv if work.fed else max(arrival_scv, work.square / work.busy / mean - 1)
        variance = work.square + (scv - 1) * work.busy * mean
        line = (min(station.capacity, crowd) - min(servers, crowd)) * mean
        if work.saturated or servers == math.inf or variance <= 1e-12 * work.square:
            settling = 0.0
        else:
            settling = _settling(variance, drift, line, work)
        if crowd < math.inf and len(network.stations) == 1:
            settling = min(settling, away)  # The longer the line, the fewer arrive.
        # Runs that happened to see little blocking would otherwise pass, and be the wrong ones.
        margin = 3 if blocked[number] else 1
        slowest = max(slowest, work.square / (2 * work.busy) + margin * settling)
        if slowest > enough:
            break
    return slowest


class _Work(NamedTuple):
    """What comes to one station. The first three are per unit of time."""

    rate: float
    busy: float
    square: float  # The sum of squared service times.
    rarity: float
    patience: float  # The longest mean, among the classes that have one.
    fed: bool
    saturated: bool


def _work(classes: list[tuple[list[float], Path]], number: int) -> _Work:
    rate = busy = square = rarity = patience = 0.0
    fed = saturated = False
    for rates, path in classes:
        if flow := rates[number]:
            service = path.service[number]
            rate += flow
            busy += flow * service.mean
            square += flow * (service.mean**2 + service.sd**2)
            rarity += flow * _rarity(service)
            if (limit := path.patience[number]) is not None:
                patience = max(patience, limit.mean, service.mean)
            fed |= number in path.sources
            saturated |= isinstance(path.sources.get(number), str)
    return _Work(rate, busy, square, rate and rarity / rate, patience or math.inf, fed, saturated)


def _settling(variance: float, drift: float, line: float, work: _Work) -> float:
    """Return the relaxation time of a line that holds at most `line` units of work."""
    settling = variance / drift**2 if drift else math.inf
    if drift < 0:
        settling = max(settling, line / -drift)  # An overloaded line must first fill.
    elif drift < 1 and line == math.inf:
        # One huge service makes a backlog, and a run must be long enough to hold some.
        settling += work.rarity
    # Whatever the load, a bounded line is crossed in about length² / variance.
    return min(settling, line**2 / (4 * variance), work.patience)


def _rarity(service: Distribution) -> float:
    """Return the service time that it takes to sample a heavy tail: E[S] E[S⁴] / E[S²]²."""
    if not isinstance(service, Lognormal):
        return 0.0
    # What a cv of 1 needs is covered by the variance alone.
    return service.mean * max((1 + service.scv) ** 4 - 16, 0)
