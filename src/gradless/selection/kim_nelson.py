"""Kim and Nelson's (2001) fully sequential procedure, which guarantees its choice."""

import numpy as np

from gradless.arrays import BoolArray, FloatArray, IntArray
from gradless.jit import compiled
from gradless.selection.comparison import compare
from gradless.selection.confidence import tie_odds, tolerable_odds
from gradless.selection.rarity import UNSEEN_SHARE, replications_to_see
from gradless.selection.record import Record
from gradless.selection.rules import Rule
from gradless.selection.standing import Standing

# Each design is compared with only this many of the leading ones, to keep the work linear.
_LEADING_FEW = 16


class KimNelson(Rule):
    """Replicates all survivors alike, and drops one when it trails another by too much.

    For normal outputs, the last survivor is the best with probability `confidence` or more,
    whenever the best leads by `indifference` or more. For the sake of other outputs, the first
    stage goes on until a rare event would have shown, and a design is kept while a tail beyond
    the values so far leaves it a chance.
    """

    def __init__(self, record: Record, confidence: float, indifference: float) -> None:
        super().__init__(record, 1, None)
        self._confidence, self._indifference = confidence, indifference
        size = len(record.counts)
        self.first_stage = 10 if size <= 30 else 20
        # Paulson's (1964) bound is on ever crossing the wrong side of the triangle. It holds
        # whichever pairs are compared, however seldom, and however long a drop is put off.
        self._risk = (1 - confidence) / max(size - 1, 1)
        self._survivors = np.arange(size)
        self._stage = replications_to_see(1 - confidence)
        self._first_values: FloatArray | None = None
        self._h_squared = 0.0

    def contenders(self) -> IntArray:
        working = self._survivors[self.record.usable[self._survivors]]
        return working if len(working) else super().contenders()

    def plan(self, standing: Standing, n: int) -> IntArray:
        record = self.record
        more = np.zeros(len(record.counts), np.int64)
        survivors = self.contenders()
        self._stage = max(self._stage, self.first_stage)
        if record.counts[survivors].min() >= self._stage:
            survivors = self._survivors = self._screen(survivors)
            self._stage += 1 + self._stage // 16
        if len(survivors) > 1:
            more[survivors] = np.maximum(self._stage - record.counts[survivors], 0)
        return more

    def foresee(self, standing: Standing, n: int) -> IntArray:
        survivors = self.contenders()
        return np.bincount(survivors, minlength=len(self.record.counts)) * -(-n // len(survivors))

    def _screen(self, survivors: IntArray) -> IntArray:
        """Return those that go on to the next stage, best first."""
        if self._first_values is None:
            self._first_values = self._end_first_stage()
        among = np.zeros(len(self.record.counts), bool)
        among[survivors] = True
        comparison = compare(self.record, among, among, 1, self._indifference, self._confidence)
        ranked = survivors[np.argsort(comparison.means[survivors], kind="stable")]
        growth = self._stage / self._first_values.shape[1]
        tolerable = tolerable_odds((1 - UNSEEN_SHARE) * self._risk, growth)
        kept = tie_odds(comparison)[ranked] > tolerable
        scale = self._h_squared / (2 * self._indifference * self._stage)
        _keep_close(ranked, comparison.means, self._first_values, scale, self._indifference, kept)
        return ranked[kept]

    def _end_first_stage(self) -> FloatArray:
        """Fix the constant h², and return the values so far with a row for each design."""
        keys, values = self.record.rows
        finite = np.isfinite(values)
        table = np.full((len(self.record.counts), keys[:, 1].max() + 1), np.nan)
        table[keys[finite, 0], keys[finite, 1]] = values[finite]
        freedom = self._stage - 1
        self._h_squared = freedom * (self._risk ** (-2 / freedom) - 1)
        return table


@compiled
def _keep_close(
    ranked: IntArray,
    means: FloatArray,
    first_values: FloatArray,
    scale: float,
    indifference: float,
    kept: BoolArray,
) -> None:
    """Also mark as `kept` those of `ranked` that no better design leads by its allowance."""
    for place, i in enumerate(ranked):
        close = True
        for rival in ranked[: 0 if kept[place] else min(place, _LEADING_FEW)]:
            variance = _variance_of_differences(first_values[i], first_values[rival])
            if means[i] - means[rival] >= scale * variance - indifference / 2:
                close = False
                break
        kept[place] = close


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
