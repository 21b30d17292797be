"""A function of two variables, and the map that is drawn of it."""

import math
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.stats import rankdata

from gradless.arrays import FloatArray
from gradless.core.space import Space
from gradless.playground.loading import explain
from gradless.running.objective import Objective

_MOST_CELLS = 256
_FIRST_CELLS = 4
_SURVEY_SECONDS = 4.0
_MOST_CAUSES = 3


class Terrain:
    """`name` is how the Python line refers to `function`. `batch` is as for `minimize`.

    `lowest` is where the function is least. If that is not given, the map's lowest cell stands in.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        space: Space,
        batch: bool = False,
        lowest: tuple[float, float] | None = None,
    ) -> None:
        self.name, self.space = name, space
        self.lowest, self._knows_lowest = lowest, lowest is not None
        self._causes: dict[Any, str] = {}
        self._objective = Objective(function, space, seed=0, batch=batch)
        self._stream = 0
        self._heights: FloatArray | None = None

    @property
    def noisy(self) -> bool:
        return self._objective.takes_rng

    @property
    def failures(self) -> str:
        """The first few causes of failure, each with a point at which it happened."""
        return "\n\n".join(self._causes.values())

    def evaluate(self, points: FloatArray) -> FloatArray:
        """Return the values, NaN for a failure. The points of one call share a random stream."""
        self._stream += 1
        values, streams, done = np.empty(len(points)), [self._stream] * len(points), 0
        while done < len(points):
            with np.errstate(all="ignore"):
                chunk = self._objective.evaluate(points[done:], streams)
            rows = slice(done, done := done + chunk.size)
            values[rows] = chunk.returned
            for row in np.flatnonzero(~np.isfinite(values[rows])).tolist():
                error = chunk.failures[row].exception if row in chunk.failures else None
                self._note(points[rows][row], values[rows][row], error)
        return np.where(np.isfinite(values), values, np.nan)

    def _note(self, point: FloatArray, value: float, error: BaseException | None) -> None:
        # Messages often hold the point, so a cause is known by its type and its lines.
        calls = traceback.walk_tb(error.__traceback__) if error else ()
        cause = type(error), *(line for _, line in calls)
        if cause not in self._causes and len(self._causes) < _MOST_CAUSES:
            what = f"failed:\n{explain(error)}" if error else f"returned {value}."
            self._causes[cause] = f"At {point.tolist()}, {self.name} {what}"

    def maps(self) -> Iterator[dict[str, Any]]:
        """Yield ever finer images, as far as the function's speed allows, if any are left to do."""
        cells = _FIRST_CELLS
        while self._heights is None:
            began = time.perf_counter()
            heights = self._survey(cells)
            # The next has up to sixteen times the points.
            affordable = cells * math.sqrt(_SURVEY_SECONDS / (time.perf_counter() - began + 1e-9))
            finer = int(min(affordable, 4 * cells, _MOST_CELLS))
            if finer < 1.5 * cells:
                self._heights = heights
            else:
                yield self._image(heights)
                cells = finer
        yield self._image(self._heights)

    def _survey(self, cells: int) -> FloatArray:
        """Return ranks from 0 to 1, which show the shape at any scale of value."""
        low, high = self.space.low, self.space.high
        x, y = (low + (np.arange(cells)[:, None] + 0.5) / cells * (high - low)).T
        values = self.evaluate(points := np.column_stack([np.tile(x, cells), y.repeat(cells)]))
        if not self._knows_lowest and np.isfinite(values).any():
            self.lowest = tuple(points[np.nanargmin(values)])
        ranks = rankdata(values, nan_policy="omit").reshape(cells, cells)
        return ranks / max(1, np.isfinite(ranks).sum())

    def _image(self, heights: FloatArray) -> dict[str, Any]:
        (x, y), (width, height) = self.space.low, self.space.high - self.space.low
        image = heights.astype(np.float32)
        return {"image": [image], "x": [x], "y": [y], "dw": [width], "dh": [height]}
