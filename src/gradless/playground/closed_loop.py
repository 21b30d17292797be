"""The user's own controller, run against its own model."""

import contextlib
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from bokeh.layouts import row
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.control.controller import Controller
from gradless.control.scenarios import variants
from gradless.core.box import read_vector
from gradless.kernels.tracing.signature import ModelFunction
from gradless.playground import widgets
from gradless.playground.robot import Robot
from gradless.playground.scene import Frame, Scene
from gradless.playground.tuner import Tuner
from gradless.playground.widgets import Ladder, source, whole_numbers, xy
from gradless.plots.palette import BLACK, BLUE, GREY, ORANGE, opacities

_STEP = "step"
_EARLIER_RUNS = 5


class ClosedLoop(Scene):
    rule = Robot.rule
    tips = (
        "Each change runs again from the start. Compare the total cost with earlier runs.",
        "Set the noise first: the rollouts should fan out over the moves that you want.",
        "If the control jitters, try more samples or less noise.",
    )

    def __init__(self, controller: Controller, start: ArrayLike, name: str, call: str) -> None:
        self.title, self._start = name, read_vector("x0", start)
        given = controller.arguments
        self._cost = ModelFunction("cost", given["cost"], given["params"] is not None)
        self._batch = given["batch"]
        # The copy leaves the user's own as it was, and its step shows a broken model at once.
        controller = controller.replace()
        action = controller.act(self._start)
        costs = controller.best_rollouts(100).costs
        spread = float(np.median(costs) - costs[0]) if len(costs) else 0.0
        self._tuner = Tuner(controller, call, spread or 1.0)
        states = [f"x[{i}]" for i in range(len(self._start))]
        self._across, self._up = (
            widgets.menu("Across", [_STEP, *states]),
            widgets.menu("Up", states),
        )
        self._control = widgets.menu("Control", [f"u[{i}]" for i in range(len(action))])
        self._steps = Ladder("Steps in a run", whole_numbers(10, 3000), 150)
        self._totals: deque[FloatArray] = deque(maxlen=_EARLIER_RUNS)
        views = [self._across, self._up, self._control]
        self.restart_on(*self._tuner.widgets, self._steps.widget, *views)
        buttons = [self.pause_button(), widgets.button("Restart", self.restart)]
        self.controls = [*self._tuner.widgets, self._steps.widget]
        self.controls += [row(each, sizing_mode="stretch_width") for each in (views, buttons)]
        beside = widgets.stack(self._control_chart(), self._cost_chart())
        self.figures = [self._state_chart(), beside]

    def _state_chart(self) -> Any:
        plot = self._states = widgets.chart("states", _STEP, "x[0]", 420)
        self._rollouts = source("xs", "ys", "alpha")
        self._path, self._trail = source(), source(name="trail")
        widgets.legend_line(plot, "rollouts, shaded by weight", color=BLUE)
        plot.multi_line(source=self._rollouts, color=BLUE, alpha="alpha")
        _past_and_plan(plot, self._trail, self._path)
        return plot

    def _control_chart(self) -> Any:
        plot = self._controls = widgets.chart("controls", _STEP, "u[0]", 165)
        self._actions, self._plan = source(name="actions"), source()
        _past_and_plan(plot, self._actions, self._plan)
        return plot

    def _cost_chart(self) -> Any:
        plot = widgets.chart("cost", _STEP, "total cost", 165)
        self._total, self._earlier = source(name="total"), source("xs", "ys", name="earlier")
        plot.line(source=self._total, color=ORANGE, line_width=2.5, legend_label="this run")
        widgets.legend_line(plot, "earlier runs", color=GREY)
        plot.multi_line(source=self._earlier, color=GREY)
        widgets.move_legend(plot)
        return plot

    def frames(self) -> Iterator[Frame]:
        tuner, steps, rng = self._tuner, self._steps.value, np.random.default_rng(0)
        tuner.controller.reset()
        states, actions, totals = [self._start], [], [0.0]
        # With a delay, the control that moves the state is an earlier one.
        pending = deque([tuner.controller.plan[0]] * tuner.controller.delay)
        control = self._control.options.index(self._control.value)
        earlier = list(self._totals)
        before = f", after {earlier[-1][-1]:.6g} last time" if earlier else ""
        changes: dict[Any, dict[str, Any]] = {
            self._earlier: {"xs": [np.arange(len(each)) for each in earlier], "ys": earlier},
            self._states.xaxis[0]: {"axis_label": self._across.value},
            self._states.yaxis[0]: {"axis_label": self._up.value},
            self._controls.yaxis[0]: {"axis_label": self._control.value},
        }
        for step in range(steps):
            action = tuner.act(states[-1])
            rollouts, path, plan = tuner.rollouts(), tuner.controller.path, tuner.controller.plan
            actions.append(action[control])
            pending.append(action)
            totals.append(totals[-1] + self._step_cost(path[1], pending.popleft(), rng))
            changes |= {
                self._rollouts: widgets.strands(
                    self._view(rollouts.paths, step), opacities(rollouts.weights)
                ),
                self._path: xy(self._view(path, step)),
                self._trail: xy(self._view(np.array(states), 0)),
                self._actions: _over_steps(actions),
                self._plan: _over_steps(plan[:, control], step),
                self._total: _over_steps(totals),
            }
            if step == steps - 1:
                self._totals.append(np.array(totals))
            total = f"step {step + 1} of {steps} · total cost {totals[-1]:.6g}{before}"
            yield Frame(changes, f"{tuner.status(rollouts)} · {total}", tuner.code())
            changes = {}
            states.append(path[1])

    def _step_cost(self, x: FloatArray, u: FloatArray, rng: np.random.Generator) -> float:
        arguments = [np.array(each, ndmin=1 + self._batch) for each in (x, u)]
        controller = self._tuner.controller
        params = variants(controller.scenarios, controller.params)[0]
        cost = self._cost(*arguments, p=params if self._batch else _as_traced(params), t=0, rng=rng)
        return float(np.asarray(cost).item())

    def _view(self, paths: FloatArray, first_step: int) -> FloatArray:
        """Return the two chosen coordinates of states that begin at `first_step`."""
        chosen = [self._across.options.index(menu.value) for menu in (self._across, self._up)]
        return np.insert(paths, 0, np.arange(paths.shape[-2]) + first_step, axis=-1)[..., chosen]


def _as_traced(value: Any) -> Any:
    """Return params as a traced model gets them, with each list of numbers as an array."""
    if isinstance(value, Mapping):
        return {key: _as_traced(each) for key, each in value.items()}
    if not isinstance(value, list | tuple):
        return value
    if not hasattr(value, "_fields"):
        with contextlib.suppress(ValueError):  # A ragged list.
            if (array := np.asarray(value)).dtype.kind in "biuf":
                return array
    return getattr(value, "_make", type(value))(map(_as_traced, value))


def _past_and_plan(plot: Any, past: Any, plan: Any) -> None:
    plot.line(source=past, color=ORANGE, line_width=2.5, legend_label="so far")
    plot.line(source=plan, color=BLACK, line_width=2, line_dash="dashed", legend_label="plan")
    widgets.move_legend(plot)


def _over_steps(values: Any, first: int = 0) -> dict[str, Any]:
    return {"x": first + np.arange(float(len(values))), "y": np.array(values)}
