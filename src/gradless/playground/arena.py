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
from gradless.playground.terrain import Terrain
from gradless.playground.widgets import Ladder, round_numbers, source, whole_numbers, xy
from gradless.plots.palette import BLACK, BLUE, ORANGE, PURPLE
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
_TERRAINS = {
    "Rastrigin": terrains.rastrigin,
    "Narrow valley": terrains.valley,
    "Obstacle": terrains.obstacle,
}
_START = (-3.6, -2.7)
# Methods that ask for a point or two at a time are shown this many evaluations a frame.
_LEAST_SHOWN = 12
# A curve is drawn down to this fraction of its start.
_LOG_AXIS_DEPTH = 1e-8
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
        "Gradient descent stalls in one of Rastrigin's dips, and crawls along the valley.",
        "In the valley, watch CMA-ES's ellipse line up with the floor.",
    )

    def __init__(self, own: Terrain | None = None) -> None:
        space = Space(_START, terrains.BOUNDS)
        self._terrains = {
            label: Terrain(function, f"terrains.{function.__name__}", space, batch=True)
            for label, function in _TERRAINS.items()
        }
        if own is not None:
            self._terrains, space = {own.name: own}, own.space
            self.title = own.name
            self.tips = (self.tips[0], "The line below runs the settings that you reach.")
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
        self._bests: dict[str, FloatArray] = {}
        self._terrain.on_change("value", lambda attr, old, new: self._start_from(self._start))
        for widget in (self._method, *sliders):
            widget.on_change("value", lambda attr, old, new: self._run(self._method.value))
        buttons = [
            widgets.button("Run again", lambda: self._run(self._method.value, reseed=True)),
            widgets.button("Run all", lambda: self._run(*METHODS)),
        ]
        self.controls = [
            *([] if own else [self._terrain]),
            self._method,
            *sliders,
            row(buttons, sizing_mode="stretch_width"),
            self.pause_button(),
        ]
        self._curves = {name: source(name=name) for name in METHODS}
        self._scales = {scale: self._race_chart(scale) for scale in ("log", "linear")}
        self.figures = [self._map_chart(), *self._scales.values()]

    def _map_chart(self) -> Any:
        across, up = zip(self._space.low, self._space.high, strict=True)
        plot = widgets.chart("map", "x[0]", "x[1]", (390, 390), x_range=across, y_range=up)
        plot.grid.visible = False
        self._ground = source("image", "x", "y", "dw", "dh", name="ground")
        self._samples, self._ellipse = source(), source(name="ellipse")
        self._trail = source(name="trail")
        shades = LinearColorMapper(palette=_SHADES, low=0, high=1, nan_color=PURPLE)
        plot.image(source=self._ground, color_mapper=shades)
        plot.scatter(source=self._samples, size=6, color=BLUE, alpha=0.7, legend_label="samples")
        plot.line(source=self._trail, color=BLACK, line_width=1.5, legend_label="mean's trail")
        plot.line(source=self._ellipse, color=ORANGE, line_width=3, legend_label="2σ ellipse")
        widgets.move_legend(plot)
        plot.on_event(Tap, lambda event: self._start_from(widgets.place(plot, event)))
        return plot

    def _race_chart(self, scale: str) -> Any:
        options = {"x_range": (0, BUDGET), "y_axis_type": scale, "visible": scale == "log"}
        plot = widgets.chart(scale, "evaluations", "best value so far", (310, 410), **options)
        for index, (name, curve) in enumerate(self._curves.items()):
            plot.line(source=curve, legend_label=name, **widgets.series_style(index))
        widgets.move_legend(plot, "right")
        return plot

    def _run(self, *methods: str, reseed: bool = False) -> None:
        self._queue = list(methods)
        self._seed += reseed
        self.restart()

    def _start_from(self, point: FloatArray) -> None:
        low, high = self._space.low, self._space.high
        digits = 2 - np.floor(np.log10(high - low)).astype(int)
        self._start = np.clip([round(x, n) for x, n in zip(point, digits, strict=True)], low, high)
        self._bests = {}
        self._run(self._method.value)

    def frames(self) -> Iterator[Frame]:
        terrain = self._terrains[self._terrain.value]
        unrun = {curve: xy([]) for name, curve in self._curves.items() if name not in self._bests}
        for image in terrain.maps():
            yield Frame({self._ground: image} | unrun, "Drawing the map.")
        for name in self._queue:
            yield from self._race(name, terrain)

    def _race(self, name: str, terrain: Terrain) -> Iterator[Frame]:
        search, code = self._search(name, terrain)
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
            # A search that has stopped keeps its best to the end of the race.
            rest = np.full(BUDGET - len(values) if over else 0, np.nan)
            self._bests[name] = np.fmin.accumulate(np.append(values, rest))
            changes = {self._samples: xy(shown), self._trail: xy(trail), self._ellipse: xy(ellipse)}
            state = (search.stop_reason or "budget spent") if over else "running"
            yield Frame(changes | self._curve_changes(name), _status(name, state, values), code)

    def _curve_changes(self, name: str) -> dict[Any, dict[str, Any]]:
        best = self._bests[name]
        negative = any((each < 0).any() for each in self._bests.values())
        if not negative:
            floor = _LOG_AXIS_DEPTH * np.fmax.reduce(best)
            best = np.maximum(best[: 1 + np.count_nonzero(~(best < floor))], floor)
        return {
            self._curves[name]: {"x": np.arange(1.0, len(best) + 1), "y": best},
            self._scales["log"]: {"visible": not negative},
            self._scales["linear"]: {"visible": negative},
        }

    def _search(self, name: str, terrain: Terrain) -> tuple[Search, str]:
        """Return the search, and the call of `minimize` with its settings."""
        method, low, high = METHODS[name], self._space.low, self._space.high
        bounds = list(zip(low.tolist(), high.tolist(), strict=True))
        sigma = [float(f"{span * self._sigma.value / 100:.3g}") for span in high - low]
        search: Search
        if method is None:
            space = Space(self._start, bounds, sigma=sigma)
            problem = Problem(space, space.start, self._seed, BUDGET, noisy=terrain.noisy)
            search, called = portfolio(problem), '"auto"'
        else:
            options = {} if method is GradientDescent else {"population": self._population.value}
            if method is MPPI:
                options["temperature"] = self._temperature.value
            search = method(self._start, sigma, bounds=bounds, seed=self._seed, **options)
            called = f"gl.{method.__name__}"
            if options:
                bound = ", ".join(f"{key}={value!r}" for key, value in options.items())
                called = f"functools.partial({called}, {bound})"
        return search, (
            f"gl.minimize({terrain.name}, {self._start.tolist()}, bounds={bounds}, sigma={sigma}, "
            f"method={called}, budget={BUDGET})"
        )


def _ellipse(search: Search) -> FloatArray:
    """Return the outline at two standard deviations of what `search` will draw from next."""
    if not isinstance(search, GaussianSearch):
        return np.empty((0, 2))
    variances, axes = np.linalg.eigh(search.gaussian.covariance)
    angles = np.linspace(0, 2 * np.pi, 61)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return search.gaussian.centre + 2 * (circle * np.sqrt(np.abs(variances))) @ axes.T


def _status(name: str, state: str, values: FloatArray) -> str:
    failures = np.count_nonzero(np.isnan(values))
    failed = f", of which {failures:,} failed (pink on the map)" if failures else ""
    best = np.fmin.reduce(values, initial=np.nan)
    return f"{name}: {state} · best {best:.4g} · {len(values):,} evaluations{failed}"
