"""The intervals into which a run is cut, and the ledger that its replications fill."""

import math

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.checks import require_memory
from gradless.queues import load
from gradless.queues.arrivals import end_to_end, step_lengths
from gradless.queues.distributions import amount
from gradless.queues.network import Network
from gradless.queues.simulator import layout
from gradless.queues.simulator.layout import NOBODY, TIE, Records

MAX_INTERVALS = 100_000


def interval_edges(network: Network, interval: ArrayLike, horizon: float) -> FloatArray:
    """Return the edges of the intervals in one cycle, after which they repeat."""
    if np.ndim(interval):
        lengths = step_lengths("interval", interval)
        _require_few(len(lengths))
        return end_to_end(lengths)
    length, cycle = amount("interval", interval), min(_common_period(network), horizon)
    _require_few(cycle / length)
    count = math.ceil(cycle / length * (1 - TIE))
    return np.append(length * np.arange(count, dtype=np.float64), cycle)


def _require_few(intervals: float) -> None:
    if intervals > MAX_INTERVALS:
        raise ValueError(
            f"interval makes {intervals:,.0f} intervals, over the limit of {MAX_INTERVALS:,}. "
            "Make them longer."
        )


def _common_period(network: Network) -> float:
    """Return the longest period if every Schedule repeats with it, and otherwise infinity."""
    periods = [schedule.period for schedule in load.schedules(network)]
    longest = max(periods, default=math.inf)
    fits = all(abs(math.remainder(longest, period)) <= TIE * longest for period in periods)
    return longest if fits else math.inf


class Day:
    """The cycle of intervals onto which the time from `start` to `end` is folded.

    A batch of the ledger holds some of the replications, or neighbouring cycles of the only one.
    """

    def __init__(
        self,
        network: Network,
        edges: FloatArray,
        start: float,
        end: float,
        within: float | None,
        replications: int,
    ) -> None:
        self.edges, self.within = edges, within
        first = math.floor(start / edges[-1] * (1 + TIE))
        cycles = max(math.ceil(end / edges[-1] * (1 - TIE)) - first, 1)
        self._span, self._cycles, self._alone = (start, end), (first, cycles), replications == 1
        self.batches = min(cycles if self._alone else replications, layout.SECTIONS)
        intervals, cells = len(edges) - 1, (len(network.stations) + 1) * len(network.paths)
        require_memory(
            self.batches * intervals * cells * layout.TALLY.itemsize,
            f"Keeping {intervals:,} intervals for each class at each station",
            "Make them longer.",
        )
        self.ledger: Records = np.zeros((self.batches * intervals, cells), layout.TALLY)

    def diary(self, replication: int) -> Records:
        """Return a replication's diary, as it is at time 0."""
        batches = (0, self.batches) if self._alone else (replication % self.batches, 1)
        place = (self._cycles[0], 0, NOBODY, 0, 0, 0)
        row = (*self._cycles, *batches, *place, *self._span, self.within or 0.0)
        return np.array([row], layout.DIARY)
