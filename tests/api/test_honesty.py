"""An answer is right, or it says that it is not: wrong scales, plateaus and rounded output."""

import numpy as np
import pytest
from scipy.optimize import least_squares, rosen

import gradless as gl

methods = pytest.mark.parametrize("method", ["auto", "cmaes", "bfgs"])


def bowl(x):
    return np.sum((x - [3, 2]) ** 2)


@methods
@pytest.mark.parametrize("reach", [1e10, 1e20])
def test_huge_bounds_hide_no_valley(reach, method):
    result = gl.minimize(rosen, [-1.2, 1], bounds=[(-reach, reach)] * 2, method=method, seed=0)
    assert (result.status, result.success) == ("converged", True)
    assert result.fun < 1e-8


@methods
@pytest.mark.parametrize("budget", [None, 2500])
@pytest.mark.parametrize("tiny", [np.cos(np.pi / 2), 1e-9])
def test_a_start_near_zero_does_not_freeze_its_variable(tiny, budget, method):
    result = gl.minimize(bowl, [tiny, 1], budget=budget, method=method, seed=0)
    assert result.x == pytest.approx([3, 2], abs=1e-4)


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 1.7e9)])
@pytest.mark.parametrize("budget", [None, 1500])
def test_units_and_origins_are_learned(unit, origin, budget):
    result = gl.minimize(lambda x: rosen((x - origin) / unit), [origin] * 4, budget=budget, seed=0)
    assert result.success
    assert result.fun < 1e-7


@pytest.mark.parametrize("method", ["auto", "bfgs", "one_plus_one"])
@pytest.mark.parametrize("options", [{"x0": [1e-9, 0.2]}, {"bounds": [(-1e10, 1e10)] * 2}])
def test_a_limit_in_the_way_of_every_axis_is_not_taken_for_the_optimum(options, method):
    result = gl.minimize(sum, constraints=lambda x: x @ x - 2, method=method, seed=0, **options)
    assert result.fun == pytest.approx(-2, abs=1e-4)


def test_a_start_beside_a_local_optimum_does_not_narrow_the_restarts():
    def rastrigin(x):
        return np.sum((x - 1) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - 1)))

    options = {"bounds": [(-5, 5)] * 4, "method": "cmaes", "budget": 10**5, "target": 1e-8}
    assert all(gl.minimize(rastrigin, seed=seed, **options).success for seed in range(6))


def test_a_plateau_is_searched_and_never_called_converged():
    runs = [
        gl.minimize(lambda x: min(np.sum((x - 3) ** 2), 4), bounds=[(-10, 10)] * 4, seed=seed)
        for seed in range(8)
    ]
    assert sum(run.fun < 1e-9 for run in runs) >= 5
    assert all(run.success == (run.fun < 1e-9) for run in runs)


@pytest.mark.parametrize("budget", [None, 50])
@pytest.mark.parametrize("method", ["auto", "cmaes"])
def test_a_constant_is_said_to_be_flat(budget, method):
    result = gl.minimize(lambda x: 4, [1, 2], budget=budget, method=method, seed=0)
    assert (result.status, result.success) == ("flat", False)
    assert "flat" in result.message


def test_a_variable_that_never_matters_is_named():
    space = {"used": gl.Real(-5, 5), "unused": gl.Real(0, 1), "idle": gl.Integer(0, 50)}
    result = gl.minimize(lambda p: (p["used"] - 1) ** 2, space=space, seed=0)
    assert result.success
    assert "flat in unused, idle" in result.message


def test_a_variable_that_has_stopped_mattering_is_named_and_is_no_success():
    result = gl.minimize(lambda x: x[0] * (2 + np.sin(x[1])), bounds=[(0, 1), (0, 6)], seed=0)
    assert (result.fun, result.status, result.success) == (0, "flat", False)
    assert "flat in x1 " in result.message


def test_a_fit_does_not_settle_for_a_constant():
    t = np.arange(36, 73)
    y = np.round(2700 / (1 + np.exp(-0.24 * (t - 65)))) + 3

    def residuals(p):
        with np.errstate(all="ignore"):
            return p[0] * np.exp(-p[1] * t) + p[2] - y

    least = 2 * least_squares(residuals, [10, -0.08, -200]).cost
    with np.errstate(over="ignore"):
        runs = [gl.minimize(lambda p: sum(residuals(p) ** 2), [1, 1, 1], seed=s) for s in range(6)]
    assert sum(run.fun < 1.001 * least for run in runs) >= 5


@pytest.mark.parametrize(("method", "kind"), [("auto", np.float32), ("bfgs", float)])
def test_a_line_is_fitted_to_unix_times(method, kind):
    times = 1.7e9 + np.arange(0, 86400, 900.0)
    readings = 20 + 1e-4 * (times - times[0])

    def misfit(x):
        return kind(np.mean((x[0] + x[1] * times - readings) ** 2))

    misfits = [gl.minimize(misfit, [0, 0], method=method, seed=seed).fun for seed in range(7)]
    assert np.median(misfits) < 1e-9


def test_conductivities_are_fitted_to_rounded_heads():
    def heads(logs):
        k = np.repeat(np.exp(logs), 2)
        matrix = np.diag(k[:-1] + k[1:]) - np.diag(k[1:-1], 1) - np.diag(k[1:-1], -1)
        return np.linalg.solve(matrix, 0.02 + 5 * k[0] * np.eye(23)[0])

    def excess(seed):
        rng = np.random.default_rng(seed)
        truth = 0.7 * rng.normal(size=12)
        seen = heads(truth) + 0.01 * rng.normal(size=23)
        least = 2 * least_squares(lambda u: heads(u) - seen, truth, bounds=(-3, 3)).cost
        options = {"bounds": [(-3, 3)] * 12, "budget": 3000, "seed": seed}
        return gl.minimize(lambda u: np.sum((heads(u).round(4) - seen) ** 2), **options).fun / least

    excesses = [excess(seed) for seed in range(7)]
    assert min(excesses) < 1.01
    assert np.median(excesses) < 1.1


@pytest.mark.parametrize(
    ("f", "near"),
    [
        (lambda x: round(rosen(x), 3), 0.02),
        (lambda x: float(rosen(x.astype(np.float32))), 1e-6),
        (lambda x: rosen(x) + 1e-6 * np.sin(1e13 * x @ [1, 2, 3, 5]), 1e-4),
    ],
    ids=["3 decimals", "float32", "solver error"],
)
def test_bfgs_measures_the_error_in_its_values(f, near):
    runs = [gl.minimize(f, np.zeros(4), method="bfgs", seed=seed) for seed in range(3)]
    assert np.median([rosen(run.x) for run in runs]) < near


def test_a_descent_that_sticks_on_a_ridge_is_not_left_there():
    def ridge(x):
        return max(10 * abs(x[0] - x[1]), 5 * abs(x[1] - x[2])) + abs(x.sum() - 6) / 100

    for seed in range(3):
        result = gl.minimize(ridge, [1, -2, 0.5], method="gradient_descent", seed=seed)
        assert result.fun < 1e-4


def test_a_variable_that_ends_far_below_its_bounds_is_rescaled_on_an_equality():
    def can(x):
        return {"area": 2 * np.pi * x[0] * x.sum(), "volume": np.pi * x[0] ** 2 * x[1]}

    limits = {"volume": (1e-12, 1e-12)}
    result = gl.minimize(can, bounds=[(0, 1)] * 2, objective="area", constraints=limits, seed=0)
    assert result.fun == pytest.approx(6 * np.pi * (1e-12 / 2 / np.pi) ** (2 / 3), rel=1e-3)
