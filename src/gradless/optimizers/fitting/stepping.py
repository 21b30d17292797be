"""The step to the least loss that the model foretells, within a trust region and any limits."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgesdd, dsyev

from gradless.arrays import FloatArray
from gradless.jit import in_place, vectorized_in_place
from gradless.optimizers.fitting.charts import place
from gradless.optimizers.fitting.limited import Limited
from gradless.optimizers.fitting.model import Fitted, Model, bend_at
from gradless.optimizers.fitting.terrain import EDGE, Terrain

# A step is corrected for the model's bend this often, by at most this share of its length.
_CORRECTIONS, _MOST_CORRECTED = 2, 0.35
# The least damping, as a share of the steepest slope's square, and the most rounds to find it.
_LEAST_DAMPING, _MOST_ROUNDS = 1e-28, 60
# A robust loss weighs the residuals again, up to this often, until the step changes by this share.
_REWEIGHINGS, _REWEIGHED = 30, 1e-2
# From this many entries, a Jacobian is decomposed through its square, which is several times as
# quick, unless that has an eigenvalue below this share of the largest.
_LARGE, _WELL_CONDITIONED = 1_000, 1e-11


@in_place
def _damped(
    slopes: FloatArray,
    axes: FloatArray,
    pulls: FloatArray,
    radius: float,
    response: FloatArray,
    offset: FloatArray,
) -> float:
    """Return Levenberg's damping for this radius (Moré, 1978), and fill in the step.

    That is `pulls @ response`, where `pulls` are the residuals along the left singular vectors.
    """
    damping = _LEAST_DAMPING * slopes[0] * slopes[0]
    for _ in range(_MOST_ROUNDS):
        squared = change = 0.0
        for k in range(len(slopes)):
            stiffness = slopes[k] * slopes[k] + damping
            part = slopes[k] * pulls[k] / stiffness
            squared += part * part
            change += part * part / stiffness
        if not EDGE * math.sqrt(squared) > radius:
            break
        damping += (math.sqrt(squared) / radius - 1) * squared / change
    for j in range(len(slopes)):
        offset[j] = 0
        for k in range(len(slopes)):
            response[k, j] = -axes[k, j] * slopes[k] / (slopes[k] * slopes[k] + damping)
            offset[j] += pulls[k] * response[k, j]
    return damping


@vectorized_in_place
def _follow_bend(
    straight: FloatArray,
    length: float,
    responses: FloatArray,
    point: FloatArray,
    work: FloatArray,
    chart: FloatArray,
    weights: FloatArray,
    scales: FloatArray,
    metric: FloatArray,
    features: FloatArray,
) -> None:
    """Fill `point` with the step's end, once it has answered the bend that the model expects.

    `responses` has the step's answer to each remembered point's rise.
    """
    offset, found = work[0, : len(straight)], work[1]
    for k in range(len(straight)):
        offset[k] = straight[k]
    for _ in range(_CORRECTIONS):
        bend_at(offset, weights, scales, metric, features, found)
        squares = 1e-300
        for k in range(len(straight)):
            offset[k] = 0
            for i in range(len(scales)):
                offset[k] += found[i] * responses[i, k]
            squares += offset[k] * offset[k]
        share = min(1.0, _MOST_CORRECTED * length / math.sqrt(squares))
        for k in range(len(straight)):
            offset[k] = straight[k] + share * offset[k]
    place(offset, chart, point)


def _decomposed(matrix: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the thin singular value decomposition. LAPACK's own wrappers are the quickest."""
    if matrix.size > _LARGE:
        squares, ways, failed = dsyev(matrix.T.dot(matrix))
        if not failed and squares[0] > _WELL_CONDITIONED * squares[-1]:
            slopes, ways = np.sqrt(squares[::-1]), np.asfortranarray(ways[:, ::-1])
            return matrix.dot(ways / slopes), slopes, np.asfortranarray(ways.T)
    if math.isfinite(matrix.sum()):
        basis, slopes, axes, failed = dgesdd(matrix, 1, 0)
        if slopes[0] and not failed:
            return basis, slopes, axes
    raise np.linalg.LinAlgError


class Step(NamedTuple):
    """Where a step ends, its `offset` and length on the chart, and the gain that it promises.

    `is_at_edge` if only the trust region keeps it from being longer.
    """

    point: FloatArray
    offset: FloatArray
    length: float
    promise: float
    is_at_edge: bool


