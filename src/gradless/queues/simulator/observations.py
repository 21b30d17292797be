"""What the runs saw, in batches, and how far those batches can be trusted."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.queues import load
from gradless.queues.distributions import Distribution
from gradless.queues.network import Network
from gradless.queues.simulator import layout
from gradless.queues.simulator.day import Day
from gradless.queues.simulator.estimates import lag_one_correlation
from gradless.queues.simulator.layout import State

COLUMNS = {name: column for column, name in enumerate(layout.TALLY.names or ())}

# What a customer who is still present at the end adds on leaving.
_LATE_COLUMNS = [COLUMNS[name] for name in ("left", "abandoned", "waited", "wait", "stay")]

_SHORTEST_RUN = 40  # In relaxation times.


class Verdict(NamedTuple):
    """The length of the run in relaxation times, or 0 with the reason why it cannot be trusted."""

    length: float
    most_batches: int = 0
    message: str = ""

    def batches(self, tail: float = 1.0) -> int:
        """Return how many batches are independent, for a figure that rests on this share."""
        length = self.length * min(4 * tail, 1)
        if length == math.inf:
            return self.most_batches
        batches = 16 if length > 2000 else 8 if length > 300 else 4
        return min(batches, self.most_batches) if length >= _SHORTEST_RUN else 0


class Observations:
    """Tallies by batch, station and class. The last station stands for the whole network.

    A batch is a section of the one run, or some of the replications.
    """

    def __init__(
        self, network: Network, confidence: float, replications: int, day: Day | None
    ) -> None:
        self.network, self.confidence, self.replications = network, confidence, replications
        self.traffic, self.day = load.traffic(network), day
        self._grid = (len(network.stations) + 1, len(network.paths))
        self._added = 0
        # Those who left after the end without giving up, whom no other tally of outcomes holds.
        batches = min(replications, layout.SECTIONS) if replications > 1 else layout.SECTIONS
        self.late = np.zeros((batches, *self._grid))

    def add(self, state: State, followed: bool) -> None:
        """Take in one finished run. Those present at its end may have been `followed` out."""
        snapshots = state.snapshots.view(float).reshape(-1, *self._grid, len(COLUMNS))
        sections = snapshots[1:] - snapshots[:-1]
        if followed:
            late = state.tallies.view(float).reshape(snapshots.shape[1:]) - snapshots[-1]
            sections[-1][..., _LATE_COLUMNS] += late[..., _LATE_COLUMNS]
            batch = self._added % layout.SECTIONS if self.replications > 1 else -1
            self.late[batch] += late[..., COLUMNS["left"]] - late[..., COLUMNS["abandoned"]]
        waits = state.waits[1:].reshape(layout.GROUPS, *self._grid, -1, layout.BINS)
        wait_range = state.wait_range.reshape(*self._grid, layout.BINS, 2)
        present = state.cells["present"].reshape(self._grid)[:-1]
        if not self._added:
            self.sections: FloatArray = sections
            self.waits: IntArray = waits
            self.wait_range: FloatArray = wait_range
            self.totals, self.present, self._warmups = snapshots[-1], present, snapshots[0]
            if self.replications > 1:
                self.sections = np.zeros_like(sections[: self.replications])
                self.waits = np.zeros_like(waits[: self.replications])
        else:
            self.totals, self.present = self.totals + snapshots[-1], self.present + present
            self._warmups = self._warmups + snapshots[0]
            for side, keep in enumerate((np.minimum, np.maximum)):
                self.wait_range[..., side] = keep(self.wait_range[..., side], wait_range[..., side])
        if self.replications > 1:
            self.sections[self._added % layout.SECTIONS] += sections.sum(axis=0)
            self.waits[self._added % layout.GROUPS] += waits.sum(axis=0)
        self._added += 1

    @property
    def duration(self) -> float:
        """The mean length of a run, warm-up included."""
        return float(self.totals[0, 0, COLUMNS["time"]]) / self.replications

    @property
    def warmup(self) -> float:
        """The mean length of the warm-up."""
        return float(self._warmups[0, 0, COLUMNS["time"]]) / self.replications

    @cached_property
    def random(self) -> bool:
        """Whether anything is left to chance."""
        return any(
            any(share < 1 for route in path.routes for share in route.values())
            or any(
                not isinstance(times, Distribution) or times.sd > 0
                for times in (*path.sources.values(), *path.service, *path.patience)
                if not isinstance(times, str | None)
            )
            for path in self.network.paths.values()
        )

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the run can be trusted. One slow station is enough to say no."""
        return self._judge(thorough=False)

    @property
    def objection(self) -> str:
        """Why it cannot, with the length that the slowest station needs. Empty if it can."""
        return self.verdict.message and self._judge(thorough=True).message

    def _judge(self, thorough: bool) -> Verdict:
        """Judge the length of the run against the model, and then against its own data."""
        fixed_stretch = not self.warmup or self.duration < 10 * load.longest_period(self.network)
        if self.replications > 1 and fixed_stretch:
            return Verdict(math.inf, layout.SECTIONS)
        times = self.sections[:, 0, 0, COLUMNS["time"]]
        if not times.all():
            return Verdict(0, 0, "The run is too short for intervals. Make it far longer.")
        rates = self.sections[:, :-1].sum(axis=0).T / times.sum()
        flows, blocked = rates[COLUMNS["arrived"]], rates[COLUMNS["blocked_area"]].sum(axis=0)
        enough = math.inf if thorough or self.replications > 1 else times.sum() / _SHORTEST_RUN
        relaxation = load.relaxation_time(
            self.network, self.traffic, flows, blocked.tolist(), enough
        )
        if self.replications > 1:
            return self._judge_replications(relaxation)
        length = times.sum() / relaxation if relaxation else math.inf
        if length < _SHORTEST_RUN:
            return _too_short("run", _SHORTEST_RUN / length if length else math.inf)
        # A network can be slower than any of its stations alone.
        present = self.sections[:, :-1, :, COLUMNS["present_area"]].sum(axis=2) / times[:, None]
        memory = lag_one_correlation(present).max()
        if memory > 0.8:
            return _too_short("run", math.inf)
        return Verdict(length, 16 if memory < 0.4 else 8 if memory < 0.6 else 4)

    def _judge_replications(self, relaxation: float) -> Verdict:
        # The bias of the empty start fades exponentially, and must end up below a standard error
        # that shrinks as the root of the number of customers present in all the replications.
        shortest = relaxation * (2 + math.log(self.replications + self.present.sum()) / 2)
        if self.warmup < shortest:
            return _too_short("warm-up", shortest / self.warmup)
        # In a steady state, as many leave as are let in.
        whole = self.sections[:, -1].sum(axis=1).T
        gains = whole[COLUMNS["arrived"]] - sum(
            whole[COLUMNS[name]] for name in ("served", "lost", "abandoned")
        )
        needed = 3 + 12 / (len(gains) - 1)
        if self.random and gains.mean() * math.sqrt(len(gains)) > needed * (gains.std(ddof=1) + 1):
            return _too_short("warm-up", math.inf)
        return Verdict(math.inf, layout.SECTIONS)


def _too_short(what: str, factor: float) -> Verdict:
    remedy = (
        f"For this load it must be at least {math.ceil(factor * 1.1):,} times as long."
        if factor < math.inf
        else "The lines had not settled, and may be growing without end."
    )
    return Verdict(
        0,
        0,
        f"The {what} is too short for steady-state intervals. {remedy} "
        "To study a fixed stretch from empty, pass warmup=0 and replications=.",
    )
