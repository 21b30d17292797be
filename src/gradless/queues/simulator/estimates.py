"""Confidence intervals for ratios, from batches of a run or from replications."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradless.arrays import FloatArray

_LEAST_SEEN = 6


@dataclass(frozen=True, repr=False)
class Estimate:
    """A simulated value, `mean`, with its confidence interval from `low` to `high`.

    Where the run cannot support an interval, `stderr` is NaN and the interval holds every
    possible value.
    """

    mean: float
    low: float
    high: float
    stderr: float

    def __float__(self) -> float:
        return self.mean

    def __format__(self, spec: str) -> str:
        spec = spec or ".5g"
        if math.isnan(self.stderr):
            return f"{self.mean:{spec}} (too little data for an interval)"
        return f"{self.mean:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    def __repr__(self) -> str:
        return format(self)


class Estimates:
    """One measure in every interval, as the arrays `mean`, `low`, `high` and `stderr`.

    `estimates[i]` is the `Estimate` of interval i. The mean is NaN where there was nothing to
    measure, such as the wait in an interval without arrivals.
    """

    def __init__(self, mean: FloatArray, estimate: Callable[[int], Estimate]) -> None:
        self.mean, self._estimate = mean, estimate

    @functools.cached_property
    def _each(self) -> list[Estimate]:
        return [self._estimate(index) for index in range(len(self))]

    @functools.cached_property
    def low(self) -> FloatArray:
        return np.array([estimate.low for estimate in self._each])

    @functools.cached_property
    def high(self) -> FloatArray:
        return np.array([estimate.high for estimate in self._each])

    @functools.cached_property
    def stderr(self) -> FloatArray:
        return np.array([estimate.stderr for estimate in self._each])

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, index: int) -> Estimate:
        return self._each[index]

    def __iter__(self) -> Iterator[Estimate]:
        return iter(self._each)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> FloatArray:
        return np.array(self.mean, dtype)

    def __repr__(self) -> str:
        return f"Estimates(mean={np.array2string(self.mean, precision=4, separator=', ')})"


def ratio(
    totals: FloatArray,
    bases: FloatArray,
    confidence: float,
    batches: int,
    most: float = math.inf,
    rare: bool = True,
) -> Estimate:
    """Estimate Σ totals / Σ bases, which lies from 0 to `most`.

    The entries are merged into `batches` that are taken to be independent. With 0 there is no
    interval. Nor is there where few entries saw anything, if that could be for being `rare`.
    """
    base = float(bases.sum())
    # Sums of lengths of time can round to just outside the range.
    mean = min(max(float(totals.sum()) / base, 0.0), most) if base else math.nan
    batches = min(batches, len(totals))
    seen = min(np.count_nonzero(totals), np.count_nonzero(totals / most < bases))
    if batches < 2 or not base or (rare and seen < min(_LEAST_SEEN, len(totals))):
        return Estimate(mean, 0.0, most, math.nan)
    residuals = (totals - mean * bases) / base
    merged = np.add.reduceat(residuals, np.arange(batches) * len(totals) // batches)
    stderr = math.sqrt(merged @ merged * batches / (batches - 1))
    if mean in (0, most) or not stderr:
        return Estimate(mean, mean, mean, 0.0)
    # A run that misses the long lines gives both a low mean and a low spread, and Student's
    # interval then falls short. So it is laid out in the logarithm, or the log odds, and stretched
    # on the side to which the entries are skewed. benchmarks/queues_accuracy.py checks the result.
    reach = _student(batches - 1, confidence) * stderr / (mean * (1 - mean / most))
    skewness = float(((residuals / math.sqrt(residuals @ residuals)) ** 3).sum())
    down, up = (min(reach * math.exp(max(side * skewness, 0)), 700) for side in (-1, 1))
    low, high = (mean / (mean / most + (1 - mean / most) * math.exp(by)) for by in (down, -up))
    return Estimate(mean, low, high, stderr)


def rare_share(
    totals: FloatArray, bases: FloatArray, confidence: float, runs: int
) -> tuple[float, float]:
    """Bound a share that was 0, or 1, in nearly all of the entries, which hold `runs` in all.

    The interval of Clopper and Pearson bounds the chance that a run is an exception. An exception
    can at worst go wholly the other way, so that chance also bounds the share.
    """
    from scipy.special import betaincinv

    entries, mean = len(totals), float(totals.sum() / bases.sum())

    def most(exceptions: int) -> float:
        if exceptions == entries:
            return 1.0
        chance = betaincinv(exceptions + 1, entries - exceptions, (1 + confidence) / 2)
        return float(1 - (1 - chance) ** (entries / runs))

    empty = bases == 0  # These show nothing either way.
    low = 1 - most(int(((totals < bases) | empty).sum()))
    return min(low, mean), max(most(int(((totals > 0) | empty).sum())), mean)


@functools.lru_cache
def _student(freedom: int, confidence: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + confidence) / 2))


def lag_one_correlation(series: FloatArray) -> FloatArray:
    """Return, for each column, von Neumann's estimate of the correlation between neighbours."""
    spread = ((series - series.mean(axis=0)) ** 2).sum(axis=0)
    steps = (np.diff(series, axis=0) ** 2).sum(axis=0)
    varies = spread > 1e-18 * (series**2).sum(axis=0)
    return np.where(varies, 1 - steps / (2 * np.where(varies, spread, 1)), 0)
