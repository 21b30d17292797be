import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

import gradless as gl

X = np.array([0.5, -1.2, 2.0, 0.0])
TRUE = rosen_der(X)


def error(estimate, true=TRUE):
    return np.linalg.norm(estimate - true) / np.linalg.norm(true)


@pytest.mark.parametrize(
    ("method", "tolerance"), [("forward", 1e-6), ("central", 1e-9), ("smoothing", 1e-8)]
)
def test_matches_the_closed_form_in_any_units(method, tolerance):
    units = np.array([1e-9, 1, 1e9, 1])
    assert (
        error(units * gl.gradient(lambda x: rosen(x / units), X * units, method=method, seed=0))
        < tolerance
    )


@pytest.mark.parametrize(("method", "count"), [("forward", 5), ("central", 9)])
def test_a_given_step_costs_the_textbook_evaluations(method, count, counted):
    gl.gradient(f := counted(rosen), X, method=method, step=1e-6)
    assert len(f.points) == count


@pytest.mark.parametrize("noise", [1e-8, 1e-4, 1e-1])
@pytest.mark.parametrize("method", ["forward", "central"])
def test_the_chosen_step_is_near_the_best_fixed_one(method, noise, rng):
    def typical(step):
        return np.median(
            [
                error(
                    gl.gradient(
                        lambda x: rosen(x) + noise * rng.normal(),
                        X,
                        method=method,
                        step=step,
                        seed=s,
                    )
                )
                for s in range(9)
            ]
        )

    assert typical(None) < 5 * min(typical(step) for step in np.geomspace(1e-6, 1, 13))


def test_sees_through_rounded_output():
    assert error(gl.gradient(lambda x: float(f"{rosen(x):.5e}"), X, seed=0)) < 1e-3


def test_common_random_numbers_cancel():
    assert error(gl.gradient(lambda x, rng: rosen(x) + 100 * rng.normal(), X, seed=0)) < 1e-8


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("orthogonal", [False, True])
def test_smoothing_gives_the_gradient_of_the_smoothed_function(mirrored, orthogonal):
    covariance = np.array([[0.5, 0.2], [0.2, 0.3]])
    options = {
        "mirrored": mirrored,
        "orthogonal": orthogonal,
        "covariance": covariance,
        "samples": 40_000,
    }
    estimate = gl.gradient(
        lambda x: 1e3 + np.sin(x.sum(axis=1)),
        [0.1, 0.2],
        method="smoothing",
        batch=True,
        seed=0,
        **options,
    )
    assert estimate == pytest.approx(np.cos(0.3) * np.exp(-covariance.sum() / 2), abs=0.03)


def test_turns_one_sided_at_bounds_and_failures():
    def f(x):
        assert x[0] >= 0.5
        return rosen(x) if x[1] <= -1.2 else np.nan

    assert error(gl.gradient(f, X, bounds=[(0.5, 9)] + [(None, None)] * 3, seed=0)) < 1e-4


def test_workers_give_the_same_answer():
    assert np.array_equal(
        gl.gradient(lambda x: x @ x, X, seed=0, workers=2), gl.gradient(lambda x: x @ x, X, seed=0)
    )


@pytest.mark.parametrize(
    ("f", "options", "message"),
    [
        (lambda x: np.nan, {}, "failed at x"),
        (rosen, {"step": 0}, r"step\[0\]"),
        (rosen, {"samples": 9}, "for method='smoothing'"),
        (rosen, {"method": "smoothing", "covariance": -np.eye(4)}, "positive definite"),
    ],
)
def test_explains_what_it_cannot_do(f, options, message):
    with pytest.raises(ValueError, match=message):
        gl.gradient(f, X, **options)
