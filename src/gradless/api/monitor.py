"""Follows a run of `minimize`: its best point, its own reasons to stop, and its result."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gradless.arrays import FloatArray
from gradless.core.history import Recorder
from gradless.core.result import Limit, Result, Snapshot
from gradless.core.search import Incumbent, Stop
from gradless.optimizers.job import Job
from gradless.running.driver import negated
from gradless.running.evaluator import Evaluator

if TYPE_CHECKING:
    from gradless.optimizers.supervisor import Supervisor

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
    """Reviews each generation for the driver."""

    def __init__(
        self,
        search: "Supervisor",
        job: Job,
        evaluator: Evaluator,
        maximize: bool,
        target: float | None,
        callback: Callback | None,
    ) -> None:
        self._search, self._job, self._evaluator = search, job, evaluator
        self._sign = -1.0 if maximize else 1.0
        self._target, self._callback = target, callback
        self._recorder = Recorder(job.space, len(evaluator.objective.functions) - 1, maximize)
        # A generation that a limit cut short is in points, and unknown to the search.
        self._untold = Incumbent(job.start)

    def review(self, points: FloatArray, values: FloatArray) -> str | None:
        if not len(values):
            return None
        self._recorder.add(points, values, self._search)
        if self._search.evaluations < self._evaluator.count:
            self._untold.offer(points, values if self._sign > 0 else negated(values))
        if self._callback is not None:
            x, fun, _ = self._answer()
            snapshot = Snapshot(x, fun, self._evaluator.count, self._evaluator.failures.total)
            if self._callback(snapshot):
                return self._search.stop_reason or Limit.CALLBACK
        return None

    def progress(self) -> tuple[int, str]:
        failures = self._evaluator.failures.total
        _, fun, violation = self._answer()
        note = f"{'around' if self._search.estimate else 'best'} {fun:.6g}"
        note += ", infeasible" if 0 < violation < math.inf else ""
        return self._evaluator.count, note + (f", {failures:,} failed" if failures else "")

    def result(self, status: str) -> Result:
        evaluator, estimate = self._evaluator, self._search.estimate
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

    def _answer(self) -> tuple[Any, float, float]:
        """Return the best point as the user's function takes it, its value and its violation."""
        space, best = self._job.space, self._search.estimate or self._search.best
        point = space.points(best.point[None])
        if not self._search.estimate and self._untold.beats(self._search.best):
            best, point = self._untold, self._untold.point[None]
        fun = self._sign * best.cost if best.cost < math.inf else math.nan
        return space.arguments(point)[0], fun, best.violation

    def _verdict(self, status: str, fun: float, violation: float) -> tuple[str, bool, str]:
        evaluator, estimate = self._evaluator, self._search.estimate
        if status == Limit.INTERRUPTED:
            return status, False, _MESSAGES[status]
        if math.isnan(fun):
            first = evaluator.failures.first
            cause = first.message if first else "The objective returned NaN or infinity."
            return (
                Stop.FAILED,
                False,
                (
                    f"{evaluator.failures.total:,} of {evaluator.count:,} evaluations failed, and left "
                    f"no answer. {cause} Check the objective at the start, or narrow the search."
                ),
            )
        if violation:
            return (
                "infeasible",
                False,
                (
                    f"No feasible point was found. x is the nearest: it breaks the constraints by "
                    f"{violation:.3g} in all. Check that each is g(x) <= 0, or give a larger budget."
                ),
            )
        success = status not in (Stop.DIVERGED, Stop.FAILED)
        message = _MESSAGES.get(status, f"The search stopped: {status}.")
        if status == Limit.BUDGET and self._job.budget is None:
            success, message = (True, _NOISY_CAP) if estimate else (False, _CAPPED)
        if self._target is not None and status != Limit.TARGET:
            success, message = False, f"The target of {self._target:g} was not reached. {message}"
        if estimate and math.isnan(estimate.stderr):
            message += " The objective is noisy, and too little was left to estimate it at x, so stderr is NaN and fun is rough."
        elif estimate:
            message += (
                f" The objective is noisy: fun is the mean of {estimate.count:,} fresh evaluations."
            )
        return status, success, message
