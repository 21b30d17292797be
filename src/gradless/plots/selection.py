"""Plots of a selection, and of ordinal screening."""

from typing import Any

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.checks import one_of
from gradless.plots.axes import (
    AnyAxes,
    add_legend,
    axes_or_new,
    count_along,
    evenly,
    legend_above,
    values_along,
)
from gradless.plots.labels import distinct_labels, label
from gradless.plots.palette import BLACK, BLUE, GREY, ORANGE
from gradless.selection.curves import PerformanceCurve
from gradless.selection.limits import Reading, tightest
from gradless.selection.result import Selection, rate_intervals, student_intervals
from gradless.selection.screening import Screening

MOST_DESIGNS = 25
_MOST_POINTS = 2000
_FRAME_INCHES, _LINE_INCHES = 1.4, 0.16
_NAME_CHARACTERS = 36


def height(result: Selection) -> float:
    """Return the inches in which each design has room for its name."""
    names = _names(result, result.ranking[:MOST_DESIGNS])
    lines = 1.3 + max(name.count("\n") for name in names)
    return _FRAME_INCHES + _LINE_INCHES * lines * len(names)


def _names(result: Selection, shown: IntArray, lines: int = 2) -> list[str]:
    names = distinct_labels([result.designs[i] for i in shown.tolist()], _NAME_CHARACTERS, lines)
    if len(set(names)) == len(names):
        return names
    return [f"[{index}] {name}" for index, name in zip(shown, names, strict=True)]


def plot(result: Selection, kind: str, ax: AnyAxes | None) -> AnyAxes:
    """See `Selection.plot`."""
    kinds = {"means": _estimates, "budget": _budget}
    if result.constraints:
        kinds["limits"] = _limits
    draw = kinds[one_of("kind", kind, kinds)]
    ax, shown = axes_or_new(ax, height(result)), result.ranking[:MOST_DESIGNS]
    draw(result, ax, shown)
    has_room = ax.figure.bbox.height >= int(height(result) * ax.figure.dpi)
    names = _names(result, shown, 2 if has_room else 1)
    ax.set_yticks(range(len(shown)), names, fontsize="small")
    ax.set_ylim(len(shown) - 0.4, -0.6)
    total = len(result.counts)
    which = "nearest" if result.constraints else "best"
    some = f"the {which} {len(shown)} of {total:,} designs"
    ax.set_ylabel("design" if len(shown) == total else some)
    ax.grid(axis="x", alpha=0.3)
    ax.set_axisbelow(True)
    legend_above(ax)
    return ax


def _groups(result: Selection, shown: IntArray) -> list[tuple[IntArray, dict[str, Any]]]:
    """Return the rows of the chosen designs and of the others, each with its look."""
    chosen = np.isin(shown, result.top_indices)
    broken = np.array([any(each.margin < 0 for each in result.readings(i)) for i in shown])
    groups = (
        (np.flatnonzero(chosen), {"color": ORANGE, "label": "chosen"}),
        (np.flatnonzero(~chosen & ~broken), {"color": BLUE, "label": "others"}),
        (np.flatnonzero(~chosen & broken), {"color": GREY, "label": "break a limit"}),
    )
    return [(rows, look) for rows, look in groups if rows.size]


def _estimates(result: Selection, ax: AnyAxes, shown: IntArray) -> None:
    _points(result, ax, shown, result.estimates[shown], result.intervals[shown])
    ax.set_xlabel(label(f"{result.measure}, with 95% interval", 44, lines=2))


def _limits(result: Selection, ax: AnyAxes, shown: IntArray) -> None:
    found = [result.readings(i) for i in shown]
    place, blank = _deciding_output(found), (np.nan,) * 3
    rows = [(r[place].mean, r[place].stderr, r[place].end) if r else blank for r in found]
    means, errors, ends = np.transpose(rows)
    output, counts = list(result.constraints)[place], result.counts[shown]
    if event := result._events.get(output):
        intervals = event * rate_intervals(means / event, counts)
    else:
        intervals = student_intervals(means, errors, counts)
    _points(result, ax, shown, means, intervals)
    ax.plot(ends, range(len(shown)), "|", color=BLACK, ms=12, label="limit")
    names = {each[place].name for each in found if each}
    name = names.pop() if len(names) == 1 else f"{output} at its tightest"
    ax.set_xlabel(label(f"mean {name}, with 95% interval", 44, lines=2))


