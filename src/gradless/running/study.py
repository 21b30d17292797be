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
    """

    space: Space
    outputs: Outputs
    search: Callable[[Archive, int, int, dict[str, Any]], TrialSearch[Answer]]
    seed: int | None = None
    plan: Plan = field(default_factory=Plan)
    cap: int = sys.maxsize
    describe: Callable[[], tuple[dict[str, Any], dict[str, Any]]] = lambda: ({}, {})
    known: Known | None = None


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
        self._setup, self._seed = setup, seed
        self.archive: Archive = archive or Archive(setup.space, setup.outputs)
        self.search = setup.search(self.archive, seed, width, state or {})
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
        plan = setup.plan._replace(budget=setup.plan.budget or self.plan.budget)
        if plan != self.plan or self._hurried or not self.limit:
            self.replan(plan)
        if known:
            self.add(*known)

    def widen(self, width: int) -> None:
        """Plan for this many trials at once. None may have been asked for yet."""
        self.search = self._setup.search(self.archive, self._seed, width, {})
        self.search.plan(self.plan)

    def replan(self, plan: Plan) -> None:
        self.plan, self.limit, self._hurried = plan, plan.budget or self._setup.cap, False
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
        trials = self.search.ask(most)
        if trials is None and self.archive.asked - self.archive.nfev < room:
            trials = self.search.ask_ahead()
        if trials is None:
            if self.log and self.search.stop_reason:  # Asking showed that nothing was left to do.
                self.log.event("ask")
            return None
        if self.log:
            self.log.ask(trials)
        self.archive.open(trials)
        return trials

    def waiting(self) -> Iterator[Trials]:
        """Yield the pending trials that the budget has room for."""
        room = self.limit - self.archive.nfev
        for first, trials in sorted(self.archive.pending.items()):
            if room > 0:
                yield trials.between(first, first + min(room, len(trials.points)))
            room -= len(trials.points)

    def record(self, trials: Trials, outcomes: Outcomes, chunk: Chunk | None = None) -> None:
        """Take what pending trials gave. A new `chunk` is logged before the search hears of it."""
        if chunk and self.log:
            self.log.tell(trials, outcomes, chunk)
        if chunk and chunk.failures and not self.first_failure:
            self.first_failure = chunk.failures[min(chunk.failures)]
        self.archive.close(trials, outcomes)
        self.search.tell(trials, outcomes.values)

    @property
    def stop_reason(self) -> str | None:
        spent = self.archive.nfev >= self.limit
        return self.search.stop_reason or (Limit.BUDGET if spent else None)

    def answer(self, status: str) -> Answer:
        """Return the result, and note in the log what a reader cannot work out for itself."""
        result: Any = self.search.result(status)
        if self.note:
            result = dataclasses.replace(result, message=result.message + self.note)
        if self.log:
            self.log.conclude(result)
        return result
