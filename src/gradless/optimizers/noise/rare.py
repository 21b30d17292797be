"""Searching where most values are nearly exact, and a rare event adds a large amount to some.

Ranks ignore such an event, and a single regression is swamped by it. So the usual values and the
chance of the event are fitted apart, and the answer is where their sum is least on average.
"""

import math

import numpy as np

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.core.search import Procedure, Steps, Stop
from gradless.optimizers.models.hazard import Hazard
from gradless.optimizers.models.regression import Fit, regress
from gradless.optimizers.models.response_surface import ResponseSurface
from gradless.optimizers.problem import Problem
from gradless.sampling.streams import fresh_streams

# Repeats are those of a rare event if this share of them agree to within this share of its size.
_MOST_AGREE, _AGREEMENT = 0.5, 0.01
# A value has had the event if it is off the fit by this share of that size.
_EVENT, _REFITS = 0.3, 3
# The first ellipsoid, as a share of the first steps.
_OPENING = 0.5
# While the event is being located, the usual values rise by this share of the expected loss over
# the ellipsoid, whose size changes by at most this factor a round.
_RISE, _MOST_CHANGE = 0.7, 1.4
# The usual values get at least so many rounds, and at most this share of the budget.
_LEAST_ROUNDS, _FITTING = 3, 0.3
# Points are tried at these multiples of the distance to so many guesses of the event's edge.
_BEYOND, _GUESSES = np.array([1.0, 1.15, 1.4, 2.0, 4.0])[:, None, None], 30
# A round tests a point that is believed this much to be safe, where an outcome says the most.
_BELIEF = 0.62
# It tests it until about this many events are expected, were it not safe.
_EVENTS_A_ROUND = 0.4
# The search for an edge ends after this many rounds for each variable or, if no point is expected
# to save this share of the loss, after a share of those rounds or of the budget.
_MOST_ROUNDS, _WORTHWHILE, _PATIENCE, _BUDGET_PATIENCE = 150, 0.1, 0.3, 0.85


def is_rare(costs: FloatArray, usual: float, jump: float) -> bool:
    """Say whether most of these repeats agree with the lower of two that were `jump` apart."""
    return bool((np.abs(costs - usual) < _AGREEMENT * jump).mean() >= _MOST_AGREE)


class _UsualSurface(ResponseSurface):
    """Minimizes the usual values. While `is_wide`, it samples wherever the mean could be lower."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        root = np.diag(problem.focus * _OPENING * problem.box.sigma)
        super().__init__(problem, problem.start, root, rng, paired=False)
        self.is_wide, self._threshold = True, _EVENT * problem.jump
        # Of the last fit: the events' mean size and rate, and the length of the step.
        self.size, self.rate, self.stride = problem.jump, 0.0, math.inf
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
        growth, self.stride = super()._growth(fit, stride), stride
        if not self.is_wide or stride > 1:
            return growth
        wanted = math.sqrt(_RISE * self.rate * self.size / _rise(fit))
        return max(growth, float(np.clip(wanted, 1 / _MOST_CHANGE, _MOST_CHANGE)))


class RareEvents(Procedure):
    """Finds the least usual value, and then whether the event is worth avoiding."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem.start)
        self._problem, self._rng = problem, rng
        self._surface = self._current = _UsualSurface(problem, rng)
        self._answer: FloatArray | None = None

    @property
    def recommendation(self) -> FloatArray:
        return self._surface.recommendation if self._answer is None else self._answer.copy()

    def _run(self) -> Steps[str]:
        surface, rounds = self._surface, 0
        while surface.stop_reason is None and (
            rounds < _LEAST_ROUNDS
            or (surface.stride > _EVENT and self.evaluations < _FITTING * self._budget)
        ):
            yield from self._follow(surface, limit=1)
            rounds += 1
        if surface.last and (yield from self._avoid(*surface.last)):
            while True:  # More would change nothing, and these sharpen the estimate.
                yield from self._test(self.recommendation, len(self.recommendation))
        surface.is_wide, self._answer = False, None
        yield from self._follow(surface)
        return Stop.CONVERGED

    @property
    def _budget(self) -> int:
        return self._problem.budget or 0

    def _test(self, point: FloatArray, count: float) -> Steps[FloatArray]:
        count = self._problem.filling(count)
        self.streams = list(range(first := fresh_streams(self._rng), first + count))
        return (yield np.tile(point, (count, 1)))

    def _avoid(
        self, fit: Fit, centre: FloatArray, root: FloatArray, z: FloatArray, events: BoolArray
    ) -> Steps[bool]:
        """Look for the event's edge, and say whether it pays to stay beyond it."""
        box, size, rate = self._problem.box, self._surface.size, self._surface.rate
        # A unit of distance is where the usual value has risen by the whole expected loss.
        unit, most = (
            math.sqrt(box.dimension * rate * size / _rise(fit)),
            _MOST_ROUNDS * box.dimension,
        )
        hazard = Hazard(root / box.sigma[:, None], min(rate, _MOST_AGREE), self._rng)
        hazard.note(z / unit, events.astype(float), np.ones(len(z)))
        kept, pays = centre[None], False
        for done in range(most):
            offsets = (_BEYOND * hazard.guesses(_GUESSES)).reshape(-1, box.dimension)
            offsets /= np.maximum(1, np.linalg.norm(offsets, axis=1, keepdims=True))
            points = box.clip(np.vstack([centre, kept, centre + unit * offsets @ root.T]))
            z = np.linalg.solve(root, (points - centre).T).T.astype(float)
            usual, (chances, safety) = fit.at(z), hazard.chance(z / unit)
            means = usual + size * chances
            kept, pays = (
                points[means.argmin()][None],
                means[0] - means.min() > _WORTHWHILE * rate * size,
            )
            self._answer = kept[0] if pays else None
            is_late = done > _PATIENCE * most or self.evaluations > _BUDGET_PATIENCE * self._budget
            if is_late and not pays:
                break
            i = int((np.abs(safety - _BELIEF) + _EVENT * (usual - usual[0]) / size / rate).argmin())
            costs = yield from self._test(points[i], _EVENTS_A_ROUND / rate)
            found = np.count_nonzero(~(costs - usual[i] <= _EVENT * self._problem.jump))
            hazard.note(z[i : i + 1] / unit, np.array([found]), np.array([len(costs)]))
        return bool(pays)


def _rise(fit: Fit) -> float:
    """Return how much the fit typically rises over the ellipsoid."""
    bends = np.abs(np.linalg.eigvalsh(fit.hessian)).sum() / 2
    return max(float(bends + np.linalg.norm(fit.gradient)), 1e-300)
