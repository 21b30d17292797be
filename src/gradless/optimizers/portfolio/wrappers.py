"""Two searches that make another's evaluations go further."""

import math

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.box import Box
from gradless.core.search import Procedure, Search, Steps, Stop


class FullBatches(Procedure):
    """Tops each batch of `main` up to a multiple of `width`, from the endless search `spare`."""

    def __init__(self, main: Search, spare: Search, width: int) -> None:
        super().__init__(main.recommendation)
        self._current = self._main = main
        self._spare, self._width = spare, width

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

    def __init__(self, main: Search, box: Box, rng: np.random.Generator) -> None:
        super().__init__(main.recommendation)
        self._current = self._main = main
        self._box, self._rng = box, rng

    def _run(self) -> Steps[str]:
        size = math.prod(int(count) for count in self._box.high - self._box.low + 1)
        known: dict[tuple[float, ...], FloatArray] = {}
        stale = 0
        while self._main.stop_reason is None and len(known) < size:
            keys = list(map(tuple, self._main.ask().tolist()))
            new = [key for key in dict.fromkeys(keys) if key not in known]
            stale = 0 if new else stale + 1
            # A search that only revisits points must not be able to stall the run.
            while stale > 20 and not new:
                key = tuple(self._box.random_point(self._rng).tolist())
                new = [key] * (key not in known)
            if new:
                known.update(zip(new, (yield np.array(new)), strict=True))
            self._main.tell([known[key] for key in keys])
        return self._main.stop_reason or Stop.EXHAUSTED
