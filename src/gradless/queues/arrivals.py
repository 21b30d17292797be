"""The ways in which customers arrive, and samples of Poisson processes."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.checks import one_of, require_memory, whole_number
from gradless.queues.distributions import Distribution, Exponential, amount, amounts, distribution
from gradless.sampling.streams import Seed, generator


@dataclass(frozen=True, eq=False, init=False)
class Schedule:
    """A Poisson rate, or a number of servers, that changes in steps and then repeats.

    Parameters
    ----------
    rates : array
        For each step, the arrivals per unit of time or the servers on duty. Zero is allowed.
    durations : float or array
        The length of every step, or of each.

    Examples
    --------
    >>> day = Schedule([2, 6, 1], durations=[60, 120, 60])
    >>> day.period, day.mean_rate
    (240.0, 3.75)
    """

    rates: FloatArray
    durations: FloatArray

    def __init__(self, rates: ArrayLike, durations: ArrayLike) -> None:
        rates = amounts("rates", rates)
        if np.ndim(durations) == 0:
            durations = np.full(len(rates), durations)
        durations = step_lengths("durations", durations)
        if len(durations) != len(rates):
            raise ValueError(
                f"There are {len(durations)} durations for {len(rates)} steps. "
                "Give one each, or one number for all."
            )
        vars(self).update(rates=rates, durations=durations)

    @property
    def period(self) -> float:
        """The time after which the rates repeat."""
        return math.fsum(self.durations.tolist())

    @property
    def mean_rate(self) -> float:
        """The rate over a whole period."""
        return float(self.rates @ self.durations) / self.period

    def edges(self) -> tuple[FloatArray, FloatArray]:
        """Return the times that bound the steps, and the arrivals expected by each."""
        expected = self.rates * self.durations
        return end_to_end(self.durations), end_to_end(expected)


def step_lengths(name: str, given: ArrayLike) -> FloatArray:
    """Return the checked lengths of some steps that follow each other."""
    found = amounts(name, given)
    if not found.all():
        raise ValueError(
            f"{name}[{found.argmin()}] is 0, and must be above zero. Give the length of each step, "
            "and not the time at which it starts."
        )
    return found


def end_to_end(lengths: FloatArray) -> FloatArray:
    """Return 0 and the running sums of `lengths`, with no build-up of rounding."""
    # The coarse parts lie on the grid of floats near the total, so their sums are exact.
    total = lengths.sum()
    coarse = (lengths + total) - total
    sums = np.zeros(len(lengths) + 1)
    sums[1:] = coarse.cumsum() + (lengths - coarse).cumsum()
    return sums


@dataclass(frozen=True)
class Population:
    """`size` customers, each of whom comes back a time `away` after leaving.

    `away=Deterministic(0)` keeps a fixed number inside, as in a closed network or a CONWIP line.

    >>> Population(5, away=Exponential(mean=40))
    Population(size=5, away=Exponential(mean=40, sd=40))
    """

    size: int
    away: Distribution

    def __post_init__(self) -> None:
        vars(self).update(size=whole_number("size", self.size))
        distribution("away", self.away)


Source = Distribution | Schedule | Population | Literal["saturated"]


def source(name: str, value: float | Source) -> Source | None:
    """Return what `value` stands for. A number is a Poisson rate, and a rate of zero is None."""
    if isinstance(value, Distribution):
        amount(f"The mean gap of {name}", value.mean)
    elif isinstance(value, str):
        one_of(name, value, ["saturated"])
    elif not isinstance(value, Schedule | Population):
        return _poisson_gaps(amount(name, value, zero=True))
    return value


@functools.lru_cache(maxsize=4096)
def _poisson_gaps(rate: float) -> Exponential | None:
    # Designs under comparison are built again and again with the same rates.
    return Exponential(rate=rate) if rate else None


def open_rate(arrivals: Source) -> float | None:
    """Return the long-run rate, or None where it depends on what happens inside."""
    if isinstance(arrivals, Distribution):
        return 1 / arrivals.mean
    return arrivals.mean_rate if isinstance(arrivals, Schedule) else None


def poisson_process(
    rate: float | Schedule | Callable[[FloatArray], ArrayLike],
    horizon: float,
    *,
    max_rate: float | None = None,
    seed: Seed = None,
) -> FloatArray:
    """Return the sorted times of a Poisson process from 0 to `horizon`.

    Parameters
    ----------
    rate : float, Schedule or function
        A function takes an array of times and returns the rate at each.
    horizon : float
        When the process ends.
    max_rate : float
        For a function, a bound on its values. The process is thinned from that rate.
    seed : int or Generator, optional

    Examples
    --------
    >>> times = poisson_process(lambda t: 50 + 50 * np.sin(t), 2 * np.pi, max_rate=100, seed=0)
    >>> bool(np.mean(times < np.pi) > 0.7)
    True
    """
    horizon, rng = amount("horizon", horizon, zero=True), generator(seed)
    if isinstance(rate, Schedule):
        times, expected = rate.edges()
        periods, rest = divmod(horizon, times[-1])
        total = periods * expected[-1] + np.interp(rest, times, expected)
        period, within = np.divmod(_scatter(total, 1.0, rng), expected[-1])
        return period * times[-1] + np.interp(within, expected, times)
    if not callable(rate):
        return _scatter(horizon, amount("rate", rate, zero=True), rng)
    if max_rate is None:
        raise TypeError("A rate function needs max_rate=, a bound on its values up to the horizon.")
    times = _scatter(horizon, amount("max_rate", max_rate), rng)
    rates = np.broadcast_to(rate(times.copy()), times.shape)
    for index in np.flatnonzero(~((rates >= 0) & (rates <= max_rate * (1 + 1e-12))))[:1]:
        raise ValueError(
            f"rate({times[index]:.6g}) = {rates[index]:.6g} is not between 0 and "
            f"max_rate = {max_rate}. Correct the function or raise max_rate."
        )
    return times[rng.random(len(times)) * max_rate < rates]


def _scatter(length: float, rate: float, rng: np.random.Generator) -> FloatArray:
    """Given their number, the points of a Poisson process are independent and uniform."""
    require_memory(32 * length * rate, f"A sample of {length * rate:.3g} times", "Shorten horizon.")
    return np.sort(rng.uniform(0, length, rng.poisson(length * rate)))
