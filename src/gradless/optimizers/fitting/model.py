"""A model of each residual, from all the recent evaluations.

It is a Gaussian process around the best point: a slope about which nothing is assumed, and Taylor
terms of the second to the fourth order. So a near point fixes the slope, a far one mostly bends the
model, and each step improves both, which spares most finite differences. All residuals share one
covariance, and so one small linear system.
"""

import math
from typing import NamedTuple

import numpy as np

from gradless.arrays import FloatArray
from gradless.jit import in_place, inlined, vectorized_in_place
from gradless.optimizers.fitting.charts import Chart, offset_of

# The third and fourth orders matter from an offset of about 1 over the root of this.
_HIGHER_ORDERS = 3.0
# The weight of each parameter's own curvature, beside that in every direction.
_OWN_CURVATURE = 1.0
# Curvature is expected to follow this power of the slope along each direction, above this share.
_SLOPE_POWER, _LEAST_SLOPE = 0.25, 1e-2
# A point whose residuals have exploded says less: its variance grows by this share of their excess.
_EXPLODED = 0.1
# An error counts as this many of its size against the curvature.
_ERROR_WEIGHT = 1.0
# What keeps the system regular: a share of each variance, a variance, and a slope's precision.
_JITTER, _LEAST_VARIANCE, _SLOPE_PRECISION = 1e-13, 1e-26, 1e-12
# A row is scaled by its deviation, but at least by this share of its offset.
_LEAST_ROW = 0.1
# The layers of the features of each point: its offset, that in the metric, and its squares.
_OFFSET, _MEASURED, _SQUARES = range(3)


@inlined
def _describe(features: FloatArray, row: int, metric: FloatArray) -> None:
    for k in range(len(metric)):
        measured = weight = 0.0
        for j in range(len(metric)):
            measured += metric[k, j] * features[_OFFSET, row, j]
            weight += metric[j, k] * metric[j, k]
        features[_MEASURED, row, k] = measured
        features[_SQUARES, row, k] = weight * features[_OFFSET, row, k] * features[_OFFSET, row, k]


@inlined
def _covariance(features: FloatArray, one: int, other: int) -> float:
    plain = measured = own = 0.0
    for k in range(features.shape[2]):
        plain += features[_OFFSET, one, k] * features[_OFFSET, other, k]
        measured += features[_MEASURED, one, k] * features[_MEASURED, other, k]
        own += features[_SQUARES, one, k] * features[_SQUARES, other, k]
    plain *= _HIGHER_ORDERS
    return measured * measured * (1 + plain / 3 + plain * plain / 12) + _OWN_CURVATURE * own


@vectorized_in_place
def _build(
    points: FloatArray,
    sizes: FloatArray,
    chart: FloatArray,
    slopes: FloatArray,
    axes: FloatArray,
    misfit: float,
    error: float,
    metric: FloatArray,
    features: FloatArray,
    system: FloatArray,
    scales: FloatArray,
) -> None:
    """Fill the last four with the kriging system, whose rows are to be divided by `scales`."""
    count, dimension = points.shape
    for k in range(dimension):
        weight = math.pow(math.hypot(slopes[k] / slopes[0], _LEAST_SLOPE), _SLOPE_POWER)
        for j in range(dimension):
            metric[k, j] = weight * axes[k, j]
    noise = _ERROR_WEIGHT * error / slopes[0] * error / slopes[0]
    for i in range(count):
        length = foretold = 0.0
        for k in range(dimension):
            offset = offset_of(points[i, k], chart[0, k], chart[1, k], chart[2, k])
            features[_OFFSET, i, k] = offset
            length += offset * offset
        for k in range(dimension):
            along = 0.0
            for j in range(dimension):
                along += slopes[k] * axes[k, j] * features[_OFFSET, i, j]
            foretold += along * along
        _describe(features, i, metric)
        excess = _EXPLODED * max(sizes[i] / (math.sqrt(foretold) + misfit + 1e-300) - 2, 0.0)
        variance = _covariance(features, i, i) * (1 + _JITTER + min(excess * excess, 1e100))
        # Each value is a difference from the centre's, whose error they all share.
        variance += _LEAST_VARIANCE + 2 * noise
        scales[i] = math.sqrt(variance + _LEAST_ROW * _LEAST_ROW * length)
        system[i, i] = variance / scales[i] / scales[i]
        for j in range(i):
            shared = _covariance(features, i, j) + noise
            system[i, j] = system[j, i] = shared / scales[i] / scales[j]
        for k in range(dimension):
            system[i, count + k] = system[count + k, i] = features[_OFFSET, i, k] / scales[i]
    for k in range(dimension):
        system[count + k, count + k] = -_SLOPE_PRECISION


