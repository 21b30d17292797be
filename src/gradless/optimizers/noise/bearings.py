"""Where averaging should start, and how wide, when the start and the bounds may mislead."""

import dataclasses

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.search import Incumbent, Procedure, Steps, Stop
from gradless.optimizers.noise.evidence import working
from gradless.optimizers.noise.finalists import Replicating
from gradless.optimizers.portfolio.survey import Survey
from gradless.optimizers.problem import Problem
from gradless.sampling.streams import generator

# The repeats that measure the noise at a point, and the most points that are surveyed.
_REPEATS, _MOST_SURVEYS = 8, 4
# A variable's scale is the step that changes the cost by this many deviations of the noise.
_SIGNAL = 30
# A scale is raised to a step that gained, if that was this many times as long.
_TOO_SHORT = 5


class Bearings(Procedure, Replicating):
    """Surveys the start with the noise that it has there, moves if that gains, and sets `problem`.

    A search on single values ends at a lucky draw, whose noise may be unlike any that it measured.
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.start, problem.outputs)
        self._problem, self._rng = problem, generator(problem.seed + 7)

    def _run(self) -> Steps[str]:
        problem, axes = self._problem, np.ones(self._problem.box.dimension, bool)
        box = problem.box
        # A variable that has come a long way has at least that scale.
        problem.sigma = np.maximum(
            box.sigma, np.abs(problem.start[: box.dimension] - box.start) / 4
        )
        here, noise = yield from self._measure(problem.start)
        for _ in range(_MOST_SURVEYS if here.cost < np.inf else 0):
            survey = Survey(dataclasses.replace(problem, noise=noise), here, 0, axes, 0, _SIGNAL)
            yield from self._follow(survey)
            sigma = problem.box.sigma
            if survey.deviation:
                scales = survey.scales(max(survey.fall, _SIGNAL * survey.deviation))
                problem.sigma = np.fmin(sigma, scales)
            if not survey.fall:
                break
            # A fall is believed only if it repeats.
            there, noise = yield from self._measure(survey.best.point)
            gain = here.violation - there.violation if here.violation else here.cost - there.cost
            if not (there.beats(here) and gain > survey.deviation):
                break
            steps = np.minimum(survey.fall_steps, (problem.box.high - problem.box.low) / 4)
            problem.sigma = np.where(steps > _TOO_SHORT * sigma, steps, problem.box.sigma)
            here, problem.start = there, there.point
            if not survey.deviation and (problem.sigma == sigma).all():
                break
        return Stop.CONVERGED

    def _measure(self, point: FloatArray) -> Steps[tuple[Incumbent, FloatArray]]:
        """Return the point with its mean values, and their deviations."""
        mean = self._problem.incumbent(point)
        if len(rows := working((yield from self._replicate(point, _REPEATS)))) < 2:
            return mean, np.zeros(1)
        means = rows.mean(axis=0)
        mean.offer(point[None], means[None] if len(means) > 1 else means)
        return mean, (rows - rows[0]).std(axis=0, ddof=1)
