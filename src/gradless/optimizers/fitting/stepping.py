"""The step to the least loss that the model foretells, within a trust region and any limits."""

import math
from typing import NamedTuple

import numpy as np

from gradless.arrays import FloatArray
from gradless.jit import in_place
from gradless.optimizers.descent.model_step import model_step
from gradless.optimizers.descent.probes import region_slopes
from gradless.optimizers.descent.slopes import Slopes
from gradless.optimizers.fitting.model import Memory, Weights
from gradless.optimizers.fitting.terrain import Terrain

# A step is corrected for the model's bend this often, by at most this share of its length.
_CORRECTIONS, _MOST_CORRECTED = 2, 0.5
# A step is at the edge from this share of the radius, which it may exceed by as much.
_EDGE = 0.95
# The least damping as a share of the steepest slope's square, without and with limits in the way.
_LEAST_DAMPING, _LEAST_LIMITED = 1e-28, 1e-15
# Under limits, the damping falls by this factor for as long as the step stays within the radius.
_LIGHTER = 10
# A robust loss weighs the residuals again, up to this often, until the step changes by this share.
_REWEIGHINGS, _REWEIGHED = 30, 1e-2


@in_place
def _damping(slopes: FloatArray, pulls: FloatArray, radius: float) -> float:
    """Return Levenberg's parameter, by Newton's method on the inverse length (Moré, 1978)."""
    damping = _LEAST_DAMPING * slopes[0] * slopes[0]
    for _ in range(60):
        squared = change = 0.0
        for k in range(len(slopes)):
            stiffness = slopes[k] * slopes[k] + damping
            part = slopes[k] * pulls[k] / stiffness
            squared += part * part
            change += part * part / stiffness
        if not _EDGE * math.sqrt(squared) > radius:
            break
        damping += (math.sqrt(squared) / radius - 1) * squared / change
    return damping


class Step(NamedTuple):
    """An `offset` on the chart, and the gain in merit that it promises.

    `is_at_edge` if only the trust region keeps it from being longer.
    """

    offset: FloatArray
    point: FloatArray
    length: float
    promise: float
    is_at_edge: bool


