"""A model of each residual, from all the recent evaluations.

It is a Gaussian process around the best point: a slope about which nothing is assumed, and Taylor
terms of the second to the fourth order. So a near point fixes the slope, a far one mostly bends the
model, and each step improves both, which spares most finite differences. All residuals share one
covariance, and so one small linear system.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetri

from gradless.arrays import FloatArray
from gradless.jit import inlined, square, vectorized_in_place
from gradless.optimizers.fitting.charts import Chart, offset_of

# The third and fourth orders matter from an offset of about 1 over the root of this.
_HIGHER_ORDERS = 0.25
# The weight of each parameter's own curvature, beside that in every direction.
_OWN_CURVATURE = 1.5
# Curvature is expected to follow this power of the slope along each direction, above this share.
_SLOPE_POWER, _LEAST_SLOPE = 0.3, 1e-3
# A point whose residuals exceed this many times what the slopes explain says that much less.
_EXPLODED = 2
# What keeps the system regular: a share of each variance, a variance, and a slope's precision.
_JITTER, _LEAST_VARIANCE, _SLOPE_PRECISION = 1e-13, 1e-26, 1e-12
# A row is scaled by its deviation, but at least by this share of its offset.
_LEAST_ROW = 0.1
# A fit is ill-conditioned if its last slopes were this share of the steepest in some direction.
_DELICATE = 1e-5
# LAPACK inverts in blocks if it has room for this many rows.
_WORK_ROWS = 32
# The layers of the features of each point: its offset, that in the metric, and its squares.
_OFFSET, _MEASURED, _SQUARES = range(3)


@inlined
def _describe(features: FloatArray, row: int, metric: FloatArray) -> None:
    dimension = metric.shape[1]
    for k in range(dimension):
        measured, offset = 0.0, features[_OFFSET, row, k]
        for j in range(dimension):
            measured += metric[k, j] * features[_OFFSET, row, j]
        features[_MEASURED, row, k] = measured
        features[_SQUARES, row, k] = metric[dimension, k] * offset * offset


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
    """Fill the last four with the kriging system, whose rows are to be divided by `scales`.

    Below its matrix, `metric` has a row with the squares of its columns, and one that turns an
    offset in it into a change of the residuals.
    """
    count, dimension = len(scales), len(slopes)
    for k in range(dimension):
        weight = math.pow(math.hypot(slopes[k] / slopes[0], _LEAST_SLOPE), _SLOPE_POWER)
        metric[dimension + 1, k] = slopes[k] / weight
        for j in range(dimension):
            metric[k, j] = weight * axes[k, j]
            metric[dimension, j] += metric[k, j] * metric[k, j]
    noise = error / slopes[0] * error / slopes[0]
    for i in range(count):
        length = foretold = 0.0
        for k in range(dimension):
            offset = offset_of(points[i, k], chart[0, k], chart[1, k], chart[2, k])
            features[_OFFSET, i, k] = offset
            length += offset * offset
        _describe(features, i, metric)
        for k in range(dimension):
            foretold += square(features[_MEASURED, i, k] * metric[dimension + 1, k])
        excess = max(sizes[i] / (math.sqrt(foretold) + misfit + 1e-300) - _EXPLODED, 0.0)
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


@inlined
def bend_at(
    offset: FloatArray,
    weights: FloatArray,
    scales: FloatArray,
    metric: FloatArray,
    features: FloatArray,
    found: FloatArray,
) -> None:
    """Fill `found` with each point's weight in what the model adds to its slope at `offset`."""
    count = len(scales)
    for k in range(len(offset)):
        features[_OFFSET, count, k] = offset[k]
    _describe(features, count, metric)
    for j in range(count):
        found[j] = 0
    for i in range(count):
        share = _covariance(features, i, count) / scales[i]
        for j in range(count):
            found[j] += share * weights[i, j]


@vectorized_in_place
def _miss(
    point: FloatArray,
    change: FloatArray,
    rises: FloatArray,
    size: int,
    work: FloatArray,
    chart: FloatArray,
    weights: FloatArray,
    scales: FloatArray,
    metric: FloatArray,
    features: FloatArray,
) -> float:
    """Return the norm of what the model leaves of the first `size` of `change`, which it spoils."""
    count, offset, found = len(scales), work[0, : len(point)], work[1]
    for k in range(len(point)):
        offset[k] = offset_of(point[k], chart[0, k], chart[1, k], chart[2, k])
    bend_at(offset, weights, scales, metric, features, found)
    for i in range(count):
        weight = found[i]
        for k in range(len(point)):
            weight += offset[k] * weights[count + k, i]
        for j in range(size):
            change[j] -= weight * rises[i, j]
    squares = 0.0
    for j in range(size):
        squares += change[j] * change[j]
    return math.sqrt(squares)


