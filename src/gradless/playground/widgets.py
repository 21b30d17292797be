"""Sliders, menus and figures in the playground's one style."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from bokeh.events import MouseMove, Pan, PanEnd, PanStart, Press, PressUp
from bokeh.layouts import column
from bokeh.models import ColumnDataSource, CustomJS, CustomJSTickFormatter, NoOverlap
from bokeh.models.widgets import Button, Select, Slider
from bokeh.plotting import figure

from gradless.arrays import FloatArray
from gradless.plots.palette import DASHES, SERIES

_ROUND_NUMBERS = (1, 1.5, 2, 3, 5, 7)
# The slider reports positions such as 6.999999999999999.
_RUNG_LABEL = "return labels[Math.round(tick)]"
# Bokeh's own labels are long for small numbers, and can be all alike on a narrow range.
_TICK_LABEL = """
const step = ticks.length > 1 ? Math.abs(ticks[1] - ticks[0]) : Math.abs(tick)
const largest = Math.max(...ticks.map(Math.abs))
if (Math.abs(tick) <= step / 1e3) return "0"
const digits = Math.min(17, 2 + Math.ceil(Math.log10(largest / step)))
const rounded = Number(tick.toPrecision(digits))
const [plain, short] = [String(rounded), rounded.toExponential().replace("+", "")]
const isPlain = largest >= 1e-3 && (largest < 1e6 || digits > 6)
return (isPlain ? plain : short).replaceAll("-", "−")
"""
_LEAST_LABEL_GAP = 10
# Without Helvetica, Bokeh's default, Firefox would use a serif font.
_FONT = "sans-serif"


class Ladder:
    """A slider over a list of values, which may span decades or include a word."""

    def __init__(self, title: str, values: Sequence[Any], value: Any) -> None:
        self._values = list(values)
        labels = list(map(_label, values))
        self.widget = Slider(
            title=title,
            start=0,
            end=len(values) - 1,
            value=self._values.index(value),
            format=CustomJSTickFormatter(args={"labels": labels}, code=_RUNG_LABEL),
            tooltips=False,  # The title has the value, and a tooltip would cover it.
            sizing_mode="stretch_width",
        )

    @property
    def value(self) -> Any:
        return self._values[round(self.widget.value)]


def _label(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.6g}"
    return value if isinstance(value, str) else type(value).__name__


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


def enable_for(widget: Any, choice: Any, option: str) -> None:
    """Grey out `widget` except while the menu `choice` is at `option`."""
    widget.disabled = choice.value != option
    choice.on_change("value", lambda attr, old, new: widget.update(disabled=new != option))


def button(label: str, action: Callable[[], None]) -> Button:
    made = Button(label=label, sizing_mode="stretch_width")
    made.on_click(action)
    return made


def chart(name: str, x: str, y: str, height: int, **options: Any) -> Any:
    """Return a figure without tools, as wide as there is room, whose frame is `height` pixels."""
    made = figure(
        name=name,
        x_axis_label=x,
        y_axis_label=y,
        frame_height=height,
        sizing_mode="stretch_width",
        # At a fractional width, Bokeh leaves old paint in the first column of pixels.
        styles={"clip-path": "inset(0 0 0 2px)"},
        frame_align=False,
        min_border_left=65,
        min_border_right=20,
        tools="",
        toolbar_location=None,
        **options,
    )
    made.axis.axis_label_text_font_style = "normal"
    made.axis.axis_label_text_font = made.axis.major_label_text_font = _FONT
    made.axis.minor_tick_line_color = None
    made.axis.major_label_policy = NoOverlap(min_distance=_LEAST_LABEL_GAP)
    for axis, kind in ((made.xaxis, "x_axis_type"), (made.yaxis, "y_axis_type")):
        if options.get(kind) != "log":
            axis.formatter = CustomJSTickFormatter(code=_TICK_LABEL)
    made.grid.grid_line_alpha = 0.5
    return made


def keep_shape(plot: Any, ratio: float) -> None:
    """Keep the frame's height at `ratio` times its width, so that circles stay round."""
    code = "plot.setv({frame_height: Math.round(ratio * plot.inner_width)}, {sync: false})"
    plot.js_on_change("inner_width", CustomJS(args={"plot": plot, "ratio": ratio}, code=code))


def stack(*plots: Any) -> Any:
    return column(*plots, sizing_mode="stretch_width")


def move_legend(plot: Any, columns: int | None = None) -> None:
    """Move the legend above the frame, so that it hides nothing. By default it has one row."""
    legend = plot.legend[0]
    plot.center.remove(legend)
    # Bokeh rebuilds a legend whenever its data change, which would take a third of each frame.
    for item in legend.items:
        item.renderers = [_stand_in(plot, renderer) for renderer in item.renderers]
    legend.update(orientation="horizontal", ncols=columns or "auto", label_height=16)
    # One that is wider than the frame then spreads over the axis, and is not cut at the right.
    legend.update(location="top_right", border_line_alpha=0, background_fill_alpha=0)
    legend.update(padding=2, margin=3, spacing=6, label_text_font_size="12px")
    legend.label_text_font = _FONT
    plot.add_layout(legend, "above")


def _stand_in(plot: Any, renderer: Any) -> Any:
    """Add a renderer that looks the same, but draws nothing and never changes."""
    columns = {name: [np.nan] for name in renderer.data_source.data}
    return plot.add_glyph(ColumnDataSource(columns), renderer.glyph)


def legend_line(plot: Any, label: str, **look: Any) -> None:
    """Add a legend entry for lines whose own look changes from frame to frame."""
    plot.line([], [], legend_label=label, **look)


def source(*columns: str, name: str | None = None) -> ColumnDataSource:
    """Return an empty source with these columns, or by default x and y."""
    return ColumnDataSource({each: [] for each in columns or "xy"}, name=name)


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
    return within(plot, [event.x, event.y])


def within(plot: Any, point: Any, margin: float = 0.0) -> FloatArray:
    """Return the nearest point that is at least `margin` inside the frame."""
    spans = plot.x_range, plot.y_range
    return np.clip(point, [s.start + margin for s in spans], [s.end - margin for s in spans])


def strands(paths: FloatArray, alphas: FloatArray) -> dict[str, Any]:
    """Return paths of shape (count, steps, 2 or more) as the columns of a `multi_line`."""
    return {"xs": paths[..., 0], "ys": paths[..., 1], "alpha": alphas}
