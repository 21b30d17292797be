"""`Study`: a search whose evaluations the caller runs."""

import contextlib
import itertools
import math
import sys
import threading
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gradless.api import minimize, pareto
from gradless.core.box import Bounds
from gradless.core.checks import whole_number, yes_or_no
from gradless.core.outputs import as_columns
from gradless.core.result import Limit
from gradless.core.space import Start
from gradless.core.trials import Outcomes, Trials
from gradless.core.variables import Variable
from gradless.running.failures import Failure
from gradless.running.log import opening
from gradless.running.log.contents import Contents, read_log
from gradless.running.log.description import encode
from gradless.running.log.file import LogError, PathLike
from gradless.running.log.lock import writer_lock
from gradless.running.log.replay import DivergenceError, replay, restored
from gradless.running.log.writer import LogWriter
from gradless.running.objective import Chunk
from gradless.running.study import BaseStudy, Setup

if TYPE_CHECKING:
    from gradless.optimizers.launch import Builder

# How long a call waits for those of other processes.
_PATIENCE_SECONDS = 60
# Unless `workers` is given, however many trials are wanted, a budget lasts this many rounds.
_LEAST_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Trial:
    """A point to evaluate. `x` is what `f` would get, and `id` is for `Study.tell`."""

    id: int
    x: Any


