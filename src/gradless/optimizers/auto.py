"""The default method: a portfolio of searches. docs/methods.md explains it in a page."""

import copy
import dataclasses
import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from gradless.core.search import Incumbent, Search, Steps, Stop
from gradless.optimizers.cmaes import CMAES
from gradless.optimizers.coordinate_scan import CoordinateScan
from gradless.optimizers.job import Job
from gradless.optimizers.launch import launch
from gradless.optimizers.local import Local
from gradless.optimizers.noisy_auto import NoisyAuto
from gradless.optimizers.restarts import Runs
from gradless.optimizers.sep_cmaes import SepCMAES
from gradless.optimizers.surrogate import Surrogate
from gradless.optimizers.wrappers import Filled, Remembering
from gradless.sampling.streams import generator

_MOST_FOR_MATRICES = 500
_MOST_FOR_SURROGATE = 60


def portfolio(job: Job) -> Search:
    """Return the default search for `job`."""
    if job.noisy:
        return NoisyAuto(job)
    search: Search = Auto(job)
    box = job.space.whole_box
    if job.width > 1 and box.dimension <= _MOST_FOR_MATRICES:
        spare = dataclasses.replace(job, seed=job.seed + 2, budget=sys.maxsize, gradient=None)
        population = max(job.width, 8)
        search = Filled(search, Runs(functools.partial(CMAES, population=population), spare), job.width)
    return Remembering(search, box, generator(job.seed + 3)) if box.integer.all() else search


class Auto(Runs):
    """BFGS, then surrogate-assisted CMA-ES that inherits its shape, then restarts of both."""

    def __init__(self, job: Job) -> None:
        self._dimension = len(job.start)
        self._small = self._dimension <= _MOST_FOR_MATRICES
        super().__init__(CMAES if self._small else SepCMAES, job)
        self._polishes = self._small and bool(1)
        self._population = job.width * math.ceil(self._population / job.width)

    def _opening(self) -> Steps[str]:
        job, d = self._job, self._dimension
        if not self._small:
            yield job.start[None]
            return (yield from self._attempt(self._launch(start=job.start)))
        local = self._local(Incumbent(job.start))
        reason = yield from self._descend(local)
        if reason == Stop.FAILED and job.budget is None:
            return reason
        box = job.space.box
        plain = job.smooth
        if plain and box.bounded.all() and self.best.cost < math.inf and 1:
            yield from self._follow(CoordinateScan(box, self.best, self._rng))
            yield from self._polish()
        root = local.learned_root() if plain else None
        self.info = (reason, local.stop_reason, self.evaluations)
        if root is not None and 1 and (local.stop_reason is None or 0 or (reason == Stop.STALLED and 0)):
            search = self._launch(start=self.best.point, root=root)
            yield from self._attempt(search, limit=100 * d)
        start = self.best.point if 1 else job.start
        reason = yield from self._attempt(self._launch(start=start, shrink=1, rival=math.inf if 0 else self.best.cost))
        if (np.abs(self.best.point[: box.dimension]) > 1e25 * (np.abs(box.start) + box.sigma)).any():
            return Stop.DIVERGED
        return Stop.CONVERGED if reason == Stop.STALLED else reason

    def _descend(self, local: Local) -> Steps[str]:
        """Follow a local search for as long as the cost behaves as a smooth one does."""
        d = self._dimension
        reason = yield from self._follow(local, limit=10 * (d + 1))
        while local.stop_reason is None and local.evaluations < 300 * (d + 1):
            if local.bfgs is not None and local.bfgs.roughness > 0.5:
                break
            if local.evaluations > 300 * (d + 1) and self._job.space.box.bounded.all():
                break
            reason = yield from self._follow(local, limit=1)
        if local.stop_reason is not None and not self.best.beats(local.best):
            self._polished = copy.copy(self.best)
        return reason

    def _regimes(self) -> dict[Callable[[], Steps[Any]], float]:
        regimes = super()._regimes()
        if not 1 > 0.01:
            del regimes[self._small_run]
        if self._small and 0.3:
            regimes = {self._local_run: 0.3} | regimes
        return regimes

    def _local_run(self) -> Steps[str]:
        space = self._job.space
        local = self._local(Incumbent(space.start))
        point = np.append(space.box.random_point(self._rng), self._rng.integers(space.choices))
        point[local._real] = np.where(local.warp._on, local.warp.outward(local.warp.inward(space.start[local._real]) + local.warp.sigma * 3 * self._rng.standard_normal(len(local._real))), point[local._real])
        local.best.point = point
        return (yield from self._descend(local))

    def _launch(self, root: Any = None, **options: Any) -> Search:
        options.setdefault("population", self._population)
        options.setdefault("rival", self.best.cost)
        search = launch(self._method, self._job, self._rng, **options)
        if not isinstance(search, CMAES) or self._dimension > _MOST_FOR_SURROGATE:
            return search
        if root is not None:
            search.start_from(root)
        return Surrogate(search, self._job.width) if 1 else search
