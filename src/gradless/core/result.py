"""What a search for the best point returns, and the words for why it stopped."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from gradless.core.history import History


class Limit(StrEnum):
    """Why a run was ended from outside the search."""

    BUDGET = "budget"
    TARGET = "target"
    MAX_TIME = "max_time"
    CALLBACK = "callback"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The best so far, as `callback` sees it. `fun` is NaN until an evaluation succeeds."""

    x: Any
    fun: float
    nfev: int
    failures: int


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The answer of `minimize` or `maximize`.

    Attributes
    ----------
    x : array or dict
        The best point. If every evaluation failed, the start.
    fun : float
        Its value, in the objective's own sign.
    stderr : float
        The standard error of `fun`, which is 0 without noise.
    nfev, failures : int
        The evaluations made, and how many of those failed.
    success : bool
    status : str
        One word for why the run ended.
    message : str
        The reason in full, and what to do about it.
    history : History
    seed : int
        Pass it as `seed` to repeat the run.
    """

    x: Any
    fun: float
    stderr: float
    nfev: int
    failures: int
    success: bool
    status: str
    message: str
    history: History
    seed: int

    def __repr__(self) -> str:
        error = f" ± {self.stderr:.2g}" if self.stderr > 0 else ""
        failed = f" ({self.failures:,} failed)" if self.failures else ""
        return (
            f"Result(\n  x: {_describe(self.x)}\n  fun: {self.fun:.8g}{error}\n"
            f"  nfev: {self.nfev:,}{failed}\n  success: {self.success}\n"
            f"  status: {self.status}\n  message: {self.message}\n)"
        )


def _describe(x: Any) -> str:
    if isinstance(x, dict):
        return ", ".join(
            f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in x.items()
        )
    return np.array2string(x, precision=6, threshold=20, prefix="  x: ")
