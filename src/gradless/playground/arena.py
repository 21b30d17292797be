"""The arena: methods race over a terrain."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from bokeh.events import Tap
from bokeh.layouts import row
from bokeh.models import LinearColorMapper
from bokeh.palettes import interp_palette

from gradless.arrays import FloatArray
from gradless.core.search import Search
from gradless.core.space import Space
from gradless.optimizers.descent.gradient_descent import GradientDescent
from gradless.optimizers.gaussian.cem import CEM
from gradless.optimizers.gaussian.cmaes import CMAES
from gradless.optimizers.gaussian.mppi import MPPI
from gradless.optimizers.gaussian.random_search import RandomSearch
from gradless.optimizers.gaussian.sqrt_search import SqrtSearch
from gradless.optimizers.gaussian_search import GaussianSearch
from gradless.optimizers.portfolio.auto import portfolio
from gradless.optimizers.problem import Problem
from gradless.playground import widgets
from gradless.playground.scene import Frame, Scene
from gradless.playground.scoreboard import Scoreboard
from gradless.playground.terrain import Terrain
from gradless.playground.widgets import Ladder, round_numbers, source, whole_numbers, xy
from gradless.plots.palette import BLACK, BLUE, GREEN, ORANGE, PURPLE, RED
from gradless.problems import terrains

BUDGET = 1200
METHODS: dict[str, Any] = {
    "CMA-ES": CMAES,
    "CEM": CEM,
    "MPPI": MPPI,
    "random search": RandomSearch,
    "square-root search": SqrtSearch,
    "gradient descent": GradientDescent,
    "auto": None,
}
# Each with the point at which it is least.
_TERRAINS = {
    "Rastrigin": (terrains.rastrigin, (0.0, 0.0)),
    "Narrow valley": (terrains.valley, (1.5, 1.0)),
    "Obstacle": (terrains.obstacle, (2.4, 1.6)),
}
_START = (-3.6, -2.7)
# Methods that ask for a point or two at a time are shown this many evaluations a frame.
_LEAST_SHOWN = 12
_MOST_MAP_WIDTH = 470
_SHADES = interp_palette(("#ffffff", "#8a8f98"), 14)


class Arena(Scene):
    title = "Arena"
    rule = (
        "Draw xᵢ ~ N(m, C), then m ← Σ wᵢxᵢ. The weights w go to the best point (random search), "
        "an elite (CEM), ranks (CMA-ES) or exp(−f/λ) (MPPI). CEM, CMA-ES and square-root search "
        "also learn C."
    )
    tips: tuple[str, ...] = (
        "Click the map, where lighter is lower, to start there. Run all, and compare.",
        "Gradient descent sees only the slope. From most starts it misses Rastrigin's optimum.",
        "With up to 30 samples, CMA-ES's ellipse nearly always turns along the valley's floor.",
    )

    def __init__(self, own: Terrain | None = None) -> None:
        space = Space(_START, terrains.BOUNDS)
        self._terrains = {
            label: Terrain(function, f"terrains.{function.__name__}", space, True, lowest)
            for label, (function, lowest) in _TERRAINS.items()
        }
        self._imports = ["import gradless as gl"]
        if own is None:
            self._imports.append("from gradless.problems import terrains")
        else:
            self._terrains, space = {own.name: own}, own.space
            self.title = own.name
            self.tips = (
                self.tips[0],
                "The code below passes your settings to gl.minimize.",
                "The map is pink where the function fails, and the causes are listed under it.",
            )
        self._space, self._start, self._seed = space, space.start, 0
        self._terrain = widgets.menu("Terrain", self._terrains)
        self._method = widgets.menu("Method", METHODS)
        self._sigma = Ladder("First σ, % of the range", round_numbers(0.5, 50), 30)
        self._population = Ladder("Samples a generation", whole_numbers(5, 200), 30)
        self._temperature = Ladder(
            "MPPI's temperature", ["auto", *round_numbers(1e-4, 1e4)], "auto"
        )
        sliders = [each.widget for each in (self._sigma, self._population, self._temperature)]
        self._queue = [self._method.value]
        for widget in (self._terrain, self._method, *sliders):
            widget.on_change("value", lambda attr, old, new: self._run(self._method.value))
        buttons = [
            widgets.button("Run again", self._run_again),
            widgets.button("Run all", self._run_all),
        ]
        self.controls = [
            *([] if own else [self._terrain]),
            self._method,
            *sliders,
            row(buttons, sizing_mode="stretch_width"),
            self.pause_button(),
        ]
        self._scoreboard = Scoreboard(METHODS, BUDGET)
        lowest = "optimum" if own is None else "lowest cell"
        self.figures = [self._map_chart(lowest), widgets.stack(*self._scoreboard.figures)]

    def _map_chart(self, lowest: str) -> Any:
        across, up = zip(self._space.low, self._space.high, strict=True)
        plot = widgets.chart("map", "x[0]", "x[1]", 390, x_range=across, y_range=up)
        widgets.keep_shape(plot, 1.0)
        plot.max_width = _MOST_MAP_WIDTH
        plot.grid.visible = False
        self._ground = source("image", "x", "y", "dw", "dh", name="ground")
        self._samples, self._ellipse = source(), source(name="ellipse")
        self._trail = source(name="trail")
        self._start_mark, self._lowest_mark = source(name="start"), source(name="lowest")
        shades = LinearColorMapper(palette=_SHADES, low=0, high=1, nan_color=PURPLE)
        plot.image(source=self._ground, color_mapper=shades)
        plot.scatter(source=self._samples, size=6, color=BLUE, alpha=0.7, legend_label="samples")
        plot.line(source=self._trail, color=BLACK, line_width=1.5, legend_label="trail")
        plot.line(source=self._ellipse, color=ORANGE, line_width=3, legend_label="2σ ellipse")
        for mark, label, marker, color in (
            (self._start_mark, "start", "diamond", RED),
            (self._lowest_mark, lowest, "star", GREEN),
        ):
            plot.scatter(source=mark, legend_label=label, marker=marker, size=15, color=color)
        widgets.move_legend(plot, columns=3)
        plot.on_event(Tap, lambda event: self.start_from(widgets.place(plot, event)))
        return plot

    def _run(self, *methods: str) -> None:
        self._queue = list(methods)
        self.restart()

    def _run_again(self) -> None:
        self._seed += 1
        self.set_paused(False)
        self._run(self._method.value)

    def _run_all(self) -> None:
        self.set_paused(False)
        self._run(*METHODS)

    def start_from(self, point: Any) -> None:
        """Start at `point`, rounded to about a pixel so that the code stays short."""
        low, high = self._space.low, self._space.high
        digits = 2 - np.floor(np.log10(high - low))
        rounded = [round(float(x), int(n)) for x, n in zip(point, digits, strict=True)]
        self._start = np.clip(rounded, low, high)
        self._run(self._method.value)

    def frames(self) -> Iterator[Frame]:
        terrain = self._terrains[self._terrain.value]
        self._scoreboard.keep({name: self._call(name, terrain) for name in METHODS})
        cleared = {each: xy([]) for each in (self._samples, self._trail, self._ellipse)}
        cleared |= self._scoreboard.changes() | {self._start_mark: xy(self._start)}
        for image in terrain.maps():
            ground = {self._ground: image, self._lowest_mark: xy(terrain.lowest or [])}
            yield Frame(cleared | ground, "Drawing the map.", None, terrain.failures, interim=True)
        for name in self._queue:
            yield from self._race(name, terrain)

    def _race(self, name: str, terrain: Terrain) -> Iterator[Frame]:
        search, call = self._search(name, terrain), self._call(name, terrain)
        imports = ["import functools"] * bool(self._options(name)) + self._imports
        code = f"{'; '.join(imports)}\n{call}"
        trail, values, over = [self._start], np.empty(0), False
        while not over:
            shown = np.empty((0, 2))
            while len(shown) < _LEAST_SHOWN and not over:
                ellipse = _ellipse(search)
                points = search.ask()
                costs = terrain.evaluate(points[: BUDGET - len(values)])
                if len(costs) == len(points):
                    search.tell(costs)
                shown, values = np.vstack([shown, points[: len(costs)]]), np.append(values, costs)
                trail.append(search.recommendation)
                over = len(values) == BUDGET or search.stop_reason is not None
            self._scoreboard.record(name, call, values, over)
            changes = {self._samples: xy(shown), self._trail: xy(trail), self._ellipse: xy(ellipse)}
            state = (search.stop_reason or "budget spent") if over else "running"
            status = f"{_status(name, state, values)}\n{self._scoreboard.ranking()}"
            yield Frame(changes | self._scoreboard.changes(), status, code, terrain.failures)

    def _options(self, name: str) -> dict[str, Any]:
        """Return the settings that only some methods have."""
        if METHODS[name] in (None, GradientDescent):
            return {}
        heat = {"temperature": self._temperature.value} if METHODS[name] is MPPI else {}
        return {"population": self._population.value} | heat

    def _bounds_and_sigma(self) -> tuple[list[tuple[float, float]], list[float]]:
        low, high = self._space.low, self._space.high
        sigma = [float(f"{span * self._sigma.value / 100:.3g}") for span in high - low]
        return list(zip(low.tolist(), high.tolist(), strict=True)), sigma

    def _search(self, name: str, terrain: Terrain) -> Search:
        method, (bounds, sigma) = METHODS[name], self._bounds_and_sigma()
        if method is None:
            space = Space(self._start, bounds, sigma=sigma)
            return portfolio(Problem(space, space.start, self._seed, BUDGET, noisy=terrain.noisy))
        return method(self._start, sigma, bounds=bounds, seed=self._seed, **self._options(name))

    def _call(self, name: str, terrain: Terrain) -> str:
        """Return the call of `minimize` that has every setting of this method's run."""
        method, (bounds, sigma) = METHODS[name], self._bounds_and_sigma()
        called = '"auto"' if method is None else f"gl.{method.__name__}"
        if options := self._options(name):
            bound = ", ".join(f"{key}={value!r}" for key, value in options.items())
            called = f"functools.partial({called}, {bound})"
        return (
            f"gl.minimize({terrain.name}, {self._start.tolist()}, bounds={bounds}, sigma={sigma}, "
            f"method={called}, budget={BUDGET}, seed={self._seed})"
        )


def _ellipse(search: Search) -> FloatArray:
    """Return the outline at two standard deviations of what `search` will draw from next."""
    if not isinstance(search, GaussianSearch):
        return np.empty((0, 2))
    angles = np.linspace(0, 2 * np.pi, 121)
    # Samples are mirrored at the bounds, so the covariance alone could lean the wrong way.
    return search.gaussian.place(2 * np.column_stack([np.cos(angles), np.sin(angles)]))


def _status(name: str, state: str, values: FloatArray) -> str:
    failures = np.count_nonzero(np.isnan(values))
    failed = f", of which {failures:,} failed" if failures else ""
    best = np.fmin.reduce(values, initial=np.nan)
    return f"{name}: {state} · best {best:.6g} · {len(values):,} evaluations{failed}"
