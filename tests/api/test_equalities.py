"""Equalities, and linear constraints, against closed forms, brute force and SciPy."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, NonlinearConstraint, linprog, minimize, rosen

import gradless as gl
from gradless.optimizers.registry import METHODS


def hock_schittkowski_71(x):
    return {"cost": x[0] * x[3] * x[:3].sum() + x[2], "product": x.prod(), "squares": x @ x}


@pytest.mark.parametrize("method", ["auto", "bfgs", "cmaes", "one_plus_one"])
def test_a_published_optimum_is_reached(method):
    limits = {"product": (25, None), "squares": (40, 40)}
    result = gl.minimize(
        hock_schittkowski_71,
        [1, 5, 5, 1],
        bounds=[(1, 5)] * 4,
        objective="cost",
        constraints=limits,
        method=method,
        seed=0,
    )
    assert result.success
    assert result.fun == pytest.approx(17.0140173, rel=1e-5)
    assert result.outputs["squares"] == pytest.approx(40, rel=1e-6)
    assert result.outputs["product"] >= 25
    assert result.nfev < 50 or method != "auto"


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
@pytest.mark.parametrize("start", [[1, 0], [3, 2], [0, 0]], ids=["on", "off", "flat"])
@pytest.mark.parametrize("budget", [None, 600])
def test_an_equality_with_zero_holds_in_any_units(unit, start, budget):
    circle = NonlinearConstraint(lambda x: unit * (x @ x - 1), 0, 0)
    result = gl.minimize(
        lambda x: -3 * x[0] - 4 * x[1], start, constraints=circle, budget=budget, seed=0
    )
    assert result.success
    assert result.x @ result.x == pytest.approx(1, abs=2e-5)
    assert result.x == pytest.approx([0.6, 0.8], abs=3e-3)


@pytest.mark.parametrize("printed", ["{:.8e}".format, "{:g}".format, "{:.4f}".format, np.float32])
def test_rounded_outputs_cost_few_more_evaluations(printed):
    def f(x):
        return {name: float(printed(value)) for name, value in hock_schittkowski_71(x).items()}

    limits = {"product": (25, None), "squares": (40, 40)}
    result = gl.minimize(
        f,
        [1, 5, 5, 1],
        bounds=[(1, 5)] * 4,
        objective="cost",
        constraints=limits,
        budget=120,
        seed=0,
    )
    assert result.success
    assert result.fun == pytest.approx(17.0140173, rel=1e-4)


def test_an_equality_with_zero_is_sized_at_the_answer(tmp_path):
    """A box of 2 mm³, sought among boxes of up to a cubic metre."""
    result = gl.minimize(
        lambda x: {"area": 2 * x @ np.roll(x, 1), "gap": x.prod() - 2e-9},
        bounds=[(1e-4, 1)] * 3,
        objective="area",
        constraints={"gap": (0, 0)},
        seed=0,
        log=tmp_path / "run.db",
    )
    assert (
        result.fun
        == gl.load(tmp_path / "run.db").fun
        == pytest.approx(6 * 2e-9 ** (2 / 3), rel=1e-4)
    )


def test_equalities_are_solved_when_the_cost_is_constant():
    both = NonlinearConstraint(lambda x: [x @ x, x.prod()], [25, 12], [25, 12])
    assert gl.minimize(lambda x: 0, [2, 1], constraints=both, budget=50).x == pytest.approx(
        [4, 3], rel=1e-5
    )


@pytest.mark.parametrize("scale", [1, 1 / 5000])
@pytest.mark.parametrize("start", [[2500, 2500], [900, 3000]])
def test_two_inequalities_that_leave_no_room_are_an_equality(scale, start):
    result = gl.maximize(
        lambda x: 0.05 * abs(x[0]) ** 0.64 + 0.4 * abs(x[1]) ** 0.36,
        start,
        constraints=[lambda x: x[0] + x[1] - 5000, lambda x: scale * (5000 - x[0] - x[1])],
        seed=0,
    )
    assert result.success
    assert result.x[0] == pytest.approx(3901.69, abs=0.1)
    assert result.x.sum() == pytest.approx(5000, rel=1e-9)


def test_a_narrow_band_is_held_as_it_was_given():
    band = NonlinearConstraint(lambda x: x @ x, 1 - 1e-11, 1 + 1e-11)
    result = gl.minimize(
        lambda x: -3 * x[0] - 4 * x[1], [1, 1], constraints=band, budget=300, seed=0
    )
    assert abs(result.x @ result.x - 1) <= 1e-11
    assert result.fun == pytest.approx(-5)


def test_equalities_that_contradict_each_other_are_no_success():
    both = NonlinearConstraint(lambda x: [x @ x, x[0]], [1, 2], [1, 2])
    assert gl.minimize(np.sum, [1, 1], constraints=both, budget=300, seed=0).status == "infeasible"


def test_an_equality_beside_an_integer():
    result = gl.minimize(
        lambda p: {"cost": p["n"] + 3 * p["r"] ** 2, "volume": p["n"] * p["r"]},
        space={"n": gl.Integer(1, 30), "r": gl.Real(0.1, 20)},
        objective="cost",
        constraints={"volume": (10, 10)},
        budget=2000,
        seed=0,
    )
    assert result.fun == pytest.approx(min(n + 300 / n**2 for n in range(1, 31)), rel=1e-5)


@pytest.mark.filterwarnings("ignore::scipy.optimize.OptimizeWarning")
@pytest.mark.parametrize("method", ["auto", *METHODS])
def test_no_method_evaluates_a_point_that_breaks_a_linear_constraint(method):
    matrix, low, high = np.array([[1, 1, 1], [1, -2, 0]]), [1, -np.inf], [1, -0.5]
    problem = {"bounds": [(0, 1)] * 3, "constraints": LinearConstraint(matrix, low, high)}
    result = gl.minimize(rosen, [1, 1, 1], method=method, budget=1500, seed=0, **problem)
    sums = result.history.x @ matrix.T
    assert ((sums >= np.subtract(low, 1e-12)) & (sums <= np.add(high, 1e-12))).all()
    assert ((result.history.x >= 0) & (result.history.x <= 1)).all()
    best = minimize(rosen, result.x, method="SLSQP", tol=1e-13, **problem).fun
    assert result.fun == pytest.approx(
        best, rel=1e-8 if method in ("auto", "bfgs", "cmaes") else 1e-2
    )


@pytest.mark.parametrize("seed", range(8))
def test_a_random_linear_program_ends_on_its_vertex(seed):
    rng = np.random.default_rng(seed)
    prices, matrix, inside = rng.normal(size=6), rng.normal(size=(8, 6)), rng.random(6)
    high = matrix @ inside + rng.random(8) * (np.arange(8) > 1)
    low = np.where(np.arange(8) > 1, -np.inf, high)
    result = gl.minimize(
        lambda x: prices @ x,
        bounds=[(0, 1)] * 6,
        constraints=LinearConstraint(matrix, low, high),
        budget=150,
        seed=seed,
    )
    assert result.fun == pytest.approx(
        linprog(prices, matrix[2:], high[2:], matrix[:2], high[:2], (0, 1)).fun, abs=1e-7
    )


def test_linear_constraints_hold_on_log_scales_beside_other_limits():
    space = {name: gl.Real(1e-6, 1, log=True) for name in "abc"}
    result = gl.minimize(
        lambda p: 1 / p["a"] + 1e-4 / p["b"] + 4 / p["c"],
        space=space,
        constraints=[LinearConstraint([1, 1, 1], 1, 1), lambda p: p["c"] ** 2 - 0.25],
        seed=0,
    )
    assert result.history.x.sum(axis=1) == pytest.approx(1, abs=1e-12)
    assert result.x == pytest.approx({"a": 0.5 / 1.01, "b": 0.005 / 1.01, "c": 0.5}, rel=1e-4)


def test_linear_constraints_hold_on_integers():
    gains, weights = np.array([5, 7, 3]), [[3, 4, 2], [1, 1, 1]]
    result = gl.maximize(
        lambda p: gains @ list(p.values()),
        space={name: gl.Integer(0, 20) for name in "abc"},
        constraints=LinearConstraint(weights, [0, 8], [23, 8]),
        budget=200,
        seed=0,
    )
    counts = np.indices((21,) * 3).reshape(3, -1).T
    allowed = counts[(counts @ weights[0] <= 23) & (counts.sum(axis=1) == 8)]
    assert set(map(tuple, result.history.x)) <= set(map(tuple, allowed))
    assert result.fun == (allowed @ gains).max()


def test_linear_constraints_hold_under_noise():
    result = gl.minimize(
        lambda x, rng: np.sum((x - 1) ** 2) + rng.normal(size=2) @ x / 10,
        [0, 0],
        constraints=LinearConstraint([1, 1], ub=1),
        budget=1000,
        seed=0,
    )
    assert result.history.x.sum(axis=1).max() <= 1 + 1e-12
    assert result.x == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([1, 1, 0], "No point within the bounds"),
        ([1, 1], "2 columns for 3"),
        ([9, 9, 1], "c is a choice"),
    ],
)
def test_a_wrong_linear_constraint_is_refused_before_any_evaluation(matrix, message, counted):
    space = {"a": gl.Real(0, 1), "b": gl.Integer(0, 1), "c": gl.Choice(["p", "q"])}
    with pytest.raises(ValueError, match=message):
        gl.minimize(f := counted(len), space=space, constraints=LinearConstraint(matrix, lb=3))
    assert not f.points
