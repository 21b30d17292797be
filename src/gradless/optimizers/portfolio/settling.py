"""Making sure that a method has ended at an optimum, and starting it again if it has not."""

import math
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import BoolArray, FloatArray
from gradless.core.search import Incumbent, Steps, Stop
from gradless.optimizers.gaussian.cmaes import CMAES
from gradless.optimizers.launch import Launcher
from gradless.optimizers.portfolio.plateau import Plateau
from gradless.optimizers.portfolio.restarts import RestartLoop
from gradless.optimizers.portfolio.survey import Survey
from gradless.optimizers.portfolio.valley import narrow_valley
from gradless.optimizers.problem import Flat

# A method that has ended this often short of an optimum has stalled.
MOST_RESUMES = 10
# Scales are checked if the start is still the best, and then if the run is still going, after so
# many evaluations for each variable and each member of the population.
_UNBEATEN, _SLOW = 10, 500
# A run is cut short after this many, and more in proportion beyond so many variables. One that goes
# on from a check gets this share of that.
_CRAWLING, _QUADRATIC_FROM, _RESUMED_SHARE = 1_000, 10, 0.3
# Up to this many variables, BFGS and CMA-ES check for a way down between the axes.
_MOST_TO_DESCEND = 200
# Up to this many, the curvature of each pair is measured, to find a narrow valley.
_MOST_FOR_VALLEY = 20
# The evaluations for each variable that look beyond a trap, or along a ridge.
_FURTHER = 300
# Steps from the edge of a plateau are this share of the first, so as not to land on it again.
_CAUTIOUS = 0.03


class SettlingLoop(RestartLoop):
    """Restarts a method, and claims convergence only where a `Survey` has seen the cost rise."""

    # The violation and the cost at the start.
    _first_heights = math.nan, math.nan

    @property
    def _checks(self) -> bool:
        """Whether the end of a run is surveyed."""
        return bool(self.is_local and self._problem.box.dimension and not self._problem.noisy)

    @property
    def _patience(self) -> float:
        """The most evaluations for a run that is checked, as some methods crawl for ever."""
        size = len(self._problem.start)
        most = _CRAWLING * (size + self._population) * max(1, size / _QUADRATIC_FROM)
        return most if self._checks else math.inf

    def _opening(self) -> Steps[str]:
        if not self._skips_start:
            yield self._problem.start[None]
        first, problem = self._first, self._problem
        if self._checks and not self._skips_start:
            size = len(problem.start) + self._population
            for patience in (_UNBEATEN, _SLOW):
                if self.evaluations + (patience + 1) * size > self._last_polish:
                    break
                yield from self._follow(first, patience * size)
                is_odd = patience == _SLOW or (self.best.point == problem.start).all()
                if first.stop_reason or not (is_odd and self.best.cost < math.inf):
                    continue
                if (yield from self._survey(self._unsure()))[1]:
                    first = self._launch(start=self.best.point, rival=math.inf)
        return (yield from self._attempt(first, self._patience))

    def _settle(self, reason: str) -> Steps[str]:
        """Go on until the cost is seen to rise around the best point, or stays flat far from it."""
        problem = self._problem
        if not self._checks:
            return reason
        is_small = problem.box.dimension <= _MOST_TO_DESCEND
        for _ in range(MOST_RESUMES):
            problem.flat = Flat()
            if problem.has_run_off(self.best.point):
                return Stop.DIVERGED
            if reason == Stop.FAILED or self.best.cost == math.inf:
                return reason
            if is_small and self._unsure().any():
                yield from self._polish()
            survey, is_rescaled = yield from self._survey(self._unsure())
            if is_small and not is_rescaled and (yield from self._follow_ridge(survey)):
                continue
            if survey.gain or is_rescaled:
                reason = yield from self._resume(survey.scales(survey.gain))
            elif survey.flat.any() and (yield from self._look_further(survey)):
                reason = yield from self._resume(problem.box.sigma)
            elif (yield from self._distrust_distance(survey)):
                reason = Stop.CONVERGED
            else:
                return reason if survey.is_kinked and not is_small else Stop.CONVERGED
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
            if plateau.stopped_mattering.any() and survey.is_beaten_by(plateau.best):
                yield from self._run_from(plateau.best)
                if self.best.beats(survey.best):
                    return survey, False
        least, most = survey.learned_scales()
        # At an optimum any step is too long. But under constraints, no axis need gain elsewhere.
        is_suspect = survey.gain or problem.constrained
        return survey, problem.rescale(least, most if is_suspect else most * np.inf)

    def _resume(self, scales: FloatArray) -> Steps[str]:
        """Run the method from the best point, with steps no longer than these."""
        shrink = np.fmin(1, scales / self._problem.box.sigma)
        search = self._launch(start=self.best.point, shrink=shrink, rival=math.inf)
        return self._attempt(search, _RESUMED_SHARE * self._patience)

    def _run_from(self, start: Incumbent) -> Steps[Any]:
        return self._attempt(self._launch(start=start.point, shrink=_CAUTIOUS, rival=math.inf))

    def _look_further(self, survey: Survey) -> Steps[bool]:
        """Look beyond a flat, and say whether that found a better point."""
        problem, flat = self._problem, survey.flat
        problem.flat = Flat(tuple(np.flatnonzero(flat).tolist()), (), survey.to_beat)
        plateau = Plateau(problem, survey, self._rng)
        yield from self._follow(plateau)
        if plateau.stopped_mattering.any() and not survey.is_beaten_by(self.best):
            stopped = np.flatnonzero(plateau.stopped_mattering)
            problem.flat = problem.flat._replace(stopped=tuple(stopped.tolist()))
            yield from self._restart(_FURTHER * len(flat))
        return survey.is_beaten_by(self.best)

    def _distrust_distance(self, survey: Survey) -> Steps[bool]:
        """Say whether restarts beat a point so far out that its valley may never end."""
        if self._problem.far_out(self.best.point).any():
            yield from self._restart(_FURTHER * self._problem.box.dimension)
        return survey.is_beaten_by(self.best)

    def _follow_ridge(self, survey: Survey) -> Steps[bool]:
        """Say whether CMA-ES finds a way down between the axes, from a kink or along a valley."""
        problem, steps, root = self._problem, survey.scales(survey.clear), None
        launch = Launcher(CMAES, problem, self._rng)
        if not survey.is_kinked:
            if problem.smooth and len(steps) <= _MOST_FOR_VALLEY and not survey.gain:
                root = yield from narrow_valley(problem, self.best, steps)
            if root is None:
                return False
        search = launch(start=self.best.point, shrink=np.fmin(1, steps / problem.box.sigma))
        if root is not None:
            cast(CMAES, search).start_from(root)
        yield from self._follow(search, _FURTHER * len(steps) ** 1.5)
        return survey.is_beaten_by(self.best)

    def tell(self, costs: ArrayLike) -> None:
        super().tell(costs)
        if not self._first_heights[1] < math.inf:
            self._first_heights = self.best.violation, self.best.cost
