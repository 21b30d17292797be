"""One call returns everything."""

import functools
import types
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import gradless as gl

SPACE = {"width": gl.Real(0.5, 10), "height": gl.Real(0.5, 10)}
LIMITS = {"stress": (None, 250), "ratio": (0.25, 2), "sag": (None, 9), "area": (1, None)}
# The stress and the ratio bind, so that 6000 / (w h²) = 250 at h = 2w.
WIDTH = 6 ** (1 / 3)


def beam(p):
    w, h = p["width"], p["height"]
    stress = np.array([3000, 6000]) / (w * h * h)
    return {
        "mass": 7.8 * w * h,
        "stress": stress,
        "ratio": h / w,
        "sag": 1 / h,
        "area": w * h,
        "note": "mesh 2",
    }


design = functools.partial(
    gl.minimize, space=SPACE, objective="mass", constraints=LIMITS, budget=200, seed=0
)


def test_four_limits_cost_one_simulation_a_point(counted):
    result = design(f := counted(beam))
    assert len(f.points) == result.nfev == 200
    assert result.x == pytest.approx({"width": WIDTH, "height": 2 * WIDTH})
    np.testing.assert_equal(result.outputs, beam(result.x))
    assert result.outputs["stress"].max() <= 250


def test_every_output_is_in_the_history_and_the_log(tmp_path):
    result = design(beam, log=tmp_path / "run.db")
    for each in (result, gl.load(tmp_path / "run.db"), design(beam, log=tmp_path / "run.db")):
        np.testing.assert_equal(each.outputs, result.outputs)
        for row in pd.DataFrame(each.history.table()).to_dict("records"):
            np.testing.assert_equal({name: row[name] for name in result.outputs}, beam(row))


def test_workers_and_batches_give_the_same_run():
    def columns(p):
        rows = [beam({"width": w, "height": h}) for w, h in zip(*p.values(), strict=True)]
        return {name: np.array([row[name] for row in rows]) for name in rows[0]} | {
            "note": "mesh 2"
        }

    plain, copy = (
        design(beam, method="cmaes"),
        types.FunctionType(beam.__code__, {"np": np, "__name__": "__main__"}),
    )
    for other in (
        design(copy, method="cmaes", workers=2),
        design(columns, method="cmaes", batch=True),
    ):
        np.testing.assert_equal(other.history.constraints, plain.history.constraints)
        np.testing.assert_equal(other.outputs, plain.outputs)


def test_limits_may_differ_by_entry_and_keep_their_side_when_maximizing():
    class Point(NamedTuple):
        gain: float
        levels: np.ndarray

    limits = {"levels": ([None, 0], [1, 2])}
    result = gl.maximize(
        lambda x: Point(x[0] - x[1], x), [0, 1], objective="gain", constraints=limits, seed=0
    )
    assert result.x == pytest.approx([1, 0], abs=1e-8)


def test_a_constraint_function_may_return_an_array_even_a_reused_one():
    buffer = np.empty(3)
    result = gl.minimize(
        lambda x: x @ x,
        [5, 5, 5],
        constraints=lambda x: np.subtract([1, 2, -3], x, out=buffer),
        method="cmaes",
        budget=3000,
        seed=0,
    )
    assert result.x == pytest.approx([1, 2, 0], abs=1e-3)
    assert np.array_equal(result.history.constraints, [1, 2, -3] - result.history.x)


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda outputs: outputs.pop("sag"), "'sag' is missing"),
        (lambda outputs: outputs.pop("mass"), "'mass' is missing"),
        (
            lambda outputs: outputs.update(stress=[1, 2, 3]),
            r"'stress' has changed its shape from \(2,\) to \(3,\)",
        ),
        (lambda outputs: outputs.update(sag="n/a"), "'sag' = 'n/a' is not a number"),
        (lambda outputs: outputs.update(sag=None), "'sag' = None is not a number"),
    ],
)
def test_a_missing_or_changed_output_fails_that_evaluation_and_is_named(spoil, named):
    def f(p):
        outputs = beam(p)
        if p["width"] > 6:
            spoil(outputs)
        return outputs

    with pytest.warns(gl.FailedEvaluationsWarning, match=named):
        result = design(f, method="cmaes")
    table = result.history.table()
    assert np.array_equal(np.isnan(table["fun"]), table["width"] > 6)
    assert set(table["note"]) == {"mesh 2"}


