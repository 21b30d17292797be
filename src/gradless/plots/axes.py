"""What the plots share: Matplotlib itself, and scales and ticks that suit the values."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.checks import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    AnyAxes = Axes
else:
    AnyAxes = Any

# Matplotlib overflows as it adds margins and ticks to anything much larger or smaller.
_LARGEST = 1e150
_WIDE = 100
_MOST_DECADES_TO_ZERO = 16


def axes_or_new(ax: AnyAxes | None, least_height: float = 0) -> AnyAxes:
    if ax is not None:
        return ax
    figure = new_figure()
    figure.set_figheight(max(figure.get_figheight(), least_height))
    return figure.add_subplot()


def new_figure(**options: Any) -> Any:
    return import_extra("matplotlib.pyplot", "plot").figure(layout="constrained", **options)


def drawable(values: FloatArray) -> FloatArray:
    return np.where(np.abs(values) < 1 / _LARGEST, 0, np.clip(values, -_LARGEST, _LARGEST))


def scale_values(ax: AnyAxes, values: FloatArray, maximize: bool) -> None:
    """Make the vertical axis logarithmic where a linear one would squash the good values."""
    costs = (-values if maximize else values)[np.isfinite(values)]
    if not costs.any() or costs.max() <= _WIDE * abs(costs.min()):
        ax.set_yscale("linear")
        values_along(ax.yaxis)
    elif costs.min() > 0 and not maximize:
        ax.set_yscale("log")
    else:
        least = abs(costs.min()) or costs[costs > 0].min()
        top = np.log10(costs.max())
        knee = max(np.floor(np.log10(least)), np.ceil(top) - _MOST_DECADES_TO_ZERO)
        ax.set_yscale("symlog", linthresh=10.0**knee, linscale=max(1, (top - knee) / 8))
        ax.locator_params("y", numticks=8)


def count_along(axis: Any) -> None:
    """Put an axis's ticks at whole numbers, written with thousands separators."""
    from gradless.plots.ticks import RoomyLocator

    axis.set_major_locator(RoomyLocator(integer=True))
    axis.set_major_formatter("{x:,.0f}")


def values_along(*axes: Any) -> None:
    """Give linear axes ticks that are written in full, and that do not run into each other."""
    from gradless.plots.ticks import RoomyLocator, WholeFormatter

    for axis in axes:
        axis.set_major_locator(RoomyLocator())
        axis.set_major_formatter(WholeFormatter())


def decades_along(ax: AnyAxes, name: str, values: FloatArray) -> None:
    """Make the axis "x" or "y" logarithmic, unless the values lie within a decade."""
    from matplotlib.ticker import LogLocator, NullFormatter

    axis, low, high = getattr(ax, f"{name}axis"), values.min(initial=np.inf), values.max(initial=0)
    if not high >= 10 * low > 0:
        values_along(axis)
        return
    ax.set(**{f"{name}scale": "log"})
    axis.set_minor_formatter(NullFormatter())
    if high < _WIDE * low:  # So short an axis may hold only one power of ten.
        axis.set_major_locator(LogLocator(subs=(1, 3)))
        axis.set_major_formatter("{x:g}")


def legend_above(ax: AnyAxes) -> None:
    """Put the legend where it hides nothing, for a plot whose marks may be anywhere."""
    if ax.get_legend_handles_labels()[0]:
        look: dict[str, Any] = {"fontsize": "small", "frameon": False, "columnspacing": 1}
        look |= {"handlelength": 1.2, "handletextpad": 0.4}
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0.2, **look)


def add_legend(ax: AnyAxes) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="best", fontsize="small", framealpha=0.9)


def evenly(count: int, most: int) -> IntArray:
    """Return up to `most` indices, evenly spread from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
