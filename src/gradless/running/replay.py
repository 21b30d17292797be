"""An evaluator that answers from a log where it can, and adds to the log where it cannot.

An evaluation's id is its place among all that the search has asked for. A search that is built
again from the same seed asks for the same points, so the ids that the log lacks are what was in
flight, and what comes after.
"""

import bisect
import errno
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from gradless.arrays import FloatArray
from gradless.running.evaluator import Evaluator
from gradless.running.log.file import Contents, Rows
from gradless.running.log.opening import RunLog
from gradless.running.objective import Chunk, Objective

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
# A search sees the time in this many steps, which the log keeps for the replay.
_TIME_STEPS = 20


class DivergenceError(Exception):
    """The search asked for a point other than the one that the log holds in that place."""


class LoggedEvaluator(Evaluator):
    """Stored evaluations count against the budget, and all are replayed even if they exceed it.

    Attributes
    ----------
    next_id : int
    added : int
        How many evaluations this call has made.
    """

    def __init__(self, objective: Objective, log: RunLog, **options: Any) -> None:
        super().__init__(objective, **options)
        self._log, self._facts = log, log.writer.facts
        self.added = 0
        self.rewind(log.stored)

    def __enter__(self) -> Self:
        if folders := self.objective.folders:
            folders.open(self._stored.rows.values.tolist())
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        try:
            super().__exit__(*exception)
        finally:
            if folders := self.objective.folders:
                folders.close()

    def rewind(self, stored: Contents | None) -> None:
        """Go back to before the first evaluation."""
        nothing: Any = np.empty(0)
        self._stored = stored or Contents({}, Rows(*[nothing] * len(Rows._fields)), {})
        self._failed = sorted(self._stored.failures)
        self.budget = max(self.budget, len(self._stored.rows.ids))
        self.count = self.next_id = self._cursor = 0
        self.failures.clear()
        self._answers.clear()
        self._time_read_at = -1

    @property
    def unreplayed(self) -> int:
        """How many stored evaluations are still to be asked for."""
        return len(self._stored.rows.ids) - self._cursor

    def skip_to(self, next_id: int) -> Rows:
        """Count the stored evaluations before `next_id` without replaying them, and return them."""
        self.next_id = next_id
        taken = self._advance(int(self._stored.rows.ids.searchsorted(next_id)))
        return Rows._make(column[taken] for column in self._stored.rows)

    def real_time_used(self) -> float:
        """Return the share of this call's `max_time` that has passed."""
        return super().time_used()

    def time_used(self) -> float:
        """Return what the search was told at this place before, or else the time now."""
        readings = self._facts.get("times", [])
        earlier = [each for each in readings if each[0] <= self.next_id]
        reading = earlier[-1][1] if earlier else 0.0
        if not self.unreplayed and self._time_read_at != self.next_id:
            self._time_read_at = self.next_id
            now = math.floor(self.real_time_used() * _TIME_STEPS) / _TIME_STEPS
            if now != reading:
                reading, self._facts["times"] = now, [*earlier, [self.next_id, now]]
        return reading

    def __call__(
        self, points: FloatArray, streams: Sequence[int], tick: Callable[[], None]
    ) -> tuple[FloatArray, FloatArray]:
        first_id, self._asked = self.next_id, points
        self.next_id += len(points)
        rows: Any = range(len(points))
        if self.unreplayed:
            rows = self._replay(first_id, points, streams[: len(points)])
            tick()
        if rows := rows[: self.budget - self.count - self.unreplayed]:
            self._evaluate(first_id, rows, points[rows], [int(streams[row]) for row in rows], tick)
        elif len(points) and not self._answers:
            raise DivergenceError  # The budget is spent on evaluations that are out of reach.
        return self.collect()

    def _replay(self, first_id: int, points: FloatArray, streams: Sequence[int]) -> list[int]:
        """Answer what the log holds of these points, and return the rows that it lacks."""
        stored, start = self._stored.rows, self._cursor
        end = start + len(points)
        rows: Any = 0
        missing = []
        if end > len(stored.ids) or stored.ids[end - 1] != self.next_id - 1:
            end = int(stored.ids.searchsorted(self.next_id))
            rows = stored.ids[start:end] - first_id
            missing = np.setdiff1d(np.arange(len(points)), rows).tolist()
            points, streams = points[rows], [streams[row] for row in rows.tolist()]
        if stored.points[start:end].tobytes() != points.tobytes() or (
            self.objective.takes_rng and stored.streams[start:end].tolist() != list(streams)
        ):
            raise DivergenceError
        if end > start:
            self._answers.append((rows, stored.values[self._advance(end)]))
        return missing

    def _advance(self, end: int) -> slice:
        start, self._cursor, failed = self._cursor, end, self._failed
        self.count += end - start
        for index in failed[bisect.bisect_left(failed, start) : bisect.bisect_left(failed, end)]:
            self.failures.recall(self._stored.failures[index])
        return slice(start, end)

    def _evaluate(
        self,
        first_id: int,
        rows: Sequence[int],
        points: FloatArray,
        streams: list[int],
        tick: Callable[[], None],
    ) -> None:
        for first, chunk in self._backend.run(points, streams, self._deadline):
            _stop_if_disk_is_full(chunk)
            self._count(chunk)
            part = slice(first, first + len(chunk.values))
            self._answers.append((rows[part], chunk.values))
            if not self.added:
                self._facts["result"] = None
            # First, so that a crash cannot leave the log with a best that has no folder.
            if folders := self.objective.folders:
                folders.offer(chunk, noisy=bool(self._facts.get("estimate")))
            ids = [first_id + row for row in rows[part]]
            self._log.writer.add(ids, streams[part], points[part], chunk)
            if not self.added:
                self._log.ignore_state()
            self.added += len(ids)
            if chunk.failures:
                self.failures.note(chunk.failures, self.count)
            tick()


def _stop_if_disk_is_full(chunk: Chunk) -> None:
    """That says nothing about the point, and must not be held against it for good."""
    for failure in chunk.failures.values():
        if isinstance(failure.exception, OSError) and failure.exception.errno in _DISK_FULL:
            raise failure.to_raise()
