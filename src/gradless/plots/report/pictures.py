"""The plots of a report, each for the section that it supports."""

import base64
import functools
import io
import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from gradless.api.load import LoggedRun, LoggedSelection
from gradless.arrays import FloatArray
from gradless.core.fit import Fit
from gradless.core.front import Front
from gradless.core.importance import Importance
from gradless.core.notebook import as_text
from gradless.core.result import Result
from gradless.plots import fit, front, importance, search, selection, workers
from gradless.plots.report.subject import has_answer, has_values
from gradless.plots.report.timing import time_unit

# The browser sets the text, as it has fonts for every script.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "gradless"}
# In inches. Two pictures of this width fit a window of 1,024 pixels side by side.
_HALF_WIDTH, _HEIGHT = 5.0, 3.6
# An axis of time is at least this many of its units long.
_LEAST_TICKS = 3
# The section, the caption and the figure.
Drawn = Iterator[tuple[str, str, Figure]]


class Picture(NamedTuple):
    section: str
    caption: str
    data: str


def pictures(run: LoggedRun, shares: dict[str, Importance]) -> list[Picture]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return [
            Picture(section, as_text(caption), _encoded(figure))
            for section, caption, figure in figures(run, shares)
        ]


def figures(run: LoggedRun, shares: dict[str, Importance]) -> Drawn:
    result = run.result
    for name, found in shares.items():
        if found.reliable:
            draw = functools.partial(importance.plot, found, style={})
            yield (
                "matters",
                f"Each variable's share in the {name}",
                _drawn(draw, importance.height(found)),
            )
    if isinstance(result, LoggedSelection):
        yield from _design_figures(result) if has_values(run) else ()
    elif isinstance(result, Front):
        yield from _front_figures(result) if has_answer(run) else ()
    elif len(result.history):
        yield from _fit_figures(result) if isinstance(result, Fit) else ()
        yield from _search_figures(result, "matters" if has_values(run) else "failed")
    yield from _worker_figures(result.history.spans)


def _front_figures(result: Front) -> Drawn:
    width = _HALF_WIDTH * (1.5 if len(result.objectives) == 2 else 2)
    yield "answer", "The front", _drawn(lambda ax: result.plot(ax=ax), 1.25 * _HEIGHT, width)
    if len(result.objectives) > 2:
        for pair in itertools.combinations(result.objectives, 2):
            draw = functools.partial(front.plot, result, objectives=pair, style={})
            yield "answer", " against ".join(pair[::-1]), _drawn(draw)


def _search_figures(result: Result, section: str) -> Drawn:
    if not np.isnan(result.history.best[-1]):
        caption = "The luckiest single result so far" if result.stderr else "Best so far"
        yield "trust", caption, _drawn(lambda ax: search.plot_best(result, ax, {}))
    if len(search.known_step_sizes(result)) > 1:
        caption = "The size of the search's steps"
        yield "trust", caption, _drawn(lambda ax: search.plot_step_size(result, ax, {}))
    space, columns = result.history.space, search.chosen_columns(result, None)
    count, free = len(columns), np.count_nonzero(space.low < space.high)
    figure = Figure(search.grid_size(count), layout="constrained")
    search.fill_figure(figure, result, columns, {})
    some = "Each variable" if count == free else f"The first {count} of {free:,} variables"
    yield section, f"{some} against the objective", figure


def _fit_figures(result: Fit) -> Drawn:
    if result.residuals is not None:
        draw = functools.partial(fit.plot_residuals, result, style={})
        yield "trust", "Residuals", _drawn(draw, width=2 * _HALF_WIDTH)
    if not np.isnan(result.correlation).all():
        count, whole = len(fit.correlated_columns(result, None)), len(result.covariance)
        figure = Figure(fit.correlation_size(count), layout="constrained")
        fit.plot_correlation(result, figure.add_subplot(), None, {})
        some = "the parameters" if count == whole else f"the first {count} of {whole:,} parameters"
        yield "matters", f"Correlation of {some}", figure


def _design_figures(result: LoggedSelection) -> Drawn:
    kinds = [("answer", "The designs compared", "means")]
    kinds += [("trust", "The constraint that decides the choice", "limits")] * bool(
        result.constraints
    )
    kinds += [("trust", "Where the budget went", "budget")]
    for section, caption, kind in kinds:
        draw = functools.partial(selection.plot, result, kind)
        yield section, caption, _drawn(draw, selection.height(result), 1.6 * _HALF_WIDTH)


def _worker_figures(spans: FloatArray | None) -> Drawn:
    if spans is not None and len(spans) and spans[:, 0].max() > 0:
        size, unit = time_unit(spans[:, 1:].sum(axis=1).max() / _LEAST_TICKS)
        draw = functools.partial(workers.plot_spans, spans / [1, size, size], unit)
        yield "run", "When each worker was busy", _drawn(draw, width=2 * _HALF_WIDTH)


def _drawn(draw: Callable[..., Any], height: float = _HEIGHT, width: float = _HALF_WIDTH) -> Figure:
    figure = Figure((width, height), layout="constrained")
    draw(ax=figure.add_subplot())
    return figure


def _encoded(figure: Figure) -> str:
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg", dpi=110, metadata={"Date": None, "Creator": None})
    return base64.b64encode(drawing.getvalue()).decode()
