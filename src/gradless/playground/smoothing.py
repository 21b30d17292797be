"""Smoothing: one weighted step on a rippled function of one variable."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from bokeh.events import Tap
from bokeh.layouts import row
from bokeh.models.annotations import Arrow, NormalHead, Span

from gradless.arrays import FloatArray
from gradless.core.cost_weights import effective_sample_size, elite_weights, softmax_weights
from gradless.playground import widgets
from gradless.playground.scene import Frame, Scene
from gradless.playground.smoothed import MEANS, elite_cutoff, soft_minimum
from gradless.playground.widgets import Ladder, round_numbers, source, whole_numbers
from gradless.plots.palette import BLACK, BLUE, ORANGE, RED
from gradless.problems.terrains import ripples

_ARROW_HEIGHT = -1.3
_HANDLE_HEIGHT = 5.8
# Room for the longest label of a weight, so that both charts line up.
_AXIS_WIDTH = 85


class Smoothing(Scene):
    title = "Smoothing"
    rule = (
        "Draw xᵢ ~ N(m, σ²), then m ← Σ wᵢxᵢ, with wᵢ ∝ exp(−f(xᵢ)/λ) or equal on an elite. With "
        "endless samples the step points downhill on a smoothed f: −λ log E exp(−f/λ) for softmax, "
        "or the elite's cut-off value. With few, it is noisy."
    )
    tips = (
        "Drag the mean. With σ = 0.1, the smoothed f keeps the trap near 2.9.",
        "Raise σ to 3: the smoothed f has only one dip left.",
        "Lower the temperature λ: the weight gathers on the best samples, and the effective "
        "sample size, 1/Σwᵢ², falls.",
    )

    def __init__(self) -> None:
        self._mean = self._next = 3.4
        self._seed = 0
        self._sigma = Ladder("σ", [step / 10 for step in range(1, 31)], 0.8)
        self._count = Ladder("Samples", whole_numbers(2, 1000), 50)
        self._weighting = widgets.menu("Weights", ["softmax", "elite"])
        self._temperature = Ladder("Softmax temperature", round_numbers(0.01, 30), 0.3)
        self._elite = Ladder("Elite, % of the samples", whole_numbers(1, 50), 20)
        sliders = self._sigma, self._count, self._temperature, self._elite
        self.controls = [each.widget for each in sliders]
        self.controls.insert(2, self._weighting)
        self.restart_on(*self.controls)
        widgets.enable_for(self._temperature.widget, self._weighting, "softmax")
        widgets.enable_for(self._elite.widget, self._weighting, "elite")
        buttons = [
            widgets.button("Take the step", lambda: self._redraw_at(self._next)),
            widgets.button("New samples", lambda: self._redraw_at(self._mean)),
        ]
        self.controls.append(row(buttons, sizing_mode="stretch_width"))
        self._samples = source("x", "y", "weight", "size", name="samples")
        plots = self._landscape(), self._weights_chart()
        for plot in plots:
            plot.min_border_left = _AXIS_WIDTH
        self.figures = [widgets.stack(*plots)]

    def _landscape(self) -> Any:
        plot = widgets.chart("line", "x", "f(x)", 270, x_range=(-8, 8), y_range=(-1.8, 6.5))
        self._smoothed, self._step = source(name="smoothed"), source(name="step")
        self._handle = source(name="handle")
        self._marker = Span(location=self._mean, dimension="height", line_dash="dashed")
        self._arrow = Arrow(y_start=_ARROW_HEIGHT, y_end=_ARROW_HEIGHT)
        self._arrow.update(end=NormalHead(size=10, fill_color=RED, line_color=RED), line_alpha=0)
        plot.line(MEANS, ripples(MEANS[:, None]), color=BLACK, line_width=2, legend_label="f")
        smooth = {"color": ORANGE, "line_width": 3, "line_dash": "dashed"}
        plot.line(source=self._smoothed, legend_label="smoothed f", **smooth)
        dots = {"color": BLUE, "alpha": 0.5, "legend_label": "samples, sized by weight"}
        plot.scatter(source=self._samples, size="size", **dots)
        plot.line(source=self._step, color=RED, line_width=3, legend_label="step")
        grip = {"size": 18, "fill_color": "white", "line_color": BLACK, "line_width": 2.5}
        plot.scatter(source=self._handle, legend_label="mean: drag it", **grip)
        plot.add_layout(self._marker)
        plot.add_layout(self._arrow)
        widgets.move_legend(plot)
        widgets.on_drag(plot, self._move, self._move)
        plot.on_event(Tap, lambda event: self._move(widgets.place(plot, event)))
        return plot

    def _weights_chart(self) -> Any:
        plot = widgets.chart("weights", "x", "weight", 80, x_range=(-8, 8))
        plot.segment("x", 0, "x", "weight", source=self._samples, color=BLUE, line_width=2)
        plot.yaxis.ticker.desired_num_ticks = 3
        return plot

    def _move(self, pointer: FloatArray) -> None:
        self._mean = float(pointer[0])
        self.restart()

    def _redraw_at(self, mean: float) -> None:
        self._mean, self._seed = float(np.clip(mean, MEANS[0], MEANS[-1])), self._seed + 1
        self.restart()

    def frames(self) -> Iterator[Frame]:
        mean, sigma, count = self._mean, self._sigma.value, self._count.value
        points = np.random.default_rng(self._seed).normal(mean, sigma, count)
        costs = ripples(points[:, None])
        if self._weighting.value == "softmax":
            weights = softmax_weights(costs, self._temperature.value)
            smoothed = soft_minimum(sigma, self._temperature.value)
        else:
            weights = elite_weights(costs, self._elite.value / 100)
            smoothed = elite_cutoff(sigma, self._elite.value / 100)
        self._next = float(weights @ points)
        sizes = 3 + 14 * np.sqrt(weights / weights.max())
        yield Frame(
            {
                self._samples: {"x": points, "y": costs, "weight": weights, "size": sizes},
                self._smoothed: {"x": MEANS, "y": smoothed},
                self._handle: widgets.xy([mean, _HANDLE_HEIGHT]),
                self._step: {"x": [mean, self._next], "y": [_ARROW_HEIGHT] * 2},
                self._marker: {"location": mean},
                self._arrow: {"x_start": mean, "x_end": self._next},
            },
            f"mean {mean:.2f} · step {self._next - mean:+.2f} · "
            f"effective sample size {effective_sample_size(weights):.1f} of {count:,}",
        )
