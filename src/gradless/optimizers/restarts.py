"""Running a method on a space: from its start, and then again from new points."""

import copy
import math
import sys
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.box import Bounds, Box
from gradless.core.search import Incumbent, Procedure, Search, Steps
from gradless.core.space import Space
from gradless.optimizers.descent import Descent
from gradless.optimizers.job import Job
from gradless.optimizers.launch import Method, launch, method_class
from gradless.optimizers.local import Local
from gradless.sampling.streams import Seed, generator, resolve_seed

_MOST_DOUBLINGS = 9


class Runs(Procedure):
    """Runs a method from the start and, given a budget, again and again from random points.

    Methods that search more globally with larger populations follow BIPOP (Hansen, 2009): runs
    with doubling populations share the evaluations with small, local runs.
    """

    def __init__(self, method: Method, job: Job) -> None:
        super().__init__(job.start)
        self._method, self._job, self._rng = method, job, generator(job.seed)
        # Built now, so that wrong options are refused before any evaluation.
        self._first = launch(method, job, self._rng, job.start)
        self._population = self._first.population
        self._ends: list[FloatArray] = []
        self._doublings = 0
        self._last_large = 0
        self._polished = Incumbent(job.start)
        self._polishes = job.gradient is not None and not (job.noisy or isinstance(self._first, Descent))
        reserve = min(0.1 * (job.budget or 0), 40 * (len(job.start) + 1))
        self._last_polish = job.budget - reserve if job.budget else math.inf

    @property
    def recommendation(self) -> FloatArray:
        # Under noise the best value is only the luckiest.
        return (self._current or self._first).recommendation if self._job.noisy else self.best.point.copy()

    @property
    def alternatives(self) -> list[FloatArray]:
        """Where earlier runs ended, and what else the current one suggests."""
        return [*getattr(self._current, "alternatives", [])[:3], *self._ends[::-1]]

    def _run(self) -> Steps[str]:
        reason = yield from self._opening()
        if self._job.budget is None:
            return reason
        self._last_large = self.evaluations
        regimes = self._regimes()
        spent = dict.fromkeys(regimes, 0.0)
        while True:
            regime, before = min(spent, key=spent.__getitem__), self.evaluations
            yield from regime()
            spent[regime] += (self.evaluations - before) / regimes[regime]

    def _opening(self) -> Steps[str]:
        # A partition of the user's own may not hold the start.
        if not isinstance(self._first, Descent) and "partition" not in getattr(self._method, "keywords", ()):
            yield self._job.start[None]
        return (yield from self._attempt(self._first))

    def _regimes(self) -> dict[Callable[[], Steps[Any]], float]:
        """Return the ways to restart, each with its share of the evaluations."""
        if getattr(method_class(self._method), "restarts_grow", False):
            if self._job.noisy:
                return {self._large_run: 1}
            return {self._large_run: 1, self._small_run: 1}
        return {lambda: self._attempt(self._launch()): 1}

    def _large_run(self) -> Steps[None]:
        self._doublings, before = min(self._doublings + 1, _MOST_DOUBLINGS), self.evaluations
        population = int(self._population * 2 ** self._doublings)
        yield from self._attempt(self._launch(population=population, shrink=1))
        self._last_large = self.evaluations - before

    def _small_run(self) -> Steps[str]:
        size, reach = self._rng.random(2)
        population = 2 * math.ceil(self._population * 2 ** ((self._doublings - 1) * size**2) / 2)
        start = self.best.point if self._rng.random() < 0 else None
        search = self._launch(start=start, shrink=10 ** (-2 * reach), population=population)
        return (yield from self._attempt(search, limit=self._last_large * 0.5))

    def _launch(self, **options: Any) -> Search:
        return launch(self._method, self._job, self._rng, rival=self.best.cost, **options)

    def _attempt(self, search: Search, limit: float = math.inf) -> Steps[str]:
        """Follow one run, then polish what it found. The budget's end does not skip the polish."""
        end = self.evaluations + limit
        if self._polishes and self.evaluations < self._last_polish < end:
            yield from self._follow(search, self._last_polish - self.evaluations)
            yield from self._polish()
        reason = yield from self._follow(search, end - self.evaluations)
        if self._job.noisy:
            self._ends = [*self._ends[-3:], search.recommendation]
        if self._polishes:
            yield from self._polish()
        return reason

    def _polish(self) -> Steps[None]:
        if self.best.beats(self._polished, margin=1e-12):
            yield from self._follow(self._local(self.best), limit=40 * (len(self.best.point) + 1))
            self._polished = copy.copy(self.best)

    def _local(self, start: Incumbent) -> Local:
        job = self._job
        local = Local(job.space, start.point, job.width, job.gradient, resolve_seed(self._rng))
        local.best = copy.copy(start)
        return local


class Restarts(Runs):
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

    def __init__(
        self,
        method: Method,
        x0: ArrayLike,
        sigma: ArrayLike | None = None,
        *,
        bounds: Bounds = None,
        seed: Seed = None,
    ) -> None:
        box = Box.read(x0, sigma, bounds)
        space = Space(box.start, box.options.get("bounds"), sigma=box.sigma)
        super().__init__(method, Job(space, space.start, resolve_seed(seed), budget=sys.maxsize))
