"""The one place where evaluations are counted, limited and checked."""

import math
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Self

import numpy as np

from gradless import clock
from gradless.arrays import FloatArray
from gradless.core.errors import positive_number, whole_number
from gradless.core.result import Limit
from gradless.running.backends import Backend, InProcess
from gradless.running.failures import FailureCount
from gradless.running.objective import Objective

MOST_WORKERS = 1024


class Evaluator:
    """Evaluates points within a budget and a time limit. Workers live inside its `with` block."""

    def __init__(
        self,
        objective: Objective,
        *,
        budget: int,
        max_time: float | None = None,
        workers: int = 1,
        timeout: float | None = None,
    ) -> None:
        self.objective, self.budget = objective, budget
        self.workers = whole_number("workers", workers)
        if self.workers > MOST_WORKERS:
            raise ValueError(
                f"workers = {workers} is over the limit of {MOST_WORKERS:,} processes."
            )
        self._timeout = None if timeout is None else positive_number("timeout", timeout)
        self._max_time = math.inf if max_time is None else positive_number("max_time", max_time)
        self._deadline = math.inf
        self._backend: Backend = InProcess(objective)
        self.count = 0
        self.failures = FailureCount()

    def __enter__(self) -> Self:
        if self.workers > 1 or self._timeout is not None:
            from gradless.running.pool import WorkerPool  # A plain run does not pay for loky.

            self._backend = WorkerPool(self.objective, self.workers, self._timeout)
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
        return Limit.MAX_TIME if clock.now() >= self._deadline else None

    def time_used(self) -> float:
        """Return the share of `max_time` that has passed."""
        return (
            0.0
            if self._deadline == math.inf
            else 1 - (self._deadline - clock.now()) / self._max_time
        )

    def __call__(
        self, points: FloatArray, streams: Sequence[int], tick: Callable[[], None]
    ) -> tuple[FloatArray, FloatArray]:
        """Return the points that the limits allowed, and their values, with NaN for failures."""
        if len(points) > self.budget - self.count:
            points = points[: self.budget - self.count]
        chunks = []
        for first, chunk in self._backend.run(points, streams, self._deadline):
            if not self.count:
                # The clock starts here, so that starting up cannot leave a run without a value.
                self._deadline = clock.now() + self._max_time - chunk.durations.sum()
            self.count += len(chunk.values)
            self._mark_failures(chunk.values)
            if chunk.failures:
                self.failures.note(chunk.failures, self.count)
            chunks.append((first, chunk.values))
            tick()
        if len(chunks) == 1 and len(chunks[0][1]) == len(points):
            return points, chunks[0][1]
        values, done = self.objective.blank(len(points)), np.zeros(len(points), bool)
        for first, part in chunks:
            values[first : first + len(part)], done[first : first + len(part)] = part, True
        return points[done], values[done]

    def _mark_failures(self, values: FloatArray) -> None:
        """Make every row that is not finite NaN, so that there is one kind of failure above."""
        finite = np.isfinite(values)
        if np.count_nonzero(finite) < values.size:
            failed = ~finite.reshape(len(values), -1).all(axis=1)
            values[failed] = np.nan
            self.failures.total += int(failed.sum())