@in_place
def _covariances(
    offset: FloatArray, metric: FloatArray, features: FloatArray, found: FloatArray
) -> None:
    last = len(found)
    for k in range(len(offset)):
        features[_OFFSET, last, k] = offset[k]
    _describe(features, last, metric)
    for i in range(last):
        found[i] = _covariance(features, i, last)


class Weights(NamedTuple):
    """The model, as weights on the points' rises: `slopes @ rises` is the Jacobian's transpose."""

    chart: Chart
    slopes: FloatArray
    bends: FloatArray
    metric: FloatArray
    features: FloatArray

    def bend(self, offset: FloatArray) -> FloatArray:
        """Return the weights of what the model adds to its slope at `offset`."""
        _covariances(offset, self.metric, self.features, found := np.empty(len(self.bends)))
        return found @ self.bends

    def rise(self, offset: FloatArray) -> FloatArray:
        return offset @ self.slopes + self.bend(offset)

    def curvature(self, rises: FloatArray) -> FloatArray:
        """Return the Hessian at the centre of an output with these rises."""
        weights, (_, measured, squares) = self.bends @ rises, self.features[:, :-1]
        pulled, own = measured @ self.metric, np.square(self.metric).sum(axis=0)
        return 2 * (
            (pulled.T * weights) @ pulled + np.diag(_OWN_CURVATURE * own * (weights @ squares))
        )


class Memory:
    """The latest points, and by how much their values exceed those at the centre.

    A row of values has the `size` residuals, and then the levels of any limits.
    """

    def __init__(self, point: FloatArray, values: FloatArray, size: int, capacity: int) -> None:
        self.centre, self.values, self._size = point, values, size
        self._points, self._rises = (
            np.empty((capacity, len(point))),
            np.empty((capacity, len(values))),
        )
        self._added, self._sizes = 0, np.empty(capacity)

    @property
    def rises(self) -> FloatArray:
        return self._rises[: self._added]

    def add(self, point: FloatArray, values: FloatArray) -> None:
        """Keep a point in place of the oldest."""
        slot, residuals = self._added % len(self._points), values[: self._size]
        self._points[slot], self._sizes[slot] = point, math.sqrt(residuals @ residuals)
        np.subtract(values, self.values, out=self._rises[slot])
        self._added += 1

    def add_rises(self, points: FloatArray, rises: FloatArray) -> None:
        """Keep those of some probes around the centre that worked."""
        if math.isnan(rises[:, 0].sum()):
            points, rises = points[works := ~np.isnan(rises[:, 0])], rises[works]
        slots = np.arange(self._added, self._added + len(points)) % len(self._points)
        residuals = self.values[: self._size]
        self._points[slots], self._rises[slots] = points, rises
        self._sizes[slots] = math.sqrt(residuals @ residuals)
        self._added += len(points)

    def move(self, point: FloatArray, values: FloatArray) -> None:
        """Take a new centre, and keep the old one."""
        self._rises[: self._added] -= values - self.values
        old, (self.centre, self.values) = (self.centre, self.values), (point, values)
        self.add(*old)

    def forget(self) -> None:
        self._added = 0

    def weights(
        self, chart: Chart, slopes: FloatArray, axes: FloatArray, misfit: float, error: float
    ) -> Weights:
        """Fit the model. `slopes` and `axes` are the singular values and vectors of the last."""
        points = self._points[: self._added]
        count, dimension = points.shape
        metric, features = np.empty((dimension, dimension)), np.empty((3, count + 1, dimension))
        system, scales = np.zeros((count + dimension,) * 2), np.empty(count)
        _build(
            points, self._sizes, chart.table, slopes, axes, misfit, error,
            metric, features, system, scales,
        )  # fmt: skip
        # Unlike its rows, the inverse's columns each solve the system to rounding.
        weights = np.linalg.inv(system).T[:, :count] / scales
        return Weights(chart, weights[count:], weights[:count] / scales[:, None], metric, features)
