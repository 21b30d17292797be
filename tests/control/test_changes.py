"""What a model reads between calls takes effect, or is refused. It is never ignored."""

import array
import random
import sys
import threading
import time
import weakref
from dataclasses import dataclass
from functools import partial
from types import ModuleType, SimpleNamespace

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


def local_import_case(patch):
    patch.setitem(sys.modules, "robot_settings", module := ModuleType("robot_settings"))
    module.GOAL = 1.0

    def cost(x, u):
        from robot_settings import GOAL

        return (x[0] - GOAL) ** 2

    return cost, partial(setattr, module, "GOAL", 2.0)


def named_like_a_standard_module_case(patch):
    patch.setitem(sys.modules, "turtle", module := ModuleType("turtle"))
    module.__file__ = "turtle.py"
    exec("GOAL = 1.0\ncost = lambda x, u: (x[0] - GOAL) ** 2", vars(module))
    return module.cost, partial(setattr, module, "GOAL", 2.0)


def reloaded_case(patch):
    def cost(x, u):
        return (x[0] - 1) ** 2

    return cost, partial(setattr, cost, "__code__", (lambda x, u: x[0] ** 2).__code__)


def late_attribute_case(patch):
    robot = Robot()
    return lambda x, u: (x[0] - getattr(robot, "aim", 1)) ** 2, partial(setattr, robot, "aim", 2)


def library_object_case(patch):
    stop = threading.Event()
    return lambda x, u: (x[0] - 1 + stop.is_set()) ** 2, stop.set


def buffer_case(patch):
    goal = array.array("d", [1.0])
    return lambda x, u: (x[0] - goal[0]) ** 2, partial(goal.__setitem__, 0, 2.0)


def weak_reference_case(patch):
    robot = Robot()
    weak = weakref.ref(robot)
    return lambda x, u: (x[0] - weak().goal) ** 2, partial(setattr, robot, "goal", 2.0)


def table_case(patch):
    robot = Robot(goal=np.ones(40))
    return lambda x, u, t: (x[0] - robot.goal[t]) ** 2, partial(robot.goal.fill, 2.0)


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


def test_another_thread_sees_plain_numpy_during_a_trace_and_may_draw():
    table, seen = np.ones(3), set()

    def other():
        np.random.random()  # noqa: NPY002
        seen.update(map(type, (np.zeros(2), table * 2, table[1:], table.copy())))

    def cost(x, u, t, rng):
        thread = threading.Thread(target=other)
        thread.start()
        thread.join()
        return (x[0] - table[t]) ** 2 + 0 * rng.random()

    assert make(cost).act([0.0])[0] == pytest.approx(1, abs=0.01)
    assert seen == {np.ndarray}
    assert type(table) is np.ndarray


def test_a_value_kept_from_the_last_call_is_refused():
    robot = Robot()

    def cost(x, u):
        change, robot.x = u[0] - robot.x, u[0]
        return change**2

    for _ in range(2):
        with pytest.raises(TypeError, match=r"(?s)robot\.x.*in the state"):
            make(cost).act([0.0])


def test_a_table_can_belong_to_a_class_or_a_frozen_dataclass():
    @dataclass(frozen=True, slots=True)
    class Track:
        near: np.ndarray
        FAR = np.full(20, 0.25)

        def cost(self, x, u, t):
            return (x[0] - self.near[t] - self.FAR[t]) ** 2

    track = Track(np.ones(20))
    assert make(track.cost).act([0.0])[0] == pytest.approx(1.25, abs=0.01)
    assert type(track.near) is type(Track.FAR) is np.ndarray


def draw_after_import():
    import numpy

    return numpy.random.random() < 1e-9  # noqa: NPY002


OWN = np.random.default_rng(0)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.normal(),  # noqa: NPY002
        lambda: np.random.random() < 1e-9,  # noqa: NPY002
        lambda: np.random.default_rng().normal(),
        lambda: OWN.random() < 1e-9,
        draw_after_import,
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
