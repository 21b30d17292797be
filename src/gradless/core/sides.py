"""Searches that run beside the main one, on the workers that it has no use for just now."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.archive import Archive
from gradless.core.generations import Generations, Plan
from gradless.core.search import Steps, Stop
from gradless.core.trials import Trials


class Side(Generations[Any]):
    """Takes some `steps`, which get the side to set its streams and quorum on."""

    def __init__(self, archive: Archive, steps: Callable[["Side"], Steps[Any]]) -> None:
        super().__init__(archive)
        self._begin, self._plan, self.outcome = steps, Plan(workers=1), None

    def _run(self) -> Steps[str]:
        self.outcome = yield from self._begin(self)
        return Stop.EXHAUSTED

    @np.errstate(all="ignore")  # Other starts often overflow.
    def _advance(self, costs: Any) -> None:
        super()._advance(costs)


class Sides:
    """As many sides with the same `steps` as the free workers need. The oldest are served first."""

    def __init__(self, archive: Archive, steps: Callable[[Side], Steps[Any]]) -> None:
        self._archive, self._steps, self._all = archive, steps, list[Side]()
        # By their numbers: those that may have a trial, and those that wait for each trial.
        self._awake: set[int] = set()
        self._listeners: dict[int, set[int]] = defaultdict(set)

    def __len__(self) -> int:
        return len(self._all)

    def ask(self, most_sides: int) -> Trials | None:
        while self._awake or len(self._all) < most_sides:
            side = self._all[number := min(self._awake) if self._awake else self._another()]
            if trials := side.ask(1) or side.ask_ahead():
                return trials
            self._awake.remove(number)
        return None

    def tell(self, trials: Trials, values: FloatArray) -> None:
        for trial in range(trials.first, trials.end) if self._listeners else ():
            for number in self._listeners.pop(trial, ()):
                self._all[number].tell(trials, values)
                self._awake.add(number)

    def _another(self) -> int:
        number, side = len(self._all), Side(self._archive, self._steps)
        side.on_waiting = lambda trial: self._listeners[trial].add(number)
        self._all.append(side)
        self._awake.add(number)
        return number
