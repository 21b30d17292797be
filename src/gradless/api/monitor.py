"""Follows a run of `minimize`: its best point, its own reasons to stop, and its result."""

import math
from collections.abc import Callable
from typing import Any

from gradless.arrays import FloatArray
from gradless.core.history import Recorder
from gradless.core.result import Limit, Result, Snapshot
from gradless.core.search import Search, Stop, lowest
from gradless.core.space import Space
from gradless.running.evaluator import Evaluator

Callback = Callable[[Snapshot], object]

_MESSAGES: dict[str, str] = {
    Stop.CONVERGED: "The search converged. To look for a better optimum elsewhere, give a budget.",
    Stop.STALLED: "The search stopped improving. To restart it from other points, give a budget.",
    Stop.DIVERGED: "The variables ran off without limit. Add bounds, or check the sign of f.",
    Stop.FAILED: "The search found only failures around it. Move the start or tighten the bounds.",
    Limit.BUDGET: "The budget is spent. A larger one may find a better point.",
    Limit.TARGET: "The target was reached.",
    Limit.MAX_TIME: "The time ran out. A larger max_time may find a better point.",
    Limit.CALLBACK: "The callback stopped the run.",
    Limit.INTERRUPTED: "The run was interrupted.",
}
_CAPPED = "The search had not converged at the default cap on evaluations. Give a larger budget."


class Monitor:
    """Reviews each generation for the driver."""

    def __init__(
        self,
        space: Space,
        evaluator: Evaluator,
        maximize: bool,
        target: float | None,
        callback: Callback | None,
    ) -> None:
        self.search: Search | None = None
        self._space, self._evaluator = space, evaluator
        self._sign = -1.0 if maximize else 1.0
        self._target, self._callback = target, callback
        self._recorder = Recorder(space, 0, maximize)
        self._point = space.points(space.start[None])[0]
        self._cost = math.inf

    @property
    def fun(self) -> float:
        return self._sign * self._cost if self._cost < math.inf else math.nan

    @property
    def x(self) -> Any:
        return self._space.arguments(self._point[None])[0]

    def progress(self) -> tuple[int, str]:
        failures = self._evaluator.failures.total
        note = f"best {self.fun:.6g}" + (f", {failures:,} failed" if failures else "")
        return self._evaluator.count, note

    def review(self, points: FloatArray, values: FloatArray) -> str | None:
        if not len(values):
            return None
        self._recorder.add(points, values, self.search)
        costs = values if self._sign > 0 else -values
        best = lowest(costs)
        if costs[best] < self._cost:
            self._point, self._cost = points[best].copy(), float(costs[best])
        stopped = self._callback is not None and self._callback(
            Snapshot(self.x, self.fun, self._evaluator.count, self._evaluator.failures.total)
        )
        if self._target is not None and self._cost <= self._sign * self._target:
            return Limit.TARGET
        return Limit.CALLBACK if stopped else None

    def result(self, status: str, capped: bool) -> Result:
        """Return the result. `capped` says that the budget was ours and not the user's."""
        evaluator = self._evaluator
        success = status not in (Stop.DIVERGED, Stop.FAILED, Limit.INTERRUPTED)
        message = _MESSAGES.get(status, f"The search stopped: {status}.")
        if status == Limit.BUDGET and capped:
            success, message = False, _CAPPED
        if self._target is not None and status != Limit.TARGET:
            success, message = False, f"The target of {self._target:g} was not reached. {message}"
        if self._cost == math.inf and status != Limit.INTERRUPTED:
            first = evaluator.failures.first
            cause = first.message if first else "The objective returned NaN or infinity."
            status, success = Stop.FAILED, False
            message = (
                f"All {evaluator.count:,} evaluations failed. {cause} "
                "Check the objective at the start, or narrow the search to where it works."
            )
        return Result(
            x=self.x,
            fun=self.fun,
            stderr=0.0,
            nfev=evaluator.count,
            failures=evaluator.failures.total,
            success=success,
            status=str(status),
            message=message,
            history=self._recorder.history(),
            seed=evaluator.objective.seed,
        )
