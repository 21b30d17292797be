"""Users' own models without a browser, and the command's refusals."""

import os
import socket
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from gradless.cli.main import app
from gradless.playground import loading
from gradless.playground.loading import ModelError, load
from gradless.playground.own import own_scene

BATCH = """
import numpy as np
import gradless as gl

def build():
    return gl.Controller(
        lambda x, u: x + 0.2 * u,
        lambda x, u, p: 1e6 * ((x - p["goal"]) ** 2).sum(axis=1),
        horizon=4, sigma=[0.3] * 4 + [0], samples=200, temperature=2.5e4, batch=True,
        params={"goal": np.array([1, 1, 1, 1, 0])}, seed=0,
    )

x0 = np.zeros(5)
"""
TRACED = """
import gradless as gl

def cost(x, u, p):
    return {cost}

controller = gl.Controller(
    lambda x, u: x + u, cost, horizon=3, sigma=0.5, samples=64, seed=0,
    params={{"goal": [1, 2], "more": {{"weights": [[1.0, 3.0]]}}}}, {options}
)
x0 = [0]
"""
PARTLY_FAILING = """
bounds = [(-2, 2), (-1, 3)]

def f(x):
    if x[0] < -1:
        raise ValueError(f"no good at {x[0]}")
    if x[1] < 0:
        return float("nan")
    return (x[0] - 1) ** 2 + (x[1] - 2) ** 2 - 3
"""


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(loading, "_imported", {})

    def write(source, name):
        (tmp_path / "model.py").write_text(source)
        return f"{tmp_path / 'model.py'}:{name}"

    return write


def test_a_users_objective_may_fail_in_places_and_go_below_zero(model, player):
    arena = player(own_scene(model(PARTLY_FAILING, "f")))
    frame, sources = arena.play(), arena.sources
    assert "best -3 " in frame.status
    assert "failed" in frame.status
    assert frame.failures.count("ValueError: no good") == frame.failures.count("returned nan") == 1
    assert "line 6" in frame.failures
    assert sources["linear"]["visible"]
    assert [*sources["lowest"]["x"], *sources["lowest"]["y"]] == pytest.approx([1, 2], abs=0.2)
    [image] = sources["ground"]["image"]
    assert np.isnan(image).mean() == pytest.approx(7 / 16, abs=0.05)
    row, column = np.unravel_index(np.nanargmin(image), image.shape)
    assert (row / len(image), column / len(image)) == pytest.approx((0.75, 0.75), abs=0.05)


def test_the_line_rebuilds_a_batch_controller_that_repeats_the_run(model, player):
    reference = model(BATCH, "build")
    tuner = player(own_scene(reference))
    tuner.set("Noise", "2")
    frame, sources = tuner.play(12), tuner.sources
    assert "sigma=[0.6, 0.6, 0.6, 0.6, 0.0]" in frame.code
    assert "temperature 2.5e+04" in frame.status

    names = vars(load(reference)[0])
    exec(frame.code, names)
    states = [np.zeros(5)]
    for _ in range(12):
        states.append(states[-1] + 0.2 * names["controller"].act(states[-1]))
    assert sources["trail"]["y"] == pytest.approx(np.array(states)[:-1, 0], abs=1e-6)
    total = 1e6 * ((np.array(states[1:]) - [1, 1, 1, 1, 0]) ** 2).sum()
    assert float(frame.status.rpartition("total cost ")[2]) == pytest.approx(total, rel=1e-4)


def test_the_total_cost_is_of_the_first_scenario_with_lists_as_arrays(model, player):
    cost = '(p["more"]["weights"] @ (x[0] - 2 * p["goal"]) ** 2)[0] + u[0] ** 2'
    options = 'scenarios=[{"goal": [2, 1]}, {}], delay=1'
    tuner = player(own_scene(model(TRACED.format(cost=cost, options=options), "controller")))
    tuner.play(5)
    x = tuner.sources["trail"]["y"]
    costs = (x[1:] - 4) ** 2 + 3 * (x[1:] - 2) ** 2 + np.diff(x) ** 2
    assert tuner.sources["total"]["y"][1:-1] == pytest.approx(costs.cumsum(), rel=1e-5)


def test_a_trace_error_quotes_the_file_as_it_is_now(model):
    for cost in ("1.0 if x[0] > 0 else 0.0", "2.0 if x[0] > 7 else 0.0"):
        with pytest.raises(ModelError, match="Cannot trace line 5") as raised:
            own_scene(model(TRACED.format(cost=cost, options=""), "controller"))
        quoted = str(raised.value).partition("Cannot trace")[2]
        assert f"return {cost}" in quoted


def test_a_change_to_an_imported_module_asks_for_a_restart(model, tmp_path):
    helper = tmp_path / "played_helper.py"
    helper.write_text("def f(x):\n    return x[2]")
    reference = model("from played_helper import f", "f")
    for _ in range(2):
        with pytest.raises(ModelError, match="IndexError"):
            own_scene(reference)
    del sys.modules["played_helper"]
    helper.write_text("def f(x):\n    return x[1]")
    os.utime(helper, (0, 0))
    with pytest.raises(ModelError, match=r"played_helper\.py has changed.* start it again"):
        own_scene(reference)


def test_a_ready_task_brings_its_own_start(model, player):
    tuner = player(own_scene(model("from gradless.problems.point_mass import task", "task")))
    frame, sources = tuner.play(1), tuner.sources
    assert sources["trail"]["y"].tolist() == [-4]
    assert frame.code.startswith("controller = task().controller(")


@pytest.mark.parametrize(
    ("source", "name", "told"),
    [
        ("def f(:", "f", ["failed as it was loaded", "line 1", "SyntaxError"]),
        ("\nimport no_such_module", "f", ["line 2", "No module named 'no_such_module'"]),
        ("raise SystemExit(3)", "f", ["SystemExit: 3"]),
        ("import math\ncost = abs", "f", ["has no f. It has: cost."]),
        ("f = 3", "f", ["f is of type int"]),
        ("f = abs", "", ["as in model.py:name"]),
        ("def f(x):\n    return x[2]", "f", ["array of two numbers", "line 2", "IndexError"]),
        ("def f(x):\n    return x", "f", ["must return one real number"]),
        ("f = sum\nbounds = [(0, 1)] * 3", "f", ["must be two finite (low, high) pairs"]),
        (BATCH.replace("x0 =", "start ="), "build", ["Add x0 = [...]"]),
        (BATCH.replace("zeros(5)", "zeros(3)"), "build", ["does not work", "(200, 3)", "line 7"]),
        (TRACED.format(cost="x[3]", options=""), "controller", ["line 5", "x[3]", "shape (1,)"]),
    ],
    ids=range(12),
)
def test_a_broken_model_is_explained_without_our_traceback(model, source, name, told):
    done = CliRunner().invoke(app, ["play", model(source, name), "--no-browser"])
    assert done.exit_code == 2
    assert all(words in done.stderr for words in told), done.stderr
    assert "loading.py" not in done.stderr


def test_a_missing_model_file_is_named(tmp_path):
    done = CliRunner().invoke(app, ["play", f"{tmp_path / 'gone.py'}:f"])
    assert f"There is no file at {tmp_path / 'gone.py'}" in done.stderr


def test_a_busy_port_is_named_with_the_way_out():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        done = CliRunner().invoke(app, ["play", "--port", str(port), "--no-browser"])
    assert done.exit_code == 2
    assert f"Port {port} is in use. Give another with --port" in done.stderr
