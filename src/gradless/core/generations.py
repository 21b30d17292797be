"""What a study needs of a search, and the one adapter from generations to numbered trials."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.archive import Archive
from gradless.core.quorum import Quorum, gathered
from gradless.core.rounds import Round
from gradless.core.search import Method, Steps
from gradless.core.trials import Trials

Answer = TypeVar("Answer", covariant=True)

# Without a budget, each so many workers may have the evaluations that one alone would.
_WORKERS_A_CAP = 4


class Plan(NamedTuple):
    """What a search aims at. Unlike its problem, this may change from one call to the next.

    `workers` is how many evaluate without waiting for one another, or 0 if they work in rounds.
    """

    budget: int | None = None
    target: float | None = None
    workers: int = 0

    def most(self, cap: int, width: int) -> int:
        """Return the most evaluations, if one worker may have `cap` of them without a budget."""
        return self.budget or cap * max(1, (self.workers or width) // _WORKERS_A_CAP)


class TrialSearch(Protocol[Answer]):
    """Hands out numbered trials, and hears of them in any order. It reads the study's archive.

    It must depend only on how it was built and on these calls, so that a log can replay it.
    """

    stop_reason: str | None

    def plan(self, plan: Plan) -> None:
        """Aim at this from now on, with time to spare. It may take a search up that had ended."""

    def hurry(self) -> None:
        """Hear that the time is nearly out."""

    def ask(self, most: int) -> Trials | None:
        """Return up to `most` trials, numbered from the end of the archive, or None for now."""

    def ask_ahead(self) -> Trials | None:
        """Return one more trial when `ask` would wait for those pending, if there is a good one."""

    def tell(self, trials: Trials, values: FloatArray) -> None:
        """Take the values of any pending trials, which the archive now has."""

    def add(self) -> None:
        """Hear that the archive has gained earlier results."""

    def state(self) -> dict[str, Any]:
        """Return, as plain data, what a reader of the log cannot tell from the trials."""

    def progress(self) -> str: ...

    def result(self, status: str) -> Answer: ...


class Generations(Generic[Answer]):
    """A `TrialSearch` that is written as a generator: `costs = yield points`.

    A generation goes out in as many parts as are asked for, and the next begins when all of it is
    back. So the order of the outcomes changes nothing. Its points share a new random stream,
    unless the generator has set `streams`. A caller who wants more in the meantime gets what
    `_meanwhile` has to give, and those outcomes go to the archive alone.

    If the plan has `workers`, the generator may set a `quorum`, which ends a generation sooner.
    """

    # What is still to be handed out of the present generation, and the size of it all.
    _points: FloatArray
    _streams: list[int]
    _size: int
    # Hears the number of each trial that a round begins to wait for.
    on_waiting: Callable[[int], object] | None = None

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.stop_reason: str | None = None
        self.streams: list[int] | None = None
        self.quorum: Quorum | None = None
        self._stream, self._plan = archive.asked, Plan()
        self._extra: set[int] = set()
        self._begin_again()

    def _run(self) -> Steps[str]:
        raise NotImplementedError

    def _meanwhile(self) -> Trials | None:
        """Return one more trial, while all of a generation is out."""
        return None

    def _begin_again(self) -> None:
        """Drop the generator, and start another at the next `ask`. What is out is not awaited."""
        self._steps: Steps[str] | None = None
        self._out: list[tuple[int, int]] = []
        self._left: int = 0
        self._awaited = 0
        self._round: Round | None = None
        self.stop_reason = self.streams = self.quorum = None

    def plan(self, plan: Plan) -> None:
        self._plan, self._hurried = plan, False

    def hurry(self) -> None:
        self._hurried = True

    def add(self) -> None:
        """By default, earlier results change nothing."""

    def state(self) -> dict[str, Any]:
        return {}

    def progress(self) -> str:
        return ""

    def ask(self, most: int) -> Trials | None:
        if self._steps is None and self.stop_reason is None:
            self._steps = self._run()
            self._advance(None)
        while self._round:
            if (trials := self._round.take(most)) or not self._round.is_over:
                return trials
            self._end_round(self._round)
        if self.stop_reason is not None or not self._left:
            return None
        first, points, streams = self.archive.size, self._points, self._streams
        if (count := self._left) > most:
            self._points, self._streams = points[most:], streams[most:]
            count, points, streams = most, points[:most], streams[:most]
        self._left -= count
        self._out.append((first, first + count))
        return Trials(first, points, streams)

    def ask_ahead(self) -> Trials | None:
        if self._round:
            trials = self._round.take(1, is_extra=True)
            if not trials and self._round.is_over:
                return self.ask(1) or self.ask_ahead()
            return trials or self._meanwhile()
        if self.stop_reason or not self._out or not (trials := self._meanwhile()):
            return None
        self._extra.add(trials.first)
        return trials

    def _await_all(self) -> Steps[None]:
        """Wait for every trial that is out, as any may be the best."""
        archive = self.archive
        if self._plan.workers and len(out := np.flatnonzero(~archive.is_finished())):
            self.streams, quorum = None, Quorum.of_any(len(out), len(out), out.tolist())
            yield from gathered(self, np.zeros((len(out), 0)), quorum)

    def _alone(self, point: FloatArray) -> Trials:
        """Return the next trial, for a point that is given as a row."""
        self._stream += 1
        return Trials(self.archive.size, point, [self._stream - 1])

    def tell(self, trials: Trials, values: FloatArray) -> None:
        if self._round:
            self._round.hear(trials)
            # Otherwise it ends at the next `ask`, with all that has come by then.
            if self._round.is_over and self._round.is_all_back:
                self._end_round(self._round)
            return
        if not self._out or trials.first < self._out[0][0] or trials.first in self._extra:
            return  # The present generator did not ask for these.
        self._awaited -= len(values)
        if not self._awaited:
            if len(values) < self._size:
                rows = self.archive.values
                values = np.concatenate([rows[first:end] for first, end in self._out])
            self._advance(self.archive.outputs.costs(values))

    def _end_round(self, ended: Round) -> None:
        self._round = None
        self._advance(self.archive.outputs.costs(ended.end()))

    def _advance(self, costs: Any) -> None:
        self._out = []
        try:
            self._points = self._steps.send(costs)  # type: ignore[union-attr]
        except StopIteration as ended:
            self.stop_reason = ended.value
            return
        count = self._size = self._left = self._awaited = len(self._points)
        self._streams = (
            [self._stream] * count if self.streams is None else list(self.streams[:count])
        )
        self._stream += 1
        if self._plan.workers:
            quorum = self.quorum or Quorum.of_all(count)
            self._round = Round(self.archive, self._points, self._streams, quorum, self.on_waiting)
            self._left = 0


class Following(Generations[FloatArray]):
    """Runs one method to its end, and answers with the values that it saw."""

    def __init__(self, archive: Archive, method: Method) -> None:
        super().__init__(archive)
        self._method = method

    def _run(self) -> Steps[str]:
        while self._method.stop_reason is None:
            points = self._method.ask()
            self.streams = self._method.streams
            self._method.tell((yield points))
        return self._method.stop_reason

    def result(self, status: str) -> FloatArray:
        return self.archive.values
