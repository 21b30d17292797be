"""What the plots share: Matplotlib itself, scales that suit the values, and users' text."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.checks import import_extra
from gradless.core.notebook import as_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    AnyAxes = Axes
else:
    AnyAxes = Any

# Matplotlib overflows as it adds margins and ticks to anything much larger or smaller.
_LARGEST = 1e150
_WIDE = 100
_MOST_DECADES_TO_ZERO = 16


def axes_or_new(ax: AnyAxes | None) -> AnyAxes:
    return new_figure().add_subplot() if ax is None else ax


def new_figure(**options: Any) -> Any:
    return import_extra("matplotlib.pyplot", "plot").figure(layout="constrained", **options)


def label(value: Any, most: int = 40) -> str:
    """Return a user's name or value as one line that Matplotlib will not read as mathematics."""
    return as_text(" ".join(_brief(value).split()), most).replace("$", r"\$")


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}={as_text(item)}" for key, item in value.items())
    if isinstance(value, np.ndarray):
        return np.array2string(value, precision=3, separator=", ", threshold=10)
    return as_text(value)


def drawable(values: FloatArray) -> FloatArray:
    return np.where(np.abs(values) < 1 / _LARGEST, 0, np.clip(values, -_LARGEST, _LARGEST))


def scale_values(ax: AnyAxes, values: FloatArray, maximize: bool) -> None:
    """Make the vertical axis logarithmic where a linear one would squash the good values."""
    costs = (-values if maximize else values)[np.isfinite(values)]
    if not costs.any() or costs.max() <= _WIDE * abs(costs.min()):
        ax.set_yscale("linear")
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
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axis.set_major_formatter("{x:,.0f}")


def add_legend(ax: AnyAxes) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="best", fontsize="small", framealpha=0.9)


def evenly(count: int, most: int) -> IntArray:
    """Return up to `most` indices, evenly spread from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
