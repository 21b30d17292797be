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
from gradless.optimizers.fitting.descents import Descent, Descents
from gradless.optimizers.launch import Builder
from gradless.optimizers.problem import Flat, Problem
from gradless.optimizers.verdict import named, verdict

# Evaluations for each parameter: a turn of the leading descent, and the most for any other.
_TURN, _CHALLENGE = 30, 25
# Without a budget, the restarts that may gain nothing: after an undetermined end, or a worse one.
_RESTARTS_IF_UNDETERMINED, _RESTARTS_IF_TRAPPED = 3, 15
# A restart has gained if it lowers the cost by this share.
_GAIN = 1e-4
# The starts that may fail before any has worked.
_MOST_FAILED_STARTS = 100
# A parameter that has no effect is tried at these multiples of its value, until the residuals
# change by this share.
_REVIVING, _REVIVED = (0.1, 10, 1e-2, 1e3, 1e-4, 1e6, 1e-7, 1e10, 1e-12, 1e15, 1e22), 1e-2
# Noise is averaged while it is this share of the cost, by this many times more evaluations a round,
# up to this many without a budget. With one, the search for other optima gets this share of it.
_LOUD, _MORE_REPEATS, _MOST_REPEATS, _SHARE_IF_LOUD = 0.05, 4, 16, 0.3
# A round of averaging takes about this many points a parameter.
_POINTS_A_ROUND = 12
_UNFINISHED = "The fit had not converged. Give a larger budget, or a better start."
_RESTARTED = "The fit converged, and {:,} other starts found no better one."