class Study:
    """Asks for evaluations, and takes their results in any order, at any time, from any process.

    Parameters
    ----------
    log : str or path, optional
        Keeps the study on disk, and the same call reopens it. Each call is committed before it
        returns, and no lock is held between calls.
    workers : int, optional
        How many trials you can run at once, which `auto` plans its rounds for. By default as many
        as the first `ask` wants.
    asynchronous : bool, optional
        Whether `ask` gives trials whatever is pending. It does unless there is a `seed`.
    objectives : dict or list, optional
        As for `pareto`. With them, the result is a `Front`.
    x0, bounds, space, objective, constraints, known, budget, method, sigma, noisy, gradient
        As for `minimize`.
    target, seed, accept_edits, maximize
        As for `minimize`.

    Examples
    --------
    >>> study = Study(bounds=[(0, 5)], budget=20, seed=0)
    >>> while trials := study.ask(2):
    ...     for trial in reversed(trials):
    ...         study.tell(trial.id, (trial.x[0] - 1) ** 2)
    >>> study.result().x.round(3)
    array([1.])
    """

    def __init__(
        self,
        x0: Start = None,
        *,
        bounds: Bounds = None,
        space: Mapping[str, Variable] | None = None,
        objective: str | None = None,
        objectives: Mapping[str, str] | list[str] | None = None,
        constraints: Any = (),
        known: Any = None,
        budget: int | None = None,
        method: "str | Builder" = "auto",
        sigma: Start = None,
        noisy: bool | None = None,
        gradient: minimize.Function | None = None,
        target: float | None = None,
        seed: Any = None,
        workers: int | None = None,
        asynchronous: bool | None = None,
        log: PathLike | None = None,
        accept_edits: bool = False,
        maximize: bool = False,
    ) -> None:
        self._setup: Setup[Any]
        self._study: BaseStudy[Any]
        if objectives is None:
            self._setup, self._objective = minimize.set_up(
                _told, x0, bounds, space, objective, constraints, known, budget, method, sigma,
                noisy, gradient, False, target, seed, maximize,
            )  # fmt: skip
        else:
            for name in pareto.misplaced(objective, method, target, gradient, maximize):
                raise ValueError(f"{name} is for one objective, and does not go with objectives.")
            self._setup, self._objective = pareto.set_up(
                _told, x0, bounds, space, objectives, constraints, known, budget, sigma, noisy,
                False, seed,
            )  # fmt: skip
        yes_or_no("asynchronous", asynchronous)
        setup: Setup[Any] = self._setup
        self._mutex = threading.Lock()
        # The number of the last event that this object has seen, if it is in step with the log.
        self._seen: int | None = None
        self._width = self._workers = None if workers is None else whole_number("workers", workers)
        self._path = None if log is None else opening.resolved(log)
        if self._path is None:
            self._study = BaseStudy(setup, self._objective.seed, self._width or 1)
            self._study.begin(setup.known)
            self._overlaps = self._study.choose_overlap(asynchronous)
            return
        opened = opening.for_run(self._path, setup, accept_edits, _PATIENCE_SECONDS)
        with opened as (writer, stored, known):
            self._objective.reseed(writer.facts.setdefault("seed", self._objective.seed))
            self._name = writer.facts.setdefault("name", uuid.uuid4().hex)
            # With these, the command line can reopen the study from its log alone.
            given = {"x0": x0, "sigma": sigma}
            writer.facts.setdefault("call", encode({k: _plain(v) for k, v in given.items()}))
            self._width = writer.facts["width"] = writer.facts.get("width") or self._width
            self._study = restored(setup, stored, writer)[0]
            self._study.attach(writer)
            self._overlaps = self._study.choose_overlap(asynchronous)
            # To look at a study changes nothing, so a smaller budget waits for an `ask`.
            if known or (setup.plan.budget or math.inf) >= (self._study.plan.budget or 0):
                self._study.begin(known)
            self._commit(writer)

    def ask(self, n: int = 1) -> list[Trial]:
        """Return up to `n` new trials.

        There are fewer, or none, when the search needs some `pending` results first, and none once
        the study is `finished`.
        """
        n = whole_number("n", n)
        with self._up_to_date() as study:
            study.begin()
            if self._width is None and not study.archive.asked:
                self._width = max(1, min(n, study.limit // _LEAST_ROUNDS))
                study.widen(self._width)
            lots, room = [], self._workers or max(self._width or 1, study.limit // _LEAST_ROUNDS)
            out = study.archive.asked - study.archive.nfev
            if self._overlaps:
                study.employ(self._workers or max(study.plan.workers, min(out + n, room)))
                n = min(n, room - out) if study.plan.workers else n
            else:
                study.employ(0)
            while trials := study.draw(n, room):
                lots.append(trials)
                n -= len(trials.points)
            return self._listed(*lots)

    def tell(self, id: int, value: Any) -> None:
        """Take what `f` would have returned for a pending trial.

        None, NaN or an exception says that it failed. A value that cannot be read is refused, and
        the trial stays pending.
        """
        number = whole_number("id", id, -sys.maxsize)
        with self._up_to_date() as study:
            archive = study.archive
            if not (waiting := archive.waiting(number)):
                told = 0 <= number < archive.size
                why = "already has its result" if told else "was never asked for"
                ids = [i for each in archive.pending.values() for i in range(each.first, each.end)]
                raise ValueError(f"Trial {id} {why}. The pending trials are: {sorted(ids)!s:.200}.")
            trials = waiting.between(number, number + 1)
            study.record(trials, *self._read(trials, value))

    def add(self, x: Any, value: Any) -> None:
        """Take a result that was not asked for. Like those of `known`, it costs no budget."""
        points = self._setup.space.point(x)[None]
        with self._up_to_date() as study:
            study.add(points, self._read(Trials(0, points, [0]), value)[0])

    @property
    def pending(self) -> list[Trial]:
        """The trials that have been asked for and not told."""
        with self._up_to_date() as study:
            return self._listed(*sorted(study.archive.pending.values()))

    @property
    def finished(self) -> bool:
        """Whether the budget is spent or the search has ended."""
        with self._up_to_date() as study:
            return study.stop_reason is not None

    def result(self) -> Any:
        """Return the `Result` or the `Front` so far. Until the end, its status is "running"."""
        with self._up_to_date() as study:
            result = study.answer(study.stop_reason or Limit.RUNNING)
            study.archive.detach()
            return result

    def _listed(self, *lots: Trials) -> list[Trial]:
        numbered = (enumerate(self._setup.space.arguments(lot.points), lot.first) for lot in lots)
        return [Trial(*each) for each in itertools.chain(*numbered)]

    def _read(self, trial: Trials, value: Any) -> tuple[Outcomes, Chunk]:
        outputs = self._study.archive.outputs
        if isinstance(value, BaseException):
            chunk = Chunk.failed(1, Failure.of(value), 0)
            return chunk.outcomes(outputs), chunk
        named = self._objective.outputs_of(
            np.nan if value is None else value, trial.points, trial.streams[0]
        )
        outcomes = (chunk := Chunk(1, as_columns([named]), (0, 0), {})).outcomes(outputs)
        if chunk.failures:
            raise chunk.failures[0].to_raise()
        return outcomes, chunk

    @contextlib.contextmanager
    def _up_to_date(self) -> Iterator[BaseStudy[Any]]:
        """Lock the log, take in what other processes have done, and commit what the block does."""
        with self._mutex, contextlib.ExitStack() as stack:
            if (path := self._path) is None:
                yield self._study
                return
            stack.enter_context(writer_lock(path, _PATIENCE_SECONDS))
            # Should this call fail half-way, the next starts from the log again.
            seen, self._seen = self._seen, None
            news = None if seen is None else self._caught_up(path, seen)
            stored = news or self._read_log(path)
            writer = stack.enter_context(contextlib.closing(LogWriter(path, stored)))
            if not news:
                self._width = stored.facts["width"]
                self._study = restored(self._setup, stored, writer)[0]
            self._study.attach(writer)
            yield self._study
            self._commit(writer)

    def _caught_up(self, path: Path, seen: int) -> Contents | None:
        """Replay only the events after `seen`, if that can be done, and return them."""
        archive = self._study.archive
        news = self._read_log(path, seen, min(archive.pending, default=archive.size))
        # Before the first trial, another process may have set the width.
        if archive.asked and news.events:
            self._study.attach(None)
            with contextlib.suppress(DivergenceError):
                list(replay(self._study, news, news.events[1:]))
                return news
        return None

    def _read_log(self, path: Path, since: int = 0, offset: int = 0) -> Contents:
        stored = read_log(path, since, offset)
        if stored is None or stored.facts.get("name") != self._name:
            raise LogError(f"{path} has been moved or replaced. Put it back to go on.")
        return stored

    def _commit(self, writer: LogWriter) -> None:
        writer.facts["width"] = self._width
        if (reason := self._study.stop_reason) and not writer.facts.get("result"):
            self._study.answer(reason)
        writer.commit()
        self._seen = writer.next_event - 1


def _told(_: Any) -> None:
    """Stands for the function that the caller runs."""


def _plain(start: Start) -> Any:
    if isinstance(start, Mapping):
        return dict(start)
    return None if start is None else np.asarray(start, float)
