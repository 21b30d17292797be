"""The measures of each interval of the day."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.notebook import html_table, html_tables
from gradless.queues.simulator.day import Day
from gradless.queues.simulator.estimates import Estimate, Estimates, rare_share, ratio
from gradless.queues.simulator.figures import Figures
from gradless.queues.simulator.observations import COLUMNS, Observations

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MEASURES = (
    *("arrival_rate", "service_level", "Wq", "W", "p_wait", "p_abandon", "p_block"),
    *("Lq", "L", "throughput", "utilization", "blocked", "overtime"),
)
_ROWS_SHOWN = 96


@dataclass(frozen=True, eq=False, repr=False)
class Intervals(Figures[Estimates]):
    """The `Measures` of each interval of the day, each as `Estimates`.

    Customers count in the interval in which they arrived, and are followed until they leave, even
    past the horizon. `L`, `Lq`, `utilization`, `blocked`, `overtime` and `servers` are averages
    over the time of the interval. The counts are arrays of totals over all the days measured:
    `arrivals = served + lost + abandoned`.

    Examples
    --------
    >>> from gradless.queues import Schedule, simulate
    >>> hours = simulate(
    ...     "D/D/c", servers=Schedule([1, 0, 2], durations=60), arrival_rate=0.1, service_rate=0.2,
    ...     horizon=180, interval=60, within=20,
    ... ).by_interval
    >>> hours.arrivals, hours.in_time
    (array([5, 6, 6]), array([5, 1, 6]))
    """

    _day: Day

    @property
    def starts(self) -> FloatArray:
        """When each interval begins."""
        return self._day.edges[:-1].copy()

    @property
    def ends(self) -> FloatArray:
        """When each interval ends. That instant belongs to the next one."""
        return self._day.edges[1:].copy()

    @property
    def within(self) -> float | None:
        """The longest wait that counts as in time."""
        return self._day.within

    @property
    def confidence(self) -> float:
        """The level of the confidence intervals."""
        return self._seen.confidence

    @property
    def arrivals(self) -> IntArray:
        return _count(self._tally("arrived"))

    @property
    def served(self) -> IntArray:
        return _count(self._tally("served"))

    @property
    def lost(self) -> IntArray:
        return _count(self._tally("lost"))

    @property
    def abandoned(self) -> IntArray:
        return _count(self._tally("abandoned"))

    @property
    def in_time(self) -> IntArray:
        """How many were served after waiting at most `within`."""
        return _count(self._in_time)

    @cached_property
    def service_level(self) -> Estimates:
        """The share of all arrivals who were served after waiting at most `within`."""
        rare = self._can_wait or self._can_lose
        return self._ratio(self._in_time, self._tally("arrived"), 1, rare)

    @cached_property
    def arrival_rate(self) -> Estimates:
        """Arrivals per unit of time."""
        return self._ratio(self._tally("arrived"), self._times)

    @cached_property
    def servers(self) -> FloatArray:
        """The mean number on duty, without overtime."""
        if self._has_endless_servers:
            return np.full(len(self), math.inf)
        mean = self._ratio(self._of_servers("server_area"), self._times).mean
        return mean.round(9)  # Sums of lengths of time round.

    def table(self) -> dict[str, Any]:
        """Return a row for each interval, as columns that are ready for `pandas.DataFrame`.

        Each measure has its mean, and its confidence interval as `name_low` and `name_high`.
        """
        columns = {"start": self.starts, "end": self.ends, "servers": self.servers}
        timed = () if self.within is None else ("in_time",)
        for name in ("arrivals", "served", *timed, "lost", "abandoned"):
            columns[name] = getattr(self, name)
        for name in self._known(MEASURES):
            each = getattr(self, name)
            columns |= {name: each.mean, f"{name}_low": each.low, f"{name}_high": each.high}
        return columns

    def plot(
        self, kind: str | None = None, *, target: float | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw a measure through the day, with its confidence band, over the servers on duty.

        `kind` names the measure: by default "service_level", or "Wq" for a run without `within`.
        `target` adds a level line. It needs the `plot` extra. Without `ax`, it makes a new figure.
        """
        from gradless.plots.queues import plot

        default = "Wq" if self.within is None else "service_level"
        return plot(self, kind or default, target, ax)

    @property
    def subject(self) -> dict[str, str]:
        """The station and the class that these figures are for, where they are not for all."""
        network, subject = self._seen.network, {}
        if self._station is not None:
            subject["station"] = list(network.stations)[self._station]
        if self._classes != slice(None):
            subject["class"] = list(network.paths)[self._classes.start]
        return subject

    def __len__(self) -> int:
        return len(self._day.edges) - 1

    def __str__(self) -> str:
        return self._as_text(len(self))

    def __repr__(self) -> str:
        return self._as_text(_ROWS_SHOWN)

    def _repr_html_(self) -> str:
        header, *rows = self._summary(_ROWS_SHOWN)
        facts = self.subject | {"note": self._note}
        return html_tables(facts, html_table(header, rows, len(self)))

    def _as_text(self, most: int) -> str:
        rows = self._summary(most)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        more = [f"and {len(self) - most:,} more"] if len(self) > most else []
        return "\n".join([*lines, *more, self._note])

    def _summary(self, most: int) -> list[tuple[str, ...]]:
        """Return a header, and the chief figures of the first intervals."""
        losses = {"p_abandon": self.abandoned, "p_block": self.lost}
        lost = [name for name, some in losses.items() if some.any()]
        chief, *others = self._known(["service_level", "Wq", *lost, "utilization"])
        columns = [
            ["start", *(f"{start:.6g}" for start in self.starts[:most])],
            ["servers", *(f"{servers:.6g}" for servers in self.servers[:most])],
            ["arrival_rate", *(f"{rate:.4g}" for rate in self.arrival_rate.mean[:most])],
            [chief, *map(_brief, [*getattr(self, chief)][:most])],
            *([name, *map(_number, getattr(self, name).mean[:most])] for name in others),
        ]
        return list(zip(*columns, strict=True))

    @property
    def _note(self) -> str:
        level = (
            "" if self.within is None else f"In time means a wait of at most {self.within:.4g}. "
        )
        if self._day.batches < 2:
            return level + "One day gives no confidence intervals. For those, pass replications=."
        note = f"Confidence intervals are at {self.confidence * 100:g}%."
        return level + (self._seen.objection or note)

    def _known(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name != "service_level" or self.within is not None]

    @property
    def _in_time(self) -> FloatArray:
        if self.within is None:
            raise AttributeError(
                "This run has no service level by interval. Pass the longest wait that is in time "
                "to simulate, as in within=0.5."
            )
        return self._tally("in_time")

    @property
    def _tallies(self) -> FloatArray:
        shape = self._day.batches, len(self), -1, len(self._seen.network.paths), len(COLUMNS)
        return self._day.ledger.view(float).reshape(shape)

    def _ratio(
        self, totals: FloatArray, bases: FloatArray, most: float = math.inf, rare: bool = True
    ) -> Estimates:
        base = bases.sum(axis=0)
        mean = np.divide(totals.sum(axis=0), base, np.full(len(base), math.nan), where=base > 0)
        each = partial(_estimate, self._seen, totals, bases, most, rare)
        return Estimates(np.minimum(np.maximum(mean, 0), most), each)


