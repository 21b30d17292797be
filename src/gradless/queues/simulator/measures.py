"""The result of a simulation. Each figure is worked out when it is first read."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.checks import probability
from gradless.queues.distributions import amount
from gradless.queues.formulas.solution import MEANINGS
from gradless.queues.simulator.estimates import Estimate, ratio
from gradless.queues.simulator.figures import Figures
from gradless.queues.simulator.intervals import Intervals
from gradless.queues.simulator.layout import TIE
from gradless.queues.simulator.observations import COLUMNS


@dataclass(frozen=True, eq=False, repr=False)
class Measures(Figures[Estimate]):
    """Estimates for the whole network, one station, one class, or one class at one station.

    `L`, `Lq`, `W`, `Wq`, `p_wait`, `p_block`, `p_abandon`, `throughput` and `utilization` are
    each an `Estimate` of what `Solution` has by that name, with the warm-up removed. The counts
    take in the warm-up: `arrivals = served + lost + abandoned + present`.
    """

    @cached_property
    def stations(self) -> dict[str, "Measures"]:
        """The same figures for each station, where a customer counts once a visit."""
        numbered = list(enumerate(self._seen.network.stations))[self._rows]
        return {name: Measures(self._seen, number, self._classes) for number, name in numbered}

    @cached_property
    def classes(self) -> dict[str, "Measures"]:
        """The same figures for each class."""
        numbered = list(enumerate(self._seen.network.paths))[self._classes]
        return {name: Measures(self._seen, self._station, slice(n, n + 1)) for n, name in numbered}

    @cached_property
    def by_interval(self) -> Intervals:
        """The figures for each interval of the day, if `simulate` was given `interval`."""
        if self._seen.day is None:
            raise AttributeError(
                "This run has no intervals. Pass their length to simulate, as in interval=60."
            )
        return Intervals(self._seen, self._station, self._classes, self._seen.day)

    @property
    def arrivals(self) -> int:
        return self._count("arrived")

    @property
    def served(self) -> int:
        return self._count("served")

    @property
    def lost(self) -> int:
        return self._count("lost")

    @property
    def abandoned(self) -> int:
        return self._count("abandoned")

    @property
    def present(self) -> int:
        return int(self._seen.present[self._rows, self._classes].sum())

    def wait_tail(self, time: float) -> Estimate:
        """Estimate the chance that a customer who is let in waits longer than `time`."""
        return self._tail(time)

    def service_level(self, time: float) -> Estimate:
        """Estimate the share of all arrivals who are served after waiting at most `time`."""
        in_time = self._waits[:, 0] @ self._share_within(time)
        ended = sum(self._tally(name) for name in ("served", "lost", "abandoned"))
        ended += self._seen.late[:, self._row, self._classes].sum(axis=-1)
        # Sections are grouped in runs, and replications in turn.
        order, groups = np.arange(len(self._times)), len(in_time)
        group = order % groups if self._seen.replications > 1 else order * groups // len(order)
        offered = np.bincount(group, ended).astype(float)
        return self._ratio(in_time, offered, 1, self._can_wait or self._can_lose)

    def wait_quantile(self, share: float) -> Estimate:
        """Estimate the wait that this share of the customers let in do not exceed."""
        wait = self._quantile(probability("share", share))
        if math.isnan(wait):
            return Estimate(wait, 0.0, math.inf, math.nan)
        # Woodruff's method: the uncertainty of the share at that wait, read back as waits.
        tail = self._tail(wait, 1 - share)
        if math.isnan(tail.stderr):
            return Estimate(wait, 0.0, math.inf, math.nan)
        low, high = (self._quantile(share + tail.mean - end) for end in (tail.high, tail.low))
        spread = tail.stderr and (high - low) * tail.stderr / (tail.high - tail.low)
        return Estimate(wait, low, high, spread)

    def __repr__(self) -> str:
        lines = [f"{name}: {getattr(self, name)}" for name in MEANINGS]
        lines += [f"overtime: {self.overtime}"] if self._has_shifts else []
        lines += self._notes()
        return f"{type(self).__name__}(\n  " + "\n  ".join(lines) + "\n)"

    def _notes(self) -> list[str]:
        names = ("arrivals", "served", "lost", "abandoned", "present")
        return [", ".join(f"{name}: {getattr(self, name):,}" for name in names)]

    @property
    def _tallies(self) -> FloatArray:
        return self._seen.sections

    def _count(self, name: str) -> int:
        return int(self._seen.totals[self._row, self._classes, COLUMNS[name]].sum())

    def _ratio(
        self,
        totals: FloatArray,
        bases: FloatArray,
        most: float = math.inf,
        rare: bool = True,
        tail: float = 1.0,
    ) -> Estimate:
        seen = self._seen
        batches = seen.verdict.batches(tail)
        return ratio(totals, bases, seen.confidence, batches, most, rare and seen.random)

    def _tail(self, time: float, share: float = 1.0) -> Estimate:
        waits = self._waits.sum(axis=1)
        longer = waits @ (1 - self._share_within(time))
        return self._ratio(longer, waits.sum(axis=1), 1, self._can_wait, share)

    @cached_property
    def _waits(self) -> FloatArray:
        """Counts by batch, unserved or not, and bin."""
        return self._seen.waits[:, self._row, self._classes].sum(axis=1, dtype=float)

    @cached_property
    def _edges(self) -> tuple[FloatArray, FloatArray]:
        """The least and greatest wait in each bin. A value that repeats is thus kept exactly."""
        ranges = self._seen.wait_range[self._row, self._classes]
        greatest = ranges[..., 1].max(axis=0)
        return np.minimum(ranges[..., 0].min(axis=0), greatest), greatest

    def _share_within(self, time: float) -> FloatArray:
        # Waits are differences of clock readings, so equal ones can differ by rounding.
        time = amount("time", time, zero=True) + TIE * self._seen.duration
        least, greatest = self._edges
        inside = (least <= time) & (time < greatest)
        return np.divide(time - least, greatest - least, (greatest <= time) * 1.0, where=inside)

    def _quantile(self, share: float) -> float:
        counts = self._waits.sum(axis=(0, 1))
        filled = np.flatnonzero(counts)
        if not len(filled):
            return math.nan
        shares = np.append(0, counts[filled].cumsum()) / counts.sum()
        waits = np.column_stack(self._edges)[filled].ravel()
        return float(np.interp(share, shares.repeat(2)[1:-1], waits))


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Measures):
    """The answer of `simulate`: the `Measures` of the whole network, and facts about the run.

    Attributes
    ----------
    seed : int
        Pass it as `seed` to repeat the run.
    records : dict of arrays, or None
        With `records=True`, one row a visit. `pandas.DataFrame(result.records)` loads them.
    """

    seed: int
    records: dict[str, Any] | None

    @property
    def duration(self) -> float:
        """The simulated time of a run, with its warm-up."""
        return self._seen.duration

    @property
    def warmup(self) -> float:
        """The time that was left out at the start of a run."""
        return self._seen.warmup

    @property
    def reliable(self) -> bool:
        """Whether the run is long enough for intervals. If not, `message` says what to do."""
        return self._seen.verdict.batches() > 0

    @property
    def message(self) -> str:
        """What the intervals are, or why there are none."""
        return self._seen.objection or f"Intervals are at {self._seen.confidence * 100:g}%."

    def _notes(self) -> list[str]:
        return [*super()._notes(), self.message]
