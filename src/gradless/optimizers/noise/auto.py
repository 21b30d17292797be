"""The default method under noise. docs/noise.md explains it."""

import dataclasses
import math
from collections import deque
from collections.abc import Callable
from typing import cast

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.quorum import gathered
from gradless.core.search import Method, Procedure, Steps
from gradless.optimizers.gaussian.cmaes import CMAES
from gradless.optimizers.gaussian.sep_cmaes import SepCMAES
from gradless.optimizers.launch import Launcher
from gradless.optimizers.models.quadratic import term_counts
from gradless.optimizers.models.response_surface import ResponseSurface
from gradless.optimizers.noise.rare import RareEvents
from gradless.optimizers.problem import Problem
from gradless.sampling.streams import generator

_MOST_FOR_MATRICES = 200


class NoisyAuto(Procedure):
    """CMA-ES for as long as its costs clearly fall, and then Newton steps on a regression.

    Where regression does not apply (choices, constraints, very many variables), CMA-ES goes on,
    and doubles its population each time that noise has stalled it.
    """

    is_local = True

    def __init__(self, problem: Problem, exact: Callable[[Problem], Method]) -> None:
        """`exact` builds the search for a problem without noise."""
        super().__init__(problem.start, problem.outputs)
        self._exact = exact
        self._problem, self._rng = problem, generator(problem.seed)
        self._dimension = len(problem.start)
        self._method = CMAES if self._dimension <= _MOST_FOR_MATRICES else SepCMAES
        self._launcher = Launcher(self._method, problem, self._rng)
        self._population = problem.filling(max(12, 4 + 3 * math.log(self._dimension)))
        self._current = self._launch(problem.start, 1)
        self.alternatives: list[FloatArray] = []

    @property
    def recommendation(self) -> FloatArray:
        assert self._current is not None
        return self._current.recommendation

    def _run(self) -> Steps[str]:
        problem, search = self._problem, self._current
        assert search is not None
        shrink = 1.0
        while True:
            if problem.jump:
                start = dataclasses.replace(problem, start=self.recommendation)
                yield from self._follow(RareEvents(start, self._exact, self._rng))
            elif problem.is_plain:
                yield from self._then_regress(cast(CMAES, search))
            else:
                yield from self._while_falling(search, patience=4 + self._dimension)
            self.alternatives = [self.recommendation, *self.alternatives[:2]]
            if 80 * self._population < (problem.budget or 0):
                self._population *= 2
            # A stall has usually shrunk the steps too far.
            shrink = min(1, max(4 * shrink * np.nan_to_num(self.step_size, nan=1), 0.05))
            search = self._launch(self.recommendation, shrink)

    def _then_regress(self, search: CMAES) -> Steps[None]:
        paired = self._problem.paired
        if paired:
            centre = yield from self._while_drifting(search)
        else:
            yield from self._while_falling(search, patience=1 + 2 // self._dimension)
            centre = search.recommendation
        if search.stop_reason is None:
            root = (1 if paired else 1.5) * search.gaussian.sigma[:, None] * search.gaussian.factor
            yield from self._follow(ResponseSurface(self._problem, centre, root, self._rng, paired))

    def _launch(self, start: FloatArray, shrink: float) -> Method:
        options = {"population": self._population, "orthogonal": self._method is CMAES}
        return self._launcher(start=start, shrink=shrink, **options)

    def _generation(self, search: Method) -> Steps[FloatArray]:
        """Run one, and return the values that `search` heard."""
        points = search.ask()
        search.tell(values := (yield from gathered(self, points, quorum := search.quorum)))
        return values[quorum.heard] if quorum else values

    def _while_falling(self, search: Method, patience: int) -> Steps[None]:
        """Follow `search` until a window of costs is no lower than `patience` windows before."""
        self._current = search
        windows: deque[FloatArray] = deque(maxlen=patience + 1)
        while search.stop_reason is None:
            batches, end = [], self.evaluations + 2 * self._population + self._dimension
            while self.evaluations < end:
                values = yield from self._generation(search)
                batches.append(values.reshape(len(values), -1)[:, 0])
            windows.append(costs := np.fmin(np.concatenate(batches), np.inf))
            if (
                len(windows) > patience
                and np.isfinite(costs).mean() > 0.5
                and not _fell(windows[0], costs)
            ):
                return

    def _while_drifting(self, search: Method) -> Steps[FloatArray]:
        """Follow `search` until a regression is affordable, and return its average later mean.

        Common random numbers keep each generation's order true, so that CMA-ES still works, but its
        mean wanders with each sample path's own optimum.
        """
        self._current, average, count = search, search.recommendation, 0
        end = self.evaluations + 40 * term_counts(self._dimension)[2]
        while search.stop_reason is None and self.evaluations < end:
            yield from self._generation(search)
            mean, count = search.recommendation, count + 1
            average = average + (mean - average) * min(1, 6 / count)
            self.alternatives = [mean, self._problem.space.box.clip(average)]
        return self.alternatives[-1]


def _fell(before: FloatArray, after: FloatArray) -> bool:
    """Say whether the later costs are clearly lower, by Mann and Whitney's test."""
    ordered = np.sort(before)
    below = np.searchsorted(ordered, after, "left") + np.searchsorted(ordered, after, "right")
    error = math.sqrt((1 / len(before) + 1 / len(after)) / 12)
    return bool(0.5 - below.mean() / (2 * len(before)) > 2 * error)
