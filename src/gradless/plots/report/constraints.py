"""Each constraint in words, and where the answer stands against it."""

import math
from typing import Any, NamedTuple

import numpy as np

from gradless.api.load import LoggedRun, LoggedSelection
from gradless.arrays import FloatArray
from gradless.core.constraints import Limits
from gradless.core.digits import counted, in_full, to_resolution, with_error
from gradless.core.front import Front
from gradless.core.history import History
from gradless.core.objectives import Objectives
from gradless.core.outputs import spread
from gradless.core.resolution import among
from gradless.core.space import Space
from gradless.plots.report.parts import MOST_ROWS, Check, Level, Table, listed
from gradless.plots.report.subject import has_answer, has_values
from gradless.selection.limits import Reading, readings
from gradless.selection.selector import DEFAULT_CONFIDENCE

# A constraint binds within this share of how far the early evaluations lay from its limit.
_BINDS, _EARLY = 1e-3, 100
# A linear constraint is met to this share of the size of its terms.
_ROUNDING = 1e-9
# A mean that lies so many standard errors within its limit holds with 95% confidence.
_CLEAR = 1.645
_MOST_TERMS = 6


class Standing(NamedTuple):
    name: str
    required: str
    value: str
    verdict: str
    level: Level
    binds: bool = False


def given_limits(run: LoggedRun) -> Limits:
    """Return the limits on outputs, and then the linear constraints, each named by its sum."""
    return _output_limits(run) | {
        name: ends for name, (_, ends) in _linear(run.result.history.space).items()
    }


def requirement(low: FloatArray, high: FloatArray) -> str:
    if (low == low.flat[0]).all() and (high == high.flat[0]).all():
        return range_text(low.flat[0], high.flat[0])
    return f"within the limits given for each of its {low.size:,} entries"


def range_text(low: float, high: float) -> str:
    if low == high:
        return f"exactly {in_full(low)}"
    if math.isinf(low) or math.isinf(high):
        return f"at most {in_full(high)}" if math.isinf(low) else f"at least {in_full(low)}"
    return f"from {in_full(low)} to {in_full(high)}"


def standings(run: LoggedRun) -> list[Standing]:
    """Return how the answer stands against each constraint or, without one, the nearest does."""
    if not has_values(run) or (found := _at_the_answer(run)) is None:
        return []
    (point, means, errors), history, limits = found, run.result.history, _output_limits(run)
    rows, margins = [], []
    for name, ends in limits.items():
        mean = np.asarray(means[name], float)[None]
        error = np.broadcast_to(errors.get(name, 0.0), mean.shape)
        [reading] = readings({name: ends}, {name: mean}, {name: error}, 0)
        seen = np.asarray(history.outputs[name][:_EARLY], float)
        rows.append(_standing(reading, ends, mean, seen, _tolerance(run, name)))
        margins.append(reading.margin)
    if _is_in_doubt(run) and all(row.level == Level.GOOD for row in rows):
        tightest = int(np.argmin(margins))
        rows[tightest] = rows[tightest]._replace(
            verdict="Holds on average, but in too few repeats to be sure",
            level=Level.WARNING,
            binds=False,
        )
    for name, (weights, ends) in _linear(history.space).items():
        mean, slack = (point @ weights)[None], _ROUNDING * (np.abs(point) @ np.abs(weights))
        [reading] = readings({name: ends}, {name: mean}, {name: 0 * mean}, 0)
        rows.append(_standing(reading, ends, mean, history.x[:_EARLY] @ weights, slack))
    return rows


def constraint_table(run: LoggedRun, rows: list[Standing]) -> Table:
    where = "the compromise" if isinstance(run.result, Front) else "the answer"
    where = "the first choice" if run.options.get("top", 1) > 1 else where
    header = "Constraint", "Must be", f"At {where if has_answer(run) else 'the nearest'}", "Verdict"
    shown = sorted(rows, key=lambda row: -row.level) if len(rows) > MOST_ROWS else rows
    marked = [i for i, row in enumerate(shown) if row.level >= Level.WARNING]
    return Table(header, [row[:4] for row in shown[:MOST_ROWS]], [2], len(rows), marked)


def constraint_check(run: LoggedRun, rows: list[Standing]) -> Check:
    level = max(row.level for row in rows)
    worst = listed([row.name for row in rows if row.level == level])
    if not has_answer(run):
        nearest = f" The nearest breaks {worst}." * (level == Level.BAD)
        # Under noise, a mean beyond its limit may be bad luck.
        meets = "seems to meet" if getattr(run.result, "pcs", 1) < DEFAULT_CONFIDENCE else "meets"
        return Check("Constraints", Level.BAD, f"Nothing tried {meets} every constraint.{nearest}")
    if level == Level.BAD:
        return Check("Constraints", level, f"The answer breaks the limit on {worst}.")
    if level == Level.WARNING:
        return Check("Constraints", level, f"It is not certain that the limit on {worst} holds.")
    if run.result.status == "unproven":
        return Check("Constraints", Level.WARNING, "The limits held, but by too little to be sure.")
    few = {1: "The constraint holds", 2: "Both constraints hold"}
    text = few.get(len(rows), f"All {len(rows):,} constraints hold")
    text += " for every design on the front." if isinstance(run.result, Front) else "."
    if binding := [row.name for row in rows if row.binds]:
        where = "compromise" if isinstance(run.result, Front) else "answer"
        text += (
            f" The {where} is right at the limit on {listed(binding)}: it has no margin there, and "
            "easing a limit may improve it."
        )
    return Check("Constraints", Level.GOOD, text)


