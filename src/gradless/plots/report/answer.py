"""What the answer is."""

import math

import numpy as np

from gradless.api.load import LoggedRun, LoggedSelection
from gradless.core.digits import counted, in_full, with_error
from gradless.core.fit import Fit
from gradless.core.front import Front
from gradless.core.notebook import as_text
from gradless.core.resolution import among, variable_rows
from gradless.core.result import Result, output_text
from gradless.plots.labels import brief, what_differs
from gradless.plots.report.parts import LONGEST_WORD, MOST_ROWS, Section, Table, listed
from gradless.plots.report.subject import has_answer, has_values, objective_name
from gradless.plots.selection import MOST_DESIGNS

_OF_FRONT = 15
# The columns of a front that fit the page, in characters.
_ROW_CHARACTERS, _BROKEN_WORD_CHARACTERS, _GAP_CHARACTERS = 90, 20, 2
_WHOLE_FRONT = (
    "The first table is an extract, with only the designs and the columns that fit. The command "
    "“gradless show --front” prints all of it."
)
_DIGITS_NOTE = (
    "Values are rounded to what the run resolved. To repeat the result, copy them in full."
)


def answer(run: LoggedRun) -> Section:
    result = run.result
    if not has_values(run):
        return Section(["There is no answer."])
    if isinstance(result, LoggedSelection):
        return _choice(run, result)
    if not has_answer(run):
        return Section(["There is no answer, as no design that was tried meets the constraints."])
    return _front(result) if isinstance(result, Front) else _point(run, result)


def value_text(result: Result) -> str:
    if result.stderr:
        return with_error(result.fun, result.stderr)
    return among(result.fun, result.history.fun)


def _point(run: LoggedRun, result: Result) -> Section:
    words = f"The {objective_name(run)} is {value_text(result)} at the setting below."
    history = result.history
    if not result.stderr and len(history.x) and history.feasible[0] and not history.known[0]:
        first = among(history.fun[0], history.fun)
        words += f" It was {first} at the first evaluation." * (first != value_text(result))
    rows = variable_rows(history, result.x, MOST_ROWS)
    table = Table(("Variable", "Value", "In full"), rows, (1, 2), len(result.x))
    if isinstance(result, Fit):
        table = _parameters(result, [whole or shown for _, shown, whole in rows])
    notes = [_DIGITS_NOTE] * any(row[-1] for row in table.rows)
    others = [
        (name, output_text(value, result.outputs_stderr.get(name, 0)))
        for name, value in result.outputs.items()
        if name != run.outputs.name and name not in run.outputs.limits
    ]
    outputs = Table(("Other output", "Value"), others[:MOST_ROWS], total=len(others))
    return Section([words, *notes], [table, outputs])


def _parameters(fit: Fit, in_fulls: list[str]) -> Table:
    header = "Parameter", "Value", "Standard error", "Remark", "In full"
    rows = [
        (*row, whole * isinstance(value, float))
        for row, whole, value in zip(
            fit.rows(), in_fulls, fit.x.values() if isinstance(fit.x, dict) else fit.x, strict=False
        )
    ]
    marked = [i for i, row in enumerate(rows) if row[0] in fit.undetermined]
    return Table(header, rows, (1, 2, 4), len(fit.x), marked)


def _front(front: Front) -> Section:
    chosen, space = front.compromise_index, front.history.space
    indices = np.union1d(front.spread(_OF_FRONT - 1), chosen)
    header, *rows = front.rows(indices)
    goals = [
        f"{name} = {front.objective_text(chosen, i)}" for i, name in enumerate(front.objectives)
    ]
    words = (
        f"The front has {counted(len(front), 'design')}. For each, no other that was found is "
        "better in every objective. The suggested compromise, which gives up least in its worst "
        f"objective, has {listed(goals)}."
    )
    x = front.best().x
    values = x.values() if isinstance(x, dict) else x.tolist()
    setting = [
        (name, in_full(value) if isinstance(value, float) else as_text(value))
        for name, value in zip(space.names[:MOST_ROWS], values, strict=False)
    ]
    # The objectives come first, as they are what a reader chooses by.
    first, count = len(space.names), len(front.objectives)
    order = [*range(first, first + count), *range(first), *range(first + count, len(header))]
    widths = np.cumsum([_width([header[i], *(row[i] for row in rows)]) for i in order])
    order = order[: max(count, int((widths <= _ROW_CHARACTERS).sum()))]
    designs = Table(
        ["", *(header[i] for i in order)],
        [
            ["compromise" * bool(index == chosen), *(row[i] for i in order)]
            for index, row in zip(indices, rows, strict=True)
        ],
        range(len(order) + 1),
        len(front),
    )
    compromise = Table(("Variable", "At the compromise, in full"), setting, [1], first)
    is_whole = len(order) == len(header) and len(rows) == len(front)
    return Section([words] + [_WHOLE_FRONT] * (not is_whole), [designs, compromise])


def _width(texts: list[str]) -> int:
    """Return the characters that a column takes. Its heading can wrap."""
    word = max(map(len, texts[0].split()), default=0)
    heading = _BROKEN_WORD_CHARACTERS if word > LONGEST_WORD else word
    return max(heading, *map(len, texts[1:])) + _GAP_CHARACTERS


def _choice(run: LoggedRun, result: LoggedSelection) -> Section:
    shown = result.ranking[:MOST_DESIGNS].tolist()
    names, shared = what_differs([result.designs[i] for i in shown])
    words, measure = "No design was chosen.", objective_name(run)
    if has_answer(run):
        best = (
            f"{as_text(brief(result.best), 1000)}, whose {measure} is {_estimate(result, shown[0])}"
        )
        words = f"The choice is {best}."
        if len(result.top) > 1:
            words = f"{len(result.top):,} designs were chosen. The first is {best}."
    header = ["", "Design", measure[0].upper() + measure[1:], "Replications"]
    rows = [
        ["chosen" * (i in result.top_indices), name, _estimate(result, i), f"{result.counts[i]:,}"]
        for i, name in zip(shown, names, strict=True)
    ]
    if result.constraints:
        header.append("Chance that it meets the constraints")
        for row, i in zip(rows, shown, strict=True):
            row.append(chance_text(result.p_feasible[i]) * math.isfinite(result.means[i]))
    notes = [f"All the designs below have {shared}."] * bool(shared)
    return Section([words, *notes], [Table(header, rows, (0, 2, 3, 4), len(result.counts))])


def _estimate(result: LoggedSelection, index: int) -> str:
    if math.isnan(result.estimates[index]):
        return "failed" if result.counts[index] else "not yet run"
    return result.describe(index)


def chance_text(chance: float) -> str:
    """Round down, so as not to claim more than is known."""
    if math.isnan(chance):
        return "not known"
    return "over 99.9%" if chance > 0.999 else f"{math.floor(chance * 1000) / 10:g}%"
