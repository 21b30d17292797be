"""Numbered points and what came of them, held as arrays so that cheap objectives stay fast."""

from collections.abc import Sequence
from typing import NamedTuple

from gradless.arrays import FloatArray
from gradless.core.outputs import Columns


class Trials(NamedTuple):
    """Points with consecutive numbers from `first`, each with the number of its random stream."""

    first: int
    points: FloatArray
    streams: Sequence[int]

    @property
    def end(self) -> int:
        return self.first + len(self.points)

    def between(self, first: int, end: int) -> "Trials":
        """Return those with numbers from `first`, and below `end`."""
        rows = slice(first - self.first, end - self.first)
        return Trials(first, self.points[rows], self.streams[rows])


class Failed(NamedTuple):
    """Why an evaluation gave no value. `status` is "error", "timeout", "crash" or "nan"."""

    status: str
    error: str


NOT_FINITE = Failed("nan", "The function returned NaN or infinity.")


class Outcomes(NamedTuple):
    """What some trials gave: see `Outputs`. `failed` has an entry for each row that is NaN."""

    values: FloatArray
    extras: Columns
    failed: dict[int, Failed]
    residuals: FloatArray | None = None
