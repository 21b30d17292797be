"""Follows a run of `minimize`: its best point, its own reasons to stop, and its result."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.history import Recorder
from gradless.core.result import Limit, Result, Snapshot
from gradless.core.search import Incumbent, Search, Stop
from gradless.optimizers.problem import Problem
from gradless.running.driver import negated
from gradless.running.evaluator import Evaluator
from gradless.running.log.description import decode, encode

if TYPE_CHECKING:
    from gradless.optimizers.launch import Method
    from gradless.optimizers.noise.finalists import Estimate
    from gradless.optimizers.supervisor import Supervisor
    from gradless.running.log.file import Rows

Callback = Callable[[Snapshot], object]

_MESSAGES: dict[str, str] = {
    Stop.CONVERGED: "The search converged. To look for a better optimum elsewhere, give a budget.",
    Stop.STALLED: "The search stopped improving. To restart it from other points, give a budget.",
    Stop.DIVERGED: "The variables ran off without limit. Add bounds, or check the sign of f.",
    Stop.FAILED: "The search found only failures around it. Move the start or tighten the bounds.",
    Stop.EXHAUSTED: "Every point of the space was evaluated, so this is the best.",
    Limit.BUDGET: "The budget is spent. A larger one may find a better point.",
    Limit.TARGET: "The target was reached.",
    Limit.MAX_TIME: "The time ran out. A larger max_time may find a better point.",
    Limit.CALLBACK: "The callback stopped the run.",
    Limit.INTERRUPTED: "The run was interrupted.",
}
_CAPPED = "The search had not converged at the default cap on evaluations. Give a larger budget."
_NOISY_CAP = "The default budget is spent. A larger one will find a better point."


class Monitor:
    """The course of `minimize`: see `Course`. With a log, one search may follow another."""

    search: "Supervisor"

    def __init__(
        self,
        evaluator: Evaluator,
        problem: Problem,
        method: "str | Method",
        watch_for_noise: bool,
        maximize: bool,
        target: float | None,
        callback: Callback | None,
    ) -> None:
        self._evaluator, self._method, self._watch = evaluator, method, watch_for_noise
        self._problem = replace(problem, seed=evaluator.objective.seed, width=evaluator.width)
        self.negates, self._sign = maximize, -1.0 if maximize else 1.0
        self._target, self._callback = target, callback
        self._recorder = Recorder(problem.space, evaluator.objective.constraints, maximize)
        # The best of what the search does not know: a generation that was cut short, or the work
        # of an earlier search. It is in points, not coordinates.
        self._untold = Incumbent(problem.space.points(problem.start[None])[0])
        self._earlier: Estimate | None = None
        self._noisy_search: Search | None = None
        self._spent_before = 0

    def begin(self, budget: int | None) -> None:
        # Numba loads here, while the workers are starting.
        from gradless.optimizers.supervisor import Supervisor

        problem, spent = replace(self._problem, budget=budget), self._evaluator.count
        self._problem, self._spent_before = problem, spent
        if spent:
            problem = self._sequel(problem, spent)
        goal = None if self._target is None else self._sign * self._target
        self.search = Supervisor(self._build, problem, self._watch, goal, self._evaluator.time_used)

    def _sequel(self, problem: Problem, spent: int) -> Problem:
        """Return the problem of going on from the answer so far, with random numbers of its own."""
        if hasattr(self, "search"):
            if self.search.stop_reason is not None:
                self._settle()
            self._earlier, best = self._estimate, self.search.best
            if best.beats(self._untold):
                self._untold.offer(problem.space.points(best.point[None]), np.array([best.values]))
        best_seen = problem.space.coordinates(self._untold.point)
        return replace(
            problem,
            start=self._earlier.point if self._earlier else best_seen,
            seed=problem.seed + 16 * spent,
            budget=problem.budget and max(1, problem.budget - spent),
            noisy=problem.noisy or self._earlier is not None,
        )

    def _build(self, problem: Problem) -> Search:
        from gradless.optimizers.registry import build

        if not problem.noisy:
            return build(self._method, problem)
        # A noisy run ends by setting its search aside, so more budget can take that up again.
        if self._noisy_search is None or self._noisy_search.stop_reason is not None:
            self._noisy_search = build(self._method, problem)
        return self._noisy_search

    @property
    def _estimate(self) -> "Estimate | None":
        return self.search.estimate or self._earlier

    def review(self, points: FloatArray, values: FloatArray) -> str | None:
        search, evaluator = self.search, self._evaluator
        if search.evaluations + self._spent_before < evaluator.count:
            self.keep(points, values)
        else:
            self._recorder.add(points, values, search)
        if self._callback is not None and len(values):
            x, fun, _ = self._answer()
            if self._callback(Snapshot(x, fun, evaluator.count, evaluator.failures.total)):
                return search.stop_reason or Limit.CALLBACK
        return None

    def keep(self, points: FloatArray, values: FloatArray) -> None:
        if len(values):
            self._recorder.add(points, values)
            self._untold.offer(points, negated(values) if self.negates else values)

    def adopt(self, rows: "Rows", state: dict[str, Any]) -> None:
        from gradless.optimizers.noise.finalists import Estimate

        self._recorder.step_sizes += decode(state["step_sizes"] or [])
        self.keep(rows.points, rows.values)
        if known := decode(state["estimate"]):
            self._earlier = Estimate(
                self._problem.space.coordinates(np.array(known["point"])),
                self._sign * known["fun"],
                known["stderr"],
                known["violation"],
                known["count"],
            )

    def state(self) -> dict[str, Any]:
        known = None
        if estimate := self._estimate:
            known = {
                "point": self._problem.space.points(estimate.point[None])[0].tolist(),
                "fun": self._sign * estimate.cost,
                "stderr": estimate.stderr,
                "violation": estimate.violation,
                "count": estimate.count,
            }
        steps = [pair[:] for pair in self._recorder.step_sizes if math.isfinite(pair[1])]
        return {"estimate": encode(known), "step_sizes": steps}

    def progress(self) -> tuple[int, str]:
        failures = self._evaluator.failures.total
        _, fun, violation = self._answer()
        note = f"{'around' if self._estimate else 'best'} {fun:.6g}"
        note += ", infeasible" if 0 < violation < math.inf else ""
        return self._evaluator.count, note + (f", {failures:,} failed" if failures else "")

    def result(self, status: str) -> Result:
        if status != Limit.INTERRUPTED:
            self._settle()
        evaluator, estimate = self._evaluator, self._estimate
        x, fun, violation = self._answer()
        reached = self._target is not None and self._sign * fun <= self._sign * self._target
        if reached and not (estimate or violation) and status != Limit.INTERRUPTED:
            status = Limit.TARGET
        status, success, message = self._verdict(status, fun, violation)
        return Result(
            x=x,
            fun=fun,
            stderr=estimate.stderr if estimate else 0.0,
            nfev=evaluator.count,
            failures=evaluator.failures.total,
            success=success,
            status=str(status),
            message=message,
            history=self._recorder.history(),
            seed=evaluator.objective.seed,
        )

    def _settle(self) -> None:
        """If too little was added to estimate a new answer, let the old one stand."""
        latest = self.search.estimate
        if latest and self._earlier and math.isnan(latest.stderr) and self._earlier.stderr >= 0:
            self.search.estimate = self._earlier

    def _answer(self) -> tuple[Any, float, float]:
        """Return the best point as the user's function takes it, its value and its violation."""
        space, best = self._problem.space, self._estimate or self.search.best
        point = space.points(best.point[None])
        if not self._estimate and self._untold.beats(self.search.best):
            best, point = self._untold, self._untold.point[None]
        fun = self._sign * best.cost if best.cost < math.inf else math.nan
        return space.arguments(point)[0], fun, best.violation

    def _verdict(self, status: str, fun: float, violation: float) -> tuple[str, bool, str]:
        evaluator, estimate = self._evaluator, self._estimate
        if status == Limit.INTERRUPTED:
            return status, False, _MESSAGES[status]
        if math.isnan(fun):
            first = evaluator.failures.first
            cause = first.message if first else "The objective returned NaN or infinity."
            message = (
                f"{evaluator.failures.total:,} of {evaluator.count:,} evaluations failed, and left "
                f"no answer. {cause} Check the objective at the start, or narrow the search."
            )
            return Stop.FAILED, False, message
        if violation:
            message = (
                f"No feasible point was found. x is the nearest: it breaks the constraints by "
                f"{violation:.3g} in all. Check that each is g(x) <= 0, or give a larger budget."
            )
            return "infeasible", False, message
        success = status not in (Stop.DIVERGED, Stop.FAILED)
        message = _MESSAGES.get(status, f"The search stopped: {status}.")
        if status == Limit.BUDGET and self._problem.budget is None:
            success, message = (True, _NOISY_CAP) if estimate else (False, _CAPPED)
        if self._target is not None and status != Limit.TARGET:
            success, message = False, f"The target of {self._target:g} was not reached. {message}"
        if estimate and math.isnan(estimate.stderr):
            message += (
                " The objective is noisy, and too little was left to estimate it at x, so stderr "
                "is NaN and fun is rough."
            )
        elif estimate:
            message += (
                f" The objective is noisy: fun is the mean of {estimate.count:,} fresh evaluations."
            )
        return status, success, message
