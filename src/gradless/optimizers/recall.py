"""Answering a search from what has been evaluated, so that it pays for no point twice."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.core.archive import Archive
from gradless.core.quorum import HasQuorum, Quorum, gathered
from gradless.core.search import Steps, Stop
from gradless.optimizers.problem import Problem
from gradless.sampling.streams import generator

# The most bytes of points that are remembered. Beyond that, all are forgotten.
_MOST_BYTES = 2**27
# What a point takes beside its numbers.
_OVERHEAD = 150
# After this many generations of nothing new, a random point is tried, so that the run goes on.
_MOST_STALE = 20
# Linear constraints leave an unknown number of points. This many draws find any that is left.
_DRAWS_PER_POINT = 20


class Recall:
    """Knows a search's start and any earlier result and, if it `remembers`, every point.

    Attributes
    ----------
    is_needed : bool
        Whether it may ever have an answer.
    stop_reason : str or None
        Is set when no new point is left.
    """

    def __init__(self, archive: Archive, problem: Problem, remembers: bool) -> None:
        self._problem, self._remembers = problem, remembers
        self._costs: dict[bytes, Any] = {}
        self._key = np.dtype((np.void, 8 * len(archive.space.low)))
        self._most, self._size = _MOST_BYTES // (self._key.itemsize + _OVERHEAD), archive.space.size
        self._stale = 0
        self.stop_reason: str | None = None
        if archive.size:
            self._read(archive)

    @property
    def is_needed(self) -> bool:
        return self._remembers or bool(self._costs)

    def complete(self, points: FloatArray) -> Steps[FloatArray]:
        """Return the costs of these points, asking only for those that cannot be recalled."""
        return self._remembering(points) if self._remembers else self._recalling_once(points)

    def _recalling_once(self, points: FloatArray) -> Steps[FloatArray]:
        """Forget what is recalled, so that a method cannot go round for ever without a call."""
        keys, known = self._keys(points), self._costs
        costs = {row: known.pop(key) for row, key in enumerate(keys) if key in known}
        if new := [row for row in range(len(keys)) if row not in costs]:
            costs.update(zip(new, (yield points[new]), strict=True))
        return np.array([costs[row] for row in range(len(keys))])

    def _remembering(self, points: FloatArray) -> Steps[FloatArray]:
        keys, known = self._keys(points), self._costs
        if known.keys().isdisjoint(keys) and (len(keys) == 1 or len(set(keys)) == len(keys)):
            if len(known) > self._most:
                known.clear()
            costs, self._stale = (yield points), 0
            known.update(zip(keys, costs.tolist(), strict=False))
        else:
            fresh = {key: row for row, key in enumerate(keys) if key not in known}
            self._stale = 0 if fresh else self._stale + 1
            if fresh or self._stale > _MOST_STALE:
                new = points[list(fresh.values())] if fresh else self._unseen()
                if len(new):
                    known.update(zip(self._keys(new), (yield new).tolist(), strict=True))
            costs = np.array([known[key] for key in keys])
        if len(known) >= self._size:
            self.stop_reason = Stop.EXHAUSTED
        return costs

    def _read(self, archive: Archive) -> None:
        space, points, known = archive.space, archive.points, archive.is_known()
        wanted = known | ~archive.is_finished() | self._remembers | (self._size < math.inf)
        usable = self._has_answer(archive) & (~known | archive.trusts_known)
        rows = np.flatnonzero((wanted & usable)[: len(points)])[-self._most :]
        rows = rows[space.allows(points[rows])]
        if archive.best.cost < math.inf:
            # Of the rows at the start, the last is the freshest.
            is_start = (points == archive.best.point).all(axis=1)
            rows = np.append(rows, np.flatnonzero(is_start & archive.is_eligible()[: len(points)]))
        # As a search would ask for them, which rounding may have moved.
        asked = space.points(space.coordinates(points[rows]))
        self._costs.update(zip(self._keys(asked), self._answers(archive, rows), strict=True))

    def _has_answer(self, archive: Archive) -> BoolArray:
        return archive.is_finished()

    def _answers(self, archive: Archive, rows: IntArray) -> Any:
        return archive.outputs.costs(archive.values[rows]).tolist()

    def _keys(self, points: FloatArray) -> list[Any]:
        if len(points) == 1:
            return [points.tobytes()]
        return np.frombuffer(points.tobytes(), self._key).tolist()

    @cached_property
    def _rng(self) -> np.random.Generator:
        return generator(self._problem.seed + 3)

    def _unseen(self) -> FloatArray:
        """Return a random point that is new, as a row, or none if the draws find none."""
        problem, rng = self._problem, self._rng
        for _ in range(_DRAWS_PER_POINT * len(self._costs)):
            point = problem.space.points(problem.allowed(problem.random_point(rng)[None]))
            if self._keys(point)[0] not in self._costs:
                return point
        self.stop_reason = Stop.STALLED
        return point[:0]


class Links(Recall):
    """Recalls trials in place of costs, so that a generation can wait for one that is still out."""

    def __init__(self, archive: Archive, problem: Problem, remembers: bool) -> None:
        super().__init__(archive, problem, remembers)
        self._archive = archive

    def gather(self, owner: HasQuorum, points: FloatArray, quorum: Quorum) -> Steps[FloatArray]:
        """Return the costs of a generation of `owner`, and see that the run goes on."""
        quorum.recall, asked = self.number_of, self._archive.asked
        costs = yield from gathered(owner, points, quorum)
        self._stale = 0 if self._archive.asked > asked else self._stale + 1
        if self._remembers and len(self._costs) >= self._size:
            self.stop_reason = Stop.EXHAUSTED
        elif self._stale > _MOST_STALE and len(new := self._unseen()):
            yield from self.gather(owner, new, Quorum.of_all(1))
        return costs

    def number_of(self, point: FloatArray, new: int) -> int:
        """Return the trial that has this point, which is the `new` one if no other has."""
        if not self._remembers:
            return int(self._costs.pop(point.tobytes(), new))
        if len(self._costs) > self._most:
            self._costs.clear()
        return int(self._costs.setdefault(point.tobytes(), new))

    def _has_answer(self, archive: Archive) -> BoolArray:
        return np.ones(archive.size, bool)

    def _answers(self, archive: Archive, rows: IntArray) -> Any:
        return rows.tolist()
