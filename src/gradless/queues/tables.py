"""A network, written out as the tables that the event loop reads."""

import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.queues import distributions as times
from gradless.queues import layout
from gradless.queues.arrivals import Population, Schedule, Source
from gradless.queues.layout import NOBODY, OUTSIDE, Records
from gradless.queues.network import Network, exit_share
from gradless.sampling.alias import build_table

# The bins for waits begin this far below the mean gap between completions.
_FINEST_WAIT = 2.0**-10


class Tables(NamedTuple):
    """The first fields of `State`, as they are at time 0."""

    laws: Records
    accept: FloatArray
    alias: IntArray
    values: FloatArray
    levels: IntArray
    sources: Records
    stations: Records
    cells: Records


class _Laws:
    """Numbers each distribution and routing row once."""

    def __init__(self) -> None:
        self.rows: list[tuple[int, int, int, float, float, float]] = []
        self.accept: list[Sequence[float] | FloatArray] = []
        self.alias: list[Sequence[int] | IntArray] = []
        self.values: list[Sequence[float] | FloatArray] = []
        self._size = 0
        self._numbers: dict[object, int] = {}

    def of_times(self, law: times.Distribution | Schedule | None) -> int:
        if law is None:
            return NOBODY
        if law not in self._numbers:
            self._numbers[law] = self._describe(law)
        return self._numbers[law]

    def of_route(self, route: dict[int, float]) -> int:
        if share := exit_share(route):
            route = route | {OUTSIDE: share}
        return self._add_table(layout.TABLE, list(route), list(route.values()))

    def _describe(self, law: times.Distribution | Schedule) -> int:
        match law:
            case times.Exponential():
                return self._add(layout.EXPONENTIAL, law.mean)
            case Schedule():
                edges, expected = law.edges()
                return self._add_table(layout.STEPS, np.append(expected, edges), None)
            case times.Distribution(sd=0):
                return self._add(layout.CONSTANT, law.mean)
            case times.Gamma():
                return self._add(layout.GAMMA, 1 / law.scv, law.mean * law.scv)
            case times.Lognormal():
                variance = math.log1p(law.scv)
                centre = math.log(law.mean) - variance / 2
                return self._add(layout.LOGNORMAL, centre, math.sqrt(variance))
            case times.Uniform():
                return self._add(layout.UNIFORM, law.low, c=law.high)
            case times.Triangular():
                return self._add(layout.TRIANGULAR, law.low, law.mode, law.high)
            case times.Hyperexponential():
                return self._add_table(layout.MIXTURE, law.means, law.weights)
            case times.Empirical():
                return self._add_table(layout.TABLE, law.data, law.weights)
        raise TypeError(f"{law!r} cannot be simulated. Pass a sample of it to Empirical.")

    def _add(self, family: int, a: float, b: float = 0, c: float = 0, size: int = 0) -> int:
        self.rows.append((family, self._size, size, a, b, c))
        return len(self.rows) - 1

    def _add_table(
        self,
        family: int,
        values: Sequence[float] | FloatArray,
        weights: Sequence[float] | FloatArray | None,
    ) -> int:
        size = len(values)
        number = self._add(family, 1, size=size // 2 if family == layout.STEPS else size)
        accept, alias = (
            ([1.0] * size, [0] * size)
            if weights is None or size == 1
            else build_table(np.array(weights))
        )
        self.accept.append(accept)
        self.alias.append(alias)
        self.values.append(values)
        self._size += size
        return number


def tabulate(network: Network) -> Tables:
    """Return the tables of an empty network."""
    laws, names, paths = _Laws(), list(network.stations), list(network.paths.values())
    sources: list[tuple[float, ...]] = []
    feeds: dict[int, int] = {}
    for kind, (label, path) in enumerate(network.paths.items()):
        for number, arrivals in path.sources.items():
            name = names[number]
            if arrivals == "saturated" and feeds.setdefault(number, len(sources)) != len(sources):
                raise ValueError(f"Two classes saturate {name!r}, and only one can.")
            mode, gaps, size = _timing(arrivals, network.stations[name].servers)
            key = stream_key((label, name))
            sources.append((mode, number, kind, laws.of_times(gaps), size, 0, 0, key))
    stations, cells, slowest = [], [], 0.0
    for number, (name, station) in enumerate(network.stations.items()):
        servers, capacity = (min(n, layout.UNLIMITED) for n in (station.servers, station.capacity))
        blocks, feed = station.when_full == "block", feeds.get(number, NOBODY)
        stations.append((servers, capacity, blocks, feed, 0, 0, stream_key(name)))
        pace = max(path.service[number].mean for path in paths) / servers or 1.0
        slowest = max(slowest, pace)
        for path in paths:
            service, patience = map(laws.of_times, (path.service[number], path.patience[number]))
            route = laws.of_route(path.routes[number])
            cells.append((service, patience, route, 0, 0, 0, 0, 1 / (pace * _FINEST_WAIT)))
    cells += [(0, 0, 0, 0, 0, 0, 0, 1 / (slowest * _FINEST_WAIT))] * len(paths)
    priorities = sorted({path.priority for path in paths})
    return Tables(
        np.array(laws.rows, layout.LAW),
        np.concatenate(laws.accept),
        np.concatenate(laws.alias),
        np.concatenate(laws.values, dtype=float),
        np.array([priorities.index(path.priority) for path in paths]),
        np.array(sources, layout.SOURCE),
        np.array(stations, layout.STATION),
        np.array(cells, layout.CELL),
    )


def _timing(arrivals: Source, servers: float) -> tuple[int, times.Distribution | Schedule, int]:
    """Return a source's mode, its gaps, and how many customers it sends at the start."""
    if isinstance(arrivals, str):
        return layout.SATURATED, times.Deterministic(0), int(servers)
    if isinstance(arrivals, Population):
        return layout.RETURNING, arrivals.away, arrivals.size
    return layout.OPEN, arrivals, 1


def stream_key(name: object) -> int:
    """Streams go by name, so that adding a station or a class leaves the others' alone."""
    return int.from_bytes(hashlib.blake2b(repr(name).encode(), digest_size=8).digest())
