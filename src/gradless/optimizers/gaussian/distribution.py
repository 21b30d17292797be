"""The Gaussian that the continuous searches draw from, within bounds.

A sample is `mean + sigma * (factor @ z)`, folded into the bounds. Keeping `sigma` apart from the
factor makes every method blind to the units of the variables.
"""

import math
from statistics import NormalDist

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.box import Box
from gradless.jit import in_place, inlined, square
from gradless.optimizers.gaussian.blas import multiply

# The rows of `Gaussian.table`. One array is cheaper to hand to compiled code than eight.
MEAN, SIGMA, SPREAD, LOW, HIGH, MARGIN, LEAST_STD, FIRST_SIGMA = range(8)
# The layers of a record of draws: each z, and each `factor @ z`.
NOISE, STEPS = range(2)


class Gaussian:
    """A mean, a scale for each variable and a square-root factor of the covariance.

    With `correlated=False` the factor is diagonal, is held in `spread` alone, and everything is
    linear in the dimension. Otherwise `spread` holds the lengths of the factor's rows.
    """

    def __init__(self, box: Box, correlated: bool) -> None:
        dimension = box.dimension
        self.factor = np.eye(dimension if correlated else 0)
        table = self.table = np.empty((8, dimension))
        table[SIGMA] = table[FIRST_SIGMA] = box.sigma
        table[SPREAD], table[LOW], table[HIGH] = 1.0, box.low, box.high
        table[MARGIN] = np.minimum(box.sigma / 5, (box.high - box.low) / 20) * ~box.integer
        # An integer keeps a deviation at which about one sample in four changes some variable.
        table[LEAST_STD] = box.integer * 0.5 / NormalDist().inv_cdf(1 - 1 / (8 * dimension))
        self.move_to(box.start)
        confine(table)

    @property
    def mean(self) -> FloatArray:
        """The centre before folding, which may lie outside the bounds."""
        return self.table[MEAN]

    @property
    def sigma(self) -> FloatArray:
        return self.table[SIGMA]

    @property
    def spread(self) -> FloatArray:
        return self.table[SPREAD]

    @property
    def std(self) -> FloatArray:
        """The standard deviation of each variable."""
        return self.sigma * self.spread

    @property
    def centre(self) -> FloatArray:
        """The mean as an allowed point."""
        return self.place(np.zeros((1, len(self.mean))))[0]

    @property
    def covariance(self) -> FloatArray:
        """The covariance matrix, in the variables' own units."""
        if not self.factor.size:
            return np.diag(self.std**2)
        root = self.sigma[:, None] * self.factor
        return root @ root.T

    def place(self, noise: FloatArray) -> FloatArray:
        """Return the point for each row of standard noise."""
        points = noise.copy()
        sample(self.table, self.factor, points, np.empty((2, *noise.shape)))
        return points

    def draws_of(self, unfolded: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the noise and the steps that lead towards points which were not drawn from it."""
        steps = (unfolded - self.mean) / self.sigma
        noise = np.linalg.solve(self.factor, steps.T).T if self.factor.size else steps / self.spread
        return (shares := usual_shares(np.asarray(noise, float))) * noise, shares * steps

    def set_factor(self, factor: FloatArray) -> None:
        self.factor[:] = factor
        self.table[SPREAD] = np.linalg.norm(factor, axis=1)

    def move_to(self, point: FloatArray) -> None:
        """Put the mean where it folds onto `point`."""
        low, high, margin = self.table[LOW], self.table[HIGH], self.table[MARGIN]
        mean = self.mean
        mean[:] = point
        for bound, inward in ((low, 1), (high, -1)):
            near = inward * (point - bound) < margin
            depth = np.sqrt(inward * (point - bound)[near] / margin[near])
            mean[near] = bound[near] + inward * margin[near] * (2 * depth - 1)


def usual_shares(noise: FloatArray) -> FloatArray:
    """Return the share of each row that a sample could well have been.

    An unusually long step would upset the adaptation (Hansen, arXiv:1110.4181).
    """
    d, lengths = noise.shape[1], np.hypot.reduce(noise, axis=1, keepdims=True, initial=0)
    longest = math.sqrt(d) + 2 * d / (d + 2)
    return longest / np.maximum(lengths, longest)


@inlined
def _fold(value: float, low: float, high: float, margin: float) -> float:
    """Mirror `value` into the bounds, along a parabola within `margin` of each.

    An optimum on a bound becomes a smooth minimum, which a search finds to full accuracy.
    """
    bottom, top = low - margin, high + margin
    if value < bottom:
        value = 2 * bottom - value
    if value > top:
        value = 2 * top - value
    if value < bottom:
        period = 2 * (top - bottom)
        value = bottom + abs((value - top) % period - period / 2)
    if value < low + margin:
        return low + margin * square((value - bottom) / (2 * margin))
    if value > high - margin:
        return high - margin * square((top - value) / (2 * margin))
    return value


@in_place
def sample(table: FloatArray, factor: FloatArray, points: FloatArray, draws: FloatArray) -> None:
    """Turn rows of standard noise into points, in place, and record how in `draws`."""
    count, dimension = points.shape
    if factor.size:
        multiply(points, factor.T, 0.0, draws[STEPS])
    for k in range(count):
        for i in range(dimension):
            draws[NOISE, k, i] = points[k, i]
            if not factor.size:
                draws[STEPS, k, i] = table[SPREAD, i] * points[k, i]
            value = table[MEAN, i] + table[SIGMA, i] * draws[STEPS, k, i]
            low, high, margin = table[LOW, i], table[HIGH, i], table[MARGIN, i]
            if table[LEAST_STD, i] > 0:
                value = min(max(np.rint(value), low), high)
            elif value < low + margin or value > high - margin:
                value = _fold(value, low, high, margin)
            points[k, i] = value


@in_place
def whitening(
    table: FloatArray, factor: FloatArray, centre: FloatArray, matrix: FloatArray
) -> None:
    """Fill in the linear map, `z = matrix @ (x - centre)`, that undoes sampling near the mean.

    The factor must be lower triangular.
    """
    for j in range(len(factor)):
        mean, low, high, margin = table[MEAN, j], table[LOW, j], table[HIGH, j], table[MARGIN, j]
        centre[j] = _fold(mean, low, high, margin) if margin else mean
        mirrored = margin and _fold(mean + 1e-3 * margin, low, high, margin) < centre[j]
        for i in range(len(factor)):
            rest = (-1 if mirrored else 1) / table[SIGMA, j] if i == j else 0.0
            for k in range(j, i):
                rest -= factor[i, k] * matrix[k, j]
            matrix[i, j] = rest / factor[i, i]


@in_place
def confine(table: FloatArray) -> None:
    """Keep each deviation below half its range, and each integer able to change."""
    for i in range(table.shape[1]):
        std = table[SIGMA, i] * table[SPREAD, i]
        allowed = max(min(std, (table[HIGH, i] - table[LOW, i]) / 2), table[LEAST_STD, i])
        if allowed != std and math.isfinite(allowed):
            table[SIGMA, i] = allowed / table[SPREAD, i]
        if table[LEAST_STD, i] > 0:
            table[MEAN, i] = min(max(table[MEAN, i], table[LOW, i]), table[HIGH, i])
