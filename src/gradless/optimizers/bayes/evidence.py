"""The rows of the archive that the model works from, in its own units."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.core.archive import Archive
from gradless.core.outputs import excess
from gradless.optimizers.bayes.cube import Cube

# At twice this many rows, the best of them and a sample of the rest are kept, half each.
_KEPT = 600
# Points that differ by less than this in every variable are the same.
SAME = 1e-9


class Evidence(NamedTuple):
    """Finished rows, best first, and the points that are still out.

    Attributes
    ----------
    costs : array
        A cost and the levels for each of `units`, NaN if it failed.
    eligible : bool array
        Which could be the answer. They come first.
    numbers : int array
        Their rows in the archive.
    hidden : array
        Finished points that the model is not to see.
    """

    units: FloatArray
    costs: FloatArray
    eligible: BoolArray
    numbers: IntArray
    pending: FloatArray
    hidden: FloatArray

    def since(self, first: int) -> "Evidence":
        if not first:
            return self
        kept = self.numbers >= first
        rows = self.units[kept], self.costs[kept], self.eligible[kept], self.numbers[kept]
        return Evidence(*rows, self.pending, self.units[~kept])

    @property
    def tried(self) -> FloatArray:
        return np.vstack([self.units, self.pending, self.hidden])

    @property
    def has_foothold(self) -> bool:
        """Whether there is a point to step from, or the first may yet be one."""
        return bool(self.eligible.any() or not len(self.units))

    def varies(self, rows: IntArray | slice = slice(None)) -> bool:
        """Say whether these rows show any way to go. A broken limit that never changes hides it."""
        working = self.costs[rows][np.isfinite(self.costs[rows, 0])]
        changes = (working != working[:1]).any(axis=0)
        return bool(changes.any() and (changes | (working[0] <= 0))[1:].all())

    def costs_at(self, point: FloatArray) -> FloatArray | None:
        rows = np.flatnonzero((np.abs(self.units - point) < SAME).all(axis=1))
        return self.costs[rows[0]] if len(rows) else None

    def is_new(self, point: FloatArray) -> bool:
        return self.first_new(point[None], SAME) is not None

    def first_new(self, points: FloatArray, gaps: FloatArray | float) -> FloatArray | None:
        """Return the first row that differs from each one tried by `gaps`, in some variable."""
        tried = self.tried / gaps
        for lot in np.split(points, [1]):  # It is mostly the very first.
            is_new = cdist(lot / gaps, tried, "chebyshev").min(axis=1, initial=np.inf) >= 1
            if is_new.any():
                return lot[is_new.argmax()]
        return None


class Reader:
    """Reads an archive, and keeps only so many of its rows in view."""

    def __init__(self, archive: Archive, cube: Cube, rng: np.random.Generator) -> None:
        self._archive, self._cube, self._rng = archive, cube, rng
        self._rows: IntArray = np.empty(0, np.int64)
        self._end = 0

    def read(self, noisy: bool) -> Evidence:
        archive, end = self._archive, len(self._archive.points)
        rows, self._end = np.append(self._rows, np.arange(self._end, end)), end
        # Unless that was noise, earlier results that did not repeat are of another function.
        if not (archive.trusts_known or noisy):
            rows = rows[~archive.is_known()[rows]]
        is_finished = archive.is_finished()[rows]
        waiting, rows = rows[~is_finished], rows[is_finished]
        costs = archive.outputs.costs(archive.values[rows]).reshape(
            len(rows), -1 if len(rows) else 1
        )
        if costs.shape[1] > 1:
            costs = costs - np.append(0, archive.outputs.tolerance)
        eligible = archive.is_eligible()[rows]
        order = np.lexsort((rows, costs[:, 0], excess(costs), ~eligible))
        if len(order) > 2 * _KEPT:
            best, rest = np.split(order, [_KEPT // 2])
            order = np.append(best, rest[np.sort(self._rng.permutation(len(rest))[: _KEPT // 2])])
        self._rows = np.append(rows[order], waiting)
        # An earlier result may lie where a logarithm has no value.
        with np.errstate(all="ignore"):
            units = self._cube.inward(archive.space.coordinates(archive.points[self._rows]))
        units, pending = np.split(units, [len(order)])
        kept = np.isfinite(units).all(axis=1)
        order = order[kept]
        return Evidence(units[kept], costs[order], eligible[order], rows[order], pending, units[:0])
