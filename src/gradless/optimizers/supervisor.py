"""The search behind `minimize`: it watches for noise and the target, and estimates under noise."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.result import Limit
from gradless.core.search import Incumbent, Search, Steps
from gradless.optimizers.noise.finalists import Estimate, Replicating
from gradless.optimizers.noise.watch import NoiseWatch
from gradless.optimizers.problem import Problem
from gradless.sampling.streams import generator

NOISY_BUDGET_PER_VARIABLE = 1_000
# With fewer evaluations than this, none is spent on a repeat.
_LEAST_BUDGET_TO_WATCH = 4
# The replications that test a noisy point against the target.
_TEST = 30


class Supervisor(Replicating):
    """Runs `build(problem)`, and builds it again for noise if a repeat shows some.

    Parameters
    ----------
    watch : bool
        Whether to look for noise, if the problem is not known to have it.
    target : float or None
    time_used : callable
        Returns the share of the time limit that has passed.

    Attributes
    ----------
    estimate : Estimate or None
        Under noise, the answer so far.
    """

    _faces_user = False

    def __init__(
        self,
        build: Callable[[Problem], Search],
        problem: Problem,
        watch: bool,
        target: float | None,
        time_used: Callable[[], float],
    ) -> None:
        super().__init__(problem.start, generator(problem.seed + 1), problem.paired)
        self._build, self._problem, self._time_used = build, problem, time_used
        # Finalists differ by little, so only paired comparisons may overrule the search lightly.
        self._doubt = 1.0 if problem.paired else 2.0
        self._watching = watch and (problem.budget or math.inf) >= _LEAST_BUDGET_TO_WATCH
        self._target = -math.inf if target is None else target
        self._budget = problem.budget or NOISY_BUDGET_PER_VARIABLE * len(problem.start)
        self.estimate: Estimate | None = None
        # Built now, so that wrong options are refused before any evaluation.
        self._current = self._search = self._noisy_search() if problem.noisy else build(problem)

    def _run(self) -> Steps[str]:
        if not self._problem.noisy:
            if reason := (yield from self._without_noise()):
                return reason
            if self._problem.budget is None:
                self._budget += self.evaluations
            self._problem = dataclasses.replace(self._problem, start=self.best.point, noisy=True)
            self._current = self._search = self._noisy_search()
        return (yield from self._with_noise())

    def _without_noise(self) -> Steps[str | None]:
        """Return why the search ended, or None as soon as noise shows."""
        search, best, target = self._search, self.best, self._target
        watch = NoiseWatch(len(best.point), self._problem.budget or math.inf)
        reason = None
        while reason is None:
            points = search.ask()
            if self._problem.paired:
                # Declared free of noise, a function of `rng` must always get the same numbers.
                self.streams = [0] * len(points)
            search.tell(values := (yield points))
            reason = (
                Limit.TARGET if best.cost <= target and not best.violation else search.stop_reason
            )
            if self._watching and (reason or self.evaluations >= watch.due):
                other = Incumbent(best.point)
                other = other if other.offer(points[-1:], values[-1:]) else best
                if (yield from watch.check(best, other, self.evaluations)):
                    self.estimate = Estimate(best.point, best.cost)
                    return None
        return reason

    def _shares(self) -> tuple[int, int]:
        """Return the evaluations kept for choosing among finalists, and for the final estimate."""
        budget, problem = self._budget, self._problem
        # Finalists of a smooth problem are close together, and only paired runs tell them apart.
        share = (0.06 if problem.paired else 0.03) if problem.smooth else 0.12
        choosing = min(max(24, share * budget), budget / 6)
        estimating = min(max(30, 0.04 * budget), budget / 4)
        return int(choosing), math.ceil(estimating)

    def _noisy_search(self) -> Search:
        left = self._budget - self.evaluations - sum(self._shares())
        return self._build(dataclasses.replace(self._problem, budget=max(1, left)))

    def _with_noise(self) -> Steps[str]:
        search, end = self._search, self._budget - sum(self._shares())
        # What the search recommended from time to time, each with the costs that it was seeing.
        trail: list[Estimate] = []
        recent: list[FloatArray] = []
        next_mark = next_test = 0.0
        while search.stop_reason is None and self.evaluations < end and not self._hurried():
            points = search.ask()
            self.streams = getattr(search, "streams", None)
            values = yield points[: end - self.evaluations]
            self.streams = None
            if len(values) == len(points):
                search.tell(values)
            recent.append(values)
            if self.evaluations < next_mark:
                continue
            next_mark = self.evaluations * 1.02 + 8
            seen = Estimate.of(search.recommendation, np.concatenate(recent))
            self.estimate, recent = dataclasses.replace(seen, stderr=math.nan, count=0), []
            trail.append(self.estimate)
            if self.best.cost <= self._target and next_test < self.evaluations < end - _TEST:
                next_test = 1.3 * self.evaluations + 2 * _TEST
                if (yield from self._reaches_target(seen.point)):
                    return Limit.TARGET
        return (yield from self._end_noisy_run(self._finalists(trail)))

    def _hurried(self) -> bool:
        return self._time_used() >= 0.85

    def _reaches_target(self, point: FloatArray) -> Steps[bool]:
        test = Estimate.of(point, (yield from self._replicate(point, _TEST)))
        if not self._meets_target(test, errors=3):
            return False
        # A test that passed is itself a little lucky, so it is not the estimate.
        yield from self._conclude(point, min(self._shares()[1], 100))
        return self._meets_target(self.estimate, errors=0)

    def _end_noisy_run(self, finalists: FloatArray) -> Steps[str]:
        """Spend what is left on choosing among the finalists, and then on estimating the winner."""
        hurried, (choosing, estimating) = self._hurried(), self._shares()
        end = min(self._budget, self.evaluations * 9 // 8 + 2) if hurried else self._budget
        left = end - self.evaluations
        if self._search.stop_reason is not None:
            choosing = left
        chosen_by = self.evaluations + min(choosing, left - min(estimating, (left + 1) // 2))
        if self._problem.constrained and chosen_by >= self.evaluations + 2:
            finalists = yield from self._feasible(finalists, (chosen_by - self.evaluations) // 2)
        winner = yield from self._choose(finalists, max(0, chosen_by - self.evaluations))
        yield from self._conclude(finalists[winner], max(1, end - self.evaluations))
        if self._meets_target(self.estimate, errors=1.645):
            return Limit.TARGET
        return Limit.MAX_TIME if hurried else Limit.BUDGET

    def _finalists(self, trail: list[Estimate]) -> FloatArray:
        """Return the search's own answer first, then the best that it passed on the way."""
        trail.sort(key=lambda each: (each.violation, each.cost))
        points = [self._search.recommendation, *getattr(self._search, "alternatives", [])]
        most = 3 + self._problem.paired if self._problem.smooth else 8
        points = _distinct(points + [each.point for each in trail])[:most]
        return np.array(_distinct(points + [self.best.point] * (self.best.cost < math.inf)))

    def _conclude(self, point: FloatArray, count: int) -> Steps[None]:
        self.estimate = Estimate.of(point, (yield from self._replicate(point, count)))
        if self.estimate.cost == math.inf:  # A point that only fails is never the answer.
            self.estimate = Estimate(self.best.point, self.best.cost, violation=self.best.violation)

    def _meets_target(self, estimate: Estimate | None, errors: float) -> bool:
        if estimate is None or estimate.violation:
            return False
        return estimate.cost + errors * estimate.stderr <= self._target


def _distinct(points: list[FloatArray]) -> list[FloatArray]:
    return list({point.tobytes(): point for point in points}.values())
