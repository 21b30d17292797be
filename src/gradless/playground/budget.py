"""OCBA: a budget of replications shared out by need, beside equal shares."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from bokeh.layouts import row

from gradless.playground import widgets
from gradless.playground.scene import Frame, Scene
from gradless.playground.widgets import Ladder, round_numbers, source, whole_numbers, xy
from gradless.plots.palette import BLACK, SERIES
from gradless.selection.selector import Selector

RULES = {"OCBA": "ocba", "equal": "equal"}
_FIRST_STAGE = 10
_ROUNDS = 60
_BAR_WIDTH = 0.36
# Of the first hundred seeds, this gives the run that is nearest to the median one.
_TYPICAL_SEED = 72


class Budget(Scene):
    title = "OCBA"
    rule = (
        "With δᵢ the gap to the best mean, design i gets replications Nᵢ ∝ (σᵢ/δᵢ)², and the "
        "best gets σ√(ΣNᵢ²/σᵢ²). Here design i has true mean i, and the least wins."
    )
    tips = (
        "Optimal computing budget allocation (OCBA) favours the designs that look close to the "
        "best. Equal shares spend as much on those that are plainly bad.",
        "At the opening settings OCBA ends the surer in most runs. Run again to see the luck.",
        "With 30 designs, equal shares give the best three only a tenth. Compare OCBA's bars.",
    )

    def __init__(self) -> None:
        self._seed = _TYPICAL_SEED
        self._designs = Ladder("Designs", whole_numbers(3, 30), 10)
        self._noise = Ladder("Noise σ", round_numbers(1, 30, 6.0), 6)
        self._budget = Ladder("Budget", whole_numbers(500, 20_000), 1000)
        sliders = [each.widget for each in (self._designs, self._noise, self._budget)]
        self.restart_on(*sliders)
        buttons = [self.pause_button(), widgets.button("Run again", self._run_again)]
        self.controls = [*sliders, row(buttons, sizing_mode="stretch_width")]
        self._tallies = {n: source("x", "count", "mean", "low", "high", name=n) for n in RULES}
        self._chances = {name: source() for name in RULES}
        self._truth = source()
        self.figures = self._charts()

    def _charts(self) -> list[Any]:
        counts = widgets.chart("counts", "design", "replications", 160)
        means = widgets.chart("means", "design", "mean, with 95% interval", 160)
        label = "estimated chance that the choice is right"
        chances = widgets.chart("chances", "replications", label, 420, y_range=(0, 1.02))
        means.scatter(source=self._truth, marker="dash", size=22, color=BLACK, legend_label="truth")
        for index, (name, tally) in enumerate(self._tallies.items()):
            look = {"source": tally, "color": SERIES[index]}
            counts.vbar(x="x", top="count", width=_BAR_WIDTH, legend_label=name, **look)
            means.segment("x", "low", "x", "high", line_width=2, **look)
            means.scatter(
                "x", "mean", marker=("circle", "square")[index], size=6, legend_label=name, **look
            )
            chances.line(
                source=self._chances[name], legend_label=name, **widgets.series_style(index)
            )
        means.x_range = counts.x_range
        for plot in (counts, means):
            plot.xaxis.ticker.update(min_interval=1, num_minor_ticks=0, desired_num_ticks=10)
        for plot in (counts, means, chances):
            widgets.move_legend(plot)
        chances.styles["flex"] = "0.7"
        return [widgets.stack(counts, means), chances]

    def _run_again(self) -> None:
        self._seed += 1
        self.set_paused(False)
        self.restart()

    def frames(self) -> Iterator[Frame]:
        size, noise, budget = self._designs.value, self._noise.value, self._budget.value
        options = {"budget": budget, "first_stage": _FIRST_STAGE, "step": budget // _ROUNDS}
        searches = {name: Selector(size, method=rule, **options) for name, rule in RULES.items()}
        chances: dict[str, list[tuple[int, float]]] = {name: [] for name in RULES}
        rng, designs = np.random.default_rng(self._seed), np.arange(size)
        while going := [each for each in searches.values() if each.stop_reason is None]:
            for search in going:
                search.tell(rng.normal(search.ask(), noise))
            changes: dict[Any, dict[str, Any]] = {self._truth: {"x": designs, "y": designs}}
            parts = [f"{max(each.spent for each in going):,} of {budget:,} replications each"]
            for side, (name, search) in zip((-0.5, 0.5), searches.items(), strict=True):
                # `pcs` also allows for rare events, which this normal noise is known not to have.
                chance = search.standing.chance()
                chances[name].append((search.spent, chance))
                means, reach = search.means, 1.96 * search.stderr
                changes[self._chances[name]] = xy(chances[name])
                changes[self._tallies[name]] = {
                    "x": designs + side * _BAR_WIDTH,
                    "count": search.counts,
                    "mean": means,
                    "low": means - reach,
                    "high": means + reach,
                }
                parts.append(f"{name} picks {search.recommendation}, {chance:.1%} sure")
            yield Frame(changes, " · ".join(parts))
