"""A bar for each variable that matters."""

import textwrap
from typing import Any

from gradless.core.importance import Importance
from gradless.plots.axes import AnyAxes, axes_or_new, label
from gradless.plots.palette import SERIES

MOST_BARS = 15


def plot(importance: Importance, ax: AnyAxes | None, style: dict[str, Any]) -> AnyAxes:
    """See `Importance.plot`."""
    ax = axes_or_new(ax)
    if not importance.reliable:
        ax.text(0.5, 0.5, textwrap.fill(importance.message, 48), ha="center", va="center")
        ax.set_axis_off()
        return ax
    names, shares = [label(name, 28) for name in importance], list(importance.values())
    if len(names) > MOST_BARS:
        last = MOST_BARS - 1
        names[last:], shares[last:] = [f"{len(names) - last:,} others"], [sum(shares[last:])]
    look: dict[str, Any] = {"color": SERIES[0]}
    bars = ax.barh(range(len(names)), shares, **look | style)
    ax.bar_label(bars, fmt="{:.0%}", padding=3, fontsize="small")
    ax.set_yticks(range(len(names)), names)
    ax.set(xlim=(0, 1.12 * max(shares)), ylim=(len(names) - 0.4, -0.6))
    ax.set_xlabel(f"share of the variation (the model accounts for {importance.explained:.0%})")
    ax.xaxis.set_major_formatter("{x:.0%}")
    return ax
