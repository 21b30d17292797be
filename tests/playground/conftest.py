import re
import shutil
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
# Generous, as a cold cache compiles and the machine may be busy.
PATIENCE_MS = 240_000
MODEL = "name => Bokeh.documents[0].get_model_by_name(name)"
WIDTH = 1024
# The names of the plots that stick out of the window, or whose legend sticks out of them.
CUT_OFF = """() => [...Bokeh.index.all_views()].filter(view => {
    if (view.model.type != "Legend" || !view.plot_view.model.visible) return false
    const [plot, legend] = [view.plot_view, view].map(each => each.el.getBoundingClientRect())
    return plot.right > innerWidth || legend.left < plot.left || legend.right > plot.right
}).map(view => view.plot_view.model.name)"""


class Player:
    """A scene without a browser. `sources` has what was last shown, by the name of its model."""

    def __init__(self, scene):
        self.scene, self.sources = scene, {}

    def play(self, most=None):
        """Return the last of the frames, or None if there are none."""
        frame = None
        for frame in islice(iter(self.scene.advance, None), most):
            self.sources |= {model.name: values for model, values in frame.changes.items()}
        return frame

    def set(self, title, label):
        """Move the menu or slider of this title to where it reads `label`."""
        widget = next(w for w in self.scene.controls if getattr(w, "title", "").startswith(title))
        is_menu = hasattr(widget, "options")
        widget.value = label if is_menu else widget.format.args["labels"].index(label)

    def press(self, label):
        from bokeh.events import ButtonClick

        [button] = [b for each in self.scene.controls for b in each.select({"label": label})]
        button._trigger_event(ButtonClick(button))

    def point(self, kind, figure, x, y):
        [plot] = [p for each in self.scene.figures for p in each.select({"name": figure})]
        plot._trigger_event(kind(plot, x=x, y=y))


@pytest.fixture
def player():
    return Player


class Tab:
    """A page as its user sees and handles it."""

    def __init__(self, page):
        self.page = page

    def text(self, element="status"):
        return self.page.locator(f"#{element}").text_content()

    def wait_for(self, pattern, element="status"):
        """Wait until an element's text matches, and fail at once if the page shows an error."""
        self.page.wait_for_function(
            """([pattern, element]) => {
                const text = id => document.getElementById(id).textContent
                if (element != "error" && text("error")) throw new Error(text("error"))
                return new RegExp(pattern).test(text(element))
            }""",
            arg=[pattern, element],
        )
        return self.text(element)

    def wait_until(self, source, condition):
        """Wait until a JavaScript condition holds of a source's `data`."""
        self.page.wait_for_function(
            f"name => {{ const data = ({MODEL})(name).data; return {condition} }}", arg=source
        )

    def columns(self, source, *names):
        script = f"([name, keys]) => keys.map(key => Array.from(({MODEL})(name).data[key]))"
        return np.array(self.page.evaluate(script, [source, names]), float)

    def pixel(self, figure, point):
        return self.page.evaluate(
            f"""([name, [x, y]]) => {{
                const view = Bokeh.index.get_one(({MODEL})(name))
                const box = view.canvas_view.el.getBoundingClientRect(), frame = view.frame
                return [box.left + frame.x_scale.compute(x), box.top + frame.y_scale.compute(y)]
            }}""",
            [figure, list(map(float, point))],
        )

    def watch_width(self, figure):
        """Return a handle on the list of each width that `figure` takes from now on."""
        return self.page.evaluate_handle(
            f"""name => {{
                const plot = ({MODEL})(name), widths = []
                plot.properties.inner_width.change.connect(() => widths.push(plot.inner_width))
                return widths
            }}""",
            figure,
        )

    def is_shown(self, figure):
        return self.page.evaluate(f"name => ({MODEL})(name).visible", figure)

    def tick_labels(self, figure):
        """Return the labels of the x axis and of the y axis."""
        return self.page.evaluate(
            f"""name => [({MODEL})(name).below[0], ({MODEL})(name).left[0]].map(axis => {{
                const view = Bokeh.index.get_one(axis)
                const ticks = view.tick_coords.major[view.dimension]
                return view.compute_labels(ticks).items.map(item => item.text)
            }})""",
            figure,
        )

    def drag(self, figure, start, end, rest_ms=0):
        self.page.mouse.move(*self.pixel(figure, start))
        self.page.mouse.down()
        self.page.wait_for_timeout(rest_ms)
        self.page.mouse.move(*self.pixel(figure, end), steps=4)
        self.page.mouse.up()

    def slide(self, title, key):
        self.page.locator(".bk-Slider", has_text=re.compile(title)).get_by_role("slider").press(key)

    def choose(self, title, option):
        self.page.locator(".bk-Select", has_text=title).locator("select").select_option(option)

    def press(self, label):
        self.page.get_by_role("button", name=label).click()


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("These tests drive Chromium, and there is no chromium on PATH.")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=QUIET.split())
        context = launched.new_context(viewport={"width": WIDTH, "height": 768})
        context.set_default_timeout(PATIENCE_MS)
        yield context
        launched.close()


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    """The file whose `model` is on the server's first page. Each new tab reads it again."""
    path = tmp_path_factory.mktemp("served") / "model.py"
    path.write_text("model = sum")
    return path


@pytest.fixture(scope="module")
def playground(browser, model_file):
    command = [sys.executable, "-m", "gradless.cli", "play", f"{model_file}:model"]
    command += ["--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


@pytest.fixture
def open_tab(browser, playground):
    """Opens tabs. None may be cut off, log an error, or ask for anything beyond loopback."""
    errors, urls = [], []

    def open_at(path):
        page = browser.new_page()
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        for event in ("request", "websocket"):
            page.on(event, lambda request: urls.append(request.url))
        page.goto(playground + path)
        return Tab(page)

    yield open_at
    widths = [page.evaluate("document.documentElement.scrollWidth") for page in browser.pages]
    cut_off = [name for page in browser.pages for name in page.evaluate(CUT_OFF)]
    for page in browser.pages:
        page.close()
    assert not errors
    assert not [url for url in urls if not re.match(r"(http|ws)://127\.0\.0\.1:|data:", url)]
    assert max(widths) <= WIDTH
    assert not cut_off