class Stepping:
    """Solves for steps on one fit of the model.

    Attributes
    ----------
    slopes, axes : array
        The singular values and vectors of the Jacobian on the chart.
    limits : Slopes or None
        The constraints to first order, if there are any.
    penalties, multipliers : array
        What a unit of each constraint's violation costs in merit, and its Lagrange multiplier.
    """

    def __init__(
        self,
        terrain: Terrain,
        memory: Memory,
        weights: Weights,
        errors: FloatArray,
        last: "Stepping | None",
        heeds_curvature: bool,
    ) -> None:
        self._terrain, self.weights, self._rises = terrain, weights, memory.rises
        size, gradients = terrain.size, weights.slopes @ memory.rises
        self.gradients, self._residuals = gradients, memory.values[:size]
        self._jacobian, self._cost = gradients[:, :size].T, terrain.loss.total(self._residuals)
        self.limits = self._limits_at(memory, errors) if terrain.region or len(errors) else None
        count = len(self.limits.levels) if self.limits else 0
        self.penalties = last.penalties if last else np.zeros(count)
        self.multipliers = last.multipliers if last else np.zeros(count)
        self._extra = self._curvature() if heeds_curvature else None
        if self._extra is None and size < len(gradients):
            self._extra = np.zeros((len(gradients) - size, len(gradients)))
        self._factor(self._residuals)

    def _limits_at(self, memory: Memory, errors: FloatArray) -> Slopes:
        terrain, scales = self._terrain, self.weights.chart.scales
        levels, gradients = memory.values[terrain.size :], self.gradients[:, terrain.size - 1 :]
        if terrain.region:
            own, normals = region_slopes(terrain.region, terrain.box, memory.centre, scales)
            gradients, levels = (
                np.hstack([gradients, normals * scales[:, None]]),
                np.append(levels, own),
            )
        return Slopes(gradients.copy(), levels, np.abs(errors), np.ones(len(scales)))

    def _curvature(self) -> FloatArray:
        """Return rows for the convex part of what Gauss and Newton's method leaves out."""
        pulls = self._residuals * self._terrain.loss.weights(self._residuals)
        pulls = np.append(pulls, self.multipliers[: self._rises.shape[1] - len(pulls)] / 2)
        curvatures, directions = np.linalg.eigh(self.weights.curvature(self._rises @ pulls))
        return (directions * np.sqrt(np.maximum(curvatures, 0))).T

    def _factor(self, foretold: FloatArray) -> None:
        """Factor the Jacobian, with the weights that the loss gives to these residuals."""
        loss, size, matrix = self._terrain.loss, self._terrain.size, self._jacobian
        if loss.is_robust:
            matrix = matrix * (roots := np.sqrt(loss.weights(foretold))[:, None])
        if self._extra is not None:
            matrix = np.vstack([matrix, self._extra])
        basis, self.slopes, self.axes = np.linalg.svd(matrix, full_matrices=False)
        self._basis = basis[:size] * roots if loss.is_robust else basis[:size]
        self._pulls = self._residuals @ self._basis

    def step(self, radius: float) -> Step:
        terrain, chart = self._terrain, self.weights.chart
        straight, damping, is_limited = self._straight(radius)
        for _ in range(_REWEIGHINGS if terrain.loss.is_robust else 0):
            self._factor(self._residuals + self._jacobian @ (before := straight))
            straight, damping, is_limited = self._straight(radius)
            if np.linalg.norm(straight - before) <= _REWEIGHED * np.linalg.norm(straight):
                break
        if (length := math.sqrt(straight @ straight)) * _EDGE > radius:  # To meet a far constraint.
            straight, length = straight * (radius / length), radius
        promise = self._cost - terrain.loss.total(self._residuals + self._jacobian @ straight)
        if self._extra is not None:
            promise -= np.square(self._extra @ straight).sum()
        if self.limits:
            self.penalties = self.limits.penalties(self.penalties, self.multipliers)
            self.limits.gradients[:, 0] = 0
            promise -= self.limits.descent(straight, self.penalties)
        offset = straight
        for _ in range(_CORRECTIONS if length else 0):
            bend = self.weights.bend(offset) @ self._rises
            change = self._solved(bend, damping, is_limited)[0] - straight
            offset = straight + change * min(
                1, _MOST_CORRECTED * length / math.hypot(*change, 1e-300)
            )
        point = terrain.allowed(chart.outward(offset)[None])[0]
        if terrain.has_bounds or terrain.region:
            point = self._onto_bounds(point, offset, straight) if is_limited else point
            offset = chart.inward(point)
        return Step(offset, point, length, promise, length >= _EDGE * radius / (1 + is_limited))

    def stretched(self, step: Step, multiple: float) -> Step:
        """Return a step that is about so many times as long."""
        if multiple < 1 or step.is_at_edge:
            return self.step(multiple * step.length)
        chart = self.weights.chart
        point = self._terrain.allowed(chart.outward(multiple * step.offset)[None])[0]
        return step._replace(offset=chart.inward(point), point=point, length=multiple * step.length)

    def _straight(self, radius: float) -> tuple[FloatArray, float, bool]:
        """Return the step on the linear model, its damping, and whether limits shaped it."""
        terrain, chart = self._terrain, self.weights.chart
        damping = _damping(self.slopes, self._pulls, radius)
        offset = self._solved(None, damping, False)[0]
        if not self.limits and (not terrain.has_bounds or terrain.holds(chart.outward(offset))):
            return offset, damping, False
        self._room = chart.inward(terrain.box.low), chart.inward(terrain.box.high)
        least = _LEAST_LIMITED * self.slopes[0] ** 2
        # What a limit blocks needs no damping, so less of it is tried.
        found = self._solved(None, least, True)
        if np.linalg.norm(found[0]) > radius:
            found = self._solved(None, damping := max(damping, least), True)
            factor = _LIGHTER if np.linalg.norm(found[0]) * _EDGE > radius else 1 / _LIGHTER
            while least < damping * factor < self.slopes[0] ** 2 * _LIGHTER:
                other = self._solved(None, damping * factor, True)
                is_within = np.linalg.norm(other[0]) <= radius
                if is_within or factor > 1:
                    found, damping = other, damping * factor
                if is_within == (factor > 1):
                    break
        else:
            damping = least
        self.multipliers = found[1]
        return found[0], damping, True

    def _solved(
        self, bend: FloatArray | None, damping: float, is_limited: bool
    ) -> tuple[FloatArray, FloatArray]:
        """Return the step if `bend` is added to the values, and the constraints' multipliers."""
        size, slopes = self._terrain.size, self.slopes
        pulls = self._pulls if bend is None else self._pulls + bend[:size] @ self._basis
        if not is_limited:
            return (pulls * slopes / -(slopes * slopes + damping)) @ self.axes, self.multipliers
        gradients, levels = np.empty((len(slopes), 1)), np.empty(0)
        if self.limits:
            gradients, levels = self.limits.gradients.copy(), self.limits.levels.copy()
            if bend is not None:
                levels[: len(bend) - size] += bend[size:]
        gradients[:, 0] = 2 * (pulls * slopes) @ self.axes
        root = self.axes.T / np.sqrt(2 * (slopes * slopes + damping))
        return model_step(root, gradients, levels, *self._room)

    def _onto_bounds(self, point: FloatArray, *offsets: FloatArray) -> FloatArray:
        """Put a parameter that a bound holds exactly on it, whatever the chart's rounding."""
        box, (down, up) = self._terrain.box, self._room
        point = np.where((np.array(offsets) <= down).any(axis=0), box.low, point)
        point = np.where((np.array(offsets) >= up).any(axis=0), box.high, point)
        return self._terrain.allowed(point[None])[0]

    def merit(self, values: FloatArray) -> float:
        """Return the loss of a row of values, plus the penalties. It is NaN for a failure."""
        size = self._terrain.size
        cost = self._terrain.loss.total(values[:size])
        return (
            self.limits.merit(np.append(cost, values[size:]), self.penalties)
            if self.limits
            else cost
        )

    def holds(self, values: FloatArray) -> bool:
        return not self.limits or self.limits.holds(values[self._terrain.size - 1 :])
