"""The search behind `least_squares`: descents from one start after another, and their answer."""

import dataclasses
import math
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.archive import Archive
from gradless.core.fit import Fit, fit_fields
from gradless.core.generations import Plan
from gradless.core.result import Estimate, Limit, Snapshot, snapshot
from gradless.core.search import Steps, Stop
from gradless.optimizers.fitting.averaging import Averaging
from gradless.optimizers.fitting.descent import Descent
from gradless.optimizers.fitting.descents import GAIN, TURN
from gradless.optimizers.fitting.escapes import Escapes
from gradless.optimizers.fitting.findings import ending
from gradless.optimizers.fitting.spares import Spares
from gradless.optimizers.launch import Builder
from gradless.optimizers.problem import Flat, Problem
from gradless.optimizers.verdict import verdict

# The restarts that may gain nothing, without a budget: after an undetermined end, or a worse one.
_RESTARTS_IF_UNDETERMINED, _RESTARTS_IF_TRAPPED = 3, 15
# An undetermined parameter at this many times its first size is in a valley that never ends.
_FAR_OUT = 100
# After this many, a stalled descent hands over to a search on the cost alone.
_RESTARTS_BEFORE_SAMPLING = 4
# The starts that may fail before any has worked, without a budget.
_MOST_FAILED_STARTS = 100
# Under loud noise, the search for other optima gets this share of a budget.
_SHARE_IF_LOUD = 0.3


