"""The description of a queueing network, checked as it is made."""

import math
import reprlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from types import MappingProxyType
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from gradless.core.checks import one_of, real_number, whole_number
from gradless.queues.arrivals import Population, Schedule, Source, source
from gradless.queues.distributions import Distribution, amount, distribution

MAX_STATIONS = 10_000
# A routing row this close to 1 is taken as 1, so that thirds and float32 shares work.
ROUNDING = 1e-7

Routing = Mapping[str, str | Mapping[str, float]]
ShiftEnd = Literal["finish", "resume"]
Value = TypeVar("Value")


class DeadlockError(RuntimeError):
    """Full stations wait for each other, so that none can ever move again."""


def count(name: str, value: float) -> float:
    """Return `value` as a whole number of at least 1, or as infinity."""
    if (type(value) is int and value > 0) or value == math.inf:
        return value
    return whole_number(name, value)


def fixed_servers(servers: float) -> float:
    """Return a number of servers that follows no Schedule."""
    if isinstance(servers, list | tuple | np.ndarray):
        raise TypeError(f"servers = {servers!r} has no times. Use Schedule(servers, durations).")
    return count("servers", servers)


def _most_on_duty(shifts: Schedule) -> int:
    staff = shifts.rates.tolist()
    for step, servers in enumerate(staff):
        if not servers.is_integer():
            raise ValueError(
                f"servers has {servers!r} in step {step} of its Schedule. Give whole numbers."
            )
    return int(max(staff))


@dataclass(frozen=True)
class Station:
    """Servers that share one waiting line.

    Parameters
    ----------
    service : Distribution
        How long a service takes.
    servers : int, math.inf or Schedule
        A `Schedule` gives the number on duty in each shift.
    capacity : int or math.inf
        The most customers present, counting those at the servers.
    patience : Distribution, optional
        How long a customer waits before leaving the network unserved.
    when_full : "block" or "lose"
        A customer from another station who finds this one full either holds their server until
        there is room, or is lost. One from outside is always lost.
    shift_end : "finish" or "resume"
        When the number on duty falls, idle servers leave first. With "finish", the others leave
        as they finish, and the extra time is overtime. With "resume" they leave at once, and their
        customers go back to the head of the line for the rest of their service.

    Examples
    --------
    >>> from gradless.queues import Lognormal
    >>> Station(Lognormal(mean=4, sd=2), servers=3, capacity=10).when_full
    'block'
    """

    service: Distribution
    _: KW_ONLY
    servers: float | Schedule = 1
    capacity: float = math.inf
    patience: Distribution | None = None
    when_full: Literal["block", "lose"] = "block"
    shift_end: ShiftEnd = "finish"

    def __post_init__(self) -> None:
        distribution("service", self.service)
        if self.patience is not None:
            distribution("patience", self.patience)
        one_of("when_full", self.when_full, ("block", "lose"))
        one_of("shift_end", self.shift_end, ("finish", "resume"))
        servers, capacity = self.servers, count("capacity", self.capacity)
        if isinstance(servers, Schedule):
            most: float = _most_on_duty(servers)
        else:
            most = fixed_servers(servers)
            servers = min(most, capacity)
        if capacity < most < math.inf:
            raise ValueError(
                f"capacity = {capacity} is below servers = {most}. It counts those in "
                f"service, so {capacity} waiting places make a capacity of {most + capacity}."
            )
        vars(self).update(servers=servers, capacity=capacity)

    @property
    def mean_servers(self) -> float:
        """The number of servers on duty, averaged over the shifts."""
        return self.servers.mean_rate if isinstance(self.servers, Schedule) else self.servers

    @property
    def most_servers(self) -> float:
        """The number of servers in the largest shift."""
        return _most_on_duty(self.servers) if isinstance(self.servers, Schedule) else self.servers


@dataclass(frozen=True)
class CustomerClass:
    """Customers with their own arrivals, and whatever else sets them apart.

    Parameters
    ----------
    arrivals : dict
        As for `Network`.
    priority : float
        The lowest number is served first. A service that has begun is never interrupted.
    service, patience, routing : dict, optional
        By station, what replaces the station's own times or the network's routing row.

    Examples
    --------
    >>> CustomerClass({"desk": 0.2}, priority=1).priority
    1
    """

    arrivals: Mapping[str, float | Source]
    _: KW_ONLY
    priority: float = 0
    service: Mapping[str, Distribution] = field(default_factory=dict)
    patience: Mapping[str, Distribution] = field(default_factory=dict)
    routing: Routing = field(default_factory=dict)


