"""A progress bar, on a terminal or in a notebook."""

import html
import sys
from collections.abc import Callable
from time import monotonic
from typing import Any

_REFRESH_SECONDS = 0.2


class ProgressBar:
    """Shows `read()`, a count and a note, once a run has lasted long enough to wait for.

    With `wanted=None` it shows on a terminal and in a notebook, and nowhere else.
    """

    def __init__(
        self, wanted: bool | None, total: int | None, read: Callable[[], tuple[int, str]]
    ) -> None:
        self._notebook = _in_notebook()
        self._total, self._read = total, read
        self._display: Any = None
        self._always = bool(wanted)
        if wanted is None:
            wanted = self._notebook or (sys.stderr is not None and sys.stderr.isatty())
        self.wanted, self._due = wanted, monotonic() + _REFRESH_SECONDS

    def tick(self) -> None:
        if monotonic() >= self._due:
            self._draw()
            self._due = monotonic() + _REFRESH_SECONDS

    def close(self) -> None:
        if self._display or self._always:
            self._draw()
            if not self._notebook:
                self._display.stop()

    def _draw(self) -> None:
        count, note = self._read()
        counted = f"{count:,}" if self._total is None else f"{count:,}/{self._total:,}"
        text = f"{counted} evaluations, {note}"
        (self._draw_html if self._notebook else self._draw_text)(count, text)

    def _draw_html(self, count: int, text: str) -> None:
        from IPython.display import display

        bar = f'<progress value="{count}" max="{self._total}"></progress> ' if self._total else ""
        # A kernel may serve a console, or be exported as text, and there only the plain form shows.
        forms = {"text/html": bar + html.escape(text), "text/plain": text}
        if self._display:
            self._display.update(forms, raw=True)
        else:
            self._display = display(forms, raw=True, display_id=True)

    def _draw_text(self, count: int, text: str) -> None:
        from rich import console, progress

        if not self._display:
            self._display = progress.Progress(
                progress.BarColumn(bar_width=24),
                progress.TextColumn("{task.description}", markup=False),
                progress.TimeRemainingColumn(elapsed_when_finished=True),
                console=console.Console(stderr=True),
                auto_refresh=False,
                # Rich would send the user's prints to this console, which is standard error.
                redirect_stdout=sys.stdout is not None and sys.stdout.isatty(),
            )
            self._display.add_task(text, total=self._total)
            self._display.start()
        self._display.update(
            self._display.task_ids[0], completed=count, description=text, refresh=True
        )


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")
