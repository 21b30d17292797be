"""Variables that take only some values."""

import numpy as np
import pytest

import gradless as gl


@pytest.mark.parametrize("method", ["auto", "cmaes", "nested_partitions"])
def test_a_step_gives_only_values_that_a_dial_shows(method):
    space = {"heat": gl.Real(20, 90.2, step=0.5), "dose": gl.Real(-0.3, 0.7, step=0.1)}
    result = gl.minimize(
        lambda p: (p["heat"] - 95) ** 2 + 99 * (p["dose"] - 0.33) ** 2,
        space=space,
        method=method,
        budget=500,
        seed=0,
    )
    assert result.x == {"heat": 90, "dose": 0.3}
    assert set(result.history.x[:, 0]) <= {k / 2 for k in range(40, 181)}
    assert set(result.history.x[:, 1]) <= {k / 10 for k in range(-3, 8)}


@pytest.mark.parametrize("best", [1, 3, 100, 4095])
def test_a_log_integer_reaches_every_value_and_repeats_none(best):
    space = {"n": gl.Integer(1, 4096, log=True)}
    result = gl.minimize(
        lambda p: abs(np.log(p["n"] / best)), space=space, budget=40, noisy=False, seed=0
    )
    assert (result.x, type(result.x["n"])) == ({"n": best}, int)
    assert len(np.unique(result.history.x)) == 40


def test_a_log_integer_gives_each_decade_equal_attention():
    space = {name: gl.Integer(1, 10**6, log=True) for name in "abcdefgh"}
    points = gl.minimize(lambda p: 0, space=space, method="cmaes", budget=100, seed=0).history.x
    assert points[0].tolist() == [1000] * 8
    assert 0.3 < np.mean(points[1:] < 1000) < 0.7


def test_a_small_log_grid_is_exhausted_beside_a_fixed_variable():
    space = {"a": gl.Real(0.5, 4, log=True, step=0.25), "b": gl.Integer(7, 7, log=True)}
    result = gl.minimize(lambda p: np.sin(9 * p["a"]) + p["b"], space=space, budget=99, noisy=False)
    assert result.status == "exhausted"
    assert sorted(result.history.x.tolist()) == [[k / 4, 7] for k in range(2, 17)]


def test_a_start_of_true_is_not_taken_for_one():
    result = gl.minimize(
        lambda p: 0, {"c": True}, space={"c": gl.Choice([None, 1, 2, True])}, budget=1
    )
    assert result.x["c"] is True
