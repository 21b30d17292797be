"""Distributions of service times, gaps between arrivals, and patience."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.checks import real_number, whole_number


def amount(name: str, value: object, *, zero: bool = False) -> float:
    """Return `value` as a finite float above zero, or also at zero if `zero` allows it."""
    # A network is built afresh for each replication, and the general check is slow.
    if (type(value) is float or type(value) is int) and 0 < value < math.inf:
        return float(value)
    number = real_number(name, value)
    if not (0 < number < math.inf or (zero and number == 0)):
        least = "zero or more" if zero else "above zero"
        raise ValueError(f"{name} = {value!r} must be finite and {least}.")
    return number


def amounts(name: str, values: ArrayLike) -> FloatArray:
    """Return a read-only copy of `values`: finite, none negative and not all zero."""
    array = np.array(values, dtype=float)
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} has shape {array.shape}, and must be a flat list of numbers.")
    for index in np.flatnonzero(~(np.isfinite(array) & (array >= 0)))[:1]:
        amount(f"{name}[{index}]", float(array[index]), zero=True)
    if not array.any():
        raise ValueError(f"{name} is all zeros, and needs a value above zero.")
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Distribution:
    """The base of the random lengths of time, with their `mean` and standard deviation `sd`."""

    mean: float
    sd: float

    def __init__(self, mean: float, sd: float, **parameters: object) -> None:
        vars(self).update(parameters, mean=mean, sd=sd)

    @property
    def scv(self) -> float:
        """The squared coefficient of variation, which is 1 for an exponential."""
        return (self.sd / self.mean) ** 2 if self.sd else 0.0

    def __repr__(self) -> str:
        return f"{type(self).__name__}(mean={self.mean:.6g}, sd={self.sd:.6g})"


class Exponential(Distribution):
    """Memoryless times, given by their mean or by their rate.

    >>> Exponential(rate=4)
    Exponential(mean=0.25, sd=0.25)
    """

    def __init__(self, *, mean: float | None = None, rate: float | None = None) -> None:
        if (mean is None) == (rate is None):
            raise TypeError("Exponential needs one of mean= and rate=.")
        mean = amount("mean", mean) if rate is None else 1 / amount("rate", rate)
        super().__init__(mean, mean)


class Deterministic(Distribution):
    """The same time, every time.

    >>> Deterministic(3)
    Deterministic(mean=3, sd=0)
    """

    def __init__(self, value: float) -> None:
        super().__init__(amount("value", value, zero=True), 0.0)


class Gamma(Distribution):
    """Gamma times with this mean and standard deviation.

    >>> Gamma(mean=2, sd=1).scv
    0.25
    """

    def __init__(self, *, mean: float, sd: float) -> None:
        super().__init__(amount("mean", mean), amount("sd", sd))


class Erlang(Gamma):
    """The sum of `stages` equal exponential stages. `mean` is that of the sum.

    >>> Erlang(stages=4, mean=2)
    Erlang(mean=2, sd=1)
    """

    stages: int

    def __init__(self, *, stages: int, mean: float) -> None:
        stages = whole_number("stages", stages)
        super().__init__(mean=mean, sd=amount("mean", mean) / math.sqrt(stages))
        vars(self).update(stages=stages)


class Lognormal(Distribution):
    """Lognormal times. `mean` and `sd` are those of the times, not of their logarithms.

    >>> Lognormal(mean=5, sd=10).scv
    4.0
    """

    def __init__(self, *, mean: float, sd: float) -> None:
        super().__init__(amount("mean", mean), amount("sd", sd, zero=True))


class Uniform(Distribution):
    """Times spread evenly from `low` to `high`.

    >>> Uniform(1, 3).mean
    2.0
    """

    low: float
    high: float

    def __init__(self, low: float, high: float) -> None:
        low, high = amount("low", low, zero=True), amount("high", high)
        if low > high:
            raise ValueError(f"low = {low} is above high = {high}. Swap them.")
        super().__init__((low + high) / 2, (high - low) / math.sqrt(12), low=low, high=high)


class Triangular(Distribution):
    """Times from `low` to `high`, most often near `mode`.

    >>> Triangular(1, 2, 6).mean
    3.0
    """

    low: float
    mode: float
    high: float

    def __init__(self, low: float, mode: float, high: float) -> None:
        low, mode = amount("low", low, zero=True), amount("mode", mode, zero=True)
        high = amount("high", high)
        if not low <= mode <= high:
            raise ValueError(f"low = {low}, mode = {mode} and high = {high} must be in order.")
        sd = math.hypot(high - low, high - mode, mode - low) / 6
        super().__init__((low + mode + high) / 3, sd, low=low, mode=mode, high=high)


class Hyperexponential(Distribution):
    """An exponential whose mean is one of `means`, picked in proportion to `weights`.

    >>> Hyperexponential(means=[1, 5], weights=[3, 1]).mean
    2.0
    """

    means: FloatArray
    weights: FloatArray

    def __init__(self, *, means: ArrayLike, weights: ArrayLike) -> None:
        means = amounts("means", means)
        amount("The least of means", float(means.min()))
        weights = _shares(weights, len(means))
        mean = float(weights @ means)
        sd = math.sqrt(2 * weights @ means**2 - mean**2)
        super().__init__(mean, sd, means=means, weights=weights)


class Empirical(Distribution):
    """Times resampled from your `data`, evenly or in proportion to `weights`.

    >>> Empirical([2, 4, 4, 6]).mean
    4.0
    """

    data: FloatArray
    weights: FloatArray

    def __init__(self, data: ArrayLike, weights: ArrayLike | None = None) -> None:
        data = amounts("data", data)
        weights = _shares(np.ones(len(data)) if weights is None else weights, len(data))
        mean = float(weights @ data)
        super().__init__(mean, math.sqrt(weights @ (data - mean) ** 2), data=data, weights=weights)


def distribution(name: str, value: object) -> Distribution:
    """Return `value` if it is a distribution. A bare number could be a rate or a time."""
    if not isinstance(value, Distribution):
        raise TypeError(
            f"{name} = {value!r} must be a distribution from gl.queues, such as "
            "Exponential(mean=2), Deterministic(2) or Empirical(data)."
        )
    return value


def _shares(weights: ArrayLike, count: int) -> FloatArray:
    weights = amounts("weights", weights)
    if len(weights) != count:
        raise ValueError(f"There are {len(weights)} weights for {count} values. Give one each.")
    return weights / weights.sum()
