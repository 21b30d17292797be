"""Searching where most values are nearly exact, and a rare event adds a large amount to some.

Ranks ignore such an event, and a single regression is swamped by it. So the usual values and the
chance of the event are studied apart, and the answer is where their sum is least on average.
"""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.core.search import Method, Procedure, Steps, Stop
from gradless.optimizers.models.hazard import Hazard
from gradless.optimizers.models.regression import Fit, regress
from gradless.optimizers.models.response_surface import ResponseSurface
from gradless.optimizers.noise.finalists import Replicating
from gradless.optimizers.portfolio.local import Local
from gradless.optimizers.portfolio.survey import Survey
from gradless.optimizers.problem import Problem
from gradless.sampling.streams import resolve_seed

# Repeats are those of a rare event if this share of them agree to within this share of its size.
_MOST_AGREE, _AGREEMENT = 0.55, 0.01
# A value has had the event if it is off the fit by this share of that size.
_EVENT, _REFITS = 0.3, 3
# The first ellipsoid, as a share of the first steps.
_OPENING = 0.5
# While the event is being located, the usual values rise by this share of the expected loss over
# the ellipsoid, whose size changes by at most this factor a round.
_RISE, _MOST_CHANGE = 0.7, 1.4
# A descent on the usual values gets at most this share of the budget, and their fit so many rounds.
_DESCENDING, _ROUNDS = 0.5, 3
# A value that may hold the event is repeated up to this often.
_MOST_REPEATS = 3
# The fit tells events from usual values if it misses these by less than this share of an event.
_WELL_FITTED = 0.05
# A round considers so many points beyond guesses of the event's edge, by one of these shares of
# their distance, and as many again between those and the answer.
_GUESSES, _BEYOND = 40, np.geomspace(0.01, 3, 30)
# It tests one until about this many events are expected, were it not safe.
_EVENTS_A_ROUND = 0.4
# Whatever the fit says, the usual values are taken to rise by this share of what is typical.
_LEAST_RISE = 0.1
# The search for an edge ends after this many rounds for each variable or, if no point is expected
# to save this share of the loss, after a share of those rounds or of the budget.
_MOST_ROUNDS, _WORTHWHILE, _PATIENCE, _BUDGET_PATIENCE = 150, 0.1, 0.5, 0.85
# Each round reads all the earlier ones, so no more variables than this count.
_MOST_VARIABLES = 10


def is_rare(costs: FloatArray, usual: float, jump: float) -> bool:
    """Say whether most repeats agree with the lower of two that were `jump` apart.

    The rest must be like the higher. A loss that may be of any size grows with the variables, as
    a newsvendor's does, and is better left to a regression on the means.
    """
    excess = np.abs(costs - usual) / jump
    is_usual = excess < _AGREEMENT
    return bool(is_usual.mean() >= _MOST_AGREE and (is_usual | (abs(excess - 1) < _EVENT)).all())


