"""Results as text, JSON and CSV."""

import dataclasses
import json
import math
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np

from gradless.api.load import LoggedSelection
from gradless.api.study import Trial
from gradless.cli.csv_text import csv_text
from gradless.core.digits import counted, with_error
from gradless.core.fit import Fit
from gradless.core.front import Design, Front
from gradless.core.history import beside
from gradless.core.notebook import as_text as shortened
from gradless.core.notebook import printable
from gradless.core.resolution import variable_rows
from gradless.core.result import Result, output_text
from gradless.plots.failures import causes_in
from gradless.plots.labels import what_differs, without_middle

Outcome = Result | Front | LoggedSelection

_SHOWN_CAUSES = 5
_SHOWN_DESIGNS = 10
_SHOWN_OF_FRONT, _CELL_CHARACTERS = 15, 28
_LINE_CHARACTERS = 200


def as_text(result: Outcome) -> str:
    """Return the answer, why the run ended, and the commonest causes of failure."""
    if isinstance(result, Front):
        lines = _front_lines(result)
    else:
        lines = _point_lines(result) if isinstance(result, Result) else _design_lines(result)
    failed = f", of which {result.failures:,} failed" if result.failures else ""
    lines += ["", f"{counted(result.nfev, 'evaluation')}{failed}. Seed {result.seed}."]
    causes = causes_in(result.history)
    for cause in causes[:_SHOWN_CAUSES]:
        first, *rest = (line[:_LINE_CHARACTERS] for line in cause.summary.split("\n"))
        lines += [f"  {cause.count:,} x {first}", *(f"      {line}" for line in rest)]
    if rarer := sum(cause.count for cause in causes[_SHOWN_CAUSES:]):
        lines.append(f"  {rarer:,} x rarer causes, which gradless show --csv lists")
    lines.append(f"Status: {result.status}. {result.message}")
    return printable("\n".join(lines))


def _point_lines(result: Result) -> list[str]:
    if math.isnan(result.fun):
        return ["No evaluation has given a value."]
    outputs = [
        f"  {name} = {_output(value, result.outputs_stderr.get(name))}"
        for name, value in result.outputs.items()
    ]
    lines = _parameter_lines(result) if isinstance(result, Fit) else _variable_lines(result)
    return lines + ["Outputs there:", *outputs] * bool(outputs)


def _output(value: Any, error: Any) -> str:
    """An exact output keeps enough digits to show on which side of a limit it lies."""
    return shortened(value, _LINE_CHARACTERS) if error is None else output_text(value, error, "+/-")


def _variable_lines(result: Result) -> list[str]:
    rows = variable_rows(result.history, result.x)
    names = max(len(name) for name, _, _ in rows)
    values = max((len(value) for _, value, whole in rows if whole), default=0)
    best = with_error(result.fun, result.stderr, "+/-") if result.stderr else f"{result.fun:.10g}"
    return [f"Best value: {best}"] + [
        f"  {name:<{names}} = " + (f"{value:<{values}}  (in full {whole})" if whole else value)
        for name, value, whole in rows
    ]


def _parameter_lines(fit: Fit) -> list[str]:
    rows = [
        (name, value, error and f"+/- {error}", remark) for name, value, error, remark in fit.rows()
    ]
    names, values, errors, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    note = f", with {fit.degrees_of_freedom:,} degrees of freedom" * bool(fit.degrees_of_freedom)
    variances = fit.covariance.diagonal()
    if np.isnan(variances).any() and not (variances > 0).any():
        note += ". There are no standard errors"
    return [f"Sum of squares, or of the loss: {fit.fun:.10g}{note}."] + [
        f"  {name:<{names}} = {value:<{values}} {error:<{errors}}  {remark}".rstrip()
        for name, value, error, remark in rows
    ]


def _front_lines(front: Front) -> list[str]:
    if not len(front):
        return ["No feasible design has been found."]
    chosen = front.compromise_index
    rows = np.union1d(front.spread(_SHOWN_OF_FRONT - 1), chosen)
    columns = [list(map(_brief, each)) for each in zip(*front.rows(rows, "+/-"), strict=True)]
    columns = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
    marks = [" ", *("*" if row == chosen else " " for row in rows)]
    goals = ", ".join(f"{goal} {name}" for name, goal in front.objectives.items())
    some = f"{len(rows)} of the {len(front):,} designs" if len(rows) < len(front) else "The designs"
    lines = [f"{some} on the front ({goals}). * is the suggested compromise."]
    lines += map("  ".join, zip(marks, *columns, strict=True))
    return lines + ["For all of them, give gradless show --front."] * (len(rows) < len(front))


