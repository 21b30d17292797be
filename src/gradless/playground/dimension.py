"""Dimension: how the evaluations that a method needs grow with the number of variables."""

import math
import time
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
from bokeh.models.annotations import BoxAnnotation

from gradless.arrays import FloatArray
from gradless.optimizers.descent.bfgs import BFGS
from gradless.optimizers.descent.gradient_descent import GradientDescent
from gradless.optimizers.gaussian.cmaes import CMAES
from gradless.optimizers.gaussian.one_plus_one import OnePlusOne
from gradless.playground import widgets
from gradless.playground.scene import Frame, Scene
from gradless.playground.widgets import Ladder, source
from gradless.plots.palette import GREY, SERIES
from gradless.problems.terrains import ellipsoid

DIMENSIONS = (2, 4, 8, 16, 32, 64)
MOST_EVALUATIONS = 30_000
TRUE_GRADIENT = "descent, true gradient"
METHODS: dict[str, Any] = {
    TRUE_GRADIENT: GradientDescent,
    "descent, finite differences": GradientDescent,
    "BFGS, finite differences": BFGS,
    "(1+1)-ES": OnePlusOne,
    "CMA-ES": CMAES,
}
# With fewer variables a line search can land on the answer at once, which says nothing of growth.
LEAST_FITTED = 8
_LEAST_POINTS = 3
_RUNS = 3
_GRADIENT_PRICE = 3
_MARKERS = ("circle", "square", "triangle", "diamond", "inverted_triangle")
# Work comes in slices this short, so that the slider and other tabs get their turn.
_SLICE_SECONDS = 0.015


class Dimension(Scene):
    title = "Dimension"
    rule = (
        f"Evaluations to cut ½Σcᵢxᵢ² to a millionth, with c from 1 to κ: the median of {_RUNS} "
        f"runs. Descent steps x ← x − α∇f. A true gradient counts as {_GRADIENT_PRICE} "
        "evaluations, and finite differences take d."
    )
    tips = (
        f"Slopes are fitted from d = {LEAST_FITTED}. At 1, twice the variables take twice the "
        "evaluations. The true gradient has the least slope.",
        "Raise κ to 1,000. BFGS and CMA-ES learn the shape, and outside the grey band they beat "
        "the other two methods that have no gradient.",
        f"A curve ends where a run needs over {MOST_EVALUATIONS:,} evaluations.",
    )

    def __init__(self) -> None:
        self._condition = Ladder("Condition number κ", [1, 3, 10, 30, 100, 1000, 10_000], 10)
        self.restart_on(self._condition.widget)
        self.controls = [self._condition.widget]
        axes = {"x_axis_type": "log", "x_range": (1.8, 72), "y_axis_type": "log"}
        axes["y_range"] = (3, 1.3 * MOST_EVALUATIONS)
        plot = widgets.chart("growth", "variables, d", "evaluations", 400, **axes)
        plot.add_layout(BoxAnnotation(right=0.9 * LEAST_FITTED, fill_color=GREY, fill_alpha=0.12))
        plot.xaxis.ticker = list(DIMENSIONS)
        plot.xaxis.major_label_overrides = {size: str(size) for size in DIMENSIONS}
        self._curves = {name: source(name=name) for name in METHODS}
        for i, (name, curve) in enumerate(self._curves.items()):
            plot.line(source=curve, legend_label=name, **widgets.series_style(i))
            plot.scatter(
                source=curve, legend_label=name, marker=_MARKERS[i], size=9, color=SERIES[i]
            )
        widgets.move_legend(plot, columns=3)
        self.figures = [plot]

    def frames(self) -> Iterator[Frame]:
        counts: dict[str, dict[int, list[float]]] = {name: {} for name in METHODS}
        given_up = dict.fromkeys(METHODS, math.inf)
        yield Frame({curve: widgets.xy([]) for curve in self._curves.values()}, "Running.")
        for seed in range(_RUNS):
            for size in DIMENSIONS:
                for name in (name for name in METHODS if size < given_up[name]):
                    needed = yield from _race(name, size, self._condition.value, seed)
                    counts[name].setdefault(size, []).append(needed)
                    if needed == math.inf and not seed:
                        given_up[name] = size
                curves = {self._curves[n]: widgets.xy(_medians(counts[n])) for n in METHODS}
                yield Frame(curves, f"Run {seed + 1} of {_RUNS}, d = {size}.")
        slopes = [f"{name}: {_slope(_medians(counts[name]))}" for name in METHODS]
        yield Frame(status=f"Slopes at κ = {self._condition.value:,} · " + " · ".join(slopes))


def _medians(counts: dict[int, list[float]]) -> list[tuple[int, float]]:
    medians = {size: float(np.median(runs)) for size, runs in counts.items()}
    return [(size, median) for size, median in medians.items() if median < math.inf]


def _slope(points: list[tuple[int, float]]) -> str:
    fitted = [point for point in points if point[0] >= LEAST_FITTED]
    if len(fitted) < _LEAST_POINTS:
        return "too few points"
    sizes, counts = np.log(fitted).T
    return f"{np.polyfit(sizes, counts, 1)[0]:z.1f}"


def _race(name: str, size: int, condition: float, seed: int) -> Generator[Frame, None, float]:
    """Return the evaluations that a run needs, or infinity. It yields now and then as it works."""
    start = np.random.default_rng(seed).normal(size=size)
    curvatures = 2 * ellipsoid(np.eye(size), condition)
    spent, target = 0, 1e-6 * ellipsoid(start, condition)

    def gradient(x: FloatArray) -> FloatArray:
        nonlocal spent
        spent += _GRADIENT_PRICE
        return curvatures * x

    options = {"gradient": gradient} if name == TRUE_GRADIENT else {}
    search = METHODS[name](start, 0.5, seed=seed, **options)
    rest_at = time.perf_counter() + _SLICE_SECONDS
    while spent < MOST_EVALUATIONS and search.stop_reason is None:
        costs = search.ask() ** 2 @ curvatures / 2
        spent += len(costs)
        if costs.min() <= target:
            return spent
        search.tell(costs)
        if time.perf_counter() > rest_at:
            yield Frame()
            rest_at = time.perf_counter() + _SLICE_SECONDS
    return math.inf
