"""Quadratic models of `z = frame[1:] @ (x - frame[0])`, where that matrix is lower triangular.

Terms run constant, linear, squares, products, so a simpler model is a prefix of a richer one.
"""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.jit import vectorized
from gradless.optimizers.gaussian.sort_and_factor import cholesky, ranking


def term_counts(dimension: int) -> tuple[int, int, int]:
    """Return the sizes of the linear, the diagonal and the full model."""
    return dimension + 1, 2 * dimension + 1, (dimension + 1) * (dimension + 2) // 2


@vectorized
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


@vectorized
def fill_hessian(coefficients: FloatArray, hessian: FloatArray) -> None:
    """Fill in the model's second derivatives."""
    d = len(hessian)
    row = 1 + d
    for gap in range(d):
        for i in range(d - gap):
            value = coefficients[row] if row < len(coefficients) else 0.0
            hessian[i, i + gap] = hessian[i + gap, i] = value if gap else 2 * value
            row += 1


@vectorized
def fit(rows: FloatArray, frame: FloatArray, size: int, used: int) -> tuple[FloatArray, FloatArray]:
    """Fit `size` terms to the best `used` rows of a point and its cost, the best weighted most.

    Returns the coefficients and each row's fitted value, or empty arrays if there is no fit.
    """
    if used < 2:
        return np.empty(0), np.empty(0)
    costs, terms = np.empty(len(rows)), _terms(rows, frame, size)
    for k in range(len(rows)):
        costs[k] = rows[k, -1]
    # The last row holds the costs, so that one product gives both sides of the normal equations.
    order, weighted = ranking(costs), np.empty((size + 1, used))
    for rank in range(used):
        k, weight = order[rank], 20 - 19 * rank / (used - 1)
        for term in range(size):
            weighted[term, rank] = weight * terms[term, k]
        weighted[size, rank] = weight * (costs[k] - costs[order[0]])
    normal, coefficients = np.dot(weighted, weighted.T), np.empty(size)
    for i in range(size):
        coefficients[i] = normal[size, i]
        normal[i, i] = normal[i, i] * (1 + 1e-12) + 1e-300
    if not _solve_in_place(normal[:size], coefficients):
        return np.empty(0), np.empty(0)
    return coefficients, _combine(coefficients, terms)


@vectorized
def predict(coefficients: FloatArray, frame: FloatArray, points: FloatArray) -> FloatArray:
    return _combine(coefficients, _terms(points, frame, len(coefficients)))


@vectorized
def minimum(coefficients: FloatArray, frame: FloatArray) -> FloatArray:
    """Return the model's minimum, adding curvature until there is one, or else NaN."""
    d = frame.shape[1]
    hessian, z, offset = np.empty((d, d)), np.empty(d), np.empty(d)
    slope = extra = 0.0
    for i in range(d):
        slope += coefficients[1 + i] ** 2
    solved = False
    for _ in range(12):
        fill_hessian(coefficients, hessian)
        for i in range(d):
            hessian[i, i] += extra
            z[i] = -coefficients[1 + i]
        solved = _solve_in_place(hessian, z)
        if solved:
            break
        extra = max(4 * extra, math.sqrt(slope / d) / 4)
    for i in range(d):
        for k in range(i):
            z[i] -= frame[1 + i, k] * offset[k]
        offset[i] = z[i] / frame[1 + i, i]
        z[i] = frame[0, i] + offset[i] if solved else np.nan
    return z


@vectorized
def _terms(points: FloatArray, frame: FloatArray, size: int) -> FloatArray:
    count, d = len(points), frame.shape[1]
    offsets, terms = np.empty((count, d)), np.empty((size, count))
    for k in range(count):
        for i in range(d):
            offsets[k, i] = points[k, i] - frame[0, i]
    fill_terms(np.dot(frame[1:], offsets.T), terms)
    return terms


@vectorized
def _combine(coefficients: FloatArray, terms: FloatArray) -> FloatArray:
    values = np.zeros(terms.shape[1])
    for term in range(len(terms)):
        for k in range(len(values)):
            values[k] += coefficients[term] * terms[term, k]
    return values


@vectorized
def _solve_in_place(matrix: FloatArray, vector: FloatArray) -> bool:
    """Solve a symmetric system over both arguments, unless it is not positive definite."""
    if not cholesky(matrix, matrix):
        return False
    size = len(vector)
    for i in range(size):
        rest = vector[i]
        for k in range(i):
            rest -= matrix[i, k] * vector[k]
        vector[i] = rest / matrix[i, i]
    for i in range(size - 1, -1, -1):
        vector[i] /= matrix[i, i]
        for k in range(i):
            vector[k] -= matrix[i, k] * vector[i]
    return True
