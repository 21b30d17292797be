"""Puts a scene in a tab, and sends its frames as fast as that tab draws them."""

import asyncio
import json
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import Any

import numpy as np
from bokeh.core.properties import Int, String
from bokeh.document import Document
from bokeh.events import ConnectionLost, DocumentReady
from bokeh.layouts import column, row
from bokeh.model import DataModel
from bokeh.models import ColumnDataSource, CustomJS

from gradless.playground.loading import explain
from gradless.playground.scene import Frame, Scene

FRAME_MILLISECONDS = 30
_MOST_UNDRAWN_FRAMES = 3
_CONTROLS_WIDTH = 230

# Text goes straight into the page, where it cannot be read as HTML.
_SHOW = """
const {number, texts, sources, properties} = JSON.parse(readout.frame)
const numbers = column => column.map(value => Array.isArray(value) ? numbers(value) : value ?? NaN)
for (const [id, data] of Object.entries(sources)) {
    for (const name in data) data[name] = numbers(data[name])
    readout.document.get_model_by_id(id).setv({data}, {sync: false, check_eq: false})
}
for (const [id, values] of Object.entries(properties)) {
    readout.document.get_model_by_id(id).setv(values, {sync: false})
}
for (const [id, text] of Object.entries(texts)) {
    const element = document.getElementById(id)
    if (text != null && element.textContent != text) element.textContent = text
}
requestAnimationFrame(() => { readout.drawn = number })
"""
_LOST = """
document.getElementById("error").textContent =
    "The playground has stopped. Run gradless play again, and reload this page."
"""


class Readout(DataModel):
    """The latest frame as JSON, and the number of the last that the browser drew.

    Bokeh would send each change in messages of its own, and the browser would repaint between them.
    """

    frame = String('{"number": 0, "texts": {}, "sources": {}, "properties": {}}')
    # Nothing is sent until the page has loaded and set this.
    drawn = Int(-_MOST_UNDRAWN_FRAMES)


class _Unbuilt(Scene):
    title = "The model did not load"
    rule = "Mend the fault below, and reload this page."
    tips = ()

    def __init__(self, error: BaseException) -> None:
        self._error, self.controls, self.figures = error, [], []

    def frames(self) -> Iterator[Frame]:
        raise self._error


def show(build: Callable[[], Scene], pages: dict[str, str], here: str, document: Document) -> None:
    """Fill a new tab's `document` with a scene of its own. `pages` maps paths to labels."""
    try:
        scene = build()
    except Exception as error:
        scene = _Unbuilt(error)
    readout: Any = Readout(name="readout")
    on_frame = CustomJS(args={"readout": readout}, code=_SHOW)
    readout.js_on_change("frame", on_frame)
    document.js_on_event(DocumentReady, on_frame)
    document.js_on_event(ConnectionLost, CustomJS(code=_LOST))
    document.title = f"{pages[here]} · gradless"
    document.template = files(__package__).joinpath("page.html").read_text("utf-8")  # type: ignore[assignment]
    document.template_variables.update(scene=scene, pages=pages, here=here)
    if scene.figures:
        controls = column(scene.controls, width=_CONTROLS_WIDTH, styles={"flex": "none"})
        document.add_root(row(controls, *scene.figures, spacing=8, sizing_mode="stretch_width"))
    document.add_root(readout)

    sent = 0

    async def send_frame() -> None:
        nonlocal sent
        # A hidden or closed tab draws nothing, so it costs nothing.
        if scene.is_waiting or sent - readout.drawn >= _MOST_UNDRAWN_FRAMES:
            return
        try:
            # Other tabs go on meanwhile. This tab's events wait for the document's lock.
            frame = await asyncio.to_thread(scene.advance)
        except Exception as raised:
            frame = Frame(status="", error=explain(raised))
        if frame is not None:
            sent += 1
            readout.frame = _apply(frame, sent)

    document.add_periodic_callback(send_frame, FRAME_MILLISECONDS)  # type: ignore[arg-type]


def _apply(frame: Frame, number: int) -> str:
    """Set the images in `frame`, which Bokeh sends as bytes, and return the rest of it as JSON."""
    sources, properties = {}, {}
    for model, values in frame.changes.items():
        if not isinstance(model, ColumnDataSource):
            properties[model.id] = values
        elif "image" in values:
            model.data = values
        else:
            sources[model.id] = {name: _plain(column) for name, column in values.items()}
    texts = {name: getattr(frame, name) for name in ("status", "code", "failures", "error")}
    parts = {"number": number, "texts": texts, "sources": sources, "properties": properties}
    return json.dumps(parts)


def _plain(column: Any) -> Any:
    """Return an array, or a list of arrays, as lists. JSON has no NaN, so that is None."""
    if isinstance(column, list):
        return [_plain(each) for each in column]
    return np.where(np.isfinite(column), column, np.array(None)).tolist()
