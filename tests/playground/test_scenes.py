"""Scenes without a browser: users' models, the Python lines, and the command's refusals."""

import functools
import itertools
import socket
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import gradless as gl
from gradless.cli.main import app
from gradless.playground.arena import METHODS, Arena
from gradless.playground.loading import load
from gradless.playground.own import own_scene
from gradless.playground.robot import Robot
from gradless.problems import terrains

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
PARTLY_FAILING = """
bounds = [(-2, 2), (-1, 3)]

def f(x):
    if x[0] < -1:
        raise ValueError("no")
    return (x[0] - 1) ** 2 + (x[1] - 2) ** 2 - 3
"""


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def write(source, name):
        (tmp_path / "model.py").write_text(source)
        return f"{tmp_path / 'model.py'}:{name}"

    return write


def played(scene, most=None):
    """Return the last of the scene's frames, and the last columns of each named source."""
    sources = {}
    for frame in itertools.islice(iter(scene.advance, None), most):
        sources |= {model.name: values for model, values in frame.changes.items()}
    return frame, sources


def widget(scene, title):
    return next(each for each in scene.controls if getattr(each, "title", "").startswith(title))


@pytest.mark.parametrize("method", METHODS)
def test_each_method_descends_the_valley_and_its_line_runs(method):
    scene = Arena()
    widget(scene, "Terrain").value, widget(scene, "Method").value = "Narrow valley", method
    frame, sources = played(scene)
    assert sources[method]["y"][-1] < 0.5 * terrains.valley([-3.6, -2.7])
    result = eval(frame.code, {"gl": gl, "functools": functools, "terrains": terrains})
    assert result.nfev == 1200


def test_rollouts_are_red_exactly_when_they_touch_an_obstacle():
    _, sources = played(Robot(), most=2)
    discs = np.array([[0.0, 0.0, 0.9], [-1.9, 0.7, 0.6], [1.6, -0.9, 0.7]])
    for name in ("hit", "clear"):
        paths = np.stack([sources[name]["xs"], sources[name]["ys"]], axis=-1)
        gaps = np.linalg.norm(paths[:, 1:, None] - discs[:, :2], axis=-1) - discs[:, 2]
        assert set(gaps.min(axis=(1, 2)) < 0.25) == {name == "hit"}


def test_a_users_objective_may_fail_in_places_and_go_below_zero(model):
    frame, sources = played(own_scene(model(PARTLY_FAILING, "f")))
    assert "best -3 " in frame.status
    assert "failed" in frame.status
    assert sources["linear"]["visible"]
    [image] = sources["ground"]["image"]
    assert np.isnan(image).mean() == pytest.approx(0.25, abs=0.05)
    row, column = np.unravel_index(np.nanargmin(image), image.shape)
    assert (row / len(image), column / len(image)) == pytest.approx((0.75, 0.75), abs=0.05)


def test_the_line_rebuilds_a_batch_controller_that_repeats_the_run(model):
    reference = model(BATCH, "build")
    scene = own_scene(reference)
    widget(scene, "Noise").value += 2
    frame, sources = played(scene, most=12)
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


def test_a_ready_task_brings_its_own_start(model):
    scene = own_scene(model("from gradless.problems.point_mass import task", "task"))
    frame, sources = played(scene, most=1)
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
        (BATCH.replace("zeros(5)", "zeros(3)"), "build", ["does not work", "(200, 3)"]),
    ],
    ids=range(11),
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