def _estimate(
    seen: Observations, totals: FloatArray, bases: FloatArray, most: float, rare: bool, index: int
) -> Estimate:
    """Estimate the ratio in one interval."""
    totals, bases, batches = totals[:, index], bases[:, index], seen.verdict.batches()
    if not bases.any():
        return Estimate(math.nan, math.nan, math.nan, math.nan)
    if np.count_nonzero(bases) < 2:  # Only one day reached this interval, or had anyone in it.
        batches = 0
    estimate = ratio(totals, bases, seen.confidence, batches, most, rare and seen.random)
    if batches < 2 or most != 1 or not math.isnan(estimate.stderr):
        return estimate
    # An hour with plenty of staff hardly ever misses, and that is worth knowing.
    runs = seen.replications if seen.replications > 1 else len(totals)
    low, high = rare_share(totals, bases, seen.confidence, runs)
    stderr = ratio(totals, bases, seen.confidence, batches, most, rare=False).stderr
    return Estimate(estimate.mean, low, high, stderr)


def _count(tally: FloatArray) -> IntArray:
    return tally.sum(axis=0).astype(np.int64)


def _number(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.3g}"


def _brief(estimate: Estimate) -> str:
    return _number(estimate.mean) if math.isnan(estimate.stderr) else f"{estimate:.3g}"
