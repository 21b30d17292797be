"""A network, written out as the tables that the event loop reads."""

import functools
import hashlib
import math
from array import array
from typing import NamedTuple

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.jit import compiled
from gradless.queues import distributions as times
from gradless.queues.arrivals import Population, Schedule, Source
from gradless.queues.network import Network, Station, exit_share
from gradless.queues.simulator import layout
from gradless.queues.simulator.layout import NOBODY, OUTSIDE, UNLIMITED, Records
from gradless.sampling.alias import build_table

# The bins for waits begin this far below the mean gap between completions. It is no round number,
# so that rounding cannot put a round wait on either side of a bin's edge.
_FINEST_WAIT = math.exp(-7)


class Tables(NamedTuple):
    """The first fields of `State`, as they are at time 0, and the room that they need."""

    laws: Records
    accept: FloatArray
    alias: IntArray
    values: FloatArray
    levels: IntArray
    sources: Records
    stations: Records
    cells: Records
    most_fed: int  # The most servers at a saturated station.


class _Laws:
    """Numbers each distribution and routing row once."""

    def __init__(self) -> None:
        self.rows: list[tuple[int, int, int, float, float, float]] = []
        self.weights, self.values = array("d"), array("d")
        self._numbers: dict[object, int] = {}

    def of_times(self, law: times.Distribution | Schedule | None) -> int:
        if law is None:
            return NOBODY
        number = self._numbers.get(law)
        if number is None:
            number = self._numbers[law] = self._describe(law)
        return number

    def of_route(self, route: dict[int, float]) -> int:
        if share := exit_share(route):
            route = route | {OUTSIDE: share}
        return self._add_table(layout.TABLE, list(route), list(route.values()))

    def of_shifts(self, shifts: Schedule) -> int:
        steps = np.append(shifts.rates, shifts.durations)
        return self._add_table(layout.STEPS, steps, np.ones(len(steps)))

    def _describe(self, law: times.Distribution | Schedule) -> int:
        if isinstance(law, times.Exponential):
            return self._add(layout.EXPONENTIAL, law.mean)
        if isinstance(law, Schedule):
            edges, expected = law.edges()
            steps = np.append(expected, edges)
            return self._add_table(layout.STEPS, steps, np.ones(len(steps)))
        if not law.sd:
            return self._add(layout.CONSTANT, law.mean)
        if isinstance(law, times.Lognormal):
            variance = math.log1p(law.scv)
            centre = math.log(law.mean) - variance / 2
            return self._add(layout.LOGNORMAL, centre, math.sqrt(variance))
        if isinstance(law, times.Gamma):
            return self._add(layout.GAMMA, 1 / law.scv, law.mean * law.scv)
        if isinstance(law, times.Uniform):
            return self._add(layout.UNIFORM, law.low, c=law.high)
        if isinstance(law, times.Triangular):
            return self._add(layout.TRIANGULAR, law.low, law.mode, law.high)
        if isinstance(law, times.Hyperexponential):
            return self._add_table(layout.MIXTURE, law.means, law.weights)
        if isinstance(law, times.Empirical):
            return self._add_table(layout.TABLE, law.data, law.weights)
        raise TypeError(f"{law!r} cannot be simulated. Pass a sample of it to Empirical.")

    def _add(self, family: int, a: float, b: float = 0, c: float = 0, size: int = 0) -> int:
        self.rows.append((family, len(self.values), size, a, b, c))
        return len(self.rows) - 1

    def _add_table(
        self,
        family: int,
        values: list[float] | FloatArray,
        weights: list[float] | FloatArray,
    ) -> int:
        size = len(values)
        number = self._add(family, 1, size=size // 2 if family == layout.STEPS else size)
        for table, numbers in (self.values, values), (self.weights, weights):
            if isinstance(numbers, list):
                table.fromlist(numbers)
            else:
                table.frombytes(numbers.tobytes())
        return number


def tabulate(network: Network) -> Tables:
    """Return the tables of an empty network."""
    laws, names, paths = _Laws(), list(network.stations), list(network.paths.values())
    listed, keys = list(network.stations.values()), [stream_key(name) for name in names]
    sources: list[tuple[float, ...]] = []
    feeds: dict[int, int] = {}
    for kind, (label, path) in enumerate(network.paths.items()):
        class_key = stream_key(("class", label))
        for number, arrivals in path.sources.items():
            if arrivals == "saturated" and feeds.setdefault(number, len(sources)) != len(sources):
                raise ValueError(f"Two classes saturate {names[number]!r}, and only one can.")
            mode, gaps, size = _timing(arrivals, listed[number])
            key = class_key ^ keys[number]
            sources.append((mode, number, kind, laws.of_times(gaps), size, 0, 0, key))
    stations, cells, slowest = [], [], 0.0
    for number, station in enumerate(listed):
        servers, capacity = _first_servers(station), min(station.capacity, UNLIMITED)
        blocks, feed = station.when_full == "block", feeds.get(number, NOBODY)
        resumes, shifts, most = False, NOBODY, servers
        if isinstance(station.servers, Schedule):
            resumes, shifts = station.shift_end == "resume", laws.of_shifts(station.servers)
            most = int(station.most_servers)
        stations.append(
            (servers, capacity, blocks, feed, resumes, shifts, 0, 0, 0, 0, keys[number])
        )
        pace = max([path.service[number].mean for path in paths]) / most or 1.0
        slowest = max(slowest, pace)
        for path in paths:
            service = laws.of_times(path.service[number])
            patience = laws.of_times(path.patience[number])
            route = laws.of_route(path.routes[number])
            cells.append((service, patience, route, 0, 0, 0, 0, 1 / (pace * _FINEST_WAIT)))
    cells += [(0, 0, 0, 0, 0, 0, 0, 1 / (slowest * _FINEST_WAIT))] * len(paths)
    priorities = sorted({path.priority for path in paths})
    rows, accept = np.array(laws.rows, layout.LAW), np.array(laws.weights)
    return Tables(
        rows,
        accept,
        _build_alias_tables(rows, accept),
        np.array(laws.values),
        np.array([priorities.index(path.priority) for path in paths]),
        np.array(sources, layout.SOURCE),
        np.array(stations, layout.STATION),
        np.array(cells, layout.CELL),
        max([int(listed[number].most_servers) for number in feeds], default=0),
    )


@compiled
def _build_alias_tables(laws: Records, weights: FloatArray) -> IntArray:
    """Turn each law's span of `weights` into its acceptances, and return the aliases."""
    alias = np.zeros(len(weights), np.int64)
    for law in laws:
        if law.size:
            accept, others = build_table(weights[law.first : law.first + law.size])
            for index in range(law.size):
                weights[law.first + index], alias[law.first + index] = accept[index], others[index]
    return alias


def _first_servers(station: Station) -> int:
    servers = station.servers
    return int(servers.rates[0] if isinstance(servers, Schedule) else min(servers, UNLIMITED))


def _timing(arrivals: Source, station: Station) -> tuple[int, times.Distribution | Schedule, int]:
    """Return a source's mode, its gaps, and how many customers it sends at the start."""
    if isinstance(arrivals, str):
        return layout.SATURATED, times.Deterministic(0), _first_servers(station)
    if isinstance(arrivals, Population):
        return layout.RETURNING, arrivals.away, arrivals.size
    return layout.OPEN, arrivals, 1


@functools.lru_cache(maxsize=4096, typed=True)
def stream_key(name: object) -> int:
    """Streams go by name, so that adding a station or a class leaves the others' alone."""
    text = repr(name.item() if isinstance(name, np.generic) else name)
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
