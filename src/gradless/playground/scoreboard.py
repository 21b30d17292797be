"""The arena's chart: each method's best value so far, for runs that can be compared."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.playground import widgets

# A log axis cannot reach 0, so all curves share a floor at this fraction of the highest value.
_LOG_AXIS_DEPTH = 1e-20
# Values within this factor of each other read better on a linear axis.
_LEAST_LOG_RATIO = 100


@dataclass(frozen=True)
class _Run:
    """`call` has all the settings. The best value is `bests[i]` from `counts[i]` evaluations on."""

    call: str
    counts: FloatArray
    bests: FloatArray
    is_over: bool


class Scoreboard:
    """Has a log chart and a linear one, and shows the one that suits the values."""

    def __init__(self, methods: Iterable[str], budget: int) -> None:
        self._budget = budget
        self._runs: dict[str, _Run] = {}
        self._curves = {name: widgets.source(name=name) for name in methods}
        self.figures = [self._chart("log"), self._chart("linear")]

    def _chart(self, scale: str) -> Any:
        options = {"x_range": (0, self._budget), "y_axis_type": scale, "visible": scale == "linear"}
        plot = widgets.chart(scale, "evaluations", "best value so far", 340, **options)
        for index, (name, curve) in enumerate(self._curves.items()):
            plot.line(source=curve, legend_label=name, **widgets.series_style(index))
        widgets.move_legend(plot, columns=2)
        return plot

    def keep(self, calls: dict[str, str]) -> None:
        """Forget the runs that were cut short, or whose settings are no longer these."""
        runs = self._runs.items()
        self._runs = {name: run for name, run in runs if run.is_over and run.call == calls[name]}

    def record(self, name: str, call: str, values: FloatArray, is_over: bool) -> None:
        """Take all the values of a run so far, with NaN for a failure."""
        # A search that has stopped keeps its best to the end of the race.
        rest = np.full(self._budget - len(values) if is_over else 0, np.nan)
        bests = np.fmin.accumulate(np.append(values, rest))
        # Only the corners are kept, as every curve is sent with every frame.
        corners = (bests != np.roll(bests, 1)) | (bests != np.roll(bests, -1))
        corners[[0, -1]] = True
        rows = np.flatnonzero(corners & ~np.isnan(bests))
        self._runs[name] = _Run(call, (rows + 1).astype(float), bests[rows], is_over)

    def changes(self) -> dict[Any, dict[str, Any]]:
        values = np.concatenate([[], *(run.bests for run in self._runs.values())])
        low, high = (values.min(), values.max()) if len(values) else (1.0, 1.0)
        is_log = bool(low >= 0 and high > _LEAST_LOG_RATIO * low)
        floor = _LOG_AXIS_DEPTH * high if is_log else -np.inf
        changes: dict[Any, dict[str, Any]] = {c: widgets.xy([]) for c in self._curves.values()}
        for name, run in self._runs.items():
            changes[self._curves[name]] = {"x": run.counts, "y": np.maximum(run.bests, floor)}
        log, linear = self.figures
        return changes | {log: {"visible": is_log}, linear: {"visible": not is_log}}

    def ranking(self) -> str:
        """Return the finished runs from best to worst, once there are two."""
        done = [(name, run) for name, run in self._runs.items() if run.is_over and len(run.bests)]
        bests = {name: run.bests[-1] for name, run in done}
        if len(bests) < 2:
            return ""
        order = sorted(bests, key=bests.__getitem__)
        return "Best first: " + " · ".join(f"{name} {bests[name]:.6g}" for name in order)
