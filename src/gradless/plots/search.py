"""Plots of a search for the best point."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.core.checks import one_of
from gradless.core.result import Result
from gradless.core.variables import Choice, Integer, Real
from gradless.plots import axes
from gradless.plots.axes import AnyAxes, axes_or_new, count_along, drawable, evenly
from gradless.plots.labels import distinct_labels, label
from gradless.plots.palette import BLACK, DASHES, GREY, RED, SERIES

KINDS = ("best", "variables", "step_size")
MOST_PANELS = 24
_MOST_STEPS = 2000
_MOST_OPTION_LABELS = 12
# A scatter keeps one point in each cell of this grid, which is about one a marker.
_CELLS = (160, 110)
_RUN = "gradless-run"


def plot(
    result: Result, kind: str, ax: Any, variables: Sequence[str] | None, style: dict[str, Any]
) -> Any:
    """See `Result.plot`."""
    if one_of("kind", kind, KINDS) == "variables":
        return plot_variables(result, ax, variables, style)
    if variables is not None:
        raise ValueError(f"variables goes with kind = 'variables', not kind = {kind!r}.")
    return (plot_best if kind == "best" else plot_step_size)(result, ax, style)


def plot_best(result: Result, ax: AnyAxes | None, style: dict[str, Any]) -> AnyAxes:
    ax, best = axes_or_new(ax), drawable(result.history.best)
    known = np.flatnonzero(~np.isnan(best))
    corners = known[np.diff(best[known], prepend=np.nan) != 0]
    if len(corners) > _MOST_STEPS:
        # Even in both directions, so that neither a steep fall nor a lone late step is lost.
        across = np.searchsorted(corners, np.linspace(0, corners[-1], _MOST_STEPS // 2))
        corners = corners[np.union1d(across, evenly(len(corners), _MOST_STEPS // 2))]
    corners = np.append(corners, known[-1:])
    line = _add_run(ax, corners + 1, best[corners], {"drawstyle": "steps-post"} | style)
    noisy = result.stderr != 0 and math.isfinite(result.fun)
    if noisy:
        # The best single value is flattered by luck, so the fair estimate stands beside it.
        note = None if ax.containers else "answer's mean ± 2 stderr"
        reach = 2 * np.nan_to_num(result.stderr)
        ax.errorbar(len(best), result.fun, reach, fmt="o", color=line.get_color(), label=note)
    ax.set_ylabel("best single value so far" if noisy else "best value so far")
    axes.scale_values(ax, _heights(ax), result.history.maximize)
    return _finish_runs(ax, "No feasible value yet")


def plot_step_size(result: Result, ax: AnyAxes | None, style: dict[str, Any]) -> AnyAxes:
    ax = axes_or_new(ax)
    counts, sizes = known_step_sizes(result).T
    _add_run(ax, counts, sizes, style)
    ax.set_ylabel("step size, as a multiple of the first")
    axes.decades_along(ax, "y", _heights(ax))
    return _finish_runs(ax, "No step size was recorded")


def known_step_sizes(result: Result) -> FloatArray:
    pairs = drawable(result.history.step_sizes)
    return pairs[pairs[:, 1] > 0]


def _add_run(ax: AnyAxes, x: Any, y: FloatArray, style: dict[str, Any]) -> Any:
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    turn = sum(line.get_gid() == _RUN for line in ax.lines) % len(SERIES)
    look: dict[str, Any] = {"color": SERIES[turn], "linestyle": (0, DASHES[turn]), "gid": _RUN}
    return ax.plot(x, y, **look | normalize_kwargs(style, Line2D))[0]


def _heights(ax: AnyAxes) -> FloatArray:
    return np.concatenate([np.asarray(each.get_ydata(), float) for each in ax.lines])


def _finish_runs(ax: AnyAxes, if_empty: str) -> AnyAxes:
    ax.set_xlabel("evaluations")
    count_along(ax.xaxis)
    ax.grid(alpha=0.3)
    if not any(np.size(line.get_xdata()) for line in ax.lines):
        ax.set_title(if_empty)
    axes.add_legend(ax)
    return ax


def plot_variables(
    result: Result, ax: Any, variables: Sequence[str] | None, style: dict[str, Any]
) -> Any:
    columns = chosen_columns(result, variables)
    if ax is None:
        figure = axes.new_figure(figsize=grid_size(len(columns)))
        return fill_figure(figure, result, columns, style)
    if len(panels := np.ravel(ax)) < len(columns):
        raise ValueError(
            f"ax holds {len(panels)} axes for {len(columns)} variables. Give one each, or choose "
            "some with variables=[...]."
        )
    for panel, column in zip(panels, columns, strict=False):
        _plot_variable(result, panel, column, style)
    return ax


def chosen_columns(result: Result, variables: Sequence[str] | None) -> list[int]:
    space = result.history.space
    if variables is None:
        return np.flatnonzero(space.low < space.high)[:MOST_PANELS].tolist()
    names, wanted = space.names, [variables] if isinstance(variables, str) else variables
    if not len(wanted):
        raise ValueError("variables is empty. Name at least one, or leave it out.")
    return [names.index(one_of("variables", name, names)) for name in wanted]


def grid_size(panels: int) -> tuple[float, float]:
    rows, across = _grid(panels)
    return max(6.4, 1 + 3.2 * across), 0.6 + 2.9 * rows


def _grid(panels: int) -> tuple[int, int]:
    across = 2 if panels == 4 else min(panels, 3)
    return math.ceil(panels / across), across


def fill_figure(figure: Any, result: Result, columns: list[int], style: dict[str, Any]) -> Any:
    """Draw a panel for each column, and one key for them all. Return the array of panels."""
    rows, across = _grid(len(columns))
    panels = [figure.add_subplot(rows, across, place + 1) for place in range(len(columns))]
    for panel, column in zip(panels, columns, strict=True):
        dots = _plot_variable(result, panel, column, style)
    for place, panel in enumerate(panels):
        # All have the same values, whose labels can take much of a panel's width.
        if place % across:
            panel.set_ylabel("")
            panel.tick_params(labelleft=False)
    bar = figure.colorbar(dots, ax=panels[:across], label="evaluation", pad=0.02)
    count_along(bar.ax.yaxis)
    handles, names = panels[0].get_legend_handles_labels()
    if handles:
        figure.legend(handles, names, loc="outside upper left", ncols=3, frameon=False)
    return np.array(panels)


def _plot_variable(result: Result, ax: AnyAxes, column: int, style: dict[str, Any]) -> Any:
    history = result.history
    name, count = history.space.names[column], len(history.x)
    x, y = drawable(history.x[:, column]), drawable(history.fun[:count])
    failed = np.isnan(y)
    infeasible = ~failed & ~history.feasible[:count]
    _scale_variable(ax, name, (history.space.variables or {}).get(name), x)
    axes.scale_values(ax, y, history.maximize)
    cells = grid_cells(ax, x, y)
    look: dict[str, Any] = {"s": 9, "linewidths": 0, "rasterized": True}
    if (shown := last_in_each(cells, infeasible)).size:
        ax.scatter(x[shown], y[shown], color=GREY, marker="s", label="infeasible", **look)
    shown = last_in_each(cells, ~failed & ~infeasible)
    colours: dict[str, Any] = {"c": shown + 1, "vmin": 0, "vmax": max(count, 1), "cmap": "viridis"}
    dots = ax.scatter(x[shown], y[shown], **look | ({} if "color" in style else colours) | style)
    if (shown := last_in_each(cells // _CELLS[1], failed)).size:
        # A failure has no value, so it is drawn above the frame.
        edge: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        ax.plot(x[shown], np.full(len(shown), 1.04), "x", color=RED, ms=5, label="failed", **edge)
    if math.isfinite(result.fun):
        answer = drawable(np.array([_answer_along(result, column), result.fun]))
        ax.plot(*answer, "*", ms=13, color="white", mec=BLACK, label="answer")
    ax.set_ylabel("value")
    if failed.all():
        ax.set_yticks([])
    return dots


def _answer_along(result: Result, column: int) -> float:
    space = result.history.space
    if space.variables is None:
        return result.x[column]
    name = space.names[column]
    if isinstance(variable := space.variables[name], Choice):
        # Options may be arrays, which `index` cannot compare.
        same = (np.array_equal(option, result.x[name]) for option in variable.options)
        return next((place for place, found in enumerate(same) if found), np.nan)
    return result.x[name]


def _scale_variable(ax: AnyAxes, name: str, variable: object, values: FloatArray) -> None:
    ax.set_xlabel(label(name, 28, lines=3))
    if isinstance(variable, Real) and variable.log:
        axes.decades_along(ax, "x", values)
    elif isinstance(variable, Integer):
        count_along(ax.xaxis)
    elif isinstance(variable, Choice):
        places = evenly(len(variable.options), _MOST_OPTION_LABELS)
        names = distinct_labels([variable.options[place] for place in places], 16)
        slant: dict[str, Any] = (
            {"rotation": 90, "size": "small"}
            if (max(map(len, names)) + 2) * len(names) > 28
            else {}
        )
        ax.set_xticks(places, names, **slant)
        ax.set_xlim(-0.5, len(variable.options) - 0.5)
    else:
        axes.values_along(ax.xaxis)


def grid_cells(ax: AnyAxes, x: FloatArray, y: FloatArray) -> IntArray:
    """Return the cell that each point is drawn in."""
    return _cells(ax.xaxis, x, _CELLS[0]) * _CELLS[1] + _cells(ax.yaxis, y, _CELLS[1])


def _cells(axis: Any, values: FloatArray, count: int) -> IntArray:
    """Return which of `count` equal stretches of the axis each value is drawn in."""
    places = axis.get_transform().transform(values)
    low, high = np.fmin.reduce(places, initial=np.inf), np.fmax.reduce(places, initial=-np.inf)
    if not low < high:
        return np.zeros(len(values), np.int64)
    return np.rint(np.fmax((places - low) / (high - low), 0) * (count - 1)).astype(np.int64)


def last_in_each(cells: IntArray, wanted: BoolArray) -> IntArray:
    """Return the index of the last wanted point in each cell, as that one would be on top."""
    indices, last = np.flatnonzero(wanted), np.full(math.prod(_CELLS), -1)
    np.maximum.at(last, cells[indices], indices)
    return np.sort(last[last >= 0])
