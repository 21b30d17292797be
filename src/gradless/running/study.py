"""A search, an archive and a log. Whatever happens to one of them happens here, to all three."""

import dataclasses
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from gradless.arrays import FloatArray
from gradless.core.archive import Archive
from gradless.core.generations import Plan, TrialSearch
from gradless.core.outputs import Outputs
from gradless.core.result import Limit
from gradless.core.space import Space
from gradless.core.trials import Outcomes, Trials
from gradless.running.failures import Failure
from gradless.running.objective import Chunk
from gradless.running.timeline import Span
from gradless.running.waves import Waves

if TYPE_CHECKING:
    from gradless.running.log.writer import LogWriter

Answer = TypeVar("Answer")
# The points of earlier results, and their outcomes.
Known = tuple[FloatArray, Outcomes]


@dataclass(frozen=True)
class Setup(Generic[Answer]):
    """What a study is of.

    Attributes
    ----------
    search : callable
        Takes the archive, the seed, the width, and the state of a search that it takes over from.
    seed : int or None
        What the user gave.
    cap : int
        The most evaluations if the plan has no budget.
    describe : callable
        Returns, for the log, the problem as plain data and the user's functions by name.
    may_overlap : bool
        Whether the search can go on while evaluations are out, and so be asynchronous.
    explores : bool
        Whether it chooses its points by the results that it has, so that quick ones could sway it,
        and more workers make it need more.
    """

    space: Space
    outputs: Outputs
    search: Callable[[Archive, int, int, dict[str, Any]], TrialSearch[Answer]]
    seed: int | None = None
    plan: Plan = field(default_factory=Plan)
    cap: int = sys.maxsize
    describe: Callable[[], tuple[dict[str, Any], dict[str, Any]]] = lambda: ({}, {})
    known: Known | None = None
    may_overlap: bool = False
    explores: bool = False


class BaseStudy(Generic[Answer]):
    """Five kinds of event make up a study: budget, add, ask, tell and clock.

    Attributes
    ----------
    limit : int
        The most evaluations, by the present plan.
    first_failure : Failure or None
        Of those that did more than return NaN.
    note : str
        Is added to the result's message.
    """

    def __init__(
        self, setup: Setup[Answer], seed: int, width: int, archive: Any = None, state: Any = None
    ) -> None:
        self._setup, self._seed, self._width = setup, seed, width
        self.archive: Archive = archive or Archive(setup.space, setup.outputs)
        self.search = setup.search(self.archive, seed, width, state or {})
        self._waves = Waves(self.archive)
        self.log: LogWriter | None = None
        self.first_failure: Failure | None = None
        self.plan, self.limit, self.note, self._hurried = Plan(), 0, "", False

    def attach(self, log: "LogWriter | None") -> None:
        """Write all that happens from now on."""
        self.log = log
        if log:
            log.state = lambda: self.search.state() | self.archive.state()

    def begin(self, known: Known | None = None) -> None:
        """Go on from where any replay ended, by this call's plan."""
        setup = self._setup
        plan = setup.plan._replace(
            budget=setup.plan.budget or self.plan.budget, workers=self.plan.workers
        )
        if plan != self.plan or self._hurried or not self.limit:
            self.replan(plan)
        if known:
            self.add(*known)

    def choose_overlap(self, asynchronous: bool | None, unless: bool = False) -> bool:
        """Say whether workers should go on without waiting. A log remembers that."""
        facts, setup = self.log.facts if self.log else {}, self._setup
        if asynchronous is None:
            is_free = setup.seed is None and not (unless or self.archive.asked)
            asynchronous = facts.get("asynchronous", is_free)
        if asynchronous or "asynchronous" in facts:
            facts["asynchronous"] = asynchronous
        return bool(asynchronous and setup.may_overlap)

    def employ(self, workers: int) -> None:
        """Keep so many workers busy without waiting for one another, or with 0 work in rounds."""
        # One worker has nobody to wait for, but a search that does not wait need not start again.
        workers *= workers > 1 or self.plan.workers > 0
        if workers != self.plan.workers and not (self._hurried or self.stop_reason):
            self.replan(self.plan._replace(workers=workers))

    def widen(self, width: int) -> None:
        """Plan for this many trials at once. None may have been asked for yet."""
        self.search = self._setup.search(self.archive, self._seed, width, {})
        self.search.plan(self.plan)

    def replan(self, plan: Plan) -> None:
        self.plan, self._hurried, cap = plan, False, self._setup.cap
        self.limit = plan.most(cap, self._width) if self._setup.explores else plan.budget or cap
        self.search.plan(plan)
        if self.log:
            self.log.event("budget", plan._asdict())

    def hurry(self) -> None:
        if not self._hurried:
            self._hurried = True
            self.search.hurry()
            if self.log:
                self.log.event("clock")

    def add(self, points: FloatArray, outcomes: Outcomes) -> None:
        if self.log:
            self.log.add(self.archive.size, points, outcomes)
        self.archive.add(points, outcomes)
        self.search.add()

    def draw(self, most: int = sys.maxsize, room: int = 0) -> Trials | None:
        """Return new trials, as far as the search and the budget allow.

        While fewer than `room` are pending, a search that would wait for them is asked to go ahead.
        """
        most = min(most, self.limit - self.archive.asked)
        if most <= 0 or self.search.stop_reason:
            return None
        may_be_swayed = self.plan.workers and self._setup.explores
        if may_be_swayed and self._waves.holds(self.plan.workers):
            return None
        trials = self.search.ask(most)
        if goes_ahead := trials is None and self.archive.asked - self.archive.nfev < room:
            trials = self.search.ask_ahead()
        if trials is None:
            # Asking may have moved the search on, or shown that nothing was left to do.
            if self.log and (self.search.stop_reason or self.plan.workers):
                self.log.ask_in_vain(goes_ahead)
            return None
        if self.log:
            self.log.ask(trials)
        self.archive.open(trials)
        if may_be_swayed:
            self._waves.note_sent(trials, self.plan.workers)
        return trials

    def waiting(self) -> Iterator[Trials]:
        """Yield the pending trials that the budget has room for."""
        room = self.limit - self.archive.nfev
        for first, trials in sorted(self.archive.pending.items()):
            if room > 0:
                yield trials.between(first, first + min(room, len(trials.points)))
            room -= len(trials.points)

    def record(
        self,
        trials: Trials,
        outcomes: Outcomes,
        chunk: Chunk | None = None,
        span: Span | None = None,
    ) -> None:
        """Take what pending trials gave. A new `chunk` is logged before the search hears of it."""
        if chunk and self.log:
            self.log.tell(trials, outcomes, chunk, span)
        if chunk and chunk.failures and not self.first_failure:
            self.first_failure = chunk.failures[min(chunk.failures)]
        self.archive.close(trials, outcomes)
        if self.plan.workers:
            self._waves.note_back(trials)
        self.search.tell(trials, outcomes.values)

    @property
    def stop_reason(self) -> str | None:
        reason, spent = self.search.stop_reason, self.archive.nfev >= self.limit
        if reason == Limit.BUDGET and self.archive.pending and not spent:
            return None  # What has been paid for is still to come.
        return reason or (Limit.BUDGET if spent else None)

    def answer(self, status: str) -> Answer:
        """Return the result, and note in the log what a reader cannot work out for itself."""
        result: Any = self.search.result(status)
        if self.note:
            result = dataclasses.replace(result, message=result.message + self.note)
        if self.log:
            self.log.conclude(result)
        return result
