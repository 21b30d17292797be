"""Repeating a log's events, which brings a study to the exact state that it had."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

from gradless.core.generations import Plan
from gradless.core.trials import Trials
from gradless.running.failures import levels_to_user
from gradless.running.log.contents import Contents, Event
from gradless.running.log.description import decode
from gradless.running.log.writer import LogWriter
from gradless.running.study import Answer, BaseStudy, Setup


class DivergenceError(Exception):
    """The search asked for other trials than the log holds."""


def restored(
    setup: Setup[Answer], stored: Contents | None, log: LogWriter, review: Any = None
) -> tuple[BaseStudy[Answer], bool]:
    """Return the study of a log, and whether `review` stopped it on the way.

    If the search asks for other trials than those stored, as it may with another release or
    processor, they are all kept and a new search takes over. That is an event too.
    """
    seed, width = log.facts["seed"], log.facts.get("width") or 1
    study = BaseStudy(setup, seed, width)
    if stored is None:
        return study, False

    def taken_over(before: float, state: dict[str, Any]) -> BaseStudy[Answer]:
        archive = stored.archive(setup.space, setup.outputs, before)
        study = BaseStudy(setup, seed, width, archive, state)
        study.replan(stored.plan(before))
        study.note = (
            " The replay of the log diverged, as it can with another release or processor. Its "
            f"{archive.nfev:,} evaluations were kept and counted, and the search went on from the "
            "best of them."
        )
        return study

    events = stored.events
    if takeovers := [event for event in events if event.kind == "takeover"]:
        study = taken_over(takeovers[-1].number, takeovers[-1].detail)
        events = events[events.index(takeovers[-1]) + 1 :]
    try:
        for _ in replay(study, stored, events):
            if review and review(study.search):
                return study, True
    except DivergenceError:
        state = {key: decode(stored.facts.get(key)) for key in study.search.state()}
        state["ended"] = (stored.facts.get("result") or {}).get("status")
        study = taken_over(math.inf, state)
        log.event("takeover", state)
        warnings.warn(f"{log.path}:{study.note}", stacklevel=levels_to_user())
    study.first_failure = stored.first_failure
    return study, False


def replay(study: BaseStudy[Any], stored: Contents, events: list[Event]) -> Iterator[None]:
    """Repeat events on a study that has no log, and pause after each generation."""
    archive = study.archive
    archive.outputs.restore(stored.facts)

    def ask(end: int) -> Trials:
        trials = study.search.ask(end - archive.size) or study.search.ask_ahead()
        if trials is None or not stored.holds(trials):
            raise DivergenceError
        archive.open(trials)
        return trials

    for _, kind, first, end, detail in events:
        match kind:
            case "budget":
                study.replan(Plan(**detail))
            case "clock":
                study.hurry()
            case "add":
                study.add(stored.trials(first, end).points, stored.outcomes(first, end, archive))
            case "ask":
                if not end and (study.search.ask(1) or (detail and study.search.ask_ahead())):
                    raise DivergenceError
                while archive.size < end:
                    ask(end)
            case "tell":
                while first < end:
                    block = archive.waiting(first) or ask(end)
                    trials = (
                        block
                        if block.first == first and block.end <= end
                        else block.between(first, min(end, block.end))
                    )
                    outcomes = stored.outcomes(first, trials.end, archive)
                    residuals = stored.residuals(first, trials.end)
                    study.record(trials, outcomes._replace(residuals=residuals))
                    first = trials.end
                    if study.plan.workers or not archive.pending:
                        yield
            case _:  # Another process has had to take over.
                raise DivergenceError
