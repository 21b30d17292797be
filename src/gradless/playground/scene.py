"""What every scene has: words, widgets, figures, and a stream of frames."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from bokeh.models.widgets import Button


@dataclass(frozen=True)
class Frame:
    """What to show next: the columns of each source or the properties of another model."""

    changes: dict[Any, dict[str, Any]] = field(default_factory=dict)
    status: str | None = None
    code: str | None = None


class Scene:
    """One page in one tab. A subclass builds `controls` and `figures`, and writes `frames`."""

    title: str
    rule: str
    tips: tuple[str, ...]
    controls: list[Any]
    figures: list[Any]
    paused = False
    _frames: Iterator[Frame] | None = None

    def frames(self) -> Iterator[Frame]:
        """Yield the pictures in turn. It runs in a thread, so it may only read Bokeh's models."""
        raise NotImplementedError

    def advance(self) -> Frame | None:
        """Return the next frame, or None if there are no more until a restart."""
        if self._frames is None:
            self._frames = self.frames()
        return next(self._frames, None)

    def restart(self) -> None:
        self._frames = None

    def restart_on(self, *widgets: Any) -> None:
        for widget in widgets:
            widget.on_change("value", lambda attr, old, new: self.restart())

    def pause_button(self) -> Button:
        button = Button(label="Pause", sizing_mode="stretch_width")

        def toggle() -> None:
            self.paused = not self.paused
            button.label = "Go on" if self.paused else "Pause"

        button.on_click(toggle)
        return button
