"""The steps of a fit where bounds or constraints are in the way."""

import numpy as np

from gradless.arrays import FloatArray
from gradless.optimizers.descent.model_step import model_step
from gradless.optimizers.descent.probes import region_slopes
from gradless.optimizers.descent.slopes import Slopes
from gradless.optimizers.fitting.charts import Chart
from gradless.optimizers.fitting.terrain import EDGE, Terrain

# The damping lies within these shares of the steepest slope's square, and is found to this factor.
_LEAST_DAMPING, _MOST_DAMPING, _COARSELY = 1e-15, 10, 6
# Limits that bind are taken as one if their normals are alike to this share.
_SAME_NORMAL = 1e-8


class Limited:
    """Solves a quadratic program for each step of one descent, and weighs cost against violation.

    Attributes
    ----------
    errors : array
        The size of the error in each level that comes with an evaluation.
    multipliers : array
        Those of the last step's constraints.
    is_at_edge : bool
        Whether the trust region shortened the last step.
    """

    def __init__(self, terrain: Terrain, levels: int) -> None:
        self._terrain, self.has_constraints = terrain, bool(levels or terrain.region)
        self.errors = self.multipliers = np.zeros(levels)
        self._slopes: Slopes | None = None
        self._penalties, self.is_at_edge = np.zeros(0), False

    def linearize(self, chart: Chart, levels: FloatArray, normals: FloatArray) -> None:
        """Take the levels at the chart's centre, and their slopes on it."""
        terrain, scales = self._terrain, chart.scales
        if terrain.region:
            own, more = region_slopes(terrain.region, terrain.box, chart.table[0], scales)
            normals, levels = np.hstack([normals, more * scales[:, None]]), np.append(levels, own)
        gradients = np.column_stack([0 * scales, normals])
        self._slopes = Slopes(gradients, levels, self.errors, np.ones(len(scales)))
        if not len(self._penalties):
            self._penalties = np.zeros(len(levels))

    def step(
        self,
        chart: Chart,
        slopes: FloatArray,
        axes: FloatArray,
        pulls: FloatArray,
        radius: float,
        damping: float,
    ) -> tuple[FloatArray, FloatArray]:
        """Return the step, and its response to the pulls and the levels. See `Stepping`."""
        box, limits = self._terrain.box, self._slopes
        self._room = down, up = chart.inward(box.low), chart.inward(box.high)
        gradients = limits.gradients.copy() if limits else np.empty((len(slopes), 1))
        gradients[:, 0] = 2 * (pulls * slopes) @ axes
        levels = limits.levels if limits else np.empty(0)

        def solved(damping: float) -> tuple[FloatArray, FloatArray, FloatArray, bool]:
            root = axes.T / np.sqrt(2 * (slopes * slopes + damping))
            offset, multipliers = model_step(root, gradients, levels, down, up)
            return offset, multipliers, root, bool(EDGE**2 * (offset @ offset) <= radius * radius)

        # What a limit blocks needs no damping, so the least that keeps to the radius is sought.
        least, most = _LEAST_DAMPING * slopes[0] ** 2, _MOST_DAMPING * slopes[0] ** 2
        found = solved(least)
        self.is_at_edge = not found[3]
        if self.is_at_edge:
            found = solved(damping := max(damping, least))
            while not found[3] and damping < most:
                found = solved(damping := damping * _COARSELY)
            while np.linalg.norm(found[0]) < radius / 2 and damping > least:
                if not (lighter := solved(damping := damping / _COARSELY))[3]:
                    break
                found = lighter
        offset, self.multipliers, root, is_within = found
        if limits:
            self._penalties = limits.penalties(self._penalties, self.multipliers)
        binds = np.append(self.multipliers > 0, (offset <= down) | (offset >= up))
        normals = np.vstack([gradients[:, 1:].T, np.eye(len(slopes))])[binds] @ root
        lengths = np.linalg.norm(normals, axis=1)[:, None] + 1e-300
        mending = np.zeros((len(binds), len(slopes)))
        mending[binds] = np.linalg.pinv(normals / lengths, _SAME_NORMAL).T / lengths
        free = np.eye(len(slopes)) - normals.T @ mending[binds]
        pulled = 2 * (slopes[:, None] * axes) @ root @ free
        response = -np.vstack([pulled, mending[: len(self.errors)]]) @ root.T
        return offset * (1 if is_within else radius / np.linalg.norm(offset)), response

    def gain(self, offset: FloatArray) -> float:
        """Return by how much a step should lower the penalties."""
        return -self._slopes.descent(offset, self._penalties) if self._slopes else 0.0

    def landed(self, point: FloatArray, offset: FloatArray) -> FloatArray:
        """Put each parameter that a bound holds exactly on it, whatever the chart's rounding."""
        box, (down, up) = self._terrain.box, self._room
        point = np.where(offset <= down, box.low, np.where(offset >= up, box.high, point))
        return self._terrain.allowed(point)

    def mended(self, point: FloatArray, values: FloatArray, chart: Chart) -> FloatArray:
        """Return the nearest point to this one that meets the constraints, by their last slopes."""
        assert self._slopes is not None
        offset, (down, up) = chart.inward(point), self._room
        levels = self._slopes.levels_behind(0 * offset, values[self._terrain.size - 1 :])
        change = model_step(
            np.eye(len(point)), self._slopes.gradients, levels, down - offset, up - offset
        )
        return self._terrain.allowed(chart.outward(offset + change[0]))

    def merit(self, values: FloatArray) -> float:
        """Return the cost of a row of values, plus its penalties. It is NaN for a failure."""
        cost, levels = self._terrain.cost(values), values[self._terrain.size :]
        return (
            self._slopes.merit(np.append(cost, levels), self._penalties) if self._slopes else cost
        )

    def holds(self, values: FloatArray) -> bool:
        # `Slopes` skips the cost, for which the last residual stands in.
        return not self._slopes or self._slopes.holds(values[self._terrain.size - 1 :])
