"""Generations of a Gaussian search that are made of whichever samples come back first."""

from collections.abc import Callable

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.quorum import Quorum
from gradless.sampling.streams import fresh_streams

# At most this many generations' samples are out at once. Older ones say too little about the new.
_MOST_OUT = 6


class Rolling:
    """Offers several generations' samples, and carries those that are late into the next offer.

    So every sample counts once, and quick ones no more than slow ones. If samples are `paired`,
    each generation keeps its own random numbers, and counts only as a whole.

    Attributes
    ----------
    quorum : Quorum
    streams : list of int or None
    """

    def __init__(self, population: int, rng: np.random.Generator, paired: bool) -> None:
        self._population, self._rng, self._paired = population, rng, paired
        self.quorum, self._carried = Quorum.of_all(0), np.empty(0, np.int64)
        # For each row: its point, and that before it was folded into the bounds.
        self._rows: FloatArray | None = None
        self.streams: list[int] | None = None

    def offer(self, draw: Callable[[], FloatArray]) -> FloatArray:
        """Return the next points. `draw` gives a generation's rows."""
        size, carried = self._population, self._carried
        lots = [draw() for _ in range(max(1, _MOST_OUT - len(carried) // size))]
        rows = self._rows = np.concatenate([self._rows[carried], *lots] if len(carried) else lots)  # type: ignore[index]
        numbers = [self.quorum.numbers[row] for row in carried]
        if self._paired:
            kept = [self.streams[row] for row in carried] if self.streams else []
            self.streams = kept + [s for _ in lots for s in [fresh_streams(self._rng)] * size]
            self.quorum = Quorum(np.arange(len(rows)) // size, size, size, 1, numbers)
        else:
            self.quorum = Quorum.of_any(size, len(rows), numbers)
        self.quorum.origins, self._carried = carried, np.arange(len(carried))
        return rows[:, 0].copy()

    def heard(self) -> FloatArray:
        """Return the unfolded points of the generation that has come back."""
        assert self._rows is not None
        late = self.quorum.stragglers
        if self._paired:
            lots = np.arange(len(self._rows)) // self._population
            late = np.flatnonzero(np.isin(lots, lots[late]))
        self._carried = late
        return self._rows[self.quorum.heard, 1]
