"""What a model reads between calls takes effect, or is refused. It is never ignored."""

import random
import sys
import time
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import gradless as gl

GOAL = 1.0
CONFIG = {"nested": [SimpleNamespace(goal=1.0)]}
x = None
this = sys.modules[__name__]


def make(cost, **options):
    return gl.Controller(
        lambda x, u: u, cost, horizon=1, sigma=[1.0], iterations=5, seed=0, **options
    )


def helper():
    return GOAL


@dataclass
class Robot:
    goal: float = 1.0
    steps: int = 0
    x: float = 0.0

    @property
    def target(self):
        return self.goal + self.x

    def cost(self, x, u):
        return (x[0] - self.target) ** 2

    __call__ = cost


def closure_case(patch):
    goal = 1.0

    def change():
        nonlocal goal
        goal = 2.0

    return lambda x, u: (x[0] - goal) ** 2, change


def method_case(patch):
    robot = Robot()
    return robot.cost, partial(setattr, robot, "goal", 2.0)


def callable_case(patch):
    robot = Robot()
    return robot, partial(setattr, robot, "goal", 2.0)


def array_case(patch):
    goal = np.array([1.0])
    return partial(lambda x, u, to: (x[0] - to[0]) ** 2, to=goal), partial(goal.fill, 2.0)


def list_case(patch):
    goals = [1.0]
    return lambda x, u: sum((x[0] - g) ** 2 for g in goals), partial(goals.append, 2.0)


def global_case(patch):
    return lambda x, u: (x[0] - helper()) ** 2, partial(patch.setitem, globals(), "GOAL", 2.0)


def function_case(patch):
    return lambda x, u: (x[0] - helper()) ** 2, partial(patch.setitem, globals(), "helper", float)


def nested_case(patch):
    change = partial(patch.setattr, CONFIG["nested"][0], "goal", 2.0)
    return lambda x, u: (x[0] - CONFIG["nested"][0].goal) ** 2, change


def module_case(patch):
    return lambda x, u: (x[0] - this.GOAL) ** 2, partial(patch.setattr, this, "GOAL", 2.0)


@pytest.mark.parametrize("case", [v for k, v in dict(globals()).items() if k.endswith("_case")])
def test_a_changed_capture_is_an_error_that_points_to_params(case, monkeypatch):
    cost, change = case(monkeypatch)
    controller = make(cost)
    assert controller.act([0.0])[0] == pytest.approx(1, abs=0.01)
    change()
    for _ in range(2):
        with pytest.raises(TypeError, match=r"changed.*params"):
            controller.act([0.0])


def test_changes_that_the_model_does_not_see_are_harmless(monkeypatch):
    robot = Robot()
    controller = make(robot.cost)
    controller.act([0.0])
    robot.steps, robot.goal = 5, float("1")
    monkeypatch.setitem(globals(), "x", 3)
    assert controller.act([0.0])[0] == pytest.approx(1, abs=0.01)
    assert np is sys.modules["numpy"]


OWN = np.random.default_rng(0)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.normal(),  # noqa: NPY002
        lambda: np.random.random() < 1e-9,  # noqa: NPY002
        lambda: np.random.default_rng().normal(),
        lambda: OWN.random() < 1e-9,
        lambda: random.random() < 1e-9,
        lambda: time.perf_counter_ns(),
    ],
)
def test_randomness_that_a_trace_would_freeze_points_to_rng(draw):
    with pytest.raises(TypeError, match="`rng`"):
        make(lambda x, u: x[0] + draw()).act([0.0])


def test_params_change_in_any_way_with_no_new_trace():
    traces = []

    def cost(x, u, p):
        traces.append(1)
        return (x[0] - p["goal"][0] - p["more"]["shift"] - p["map"][3, 4]) ** 2

    params = {"goal": np.array([1.0]), "more": {"shift": 0}, "map": np.zeros((50, 50))}
    controller = make(cost, params=params)
    controller.act([0.0])
    count = len(traces)
    for change, expected in (
        (lambda: params["goal"].fill(2), 2),
        (lambda: controller.params.update(goal=[-1]), -1),
        (lambda: params["more"].update(shift=0.5), -0.5),
        (lambda: params["map"].fill(1), 0.5),
        (lambda: params.update(map=np.full((50, 50), 2.0)), 1.5),
        (lambda: setattr(controller, "params", params | {"goal": (0,)}), 2.5),
    ):
        change()
        assert controller.act([0.0])[0] == pytest.approx(expected, abs=0.02)
    assert len(traces) == count


def test_params_of_a_new_shape_or_with_new_text_take_effect():
    def cost(x, u, p):
        sign = 1 if p["side"] == "right" else -1
        return sum(weight * (x[0] - sign * place[0]) ** 2 for place, weight in p["goals"])

    params = {"goals": [([1.0], 1)], "side": "right"}
    controller = make(cost, params=params)
    assert controller.act([0.0])[0] == pytest.approx(1, abs=0.02)
    params["goals"].append(([2.0], 1))
    assert controller.act([0.0])[0] == pytest.approx(1.5, abs=0.02)
    params["side"] = "left"
    assert controller.act([0.0])[0] == pytest.approx(-1.5, abs=0.02)
