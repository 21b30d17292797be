"""What every scene has: words, widgets, figures, and a stream of frames."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from bokeh.models.widgets import Button


@dataclass(frozen=True)
class Frame:
    """What to show next: the columns of each source or the properties of another model.

    A text that is None stays as it was. An `interim` frame only shows that work is under way, so
    a paused scene goes on past it.
    """

    changes: dict[Any, dict[str, Any]] = field(default_factory=dict)
    status: str | None = None
    code: str | None = None
    failures: str | None = None
    error: str = ""
    interim: bool = False


class Scene:
    """One page in one tab. A subclass builds `controls` and `figures`, and writes `frames`."""

    title: str
    rule: str
    tips: tuple[str, ...]
    controls: list[Any]
    figures: list[Any]
    paused = False
    _is_stale = False
    _frames: Iterator[Frame] | None = None

    def frames(self) -> Iterator[Frame]:
        """Yield the pictures in turn. It runs in a thread, so it may only read Bokeh's models."""
        raise NotImplementedError

    @property
    def is_waiting(self) -> bool:
        """Whether the scene is paused, and its picture shows every change that has been made."""
        return self.paused and not self._is_stale

    def advance(self) -> Frame | None:
        """Return the next frame, or None if there is none until something changes."""
        if self.is_waiting:
            return None
        if self._frames is None:
            self._frames = self.frames()
        frame = next(self._frames, None)
        self._is_stale = frame is not None and frame.interim
        return frame

    def refresh(self) -> None:
        """Show one more frame, even if paused."""
        self._is_stale = True

    def restart(self) -> None:
        self._frames = None
        self.refresh()

    def restart_on(self, *widgets: Any) -> None:
        for widget in widgets:
            widget.on_change("value", lambda attr, old, new: self.restart())

    def pause_button(self) -> Button:
        self._pause = Button(label="Pause", sizing_mode="stretch_width")
        self._pause.on_click(lambda: self.set_paused(not self.paused))
        return self._pause

    def set_paused(self, paused: bool) -> None:
        self.paused, self._pause.label = paused, "Go on" if paused else "Pause"
