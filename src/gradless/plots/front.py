"""Plots of a front: a scatter for two objectives, and parallel axes for more."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.checks import one_of
from gradless.core.digits import to_resolution
from gradless.core.dominance import corners
from gradless.core.front import Front
from gradless.plots.axes import AnyAxes, axes_or_new, drawable, legend_above, values_along
from gradless.plots.labels import label
from gradless.plots.palette import BLACK, GREY, MARKERS, SERIES
from gradless.plots.search import grid_cells, last_in_each

MOST_LINES = 150
# The axes reach this share of the front's ranges beyond it, on the better side and on the worse.
_AHEAD, _BEHIND = 0.06, 0.2
# Designs that are better by a hair and far worse otherwise are left out, if they would stretch an
# axis by more than this.
_MOST_STRETCH = 3
# The ends of a parallel axis are written to one part in this many of its range, or their size.
_ENDS_RESOLVED = 100
_FRONT = "gradless-front"
_BETTER = {"minimize": "lower is better", "maximize": "higher is better"}


def plot(
    front: Front, ax: AnyAxes | None, objectives: Sequence[str] | None, style: dict[str, Any]
) -> AnyAxes:
    """See `Front.plot`."""
    names = list(front.objectives)
    wanted = (
        names if objectives is None else [objectives] if isinstance(objectives, str) else objectives
    )
    columns = [names.index(one_of("objectives", name, names)) for name in wanted]
    if len(columns) < 2:
        raise ValueError(f"objectives = {objectives!r} must name at least two of {names}.")
    ax = axes_or_new(ax)
    if not len(front):
        ax.text(0.5, 0.5, "No design was feasible.", ha="center", transform=ax.transAxes)
        return ax
    (_scatter if len(columns) == 2 else _parallel)(front, ax, columns, style)
    return ax


def _ends(front: Front) -> tuple[FloatArray, FloatArray]:
    """Return the best and the worst value to show of each objective."""
    signs = front.history.signs
    best, worst = corners(costs := drawable(front.fun) * signs)
    is_near = np.ptp(costs, axis=0) <= _MOST_STRETCH * (worst - best)
    return signs * costs.min(axis=0), signs * np.where(is_near, costs.max(axis=0), worst)


def _scatter(front: Front, ax: AnyAxes, columns: list[int], style: dict[str, Any]) -> None:
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    turn = sum(each.get_gid() == _FRONT for each in ax.lines)
    best, worst = (end[columns] for end in _ends(front))
    values, history, goals = (
        drawable(front.fun[:, columns]),
        front.history,
        list(front.objectives.items()),
    )
    tried = drawable(history.fun[history.feasible][:, columns])
    ranges = np.where(
        worst != best, worst - best, np.median(tried, axis=0) - best if len(tried) else 0
    )
    limits = np.sort([best - _AHEAD * ranges, best + (1 + _BEHIND) * ranges], axis=0).T
    if turn:
        before = np.sort([ax.get_xlim(), ax.get_ylim()])
        limits = np.column_stack(
            [np.minimum(limits, before)[:, 0], np.maximum(limits, before)[:, 1]]
        )
    elif (shown := ((limits[:, 0] <= tried) & (tried <= limits[:, 1])).all(axis=1)).any():
        x, y = tried[shown].T
        rows = last_in_each(grid_cells(ax, x, y), np.ones(len(x), bool))
        name = "single evaluations" if front.stderr.any() else "other designs"
        look: dict[str, Any] = {"s": 7, "linewidths": 0, "alpha": 0.45, "rasterized": True}
        ax.scatter(x[rows], y[rows], color=GREY, label=name, **look)
    look = {"color": SERIES[turn % len(SERIES)], "marker": MARKERS[turn % len(MARKERS)], "ms": 4}
    look |= {"linestyle": "none", "label": "front", "gid": _FRONT}
    inside = ((limits[:, 0] <= values) & (values <= limits[:, 1])).all(axis=1) | (ranges == 0).any()
    rows = last_in_each(grid_cells(ax, *np.clip(values, *limits.T).T), inside)
    [line] = ax.plot(
        *values[rows].T, **normalize_kwargs(look, Line2D) | normalize_kwargs(style, Line2D)
    )
    if (errors := 2 * np.nan_to_num(front.stderr[rows][:, columns])).any():
        bars: dict[str, Any] = {"fmt": "none", "lw": 0.8, "label": None if turn else "± 2 stderr"}
        x, y = values[rows].T
        ax.errorbar(x, y, errors[:, 1], errors[:, 0], color=line.get_color(), **bars)
    star = drawable(front.best().fun[columns])
    ax.plot(*star, "*", ms=14, color="white", mec=BLACK, label=None if turn else "compromise")
    for axis, column, (low, high) in zip("xy", columns, limits, strict=True):
        name, goal = goals[column]
        ax.set(**{f"{axis}label": label(f"{name} ({_BETTER[goal]})", 36, lines=3)})
        if low < high:
            ax.set(**{f"{axis}lim": (low, high)})
    values_along(ax.xaxis, ax.yaxis)
    ax.grid(alpha=0.3)
    _note_outside(ax, int((~inside).sum()))
    legend_above(ax)


def _parallel(front: Front, ax: AnyAxes, columns: list[int], style: dict[str, Any]) -> None:
    from matplotlib.collections import LineCollection

    best, worst = (end[columns] for end in _ends(front))
    across, names = np.arange(len(columns)), list(front.objectives)

    def heights(values: FloatArray) -> FloatArray:
        return 1 - (drawable(values[..., columns]) - best) / np.where(
            worst != best, worst - best, 1
        )

    inside = heights(front.fun).min(axis=1) >= 0
    rows = front.spread(MOST_LINES)
    lines = heights(front.fun[rows[inside[rows]]])
    look: dict[str, Any] = {"linewidths": 0.9, "alpha": 0.6}
    look |= {} if "color" in style else {"array": lines[:, 0], "cmap": "viridis"}
    segments = [np.column_stack([across, line]) for line in lines]
    ax.add_collection(LineCollection(segments, **look | style))
    ax.plot(
        across, heights(front.best().fun), "*-", color=BLACK, mfc="white", ms=14, label="compromise"
    )
    for place, top, bottom in zip(across.tolist(), best, worst, strict=True):
        ax.plot([place, place], [0, 1], color=BLACK, lw=0.8)
        for value, height, side in ((top, 1.04, "bottom"), (bottom, -0.04, "top")):
            text = to_resolution(
                value, min(abs(top - bottom) or np.inf, abs(value)) / _ENDS_RESOLVED
            )
            ax.text(place, height, text, ha="center", va=side, fontsize="small")
    ax.set_xticks(across, [label(names[column], 56 // len(columns), lines=4) for column in columns])
    ax.set_yticks([0, 1], ["worst", "best"])
    ax.set(xlim=(-0.3, len(columns) - 0.7), ylim=(-0.1, 1.1))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    _note_outside(ax, int((~inside).sum()))
    legend_above(ax)


def _note_outside(ax: AnyAxes, count: int) -> None:
    if count:
        ax.set_title(f"Far off, and not shown: {count:,}", loc="left", fontsize="small", pad=24)
