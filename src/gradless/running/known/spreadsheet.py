"""A CSV file as a spreadsheet saves it, in any locale."""

import csv
import io
import math
import re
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


class Sheet:
    """The table whose header has the most of these `names`, below any titles.

    Attributes
    ----------
    columns : dict
        The text of the cells.
    lines : list
        The line of the file for each row.
    repeated : set
        The names that head more than one column.
    """

    def __init__(self, path: Path, names: list[str]) -> None:
        try:
            text = path.read_text("utf-8-sig")
            readings = {delimiter: _rows(text, delimiter) for delimiter in ",;\t"}
        except (UnicodeError, csv.Error):
            raise ValueError(f"{path} is not CSV in UTF-8. Save it as 'CSV UTF-8'.") from None
        wanted = {name.casefold() for name in names}
        fits = {
            (delimiter, line): (len(wanted.intersection(map(str.casefold, row))), len(row) > 1)
            for delimiter, rows in readings.items()
            for line, row in rows.items()
        }
        delimiter, top = max(fits, key=fits.__getitem__, default=(",", 0))
        try:
            _rows(text, delimiter, strict=True)
        except csv.Error as error:
            raise ValueError(
                f"{path} has a quote that is not closed where its cell ends ({error})."
            ) from None
        header = readings[delimiter].get(top, [])
        rows = {
            line: row for line, row in readings[delimiter].items() if line > top and row != header
        }
        for line, row in rows.items():
            if any(row[len(header) :]):
                raise ValueError(
                    f"{path}, line {line} has {len(row)} cells, and the header {len(header)}. Put "
                    f"quotes around any cell that holds a {delimiter!r}."
                )
            row += [""] * (len(header) - len(row))
        self.lines = list(rows)
        self.columns = {name: [row[i] for row in rows.values()] for i, name in enumerate(header)}
        self.repeated = {name for i, name in enumerate(header) if name in header[:i]}
        self._delimiter = delimiter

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


def _rows(text: str, delimiter: str, strict: bool = False) -> dict[int, list[str]]:
    """Return the rows that are not empty, by their lines."""
    reader, rows = (
        csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict),
        {},
    )
    for row in reader:
        # A leading quote keeps a spreadsheet from taking text for a formula.
        if any(cells := [re.sub(r"^'(?=[-=+@])", "", cell.strip()) for cell in row]):
            rows[reader.line_num] = cells
    return rows