@pytest.mark.parametrize("method", ["auto", "cmaes"])
@pytest.mark.parametrize("noisy", [False, True])
def test_shapes_are_learned_from_the_first_point_that_works(method, noisy, tmp_path):
    def f(p):
        return np.nan if p["width"] > 4 else beam(p)

    run = functools.partial(
        design, f, method=method, noisy=noisy, budget=900, log=tmp_path / "run.db"
    )
    result = run()
    assert result.success
    assert result.fun == pytest.approx(7.8 * 2 * WIDTH**2, rel=0.05)
    assert run().message == result.message


def test_under_noise_the_outputs_are_means_at_the_answer():
    def f(x, rng):
        return {"cost": x @ x + rng.normal(), "late": rng.random(), "host": "a"}

    result = gl.minimize(f, [1, 1], objective="cost", budget=2000, seed=0)
    assert result.outputs == {
        "cost": pytest.approx(result.fun),
        "late": pytest.approx(0.5, abs=0.15),
        "host": "a",
    }


@pytest.mark.parametrize(
    ("f", "options", "message"),
    [
        (lambda x: (1.0, 2.0), {}, "objective='mass'"),
        (lambda x: {"a": 1.0}, {}, "objective='mass'"),
        (lambda x: 1.0, {"objective": "a"}, "must return a dict"),
        (lambda x: {"a": 1.0}, {"objective": "b"}, r"'b' is missing.*\['a'\]"),
        (lambda x: {"a": x}, {"objective": "a"}, "must be one number"),
        (lambda x: 1.0, {"constraints": {"a": (0, 1)}}, "objective="),
        (lambda x: 1.0, {"objective": "a", "constraints": {"b": 250}}, r"pair \(low, high\)"),
        (lambda x: 1.0, {"objective": "a", "constraints": {"b": (2, 1)}}, "holds no value"),
        (
            lambda x: {"a": 1, "b": x},
            {"objective": "a", "constraints": {"b": (0, [1, 2, 3])}},
            "its limits",
        ),
        (lambda x: 1.0, {"constraints": [lambda x: x[0] >= 1]}, r"write 1 - x\[0\]"),
        (lambda x: 1.0, {"objective": "a", "constraints": [{"g0": (0, 1)}, sum]}, "Rename"),
        (lambda x: 1.0, {"constraints": "x0 > 1"}, "Give a function"),
    ],
)
def test_a_mistake_is_explained(f, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gl.minimize(f, [0, 0], **options)


def test_a_masked_value_is_a_failure_and_failures_have_one_count():
    def f(x):
        if x[1] > 1:
            raise ArithmeticError
        return np.ma.masked if x[0] < 0 else 1 + x @ x

    with pytest.warns(gl.FailedEvaluationsWarning) as caught:
        result = gl.minimize(f, bounds=[(-2, 3)] * 2, method="cmaes", budget=300, seed=0)
    assert result.fun >= 1
    assert result.failures == ((result.history.x[:, 0] < 0) | (result.history.x[:, 1] > 1)).sum()
    assert f"{result.failures} of 300" in str(caught[0].message)


def test_an_extra_is_kept_as_it_was_and_displaces_no_column():
    buffer = np.empty(2)

    def f(x):
        buffer[:] = x
        return {"cost": x @ x, "fun": -1, "seen": {"at": [buffer]}}

    result = gl.minimize(f, [1, 2], objective="cost", method="cmaes", budget=30, seed=0)
    assert np.array_equal(result.outputs["seen"]["at"][0], result.x)
    assert np.array_equal(result.history.table()["fun"], result.history.fun)


def test_an_infeasible_run_names_the_limit():
    result = design(beam, constraints=LIMITS | {"area": (500, None)})
    assert (result.status, result.success) == ("infeasible", False)
    assert "limits on area by" in result.message