class Path(NamedTuple):
    """A class of customers with the defaults filled in, and the stations numbered."""

    priority: float
    sources: dict[int, Source]
    service: list[Distribution]
    patience: list[Distribution | None]
    routes: list[dict[int, float]]


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Network:
    """Named stations, the arrivals to them, and the routes between them.

    Parameters
    ----------
    stations : dict of Station
        By name.
    arrivals : dict
        By station: a Poisson rate, a distribution of the gaps, a `Schedule`, a `Population`, or
        "saturated" for a station that never runs out of work.
    routing : dict, optional
        By station: the next station, or a dict of stations and their probabilities. The rest of
        the probability leaves the network.
    classes : dict of CustomerClass
        In place of `arrivals`, for several kinds of customer.

    Examples
    --------
    >>> from gradless.queues import Exponential
    >>> Network(
    ...     {"make": Station(Exponential(mean=1)), "test": Station(Exponential(mean=0.5))},
    ...     arrivals={"make": 0.6},
    ...     routing={"make": "test", "test": {"make": 0.1}},
    ... )
    Network(stations=['make', 'test'], classes=['all'])
    """

    _stations: dict[str, Station]
    paths: dict[str, Path]

    def __init__(
        self,
        stations: Mapping[str, Station],
        arrivals: Mapping[str, float | Source] | None = None,
        routing: Routing | None = None,
        *,
        classes: Mapping[str, CustomerClass] | None = None,
    ) -> None:
        if (arrivals is None) == (classes is None):
            raise TypeError("A Network needs one of arrivals= and classes=.")
        stations = _all_of(Station, "stations", stations)
        if len(stations) > MAX_STATIONS:
            raise ValueError(f"{len(stations):,} stations are over the limit of {MAX_STATIONS:,}.")
        if arrivals is not None:
            classes = {"all": CustomerClass(arrivals)}
        numbers = {name: number for number, name in enumerate(stations)}
        routes = _routes({} if routing is None else routing, numbers)
        paths = {
            name: _path(kind, stations, numbers, routes)
            for name, kind in _all_of(CustomerClass, "classes", classes).items()
        }
        if not any(path.sources for path in paths.values()):
            raise ValueError("Nobody arrives. Give a station an arrival rate above zero.")
        vars(self).update(_stations=stations, paths=paths)

    @property
    def stations(self) -> Mapping[str, Station]:
        """The stations by name. For another design, make another network."""
        return MappingProxyType(self._stations)

    def __repr__(self) -> str:
        return f"Network(stations={list(self.stations)}, classes={list(self.paths)})"


def _all_of(kind: type[Value], name: str, given: Mapping[str, Value] | None) -> dict[str, Value]:
    if not isinstance(given, Mapping) or not given:
        raise TypeError(f"{name} = {given!r} must be a dict of names and {kind.__name__} objects.")
    for key, value in given.items():
        if not isinstance(value, kind):
            raise TypeError(f"{name}[{key!r}] = {value!r} must be a {kind.__name__}.")
    return dict(given)


def _by_station(
    name: str, given: Mapping[str, Value], numbers: dict[str, int]
) -> list[tuple[int, str, Value]]:
    """Return each entry's station number, its name for messages, and its value."""
    if not isinstance(given, dict | Mapping):
        raise TypeError(f"{name} = {given!r} must be a dict whose keys are station names.")
    try:
        return [(numbers[key], f"{name}[{key!r}]", value) for key, value in given.items()]
    except KeyError as key:
        known = reprlib.repr(list(numbers))
        raise ValueError(f"{name} names {key}, which is not among the stations {known}.") from None


def _routes(routing: Routing, numbers: dict[str, int]) -> dict[int, dict[int, float]]:
    routes = {}
    for origin, name, row in _by_station("routing", routing, numbers):
        entries = _by_station(name, {row: 1.0} if isinstance(row, str | int) else row, numbers)
        shares = {to: amount(label, share, zero=True) for to, label, share in entries if share != 0}
        total = sum(shares.values())
        if total > 1 + ROUNDING:
            raise ValueError(
                f"{name} sums to {total:.9g}. The probabilities of where to go next must sum to "
                "at most 1, and the rest leaves the network."
            )
        if total > 1 - ROUNDING:
            shares = {to: share / total for to, share in shares.items()}
        routes[origin] = shares
    return routes


def exit_share(route: dict[int, float]) -> float:
    """Return the probability of leaving the network after a station with this routing row."""
    share = 1 - sum(route.values())
    return share if share > ROUNDING / 2 else 0.0


def _path(
    kind: CustomerClass,
    stations: dict[str, Station],
    numbers: dict[str, int],
    shared_routes: dict[int, dict[int, float]],
) -> Path:
    listed = list(stations.values())
    routes = shared_routes | _routes(kind.routing, numbers)
    path = Path(
        real_number("priority", kind.priority),
        {},
        [station.service for station in listed],
        [station.patience for station in listed],
        [routes.get(number, {}) for number in range(len(listed))],
    )
    for number, name, times in _by_station("service", kind.service, numbers):
        path.service[number] = distribution(name, times)
    for number, name, times in _by_station("patience", kind.patience, numbers):
        path.patience[number] = distribution(name, times)
    for number, name, value in _by_station("arrivals", kind.arrivals, numbers):
        if (arrivals := source(name, value)) is not None:
            _check_pace(name, arrivals, listed[number], path.service[number])
            path.sources[number] = arrivals
    if routes:
        _check_exits(path, list(stations))
    return path


def _check_pace(name: str, arrivals: Source, station: Station, service: Distribution) -> None:
    """Refuse a source that would send endless customers in one instant."""
    if isinstance(arrivals, str) and (station.servers == math.inf or not service.mean):
        raise ValueError(f"{name} is saturated, so it needs finite servers that take some time.")
    instant = isinstance(arrivals, Population) and not arrivals.away.mean and arrivals.size
    if instant > station.capacity:
        raise ValueError(
            f"{name} has {instant} customers who come straight back, but room for "
            f"{station.capacity}. Raise the capacity, or give them some time away."
        )


def _check_exits(path: Path, names: list[str]) -> None:
    frontier, feeders = [], defaultdict(list)
    for origin, route in enumerate(path.routes):
        if exit_share(route):
            frontier.append(origin)
            continue
        for target in route:
            feeders[target].append(origin)
    free = set(frontier)
    while frontier and len(free) < len(names):
        found = set(feeders[frontier.pop()]) - free
        free |= found
        frontier += found
    if trapped := [name for number, name in enumerate(names) if number not in free]:
        raise ValueError(
            f"Customers at {trapped} can never leave. Let one of these routing rows sum to less "
            "than 1. For a closed network, let a Population leave and come straight back."
        )