class Stepping:
    """Solves for steps on one fit of the model.

    Attributes
    ----------
    slopes, axes : array
        The singular values and vectors of the Jacobian on the chart.
    """

    def __init__(
        self,
        terrain: Terrain,
        model: Model,
        fitted: Fitted,
        limited: Limited,
        is_near: bool,
    ) -> None:
        self._terrain, self._model, self.fitted, self._limited = terrain, model, fitted, limited
        size, (first, self._rises) = terrain.size, fitted.split(model.rises)
        gradients = (
            fitted.slopes(self._rises) if first is None else first + fitted.slopes(self._rises)
        )
        self._jacobian, self._residuals = gradients[:, :size].T, model.values[:size]
        if limited.has_constraints:
            limited.linearize(fitted.chart, model.values[size:], gradients[:, size:])
        self._extra = self._curvature() if is_near or size < len(gradients) else None
        self._factor(self._residuals)

    def _curvature(self) -> FloatArray:
        """Return rows for the convex part of the Hessian that Gauss and Newton leave out."""
        pulls = self._terrain.loss.pulls(self._residuals)
        if levels := len(self._model.values) - len(pulls):
            pulls = np.append(pulls, self._limited.multipliers[:levels] / 2)
        curvatures, directions, _ = dsyev(self.fitted.curvature(self._rises.dot(pulls)))
        return (directions * np.sqrt(np.maximum(curvatures, 0))).T

    def _factor(self, foretold: FloatArray) -> None:
        """Factor the Jacobian, with the weights that the loss gives to these residuals."""
        loss, size, matrix = self._terrain.loss, self._terrain.size, self._jacobian
        if loss.is_robust:
            matrix = matrix * (roots := np.sqrt(loss.weights(foretold))[:, None])
        if self._extra is not None:
            matrix = np.concatenate([matrix, self._extra])
        basis, self.slopes, self.axes = _decomposed(matrix)
        self._basis = basis[:size] * roots if loss.is_robust else basis[:size]
        self._pulls = self._residuals.dot(self._basis)

    def step(self, radius: float) -> Step:
        terrain, loss, fitted, model = self._terrain, self._terrain.loss, self.fitted, self._model
        straight, response, is_limited = self._straight(radius)
        for _ in range(_REWEIGHINGS if loss.is_robust else 0):
            self._factor(self._residuals + self._jacobian @ (before := straight))
            straight, response, is_limited = self._straight(radius)
            if np.linalg.norm(straight - before) <= _REWEIGHED * np.linalg.norm(straight):
                break
        change = self.axes.dot(straight) * self.slopes
        promise = -2 * float(change.dot(self._pulls)) - float(change.dot(change))
        if loss.is_robust:
            foretold = self._residuals + self._jacobian @ straight
            promise = loss.total(self._residuals) - loss.total(foretold)
        pulls = self._rises[:, : terrain.size].dot(self._basis)
        if is_limited:
            promise += self._limited.gain(straight)
            pulls = np.hstack([pulls, self._rises[:, terrain.size :]])
        length, point = math.sqrt(straight.dot(straight)), np.empty(len(straight))
        responses = pulls.dot(response)
        _follow_bend(
            straight, length, responses, point, model.work, fitted.chart.table, *fitted[2:]
        )
        point = self._limited.landed(point, straight) if is_limited else terrain.allowed(point)
        is_at_edge = self._limited.is_at_edge if is_limited else length >= EDGE * radius
        return Step(point, straight, length, promise, is_at_edge)

    def stretched(self, step: Step, multiple: float) -> Step:
        """Return a step that is about so many times as long."""
        if multiple < 1 or step.is_at_edge:
            return self.step(multiple * step.length)
        point = self._terrain.allowed(self.fitted.chart.outward(offset := multiple * step.offset))
        return step._replace(point=point, offset=offset, length=multiple * step.length)

    def _straight(self, radius: float) -> tuple[FloatArray, FloatArray, bool]:
        """Return the step on the linear model, its response to the pulls, and if it met a limit."""
        terrain, chart, count = self._terrain, self.fitted.chart, len(self.slopes)
        offset, response = np.empty(count), np.empty((count, count))
        damping = _damped(self.slopes, self.axes, self._pulls, radius, response, offset)
        if self._limited.has_constraints or (
            terrain.has_bounds and not terrain.holds(chart.outward(offset))
        ):
            found = self._limited.step(chart, self.slopes, self.axes, self._pulls, radius, damping)
            return *found, True
        return offset, response, False
