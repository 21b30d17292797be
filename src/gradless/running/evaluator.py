"""The one place where evaluations are counted, limited and checked."""

import math
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any, Self

import numpy as np

from gradless import clock
from gradless.arrays import FloatArray
from gradless.core.checks import positive_number, whole_number
from gradless.core.result import Limit
from gradless.running.backends.base import Backend, InProcess
from gradless.running.failures import FailureCount
from gradless.running.objective import Chunk, Objective

MOST_WORKERS = 1024


class Evaluator:
    """Evaluates points within a budget and a time limit. Workers live inside its `with` block.

    Attributes
    ----------
    width : int
        How many points a search should count on being evaluated at once.
    """

    def __init__(
        self,
        objective: Objective,
        *,
        budget: int,
        max_time: float | None = None,
        workers: int = 1,
        executor: Any = None,
        timeout: float | None = None,
    ) -> None:
        self.objective, self.budget = objective, budget
        self.width = self._workers = whole_number("workers", workers)
        if self._workers > MOST_WORKERS and executor is None:
            raise ValueError(
                f"workers = {workers} is over the limit of {MOST_WORKERS:,} processes."
            )
        self._executor = executor
        self._timeout = None if timeout is None else positive_number("timeout", timeout)
        self._max_time = math.inf if max_time is None else positive_number("max_time", max_time)
        self._deadline = clock.Deadline()
        self._clock_waits = max_time is not None
        self._backend: Backend = InProcess(objective)
        self.count = 0
        self.failures = FailureCount()
        self._asked = np.empty((0, 0))
        # The values that have come in for `_asked`, each lot with its first row or with its rows.
        self._answers: list[tuple[Any, FloatArray]] = []

    def __enter__(self) -> Self:
        # A plain run does not pay for these imports.
        if self._executor is not None:
            from gradless.running.backends.executors import OnExecutor

            backend = OnExecutor(self.objective, self._executor, self._workers, self._timeout)
            self._backend, self.width = backend, backend.capacity()
        elif self._workers > 1 or self._timeout is not None:
            from gradless.running.backends.pool import WorkerPool

            self._backend = WorkerPool(self.objective, self._workers, self._timeout)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._backend.close()
        if error is None:
            self.failures.conclude(self.count)

    @property
    def stop_reason(self) -> str | None:
        if self.count >= self.budget:
            return Limit.BUDGET
        if self._deadline.passed():
            return Limit.MAX_TIME
        return None

    def time_used(self) -> float:
        """Return the share of `max_time` that has passed."""
        if self._deadline.at == math.inf:
            return 0.0
        return 1 - (self._deadline.at - clock.now()) / self._max_time

    def __call__(
        self, points: FloatArray, streams: Sequence[int], tick: Callable[[], None]
    ) -> tuple[FloatArray, FloatArray]:
        """Return the points that the limits allowed, and their values, with NaN for failures."""
        if len(points) > self.budget - self.count:
            points = points[: self.budget - self.count]
        self._asked, answers = points, self._answers
        for first, chunk in self._backend.run(points, streams, self._deadline):
            self._count(chunk)
            answers.append((first, chunk.values))
            if chunk.failures:
                self.failures.note(chunk.failures, self.count)
            tick()
        return self.collect()

    def collect(self) -> tuple[FloatArray, FloatArray]:
        """Return what has been evaluated and not yet returned, as after an interruption."""
        points, answers, self._answers = self._asked, self._answers, []
        if len(answers) == 1 and len(answers[0][1]) == len(points):
            return points, answers[0][1]
        values, done = self.objective.blank(len(points)), np.zeros(len(points), bool)
        for rows, part in answers:
            if isinstance(rows, int):
                rows = slice(rows, rows + len(part))
            values[rows], done[rows] = part, True
        return points[done], values[done]

    def _count(self, chunk: Chunk) -> None:
        """Count a new chunk. Rows that are not finite become NaN, the one kind of failure above."""
        values = chunk.values
        if self._clock_waits:
            # The clock starts here, so that starting up cannot leave a run without a value.
            self._deadline.at = clock.now() + self._max_time - chunk.durations.sum()
            self._clock_waits = False
        self.count += len(values)
        # For a short chunk, this is a quicker way than NumPy's to see that all is well.
        if values.ndim == 1 and len(values) < 40 and math.isfinite(sum(values.tolist())):
            return
        finite = np.isfinite(values)
        if np.count_nonzero(finite) < values.size:
            failed = ~finite.reshape(len(values), -1).all(axis=1)
            values[failed] = np.nan
            self.failures.total += int(failed.sum())
