"""Noticing that outputs are rounded, as printed or single-precision ones are."""

import numpy as np

from gradless.arrays import FloatArray

# The candidates lie up to about 10,000 times below the least change. A finer quantum does no harm,
# and chance could pass for one.
_BASES, _DOWN = np.array([(10.0, k) for k in range(5)] + [(2.0, k) for k in range(14)]).T[..., None]
# How near to a whole number of quanta every change must be.
_WHOLE = 1e-5
# At the second of these relative errors, probes are already 3% of a variable.
_SUSPECTED_ERROR, _MOST_ERROR = 1e-5, 1e-3


class Rounding:
    """The quantum of each output, or 0, and the relative `error` that the worst of them means."""

    def __init__(self) -> None:
        self.quanta, self.error = np.zeros(1), 0.0

    def note(self, changes: FloatArray, sizes: FloatArray) -> None:
        """Take the changes that some probes made in outputs of these sizes."""
        self.quanta = _quanta(changes, self.quanta)
        self.error = min(np.nan_to_num(self.quanta / sizes).max(), _MOST_ERROR)

    def suspect(self, changes: FloatArray) -> None:
        """An output that no probe changed may be rounded, which wider ones will show."""
        if len(changes) and not changes.any(axis=0).all():
            self.error = max(self.error, _SUSPECTED_ERROR)

    def blur(self, penalties: FloatArray) -> float:
        """Return how much of a change in merit the rounding can hide."""
        return float(self.quanta @ np.append(1, penalties)[: len(self.quanta)]) if self.error else 0


def _quanta(changes: FloatArray, before: FloatArray) -> FloatArray:
    """Return, for each column, the power of 10 or 2 of which all changes are multiples, or 0.

    Changes that are too large or too small to tell leave it as it was `before`.
    """
    sizes = np.abs(np.nan_to_num(changes))
    least = np.where(sizes > 0, sizes, np.inf).min(axis=0, initial=np.inf)
    tops = np.floor(np.log(least * (1 + _WHOLE)) / np.log(_BASES))
    candidates = _BASES ** (tops - _DOWN)
    counts = sizes[:, None] / candidates
    whole = (np.abs(counts - np.rint(counts)) < _WHOLE).all(axis=0) & (least < np.inf)
    found = np.where(whole, candidates, 0).max(axis=0)
    # A few changes may share a larger factor by chance, so a quantum grows a digit at a time.
    return np.where(found > 0, np.minimum(found, np.where(before > 0, 10 * before, np.inf)), before)
