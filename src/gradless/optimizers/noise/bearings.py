"""Where averaging should start, and how wide, when the start and the bounds may mislead."""

import dataclasses

import numpy as np

from gradless.core.search import Procedure, Steps, Stop
from gradless.optimizers.noise.evidence import working
from gradless.optimizers.noise.finalists import Replicating
from gradless.optimizers.portfolio.survey import Survey
from gradless.optimizers.problem import Problem
from gradless.sampling.streams import generator

# The repeats that measure the noise at a point, and the most points that are surveyed.
_REPEATS, _MOST_SURVEYS = 8, 4
# A variable's scale is the step that changes the cost by this many deviations of the noise.
_SIGNAL = 30
# A scale is raised only by this factor or more.
_TOO_SHORT = 30


class Bearings(Procedure, Replicating):
    """Surveys the start with the noise that it has there, moves if that gains, and sets `problem`.

    A search on single values ends at a lucky draw, whose noise may be unlike any that it measured.
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.start, problem.outputs)
        self._problem, self._rng = problem, generator(problem.seed + 7)

    def _run(self) -> Steps[str]:
        problem = self._problem
        for _ in range(_MOST_SURVEYS):
            if len(rows := working((yield from self._replicate(problem.start, _REPEATS)))) < 2:
                break
            noise, means = (rows - rows[0]).std(axis=0, ddof=1), rows.mean(axis=0)
            origin = problem.incumbent(problem.start)
            origin.offer(problem.start[None], means[None] if len(means) > 1 else means)
            here = dataclasses.replace(problem, noise=noise)
            survey = Survey(here, origin, 0, np.ones(problem.box.dimension, bool), 0, _SIGNAL)
            yield from self._follow(survey)
            box, scales = problem.box, survey.scales(max(survey.fall, _SIGNAL * survey.deviation))
            # Without noise to measure by, short steps show only that a limit is near.
            scales = np.fmax(scales, survey.fall_steps if survey.deviation else box.sigma)
            # Loud noise calls for wide steps, but a scale that is nearly right is safer.
            scales = np.where(
                scales < _TOO_SHORT * box.sigma, np.minimum(scales, box.sigma), scales
            )
            widest = np.maximum((box.high - box.low) / 4, problem.space.box.sigma * box.bounded)
            problem.sigma = np.where(scales > 0, np.minimum(scales, widest), box.sigma)
            if not survey.fall:
                break
            problem.start = survey.best.point
            if not survey.deviation and (problem.sigma == box.sigma).all():
                break
        return Stop.CONVERGED
