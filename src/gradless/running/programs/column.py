"""Finding a column of numbers in what a program printed, in bounded memory."""

import re
from array import array

import numpy as np

from gradless.arrays import FloatArray
from gradless.running.programs.output import (
    Output,
    OutputError,
    mismatched,
    parse_number,
    unmatched,
)

_COMMENT_LINE = re.compile(r"\s*(?:[#!%]|//)+")
# Only after a space, as 1.#QNAN is not 1.
_TRAILING_COMMENT = re.compile(r"\s[#!].*")


class _Numbers:
    """Counts numbers, and keeps the first `most`."""

    def __init__(self, most: int) -> None:
        self.kept, self.count, self._most = array("d"), 0, most

    def add(self, number: float) -> None:
        self.count += 1
        if self.count <= self._most:
            self.kept.append(number)


class Column(Output):
    """Reads every match of a pattern or, without one, a column of a table.

    `column` is its name in a header, its place from 1, or None if there is only one.
    """

    def __init__(
        self, pattern: re.Pattern[str] | None, column: str | int | None, most: int
    ) -> None:
        super().__init__(pattern)
        self._column, self._header = column, list[str]()
        # Lines that hold words too count only if there are no others, as progress reports do too.
        self._plain, self._labelled = _Numbers(most), _Numbers(most)
        self._complaint: str | None = None

    def _take_match(self, text: str) -> None:
        if (number := parse_number(text)) is not None:
            self._plain.add(number)
        elif not self._complaint:
            self._complaint = mismatched(text)

    def _take_lines(self, text: str) -> None:
        for line in text.split("\n"):
            comment = _COMMENT_LINE.match(line)
            fields = _fields(line[comment.end() :] if comment else _TRAILING_COMMENT.sub("", line))
            if self._column in fields:
                self._header = fields
            elif fields and not comment:
                self._take_row(line, list(map(parse_number, fields)))

    def _take_row(self, line: str, numbers: list[float | None]) -> None:
        is_plain, place = None not in numbers, 0
        if isinstance(self._column, str):
            # Otherwise a name with a space in it would shift the columns after it.
            if len(numbers) != len(self._header):
                return
            place = self._header.index(self._column)
        elif self._column:
            place = self._column - 1
        elif not is_plain:
            return
        elif len(numbers) > 1 and not self._complaint:
            self._complaint = (
                f"The line {line.strip()[:200]!r} has {len(numbers):,} numbers. Choose one with "
                r"column in [output], or take them all with pattern = '\S+'."
            )
        if place < len(numbers) and (number := numbers[place]) is not None:
            (self._plain if is_plain else self._labelled).add(number)

    def values(self, source: str) -> tuple[FloatArray, int]:
        """Return the first `most` numbers, and how many there were."""
        found = self._plain if self._plain.count else self._labelled
        if self._complaint or not found.count:
            raise OutputError(self._complaint or self._why_none(source))
        return np.array(found.kept), found.count

    def _why_none(self, source: str) -> str:
        if self._pattern:
            return unmatched(self._pattern, source)
        if not (ending := self.tail.rstrip().rpartition("\n")[2][-200:]):
            return f"There is nothing in {source}."
        lack = "holds a number alone"
        if isinstance(self._column, int):
            lack = f"has a number in column {self._column}"
        elif self._header:
            lack = f"has a number under {self._column!r} and a field for each of {self._header}"
        elif self._column:
            lack = f"is a header with the column {self._column!r}"
        return (
            f"No line of {source} {lack}. The last is {ending!r}. In [output], give the column's "
            "place from 1, its name, or a pattern."
        )


def _fields(line: str) -> list[str]:
    """Split a line. A decimal comma must not part a number into two that can be read."""
    delimiter = None
    if ";" in line:
        delimiter = ";"
    elif "," in line and not any(map(_is_several_numbers, line.split(","))):
        delimiter = ","
    elif "\t" in line.strip() and not _is_several_numbers(line):
        delimiter = "\t"
    return [field.strip().strip('"') for field in line.strip().rstrip(",;").split(delimiter)]


def _is_several_numbers(text: str) -> bool:
    return len(words := text.split()) > 1 and None not in map(parse_number, words)