def _deciding_output(found: list[list[Reading]]) -> int:
    """Return the output that the first infeasible design breaks, or else the first's tightest."""
    known = [each for each in found if each]
    barred = (each for each in known if tightest(each).margin < 0)
    return next((each.index(tightest(each)) for each in (*barred, *known)), 0)


def _points(
    result: Selection, ax: AnyAxes, shown: IntArray, centres: FloatArray, ends: FloatArray
) -> None:
    is_infinite = np.isinf(centres)
    centres = np.where(is_infinite, np.nan, centres)
    reach = np.abs(ends.T - centres)
    values_along(ax.xaxis)
    for rows, look in _groups(result, shown):
        marker = "D" if look["label"] == "chosen" else "o"
        bars = np.nan_to_num(reach[:, rows], posinf=0)
        ax.errorbar(centres[rows], rows, xerr=bars, fmt=marker, ms=5, **look)
        # An interval without an end runs off the plot.
        for side, row in zip(*np.isinf(reach[:, rows]).nonzero(), strict=True):
            start, edge = (centres[rows[row]], rows[row]), (side, rows[row])
            arrow = {"arrowstyle": "->", "color": look["color"], "linestyle": ":"}
            ax.annotate("", edge, start, ax.get_yaxis_transform(), "data", arrowprops=arrow)
    for row in np.flatnonzero(np.isnan(centres)).tolist():
        note = "failed" if result.counts[shown[row]] else "not yet run"
        note = "infinite" if is_infinite[row] else note
        ax.text(0.02, row, note, transform=ax.get_yaxis_transform(), va="center", size="small")


def _budget(result: Selection, ax: AnyAxes, shown: IntArray) -> None:
    for rows, look in _groups(result, shown):
        ax.barh(rows, result.counts[shown][rows], **look)
    rest = int(result.counts.sum() - result.counts[shown].sum())
    ax.set_xlabel("replications" + (f" ({rest:,} more went to the rest)" if rest else ""))
    count_along(ax.xaxis)


def plot_curve(curve: PerformanceCurve, ax: AnyAxes | None) -> AnyAxes:
    """See `PerformanceCurve.plot`."""
    ax, ranks = axes_or_new(ax), evenly(len(curve.values), _MOST_POINTS)
    values, kind = curve.values[ranks], curve.kind.replace("u_", "U-")
    ax.plot(ranks + 1, values, color=BLUE, label=f"estimated curve ({kind})")
    band = values - curve.noise, values + curve.noise
    ax.fill_between(ranks + 1, *band, color=BLUE, alpha=0.15, lw=0, label="± noise")
    return _finish_curve(ax, "value")


def plot_screening(result: Screening, kind: str, ax: AnyAxes | None) -> AnyAxes:
    """See `Screening.plot`."""
    if one_of("kind", kind, ("curve", "means", "budget")) != "curve":
        return plot(result.selection, kind, ax)
    ax = axes_or_new(ax) if result.curve is None else plot_curve(result.curve, ax)
    values = result.crude_values
    order = np.argsort(-values if result.selection.maximize else values, kind="stable")
    ranks = evenly(len(order), _MOST_POINTS)
    ax.plot(ranks + 1, values[order[ranks]], "--", color=GREY, label="observed")
    kept = np.flatnonzero(np.isin(order, result.kept))
    ax.plot(kept + 1, values[order[kept]], "o", color=ORANGE, ms=4, label="kept")
    best = np.flatnonzero(order == result.index)
    ax.plot(best + 1, values[order[best]], "*", ms=13, color="white", mec=BLACK, label="chosen")
    return _finish_curve(ax, "crude model's value")


def _finish_curve(ax: AnyAxes, value: str) -> AnyAxes:
    ax.set(xlabel="rank of the design, best first", ylabel=value)
    count_along(ax.xaxis)
    values_along(ax.yaxis)
    ax.grid(alpha=0.3)
    add_legend(ax)
    return ax
