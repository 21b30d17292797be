"""A queue's measures through the day."""

from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.checks import one_of, real_number
from gradless.plots.axes import AnyAxes, axes_or_new, values_along
from gradless.plots.labels import label
from gradless.plots.palette import BLUE, GREY, RED
from gradless.queues.simulator.intervals import MEASURES, Intervals

_AXIS_LABELS = {
    "arrival_rate": "arrivals per unit of time",
    "Wq": "mean wait",
    "W": "mean time present",
    "p_wait": "share who wait",
    "p_abandon": "share who give up",
    "p_block": "share who find it full",
    "Lq": "mean number waiting",
    "L": "mean number present",
    "blocked": "share of server time blocked",
    "overtime": "mean number of servers on overtime",
}
_MOST_TICKS = 8
# Steps between ticks, in intervals, that tend to make hours, days and weeks.
_TICK_STEPS = (1, 2, 3, 4, 6, 8, 12, 24, 48, 96, 168, 288, 336, 672)
_SERVERS_HEIGHT = 0.4  # The share of the plot that the largest shift fills.


def plot(intervals: Intervals, kind: str, target: float | None, ax: AnyAxes | None) -> AnyAxes:
    """See `Intervals.plot`."""
    measure = getattr(intervals, one_of("kind", kind, MEASURES))
    ax, edges = axes_or_new(ax), np.append(intervals.starts, intervals.ends[-1])
    drawn: list[Any] = [
        ax.stairs(measure.mean, edges, baseline=None, color=BLUE, lw=1.5, label="mean")
    ]
    known = ~np.isnan(measure.stderr)
    if known.any():
        low, high = (np.where(known, end, np.nan).repeat(2) for end in (measure.low, measure.high))
        name = f"{intervals.confidence * 100:g}% confidence"
        times = edges.repeat(2)[1:-1]
        drawn.append(ax.fill_between(times, low, high, color=BLUE, alpha=0.25, lw=0, label=name))
    if target is not None:
        level = real_number("target", target)
        drawn.append(ax.axhline(level, color=RED, ls="--", lw=1, label="target"))
    if np.nanmax(intervals.servers) < np.inf:
        drawn.append(_servers_behind(ax, intervals.servers, edges))
    ax.set(xlabel="time", ylabel=_axis_label(intervals, kind), xlim=(edges[0], edges[-1]))
    values_along(ax.yaxis)
    _ticks_at_edges(ax, edges)
    ax.grid(alpha=0.3)
    # Above the plot, as a day's curve can be anywhere within it.
    ax.legend(
        handles=drawn,
        title="\n".join(f"{part} {label(name)}" for part, name in intervals.subject.items())
        or None,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=len(drawn),
        fontsize="small",
        frameon=False,
    )
    return ax


def _axis_label(intervals: Intervals, kind: str) -> str:
    if kind == "service_level":
        return f"share served within {intervals.within:.4g}"
    return _AXIS_LABELS.get(kind, kind)


def _servers_behind(ax: AnyAxes, servers: FloatArray, edges: FloatArray) -> Any:
    from matplotlib.ticker import MaxNLocator

    behind, most = ax.twinx(), max(float(np.nanmax(servers)), 1)
    ax.set_zorder(behind.get_zorder() + 1)
    ax.patch.set_visible(False)
    behind.set_ylim(0, most / _SERVERS_HEIGHT)
    behind.set_ylabel("servers", y=_SERVERS_HEIGHT / 2)
    ticks = MaxNLocator(4, steps=[1, 2, 5, 10], integer=True).tick_values(0, most)
    behind.set_yticks(ticks)
    return behind.stairs(servers, edges, fill=True, color=GREY, alpha=0.3, label="servers")


def _ticks_at_edges(ax: AnyAxes, edges: FloatArray) -> None:
    """Uneven intervals, and very many, keep Matplotlib's own ticks."""
    lengths = np.diff(edges)
    steps = [step for step in _TICK_STEPS if len(lengths) <= _MOST_TICKS * step]
    if steps and len(lengths) > 1 and np.allclose(lengths, lengths[0], atol=0):
        ax.set_xticks(edges[:: steps[0]])
