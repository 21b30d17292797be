"""Running a method on a space: from its start, and then again from new points."""

import copy
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import BoolArray, FloatArray
from gradless.core.box import Bounds, Box
from gradless.core.search import Incumbent, Method, Procedure, Steps, Stop
from gradless.core.space import Space
from gradless.optimizers.launch import Builder, Launcher
from gradless.optimizers.portfolio.local import Local
from gradless.optimizers.portfolio.plateau import Plateau
from gradless.optimizers.portfolio.survey import Survey
from gradless.optimizers.problem import Flat, Problem
from gradless.sampling.streams import Seed, generator, resolve_seed

Regime = Callable[[], Steps[Any]]

_GROWTH, _MOST_GROWTH = 3, 729
_WITHIN_TOLERANCE = 1e-5
# A method that has ended this often short of an optimum has stalled.
MOST_RESUMES = 10
# Variables this many times their first size, or 1, have run off.
_RUNAWAY = 1e25
# Where a variable has stopped mattering, restarts get this many evaluations for each variable.
_FURTHER = 300
# A gain of this share of the cost outdates what was found flat.
_NEWS = 1e-6
# Steps from the edge of a plateau are this share of the first, so as not to land on it again.
_CAUTIOUS = 0.03


class RestartLoop(Procedure):
    """Runs a method from the start and, given a budget, again and again from random points.

    Methods that search more globally with larger populations follow BIPOP (Hansen, 2009): runs
    with growing populations share the evaluations with small, local runs.
    """

    _faces_user = False

    def __init__(self, method: Builder, problem: Problem, skips_start: bool = False) -> None:
        super().__init__(problem.start, problem.outputs)
        self._problem, self._rng = problem, generator(problem.seed)
        self._launcher = Launcher(method, problem, self._rng)
        # Built now, so that wrong options are refused before any evaluation.
        self._first = self._launcher(start=problem.start, shrink=problem.focus)
        self._declared, self._population = self._launcher.declared, self._first.population
        self.is_local = self._declared.is_local
        self._skips_start = skips_start or self._declared.sees_to_start
        self._growth, self._last_large = 1, 0
        self._ends: list[FloatArray] = []
        self._latest = math.inf, math.inf
        self._polished = problem.incumbent(problem.start)
        self._first_heights = math.nan, math.nan

    @property
    def _polishes(self) -> bool:
        """Whether BFGS finishes each run. Sampling alone is slow to close in on an equality."""
        problem = self._problem
        helps = problem.gradient is not None or problem.outputs.has_equality
        return helps and not (problem.noisy or "gradient" in self._declared.takes)

    @property
    def _last_polish(self) -> int:
        budget = self._problem.budget or sys.maxsize
        return budget - min(budget // 10, 40 * (len(self._problem.start) + 1))

    @property
    def recommendation(self) -> FloatArray:
        # Under noise the best value is only the luckiest.
        if self._problem.noisy:
            return (self._current or self._first).recommendation
        return self.best.point.copy()

    @property
    def alternatives(self) -> list[FloatArray]:
        """What else the current run suggests, and where earlier ones ended."""
        return [*(self._current or self._first).alternatives[:3], *self._ends[::-1]]

    def _run(self) -> Steps[str]:
        reason = yield from self._opening()
        reason = yield from self._settle(reason)
        if self._problem.budget is not None:
            yield from self._restart(math.inf)
        return reason

    def _settle(self, reason: str) -> Steps[str]:
        """Go on until the cost is seen to rise around the best point, or stays flat far from it."""
        problem = self._problem
        if problem.noisy or not (self.is_local and problem.box.dimension):
            return reason
        for _ in range(MOST_RESUMES):
            problem.flat = Flat()
            if self._has_run_off():
                return Stop.DIVERGED
            if reason == Stop.FAILED or self.best.cost == math.inf:
                return reason
            survey, is_rescaled = yield from self._survey(self._unsure())
            if survey.gain or is_rescaled:
                reason = yield from self._resume(survey.scales(survey.gain))
            elif survey.flat.any() and (yield from self._look_further(survey)):
                reason = yield from self._resume(problem.box.sigma)
            elif reason == Stop.STALLED and survey.is_kinked:
                return reason
            else:
                return Stop.CONVERGED
        return Stop.STALLED

    def _unsure(self) -> BoolArray:
        """Return the variables that are still to be surveyed."""
        return np.ones(self._problem.box.dimension, bool)

    def _survey(self, axes: BoolArray) -> Steps[tuple[Survey, bool]]:
        """Survey the best point, and say whether that changed a scale."""
        problem, best, (violation, cost) = self._problem, self.best, self._first_heights
        gained = violation - best.violation if best.violation else abs(cost - best.cost)
        survey, current = Survey(problem, best, gained, axes, self._margin(0)), self._current
        yield from self._follow(survey)
        self._current = current
        if survey.gain and survey.flat.any():
            # A gain at the far edge of a plateau may lead into a worse valley than one beside it.
            yield from self._follow(plateau := Plateau(problem, survey, self._rng))
            if plateau.stopped_mattering.any() and plateau.is_beaten_by(plateau.best):
                yield from self._run_from(plateau.best)
                if self.best.beats(survey.best):
                    return survey, False
        # Under constraints, no single axis may gain although the scales are wrong.
        is_suspect = bool(survey.gain or problem.constrained)
        return survey, is_suspect and problem.rescale(*survey.learned_scales())

    def _resume(self, scales: FloatArray) -> Steps[str]:
        """Run the method from the best point, with steps no longer than these."""
        shrink = np.fmin(1, scales / self._problem.box.sigma)
        return self._attempt(self._launch(start=self.best.point, shrink=shrink, rival=math.inf))

    def _run_from(self, start: Incumbent) -> Steps[Any]:
        return self._attempt(self._launch(start=start.point, shrink=_CAUTIOUS, rival=math.inf))

    def _look_further(self, survey: Survey) -> Steps[bool]:
        """Look beyond a flat, and say whether that found a better point."""
        problem, flat = self._problem, survey.flat
        problem.flat = Flat(tuple(np.flatnonzero(flat).tolist()))
        plateau = Plateau(problem, survey, self._rng)
        yield from self._follow(plateau)
        if plateau.stopped_mattering.any() and not plateau.is_beaten_by(self.best):
            stopped = np.flatnonzero(plateau.stopped_mattering)
            problem.flat = Flat(problem.flat.axes, tuple(stopped.tolist()))
            yield from self._restart(_FURTHER * len(flat))
        return plateau.is_beaten_by(self.best)

    def _has_run_off(self) -> bool:
        box = self._problem.space.box
        sizes = np.maximum(np.abs(box.start) + box.sigma, 1)
        return bool((np.abs(self.best.point[: box.dimension]) > _RUNAWAY * sizes).any())

    def tell(self, costs: ArrayLike) -> None:
        super().tell(costs)
        if not self._first_heights[1] < math.inf:
            self._first_heights = self.best.violation, self.best.cost

    def _restart(self, limit: float) -> Steps[None]:
        """Share `limit` evaluations among the ways to restart."""
        problem, end = self._problem, self.evaluations + limit
        shares = self._regimes()
        spent = dict.fromkeys(shares, 0.0)
        results: list[tuple[tuple[float, float], Regime | None]] = [(self._latest, None)]
        while self.evaluations < end:
            regime, before = min(spent, key=spent.__getitem__), self.evaluations
            standing = copy.copy(self.best)
            yield from regime()
            if limit == math.inf and problem.flat.axes and self.best.beats(standing, _NEWS):
                yield from self._settle(Stop.CONVERGED)
            results = [*results[-200:], (self._latest, regime)]
            # A kind of run that has never come near the better results of the others gets little.
            own = min(result for result, kind in results if kind == regime)
            others = sorted(result for result, kind in results if kind != regime) or [own]
            poor = own > others[int(0.3 * len(others))] and regime != self._large_run
            spent[regime] += (self.evaluations - before) / (shares[regime] * (0.15 if poor else 1))

    def _opening(self) -> Steps[str]:
        if not self._skips_start:
            yield self._problem.start[None]
        return (yield from self._attempt(self._first))

    def _regimes(self) -> dict[Regime, float]:
        """Return the ways to restart, each with its share of the evaluations."""
        if not self._declared.restarts_grow:
            return {lambda: self._attempt(self._launch()): 1}
        return {self._large_run: 1} | ({} if self._problem.noisy else {self._small_run: 1})

    def _large_run(self) -> Steps[None]:
        self._growth, before = min(_GROWTH * self._growth, _MOST_GROWTH), self.evaluations
        population = self._population * self._growth
        # The last run is as large as can still converge within the budget.
        affordable = ((self._problem.budget or 0) - before) // (10 * (len(self.best.point) + 3))
        if affordable < 2.5 * population:
            population = max(affordable, self._population)
        yield from self._attempt(self._launch(population=_even(population), shrink=0.6))
        self._last_large = self.evaluations - before

    def _small_run(self) -> Steps[str]:
        size, reach = self._rng.random(2)
        population = _even(self._population * max(1, self._growth / 4) ** size**2)
        search = self._launch(shrink=10 ** (-2 * reach), population=population)
        return self._attempt(search, limit=max(1, self._last_large / 2))

    def _launch(self, **options: Any) -> Method:
        options.setdefault("rival", self.best.cost)
        return self._launcher(**options)

    def _attempt(self, search: Method, limit: float = math.inf) -> Steps[str]:
        """Follow one run, then polish what it found. The budget's end does not skip the polish."""
        end = self.evaluations + limit
        if self._polishes and self.evaluations < self._last_polish < end:
            yield from self._follow(search, self._last_polish - self.evaluations)
            yield from self._polish()
        reason = yield from self._follow(search, end - self.evaluations)
        self._note(search)
        if self._problem.noisy:
            self._ends = [*self._ends[-3:], search.recommendation]
        if (
            self._polishes
            and search.best
            and search.best.violation
            and self._problem.outputs.has_equality
        ):
            # Samples all but never meet an equality, so they could not earn a polish by leading.
            end_point = self._problem.allowed(search.recommendation[None])[0]
            yield from self._descend(self._local(self._problem.incumbent(end_point)))
        if self._polishes:
            yield from self._polish()
        return reason

    def _note(self, search: Method) -> None:
        best = search.best or self.best
        self._latest = best.violation, best.cost

    def _margin(self, least: float) -> float:
        """Return the share of the cost that is a gain. An equality's tolerance gives some."""
        return _WITHIN_TOLERANCE if self._problem.outputs.has_equality else least

    def _polish(self) -> Steps[None]:
        if self.best.beats(self._polished, margin=self._margin(1e-12)):
            yield from self._descend(self._local(self.best))
            self._polished = copy.copy(self.best)

    def _descend(self, local: Local) -> Steps[None]:
        yield from self._follow(local, limit=100 * (len(self.best.point) + 1))

    def _local(self, start: Incumbent) -> Local:
        return Local(self._problem, start, resolve_seed(self._rng))


def _even(number: float) -> int:
    return 2 * math.ceil(number / 2)


class Restarts(RestartLoop):
    """A method as an ask/tell search that restarts whenever it stops, with BIPOP for `CMAES`.

    Parameters
    ----------
    method : class
        Such as `CMAES` or `functools.partial(CMAES, population=30)`.
    x0, sigma, bounds, seed
        As for the method.

    Examples
    --------
    >>> import numpy as np
    >>> from gradless import CMAES
    >>> search = Restarts(CMAES, [4.0, 4.0], bounds=[(-5, 5)] * 2, seed=0)
    >>> while search.best.cost > 1e-9:
    ...     x = search.ask()
    ...     search.tell((x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=1))
    >>> bool(abs(search.recommendation).max() < 1e-4)
    True
    """

    _faces_user = True

    def __init__(
        self,
        method: Builder,
        x0: ArrayLike,
        sigma: ArrayLike | None = None,
        *,
        bounds: Bounds = None,
        seed: Seed = None,
    ) -> None:
        box = Box.read(x0, sigma, bounds)
        space = Space(box.start, box.options.get("bounds"), sigma=box.sigma)
        problem = Problem(space, space.start, resolve_seed(seed), budget=sys.maxsize)
        super().__init__(method, problem)
