"""Quadratic models fitted by least squares.

Terms are ordered constant, linear, squares, products, so a simpler model is a prefix of a richer one.
"""


from gradless.arrays import FloatArray
from gradless.core.small import cholesky
from gradless.jit import vectorized


def term_counts(dimension: int) -> tuple[int, int, int]:
    """Return the sizes of the linear, the diagonal and the full model."""
    return dimension + 1, 2 * dimension + 1, (dimension + 1) * (dimension + 2) // 2


@vectorized
def fill_terms(z: FloatArray, terms: FloatArray) -> None:
    """Fill a row of `terms` for each term. `z` has a row for each variable, a column each point."""
    d, count = z.shape
    for k in range(count):
        terms[0, k] = 1.0
    row = 1 + d
    for i in range(d):
        for k in range(count):
            terms[1 + i, k] = z[i, k]
    for gap in range(d):
        for i in range(d - gap):
            if row < len(terms):
                for k in range(count):
                    terms[row, k] = z[i, k] * z[i + gap, k]
                row += 1


@vectorized
def solve_in_place(matrix: FloatArray, vector: FloatArray) -> bool:
    """Solve a symmetric system over both arguments, or return False if it is not positive definite."""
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
