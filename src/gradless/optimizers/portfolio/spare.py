"""What workers do that the main search has no use for just now: CMA-ES, from other starts."""

import dataclasses
import functools
import math
import sys

from gradless.core.search import Method, Steps
from gradless.optimizers.gaussian.cmaes import CMAES
from gradless.optimizers.models.surrogate import with_surrogate
from gradless.optimizers.portfolio.restarts import RestartLoop
from gradless.optimizers.problem import Problem
from gradless.sampling.streams import generator

_LEAST_POPULATION = 8


def spare_search(problem: Problem, number: int = 0) -> Method:
    """Return a search that never ends. The first begins at the start, and the others anywhere."""
    seed = problem.seed + 2 + 16 * number
    start = problem.random_point(generator(seed)) if number else problem.start
    endless = dataclasses.replace(
        problem, start=start, seed=seed, budget=sys.maxsize, gradient=None
    )
    method = functools.partial(CMAES, population=problem.filling(_LEAST_POPULATION))
    return _Spare(method, endless, skips_start=True)


class _Spare(RestartLoop):
    def _attempt(self, search: Method, limit: float = math.inf) -> Steps[str]:
        if self._problem.workers and isinstance(search, CMAES):
            search = with_surrogate(search, self._problem)
        return super()._attempt(search, limit)
