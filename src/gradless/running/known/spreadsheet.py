"""A CSV file as a spreadsheet saves it, in any locale."""

import csv
import io
import math
import re
import unicodedata
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gradless.running.programs.output import parse_number

_NO_VALUE = {"", "-", "na", "n/a", "null", "none", "#n/a", "#num!", "#div/0!", "#value!"}
# By the decimal mark. Digits may be grouped in threes by the other, and in any locale by spaces.
_NUMBER = (
    r"[-+−]?(?:[1-9]\d?\d?(?:[{1} '’\u00a0\u202f]\d\d\d)+|\d*)(?:[{0}]\d*)?(?:[eEdD][-+−]?\d+)?"
)
_NUMBERS = {marks[0]: re.compile(_NUMBER.format(*marks)) for marks in (".,", ",.")}
# A leading quote keeps a spreadsheet from taking text for a formula.
_GUARD = re.compile(r"^'(?=[-=+@])")

# The cells of each row, by its line.
Rows = dict[int, list[str]]


class Sheet:
    """The table whose header has the most of these `names`, below any titles.

    With no names, it is one column of numbers, which needs no header.

    Attributes
    ----------
    columns : dict
        The text of the cells.
    lines : list
        The line of the file for each row.
    blank_lines : list
        The lines between the header and the last row on which every cell is empty.
    repeated : set
        The names that head more than one column.
    """

    def __init__(self, path: Path, names: list[str]) -> None:
        try:
            text = path.read_text("utf-8-sig")
            readings = {delimiter: _rows(text, delimiter) for delimiter in ",;\t"}
        except (UnicodeError, csv.Error):
            raise ValueError(f"{path} is not CSV in UTF-8. Save it as 'CSV UTF-8'.") from None
        if names:
            delimiter, top = _header_place(readings, names)
            header = readings[delimiter].get(top, [])
        else:
            delimiter, top, header = ",", _above_lone_column(path, readings[","]), [""]
        try:
            _rows(text, delimiter, strict=True)
        except csv.Error as error:
            raise ValueError(
                f"{path} has a quote that is not closed where its cell ends ({error})."
            ) from None
        below = {line: row for line, row in readings[delimiter].items() if line > top}
        rows = {line: row for line, row in below.items() if any(row) and row != header}
        for line, row in rows.items():
            if any(row[len(header) :]):
                raise ValueError(
                    f"{path}, line {line} has {len(row)} cells, and the header {len(header)}. Put "
                    f"quotes around any cell that holds a {delimiter!r}."
                )
            row += [""] * (len(header) - len(row))
        self.lines, last = list(rows), max(rows, default=0)
        self.blank_lines = [line for line, row in below.items() if line < last and not any(row)]
        self.columns = {name: [row[i] for row in rows.values()] for i, name in enumerate(header)}
        self.repeated = {name for i, name in enumerate(header) if name in header[:i]}
        self._path, self._delimiter = path, delimiter

    def column(self, name: str | None) -> list[str]:
        """Return the cells under a name, in any case, or those of a lone column."""
        if name is None:
            return self.columns[""]
        alike = [key for key in self.columns if _folded(key) == _folded(name)]
        if not self.columns:
            raise ValueError(f"{self._path} is empty.")
        if not alike:
            raise ValueError(
                f"{self._path} has no column {name!r}. Its header, the line that names the "
                f"columns, seems to be: {', '.join(self.columns):.500}."
            )
        found = [name] if name in alike else alike
        if len(found) > 1 or found[0] in self.repeated:
            raise ValueError(f"{self._path} has two columns named {name!r}. Delete one.")
        return self.columns[found[0]]

    def number(self, cell: str, label: str) -> Any:
        """Return a cell's number, NaN if it has none, or the array that it has in brackets."""
        if cell.startswith("[") and cell.endswith("]") and "[" not in cell[1:]:
            return np.array([self.number(each.rstrip(","), label) for each in cell[1:-1].split()])
        if cell.casefold() in _NO_VALUE:
            return math.nan
        readings = _readings(cell)
        if len(set(readings.values())) > 1:  # As 1,250 is.
            plain = "," not in cell and self._delimiter != ";"
            readings = {mark: readings[mark] for mark in self._marks or ("." if plain else ".,")}
        if len(set(readings.values())) == 1:
            return readings.popitem()[1]
        if readings:
            raise ValueError(
                f"{label} = {cell!r} could be {' or '.join(map(str, readings.values()))}. Save the "
                "file with no thousands separators, and a point for the decimals."
            )
        if (number := parse_number(cell)) is None:
            raise ValueError(f"{label} = {cell!r} is not a number. Leave out any unit or symbol.")
        return number

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that the cells which can be read only one way show to be in use."""
        cells = (cell for column in self.columns.values() for cell in column)
        return {mark for cell in cells if len(found := _readings(cell)) == 1 for mark in found}


def _readings(cell: str) -> dict[str, float]:
    """Return what a cell means with each decimal mark that it could have."""
    readings = {}
    for mark, pattern in _NUMBERS.items():
        if pattern.fullmatch(cell):
            digits = re.sub(rf"[^-+−\deEdD{mark}]", "", cell).replace(",", ".")
            if (number := parse_number(digits)) is not None:
                readings[mark] = number
    return readings


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _header_place(readings: dict[str, Rows], names: list[str]) -> tuple[str, int]:
    """Return the delimiter, and the line of the header."""
    wanted = set(map(_folded, names))
    fits = {
        (delimiter, line): (len(wanted.intersection(map(_folded, row))), any(row[1:]))
        for delimiter, rows in readings.items()
        for line, row in rows.items()
        if any(row)
    }
    delimiter, top = max(fits, key=fits.__getitem__, default=(",", 0))
    rows = readings[delimiter]
    # Where ";" parts the cells, a lone column shows none, and its commas are not in quotes.
    if len(rows.get(top, [])) == 1 and any(any(rows[line][1:]) for line in rows if line > top):
        delimiter = ";"
    return delimiter, top


def _above_lone_column(path: Path, rows: Rows) -> int:
    """Return the line of the header, or the one before the first number if there is none."""
    filled = [line for line, row in rows.items() if any(row)]
    first = next((line for line in filled if _is_value(rows[line][0])), None)
    if first is None or any(any(rows[line][1:]) for line in filled if line >= first):
        raise ValueError(
            f"{path} is not one column of numbers with decimal points. Give it a header if it has "
            "none, and say which column to read."
        )
    return max((line for line in filled if line < first), default=first - 1)


def _is_value(cell: str) -> bool:
    return cell.casefold() in _NO_VALUE or bool(_readings(cell)) or parse_number(cell) is not None


def _rows(text: str, delimiter: str, strict: bool = False) -> Rows:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    rows = {}
    for row in reader:
        rows[reader.line_num] = [_GUARD.sub("", cell.strip()) for cell in row]
    return rows
