from html.parser import HTMLParser

import matplotlib
import pytest


class Page(HTMLParser):
    """The tags, the addresses, the banner and the table rows of some HTML."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.rows, self.text = set(), [], [], ""
        self._in_cell, self.banner = False, None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]
        if ("id", "verdict") in attrs:
            self.banner = dict(attrs)["class"]
        if tag == "tr":
            self.rows.append([])
        self._in_cell = tag in ("td", "th")
        if self._in_cell:
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self._in_cell = False

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.rows[-1][-1] += data.strip()


@pytest.fixture
def read_html():
    return Page


@pytest.fixture
def plt():
    matplotlib.use("agg")
    from matplotlib import pyplot

    yield pyplot
    pyplot.close("all")
