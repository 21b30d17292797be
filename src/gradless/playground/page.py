"""Puts a scene in a tab, and sends its frames as fast as that tab draws them."""

import asyncio
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import Any

from bokeh.core.properties import Int, String
from bokeh.document import Document
from bokeh.events import ConnectionLost, DocumentReady
from bokeh.layouts import column, row
from bokeh.model import DataModel
from bokeh.models import CustomJS

from gradless.playground.loading import explain
from gradless.playground.scene import Frame, Scene

FRAME_MILLISECONDS = 30
_MOST_UNDRAWN_FRAMES = 3
_CONTROLS_WIDTH = 230

# Text goes straight into the page: that needs no new layout, and it cannot be read as HTML.
_SHOW = """
for (const id of ["status", "code", "error"]) {
    const element = document.getElementById(id)
    if (readout.sent && element.textContent != readout[id]) element.textContent = readout[id]
}
const sent = readout.sent
requestAnimationFrame(() => { readout.drawn = sent })
"""
_LOST = """
document.getElementById("error").textContent =
    "The playground has stopped. Run gradless play again, and reload this page."
"""


class Readout(DataModel):
    """The text around the figures, and how many frames were sent and drawn."""

    status = String("")
    code = String("")
    error = String("")
    sent = Int(0)
    # Nothing is sent until the page has loaded and set this.
    drawn = Int(-_MOST_UNDRAWN_FRAMES)


class _Unbuilt(Scene):
    title = "The model did not load"
    rule = "Mend the file, and reload this page."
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
    readout.js_on_change("sent", on_frame)
    document.js_on_event(DocumentReady, on_frame)
    document.js_on_event(ConnectionLost, CustomJS(code=_LOST))
    document.title = f"{pages[here]} · gradless"
    document.template = files(__package__).joinpath("page.html").read_text("utf-8")  # type: ignore[assignment]
    document.template_variables.update(scene=scene, pages=pages, here=here)
    document.add_root(row(column(scene.controls, width=_CONTROLS_WIDTH), *scene.figures, spacing=8))
    document.add_root(readout)

    async def send_frame() -> None:
        # A hidden or closed tab draws nothing, so it costs nothing.
        if scene.paused or readout.sent - readout.drawn >= _MOST_UNDRAWN_FRAMES:
            return
        try:
            # Other tabs go on meanwhile. This tab's events wait for the document's lock.
            frame = await asyncio.to_thread(scene.advance)
        except Exception as error:
            readout.update(status="", error=explain(error), sent=readout.sent + 1)
            return
        if frame is not None:
            frame.apply()
            texts = {"status": frame.status, "code": frame.code, "error": ""}
            readout.update(**{name: text for name, text in texts.items() if text is not None})
            readout.sent += 1

    document.add_periodic_callback(send_frame, FRAME_MILLISECONDS)  # type: ignore[arg-type]
