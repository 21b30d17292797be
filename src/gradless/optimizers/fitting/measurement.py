"""Differences of the residuals at one point."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gradless.arrays import FloatArray
from gradless.optimizers.descent.differences import Differences
from gradless.optimizers.fitting.terrain import Terrain

# Beyond this many rows, it pays to spare the left singular vectors.
_TALL = 500


class Measurement(NamedTuple):
    """The differences at `point`, the norm of the residuals' error, and if that is white noise."""

    point: FloatArray
    found: Differences
    error: float
    is_white: bool
    is_central: bool

    def rises(self) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield each offset that worked, with the rise in the values there."""
        found = self.found
        for probe, slope, bend in zip(found.probes, found.first, found.second, strict=True):
            if not math.isnan(bend[0]):
                yield probe, bend / 2 + slope
                yield -probe, bend / 2 - slope
            elif not math.isnan(slope[0]):
                yield probe, slope

    def failed_sides(self) -> Iterator[tuple[int, float]]:
        """Yield the axis and the sign of each central probe that failed on one side alone."""
        probes, changes = self.found.probes, self.found.changes[:, 0]
        for probe, near, far in zip(probes, changes, changes[len(probes) :], strict=False):
            if math.isnan(near) != math.isnan(far) and np.count_nonzero(probe) == 1:
                yield int(probe.nonzero()[0][0]), np.sign(probe.sum()) * (-1 if near == near else 1)

    def shape(self, terrain: Terrain) -> tuple[FloatArray, FloatArray]:
        """Return the singular values and vectors of the Jacobian on the chart."""
        return singular(jacobian_of(terrain, self.point, self.found))


def jacobian_of(terrain: Terrain, point: FloatArray, found: Differences) -> FloatArray:
    """Return the residuals' Jacobian on the chart at `point`."""
    scales = terrain.scales.chart(point).scales
    return found.gradients(scales)[:, : terrain.size].T * scales


def singular(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return a singular value and a right vector for each column, however few the rows are."""
    rows, columns = matrix.shape
    if rows < columns:
        matrix = np.vstack([matrix, np.zeros((columns - rows, columns))])
    elif rows > _TALL:
        matrix = np.asarray(np.linalg.qr(matrix, mode="r"))
    return np.linalg.svd(matrix, full_matrices=False)[1:]


def norms(rows: FloatArray) -> FloatArray:
    return np.sqrt(np.vecdot(rows, rows))
