"""The page: its sections in the order in which a reader asks for them."""

from importlib.resources import files
from typing import Any

import jinja2

from gradless.api.load import LoggedRun, LoggedSelection
from gradless.core.digits import counted, in_full
from gradless.core.notebook import as_text, printable
from gradless.plots.failures import Cause, causes_in
from gradless.plots.labels import brief
from gradless.plots.report import trust
from gradless.plots.report.answer import answer
from gradless.plots.report.asked import asked
from gradless.plots.report.constraints import constraint_table, standings
from gradless.plots.report.matters import importances, matters
from gradless.plots.report.pictures import pictures
from gradless.plots.report.subject import is_unfinished, trial_noun
from gradless.plots.report.timing import timing

_MOST_CAUSES = 20
_MOST_ERROR_CHARACTERS = 2000
_MOST_NAMED_VALUES = 12


def render(run: LoggedRun, name: str) -> str:
    """Return the page for a run, under the heading `name`. It needs no other file."""
    result, limits, shares = run.result, standings(run), importances(run)
    checks, causes = trust.checks(run, limits), causes_in(result.history)
    source = files(__package__).joinpath("page.html").read_text("utf-8")
    template = jinja2.Template(
        source, autoescape=True, undefined=jinja2.StrictUndefined, finalize=_printable
    )
    return template.render(
        name=name,
        result=result,
        is_unfinished=is_unfinished(run),
        banner=trust.banner(run, checks),
        asked=asked(run),
        answer=answer(run),
        checks=checks,
        limits=constraint_table(run, limits),
        message=as_text(result.message, _MOST_ERROR_CHARACTERS),
        matters=matters(run, shares),
        noun=trial_noun(run),
        made=counted(result.nfev, trial_noun(run)),
        causes=[_cause_row(run, cause) for cause in causes[:_MOST_CAUSES]],
        rarer=causes[_MOST_CAUSES:],
        method=run.options.get("method"),
        timing=timing(result.history.durations),
        pictures=pictures(run, shares),
    )


def _printable(value: Any) -> Any:
    """What a macro of the template returns is markup, and has been through this already."""
    return value if hasattr(value, "__html__") else printable(str(value))


def _cause_row(run: LoggedRun, cause: Cause) -> dict[str, Any]:
    result, history = run.result, run.result.history
    point = history.x[cause.first : cause.first + 1]
    if isinstance(result, LoggedSelection):
        where = f"design {brief(result.designs[int(point[0, 0])])}"
    else:
        columns = list(history.space.columns(point).items())
        named = [
            f"{name} = {in_full(value) if isinstance(value, float) else as_text(value, 60)}"
            for name, values in columns[:_MOST_NAMED_VALUES]
            for value in values
        ]
        where = ", ".join(named) + (", …" if len(columns) > len(named) else "")
    return vars(cause) | {
        "where": as_text(where, 1000),
        "error": _ends(history.failed[cause.first].error),
    }


def _ends(error: str) -> str:
    """A long message has its reason at the start or at the end."""
    half = _MOST_ERROR_CHARACTERS // 2
    return error if len(error) <= 2 * half else f"{error[:half]}\n…\n{error[-half:]}"
