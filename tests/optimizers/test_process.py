"""The Gaussian process, against differences and refits, and the importance that it gives."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

import gradless as gl
from gradless.optimizers.models.kernel import Covariance
from gradless.optimizers.models.process import Embedding


def from_points(f, points, **problem):
    """Return a result that holds just these points."""
    known = {f"x{i}": column for i, column in enumerate(points.T)} | {"fun": list(map(f, points))}
    return gl.Study(known=known, **problem).result()


def test_the_likelihood_and_its_gradient_are_those_of_the_covariance(rng):
    embedding = Embedding(3, np.array([4]), rng)
    points = np.column_stack([rng.normal(size=(25, 3)), rng.integers(4, size=25)])
    features, values = embedding.features(points, points[0], np.eye(3)), rng.normal(size=25)
    logs = rng.normal(-1, 1, 10)

    def misfit(logs):
        covariance = Covariance(logs, embedding.owners)
        matrix = covariance.between(features, features)
        assert covariance.own(features) == pytest.approx(matrix.diagonal())
        matrix += covariance.noise * np.eye(25)
        variance = values @ np.linalg.solve(matrix, values) / 25
        return (25 * np.log(variance) + np.linalg.slogdet(matrix)[1]) / 2

    value, gradient = Covariance(logs, embedding.owners).misfit(features, values)
    assert value == pytest.approx(misfit(logs))
    assert gradient == pytest.approx(approx_fprime(logs, misfit, 1e-6), abs=1e-3)


def test_shares_are_the_published_total_indices_of_ishigamis_function(rng):
    def f(x):
        return np.sin(x[0]) * (1 + 0.1 * x[2] ** 4) + 7 * np.sin(x[1]) ** 2

    points = rng.uniform(-np.pi, np.pi, (200, 4))
    found = from_points(f, points, bounds=[(-np.pi, np.pi)] * 4).importance()
    totals = np.array([0.5576, 0.4424, 0.2437, 0])
    assert [found[f"x{i}"] for i in range(4)] == pytest.approx(totals / totals.sum(), abs=0.04)
    assert list(found) == ["x0", "x1", "x2", "x3"]


def test_a_short_search_of_a_mixed_space_gives_the_shares_of_a_sum(tmp_path):
    space = {
        "rate": gl.Real(1e-3, 1e3, log=True),
        "count": gl.Integer(0, 3),
        "kind": gl.Choice(["a", "b"]),
        "idle": gl.Real(0, 1),
        "fixed": gl.Real(2, 2),
    }

    def f(p):
        return np.log10(p["rate"]) + p["count"] + 3 * (p["kind"] == "b")

    gl.maximize(f, space=space, budget=40, seed=0, log=tmp_path / "run.db")
    variances = {"rate": 3, "kind": 2.25, "count": 1.25, "idle": 0}
    shares = {name: variance / 6.5 for name, variance in variances.items()}
    assert gl.load(tmp_path / "run.db").importance().shares == pytest.approx(shares, abs=0.04)


def test_a_few_of_many_variables_stand_out():
    result = gl.minimize(
        lambda x: (x[7] - 0.2) ** 2 + (x[31] - 0.8) ** 2, bounds=[(0, 1)] * 50, budget=70, seed=0
    )
    found = result.importance()
    assert (found["x7"], found["x31"]) == pytest.approx((0.5, 0.5), abs=0.1)
    assert "30 more: " in repr(found)


@pytest.mark.parametrize(
    ("count", "f", "why"),
    [
        (60, lambda x: np.sin(1e4 * x.sum()), "too poor"),
        (5, np.sum, "too few"),
        (30, lambda x: np.nan, "too few"),
        (30, lambda x: 1.0, "the same"),
    ],
)
def test_it_says_when_it_cannot_tell(count, f, why, rng):
    found = from_points(f, rng.random((count, 3)), bounds=[(0, 1)] * 3).importance()
    assert not found.reliable
    assert np.isnan(list(found.values())).all()
    assert why in found.message
    assert found.message in repr(found)


def test_points_from_a_corner_of_the_ranges_tell_nothing_of_the_rest(rng):
    found = from_points(np.sum, 0.3 * rng.random((40, 2)), bounds=[(0, 1)] * 2).importance()
    assert not found.reliable
    assert "too close together" in found.message
