"""Open Jackson networks, where each station behaves as its own M/M/c queue."""

import math
from dataclasses import replace
from functools import partial
from typing import NoReturn

import numpy as np

from gradless.queues import load
from gradless.queues.arrivals import Schedule
from gradless.queues.distributions import Exponential
from gradless.queues.formulas.birth_death import NO_WAIT, Chain, listed_then_geometric
from gradless.queues.formulas.solution import Solution
from gradless.queues.network import Network


def solve_network(network: Network) -> Solution:
    """Return the totals for a customer's whole trip, and each station's figures for one visit."""
    _require_product_form(network)
    traffic = load.traffic(network)
    load.require_stable_network(network, traffic)
    flows = traffic.flows
    service = next(iter(network.paths.values())).service
    stations = {
        name: _station(
            sum(rates[number] for rates in flows), service[number].mean, station.mean_servers
        )
        for number, (name, station) in enumerate(network.stations.items())
    }
    rate = load.outside_rate(network)
    L, Lq = sum(part.L for part in stations.values()), sum(part.Lq for part in stations.values())
    return Solution(
        L=L,
        Lq=Lq,
        W=L / rate,
        Wq=Lq / rate,
        # Waits along a route depend on each other, so they do not combine.
        p_wait=next(iter(stations.values())).p_wait if _is_one_visit(network) else math.nan,
        p_block=0.0,
        p_abandon=0.0,
        throughput=rate,
        utilization=(L - Lq) / sum(station.mean_servers for station in network.stations.values()),
        method="Jackson network",
        stations=stations,
    )


def _is_one_visit(network: Network) -> bool:
    return len(network.stations) == 1 and not any(p.routes[0] for p in network.paths.values())


def _station(rate: float, mean_service: float, servers: float) -> Solution:
    if rate:
        return Chain(rate, 1 / mean_service, servers).solve()
    unused = Solution(0.0, 0.0, mean_service, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, "never visited")
    empty = partial(listed_then_geometric, np.ones(1), 0.0)
    return replace(unused, _probability=empty, _wait_tail=NO_WAIT)


def _require_product_form(network: Network) -> None:
    paths = list(network.paths.values())
    if len({path.priority for path in paths}) > 1:
        _refuse("its classes have priorities")
    for number, (name, station) in enumerate(network.stations.items()):
        if isinstance(station.servers, Schedule):
            _refuse(f"the servers at {name!r} follow a Schedule")
        if station.capacity < math.inf:
            _refuse(f"{name!r} has a finite capacity")
        for path in paths:
            service = path.service[number]
            if path.patience[number]:
                _refuse(f"customers abandon {name!r}")
            if not isinstance(service, Exponential):
                _refuse(f"the service at {name!r} is not exponential")
            if service.mean != paths[0].service[number].mean:
                _refuse(f"the service at {name!r} differs by class")
            if number in path.sources and not isinstance(path.sources[number], Exponential):
                _refuse(f"the arrivals at {name!r} are not Poisson at a constant rate")


def _refuse(reason: str) -> NoReturn:
    raise ValueError(f"This is not an open Jackson network: {reason}. Use gl.queues.simulate.")
