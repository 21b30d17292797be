"""The definitions of the measures, for a whole run and for its intervals alike."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from gradless.arrays import FloatArray
from gradless.queues.arrivals import Schedule
from gradless.queues.network import Station
from gradless.queues.simulator.observations import COLUMNS, Observations

Figure = TypeVar("Figure")


@dataclass(frozen=True, eq=False, repr=False)
class Figures(ABC, Generic[Figure]):
    """Ratios of the tallies of some stations and classes, each worked out when first read."""

    _seen: Observations
    _station: int | None
    _classes: slice

    @cached_property
    def L(self) -> Figure:
        return self._ratio(self._area("present_area"), self._times)

    @cached_property
    def Lq(self) -> Figure:
        return self._ratio(self._area("waiting_area"), self._times, rare=self._can_wait)

    @cached_property
    def W(self) -> Figure:
        return self._ratio(self._tally("stay"), self._tally("left"))

    @cached_property
    def Wq(self) -> Figure:
        return self._ratio(self._tally("wait"), self._tally("left"), rare=self._can_wait)

    @cached_property
    def p_wait(self) -> Figure:
        return self._ratio(self._tally("waited"), self._tally("left"), 1, self._can_wait)

    @cached_property
    def p_block(self) -> Figure:
        bounded = any(station.capacity < math.inf for station in self._chosen)
        rare = bounded and (self._station is not None or self._can_lose)
        return self._ratio(self._tally("full"), self._tally("arrived"), 1, rare)

    @cached_property
    def p_abandon(self) -> Figure:
        paths = list(self._seen.network.paths.values())[self._classes]
        rare = self._can_wait and any(any(path.patience[self._rows]) for path in paths)
        return self._ratio(self._tally("abandoned"), self._tally("arrived"), 1, rare)

    @cached_property
    def throughput(self) -> Figure:
        return self._ratio(self._tally("served"), self._times)

    @cached_property
    def utilization(self) -> Figure:
        idle = self._area("waiting_area") + self._area("blocked_area")
        return self._per_server(self._area("present_area") - idle)

    @cached_property
    def blocked(self) -> Figure:
        """The share of the servers' time spent holding a customer who cannot move on."""
        return self._per_server(self._area("blocked_area"))

    @cached_property
    def overtime(self) -> Figure:
        """The mean number of servers at work after their shift has ended, for whatever class."""
        return self._ratio(self._of_servers("overtime_area"), self._times, rare=self._has_shifts)

    @property
    @abstractmethod
    def _tallies(self) -> FloatArray:
        """By batch, perhaps interval, and then station, class and column."""

    @abstractmethod
    def _ratio(
        self, totals: FloatArray, bases: FloatArray, most: float = math.inf, rare: bool = True
    ) -> Figure:
        """Estimate Σ totals / Σ bases over the batches, as `estimates.ratio` does."""

    @property
    def _rows(self) -> slice:
        """The stations covered."""
        if self._station is None:
            return slice(len(self._seen.network.stations))
        return slice(self._station, self._station + 1)

    @property
    def _row(self) -> int:
        """Where the customers are counted."""
        return -1 if self._station is None else self._station

    @property
    def _chosen(self) -> list[Station]:
        return list(self._seen.network.stations.values())[self._rows]

    @property
    def _has_shifts(self) -> bool:
        return any(isinstance(station.servers, Schedule) for station in self._chosen)

    @property
    def _has_endless_servers(self) -> bool:
        return any(station.servers == math.inf for station in self._chosen)

    @property
    def _can_wait(self) -> bool:
        paths = self._seen.network.paths.values()
        stations = list(enumerate(self._seen.network.stations.values()))[self._rows]
        return self._has_shifts or any(
            station.mean_servers < station.capacity
            and any(path.sources.get(number) != "saturated" for path in paths)
            for number, station in stations
        )

    @property
    def _can_lose(self) -> bool:
        paths = self._seen.network.paths.values()
        doors = {n for path in paths for n, source in path.sources.items() if source != "saturated"}
        stations = list(enumerate(self._seen.network.stations.values()))[self._rows]
        return any(
            station.capacity < math.inf and (station.when_full == "lose" or number in doors)
            for number, station in stations
        )

    @property
    def _times(self) -> FloatArray:
        return self._tallies[..., 0, 0, COLUMNS["time"]]

    def _tally(self, name: str) -> FloatArray:
        return self._tallies[..., self._row, self._classes, COLUMNS[name]].sum(axis=-1)

    def _area(self, name: str) -> FloatArray:
        return self._tallies[..., self._rows, self._classes, COLUMNS[name]].sum(axis=(-2, -1))

    def _of_servers(self, name: str) -> FloatArray:
        return self._tallies[..., self._rows, 0, COLUMNS[name]].sum(axis=-1)

    def _per_server(self, area: FloatArray) -> Figure:
        if self._has_endless_servers:
            return self._ratio(0 * area, self._times, 1, rare=False)
        there = self._of_servers("server_area") + self._of_servers("overtime_area")
        return self._ratio(area, there, 1, rare=False)
