"""The search behind `minimize`: it watches for noise and the target, and estimates under noise."""

import dataclasses
import math
from functools import cached_property
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.archive import Archive
from gradless.core.generations import Generations, Plan
from gradless.core.result import Estimate, Limit, Result, Snapshot, answer, snapshot
from gradless.core.search import Method, Steps, Stop
from gradless.optimizers.constraints.linear import Polytope
from gradless.optimizers.launch import Builder
from gradless.optimizers.noise.finalists import Replicating, estimate_of
from gradless.optimizers.noise.watch import NoiseWatch
from gradless.optimizers.problem import Problem
from gradless.optimizers.recall import Recall
from gradless.optimizers.registry import build
from gradless.optimizers.verdict import verdict
from gradless.sampling.streams import generator

NOISY_BUDGET_PER_VARIABLE = 1_000
# With fewer evaluations than this, none is spent on a repeat.
_LEAST_BUDGET_TO_WATCH = 4
# The replications that test a noisy point against the target.
_TEST = 30
# Step sizes are noted this many evaluations apart, or after this share more. No plot shows more.
_STEP_GAP, _STEP_SHARE = 30, 0.02


class Minimization(Generations[Result], Replicating):
    """Runs a method from the best that the archive has, and builds it again if noise shows.

    It yields points, where the method moves coordinates. `watch` says whether to look for noise,
    and `state` is that of an earlier search on the same archive.
    """

    def __init__(
        self,
        archive: Archive,
        problem: Problem,
        method: str | Builder,
        watch: bool,
        state: dict[str, Any],
    ) -> None:
        super().__init__(archive)
        space = self._space = problem.space
        self._polytope = space.linear and Polytope(space, space.linear)
        if self._polytope:
            problem.region = self._polytope.region
            problem.start = problem.allowed(problem.start[None])[0]
        # Under noise: the answer so far, and the last that was estimated with an error.
        self._estimate = self._settled = Estimate.from_fields(
            state.get("estimate"), archive.outputs.sign
        )
        problem.noisy |= self._estimate is not None
        self._problem, self._method, self._watching = problem, method, watch
        self._paired, self._own_seed = problem.paired, problem.seed + 1 + 16 * archive.asked
        # Finalists differ by little, so only paired comparisons may overrule the search lightly.
        self._doubt = 1.0 if problem.paired else 2.0
        self._step_sizes: list[list[float]] = list(state.get("step_sizes") or [])
        self._next_step, self._noise_shown_at = 0.0, 0
        self._search: Method | None = None
        self._outdated, self._blind = bool(archive.known) and not archive.asked, False
        self._plan = Plan()
        if state.get("ended") in list(Stop):
            self.stop_reason = state["ended"]

    @cached_property
    def _rng(self) -> np.random.Generator:  # type: ignore[override]
        return generator(self._own_seed)

    def plan(self, plan: Plan) -> None:
        ended, new_target = self.stop_reason, plan.target != self._plan.target
        super().plan(plan)
        sign = self.archive.outputs.sign
        self._target = -math.inf if plan.target is None else sign * plan.target
        if self._search is None:
            self._launch()  # Wrong options are refused before any work.
        self._running.budget = self._search_budget()
        has_room = self.archive.asked < (plan.budget or math.inf)
        if ended == Limit.TARGET:
            if new_target:
                self._begin_again()
        elif (
            ended not in (None, Stop.EXHAUSTED, Stop.DIVERGED)
            and has_room
            and (plan.budget or ended == Limit.MAX_TIME)
        ):
            self._begin_again()

    def add(self) -> None:
        """Start again from an earlier result that is the best, unless that may be luck."""
        archive = self.archive
        archive.measure()
        leads = archive.best.number >= archive.known[-1].start and archive.best.cost < math.inf
        if not archive.asked or (leads and not (self._problem.noisy or self.stop_reason)):
            self._outdated = True
            if not self._out:
                self._begin_again()

    def _advance(self, costs: Any) -> None:
        archive, outputs = self.archive, self.archive.outputs
        if outputs.limits and costs is not None:
            archive.measure()
            # Rows that failed before any shape was known were narrower than all from now on.
            finished = archive.size - archive.asked + archive.nfev
            was_blind, self._blind = self._blind, len(archive.failed) == finished
            self._outdated |= was_blind > self._blind and outputs.width != 1 + len(outputs.limits)
        if self._outdated:
            self._begin_again()
            self._steps, costs = self._run(), None
        super()._advance(costs)
        if archive.asked >= self._next_step and self._search:
            self._next_step = archive.asked + max(archive.asked * _STEP_SHARE, _STEP_GAP)
            if math.isfinite(size := self._search.step_size):
                self._step_sizes.append([archive.size, size])

    def _run(self) -> Steps[str]:
        if self._settled and self.archive.asked >= self._budget:
            return Limit.BUDGET
        watch = NoiseWatch(self.archive)
        if self._outdated or self._search is None or self._search.stop_reason:
            self._outdated, self._search = False, None
            if self.archive.known and not self._problem.noisy:
                yield from self._open_with_known(watch)
            self._launch()
        if not self._problem.noisy:
            if reason := (yield from self._without_noise(watch)):
                return reason
            best, self._noise_shown_at = self.archive.best, self.archive.asked
            self._estimate, self._problem.noisy = Estimate(best.point, best.cost), True
            self._launch(same_seed=True)
        while True:
            reason = yield from self._with_noise()
            # The plan may have changed during the ending.
            if reason == Limit.TARGET or self._hurried or self.archive.asked >= self._budget:
                return reason
            if self._search is None or self._search.stop_reason:
                self._launch()

    def _launch(self, same_seed: bool = False) -> None:
        """Build the method from the best so far, with random numbers of its own."""
        self._launched_at = spent = self.archive.asked
        seed = self._running.seed if same_seed else self._problem.seed + 16 * spent
        start, budget = self._best_coordinates(), self._search_budget()
        self._running: Problem = dataclasses.replace(
            self._problem, start=start, seed=seed, budget=budget
        )
        self._search = build(self._method, self._running)

    def _best_coordinates(self) -> FloatArray:
        best = self._estimate or self.archive.best
        return self._space.coordinates(best.point) if best.cost < math.inf else self._problem.start

    def _search_budget(self) -> int | None:
        if self._problem.noisy:
            return max(1, self._budget - self._launched_at - sum(self._shares()))
        return self._plan.budget and max(1, self._plan.budget - self._launched_at)

    def _points_of(self, coordinates: FloatArray) -> FloatArray:
        points = self._space.points(coordinates)
        return self._polytope.nearest(points) if self._polytope else points

    def _checks_noise(self) -> bool:
        return self._watching and (self._plan.budget or math.inf) >= _LEAST_BUDGET_TO_WATCH

    def _open_with_known(self, watch: NoiseWatch) -> Steps[None]:
        """Evaluate the user's start. The first check for noise is to repeat the best known row."""
        archive, start = self.archive, self._points_of(self._problem.start[None])
        self.streams = [0] if self._paired else None
        if (
            self._space.start_given
            and not archive.asked
            and not (archive.points == start).all(axis=1).any()
        ):
            yield start
        best = archive.best
        is_known = best.cost < math.inf and archive.is_known()[int(best.number)]
        if is_known and self._watching:
            failures = archive.failures
            if (yield from watch.check(best, self._plan.budget)) or archive.failures > failures:
                archive.trusts_known, watch.due = False, 0
                archive.rank_again()

    def _without_noise(self, watch: NoiseWatch) -> Steps[str | None]:
        """Return why the search ended, or None as soon as noise shows."""
        search, archive, recall, reason = self._search, self.archive, Recall(self.archive), None
        assert search is not None
        if archive.asked and self._has_reached_target():
            return Limit.TARGET
        while not (reason := reason or search.stop_reason):
            coordinates = search.ask()
            points = self._points_of(coordinates)
            if self._paired:
                # Declared free of noise, a function of `rng` must always get the same numbers.
                self.streams = [0] * len(points)
            if recall.rows:
                costs = yield from recall.complete(coordinates, points)
            else:
                costs = yield points
            search.tell(costs)
            # The search's own best is at hand, and spares ranking the archive each generation.
            reached = (
                search.best or archive.best
            ).cost <= self._target and self._has_reached_target()
            reason = Limit.TARGET if reached else search.stop_reason
            if (reason or archive.asked >= watch.due) and self._checks_noise():
                other = self._problem.incumbent(points[-1])
                other = other if other.offer(points[-1:], costs[-1:]) else archive.best
                if (yield from watch.check(other, self._plan.budget)):
                    return None
        return reason

    def _has_reached_target(self) -> bool:
        return self.archive.best.cost <= self._target and not self.archive.best.violation

    @property
    def _budget(self) -> int:
        default = NOISY_BUDGET_PER_VARIABLE * len(self._problem.start) + self._noise_shown_at
        return self._plan.budget or default

    def _shares(self) -> tuple[int, int]:
        """Return the evaluations kept for choosing among finalists, and for the final estimate."""
        budget, problem = self._budget, self._problem
        # Finalists of a smooth problem are close together, and only paired runs tell them apart.
        share = (0.06 if problem.paired else 0.03) if problem.smooth else 0.12
        choosing = min(max(24, share * budget), budget / 6)
        estimating = min(max(30, 0.04 * budget), budget / 4)
        return int(choosing), math.ceil(estimating)

    def _with_noise(self) -> Steps[str]:
        search, archive, plan = self._search, self.archive, None
        assert search is not None
        # What the search recommended from time to time, each with the costs that it was seeing.
        trail: list[Estimate] = []
        recent: list[FloatArray] = []
        next_mark = next_test = 0.0
        while search.stop_reason is None and not self._hurried:
            if plan is not self._plan:
                plan, end = self._plan, self._budget - sum(self._shares())
            if archive.asked >= end:
                break
            coordinates = search.ask()
            self.streams = search.streams
            costs = yield self._points_of(coordinates[: end - archive.asked])
            self.streams = None
            if len(costs) == len(coordinates):
                search.tell(costs)
            recent.append(costs)
            if archive.asked < next_mark:
                continue
            next_mark = archive.asked * 1.02 + 8
            point = self._points_of(search.recommendation[None])[0]
            seen = estimate_of(point, np.concatenate(recent), archive.outputs)
            self._estimate, recent = dataclasses.replace(seen, stderr=math.nan, count=0), []
            trail.append(self._estimate)
            if next_test < archive.asked < end - _TEST and archive.best.cost <= self._target:
                next_test = 1.3 * archive.asked + 2 * _TEST
                if (yield from self._reaches_target(point)):
                    return Limit.TARGET
        return (yield from self._end_noisy_run(self._finalists(search, trail), search))

    def _reaches_target(self, point: FloatArray) -> Steps[bool]:
        test = estimate_of(point, (yield from self._replicate(point, _TEST)), self.archive.outputs)
        if not self._meets_target(test, errors=3):
            return False
        # A test that passed is itself a little lucky, so it is not the estimate.
        yield from self._conclude(point, min(self._shares()[1], 100))
        return self._meets_target(self._estimate, errors=0)

    def _end_noisy_run(self, finalists: FloatArray, search: Method) -> Steps[str]:
        """Spend what is left on choosing among the finalists, and then on estimating the winner."""
        archive, hurried, (choosing, estimating) = self.archive, self._hurried, self._shares()
        end = min(self._budget, archive.asked * 9 // 8 + 2) if hurried else self._budget
        left = end - archive.asked
        if search.stop_reason is not None:
            choosing = left
        chosen_by = archive.asked + min(choosing, left - min(estimating, (left + 1) // 2))
        if archive.outputs.limits and chosen_by >= archive.asked + 2:
            finalists = yield from self._feasible(
                finalists, (chosen_by - archive.asked) // 2, archive.outputs
            )
        winner = yield from self._choose(finalists, max(0, chosen_by - archive.asked))
        yield from self._conclude(finalists[winner], max(1, min(end, self._budget) - archive.asked))
        if self._meets_target(self._estimate, errors=1.645):
            return Limit.TARGET
        return Limit.MAX_TIME if hurried else Limit.BUDGET

    def _finalists(self, search: Method, trail: list[Estimate]) -> FloatArray:
        """Return the search's own answer first, then the best that it passed on the way."""
        trail.sort(key=lambda each: (each.violation, each.cost))
        points = list(self._points_of(np.array([search.recommendation, *search.alternatives])))
        most, best = 3 + self._paired if self._problem.smooth else 8, self.archive.best
        points = _distinct(points + [each.point for each in trail])[:most]
        return np.array(_distinct(points + [best.point] * (best.cost < math.inf)))

    def _conclude(self, point: FloatArray, count: int) -> Steps[None]:
        best = self.archive.best
        found = estimate_of(point, (yield from self._replicate(point, count)), self.archive.outputs)
        if found.cost == math.inf:  # A point that only fails is never the answer.
            found = Estimate(best.point, best.cost, violation=best.violation)
        # If a larger budget added too little to estimate a new answer, the old one stands.
        if found.stderr >= 0 or not (self._settled and self._settled.stderr >= 0):
            self._settled = found
        self._estimate = self._settled

    def _meets_target(self, estimate: Estimate | None, errors: float) -> bool:
        if estimate is None or estimate.violation:
            return False
        return estimate.cost + errors * estimate.stderr <= self._target

    def state(self) -> dict[str, Any]:
        estimate = self._estimate and self._estimate.as_fields(self.archive.outputs.sign)
        return {"estimate": estimate, "step_sizes": self._step_sizes[:]}

    def snapshot(self) -> Snapshot:
        return snapshot(self.archive, self._estimate)

    def progress(self) -> str:
        note = f"{'around' if self._estimate else 'best'} {self.snapshot().fun:.6g}"
        return note + ", infeasible" * (
            0 < (self._estimate or self.archive.best).violation < math.inf
        )

    def result(self, status: str) -> Result:
        archive = self.archive
        return Result(
            **answer(archive, self._estimate),
            **verdict(status, archive, self._estimate, self._plan),
            history=archive.history(self._step_sizes),
            seed=self._problem.seed,
        )


def _distinct(points: list[FloatArray]) -> list[FloatArray]:
    return list({point.tobytes(): point for point in points}.values())
