"""How hard each station works, and how long the network takes to forget its past."""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.queues.arrivals import Population, Schedule, open_rate
from gradless.queues.distributions import Distribution, Lognormal
from gradless.queues.network import Network, Path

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


def assured_flows(network: Network) -> tuple[list[list[float]], bool]:
    """Return arrival rates by class and station, and whether those are all the arrivals.

    Customers who may have been lost or given up on the way, and those whose source slows down
    with the network, are left out. That makes the rates a lower bound.
    """
    flows, complete = [], True
    for path in network.paths.values():
        rates = [0.0] * len(network.stations)
        for number, arrivals in path.sources.items():
            rates[number] = open_rate(arrivals) or 0.0
            complete &= rates[number] > 0
        if any(path.routes):
            leaks = [_leaks(network, path, *station) for station in enumerate(network.stations)]
            complete &= not any(leaks)
            rates = _solve_traffic(path, rates, leaks)
        flows.append(rates)
    return flows, complete


def _leaks(network: Network, path: Path, number: int, name: str) -> bool:
    station = network.stations[name]
    loses = station.when_full == "lose" or number in path.sources
    return path.patience[number] is not None or (loses and station.capacity < math.inf)


def _solve_traffic(path: Path, outside: list[float], leaks: list[bool]) -> list[float]:
    """Solve flows = outside + Pᵀ flows."""
    size = len(outside)
    entries = [(number, number, 1.0) for number in range(size)] + [
        (target, origin, -share)
        for origin, route in enumerate(path.routes)
        for target, share in route.items()
        if not leaks[origin]
    ]
    rows, columns, values = zip(*entries, strict=True)
    if size <= _DENSE_STATIONS:
        matrix = np.zeros((size, size))
        np.add.at(matrix, (rows, columns), values)
        flows = np.linalg.solve(matrix, outside)
    else:
        from scipy.sparse import csc_array, linalg

        flows = linalg.spsolve(csc_array((values, (rows, columns))), np.array(outside))
    return np.maximum(flows, 0).tolist()


def require_stable_network(network: Network, way_out: str = "") -> None:
    """Refuse a network with a station that is sure to get more work than it can do."""
    flows, _ = assured_flows(network)
    for number, (name, station) in enumerate(network.stations.items()):
        work = sum(
            rates[number] * path.service[number].mean
            for path, rates in zip(network.paths.values(), flows, strict=True)
            if not _leaks(network, path, number, name)
        )
        what = f"Station {name!r}" if len(network.stations) > 1 else "The queue"
        require_stable(what, work / station.servers, way_out)


def outside_rate(network: Network) -> float:
    """Return the long-run rate of the arrivals that come whatever happens inside."""
    paths = network.paths.values()
    return sum(open_rate(source) or 0.0 for path in paths for source in path.sources.values())


def longest_period(network: Network) -> float:
    """Return the longest period of any Schedule, or 0."""
    sources = (source for path in network.paths.values() for source in path.sources.values())
    return max((source.period for source in sources if isinstance(source, Schedule)), default=0.0)


def relaxation_time(network: Network, measured_flows: FloatArray) -> float:
    """Return about how long the slowest station takes to forget its state.

    The work at a busy station moves like a reflected Brownian motion, which forgets in a time of
    variance / drift² (Whitt, "Planning queueing simulations", 1989). This comes from the model
    wherever it can, because a short run that missed the long lines also looks quick to forget.
    """
    assured, complete = assured_flows(network)
    flows = assured if complete else measured_flows.tolist()
    paths = list(network.paths.values())
    sources = [source for path in paths for source in path.sources.values()]
    arrival_scv = max(s.scv if isinstance(s, Distribution) else 1.0 for s in sources)
    closed = [source for source in sources if isinstance(source, Population)]
    crowd = sum(source.size for source in closed) if len(closed) == len(sources) else math.inf
    # The shortest run that is trusted then holds two periods in each of its batches.
    slowest = max([longest_period(network) / 5, *(source.away.mean for source in closed)])
    for number, station in enumerate(network.stations.values()):
        present = [(rates[number], path) for rates, path in zip(flows, paths, strict=True)]
        present = [(rate, path) for rate, path in present if rate > 0]
        services = [(rate, path.service[number]) for rate, path in present]
        work = sum(rate * service.mean for rate, service in services)
        if not work:
            continue
        mean = work / sum(rate for rate, _ in services)
        square = sum(rate * (service.mean**2 + service.sd**2) for rate, service in services)
        feeds = [path.sources.get(number) for path in paths]
        scv = arrival_scv if any(feeds) else max(arrival_scv, square / work / mean - 1)
        variance = max(square + (scv - 1) * work * mean, 0.0)
        drift = station.servers - work
        settling = variance / drift**2 if drift else math.inf
        # A bounded line is crossed in about length² / variance, whatever the load.
        length = (min(station.capacity, crowd) - min(station.servers, crowd)) * mean
        if "saturated" in feeds or not variance or station.servers == math.inf:
            settling = 0
        elif length < math.inf:
            settling = min(settling, length**2 / (4 * variance))
        elif all(patience := [path.patience[number] for _, path in present]):
            settling = min(settling, max(times.mean for times in patience if times))
        elif drift < 0 and not any(patience):
            settling = math.inf
        if 0 < drift < 1 and length == math.inf and not station.patience:
            # One huge service makes a backlog, and a run must be long enough to hold some.
            settling += max(_rarity(service) * rate / work * mean for rate, service in services)
        slowest = max(slowest, square / (2 * work) + settling)
    return slowest


def _rarity(service: Distribution) -> float:
    """Return the service time that it takes to sample a heavy tail: E[S] E[S⁴] / E[S²]²."""
    if not isinstance(service, Lognormal):
        return 0.0
    # What a cv of 1 needs is covered by the variance alone.
    return service.mean * max((1 + service.scv) ** 4 - 16, 0)
