"""Keeping every worker busy while a search asks for few points."""

import numpy as np

from gradless.core.search import Method, Procedure, Steps
from gradless.optimizers.problem import Problem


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
