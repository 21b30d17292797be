"""What every back end does, and the one that evaluates in the caller's own process."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

import cloudpickle

from gradless.clock import Deadline
from gradless.core.checks import positive_number, whole_number
from gradless.core.trials import Trials
from gradless.running.objective import CHUNK_SECONDS, Chunk, Objective

MOST_WORKERS = 1024
# Bounds the arguments that are built for a chunk which then runs out of time.
MOST_CHUNK_ROWS = 4096
_SMALL = 256


class Backend:
    """A queue of trials. `width` is how many a search should count on being evaluated at once."""

    width = 1

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._queue: deque[Trials] = deque()
        # The trials that were held by a worker that died.
        self._suspects: set[int] = set()
        self._submitted, self._chunk_size = 0, 1

    def submit(self, trials: Trials) -> None:
        self._submitted = len(trials.points) + (self._submitted if self._queue else 0)
        self._queue.append(trials)

    def completed(self, deadline: Deadline) -> Iterator[tuple[Trials, Chunk]]:
        """Yield outcomes in any order until none is due, starting no trial after `deadline`.

        Whoever computed a chunk gets no more work until the caller asks for the next.
        """
        raise NotImplementedError

    def close(self) -> None:
        """End all work at once."""

    def _next_share(self, workers: int) -> Trials:
        """Take one worker's share off the queue. A suspect goes alone."""
        trials, most = self._queue.popleft(), math.ceil(self._submitted / workers)
        if trials.first in self._suspects:
            return self._requeue_after(trials, 1)
        if self.objective.indivisible:
            return trials
        return self._requeue_after(
            trials, most if self.objective.batch else min(most, self._chunk_size)
        )

    def _suspect(self, trials: Trials) -> None:
        self._suspects.update(range(trials.first, trials.end))
        self._queue.appendleft(trials)

    def _finished(self, trials: Trials, chunk: Chunk) -> tuple[Trials, Chunk]:
        """Size the next chunks by this one, and queue what it did not get to."""
        seconds = max(
            (chunk.clock[-1] - chunk.clock[0]) / chunk.size, CHUNK_SECONDS / MOST_CHUNK_ROWS
        )
        self._chunk_size = max(1, int(CHUNK_SECONDS / seconds))
        return self._requeue_after(trials, chunk.size), chunk

    def _requeue_after(self, trials: Trials, count: int) -> Trials:
        if count >= len(trials.points):
            return trials
        self._queue.appendleft(trials.between(trials.first + count, trials.end))
        return trials.between(trials.first, trials.first + count)


class InProcess(Backend):
    def completed(self, deadline: Deadline) -> Iterator[tuple[Trials, Chunk]]:
        while self._queue and not deadline.passed():
            # Most generations are one chunk, and at a few microseconds a point each call counts.
            small = len(self._queue[0].points) <= _SMALL
            trials = self._queue.popleft() if small else self._next_share(1)
            chunk = self.objective.evaluate(trials.points, trials.streams)
            whole = small and chunk.size == len(trials.points)
            yield (trials, chunk) if whole else self._finished(trials, chunk)


def open_backend(
    objective: Objective, workers: int, executor: Any, timeout: float | None
) -> Backend:
    workers = whole_number("workers", workers)
    timeout = None if timeout is None else positive_number("timeout", timeout)
    # A plain run does not pay for these imports.
    if executor is not None:
        from gradless.running.backends.executors import OnExecutor

        return OnExecutor(objective, executor, workers, timeout)
    if workers > MOST_WORKERS:
        raise ValueError(f"workers = {workers} is over the limit of {MOST_WORKERS:,} processes.")
    if workers > 1 or timeout is not None:
        from gradless.running.backends.pool import WorkerPool

        return WorkerPool(objective, workers, timeout)
    return InProcess(objective)


def packed(objective: Objective) -> bytes:
    """Return the objective, ready to be sent to another process."""
    try:
        return cloudpickle.dumps(objective)
    except Exception as error:
        raise TypeError(
            f"The function cannot be sent to another process ({error}). Open files, locks "
            "and connections inside it, or run with workers=1 and no timeout or executor."
        ) from error
