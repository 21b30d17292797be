"""The default method under noise. docs/noise.md explains it."""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.search import Procedure, Search, Steps
from gradless.optimizers.cmaes import CMAES
from gradless.optimizers.job import Job
from gradless.optimizers.launch import launch
from gradless.optimizers.response_surface import ResponseSurface
from gradless.optimizers.sep_cmaes import SepCMAES
from gradless.sampling.streams import generator

_MOST_FOR_MATRICES = 200


class NoisyAuto(Procedure):
    """CMA-ES while the differences between points outweigh the noise, and then regression.

    Where regression does not apply (choices, constraints, very many variables), the population
    doubles instead each time that noise takes over.
    """

    def __init__(self, job: Job) -> None:
        super().__init__(job.start)
        self._job, self._rng = job, generator(job.seed)
        self._method = CMAES if len(job.start) <= _MOST_FOR_MATRICES else SepCMAES
        self._current = launch(self._method, job, self._rng, job.start)
        self.alternatives: list[FloatArray] = []

    @property
    def recommendation(self) -> FloatArray:
        assert self._current is not None
        return self._current.recommendation

    def _run(self) -> Steps[str]:
        job, search = self._job, self._current
        assert search is not None
        population, start, shrink = job.width * math.ceil(search.population * 1 / job.width), job.start, 1.0
        while True:
            search = launch(self._method, job, self._rng, start, shrink, population=population)
            yield from self._until_drowned(search)
            if search.stop_reason is None and self._method is CMAES and isinstance(search, CMAES):
                root = search.gaussian.sigma[:, None] * search.gaussian.factor * 1.5
                surface = ResponseSurface(job.space.box, search.recommendation, root, self._rng, job.paired, job.width)
                yield from self._follow(surface)
            self.alternatives = [self.recommendation, *self.alternatives]
            if search.stop_reason is None:
                start, shrink = self.recommendation, min(1, 3 * shrink * self.step_size) or 1
            else:
                start, shrink = job.space.box.random_point(self._rng), 1.0
            population = min(2 * population, max(population, int(job.budget or 0) // 40))

    def _until_drowned(self, search: Search) -> Steps[None]:
        """Follow `search`, now and then repeating two of its points, until noise is most of what it sees."""
        self._current = search
        noise = 0.0
        generation, wait = 0, 1
        while search.stop_reason is None:
            points = search.ask()
            values = yield points
            search.tell(values)
            costs = values.reshape(len(points), -1)[:, 0]
            working = np.flatnonzero(np.abs(costs) < 1e150)
            generation += 1
            if len(working) < 4 or generation % wait:
                continue
            pair = working[:2]
            gaps = (yield points[pair]).reshape(2, -1)[:, 0] - costs[pair]
            # With common random numbers, only the difference between two points has to hold.
            variance = (gaps[0] - gaps[1]) ** 2 / 4 if self._job.paired else gaps @ gaps / 4
            total = costs[working].var()
            if variance < math.inf:
                noise += (min(variance / total, 2) - noise) * 0.25 if total else (1 - noise) * 0.1
            wait = 1 if noise > 0.05 else 3
            if noise > 0.4:
                return
