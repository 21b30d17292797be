"""Finding the value in what a program printed, in bounded memory."""

import io
import re
from typing import IO

_BLOCK = 2**20
# A match of several lines may be this long and still straddle two blocks.
_OVERLAP = 2**16
# Fortran writes 1.5D+03, and drops the letter from an exponent of three digits: 0.15-102.
_NUMBER = re.compile(
    r"(?P<mantissa>[-+−]?(?:\d+\.?\d*|\.\d+))"
    r"(?:[edq](?P<exponent>[-+−]?\d+)|(?<=\d)(?P<bare>[-+]\d{3})(?!\d))?"
    r"|(?P<word>[-+]?(?:nan(?:\(\w*\))?|inf(?:inity)?))",
    re.IGNORECASE | re.ASCII,
)


class OutputError(Exception):
    """The output holds no value."""


class Output:
    """Keeps the end of a stream, and the last match of a pattern in all of it."""

    def __init__(self, pattern: re.Pattern[str] | None = None) -> None:
        self._pattern = pattern
        self.tail = ""
        self._match: str | None = None
        self._last_line = ""

    def read(self, stream: IO[bytes]) -> None:
        """Read a stream to its end, and close it."""
        with io.TextIOWrapper(stream, "utf-8-sig", "replace") as text:
            # A block ends with its line, so that no number is cut in two.
            while block := text.read(_BLOCK) + text.readline(_BLOCK):
                overlap = self.tail[-_OVERLAP:]
                if len(overlap) < len(self.tail):
                    overlap = overlap.partition("\n")[2]
                self._search(overlap + block)
                self.tail = (self.tail + block)[-_BLOCK:]

    def _search(self, text: str) -> None:
        if self._pattern is None:
            self._last_line = text.rstrip().rpartition("\n")[2].strip() or self._last_line
            return
        for match in self._pattern.finditer(text):
            start, end = match.span(min(1, self._pattern.groups))
            if start < 0:
                continue
            # A pattern such as ([\d.]+) must not read -1.5D+03 as 1.5.
            start -= text[start - 1 : start] in ("-", "−") and text[start:end][:1] not in "+-"
            number = _NUMBER.match(text, start)
            self._match = text[start : max(end, number.end() if number else 0)].strip()

    def value(self, source: str) -> float:
        """Return the number that the pattern found or, without a pattern, that of the last line."""
        if self._pattern is None:
            if not self._last_line:
                raise OutputError(f"There is nothing in {source}.")
            if (number := parse_number(self._last_line)) is None:
                raise OutputError(
                    f"The last line of {source} is not a number: {self._last_line[-200:]!r}. "
                    "To pick the value out of other text, give [output] a pattern."
                )
        elif self._match is None:
            raise OutputError(f"Nothing in {source} matches the pattern '{self._pattern.pattern}'.")
        elif (number := parse_number(self._match)) is None:
            raise OutputError(f"The pattern found {self._match[:200]!r}, which is not a number.")
        return number


def parse_number(text: str) -> float | None:
    """Read a number as C or Fortran prints it.

    Examples
    --------
    >>> parse_number("1.5D+03"), parse_number("0.25-102"), parse_number("1,5")
    (1500.0, 2.5e-103, None)
    """
    match = _NUMBER.fullmatch(text)
    if match is None or (match["bare"] and "." not in text):
        return None
    if match["word"]:
        return float(match["word"].partition("(")[0])
    return float(f"{match['mantissa']}e{match['exponent'] or match['bare'] or 0}".replace("−", "-"))
