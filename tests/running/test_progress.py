import sys
from types import SimpleNamespace
from unittest.mock import Mock

from gradless.running.progress import ProgressBar


def test_a_kernel_gets_one_display_that_is_updated_as_html_and_as_text(monkeypatch):
    display, shell = Mock(), SimpleNamespace(kernel=None)
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    readings = iter([(3, "best 9"), (7, "a < b")])
    bar = ProgressBar(True, 10, lambda: next(readings))
    bar.close()
    bar.close()
    display.assert_called_once()
    [forms], options = display.return_value.update.call_args
    assert options == {"raw": True}
    assert forms == {
        "text/plain": "7/10 evaluations, a < b",
        "text/html": '<progress value="7" max="10"></progress> 7/10 evaluations, a &lt; b',
    }
