"""MPPI: a robot drives while its goal and its obstacles are dragged."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from bokeh.layouts import row

from gradless.arrays import FloatArray
from gradless.playground import widgets
from gradless.playground.scene import Frame, Scene
from gradless.playground.tuner import Tuner
from gradless.playground.widgets import source, xy
from gradless.plots.palette import BLACK, BLUE, GREEN, GREY, RED, opacities
from gradless.problems import point_mass

_GOAL_REACH = 0.5
# A centre stays this far inside the map, where it can be seen and taken hold of again.
_EDGE = 0.3
_TRAIL_STEPS = 600


class Robot(Scene):
    title = "MPPI"
    rule = (
        "Roll out noisy copies Uᵢ of the plan, and average them: Σ wᵢUᵢ with wᵢ ∝ exp(−costᵢ/λ). "
        "The new plan is that, or a nearby one that tries out better. Apply its first control, "
        "shift it, and repeat. The other methods weigh only the best copies."
    )
    tips = (
        "Drag the goal, or drag an obstacle into the robot's way.",
        "Shorten the horizon: the robot sees only as far as its rollouts reach.",
        "Pause, and set a temperature λ. The lower it is, the fewer rollouts share the weight.",
    )

    def __init__(self) -> None:
        self._task = point_mass.task()
        self._tuner = Tuner(self._task.controller(seed=0), "point_mass.task().controller")
        params = self._tuner.controller.params
        self._goal, self._obstacles = params["goal"], params["obstacles"]
        # The centre that is being dragged, as a view into the params, and the pointer's offset.
        self._held: tuple[FloatArray, FloatArray] | None = None
        buttons = [self.pause_button(), widgets.button("Restart", self.restart)]
        self.controls = [*self._tuner.widgets, row(buttons, sizing_mode="stretch_width")]
        for widget in self._tuner.widgets:
            widget.on_change("value", lambda attr, old, new: self.refresh())
        self._floor = self._chart()
        self.figures = [self._floor]
        self._show_world()

    def _chart(self) -> Any:
        ranges = {"x_range": (-7, 7), "y_range": (-3.5, 3.5)}
        plot = widgets.chart("floor", "x (m)", "y (m)", 420, **ranges)
        widgets.keep_shape(plot, 0.5)
        plot.grid.visible = False
        self._discs = source("x", "y", "radius", "reach", name="obstacles")
        self._flag = source(name="goal")
        self._clear, self._hit = (source("xs", "ys", "alpha", name=n) for n in ("clear", "hit"))
        self._plan, self._trail = source(), source(name="trail")
        self._body = source(name="robot")
        plot.circle(radius="reach", source=self._discs, color=GREY, alpha=0.15)
        plot.circle(radius="radius", source=self._discs, color=GREY, alpha=0.5)
        widgets.legend_line(plot, "rollouts, shaded by weight", color=BLUE)
        widgets.legend_line(plot, "rollouts that collide", color=RED, line_dash="dashed")
        plot.multi_line(source=self._hit, color=RED, alpha=0.6, line_dash="dashed")
        plot.multi_line(source=self._clear, color=BLUE, alpha="alpha")
        plot.line(source=self._plan, color=BLACK, line_width=2.5, legend_label="plan")
        plot.line(source=self._trail, color=GREY, line_width=2, legend_label="trail")
        plot.scatter(source=self._flag, marker="star", size=26, color=GREEN, legend_label="goal")
        plot.scatter(source=self._body, size=13, color=BLACK, legend_label="robot")
        widgets.move_legend(plot)
        widgets.on_drag(plot, self._grab, self._move)
        return plot

    def _grab(self, pointer: FloatArray) -> None:
        things = [(self._goal, _GOAL_REACH), *((disc[:2], disc[2]) for disc in self._obstacles)]
        under = [centre for centre, reach in things if np.linalg.norm(pointer - centre) <= reach]
        self._held = (under[0], under[0] - pointer) if under else None

    def _move(self, pointer: FloatArray) -> None:
        if self._held is not None:
            centre, offset = self._held
            centre[:] = widgets.within(self._floor, pointer + offset, _EDGE)
            self._show_world()
            self.refresh()

    def _show_world(self) -> None:
        radii = self._obstacles[:, 2].copy()
        self._discs.data = xy(self._obstacles) | {
            "radius": radii,
            "reach": radii + point_mass.MARGIN,
        }
        self._flag.data = xy(self._goal)

    def frames(self) -> Iterator[Frame]:
        tuner, state = self._tuner, self._task.start
        tuner.controller.reset()
        trail = deque([state], maxlen=_TRAIL_STEPS)
        while True:
            action, rollouts = tuner.act(state), tuner.rollouts()
            paths, alphas = rollouts.paths, opacities(rollouts.weights)
            gaps = np.array([point_mass.clearance(path[1:], self._obstacles) for path in paths])
            hit = gaps < point_mass.MARGIN
            distance = np.linalg.norm(state[:2] - self._goal)
            yield Frame(
                {
                    self._clear: widgets.strands(paths[~hit], alphas[~hit]),
                    self._hit: widgets.strands(paths[hit], alphas[hit]),
                    self._plan: xy(tuner.controller.path),
                    self._trail: xy(trail),
                    self._body: xy(state),
                },
                f"{tuner.status(rollouts)} · {distance:.2f} m from the goal",
                f"from gradless.problems import point_mass\n{tuner.code()}",
            )
            if self.paused:
                # The robot stands still and plans again, so its plan must not shift by a step.
                tuner.controller.plan = tuner.controller.plan
            else:
                trail.append(state := point_mass.dynamics(state, action))
