"""Looking further, where the cost is flat in some variables."""

import copy
import math

import numpy as np

from gradless.arrays import BoolArray, FloatArray
from gradless.core.search import Procedure, Steps, Stop
from gradless.optimizers.portfolio.survey import Survey
from gradless.optimizers.problem import Problem

# Points for each flat variable: as a rule, if one has stopped mattering, and if all is flat.
_SAMPLES, _TRAP_SAMPLES, _BLIND_SAMPLES = 200, 500, 3_000
# Unless all is flat, they take at most this share of a budget.
_BUDGET_SHARE = 0.2
_ROUND = 32
# Without bounds, points are up to this many decades farther than a first step.
_DECADES = 1.5
# This share of the points are nearer than that, to the start or to zero.
_NEAR_SHARE = 0.4
# An edge is close within this many of a variable's scale.
_CLOSE = 10
# At this many other places, a flat variable is moved to see if it changes this share of the cost.
_PLACES, _CLEAR = 8, 1e-6


class Plateau(Procedure):
    """Draws the flat variables of a survey's origin anew, to find a lower cost beyond the flat.

    Where the survey has found a gain of its own, it does so only if one has stopped mattering.

    Attributes
    ----------
    stopped_mattering : bool array
        Which of the flat variables change the cost at other places.
    """

    def __init__(self, problem: Problem, survey: Survey, rng: np.random.Generator) -> None:
        super().__init__(survey.origin.point)
        self.best, self._origin = copy.copy(survey.origin), survey.origin
        self._problem, self._survey, self._rng = problem, survey, rng
        self.stopped_mattering = np.zeros(problem.box.dimension, bool)

    def _run(self) -> Steps[str]:
        problem, survey = self._problem, self._survey
        flat, is_blind = survey.flat, survey.idle.all() and not problem.outputs.limits
        if survey.gain:  # Unlike a scale that is too small, a plateau has an edge close by.
            self.stopped_mattering = flat & (
                survey.scales(survey.gain) < _CLOSE * problem.box.sigma
            )
        if not is_blind:
            yield from self._try_elsewhere(flat if survey.gain else survey.idle)
        if survey.gain and not self.stopped_mattering.any():
            return Stop.STALLED
        each = _TRAP_SAMPLES if self.stopped_mattering.any() else _SAMPLES
        most = min(flat.sum() * each, _BUDGET_SHARE * (problem.budget or math.inf))
        end = self.evaluations + (flat.sum() * _BLIND_SAMPLES if is_blind else most)
        while self.evaluations < end and not (is_blind and survey.is_beaten_by(self.best)):
            yield problem.allowed(self._drawn(_ROUND, flat))
        return Stop.CONVERGED

    def _try_elsewhere(self, variables: BoolArray) -> Steps[None]:
        # Many variables are moved in a few groups.
        groups = [each for each in np.array_split(np.flatnonzero(variables), _ROUND) if len(each)]
        for _ in range(_PLACES):
            if not (groups := [each for each in groups if not self.stopped_mattering[each[0]]]):
                break
            place, other = self._drawn(2, np.ones(len(variables), bool))
            points = np.tile(place, (1 + len(groups), 1))
            for row, group in zip(points[1:], groups, strict=True):
                row[group] = other[group]
            costs = (yield self._problem.allowed(points)).reshape(len(points), -1)[:, 0].tolist()
            seen = self._survey.seen + _CLEAR * abs(costs[0])
            for cost, group in zip(costs[1:], groups, strict=True):
                self.stopped_mattering[group] = abs(cost - costs[0]) > seen

    def _drawn(self, count: int, moved: BoolArray) -> FloatArray:
        box, rng = self._problem.box, self._rng
        points = np.tile(self._origin.point, (count, 1))
        within = np.array([self._problem.random_point(rng)[: box.dimension] for _ in points])
        reach = box.sigma * 10 ** rng.uniform(0, _DECADES, within.shape)
        # A plateau may be all of a range but a sliver by the start or by zero, of any width.
        given = self._problem.space.box.sigma
        least = np.log(np.minimum(np.minimum(given, box.sigma), 1) / 10**_DECADES)
        is_near = rng.random((count, 1)) < _NEAR_SHARE
        reach = np.where(is_near, np.exp(rng.uniform(least, np.log(box.sigma), reach.shape)), reach)
        by_zero = is_near & (rng.random((count, 1)) < 0.5)
        offsets = reach * rng.standard_normal(within.shape)
        offsets = np.where(by_zero & (box.low >= 0), np.abs(offsets), offsets)
        around = box.clip(np.where(by_zero, box.clip(0 * box.start), box.start) + offsets)
        numbers = points[:, : box.dimension]
        numbers[:, moved] = np.where(box.bounded & ~is_near, within, around)[:, moved]
        return points
