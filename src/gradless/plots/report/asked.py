"""What was asked: the goal, the variables, the constraints and the budget."""

import math

from gradless.api.load import LoggedRun, LoggedSelection
from gradless.core.digits import counted, in_full
from gradless.core.fit import Fit
from gradless.core.front import Front
from gradless.core.space import Space
from gradless.core.variables import Choice, Integer
from gradless.plots.labels import brief
from gradless.plots.report.constraints import given_limits, range_text, requirement
from gradless.plots.report.parts import MOST_ROWS, Section, Table, listed
from gradless.plots.report.subject import objective_name, trial_noun

_MOST_OPTIONS = 20


def asked(run: LoggedRun) -> Section:
    tables = []
    if not isinstance(run.result, LoggedSelection):
        tables.append(_variables(run.result.history.space))
    if limits := given_limits(run):
        rows = [(name, requirement(*ends)) for name, ends in list(limits.items())[:MOST_ROWS]]
        tables.append(Table(("Constraint", "Must be"), rows, total=len(limits)))
    return Section([_goal(run), _means(run)], tables)


def _goal(run: LoggedRun) -> str:
    result, limits = run.result, len(given_limits(run))
    within = f", within {counted(limits, 'constraint')}" * bool(limits)
    extreme = "highest" if run.options.get("goal") == "maximize" else "lowest"
    if isinstance(result, LoggedSelection):
        top, extreme = run.options["top"], "highest" if result.maximize else "lowest"
        return (
            f"Of {counted(len(result.designs), 'design')}, choose the {top if top > 1 else 'one'} "
            f"with the {extreme} {objective_name(run)}{within}.{_sureness(run)}"
        )
    count = len(result.history.space.low)
    if isinstance(result, Front):
        goals = [
            f"{'high' if goal == 'maximize' else 'low'} {name}"
            for name, goal in result.objectives.items()
        ]
        varied = counted(count, "variable")
        return f"Find the best trade-offs between {listed(goals)}, by varying {varied}{within}."
    if isinstance(result, Fit):
        loss = run.options.get("loss")
        how = "sum of the squared" if loss in (None, "linear") else f"{loss} loss of the"
        return (
            f"Fit {counted(count, 'parameter')} of a model to data{within}. Find the lowest "
            f"misfit: the {how} residuals, which are the gaps between the model and the data."
        )
    target = "" if run.plan.target is None else f" Stop at {in_full(run.plan.target)} or better."
    varied = counted(count, "variable")
    return f"Find the {extreme} {objective_name(run)}, by varying {varied}{within}.{target}"


def _sureness(run: LoggedRun) -> str:
    confidence, gap = run.options.get("confidence"), run.options.get("indifference")
    words = f" Be {100 * confidence:g}% sure of the choice." if confidence else ""
    return words + (f" A difference of less than {gap:g} does not matter." if gap else "")


def _means(run: LoggedRun) -> str:
    noun, result = trial_noun(run), run.result
    words = "No budget was set."
    if run.plan.budget:
        words = f"The budget was {counted(run.plan.budget, noun)}."
    what = "A replication is one random run of the simulation for one design."
    if not isinstance(result, LoggedSelection):
        what = "An evaluation tries one setting of the variables"
        what += ", by running an outside program" * run.of_program
        what += ", and its result was entered by hand" * run.by_hand + "."
    if known := int(result.history.known.sum()):
        what += f" The run also had {counted(known, 'earlier result')} to go on."
    return f"{words} {what}"


def _variables(space: Space) -> Table:
    """Neighbours without names that have the same range share a row."""
    rows: list[list[str]] = []
    for column, name in enumerate(space.names):
        text = _range(space, column, name)
        if space.variables is None and rows and rows[-1][1] == text:
            rows[-1][0] = f"{rows[-1][0].split()[0]} to {name}"
        else:
            rows.append([name, text])
    return Table(("Variable", "May be"), rows[:MOST_ROWS], total=len(rows))


def _range(space: Space, column: int, name: str) -> str:
    kind, low, high = (space.variables or {}).get(name), space.low[column], space.high[column]
    if isinstance(kind, Choice):
        more = len(kind.options) - _MOST_OPTIONS
        options = "; ".join(map(brief, kind.options[:_MOST_OPTIONS]))
        return f"one of: {options}" + f"; and {more:,} more" * (more > 0)
    if low == high:
        return f"fixed at {in_full(low)}"
    words = "any number" if low == -math.inf and high == math.inf else range_text(low, high)
    if isinstance(kind, Integer):
        words = f"a whole number from {low:,.0f} to {high:,.0f}"
    elif space.steps[column]:
        words += f", in steps of {in_full(space.steps[column])}"
    return words + ", on a log scale" * bool(kind and kind.log)
