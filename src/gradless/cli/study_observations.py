"""From a study's `[observations]` to the numbers that a model is fitted to."""

import math
from pathlib import Path

import numpy as np

from gradless.cli.study_file import ObservationsTable, StudyFile
from gradless.running.known.spreadsheet import Sheet
from gradless.running.programs.observations import Observations

_MOST_NAMED_LINES = 5


def read_observations(study: StudyFile, table: ObservationsTable) -> Observations:
    path = study.folder / table.file
    if not path.is_file():
        study.refuse(
            "observations.file",
            f"{table.file} is not in {study.folder}. Paths are relative to the study.",
        )
    try:
        return _read(path, table)
    except (OSError, ValueError) as error:
        study.refuse("observations", str(error))


def _read(path: Path, table: ObservationsTable) -> Observations:
    names = [name for name in (table.column, table.uncertainty) if isinstance(name, str)]
    sheet = Sheet(path, names)
    values = _numbers(sheet, path, table.column, sheet.lines)
    observed = [line for line, value in values.items() if not math.isnan(value)]
    if not observed:
        raise ValueError(f"{path} holds no observations.")
    if isinstance(table.uncertainty, str):
        uncertainties = _numbers(sheet, path, table.uncertainty, observed)
    else:
        uncertainties = dict.fromkeys(observed, table.uncertainty)
    for line, uncertainty in uncertainties.items():
        if not uncertainty > 0:
            found = "missing" if math.isnan(uncertainty) else f"{uncertainty:g}"
            raise ValueError(
                f"{path}, line {line}: the uncertainty is {found}. Give one above zero, or leave "
                "the observation empty."
            )
    # With no other column, such as a time, a blank line is all that a missing observation leaves.
    is_bare = len(sheet.columns.keys() - {""}) <= max(len(names), 1)
    blanks = sheet.blank_lines if is_bare else []
    lines = sorted([*sheet.lines, *blanks])
    missing = sorted(set(lines).difference(observed))
    origin = f"The observations are lines {lines[0]:,} to {lines[-1]:,} of {table.file}."
    if missing:
        named = ", ".join(map(str, missing[:_MOST_NAMED_LINES]))
        more = " and more" * (len(missing) > _MOST_NAMED_LINES)
        origin += f" Each empty one counts as a missing observation: line {named}{more}."
    if is_bare:
        origin += " For one that is missing at the start or the end, write NA."
    elif sheet.blank_lines:
        origin += f" Blank lines, such as line {sheet.blank_lines[0]:,}, do not count."
    return Observations(
        np.array([values.get(line, math.nan) for line in lines]),
        np.array([uncertainties.get(line, math.nan) for line in lines]),
        origin,
    )


def _numbers(sheet: Sheet, path: Path, name: str | None, lines: list[int]) -> dict[int, float]:
    """Return a column's number on each of these lines, or NaN if it has none."""
    cells, numbers = dict(zip(sheet.lines, sheet.column(name), strict=True)), {}
    for line in lines:
        label = f"{path}, line {line}: {name or 'the observation'}"
        number = numbers[line] = sheet.number(cells[line], label)
        if not isinstance(number, float) or math.isinf(number):
            raise ValueError(f"{label} = {cells[line]!r} must be one finite number, or empty.")
    return numbers
