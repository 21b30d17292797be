"""Kim and Nelson's (2001) fully sequential procedure, which guarantees its choice."""

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.jit import compiled
from gradless.selection.comparison import Comparison
from gradless.selection.record import Record
from gradless.selection.rules import Rule

# Up to this many designs, every pair is compared. Beyond it, each meets only the leading few.
_ALL_PAIRS = 256
_LEADING_FEW = 16
# While every value is the same there is no variance to go by, and the first stage is extended.
_LONGEST_FIRST_STAGE = 640


class KimNelson(Rule):
    """Replicates all survivors alike, and drops one when it trails another by too much.

    For normal outputs, the last survivor is the best with probability `confidence` or more,
    whenever the best leads by `indifference` or more.
    """

    def __init__(self, record: Record, confidence: float, indifference: float) -> None:
        super().__init__(record, 1, None)
        self._confidence, self._indifference = confidence, indifference
        size = len(record.counts)
        # The more comparisons there are, the more an uncertain variance costs.
        self.first_stage = 10 if size <= 30 else 20
        self._survivors = np.arange(size)
        self._stage = 0
        self._first_values: FloatArray | None = None
        self._lump = self._h_squared = 0.0

    def contenders(self) -> IntArray:
        working = self._survivors[self.record.usable[self._survivors]]
        return working if len(working) else super().contenders()

    def plan(self, comparison: Comparison, n: int) -> IntArray:
        record = self.record
        more = np.zeros(len(record.counts), np.int64)
        survivors = self.contenders()
        self._stage = max(self._stage, self.first_stage)
        if record.counts[survivors].min() >= self._stage:
            if self._first_values is None:
                self._first_values = self._end_first_stage()
            if self._first_values is None:
                self._stage *= 2
            else:
                survivors = self._survivors = _screen(
                    survivors[np.argsort(comparison.means[survivors], kind="stable")],
                    comparison.means,
                    self._first_values,
                    self._lump,
                    self._h_squared,
                    self._indifference,
                    self._stage,
                    _ALL_PAIRS if len(more) <= _ALL_PAIRS else _LEADING_FEW,
                )
                # The bound holds however seldom the sums are looked at.
                self._stage += 1 + self._stage // 16
        if len(survivors) > 1:
            more[survivors] = np.maximum(self._stage - record.counts[survivors], 0)
        return more

    def _end_first_stage(self) -> FloatArray | None:
        """Fix the constant h² and return the values so far, unless they are all the same."""
        keys, values = self.record.rows
        finite = np.isfinite(values)
        distances = np.diff(np.unique(values[finite]))
        if not len(distances) and self._stage < _LONGEST_FIRST_STAGE:
            return None
        size = len(self.record.counts)
        table = np.full((size, keys[:, 1].max() + 1), np.nan)
        table[keys[finite, 0], keys[finite, 1]] = values[finite]
        # Outcomes on a lattice, such as 0 and 1, may not have shown their variance yet.
        self._lump = distances.min() ** 2 / self._stage if len(distances) else 0.0
        # Once pairs are skipped, the error is the chance of ever crossing the wrong side of the
        # triangle. Paulson's (1964) bound on that is twice the chance of crossing it first.
        risk = (1 - self._confidence) / (size - 1) * (2 if size <= _ALL_PAIRS else 1)
        freedom = self._stage - 1
        self._h_squared = freedom * (risk ** (-2 / freedom) - 1)
        return table


@compiled
def _screen(
    ranked: IntArray,
    means: FloatArray,
    first_values: FloatArray,
    lump: float,
    h_squared: float,
    indifference: float,
    stage: int,
    most_rivals: int,
) -> IntArray:
    """Return those of `ranked`, best first, that no better design leads by its allowance."""
    kept = np.ones(len(ranked), np.bool_)
    for place, i in enumerate(ranked):
        for rival in ranked[: min(place, most_rivals)]:
            variance = _variance_of_differences(first_values[i], first_values[rival]) + lump
            allowance = h_squared * variance / (2 * indifference * stage) - indifference / 2
            if means[i] - means[rival] >= allowance:
                kept[place] = False
                break
    return ranked[kept]


@compiled
def _variance_of_differences(first: FloatArray, second: FloatArray) -> float:
    count, mean, squares = 0, 0.0, 0.0
    for j in range(len(first)):
        difference = first[j] - second[j]
        if not np.isnan(difference):
            count += 1
            squares += (difference - mean) ** 2 * (count - 1) / count
            mean += (difference - mean) / count
    return squares / (count - 1) if count > 2 else float(np.nanvar(first) + np.nanvar(second))