class Fitting(Escapes, Averaging, Spares):
    """Descends from the start and, given a budget or a doubtful end, from other points too."""

    def __init__(
        self,
        archive: Archive,
        problem: Problem,
        method: str | Builder,
        noisy: bool | None,
        cap: int,
        state: dict[str, Any],
    ) -> None:
        super().__init__(archive, problem, bool(noisy) or problem.paired, cap)
        self._method, self._may_be_noisy = method, noisy is not False
        self._estimate = Estimate.from_fields(state.get("estimate"), 1)
        self._findings = state.get("fit")
        self._restarts = self._fruitless = 0
        # Whether noise must be averaged, and whether the last search on the cost alone converged.
        self._is_loud = self._is_proven = False
        # An earlier result that is better than any evaluation.
        self._hint: FloatArray | None = None
        if method != "auto":
            self._sampler(method)  # Wrong options are refused before any work.
        if state.get("ended") in list(Stop):
            self.stop_reason = state["ended"]

    def plan(self, plan: Plan) -> None:
        ended, before = self.stop_reason, self._plan
        super().plan(plan)
        is_wider = self.archive.asked < (plan.budget or 0) and plan.budget != before.budget
        if not ended and bool(plan.workers) != bool(before.workers):
            self._begin_again()
            self._lead, self._led, self._best = None, math.inf, self.archive.best
        elif ended and (is_wider or plan.target != before.target or ended == Limit.MAX_TIME):
            self._begin_again()

    def add(self) -> None:
        """An earlier result has no residuals, so it can only be a start."""
        archive = self.archive
        archive.trusts_known = True
        archive.rank_again()
        if archive.best.number >= archive.known[-1].start and archive.best.cost < math.inf:
            self._hint = self._problem.space.coordinates(archive.best.point)
            if self.stop_reason:
                self._begin_again()
        archive.trusts_known = False
        archive.rank_again()
        self._best = archive.best

    def _run(self) -> Steps[str]:
        if self._findings and not (self._lead or self._has_room()):
            return Limit.BUDGET  # It has taken a finished log over, whose answer stands.
        yield from self._open()
        while self._has_room():
            if not self._is_loud and (not self._lead or self._lead.search.measurement):
                yield from self._take_up_others()
            if (lead := self._lead) and not lead.is_settled:
                yield from self._settle(lead)
                if self._lead is not lead or lead.status or not self._has_room():
                    continue
            elif self._is_enough():
                break
            elif lead and self._needs_sampling(lead):
                status = yield from self._sample("auto")
                assert self._lead is not None
                self._lead.is_sampled, self._lead.is_settled = True, False
                self._is_proven = status == Stop.CONVERGED
                continue
            yield from self._restart()
        is_spent = not self._has_room()
        if is_spent and not (self._is_loud or self._has_reached_target()):
            yield from self._await_all()
            yield from self._take_up_others()
        if self._lead and self._is_loud:
            yield from self._average(self._lead)
        elif self._lead and not self._lead.is_settled and not self._has_reached_target():
            yield from self._break_off(self._lead)
            self._conclude(self._lead)
        elif self._lead and self._is_best_lucky(self._lead):
            yield from self._answer_with(self._lead)
        is_tied = self._best.number != self.archive.best.number and not self._has_reached_target()
        if is_tied and self._lead and not self._estimate:
            yield from self._answer_with(self._lead)
        if not self._estimate:
            yield from self._recall_best()
        if self._has_reached_target():
            return Limit.TARGET
        if is_spent or (self._is_loud and self._plan.budget):
            return Limit.MAX_TIME if self._hurried else Limit.BUDGET
        return (self._lead and self._lead.status) or Stop.FAILED

    def _open(self) -> Steps[None]:
        """Begin at the best of the user's start, earlier results and what a last call found."""
        archive, problem, hint = self.archive, self._problem, self._hint
        if self._estimate or (self._lead and self._lead.status == Limit.BUDGET):
            self._led = math.inf  # That descent is over, and a new one takes its point up.
        self._estimate, self._hint, self._repeats = None, None, 1
        starts = [] if hint is None else [hint]
        if not archive.asked and (
            hint is None or (problem.space.start_given and any(hint != problem.start))
        ):
            starts.append(problem.start)
        if starts:
            yield from self._evaluate(np.array(starts))
        if not self._lead and (self._method != "auto" or not len(self._real)):
            yield from self._sample(self._method)
        yield from self._take_up_best(rescales=hint is not None and not problem.space.start_given)

    def _is_enough(self) -> bool:
        """Say whether the restarts are over."""
        lead, budget = self._lead, self._plan.budget
        if not lead:
            return not budget and self._restarts >= _MOST_FAILED_STARTS
        if self._is_loud:
            return self.archive.asked > _SHARE_IF_LOUD * (budget or 0)
        if budget or lead.search.is_exact:
            return lead.search.is_exact
        is_open = lead.uncertainty.undetermined if lead.uncertainty else False
        is_far = np.abs(lead.search.model.centre) > _FAR_OUT * lead.search.terrain.scales.sizes
        if lead.status != Stop.CONVERGED or lead.stopped or np.any(is_open & is_far):
            return self._fruitless >= _RESTARTS_IF_TRAPPED
        return not np.any(is_open) or self._fruitless >= _RESTARTS_IF_UNDETERMINED

    def _needs_sampling(self, lead: Descent) -> bool:
        """At a kink, a jump or a wall of failures, only the cost can lead on."""
        is_due = self._fruitless >= _RESTARTS_BEFORE_SAMPLING
        return is_due and lead.status == Stop.STALLED and not lead.is_sampled

    def _settle(self, lead: Descent) -> Steps[None]:
        """Give the leading descent a turn and, once it has ended, check its end."""
        yield from self._drive(lead, TURN)
        if not lead.status:
            return
        if lead.status == Stop.STALLED:
            yield from self._follow_walls(lead)
            if self._lead is not lead:
                return
        if lead.status == Stop.STALLED and lead.is_sampled and self._is_proven:
            lead.status = Stop.CONVERGED
        self._conclude(lead)
        if (found := lead.uncertainty) and found.dead.any() and not lead.search.is_exact:
            yield from self._revive(lead, np.flatnonzero(found.dead).tolist())
        if self._lead is lead and len(self._real) < len(self._problem.start):
            yield from self._move_discrete(lead)
        if self._lead is lead:
            lead.is_settled = True
            self._is_loud = self._has_room() and (yield from self._hears_noise(lead))
            self._led = self._best.number  # A repeat may have been lucky.
            if self._findings:
                self._findings |= {"rows": [int(self._led)]}

    def _scattered(self) -> FloatArray:
        start, lead = self._problem.random_point(self._rng), self._lead
        scales = lead.search.terrain.scales if lead else self._scales_at(self._box.start)
        start[self._real] = scales.scattered(self._restarts, self._rng)
        self._restarts += 1
        return start

    def _restart(self) -> Steps[None]:
        before = self._best.cost
        yield from self._challenge(self._scattered())
        self._fruitless = 0 if self._best.cost < (1 - GAIN) * before else self._fruitless + 1

    def state(self) -> dict[str, Any]:
        return {"estimate": self._estimate and self._estimate.as_fields(1), "fit": self._findings}

    def snapshot(self) -> Snapshot:
        return snapshot(self.archive, self._estimate)

    def progress(self) -> str:
        return f"best {self.snapshot().fun:.6g}"

    def result(self, status: str) -> Fit:
        archive, lead, problem, found = self.archive, self._lead, self._problem, self._findings
        if found and not (self._estimate or found["rows"] == [archive.best.number]):
            found = None
        if lead and (lead.stopped or lead.status == Stop.FLAT):
            flat = Flat(stopped=tuple(lead.stopped or self._real.tolist()))
            problem = dataclasses.replace(problem, flat=flat)
        fields = fit_fields(archive, self._estimate, found)
        walls = problem.space.names_of(lead.walls) if lead and found else []
        words = verdict(status, archive, None, self._plan, problem)
        words = ending(words, fields, found, self._estimate, self._restarts, walls)
        return Fit(**fields, **words, history=archive.history([]), seed=problem.seed)
