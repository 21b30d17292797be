"""Columns as the text of a CSV file, in which users' text stays text in a spreadsheet."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic_core import to_json

from gradless.arrays import BoolArray, FloatArray
from gradless.core.notebook import printable

# So many cells and their text stay within the processor's cache.
_CELLS_AT_ONCE = 20_000
# A spreadsheet runs a cell that starts so. Where ";" parts the cells, it starts one too.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-=+@])|^(?=[\t\r])")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
# JSON spells these sizes in another way than Python does: 0.00002 for 2e-05, and 2e-7 for 2e-07.
_WRITTEN_OUT, _SHORT_EXPONENT, _LARGE = (1e-5, 1e-4), (1e-9, 1e-5), 1e16


def csv_text(table: Mapping[str, Any], line_end: str = "\r\n") -> Iterator[str]:
    """Yield the header, and then the rows, many at a time. A float that is NaN is left empty."""
    yield ",".join(map(_cell, table)) + line_end
    columns, rows = list(table.values()), max(1, _CELLS_AT_ONCE // len(table))
    for first in range(0, len(columns[0]), rows):
        yield _lines([column[first : first + rows] for column in columns], line_end)


def _lines(columns: Sequence[Any], line_end: str) -> str:
    numbers = np.full((len(columns[0]), len(columns)), np.nan)
    others = np.empty(numbers.shape, object)
    others.fill("")
    for place, column in enumerate(columns):
        if column.dtype == float:
            numbers[:, place] = column
        else:
            others[:, place] = _cells(column.tolist())
    unlike = _sized(numbers, *_WRITTEN_OUT) | (np.abs(numbers) >= _LARGE)
    others[unlike], numbers[unlike] = numbers[unlike], np.nan
    return _form(numbers, line_end) % tuple(others[np.isnan(numbers)].tolist())


def _form(numbers: FloatArray, line_end: str) -> str:
    """Return the rows as a format string, with a slot for each NaN.

    Most of the work is to spell floats, which Pydantic does six times as fast as Python.
    """
    text = np.frombuffer(bytearray(to_json(numbers.ravel().tolist())), np.uint8)[1:]
    text[-1] = ord(",")
    ends = np.flatnonzero(text == ord(",")).reshape(numbers.shape)
    # Each edit keeps the length, or leaves a mark to replace, as one character is quick to find.
    text[ends[np.isnan(numbers), None] + np.arange(-3, 0)] = list(b"%-s")
    text[ends[_sized(numbers, *_SHORT_EXPONENT)] - 2] = ord("~")
    text[ends[:, -1]] = ord("|")
    return text.tobytes().replace(b"~", b"-0").replace(b"|", line_end.encode()).decode()


def _sized(numbers: FloatArray, least: float, below: float) -> BoolArray:
    return (least <= (sizes := np.abs(numbers))) & (sizes < below)


def _cells(values: list[Any]) -> list[str]:
    """Most columns repeat a few objects, so each is spelled once."""
    keys = list(map(id, values))
    texts = {key: _cell(value) for key, value in dict(zip(keys, values, strict=True)).items()}
    return list(map(texts.__getitem__, keys))


def _cell(value: Any) -> str:
    if isinstance(value, int | float):
        return str(value)
    text = _FORMULA.sub(r"\1'", printable(str(value)))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
