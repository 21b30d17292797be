"""Where evaluations run."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import cloudpickle

from gradless.arrays import FloatArray
from gradless.clock import Deadline
from gradless.running.objective import CHUNK_SECONDS, Chunk, Objective

# Bounds the arguments that are built for a chunk which then runs out of time.
MOST_CHUNK_ROWS = 4096


class Backend(Protocol):
    def run(
        self, points: FloatArray, streams: Sequence[int], deadline: Deadline
    ) -> Iterator[tuple[int, Chunk]]:
        """Yield each chunk with its first row, in any order, starting none after `deadline`.

        Whoever computed a chunk gets no more work until the caller asks for the next.
        """

    def close(self) -> None:
        """End all work at once."""


def next_chunk_size(chunk: Chunk) -> int:
    """Return how many rows should fit in a chunk, going by the last one."""
    seconds_each = (chunk.clock[-1] - chunk.clock[0]) / len(chunk.values)
    return max(1, int(CHUNK_SECONDS / max(seconds_each, CHUNK_SECONDS / MOST_CHUNK_ROWS)))


class Task(NamedTuple):
    """Rows that wait for a worker, or that one holds."""

    first: int
    end: int
    suspect: bool = False  # It was held by a worker that died.


def rows_each(objective: Objective, rows: int, workers: int, chunk_size: int) -> int:
    """Return the most rows of a generation that a worker should get at once."""
    share = rows if objective.indivisible else math.ceil(rows / workers)
    return share if objective.batch else min(share, chunk_size)


def next_task(queue: deque[Task], most: int) -> Task:
    """Take up to `most` rows off the queue. A suspect goes alone."""
    task = queue.popleft()
    end = min(task.end, task.first + (1 if task.suspect else most))
    if end < task.end:
        queue.appendleft(task._replace(first=end))
    return task._replace(end=end)


def packed(objective: Objective) -> bytes:
    """Return the objective, ready to be sent to another process."""
    try:
        return cloudpickle.dumps(objective)
    except Exception as error:
        raise TypeError(
            f"The function cannot be sent to another process ({error}). Open files, locks "
            "and connections inside it, or run with workers=1 and no timeout or executor."
        ) from error


class InProcess:
    """Evaluates in the caller's own process."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective

    def run(
        self, points: FloatArray, streams: Sequence[int], deadline: Deadline
    ) -> Iterator[tuple[int, Chunk]]:
        objective, total = self._objective, len(points)
        first, size = 0, total if objective.batch else 256
        while not deadline.passed():
            if first or size < total:
                rows = slice(first, first + size)
                chunk = objective.evaluate(points[rows], streams[rows])
            else:
                chunk = objective.evaluate(points, streams)
            yield first, chunk
            if (first := first + len(chunk.values)) == total:
                return
            size = total if objective.batch else next_chunk_size(chunk)

    def close(self) -> None:
        """There is nothing to end."""