class _UsualSurface(ResponseSurface):
    """Minimizes the usual values. While `is_wide`, it stays and samples far around."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        root = np.diag(_OPENING * problem.box.sigma)
        super().__init__(problem, problem.start, root, rng, paired=False)
        self.is_wide, self._threshold = True, _EVENT * problem.jump
        # Of the last fit: the events' mean size and rate.
        self.size, self.rate = problem.jump, 0.0
        self.last: tuple[Fit, FloatArray, FloatArray, FloatArray, BoolArray] | None = None

    def _note_repeats(self, values: FloatArray, repeats: int) -> float:
        centre = values[-repeats:]
        centre[np.abs(centre - np.sort(centre)[repeats // 2]) > self._threshold] = np.nan
        return super()._note_repeats(values, repeats)

    def _fit(self, z: FloatArray, rows: FloatArray, weights: FloatArray, groups: IntArray) -> Fit:
        costs, events = rows[:, 0], np.zeros(len(z), bool)
        for _ in range(_REFITS):
            fit = regress(z[~events], costs[~events], weights[~events], groups[~events])
            misses = costs - fit.at(z)
            misses -= np.median(misses)
            before, events = events, np.abs(misses) > self._threshold
            if (events == before).all():
                break
        self.rate = (events.sum() + 1) / (len(z) + 2)
        if events.any():
            self.size = float(np.abs(misses[events]).mean())
        self.last = fit, self.centre, self._root, z, events
        return fit

    def _growth(self, fit: Fit, stride: float) -> float:
        growth = super()._growth(fit, stride)
        if not self.is_wide:
            return growth
        wanted = math.sqrt(_RISE * self.rate * self.size / _rise(fit))
        return float(np.clip(wanted, 1 / _MOST_CHANGE, _MOST_CHANGE))

    def _step(self, root: FloatArray, fit: Fit) -> FloatArray:
        return super()._step(root, fit) * (not self.is_wide)


class RareEvents(Procedure, Replicating):
    """Finds the least usual value, and then whether the event is worth avoiding."""

    def __init__(
        self, problem: Problem, exact: Callable[[Problem], Method], rng: np.random.Generator
    ) -> None:
        """`exact` builds the search for a problem without noise."""
        super().__init__(problem.start)
        # An event may change how long an evaluation takes, so here every value is waited for.
        problem = (
            dataclasses.replace(problem, width=max(problem.width, problem.workers), workers=0)
            if problem.workers
            else problem
        )
        self._problem, self._exact, self._rng = problem, exact, rng
        self._answer: FloatArray | None = problem.start
        # The most by which repeats without the event have differed.
        self._scatter = 0.0

    @property
    def recommendation(self) -> FloatArray:
        return self._surface.recommendation if self._answer is None else self._answer.copy()

    def _run(self) -> Steps[str]:
        problem = dataclasses.replace(self._problem, noisy=False)
        local = Local(problem, problem.incumbent(problem.start), resolve_seed(self._rng))
        yield from self._follow_usual(local, _DESCENDING * self._budget)
        axes, gained = np.ones(len(problem.start), bool), problem.jump
        survey = Survey(problem, local.best, gained, axes, 0)
        if local.stop_reason != Stop.CONVERGED:
            yield from self._follow_usual(survey, _DESCENDING * self._budget)
        if survey.gain or survey.is_kinked:
            problem.start, problem.budget = self.best.point, None
            yield from self._follow_usual(self._exact(problem), _DESCENDING * self._budget)
        problem.start = self.best.point
        surface = self._surface = _UsualSurface(problem, self._rng)
        for _ in range(_ROUNDS):
            yield from self._follow(surface, limit=1)
        if surface.last and (yield from self._avoid(*surface.last)):
            while True:  # More would change nothing, and these sharpen the estimate.
                yield from self._test(self.recommendation, len(self.recommendation))
        if not self._scatter:
            problem.start, problem.budget = self.best.point, self._budget - self.evaluations
            yield from self._follow_usual(self._exact(problem), math.inf)
        surface.is_wide, self._answer = False, None
        yield from self._follow(surface)
        return Stop.CONVERGED

    def _follow_usual(self, search: Method, end: float) -> Steps[None]:
        """Follow a search for exact values, and repeat each value that may hold the event."""
        self._current = search
        while search.stop_reason is None and self.evaluations < end:
            costs = (yield from self._afresh(points := search.ask())).copy()
            doubted = costs > self.best.cost + _EVENT * self._problem.jump
            doubted |= self.evaluations == len(costs)
            for _ in range(_MOST_REPEATS):
                if doubted.any():
                    again = yield from self._afresh(points[doubted])
                    costs[doubted] = np.fmin(costs[doubted], again)
                    # Only an excess of the event's own size may be the event once more.
                    doubted &= np.abs((costs - self.best.cost) / self._problem.jump - 1) < _EVENT
            search.tell(costs)
            self._answer = self.best.point

    @property
    def _budget(self) -> int:
        return self._problem.budget or 0

    def _test(self, point: FloatArray, count: float) -> Steps[FloatArray]:
        return self._replicate(point, self._problem.filling(count))

    def _avoid(
        self, fit: Fit, centre: FloatArray, root: FloatArray, z: FloatArray, events: BoolArray
    ) -> Steps[bool]:
        """Look for the event's edge, and say whether it pays to stay beyond it."""
        box, size, rate = self._problem.box, self._surface.size, self._surface.rate
        # A unit of distance is where the usual value has risen by the whole expected loss.
        unit = math.sqrt(box.dimension * rate * size / _rise(fit))
        most = _MOST_ROUNDS * min(box.dimension, _MOST_VARIABLES)
        hazard = Hazard(root / box.sigma[:, None], min(rate, _MOST_AGREE), self._rng)
        if math.sqrt(fit.misfit) < _WELL_FITTED * size:  # Otherwise misfit may pass for events.
            hazard.note(z / unit, events.astype(float), np.ones(len(z)))
        kept, pays, loss, least = centre[None], False, rate * size, self.best.cost
        # The points that were tested, and by what factor each rose more than the fit said.
        tested, factors = np.zeros((1, box.dimension)), [1.0]
        for done in range(most):
            beyond = self._rng.choice(_BEYOND, (_GUESSES, 1))
            offsets = (1 + beyond) * hazard.guesses(_GUESSES)
            offsets /= np.maximum(1, np.linalg.norm(offsets, axis=1, keepdims=True))
            guesses = box.clip(centre + unit * offsets @ root.T)
            between = kept + self._rng.random((_GUESSES, 1)) * (guesses - kept)
            points = np.vstack([centre, kept, guesses, between])
            z = np.linalg.solve(root, (points - centre).T).T.astype(float) / unit
            fitted = np.maximum(
                fit.at(unit * z) - fit.level, _LEAST_RISE * loss * (z * z).sum(axis=1)
            )
            rises = fitted * np.take(factors, cdist(z, tested).argmin(axis=1))
            means, worth = hazard.weigh(z, rises / size, self._budget - self.evaluations)
            means *= size
            kept, pays = points[means.argmin()][None], means[0] - means.min() > _WORTHWHILE * loss
            self._answer = kept[0] if pays else centre
            is_late = done > _PATIENCE * most or self.evaluations > _BUDGET_PATIENCE * self._budget
            if is_late and not pays:
                break
            i = int(worth.argmax())
            costs = yield from self._test(points[i], max(_EVENTS_A_ROUND / rate, _MOST_REPEATS))
            excess = costs - (usual := np.fmin.reduce(costs))
            is_usual = excess <= _EVENT * self._problem.jump
            hazard.note(z[i : i + 1], np.array([np.sum(~is_usual)]), np.array([len(costs)]))
            self._scatter = excess[is_usual].max(initial=self._scatter)
            if fitted[i] and np.isfinite(usual):
                tested = np.vstack([tested, z[i]])
                factors.append(max(usual - least, 0) / fitted[i])
        return bool(pays)


def _rise(fit: Fit) -> float:
    """Return how much the fit typically rises over the ellipsoid."""
    bends = np.abs(np.linalg.eigvalsh(fit.hessian)).sum() / 2
    return max(float(bends + np.linalg.norm(fit.gradient)), 1e-300)
