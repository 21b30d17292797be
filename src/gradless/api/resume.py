"""A run with a log. It replays what the log holds, under each budget in turn, and carries on."""

import contextlib
import dataclasses
import os
import warnings
from typing import Any, Generic

from gradless.api.description import encode
from gradless.api.run import Outcome, Problem, attach_result
from gradless.core.result import Limit
from gradless.core.search import Stop
from gradless.running.driver import drive
from gradless.running.failures import levels_to_user
from gradless.running.log import RunLog
from gradless.running.log_file import PathLike
from gradless.running.progress import ProgressBar
from gradless.running.replay import DivergenceError, LoggedEvaluator

# After these, more budget is of no use.
_FINAL = (Limit.TARGET, Limit.CALLBACK, Stop.EXHAUSTED, Stop.DIVERGED)
# The fields of a result that a reader cannot work out from the evaluations.
_VERDICT = ("nfev", "success", "status", "message", "pcs", "guaranteed", "top_indices")


def run_logged(
    problem: Problem[Outcome],
    path: PathLike,
    accept_edits: bool,
    progress: bool | None,
    running: dict[str, Any],
) -> Outcome:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"log = {path!r} must be the name of a file, such as 'run.db'.")
    objective = problem.objective
    description, code = problem.describe()
    seed = objective.seed if problem.seeded else None
    with contextlib.closing(RunLog(path, description, seed, code, accept_edits)) as log:
        facts = log.writer.facts
        objective.reseed(facts.setdefault("seed", objective.seed))
        shape = {"variables": len(description.get("x0", [0])), "constraints": objective.constraints}
        facts.setdefault("shape", shape)
        budgets = facts.setdefault("budgets", [problem.budget])
        if (problem.budget or 0) > (budgets[-1] or 0):
            budgets = facts["budgets"] = [*budgets, problem.budget]
        budget = problem.budget or budgets[-1]
        with LoggedEvaluator(objective, log, budget=budget or problem.cap, **running) as evaluator:
            evaluator.width = facts.setdefault("width", evaluator.width)
            return _Resumption(problem, log, evaluator).complete(progress, budget)


class _Resumption(Generic[Outcome]):
    """Every decision here depends on the log alone, so that the next call makes it again."""

    def __init__(self, problem: Problem[Outcome], log: RunLog, evaluator: LoggedEvaluator) -> None:
        self._problem, self._log, self._evaluator = problem, log, evaluator
        self._facts = log.writer.facts
        self._begin()
        log.writer.before_commit = self._note_state

    def complete(self, progress: bool | None, budget: int | None) -> Outcome:
        writer, evaluator = self._log.writer, self._evaluator
        writer.commit()
        try:
            result = self._result(self._drive(progress, budget and evaluator.budget))
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                attach_result(error, self._course, evaluator)
                error.add_note(f"The same call resumes from {self._log.path}.")
            elif evaluator.failures.hopeless(evaluator.count) and not evaluator.unreplayed:
                self._facts["hopeless"] = True
            with contextlib.suppress(OSError):  # A full disk may be the error at hand.
                self._finish()
            raise
        if evaluator.failures.all_raised(evaluator.count):
            self._facts["hopeless"] = True
        self._finish()
        return result

    def _begin(self) -> None:
        """Build the first search, or the one that took over when a replay last diverged."""
        self._course = self._problem.course(self._evaluator)
        self._budget: int | None = self._facts["budgets"][0]
        if takeover := self._facts.get("takeover"):
            self._course.adopt(self._evaluator.skip_to(takeover["id"]), takeover["state"])
            self._budget = takeover["budget"]
        self._course.begin(self._budget)

    def _drive(self, progress: bool | None, total: int | None) -> str:
        evaluator = self._evaluator
        while not (status := evaluator.stop_reason):
            course = self._course
            with contextlib.suppress(DivergenceError):
                status = drive(
                    course.search,
                    evaluator,
                    course.review,
                    ProgressBar(progress, total, course.progress),
                    course.negates,
                    first_stream=evaluator.next_id,
                )
            if status in (Limit.TARGET, Limit.CALLBACK):
                break
            if status and (budget := self._next_budget(status)) is not False:
                if not evaluator.stop_reason:
                    self._budget = budget
                    course.begin(budget)
            elif not status or evaluator.unreplayed:
                self._take_over()
            else:
                break
        return status

    def _next_budget(self, status: str) -> Any:
        """Return the budget of the search that follows one that has ended, or else False."""
        evaluator = self._evaluator
        if status in _FINAL or evaluator.count >= evaluator.budget:
            return False
        if status == Limit.MAX_TIME:
            # The time that ran out may have been an earlier call's.
            again = evaluator.unreplayed or evaluator.real_time_used() < 0.5
            if not again:
                return False
            if self._budget is None or self._budget > evaluator.count:
                return self._budget
        spent = max(self._budget or 0, evaluator.count)
        return next((each for each in self._facts["budgets"] if (each or 0) > spent), False)

    def _take_over(self) -> None:
        """Keep every stored evaluation, and start a new search from the best."""
        stored = self._log.reread()
        self._facts["takeover"] = {
            "id": int(stored.rows.ids[-1]) + 1,
            "count": len(stored.rows.ids),
            "budget": self._facts["budgets"][-1],
            "state": {key: stored.facts.get(key) for key in self._course.state()},
        }
        self._evaluator.rewind(stored)
        self._begin()
        warnings.warn(f"{self._log.path}: {self._takeover_note()}", stacklevel=levels_to_user())

    def _takeover_note(self) -> str:
        return (
            "The replay of the log diverged, as it can with another release, processor or target. "
            f"Its {self._facts['takeover']['count']:,} evaluations were kept and counted, and the "
            "search went on from the best of them."
        )

    def _result(self, status: str) -> Outcome:
        result: Any = self._course.result(status)
        if "takeover" in self._facts:
            message = f"{result.message} {self._takeover_note()}"
            result = dataclasses.replace(result, message=message)
        # A run that was stopped within the replay has nothing new to say.
        if not self._evaluator.unreplayed:
            self._note_state()
            verdict = {
                key: encode(getattr(result, key)) for key in _VERDICT if hasattr(result, key)
            }
            self._update({"result": verdict})
        return result

    def _note_state(self) -> None:
        self._update(self._course.state())

    def _update(self, facts: dict[str, Any]) -> None:
        self._facts |= {key: value for key, value in facts.items() if value != self._facts.get(key)}

    def _finish(self) -> None:
        if self._evaluator.added:
            self._log.ignore_state()
        self._log.writer.commit()
