"""Every replication of a selection, kept so that designs can be compared stream by stream."""

import numpy as np

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.jit import compiled
from gradless.selection.replications import LARGEST_VALUE
from gradless.selection.tally import Tally

# A design is set aside once it has this many more failures than values, or this many in a row.
EXCESS_FAILURES = 5
FAILURES_IN_A_ROW = 12


class Record(Tally):
    """A tally that also keeps each value, and sets aside the designs that keep failing.

    Attributes
    ----------
    paired : bool
        Whether the n-th attempts of all designs share their random numbers.
    attempts : int array
        The replications of each design, failed or not.
    usable : bool array
    """

    def __init__(self, size: int, paired: bool) -> None:
        super().__init__(size)
        self.paired, self.spent = paired, 0
        self.attempts, self.usable = np.zeros(size, np.int64), np.ones(size, bool)
        self._streaks, self._excess = np.zeros(size, np.int64), np.zeros(size, np.int64)
        self._keys, self._values = np.empty((1024, 2), np.int32), np.empty(1024)

    @property
    def rows(self) -> tuple[IntArray, FloatArray]:
        """The design and attempt number of every replication, and its value."""
        return self._keys[: self.spent], self._values[: self.spent]  # type: ignore[return-value]

    @property
    def has_value(self) -> BoolArray:
        """Which designs are usable, and have given a value."""
        return self.usable & (self.counts > 0)

    @property
    def constant(self) -> bool:
        """Whether designs were replicated, and yet none has given two different values."""
        return bool(not np.count_nonzero(self.squares) and self.counts.max() > 1)

    def extend(self, designs: IntArray, values: FloatArray) -> None:
        start, self.spent = self.spent, self.spent + len(values)
        if self.spent > len(self._values):
            self._keys = np.resize(self._keys, (2 * self.spent, 2))
            self._values = np.resize(self._values, 2 * self.spent)
        kept = self._values[start : self.spent]
        kept[:] = values
        _follow(
            designs,
            kept,
            self._keys[start:],
            self.attempts,
            self._excess,
            self._streaks,
            self.usable,
        )
        self.add(designs, kept)


@compiled
def _follow(
    designs: IntArray,
    values: FloatArray,
    keys: np.ndarray,
    attempts: IntArray,
    excess: IntArray,
    streaks: IntArray,
    usable: BoolArray,
) -> None:
    """Number the attempts, and set failing designs aside."""
    for row, i in enumerate(designs):
        keys[row, 0], keys[row, 1] = i, attempts[i]
        attempts[i] += 1
        if np.isfinite(values[row]):
            streaks[i] = 0
            excess[i] -= 1
            values[row] = min(max(values[row], -LARGEST_VALUE), LARGEST_VALUE)
        else:
            streaks[i] += 1
            excess[i] += 1
            if streaks[i] >= FAILURES_IN_A_ROW or excess[i] >= EXCESS_FAILURES:
                usable[i] = False


@compiled
def in_turns(more: IntArray, attempts: IntArray, most: int) -> tuple[IntArray, IntArray]:
    """List up to `most` of these further replications, with their attempt numbers.

    Designs take turns, so that a round that is cut short has treated them alike.
    """
    total = min(more.sum(), most)
    designs, numbers = np.empty(total, np.int64), np.empty(total, np.int64)
    waiting = np.flatnonzero(more)
    size, row, turn = len(waiting), 0, 0
    while row < total:
        previous, size = min(size, total - row), 0
        for i in waiting[:previous]:
            designs[row], numbers[row] = i, attempts[i] + turn
            row += 1
            if more[i] > turn + 1:
                waiting[size] = i
                size += 1
        turn += 1
    return designs, numbers
