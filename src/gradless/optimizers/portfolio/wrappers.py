"""Two searches that make another's evaluations go further."""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.search import Method, Procedure, Steps, Stop
from gradless.optimizers.problem import Problem
from gradless.sampling.streams import generator

# After this many generations of nothing new, random points are tried.
_MOST_STALE = 20
# Linear constraints leave an unknown number of points. This many draws find any that is left.
_DRAWS_PER_POINT = 20


class FullBatches(Procedure):
    """Tops each batch of `main` up to a multiple of the width, from the endless search `spare`."""

    def __init__(self, main: Method, spare: Method, problem: Problem) -> None:
        super().__init__(main.recommendation, problem.outputs)
        self._current = self._main = main
        self.is_local = main.is_local
        self._spare, self._width = spare, problem.width

    def _run(self) -> Steps[str]:
        waiting, found = self._spare.ask(), []
        while self._main.stop_reason is None:
            points = self._main.ask()
            extra, waiting = np.split(waiting, [-len(points) % self._width])
            values = yield np.concatenate([points, extra])
            self._main.tell(values[: len(points)])
            found.append(values[len(points) :])
            if not len(waiting):
                self._spare.tell(np.concatenate(found))
                waiting, found = self._spare.ask(), []
        return self._main.stop_reason


class NoRepeats(Procedure):
    """Never evaluates a point of a finite space twice, and stops once it has seen them all."""

    def __init__(self, main: Method, problem: Problem) -> None:
        super().__init__(main.recommendation, problem.outputs)
        self._current = self._main = main
        self.is_local = main.is_local
        self._problem, self._rng = problem, generator(problem.seed + 3)
        box = problem.space.whole_box
        self._many_to_one = math.prod(map(int, box.high - box.low + 1)) > problem.space.size

    def _run(self) -> Steps[str]:
        space = self._problem.space
        size, box = space.size, space.whole_box
        known: dict[tuple[float, ...], FloatArray] = {}
        stale = 0
        while self._main.stop_reason is None and len(known) < size:
            keys = self._keys(self._main.ask())
            new = [key for key in dict.fromkeys(keys) if key not in known]
            stale, draws = 0 if new else stale + 1, 0
            # A search that only revisits points must not be able to stall the run.
            while stale > _MOST_STALE and not new:
                new = [
                    key for key in self._keys(box.random_point(self._rng)[None]) if key not in known
                ]
                if space.linear and (draws := draws + 1) > _DRAWS_PER_POINT * len(known):
                    return Stop.STALLED
            if new:
                known.update(zip(new, (yield np.array(new)), strict=True))
            self._main.tell(np.array([known[key] for key in keys]))
        return self._main.stop_reason or Stop.EXHAUSTED

    def _keys(self, coordinates: FloatArray) -> list[tuple[float, ...]]:
        """On a log scale, many coordinates stand for one point."""
        space = self._problem.space
        coordinates = self._problem.allowed(coordinates)
        if self._many_to_one:
            coordinates = space.coordinates(space.points(coordinates))
        return list(map(tuple, coordinates.tolist()))
