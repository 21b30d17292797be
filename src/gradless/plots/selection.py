"""Plots of a selection, and of ordinal screening."""

from typing import Any

import numpy as np

from gradless.arrays import IntArray
from gradless.core.checks import one_of
from gradless.plots.axes import AnyAxes, add_legend, axes_or_new, count_along, evenly, label
from gradless.plots.palette import BLACK, BLUE, GREY, ORANGE
from gradless.selection.curves import PerformanceCurve
from gradless.selection.result import Selection
from gradless.selection.screening import Screening

MOST_DESIGNS = 25
_MOST_POINTS = 2000


def plot(result: Selection, kind: str, ax: AnyAxes | None) -> AnyAxes:
    """See `Selection.plot`."""
    draw = _means if one_of("kind", kind, ("means", "budget")) == "means" else _budget
    ax, shown = axes_or_new(ax), result.ranking[:MOST_DESIGNS]
    draw(result, ax, shown, np.isin(shown, result.top_indices))
    names = [label(result.designs[index], 32) for index in shown.tolist()]
    if len(set(names)) < len(names):
        names = [f"[{index}] {name}" for index, name in zip(shown, names, strict=True)]
    ax.set_yticks(range(len(shown)), names, fontsize="small")
    ax.set_ylim(len(shown) - 0.4, -0.6)
    total = len(result.counts)
    ax.set_ylabel(
        "design" if len(shown) == total else f"the best {len(shown)} of {total:,} designs"
    )
    ax.grid(axis="x", alpha=0.3)
    ax.set_axisbelow(True)
    add_legend(ax)
    return ax


def _groups(chosen: Any) -> list[tuple[IntArray, dict[str, Any]]]:
    """Return the rows of the chosen designs and of the others, each with its look."""
    groups = (
        (np.flatnonzero(chosen), {"color": ORANGE, "label": "chosen"}),
        (np.flatnonzero(~chosen), {"color": BLUE, "label": "others"}),
    )
    return [(rows, look) for rows, look in groups if rows.size]


def _means(result: Selection, ax: AnyAxes, shown: IntArray, chosen: Any) -> None:
    from scipy.special import stdtrit

    means = result.means[shown]
    reach = stdtrit(np.maximum(result.counts[shown] - 1, 1), 0.975) * result.stderr[shown]
    reach[np.isinf(reach)] = np.nan
    for rows, look in _groups(chosen):
        marker = "D" if chosen[rows[0]] else "o"
        ax.errorbar(means[rows], rows, xerr=reach[rows], fmt=marker, ms=5, **look)
    for row in np.flatnonzero(np.isnan(means)).tolist():
        note = "failed" if result.counts[shown[row]] else "not yet run"
        ax.text(0.02, row, note, transform=ax.get_yaxis_transform(), va="center", size="small")
    ax.set_xlabel("mean, with 95% interval")


def _budget(result: Selection, ax: AnyAxes, shown: IntArray, chosen: Any) -> None:
    for rows, look in _groups(chosen):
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
    ax.grid(alpha=0.3)
    add_legend(ax)
    return ax
