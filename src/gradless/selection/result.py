"""What a selection returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradless.arrays import FloatArray, IntArray


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The answer of `select`.

    Attributes
    ----------
    best, index
        The best design and its place in `designs`. Both are None if every design kept failing.
    top, top_indices
        The same for the `top` best designs, best first.
    means, stderr : arrays
        Each design's estimated mean, in the simulation's own sign, and its standard error. With
        common random numbers, a mean is corrected for the luck of the streams that it saw. Both
        are NaN for a design that kept failing.
    counts : int array
        Each design's replications, failed ones included.
    pcs : float
        The estimated probability of correct selection, to within any `indifference`.
    guaranteed : bool
        Whether Kim and Nelson's guarantee holds.
    nfev, failures : int
        The replications made, and how many of those failed.
    success : bool
    status : str
        One word for why the run ended.
    message : str
        The reason in full, and what to do about it.
    designs : sequence
    method : str
    maximize : bool
    seed : int
        Pass it as `seed` to repeat the run.
    """

    best: Any
    index: int | None
    top: list[Any]
    top_indices: IntArray
    means: FloatArray
    stderr: FloatArray
    counts: IntArray
    pcs: float
    guaranteed: bool
    nfev: int
    failures: int
    success: bool
    status: str
    message: str
    designs: Sequence[Any]
    method: str
    maximize: bool
    seed: int

    def table(self) -> dict[str, Any]:
        """Return a row for each design, as columns that are ready for `pandas.DataFrame`."""
        columns = {"mean": self.means, "stderr": self.stderr, "count": self.counts}
        return {"design": list(self.designs), **columns}

    def __repr__(self) -> str:
        lines = [f"best: {_brief(self.best)}"]
        if (i := self.index) is not None:
            lines += [f"index: {i}", f"mean: {self.means[i]:.6g} ± {self.stderr[i]:.2g}"]
        if len(self.top) > 1:
            lines.append(f"top: {_brief(self.top)}")
        failed = f" ({self.failures:,} failed)" if self.failures else ""
        lines += [
            # Rounded down, so that it does not claim more than is known.
            f"pcs: {np.floor(self.pcs * 1000) / 1000:.3f}",
            f"nfev: {self.nfev:,} over {len(self.counts):,} designs{failed}",
            f"success: {self.success}",
            f"status: {self.status}",
            f"message: {self.message}",
        ]
        return "Selection(\n  " + "\n  ".join(lines) + "\n)"


def _brief(value: object) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= 200 else text[:197] + "..."
