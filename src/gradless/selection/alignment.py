"""Ordinal optimization's alignment: the chance that a subset holds enough good designs.

The terms are those of Ho, Zhao and Jia, *Ordinal Optimization* (2007).
"""

import bisect

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray, IntArray
from gradless.core.checks import probability, whole_number
from gradless.jit import compiled
from gradless.sampling.streams import Seed, generator
from gradless.selection.curves import PerformanceCurve, curve_values

MOST_BLIND_DESIGNS = 10**15
MOST_K = 10**7
MOST_RACE_DESIGNS = 10**7
MOST_RACE_DRAWS = 10**10
MOST_TRIALS = 10**7
TRIALS = 4000

Curve = str | PerformanceCurve | ArrayLike


def blind_alignment(designs: int, good: int, size: int, k: int = 1) -> float:
    """Return the exact chance that `size` designs picked at random hold `k` or more good ones.

    Parameters
    ----------
    designs, good : int
        How many designs there are, and how many of the best count as good enough.
    size, k : int

    Examples
    --------
    >>> round(blind_alignment(1000, good=50, size=57), 4)
    0.9508
    """
    designs, good, k = read_goal(designs, good, k)
    return _hypergeometric_tail(designs, good, _read_size(size, designs), k)


def blind_subset_size(designs: int, good: int, k: int = 1, confidence: float = 0.95) -> int:
    """Return the least size for which `blind_alignment` reaches `confidence`.

    Examples
    --------
    >>> [blind_subset_size(1000, good=50, k=k) for k in range(1, 6)]
    [57, 90, 119, 146, 172]
    """
    designs, good, k = read_goal(designs, good, k)
    # The allowance lets an exact tie, such as 95 picks for the best of 100, count as reached.
    wanted = probability("confidence", confidence) * (1 - 1e-13)
    return bisect.bisect_left(
        range(designs), wanted, key=lambda size: _hypergeometric_tail(designs, good, size, k)
    )


def race_alignment(
    designs: int,
    good: int,
    size: int,
    k: int = 1,
    *,
    curve: Curve = "neutral",
    noise: ArrayLike | None = None,
    trials: int = TRIALS,
    seed: Seed = 0,
) -> float:
    """Simulate the chance that the `size` best-looking designs hold `k` or more good ones.

    Parameters
    ----------
    designs, good, size, k : int
        As for `blind_alignment`.
    curve : str, PerformanceCurve or array_like
        The true costs: "flat", "u_shaped", "neutral", "bell" or "steep", which run from 0 to 1, or
        a sample of them.
    noise : float or array_like
        The standard deviation of the normal error in each observed cost, in the curve's units:
        one number, or one for each value of `curve` (for a name, each design from best to worst).
        A `PerformanceCurve` brings its own.
    trials : int
        The races to simulate. The standard error is at most `0.5 / sqrt(trials)`.
    seed : int

    Examples
    --------
    >>> round(race_alignment(1000, good=50, size=5, curve="neutral", noise=0.3), 1)
    0.9
    """
    size = _read_size(size, whole_number("designs", designs))
    return float(np.mean(race_sizes(designs, good, k, curve, noise, trials, seed) <= size))


def race_subset_size(
    designs: int,
    good: int,
    k: int = 1,
    confidence: float = 0.95,
    *,
    curve: Curve = "neutral",
    noise: ArrayLike | None = None,
    trials: int = TRIALS,
    seed: Seed = 0,
) -> int:
    """Return the least size for which `race_alignment` reaches `confidence`.

    Examples
    --------
    >>> race_subset_size(1000, good=50, curve="bell", noise=0.1) < blind_subset_size(1000, 50) / 10
    True
    """
    confidence = probability("confidence", confidence)
    sizes = race_sizes(designs, good, k, curve, noise, trials, seed)
    if len(sizes) * (1 - confidence) < 1 - 1e-9:
        raise ValueError(
            f"trials = {trials} is too few to show a confidence of {confidence}. "
            f"Use about {20 / (1 - confidence):,.0f}."
        )
    return int(np.quantile(sizes, confidence, method="inverted_cdf"))


def race_sizes(
    designs: int, good: int, k: int, curve: Curve, noise: ArrayLike | None, trials: int, seed: Seed
) -> IntArray:
    """Return, for each simulated race, the least subset that would have held `k` good designs."""
    designs, good, k = read_goal(designs, good, k)
    trials = whole_number("trials", trials)
    if designs > MOST_RACE_DESIGNS or trials > MOST_TRIALS or designs * trials > MOST_RACE_DRAWS:
        raise ValueError(
            f"{trials:,} trials of {designs:,} designs are over the limit of {MOST_TRIALS:.0e} of "
            f"either, or {MOST_RACE_DRAWS:.0e} for their product. Use fewer."
        )
    return _race(*curve_values(curve, noise, designs), good, k, trials, generator(seed))


def read_goal(designs: int, good: int, k: int) -> tuple[int, int, int]:
    designs, good = whole_number("designs", designs), whole_number("good", good)
    if good > designs:
        raise ValueError(f"good = {good} is more than the {designs} designs.")
    if whole_number("k", k) > good:
        raise ValueError(f"k = {k} is more than the {good} good designs.")
    if designs > MOST_BLIND_DESIGNS or k > MOST_K:
        raise ValueError(
            f"designs = {designs} with k = {k} is over the limits of {MOST_BLIND_DESIGNS:.0e} and "
            f"{MOST_K:.0e}. Only the share that is good matters, so scale both down."
        )
    return designs, good, int(k)


def _read_size(size: int, designs: int) -> int:
    if whole_number("size", size, 0) > designs:
        raise ValueError(f"size = {size} is more than the {designs} designs.")
    return int(size)


def _hypergeometric_tail(designs: int, good: int, size: int, k: int) -> float:
    from scipy.stats import binom

    # With picks made independently at the rate size/designs, the hypergeometric is a ratio of
    # binomials. Those stay quick and accurate for any number of designs, unlike SciPy's own.
    rate, mean = size / designs, size * good / designs
    reach = 40 + 10 * np.sqrt(min(mean, k))
    # The smaller tail is summed, as far out as it counts.
    hits = np.arange(k, int(k + reach)) if mean < k else np.arange(max(0, int(k - reach)), k)
    terms = binom.pmf(hits, good, rate) * binom.pmf(size - hits, designs - good, rate)
    chance = min(float(terms.sum() / binom.pmf(size, designs, rate)), 1.0)
    return chance if mean < k else 1 - chance


@compiled
def _race(
    costs: FloatArray, noise: FloatArray, good: int, k: int, trials: int, rng: np.random.Generator
) -> IntArray:
    sizes, seen, reach = np.full(trials, k), np.empty(good), 6 * noise.max()
    for trial in range(trials):
        for i in range(good):
            seen[i] = costs[i] + noise[i] * rng.standard_normal()
        bar = seen.min() if k == 1 else np.partition(seen, k - 1)[k - 1]
        for i in range(good, len(costs)):
            if costs[i] - reach > bar:
                break
            sizes[trial] += costs[i] + noise[i] * rng.standard_normal() < bar
    return sizes
