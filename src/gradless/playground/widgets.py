"""Sliders, menus and figures in the playground's one style."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from bokeh.events import MouseMove, Pan, PanEnd, PanStart, Press, PressUp
from bokeh.models import ColumnDataSource, CustomJSTickFormatter
from bokeh.models.widgets import Button, Select, Slider
from bokeh.plotting import figure

from gradless.arrays import FloatArray
from gradless.plots.palette import DASHES, SERIES

_ROUND_NUMBERS = (1, 1.5, 2, 3, 5, 7)


class Ladder:
    """A slider over a list of values, which may span decades or include a word."""

    def __init__(self, title: str, values: Sequence[Any], value: Any) -> None:
        self._values = list(values)
        labels = [f"{each:,.6g}" if isinstance(each, float) else str(each) for each in values]
        self.widget = Slider(
            title=title,
            start=0,
            end=len(values) - 1,
            value=self._values.index(value),
            format=CustomJSTickFormatter(args={"labels": labels}, code="return labels[tick]"),
            sizing_mode="stretch_width",
        )

    @property
    def value(self) -> Any:
        return self._values[round(self.widget.value)]


def round_numbers(low: float, high: float, *also: float) -> list[float]:
    """Return 1, 1.5, 2, 3, 5 and 7 times each power of ten from `low` to `high`, and `also`."""
    powers = range(int(np.floor(np.log10(low))), int(np.ceil(np.log10(high))) + 1)
    numbers = (float(f"{digits}e{power}") for power in powers for digits in _ROUND_NUMBERS)
    return sorted({number for number in numbers if low <= number <= high} | set(also))


def whole_numbers(low: int, high: int, *also: int) -> list[int]:
    return sorted({int(number) for number in round_numbers(low, high, *also)})


def menu(title: str, options: Iterable[str], value: str | None = None) -> Any:
    listed: list[Any] = list(options)
    return Select(
        title=title, options=listed, value=value or listed[0], sizing_mode="stretch_width"
    )


def button(label: str, action: Callable[[], None]) -> Button:
    made = Button(label=label, sizing_mode="stretch_width")
    made.on_click(action)
    return made


def chart(name: str, x: str, y: str, size: tuple[int, int], **options: Any) -> Any:
    """Return a figure without tools, whose frame is `size` pixels."""
    made = figure(
        name=name,
        x_axis_label=x,
        y_axis_label=y,
        frame_width=size[0],
        frame_height=size[1],
        frame_align=False,
        min_border_left=65,
        min_border_right=20,
        tools="",
        toolbar_location=None,
        **options,
    )
    made.axis.axis_label_text_font_style = "normal"
    made.axis.minor_tick_line_color = None
    made.grid.grid_line_alpha = 0.5
    return made


def move_legend(plot: Any, side: str = "above") -> None:
    """Move the legend out of the frame, so that it hides nothing."""
    legend = plot.legend[0]
    plot.center.remove(legend)
    # Bokeh rebuilds a legend whenever its data change, which would take a third of each frame.
    for item in legend.items:
        item.renderers = [_stand_in(plot, renderer) for renderer in item.renderers]
    legend.orientation = "horizontal" if side == "above" else "vertical"
    legend.update(location="top_left", border_line_alpha=0)
    legend.update(padding=2, margin=2, spacing=6, label_text_font_size="12px")
    plot.add_layout(legend, side)


def _stand_in(plot: Any, renderer: Any) -> Any:
    """Add a renderer that looks the same, but draws nothing and never changes."""
    columns = {name: [np.nan] for name in renderer.data_source.data}
    return plot.add_glyph(ColumnDataSource(columns), renderer.glyph)


def legend_line(plot: Any, label: str, **look: Any) -> None:
    """Add a legend entry for lines whose own look changes from frame to frame."""
    plot.line([], [], legend_label=label, **look)


def source(*columns: str, name: str | None = None) -> ColumnDataSource:
    """Return an empty source with these columns, or by default x and y."""
    return ColumnDataSource({column: [] for column in columns or "xy"}, name=name)


def xy(points: Any) -> dict[str, FloatArray]:
    """Return a point, or rows of points, as the columns of a source."""
    rows = np.array(points, float, ndmin=2) if len(points) else np.empty((0, 2))
    return {"x": rows[:, 0], "y": rows[:, 1]}


def series_style(index: int) -> dict[str, Any]:
    dashes = [round(2 * length) for length in DASHES[index]]
    return {"line_color": SERIES[index], "line_dash": dashes, "line_width": 2}


def on_drag(
    plot: Any, grab: Callable[[FloatArray], None], move: Callable[[FloatArray], None]
) -> None:
    """Call `grab` where a drag begins, and `move` with each place after that."""
    # To Bokeh, a drag that begins with a short rest is a press, and makes no pan events.
    pressed = False

    def handle(event: Any) -> None:
        nonlocal pressed
        if isinstance(event, PanStart | Press):
            grab(place(plot, event))
        elif pressed or not isinstance(event, MouseMove):
            move(place(plot, event))
        if not isinstance(event, MouseMove):
            pressed = isinstance(event, Press)

    for kind in (PanStart, Pan, PanEnd, Press, MouseMove, PressUp):
        plot.on_event(kind, handle)


def place(plot: Any, event: Any) -> FloatArray:
    """Return where the pointer is, or the nearest point within the frame."""
    spans = plot.x_range, plot.y_range
    return np.clip([event.x, event.y], [s.start for s in spans], [s.end for s in spans])


def strands(paths: FloatArray, alphas: FloatArray) -> dict[str, Any]:
    """Return paths of shape (count, steps, 2 or more) as the columns of a `multi_line`."""
    return {"xs": paths[..., 0], "ys": paths[..., 1], "alpha": alphas}
