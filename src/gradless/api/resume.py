"""A run with a log. It replays what the log holds, under each budget in turn, and carries on."""

import contextlib
import dataclasses
import math
import os
import warnings
from typing import Any, Generic

from gradless.api.run import Outcome, Problem, attach_result
from gradless.arrays import FloatArray
from gradless.core.result import Limit
from gradless.core.search import Stop
from gradless.running.driver import drive
from gradless.running.failures import levels_to_user
from gradless.running.log.description import encode
from gradless.running.log.file import PathLike
from gradless.running.log.opening import RunLog
from gradless.running.progress import ProgressBar
from gradless.running.replay import DivergenceError, LoggedEvaluator

# After these, more budget is of no use.
_FINAL = (Limit.TARGET, Limit.CALLBACK, Stop.EXHAUSTED, Stop.DIVERGED)
# The search gives way to one that plans for a smaller budget.
_CUT = "cut"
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
        budget = _plan(log, problem.budget)
        with LoggedEvaluator(objective, log, budget=budget or problem.cap, **running) as evaluator:
            evaluator.width = facts.setdefault("width", evaluator.width)
            return _Resumption(problem, log, evaluator, budget).complete(progress)


def _plan(log: RunLog, given: int | None) -> int | None:
    """Add this call's budget to the log's plan, and return the budget that now holds."""
    facts = log.writer.facts
    budgets = facts.setdefault("budgets", [given])
    if given is None:
        return budgets[-1]
    if given > (budgets[-1] or 0):
        facts["budgets"] = [*budgets, given]
    if log.stored is None or not facts.get("estimate"):
        return given
    # A noisy search cannot just be cut off: it needs its last evaluations for the answer.
    cuts, ids = facts.get("cuts", []), log.stored.rows.ids
    unplanned = given not in (*budgets, *(budget for _, budget in cuts))
    if unplanned and len(ids) < given < (budgets[-1] or math.inf):
        facts["cuts"] = [*cuts, [int(ids[-1]) + 1, given]]
    return given


class _Resumption(Generic[Outcome]):
    """Every decision here depends on the log alone, so that the next call makes it again."""

    def __init__(
        self, problem: Problem[Outcome], log: RunLog, evaluator: LoggedEvaluator, budget: int | None
    ) -> None:
        self._problem, self._log, self._evaluator = problem, log, evaluator
        self._facts, self._final_budget = log.writer.facts, budget
        self._start()
        log.writer.before_commit = self._note_state

    def complete(self, progress: bool | None) -> Outcome:
        evaluator = self._evaluator
        self._log.writer.commit()
        try:
            result = self._result(self._drive(progress))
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

    def _start(self) -> None:
        """Build the first search, or the one that took over when a replay last diverged."""
        self._course = self._problem.course(self._evaluator)
        budget, self._cuts = self._facts["budgets"][0], self._facts.get("cuts", [])
        if takeover := self._facts.get("takeover"):
            self._course.adopt(self._evaluator.skip_to(takeover["id"]), takeover["state"])
            budget, self._cuts = takeover["budget"], self._cuts[takeover["cuts"] :]
        self._begin(budget)

    def _begin(self, budget: int | None) -> None:
        self._budget = budget
        self._course.begin(budget)

    def _drive(self, progress: bool | None) -> str:
        evaluator = self._evaluator
        total = self._final_budget and evaluator.budget
        while not (status := evaluator.stop_reason):
            while self._cut_is_due():
                (_, budget), *self._cuts = self._cuts
                self._begin(budget)
            course = self._course
            bar = ProgressBar(progress, total, course.progress)
            try:
                status = drive(
                    course.search, evaluator, self._review, bar, course.negates, evaluator.next_id
                )
            except DivergenceError:
                self._take_over()
                continue
            if status in (Limit.TARGET, Limit.CALLBACK):
                break
            if status == _CUT or self._carry_on(status):
                continue
            if not evaluator.unreplayed:
                break
            self._take_over()
        return status

    def _review(self, points: FloatArray, values: FloatArray) -> str | None:
        return self._course.review(points, values) or (_CUT if self._cut_is_due() else None)

    def _cut_is_due(self) -> bool:
        return bool(self._cuts) and self._cuts[0][0] <= self._evaluator.next_id

    def _carry_on(self, status: str) -> bool:
        """Follow a search that has ended with the next, if the plan has more in it."""
        evaluator = self._evaluator
        if status in _FINAL or evaluator.count >= evaluator.budget:
            return False
        spent = max(self._budget or 0, evaluator.count)
        later = [budget for budget in self._facts["budgets"] if (budget or 0) > spent]
        if status == Limit.MAX_TIME:
            # The time that ran out may have been an earlier call's.
            if not evaluator.unreplayed and evaluator.real_time_used() > 0.5:
                return False
            if self._budget is None or self._budget > evaluator.count:
                later = [self._budget]
        if later:
            self._begin(later[0])
        return bool(later)

    def _take_over(self) -> None:
        """Keep every stored evaluation, and start a new search from the best."""
        stored = self._log.reread()
        self._facts["takeover"] = {
            "id": int(stored.rows.ids[-1]) + 1,
            "count": len(stored.rows.ids),
            "budget": self._final_budget,
            "cuts": len(self._facts.get("cuts", [])),
            "state": {key: stored.facts.get(key) for key in self._course.state()},
        }
        self._evaluator.rewind(stored)
        self._start()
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