class Fitting(Descents):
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
        super().__init__(archive, problem, bool(noisy) or problem.paired)
        self._method, self._may_be_noisy, self._cap = method, noisy is not False, cap
        self._estimate = Estimate.from_fields(state.get("estimate"), 1)
        self._errors: dict[str, Any] | None = state.get("fit")
        self._restarts, self._fruitless, self._is_loud = 0, 0, False
        if method != "auto":
            self._sampler(method)  # Wrong options are refused before any work.
        if state.get("ended") in list(Stop):
            self.stop_reason = state["ended"]

    def plan(self, plan: Plan) -> None:
        ended, before = self.stop_reason, getattr(self, "_plan", plan)
        super().plan(plan)
        self._limit = plan.budget or self._cap
        is_wider = (plan.budget or 0) > (before.budget or 0) or plan.target != before.target
        if ended and (is_wider or ended == Limit.MAX_TIME):
            self._begin_again()

    def _advance(self, costs: Any) -> None:
        # Overflow is expected far from the answer, and every result is checked before it is used.
        with np.errstate(all="ignore"):
            super()._advance(costs)

    def _run(self) -> Steps[str]:
        self._estimate, self._repeats = None, 1
        if not self._lead:
            yield from self._open()
        budget = self._plan.budget
        while self._has_room():
            if (lead := self._lead) is None:
                if self._restarts >= _MOST_FAILED_STARTS and not budget:
                    return Stop.FAILED
            elif not lead.is_settled:
                yield from self._settle(lead)
                if self._lead is not lead or lead.status or not self._has_room():
                    continue
            elif self._is_enough(lead):
                break
            yield from self._restart()
        if self._is_loud:
            yield from self._average()
        if self._lead and not self._has_reached_target():
            yield from self._close(self._lead)
        self._conclude()
        if self._has_reached_target():
            return Limit.TARGET
        if self._hurried or not self._has_room() or (budget and self._is_loud):
            return Limit.MAX_TIME if self._hurried else Limit.BUDGET
        return (self._lead and self._lead.status) or Stop.FAILED

    def _open(self) -> Steps[None]:
        """Begin at the user's start or the best earlier result, whichever is better."""
        archive, problem = self.archive, self._problem
        earlier = [self._best_coordinates()] if archive.best.cost < math.inf else []
        # An earlier result has no residuals, so it can only be a start.
        archive.trusts_known = not archive.known
        archive.rank_again()
        is_given = problem.space.start_given and not archive.asked
        starts = np.array(earlier + [problem.start] * (is_given or not earlier))
        yield from self._evaluate(starts[: 1 + bool(np.ptp(starts, axis=0).any())])
        if self._method != "auto" or not len(self._real):
            yield from self._sample(self._method)
        yield from self._take_up_best()

    def _is_enough(self, lead: Descent) -> bool:
        """Say whether the restarts are over."""
        if lead.search.is_exact:
            return True
        if budget := self._plan.budget:
            return self._is_loud and self.archive.asked > _SHARE_IF_LOUD * budget
        found = lead.uncertainty
        if lead.status != Stop.CONVERGED or (found and found.dead.any() and lead.stopped):
            return self._fruitless >= _RESTARTS_IF_TRAPPED
        is_open = found and (found.unseen | found.vague).any()
        return not is_open or self._fruitless >= _RESTARTS_IF_UNDETERMINED

    def _settle(self, lead: Descent) -> Steps[None]:
        """Give the leading descent a turn and, once it has ended, check its end."""
        yield from self._drive(lead, _TURN)
        if not lead.status:
            return
        self._conclude()
        found, before = lead.uncertainty, self.archive.best.cost
        if found and found.dead.any() and not lead.search.is_exact:
            yield from self._revive(lead, np.flatnonzero(found.dead).tolist())
        if self._lead is lead and lead.status == Stop.STALLED and not lead.follows_sampling:
            # A kink, a jump or a wall of failures is in the way, so the cost alone must lead.
            status = yield from self._sample("auto")
            yield from self._take_up_best()
            self._lead.follows_sampling = status == Stop.CONVERGED
        if self._lead is lead and len(self._real) < len(self._problem.start):
            yield from self._move_discrete(lead)
        if self._lead is lead and self._has_room():
            if lead.status == Stop.STALLED and lead.follows_sampling:
                lead.status = Stop.CONVERGED
            lead.is_settled = True
            self._is_loud = yield from self._hears_noise(lead)
        if self.archive.best.cost < (1 - _GAIN) * before:
            self._fruitless = 0

    def _restart(self) -> Steps[None]:
        start, before = self._problem.random_point(self._rng), self.archive.best.cost
        start[self._real] = self._scales.scattered(self._restarts, self._rng)
        self._restarts += 1
        yield from self._challenge(start, _CHALLENGE)
        self._fruitless = (
            0 if self.archive.best.cost < (1 - _GAIN) * before else self._fruitless + 1
        )

    def _revive(self, lead: Descent, dead: list[int]) -> Steps[None]:
        """Look for where parameters without an effect have one, and descend from there."""
        start, values, box = lead.coordinates, lead.search.values, self._box
        size = lead.search.terrain.size
        for axis in dead:
            column, value = self._real[axis], lead.search.point[axis] or box.sigma[axis]
            tries = np.array([box.start[axis], *(value * np.array(_REVIVING))])
            for other in dict.fromkeys(np.clip(tries, box.low[axis], box.high[axis]).tolist()):
                moved = lead.coordinates
                if other == moved[column] or not self._has_room():
                    continue
                moved[column] = other
                change = ((yield from self._evaluate(moved[None]))[0] - values)[:size]
                if _REVIVED**2 * lead.search.cost < change @ change < math.inf:
                    start[column] = other
                    lead.stopped.append(int(column))
                    break
        if lead.stopped:
            yield from self._challenge(start, _CHALLENGE, rescales=True)
        if self._lead is lead and self._is_led_astray():
            yield from self._take_up_best()

    def _move_discrete(self, lead: Descent) -> Steps[None]:
        """Fit the reals again for each other choice, and for each integer at growing strides."""
        space, here = self._problem.space, lead.coordinates
        box = space.whole_box
        for axis in np.flatnonzero(box.integer).tolist():
            if axis >= space.box.dimension:
                for option in set(range(int(box.high[axis]) + 1)) - {here[axis]}:
                    yield from self._challenge(self._with(axis, option), _CHALLENGE)
                continue
            for stride in (1, -1):
                while self._has_room():
                    before = self._lead
                    value = space.moved(before.coordinates, axis, stride)[0]
                    if value != before.coordinates[axis]:
                        yield from self._challenge(self._with(axis, value), _CHALLENGE)
                    if self._lead is before:
                        break
                    yield from self._drive(self._lead, _TURN)
                    stride *= 2

    def _with(self, axis: int, value: float) -> FloatArray:
        coordinates = self._lead.coordinates
        coordinates[axis] = value
        return coordinates

    def _hears_noise(self, lead: Descent) -> Steps[bool]:
        """Say whether the residuals at the end of a descent change by much from call to call."""
        search, size = lead.search, lead.search.terrain.size
        error = search.measurement.error if search.measurement else 0
        may_be_loud = self._problem.paired or error * error > _LOUD**2 * search.cost
        if not (self._may_be_noisy and may_be_loud) or search.is_exact and not self._problem.paired:
            return False
        again = yield from self._evaluate(lead.coordinates[None], first_stream=self._repeats)
        change = (again[0] - search.values)[:size]
        return bool(change @ change / 2 > _LOUD * search.cost)

    def _average(self) -> Steps[None]:
        """Fit the mean of ever more evaluations a point, until their noise is slight."""
        is_loud, lead = True, self._lead
        most = math.inf if self._plan.budget else _MOST_REPEATS
        while is_loud and self._repeats < most:
            affordable = self._room() // (_POINTS_A_ROUND * (len(self._real) + 1))
            if affordable < 2 * self._repeats:
                break
            self._repeats = min(_MORE_REPEATS * self._repeats, affordable)
            if not (other := (yield from self._begun(lead.coordinates))):
                break
            lead = self._lead = other
            yield from self._drive(lead, _TURN)
            is_loud = self._has_room() and (yield from self._hears_noise(lead))
        yield from self._close(lead)
        # The descent chose its point partly by luck, so the answer's residuals are new ones.
        self._repeats = min(self._repeats, self._limit - self.archive.asked)
        if self._repeats:
            first = self.archive.size
            values = (yield from self._evaluate(lead.coordinates[None]))[0]
            if not math.isnan(values[0]):
                outputs, size = self.archive.outputs, lead.search.terrain.size
                costs = np.append(outputs.loss.total(values[:size]), values[size:])
                violation = outputs.violations(costs[None]).item() if outputs.limits else 0
                point = self._points_of(lead.coordinates[None])[0]
                self._estimate = Estimate(point, costs[0], math.nan, violation, self._repeats)
                lead.rows, lead.residuals = list(range(first, self.archive.size)), values[:size]

    def _conclude(self) -> None:
        """Work out the errors, if the leading descent has measured its slopes at the answer."""
        if lead := self._lead:
            self._errors = self._findings(lead)

    def state(self) -> dict[str, Any]:
        return {"estimate": self._estimate and self._estimate.as_fields(1), "fit": self._errors}

    def snapshot(self) -> Snapshot:
        return snapshot(self.archive, self._estimate)

    def progress(self) -> str:
        return f"best {self.snapshot().fun:.6g}"

    def result(self, status: str) -> Fit:
        archive, lead, errors = self.archive, self._lead, self._errors
        fields = fit_fields(archive, self._estimate, errors)
        flat = Flat(stopped=tuple(lead.stopped)) if lead else Flat()
        if status == Stop.FLAT:
            status = Stop.CONVERGED
        ending = verdict(
            status, archive, None, self._plan, dataclasses.replace(self._problem, flat=flat)
        )
        if ending["success"] and ending["status"] in (Limit.BUDGET, Limit.MAX_TIME):
            if not (errors and errors["has_converged"]):
                ending |= {"success": False, "message": _UNFINISHED}
            elif self._restarts:
                ending["message"] = _RESTARTED.format(self._restarts)
        if self._estimate:
            ending["message"] += (
                f" The residuals are noisy, and are the mean of {self._estimate.count:,} evaluations."
            )
        if errors and fields["degrees_of_freedom"] == errors.get("freedom"):
            ending["message"] += errors["words"]
        elif fields["residuals"] is not None:
            ending["message"] += " There are no error bars, as the slopes at x were not measured."
        if fields["at_bound"]:
            ending["message"] += f" On a bound: {named(fields['at_bound'])}."
        return Fit(**fields, **ending, history=archive.history([]), seed=self._problem.seed)
