import numba
import numpy as np
import pytest

from gradless.optimizers.gaussian.blas import multiply
from gradless.optimizers.gaussian.sort_and_factor import cholesky
from gradless.optimizers.models.quadratic import fit, minimum, predict, term_counts


@numba.njit
def compiled_multiply(left, right, keep, product):
    multiply(left, right, keep, product)


@pytest.mark.parametrize("layouts", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize("sizes", [(2, 3, 4), (1, 5, 3), (4, 1, 2), (3, 2, 1), (70, 90, 200)])
def test_multiply_agrees_with_numpy(layouts, sizes, rng):
    left = np.array(rng.normal(size=sizes[:2]), order=layouts[0])
    right = np.array(rng.normal(size=sizes[1:]), order=layouts[1])
    product = np.full(sizes[::2], np.nan)
    compiled_multiply(left, right, 0.0, product)
    assert np.allclose(product, left @ right)
    compiled_multiply(left, right, 0.5, product)
    assert np.allclose(product, 1.5 * left @ right)


def test_multiply_refuses_a_matrix_with_gaps():
    with pytest.raises(numba.TypingError):
        compiled_multiply(np.eye(4)[::2, ::2], np.eye(2), 0.0, np.eye(2))


@pytest.mark.parametrize("size", [1, 2, 13, 70])
def test_cholesky_in_place_agrees_with_numpy(size, rng):
    root = rng.normal(size=(size, 2 * size))
    matrix = root @ root.T
    assert cholesky(matrix, matrix)
    assert np.allclose(np.tril(matrix), np.linalg.cholesky(root @ root.T))


@pytest.mark.parametrize("corner", [1.0, 0.5, np.nan])
def test_cholesky_refuses_what_is_not_positive_definite(corner):
    assert not cholesky(np.array([[1, 1], [1, corner]]), np.eye(2))


@pytest.mark.parametrize("d", [1, 2, 6])
def test_a_fit_recovers_a_quadratic_in_any_frame(d, rng):
    shape, best = np.eye(d) + 0.2 * rng.normal(size=(d, d)), rng.normal(size=d)
    frame = np.vstack([rng.normal(size=d), np.eye(d) + 0.2 * np.tril(rng.normal(size=(d, d)))])
    points = rng.normal(size=(80, d))
    costs = (((points - best) @ shape) ** 2).sum(axis=1)
    coefficients, fitted = fit(np.column_stack([points, costs]), frame, term_counts(d)[2], 60)
    assert np.allclose(fitted, costs - costs.min(), atol=1e-6)
    assert np.allclose(predict(coefficients, frame, points), fitted)
    assert np.allclose(minimum(coefficients, frame), best, atol=1e-6)
