"""Answering a search from the archive, so that it pays for nothing that is known."""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.archive import Archive
from gradless.core.search import Steps

_MOST_ROWS = 100_000


class Recall:
    """What a new search of a deterministic function may ask for that the archive already has.

    That is its start and any earlier result, and in a finite space any row at all. Each is recalled
    once, so that a search cannot go round for ever without an evaluation.
    """

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self.rows: dict[tuple[float, ...], int] = {}
        if not archive.size:
            return
        points, known = archive.points, archive.is_known()
        wanted = known if archive.space.size == math.inf else np.ones(archive.size, bool)
        usable = archive.is_finished() & (~known | archive.trusts_known)
        numbers = np.flatnonzero((wanted & usable)[: len(points)])[-_MOST_ROWS:]
        numbers = numbers[archive.space.allows(points[numbers])]
        if archive.best.cost < math.inf:
            # Of the rows at the start, the last is the freshest.
            at_start = (points == archive.best.point).all(axis=1) & archive.is_eligible()[
                : len(points)
            ]
            numbers = np.append(numbers, np.flatnonzero(at_start))
        keys = map(tuple, archive.space.coordinates(points[numbers]).tolist())
        self.rows = dict(zip(keys, numbers.tolist(), strict=True))

    def complete(self, coordinates: FloatArray, points: FloatArray) -> Steps[FloatArray]:
        """Return the costs of these points, asking only for those that cannot be recalled."""
        numbers = np.array([self.rows.pop(tuple(row), -1) for row in coordinates.tolist()])
        new = numbers < 0
        fresh = (yield points[new]) if new.any() else None
        costs = self._archive.outputs.costs(self._archive.values[numbers])
        if fresh is not None:
            costs[new] = fresh
        return costs
