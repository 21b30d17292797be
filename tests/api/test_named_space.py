import numpy as np
import pytest

import gradless as gl

pytestmark = pytest.mark.parametrize("method", ["auto", "cmaes"])

SPACE = {
    "rate": gl.Real(1e-8, 1e2, log=True),
    "layers": gl.Integer(1, 40),
    "kind": gl.Choice(["a", "b", None, (1, 2), "e"]),
    "shift": gl.Real(-1, 1),
    "fixed": gl.Integer(3, 3),
}


def mixed(p):
    penalty = {"a": 1, "b": 3, None: 2, (1, 2): 0, "e": 4}[p["kind"]]
    return np.log10(p["rate"] / 1e-5) ** 2 + (p["layers"] - 31) ** 2 + p["shift"] ** 2 + penalty


@pytest.mark.parametrize("seed", range(5))
def test_solves_a_mixed_space(method, seed):
    x = gl.minimize(mixed, space=SPACE, method=method, seed=seed).x
    assert x.pop("kind") == (1, 2)
    assert type(x["layers"]) is int
    assert x["rate"] == pytest.approx(1e-5, rel=1e-5)
    assert x == pytest.approx({"rate": 1e-5, "layers": 31, "shift": 0, "fixed": 3}, abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_integers_and_choices_of_little_weight_do_not_freeze(method, seed):
    space = {f"r{i}": gl.Real(-5, 5) for i in range(3)}
    space |= {f"n{i}": gl.Integer(-9, 9) for i in range(3)} | {"c": gl.Choice(range(6))}

    def f(p):
        steep = sum((p[f"r{i}"] - 1) ** 2 for i in range(3))
        return 1e6 * steep + 1e-2 * (sum(abs(p[f"n{i}"] - 7) for i in range(3)) + (p["c"] != 4))

    assert gl.minimize(f, space=space, method=method, seed=seed).fun < 1e-6


def test_solves_a_space_of_choices_alone(method):
    space = {letter: gl.Choice(["x", "y", "z", "w"]) for letter in "abcdef"}
    result = gl.minimize(
        lambda p: sum(v != "z" for v in p.values()), space=space, method=method, seed=0
    )
    assert (result.fun, result.success) == (0, True)


def test_a_partial_start_is_tried_first(method):
    x0 = {"rate": 1e-3, "kind": None}
    result = gl.minimize(mixed, x0, space=SPACE, sigma={"rate": 0.5}, method=method, budget=1)
    assert result.x == {"rate": 1e-3, "layers": 20, "kind": None, "shift": 0, "fixed": 3}


def test_a_batch_gets_columns_and_the_history_gives_them_back(method):
    def f(columns):
        return columns["layers"] + np.array([kind is None for kind in columns["kind"]])

    result = gl.minimize(f, space=SPACE, method=method, batch=True, budget=200, seed=0)
    table = result.history.table()
    assert list(table) == [*SPACE, "fun"]
    assert np.array_equal(f(table), table["fun"])
