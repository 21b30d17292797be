"""Where evaluations run."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from gradless import clock
from gradless.arrays import FloatArray
from gradless.running.objective import CHUNK_SECONDS, Chunk, Objective

# Bounds the arguments that are built for a chunk which then runs out of time.
MOST_CHUNK_ROWS = 4096


class Backend(Protocol):
    def run(
        self, points: FloatArray, streams: Sequence[int], deadline: float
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


class InProcess:
    """Evaluates in the caller's own process."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective

    def run(
        self, points: FloatArray, streams: Sequence[int], deadline: float
    ) -> Iterator[tuple[int, Chunk]]:
        first, size = 0, len(points) if self._objective.batch else 256
        while clock.now() < deadline:
            rows = slice(first, first + size)
            chunk = self._objective.evaluate(points[rows], streams[rows])
            yield first, chunk
            if (first := first + len(chunk.values)) == len(points):
                return
            size = next_chunk_size(chunk)

    def close(self) -> None:
        """There is nothing to end."""
