"""Quadratic models of `z = frame[1:] @ (x - frame[0])`, where that matrix is lower triangular.

Terms run constant, linear, squares, products, so a simpler model is a prefix of a richer one.
"""

import math

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.jit import vectorized_in_place
from gradless.optimizers.gaussian.blas import multiply
from gradless.optimizers.gaussian.sort_and_factor import cholesky, ranking


def term_counts(dimension: int) -> tuple[int, int, int]:
    """Return the sizes of the linear, the diagonal and the full model."""
    return dimension + 1, 2 * dimension + 1, (dimension + 1) * (dimension + 2) // 2


@vectorized_in_place
def fill_terms(z: FloatArray, terms: FloatArray) -> None:
    """Fill a row of `terms` for each term. `z` has a row a variable and a column a point."""
    d, count = z.shape
    for k in range(count):
        terms[0, k] = 1.0
    for i in range(d):
        for k in range(count):
            terms[1 + i, k] = z[i, k]
    row = 1 + d
    for gap in range(d):
        for i in range(min(d - gap, len(terms) - row)):
            for k in range(count):
                terms[row, k] = z[i, k] * z[i + gap, k]
            row += 1


@vectorized_in_place
def fill_hessian(coefficients: FloatArray, extra: float, hessian: FloatArray) -> None:
    """Fill in the model's second derivatives, with `extra` added to the diagonal."""
    d = len(hessian)
    row = 1 + d
    for gap in range(d):
        for i in range(d - gap):
            value = coefficients[row] if row < len(coefficients) else 0.0
            hessian[i, i + gap] = hessian[i + gap, i] = value if gap else 2 * value + extra
            row += 1


def fit(rows: FloatArray, frame: FloatArray, size: int, used: int) -> tuple[FloatArray, FloatArray]:
    """Fit `size` terms to the best `used` rows of a point and its cost, the best weighted most.

    Returns the coefficients and each row's fitted value, or empty arrays if there is no fit.
    """
    if used < 2:
        return np.empty(0), np.empty(0)
    terms, normal = _terms(rows, frame, size), np.empty((size + 1, size + 1))
    costs = rows[:, -1].copy()
    _fill_normal(terms, costs, ranking(costs), np.empty((size + 1, used)), normal)
    matrix, coefficients = normal[:size], normal[size, :size]
    if not cholesky(matrix, matrix):
        return np.empty(0), np.empty(0)
    _substitute(matrix, coefficients)
    return coefficients, _combine(coefficients, terms)


def predict(coefficients: FloatArray, frame: FloatArray, points: FloatArray) -> FloatArray:
    return _combine(coefficients, _terms(points, frame, len(coefficients)))


def minimum(coefficients: FloatArray, frame: FloatArray) -> FloatArray:
    """Return the model's minimum, adding curvature until there is one, or else NaN."""
    d = frame.shape[1]
    hessian, z, extra = np.empty((d, d)), -coefficients[1 : 1 + d], 0.0
    for _ in range(12):
        fill_hessian(coefficients, extra, hessian)
        if cholesky(hessian, hessian):
            _substitute(hessian, z)
            _substitute_forward(frame[1:], z)
            return frame[0] + z
        extra = 4 * extra or math.hypot(*z.tolist()) / math.sqrt(d) / 4
    return np.full(d, np.nan)


def _terms(points: FloatArray, frame: FloatArray, size: int) -> FloatArray:
    count, d = len(points), frame.shape[1]
    z, terms = np.empty((d, count)), np.empty((size, count))
    _whiten(points, frame, np.empty((count, d)), z)
    fill_terms(z, terms)
    return terms


def _combine(coefficients: FloatArray, terms: FloatArray) -> FloatArray:
    values = np.zeros(terms.shape[1])
    _add_terms(coefficients, terms, values)
    return values


@vectorized_in_place
def _whiten(points: FloatArray, frame: FloatArray, offsets: FloatArray, z: FloatArray) -> None:
    for k in range(len(offsets)):
        for i in range(len(z)):
            offsets[k, i] = points[k, i] - frame[0, i]
    multiply(frame[1:], offsets.T, 0.0, z)


@vectorized_in_place
def _add_terms(coefficients: FloatArray, terms: FloatArray, values: FloatArray) -> None:
    for term in range(len(terms)):
        for k in range(len(values)):
            values[k] += coefficients[term] * terms[term, k]


@vectorized_in_place
def _fill_normal(
    terms: FloatArray, costs: FloatArray, order: IntArray, weighted: FloatArray, normal: FloatArray
) -> None:
    """Write the normal equations for as many points as `weighted` has columns."""
    # The last row holds the costs, so that one product gives both sides.
    size, used = len(terms), weighted.shape[1]
    for rank in range(used):
        k, weight = order[rank], 20 - 19 * rank / (used - 1)
        for term in range(size):
            weighted[term, rank] = weight * terms[term, k]
        weighted[size, rank] = weight * (costs[k] - costs[order[0]])
    multiply(weighted, weighted.T, 0.0, normal)
    for i in range(size):
        normal[i, i] = normal[i, i] * (1 + 1e-12) + 1e-300


@vectorized_in_place
def _substitute(lower: FloatArray, vector: FloatArray) -> None:
    """Solve `lower @ lower.T @ x = vector`, over `vector`."""
    _substitute_forward(lower, vector)
    for i in range(len(vector) - 1, -1, -1):
        vector[i] /= lower[i, i]
        for k in range(i):
            vector[k] -= lower[i, k] * vector[i]


@vectorized_in_place
def _substitute_forward(lower: FloatArray, vector: FloatArray) -> None:
    """Solve `lower @ x = vector`, over `vector`."""
    for i in range(len(vector)):
        rest = vector[i]
        for k in range(i):
            rest -= lower[i, k] * vector[k]
        vector[i] = rest / lower[i, i]
