"""Finding the few variables that matter among many, by sequential bifurcation (Bettonvil, 1990)."""

import itertools

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.optimizers.bayes.cube import FIRST_STEP, Cube
from gradless.optimizers.bayes.evidence import Evidence

# A group matters above this share of the largest effect, or this many times the smallest.
_OF_LARGEST, _OVER_SMALLEST = 0.03, 1e3
_ROUNDING = 1e-12
# If more groups than this matter, or half of the variables, all are taken to.
_MOST_GROUPS = 20
# Steps differ in length by this share, so that effects are unlikely to cancel.
_UNEVEN = 0.4
# After a failure the steps are shortened by this factor, up to so many times.
_SHORTENING, _MOST_FAILURES = 0.4, 3


class Screening:
    """Walks from `centre` along a path that moves one of `axes` after another.

    The difference between two points of the path is the effect of the variables between them, so
    each evaluation halves a group.

    Attributes
    ----------
    found : array or None
        The variables that matter, once they are known.
    """

    def __init__(
        self, cube: Cube, centre: FloatArray, axes: IntArray, rng: np.random.Generator
    ) -> None:
        self._cube, self._centre, self._rng = cube, centre, rng
        self._axes, self._failures = axes, 0
        self.found: IntArray | None = None
        self._lay_path()

    def next_point(self, evidence: Evidence, bars: FloatArray) -> FloatArray | None:
        """Return a point to evaluate, or None if it has finished or must wait for results.

        Effects below `bars`, one for each output, are ignored.
        """
        for cut, costs in self._costs.items():
            if costs is None:
                if evidence.is_new(point := self._point(cut)):
                    return point
                self._costs[cut] = evidence.costs_at(point)
        known = {cut: costs for cut, costs in sorted(self._costs.items()) if costs is not None}
        if has_failed := any(np.isnan(costs).any() for costs in known.values()):
            self._failures += 1
            if self._failures <= _MOST_FAILURES:
                self._lay_path()
                return self.next_point(evidence, bars)
        groups = [] if has_failed else self._groups(known, bars)
        if has_failed or len(groups) > min(_MOST_GROUPS, len(self._axes) / 2):
            self.found = self._axes
            return None
        stretches = [(a, b) for a, b in itertools.pairwise(sorted(self._costs)) if b - a > 1]
        wanted = [group for group in groups if group in stretches]
        if len(known) == len(self._costs) and not wanted:
            self.found = self._axes[[first for first, _ in groups]]
        elif not wanted and len(self._costs) < _MOST_GROUPS:
            # While results are out, a spare worker halves the longest stretch.
            wanted = sorted(stretches, key=lambda stretch: stretch[0] - stretch[1])
        if not wanted:
            return None
        self._costs[cut := sum(wanted[0]) // 2] = None
        return self._point(cut)

    def _groups(self, known: dict[int, FloatArray], least: FloatArray) -> list[tuple[int, int]]:
        """Return the stretches of the path that matter, those with the most effect first."""
        if len(known) < 2:
            return []
        rows = np.array(list(known.values())) / 2
        effects = np.abs(np.diff(rows, axis=0))
        largest = effects.max(axis=0)
        bars = _OVER_SMALLEST * np.minimum(_OF_LARGEST / _OVER_SMALLEST * largest, effects.min(0))
        bars = np.maximum(np.maximum(bars, least / 2), _ROUNDING * np.abs(rows).max(axis=0))
        sizes = ((effects > bars) * effects / np.where(largest > 0, largest, 1)).max(axis=1)
        groups = list(itertools.pairwise(known))
        return [groups[i] for i in np.argsort(-sizes, kind="stable") if sizes[i]]

    def _lay_path(self) -> None:
        cube, centre, rng = self._cube, self._centre, self._rng
        self._axes, self._end = rng.permutation(self._axes), centre.copy()
        for axis in self._axes.tolist():
            if axis >= cube.numbers:
                options = int(cube.high[axis]) + 1
                self._end[axis] = (centre[axis] + rng.integers(1, options)) % options
                continue
            step = FIRST_STEP * _SHORTENING**self._failures * (1 + _UNEVEN * rng.uniform(-1, 1))
            ends = [cube.moved(centre, axis, sign * step) for sign in rng.permutation([-1, 1])]
            self._end[axis] = ends[1] if abs(ends[0] - centre[axis]) < step / 2 else ends[0]
        self._costs: dict[int, FloatArray | None] = {0: None, len(self._axes): None}

    def _point(self, cut: int) -> FloatArray:
        point, moved = self._centre.copy(), self._axes[:cut]
        point[moved] = self._end[moved]
        return point