def _brief(text: str) -> str:
    return shortened(" ".join(text.split()), _CELL_CHARACTERS)


def _design_lines(result: LoggedSelection) -> list[str]:
    if not np.isfinite(result.means).any():
        return ["No design has given a value."]
    best = "none" if result.index is None else f"{result.best!r:.200}"
    lines = [f"Best design: {best} (pcs {math.floor(result.pcs * 1000) / 1000})"]
    shown = result.ranking[:_SHOWN_DESIGNS].tolist()
    names, _ = what_differs([result.designs[i] for i in shown])
    for i, name in zip(shown, names, strict=True):
        limits = "".join(f"; {reading}" for reading in result.readings(i))
        found = f"{result.measure} {result.describe(i)} from {result.counts[i]:,} replications"
        line = f"  {without_middle(name, _LINE_CHARACTERS)}: {found}{limits}"
        lines.append(line.replace(" ± ", " +/- "))
    more = len(result.counts) - len(shown)
    return lines + [f"  and {more:,} more, which gradless show --json lists"] * bool(more)


def as_json(result: Outcome) -> str:
    """Return an object with the result's fields, but for its history."""
    names = [each.name for each in dataclasses.fields(result) if each.name != "history"]
    names = [name for name in names if not name.startswith("_")]
    names += ["correlation"] * isinstance(result, Fit) + ["compromise"] * isinstance(result, Front)
    return json_text({name: getattr(result, name) for name in names})


def json_text(value: Any) -> str:
    return json.dumps(_plain(value), default=str)


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so those are null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Design):
        value = vars(value)
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_csv(result: Outcome, file: TextIO, rows: Front | None = None) -> None:
    """Write a row for each evaluation, or for each design of the front `rows`."""
    source = result.history if rows is None else rows
    table = dict(_flat(source.table(), result.history.space.names))
    if isinstance(result, LoggedSelection):
        designs = np.fromiter(result.designs, object, len(result.designs))
        table = {"design": designs[table["index"]]} | table
    elif isinstance(result, Fit):
        beside(table, list(_error_columns(result).items()))
    file.writelines(csv_text(table))


def _error_columns(fit: Fit) -> dict[str, Any]:
    """Return columns that are empty but in the answer's row."""
    history, errors = fit.history, np.sqrt(fit.covariance.diagonal()).tolist()
    cells = {
        f"stderr({name})": "" if math.isnan(error) else error
        for name, error in zip(history.space.names, errors, strict=True)
    }
    cells["undetermined"] = " ".join(fit.undetermined)
    cells["at_bound"] = " ".join(fit.at_bound)
    there = (history.x == history.space.point(fit.x)).all(axis=1)
    answer = np.flatnonzero(there & ~np.isnan(history.fun[: len(there)]))[-1:]
    columns = {name: np.full(len(there), "", object) for name in cells}
    for name, cell in cells.items():
        columns[name][answer] = cell
    return columns


def write_trials(trials: list[Trial], file: TextIO) -> None:
    rows = [
        each.x if isinstance(each.x, dict) else {f"x{i}": v for i, v in enumerate(each.x.tolist())}
        for each in trials
    ]
    ids = np.array([each.id for each in trials])
    values = [(name, np.fromiter((row[name] for row in rows), object)) for name in rows[0]]
    file.writelines(csv_text(beside({"id": ids}, values), "\n"))


def _flat(table: dict[str, Any], variables: list[str]) -> Iterator[tuple[str, Any]]:
    """Give each entry of an array output a column, as `stress[0]`, which `known` reads back."""
    for name, column in table.items():
        is_output = column.dtype.hasobject and name not in variables
        first = next((cell for cell in column if cell is not None), None) if is_output else None
        if not isinstance(first, np.ndarray) or not all(
            isinstance(cell, np.ndarray) and cell.dtype.kind in "iuf" and cell.shape == first.shape
            for cell in column
            if cell is not None
        ):
            yield name, column
            continue
        gap = np.full(first.shape, np.nan)
        block = np.array([gap if cell is None else cell for cell in column], float)
        for index in np.ndindex(gap.shape):
            yield f"{name}{list(index)}", block[:, *index]
