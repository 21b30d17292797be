"""The results of the formulas."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray, IntArray
from gradless.core.checks import probability
from gradless.queues.distributions import amount

MEANINGS = {
    "L": "mean number present",
    "Lq": "mean number waiting",
    "W": "mean time present",
    "Wq": "mean wait",
    "p_wait": "chance of having to wait",
    "p_block": "chance of finding it full",
    "p_abandon": "chance of giving up",
    "throughput": "served per unit of time",
    "utilization": "share of server time in use",
}


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The steady state of a queue, or of a network with its `stations`.

    Attributes
    ----------
    L, Lq : float
        The mean number present, and waiting.
    W, Wq, p_wait : float
        Among customers who are let in, whether they are served or give up: the mean time
        present, the mean wait, and the share who wait at all.
    p_block, p_abandon : float
        Among all arrivals: the share who find it full, and the share who give up.
    throughput : float
        Customers served per unit of time.
    utilization : float
        The share of the servers' time spent serving.
    method : str
        The formula used.
    exact : bool
        False for an approximation.
    """

    L: float
    Lq: float
    W: float
    Wq: float
    p_wait: float
    p_block: float
    p_abandon: float
    throughput: float
    utilization: float
    method: str
    exact: bool = True
    stations: dict[str, "Solution"] = field(default_factory=dict)
    _probability: Callable[[IntArray], FloatArray] | None = None
    _wait_tail: Callable[[float], float] | None = None
    _service_level: Callable[[float], float] | None = None

    @overload
    def probability(self, n: int) -> float: ...
    @overload
    def probability(self, n: ArrayLike) -> FloatArray | float: ...
    def probability(self, n: ArrayLike) -> FloatArray | float:
        """Return the share of the time for which exactly `n` are present. `n` may be an array."""
        counts = np.asarray(n, dtype=float)
        if not np.all((counts >= 0) & (counts < 2**62) & (counts == np.floor(counts))):
            raise ValueError(f"n = {n!r} must hold whole numbers of customers, 0 or more.")
        if self._probability is None:
            raise self._unknown("the number present")
        shares = self._probability(counts.astype(np.int64).ravel()) if counts.size else counts
        return shares.reshape(counts.shape) if counts.ndim else float(shares[0])

    def wait_tail(self, time: float) -> float:
        """Return the chance that a customer who is let in waits longer than `time`."""
        if self._wait_tail is None:
            raise self._unknown("the wait")
        return min(max(float(self._wait_tail(amount("time", time, zero=True))), 0.0), 1.0)

    def service_level(self, time: float) -> float:
        """Return the share of all arrivals who are served after waiting at most `time`."""
        if self._service_level is None:
            return 1 - self.wait_tail(time)
        return min(float(self._service_level(amount("time", time, zero=True))), 1.0)

    def wait_quantile(self, share: float) -> float:
        """Return the wait that this share of the customers let in do not exceed."""
        from scipy.optimize import brentq

        beyond = 1 - probability("share", share)
        if self.wait_tail(0) <= beyond:
            return 0.0
        high = self.Wq / self.p_wait
        while self.wait_tail(high) > beyond:
            high *= 2
        return float(brentq(lambda t: self.wait_tail(t) - beyond, 0, high, xtol=1e-15 * high))

    def __repr__(self) -> str:
        figures = "".join(f"  {name}: {getattr(self, name):.6g}\n" for name in MEANINGS)
        return f"Solution(\n{figures}  method: {self.method}\n)"

    def _unknown(self, what: str) -> ValueError:
        way_out = "Ask one of its .stations, or use" if self.stations else "Use"
        return ValueError(
            f"No formula here gives the distribution of {what} for this model. "
            f"{way_out} gl.queues.simulate."
        )
