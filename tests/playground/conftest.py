import contextlib
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
# Generous, as a cold cache compiles and the machine may be busy.
PATIENCE_MS = 240_000
MODEL = "name => Bokeh.documents[0].get_model_by_name(name)"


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


@contextlib.contextmanager
def serving(*arguments):
    command = [sys.executable, "-m", "gradless.cli", "play", "--port", "0", "--no-browser"]
    with subprocess.Popen([*command, *arguments], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("These tests drive Chromium, and there is no chromium on PATH.")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=QUIET.split())
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def playground(browser):
    with serving() as url:
        yield url


@pytest.fixture
def serve(browser):
    with contextlib.ExitStack() as stack:
        yield lambda model: stack.enter_context(serving(model))


@pytest.fixture
def open_tab(browser):
    """Opens tabs at laptop size. None may log an error, or ask for anything beyond loopback."""
    context = browser.new_context(viewport={"width": 1280, "height": 720})
    context.set_default_timeout(PATIENCE_MS)
    errors, urls = [], []

    def open_at(url):
        page = context.new_page()
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        for event in ("request", "websocket"):
            page.on(event, lambda request: urls.append(request.url))
        page.goto(url)
        return Tab(page)

    yield open_at
    widths = [page.evaluate("document.documentElement.scrollWidth") for page in context.pages]
    context.close()
    assert not errors
    assert not [url for url in urls if not re.match(r"(http|ws)://127\.0\.0\.1:|data:", url)]
    assert max(widths) <= 1280
