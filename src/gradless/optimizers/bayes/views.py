"""Which rows a model sees, and in what frame: all of the space, or the leader's surroundings."""

import math
from typing import NamedTuple

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.optimizers.bayes.cube import FIRST_STEP, Cube
from gradless.optimizers.bayes.evidence import SAME, Evidence

# The most rows of a model. Its time grows with their cube.
_MOST_ROWS = 112
# The wide model's unit of length. It sees one row in each cell of this size.
_WIDE_SPREAD, _CELL = 0.3, 1e-3
# Cells grow to about this share of their distance from the leader, or of its stride.
_RESOLUTION = 0.03
# The near model has so many rows for each variable, and so many more.
_NEAR_ROWS, _NEAR_EXTRA = 5, 4
# Under noise it also has a row for each that is within this many deviations of the best.
_WITHIN_NOISE = 10
# It takes the principal axes of this share of its rows, the better, which lie along any valley.
# That needs so many rows for each variable.
_BETTER, _ROWS_FOR_AXES = 0.7, 3
# Each axis is scaled by this power of its variance, as a share of the mean, plus this.
_WHITENING, _RIDGE = -0.35, 1e-6


class View(NamedTuple):
    """Rows of the evidence, their spread, and the matrix from numbers to a model's columns."""

    rows: IntArray
    spread: float
    frame: FloatArray


class Surroundings:
    """The evidence from the `leader` outwards, by these `axes` with these `weights`."""

    def __init__(
        self,
        cube: Cube,
        evidence: Evidence,
        leader: FloatArray,
        axes: IntArray,
        weights: FloatArray,
        noise: FloatArray,
    ) -> None:
        self._evidence, self._axes, self._noise = evidence, axes, noise
        self._leader = leader
        self._offsets = (evidence.units - leader)[:, axes[axes < cube.numbers]]
        gaps = cube.gaps(evidence.units, leader)[:, axes] * weights
        self._order = (gaps**2).sum(axis=1).argsort(kind="stable")

    def wide(self) -> View:
        nearest, rest = np.split(self._thinned(_CELL), [_MOST_ROWS // 2])
        spaced = np.linspace(0, len(rest) - 1, min(len(rest), _MOST_ROWS // 2)).astype(int)
        rows = np.append(nearest, rest[spaced])
        # A search may have gone many lengths, where those are first steps and not ranges.
        lengths = np.maximum(np.abs(self._offsets[rows]).max(axis=0), 1)
        return View(rows, _WIDE_SPREAD, np.diag(1 / (_WIDE_SPREAD * lengths)))

    def near(self, stride: float) -> View | None:
        """Return the nearest rows, once there are others and unless all gave the same."""
        costs, count = self._evidence.costs[:, 0], _NEAR_ROWS * len(self._axes) + _NEAR_EXTRA
        count += int((costs < costs[0] + _WITHIN_NOISE * self._noise[0]).sum())
        rows = self._thinned(max(_RESOLUTION * stride, SAME))[: min(count, _MOST_ROWS)]
        if len(rows) == len(costs) or not self._evidence.varies(rows):
            return None
        offsets = self._offsets[rows]
        frame = np.eye(size := offsets.shape[1])
        if 0 < _ROWS_FOR_AXES * size < len(rows):
            better = self._offsets[np.sort(rows)[: int(_BETTER * len(rows))]]
            variances, directions = np.linalg.eigh(better.T @ better)
            frame = directions * (variances / (variances.mean() or 1) + _RIDGE) ** _WHITENING
        return View(rows, _spread(offsets), frame / _spread(offsets @ frame))

    def _thinned(self, least: float) -> IntArray:
        """Return the best row of each cell, as a crowd says little more than one from afar."""
        if self._noise.any():  # Then every row counts.
            return self._order
        offsets = (self._evidence.units - self._leader)[:, self._axes]
        sizes = np.maximum(_RESOLUTION * np.abs(offsets).max(axis=1, keepdims=True), least)
        sizes = np.exp2(np.floor(np.log2(sizes)))
        cells = np.rint(offsets / sizes) * sizes + 0.0
        # Rows come best first, so the best of a cell is written last.
        best = {key.tobytes(): row for row, key in reversed(list(enumerate(cells)))}
        return self._order[np.isin(self._order, list(best.values()))]


def _spread(offsets: FloatArray) -> float:
    return math.sqrt((offsets**2).sum() / max(offsets.size, 1)) or FIRST_STEP
