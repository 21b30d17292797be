"""What the sections of a report are made of."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from gradless.plots.labels import brief, without_middle

MOST_ROWS = 100
_MOST_NAMED, _NAME_CHARACTERS = 5, 120
LONGEST_WORD, _LONGEST_NUMBER = 28, 60


class Level(IntEnum):
    """How much a finding should worry the reader."""

    GOOD = 0
    NOTE = 1
    WARNING = 2
    BAD = 3


class Check(NamedTuple):
    """One finding on trust. From a warning up, the banner repeats it."""

    topic: str
    level: Level
    text: str


@dataclass(frozen=True)
class Table:
    """Rows of text, which are some of `total`. The columns in `numbers` never wrap."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers: Sequence[int] = ()
    total: int = 0
    marked: Sequence[int] = ()

    def wrapping(self, text: str, column: int | None = None) -> str:
        """Return the style of a cell, which breaks a word only if that could widen the page."""
        if column in self.numbers and len(text) < _LONGEST_NUMBER:
            return "whole"
        return "long" if max(map(len, text.split()), default=0) > LONGEST_WORD else "words"


@dataclass(frozen=True)
class Section:
    sentences: list[str]
    tables: list[Table] = field(default_factory=list)


def listed(names: Sequence[object]) -> str:
    """Return some names as a sentence would have them, such as "a, b and c"."""
    texts = [without_middle(brief(name), _NAME_CHARACTERS) for name in names[:_MOST_NAMED]]
    texts += [f"{len(names) - _MOST_NAMED:,} more"] * (len(names) > _MOST_NAMED)
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))
