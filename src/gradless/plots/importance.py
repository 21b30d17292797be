"""A bar for each variable that matters."""

import textwrap
from typing import Any

from gradless.core.importance import Importance
from gradless.plots.axes import AnyAxes, axes_or_new
from gradless.plots.labels import distinct_labels
from gradless.plots.palette import SERIES

_MOST_BARS, _NEGLIGIBLE = 15, 0.005
_FRAME_INCHES, _ROW_INCHES = 1.2, 0.32


def height(importance: Importance) -> float:
    """Return the inches in which each bar has room for two lines of its name."""
    return _FRAME_INCHES + _ROW_INCHES * len(_bars(importance)[0])


def _bars(importance: Importance) -> tuple[list[str], list[float]]:
    """The variables beyond the most that fit, and those that show as 0%, share one bar."""
    shares = list(importance.values())
    own = min(sum(share >= _NEGLIGIBLE for share in shares), _MOST_BARS - 1)
    own = len(shares) if len(shares) - own < 2 else own
    names = distinct_labels(list(importance)[:own], 24, lines=2)
    if rest := shares[own:]:
        return [*names, f"{len(rest):,} others"], [*shares[:own], sum(rest)]
    return names, shares


def plot(importance: Importance, ax: AnyAxes | None, style: dict[str, Any]) -> AnyAxes:
    """See `Importance.plot`."""
    ax = axes_or_new(ax, height(importance))
    if not importance.reliable:
        ax.text(0.5, 0.5, textwrap.fill(importance.message, 48), ha="center", va="center")
        ax.set_axis_off()
        return ax
    names, shares = _bars(importance)
    look: dict[str, Any] = {"color": SERIES[0]}
    bars = ax.barh(range(len(names)), shares, **look | style)
    ax.bar_label(bars, fmt="{:.0%}", padding=3, fontsize="small")
    ax.set_yticks(range(len(names)), names, fontsize="small")
    ax.set(xlim=(0, 1.2 * max(shares)), ylim=(len(names) - 0.4, -0.6))
    ax.set_xlabel(f"share of the variation\n(the model accounts for {importance.explained:.0%})")
    ax.xaxis.set_major_formatter("{x:.0%}")
    return ax