def _is_in_doubt(run: LoggedRun) -> bool:
    """Say whether a selection doubts its choice: it allows for more than the standard errors."""
    result = run.result
    if not isinstance(result, LoggedSelection) or result.index is None or not result.constraints:
        return False
    aim = run.options.get("confidence") or DEFAULT_CONFIDENCE
    return bool(result.p_feasible[result.index] < aim)


def _output_limits(run: LoggedRun) -> Limits:
    return run.outputs.given_limits if isinstance(run.outputs, Objectives) else run.outputs.limits


def _linear(space: Space) -> dict[str, tuple[FloatArray, Any]]:
    """Return the weights and the ends of each linear constraint, by its sum as text."""
    if (linear := space.linear) is None:
        return {}
    found: dict[str, tuple[FloatArray, Any]] = {}
    for row, weights in enumerate(linear.matrix):
        name = _sum_text(weights, space.names)
        name += f" (row {row})" * (name in found)
        found[name] = weights, (np.array(linear.low[row]), np.array(linear.high[row]))
    return found


def _sum_text(weights: FloatArray, names: list[str]) -> str:
    terms = [
        f"{'−' if weight < 0 else '+'} {f'{abs(weight):g} ' * (abs(weight) != 1)}{name}"
        for weight, name in zip(weights.tolist(), names, strict=True)
        if weight
    ]
    if len(terms) > _MOST_TERMS:
        terms[_MOST_TERMS - 1 :] = [f"+ {counted(len(terms) - _MOST_TERMS + 1, 'more term')}"]
    return " ".join(terms).removeprefix("+ ") or "0"


def _at_the_answer(run: LoggedRun) -> tuple[FloatArray, dict[str, Any], dict[str, Any]] | None:
    """Return the point, its outputs and their standard errors."""
    result, history = run.result, run.result.history
    if isinstance(result, LoggedSelection):
        working = (i for i in result.ranking.tolist() if math.isfinite(result.means[i]))
        if (i := next(working, None)) is None:
            return None
        means, errors = (
            {name: each[i] for name, each in table.items()}
            for table in (result.output_means, result.output_stderr)
        )
        return np.array([i]), means, errors
    if not has_answer(run):
        return _nearest(history)
    if isinstance(result, Front):
        return history.space.point(result.best().x), result.best().outputs, {}
    return history.space.point(result.x), result.outputs, result.outputs_stderr


def _nearest(history: History) -> tuple[FloatArray, dict[str, Any], dict[str, Any]]:
    excess = np.maximum(history.constraints[: len(history.x)], 0).sum(axis=1)
    row = np.nan_to_num(excess, nan=np.inf).argmin()
    return history.x[row], {name: each[row] for name, each in history.outputs.items()}, {}


def _tolerance(run: LoggedRun, name: str) -> float:
    """Return by how much the run let an output miss an equality."""
    outputs = run.outputs
    levels = np.flatnonzero(outputs.tolerance).tolist()
    return max(
        (outputs.tolerance[i] for i in levels if outputs.name_of_level(i) == name), default=0
    )


def _standing(
    reading: Reading, ends: Any, mean: FloatArray, seen: FloatArray, tolerance: float
) -> Standing:
    """Judge the tightest entry of an output, given what the early evaluations had `seen` of it."""
    name, value, error, side, end, margin = reading
    room = end - value if side == "at most" else value - end
    low, high = (spread(each, mean.shape[1:]) for each in ends)
    is_equality = bool(((low == high) & (low == end)).any())
    is_alike = (low == low[0]).all() and (high == high[0]).all()
    required = requirement(low, high) if is_alike else f"{side} {in_full(end)}"
    required = f"exactly {in_full(end)}" if is_equality else required
    if error > 0:
        text = with_error(value, error)
        return Standing(name, required, text, *_noisy_verdict(margin, is_equality))
    text, gap = among(value, seen.ravel()), to_resolution(abs(room), abs(room) / 10)
    if room < -tolerance:
        # However slight the excess, the value must be seen to differ from its limit.
        text = text if float(text) != end else to_resolution(value, abs(room))
        return Standing(name, required, text, f"Broken, by {gap}", Level.BAD)
    if math.isnan(error):
        return Standing(name, required, text, "Held, but in too few repeats", Level.WARNING)
    if is_equality:
        return Standing(name, required, to_resolution(value, 10 * tolerance), "Holds", Level.GOOD)
    distances = np.abs(seen[np.isfinite(seen)] - end)
    if room <= _BINDS * (np.quantile(distances, 0.75) if distances.size else 0):
        return Standing(name, required, text, "Holds, and binds: no margin", Level.GOOD, True)
    return Standing(name, required, text, f"Holds, with {gap} to spare", Level.GOOD)


def _noisy_verdict(margin: float, is_equality: bool) -> tuple[str, Level]:
    errors = f"{abs(margin):,.{0 if abs(margin) >= 10 else 1}f} standard errors"
    if margin <= -_CLEAR:
        return f"Broken, by {errors}", Level.BAD
    if is_equality:
        return "Holds, as far as the noise lets one tell", Level.GOOD
    if margin < _CLEAR:
        average = "Broken" if margin < 0 else "Holds"
        return f"{average} on average, but too close to be sure", Level.WARNING
    return f"Holds, by {errors}", Level.GOOD