@vectorized_in_place
def _keep(
    point: FloatArray,
    values: FloatArray,
    base: FloatArray,
    size: int,
    slot: int,
    moved: int,
    points: FloatArray,
    rises: FloatArray,
    sizes: FloatArray,
) -> None:
    """Put a point's rise over `base` in a slot, and add that to the first `moved` other rises."""
    squares = 0.0
    for j in range(size):
        squares += values[j] * values[j]
    sizes[slot] = math.sqrt(squares)
    for k in range(len(point)):
        points[slot, k] = point[k]
    for i in range(moved):
        for j in range(len(values)):
            rises[i, j] += values[j] - base[j]
    for j in range(len(values)):
        rises[slot, j] = values[j] - base[j]


class Fitted(NamedTuple):
    """The model on a chart. `weights` on the points' rises give its bend, and in the last rows its
    slopes. The rest is for `bend_at`."""

    is_delicate: bool
    chart: Chart
    weights: FloatArray
    scales: FloatArray
    metric: FloatArray
    features: FloatArray

    def slopes(self, rises: FloatArray) -> FloatArray:
        """Return a row of slopes for each parameter."""
        return self.weights[len(self.scales) :].dot(rises)

    def split(self, rises: FloatArray) -> tuple[FloatArray | None, FloatArray]:
        """Return any first slopes, and what they leave of the rises for the weights to work on.

        The weights are good to about eight digits, which an ill-conditioned fit must double so.
        """
        if not self.is_delicate:
            return None, rises
        first = self.slopes(rises)
        return first, rises - self.features[_OFFSET, : len(rises)].dot(first)

    def curvature(self, rises: FloatArray) -> FloatArray:
        """Return the Hessian at the centre of an output with these rises."""
        count = len(self.scales)
        shares = 2 * self.weights[:count].dot(rises) / self.scales
        pulled = self.features[_MEASURED, :count].dot(self.metric[:-2])
        hessian = (pulled.T * shares).dot(pulled)
        own = self.metric[-2] * shares.dot(self.features[_SQUARES, :count])
        hessian.flat[:: len(own) + 1] += _OWN_CURVATURE * own
        return hessian


class Model:
    """The latest points, and the `rises` of their values over those at the centre.

    A row of values has the `size` residuals, and then the levels of any limits.
    """

    def __init__(self, point: FloatArray, values: FloatArray, size: int, capacity: int) -> None:
        self.centre, self.values, self._size, self._capacity = point, values, size, capacity
        self._points, self._sizes = np.empty((capacity, len(point))), np.empty(capacity)
        self._rises = np.empty((capacity, len(values)))
        self.work = np.empty((2, capacity))
        self.forget()

    def forget(self) -> None:
        self._added, self.rises = 0, self._rises[:0]

    def add(self, point: FloatArray, values: FloatArray, moved: int = 0) -> None:
        """Keep a point in place of the oldest."""
        slot, self._added = self._added % self._capacity, self._added + 1
        stores = self._points, self._rises, self._sizes
        _keep(point, values, self.values, self._size, slot, moved, *stores)
        self.rises = self._rises[: self._added]

    def move(self, point: FloatArray, values: FloatArray) -> None:
        """Take a new centre, and keep the old one."""
        old, self.centre, self.values = (self.centre, self.values), point, values
        self.add(*old, moved=len(self.rises))

    def fit(
        self, chart: Chart, slopes: FloatArray, axes: FloatArray, misfit: float, error: float
    ) -> Fitted:
        """Fit it, with the singular values and vectors of the last Jacobian as a guide."""
        count, dimension = len(self.rises), len(slopes)
        metric, features = np.zeros((dimension + 2, dimension)), np.empty((3, count + 1, dimension))
        system, scales = np.zeros((count + dimension, count + dimension)), np.empty(count)
        _build(
            self._points, self._sizes, chart.table, slopes, axes, misfit, error,
            metric, features, system, scales,
        )  # fmt: skip
        # NumPy's wrappers would take twice as long on a small fit.
        factors, pivots, _ = dgetrf(system.T, 1)
        inverse = dgetri(factors, pivots, _WORK_ROWS * len(system), 1)[0]
        return Fitted(
            bool(slopes[-1] < _DELICATE * slopes[0]),
            chart,
            np.divide(inverse[:, :count], scales, order="C"),
            scales,
            metric,
            features,
        )

    def miss(self, fitted: Fitted, point: FloatArray, values: FloatArray) -> float:
        """Return by how much a fit of the present points failed to foretell these residuals."""
        change, (first, rises) = values - self.values, fitted.split(self.rises)
        if first is not None:
            change -= fitted.chart.inward(point).dot(first)
        return _miss(point, change, rises, self._size, self.work, fitted.chart.table, *fitted[2:])
