"""When each worker was busy."""

from typing import NamedTuple

from gradless.running.objective import CHUNK_SECONDS, Chunk

# Idle time is worth a mention from this share.
_NOTABLE = 1 / 3


class Span(NamedTuple):
    """A worker's task. Its `start` is in seconds of running, over all the calls on a log."""

    worker: int
    start: float
    seconds: float


class Timeline:
    """Follows the tasks of one call, which goes on from so many seconds of running."""

    def __init__(self, elapsed: float) -> None:
        self._elapsed, self._origin = elapsed, 0.0
        self._busy = self._length = 0.0
        self._count = 0

    def note(self, chunk: Chunk) -> Span | None:
        """Return the span of a chunk, unless it was computed in this process."""
        if chunk.worker is None:
            return None
        start = chunk.ended - (seconds := chunk.clock[-1] - chunk.clock[0])
        if not self._count:
            self._origin = start
        self._count += chunk.size
        self._busy += seconds
        self._length = max(self._length, chunk.ended - self._origin)
        return Span(chunk.worker, round(self._elapsed + start - self._origin, 6), round(seconds, 6))

    def advice(self, workers: int) -> str:
        """Return what a run in rounds should say of its idle workers."""
        if workers == 1 or not self._count or self._busy < CHUNK_SECONDS * self._count:
            return ""
        idle = 1 - self._busy / (workers * self._length)
        return (idle >= _NOTABLE) * (
            f" The {workers:,} workers were idle {idle:.0%} of the time, as a repeatable run waits "
            "for the slowest of each round. With asynchronous=True (in a study file, true) it "
            "does not wait, and does not repeat."
        )
