"""Plots of a fit: what is left of the data, and which parameters trade off against each other."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.checks import one_of
from gradless.core.fit import Fit
from gradless.plots import search
from gradless.plots.axes import (
    AnyAxes,
    axes_or_new,
    count_along,
    drawable,
    new_figure,
    values_along,
)
from gradless.plots.labels import distinct_labels
from gradless.plots.palette import BLACK, GREY, MARKERS, SERIES

MOST_PARAMETERS = 50
_MOST_IN_LEGEND = 21
_LEGEND_ROWS = 14
# With more residuals than this, the markers are small, and are pixels in a vector file.
_MANY = 500
# With more parameters than this, a cell is too small to hold its number.
_MOST_NUMBERED = 12
# A stronger correlation has so dark a colour that its number is white.
_DARK = 0.6
_NAME_CHARACTERS = 20
_NO_CORRELATION = "#D0D0D0"


def plot(
    fit: Fit, kind: str, ax: Any, variables: Sequence[str] | None, style: dict[str, Any]
) -> Any:
    """See `Fit.plot`."""
    if one_of("kind", kind, ("residuals", "correlation", *search.KINDS)) == "correlation":
        return plot_correlation(fit, ax, variables, style)
    if kind != "residuals":
        return search.plot(fit, kind, ax, variables, style)
    if variables is not None:
        raise ValueError("variables goes with kind = 'variables' or 'correlation', not residuals.")
    return plot_residuals(fit, ax, style)


def plot_residuals(fit: Fit, ax: AnyAxes | None, style: dict[str, Any]) -> AnyAxes:
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    ax, series = axes_or_new(ax), residual_series(fit.residuals)
    ax.set(xlabel="observation", ylabel="residual")
    count_along(ax.xaxis)
    values_along(ax.yaxis)
    if not series:
        ax.set_title("No evaluation has given residuals")
        return ax
    if not _residual_lines(ax):
        ax.axhline(0, color=GREY, linewidth=1, zorder=1)
    # The series lie side by side, as their observations have nothing to do with each other.
    values = drawable(np.concatenate(list(series.values())))
    places = np.arange(1.0, len(values) + 1)
    owners = np.repeat(np.arange(len(series)), [len(each) for each in series.values()])
    many = bool(np.count_nonzero(~np.isnan(values)) > _MANY)
    cells, first = search.grid_cells(ax, places, values), len(_residual_lines(ax))
    style = normalize_kwargs(style, Line2D)
    for index, name in enumerate(distinct_labels(list(series), _NAME_CHARACTERS)):
        mine = (owners == index) & ~np.isnan(values)
        shown = search.last_in_each(cells, mine) if many else mine
        turn = first + index
        look: dict[str, Any] = {"linestyle": "none", "gid": "residuals", "rasterized": many}
        look |= {"markersize": 2.5 if many else 4.5, "markeredgewidth": 0}
        look |= {"color": SERIES[turn % len(SERIES)], "marker": MARKERS[turn % len(MARKERS)]}
        names = [str(style.get("label", "")), name]
        look |= style | {"label": ": ".join(filter(None, names))}
        ax.plot(places[shown], values[shown], **look)
    _nameresidual_series(ax, many)
    return ax


def residual_series(residuals: Any) -> dict[str, FloatArray]:
    """Return each series flat, with NaN for a missing observation."""
    if residuals is None:
        return {}
    named = residuals if isinstance(residuals, Mapping) else {"": residuals}
    return {name: np.ma.filled(each, np.nan).ravel() for name, each in named.items()}


def _residual_lines(ax: AnyAxes) -> list[Any]:
    return [line for line in ax.lines if line.get_gid() == "residuals"]


def _nameresidual_series(ax: AnyAxes, small_markers: bool) -> None:
    # Matplotlib calls a line without a label _child0, and would itself drop any name with a "_".
    named = [line for line in _residual_lines(ax) if not line.get_label().startswith("_child")]
    if shown := named[:_MOST_IN_LEGEND]:
        ax.legend(
            shown,
            [line.get_label() for line in shown],
            title=f"{len(shown)} of {len(named):,}" if len(shown) < len(named) else None,
            loc="upper left",
            bbox_to_anchor=(1, 1),
            ncols=1 + (len(shown) > _LEGEND_ROWS),
            fontsize="small",
            frameon=False,
            markerscale=1 + small_markers,
            handletextpad=0,
            columnspacing=0.5,
        )


def plot_correlation(
    fit: Fit, ax: AnyAxes | None, variables: Sequence[str] | None, style: dict[str, Any]
) -> AnyAxes:
    from matplotlib import colormaps

    columns = correlated_columns(fit, variables)
    count, matrix = len(columns), fit.correlation[np.ix_(columns, columns)]
    if ax is None:
        ax = new_figure(figsize=correlation_size(count)).add_subplot()
    colours = colormaps["RdBu_r"].with_extremes(bad=_NO_CORRELATION)
    look: dict[str, Any] = {"cmap": colours, "vmin": -1, "vmax": 1, "interpolation": "none"}
    # With square cells, Matplotlib's layout may cut the names off.
    look["aspect"] = "auto"
    image = ax.imshow(matrix, **look | style)
    ax.figure.colorbar(image, ax=ax, label="correlation", ticks=[-1, -0.5, 0, 0.5, 1])
    names = distinct_labels([fit.history.space.names[i] for i in columns], _NAME_CHARACTERS)
    is_numbered = count <= _MOST_NUMBERED
    size = "medium" if is_numbered else "small"
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(count), names, size=size, **(slant if is_numbered else {"rotation": 90}))
    ax.set_yticks(range(count), names, size=size)
    if is_numbered:
        _write_numbers(ax, matrix)
    if np.isnan(matrix).any():
        ax.set_title("Grey: undetermined, fixed or not measured", size="small")
    return ax


def _write_numbers(ax: AnyAxes, matrix: FloatArray) -> None:
    size = "x-small" if len(matrix) > _MOST_NUMBERED / 2 else "medium"
    for (row, column), value in np.ndenumerate(matrix):
        text = "n/a" if np.isnan(value) else f"{value:z.2f}".replace("-", "−")
        colour = "white" if abs(value) > _DARK else BLACK
        ax.text(column, row, text, ha="center", va="center", color=colour, size=size)


def correlated_columns(fit: Fit, variables: Sequence[str] | None) -> IntArray:
    if variables is None:
        return np.arange(min(len(fit.covariance), MOST_PARAMETERS))
    return np.array(search.chosen_columns(fit, variables))


def correlation_size(count: int) -> tuple[float, float]:
    """Return the inches in which each cell has room for its number, or each row for its name."""
    side = max(4.0, 1.8 + 0.4 * min(count, _MOST_NUMBERED), 2.0 + 0.15 * count)
    return side + 1.5, side
