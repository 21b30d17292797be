"""Which designs to keep after ranking them with a crude model."""

import math
from typing import NamedTuple

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.selection.alignment import (
    MOST_RACE_DRAWS,
    TRIALS,
    blind_alignment,
    blind_subset_size,
    race_sizes,
)
from gradless.selection.curves import PerformanceCurve, estimate_curve, replication_noise

_POOL_TRIALS = 50


class Subset(NamedTuple):
    """The `places` to keep, in the crude model's order if `ranked` and else in a random one."""

    places: IntArray
    alignment: float
    curve: PerformanceCurve | None
    ranked: bool


def choose_subset(
    crude: FloatArray,
    piloted: IntArray,
    accurate: FloatArray,
    good: int,
    k: int,
    confidence: float,
    maximize: bool,
    rng: np.random.Generator,
) -> Subset:
    """Choose from every design's `crude` value and the `accurate` ones of the pilot.

    A horse race keeps the best-looking few, which is enough if their errors are independent. But
    designs that look alike often err alike. So the crude model is also trusted only to mark out a
    pool that holds half of the good designs, and a blind pick's worth is kept from all over it.
    """
    designs = len(crude)
    blind = blind_subset_size(designs, good, k, confidence)
    whole = np.isfinite(crude[piloted]) & np.isfinite(accurate).all(axis=1)
    paired, accurate = crude[piloted][whole], accurate[whole]
    correlation, least = _correlation(paired, accurate)
    if least <= 0:
        alignment = blind_alignment(designs, good, blind, k)
        return Subset(np.arange(blind), alignment, None, correlation > 0)
    # The crude values show the curve in detail, but blurred, and the pilot shows it sharply, but
    # at a few points. Each can make the best designs stand out too much, so the harder one counts.
    error = math.sqrt(1 - least**2)
    spread = max(paired.std(ddof=1), np.nanstd(crude))
    curve = estimate_curve(crude, noise=error * spread, maximize=maximize)
    sharp = estimate_curve(accurate, maximize=maximize)
    models = [(curve, curve.noise), (sharp, float(sharp.values.std()) * error / least)]

    def needed(hits: int, trials: int, share: float) -> int:
        sizes = [
            race_sizes(designs, good, hits, each, noise, trials, rng) for each, noise in models
        ]
        return int(np.quantile(sizes, share, axis=1, method="inverted_cdf").max())

    held = max(k, math.ceil(good / 2))
    # The allowance is for a false optimum that was too small for the pilot to meet.
    pool = min(needed(held, _POOL_TRIALS, 0.5) + good, designs)
    picks = blind_subset_size(pool, held, k, confidence)
    trials = min(max(TRIALS, math.ceil(20 / (1 - confidence))), 10**6, MOST_RACE_DRAWS // designs)
    # A model that helps never needs more than a blind pick, and then the leaders give way first.
    leaders = min(needed(k, trials, confidence), max(blind - picks, blind // 4, k), pool)
    others = min(picks - picks * leaders // pool, blind - leaders)
    scattered = leaders + (np.arange(others) + rng.random()) * (pool - leaders) / max(others, 1)
    places = np.concatenate([np.arange(leaders), scattered.astype(np.int64)])
    capped = len(places) == blind
    alignment = blind_alignment(*((designs, good, blind) if capped else (pool, held, picks)), k)
    return Subset(places, alignment, curve, True)


def _correlation(crude: FloatArray, accurate: FloatArray) -> tuple[float, float]:
    """Return the correlation of the two models, and a lower bound on that with the true means."""
    means = accurate.mean(axis=1)
    if len(crude) < 5 or not np.ptp(crude) or not np.ptp(means):
        return 0.0, 0.0
    correlation = float(np.corrcoef(crude, means)[0, 1])
    # Fisher's one-sided 95% bound.
    score = math.atanh(min(max(correlation, 0.0), 1 - 1e-12))
    least = math.tanh(score - 1.645 / math.sqrt(len(crude) - 3))
    # The accurate model's own noise lowers the correlation, and is no fault of the crude one. At
    # most half of the disagreement is put down to it, as both are estimates.
    noise_share = replication_noise(accurate) ** 2 / accurate.shape[1] / means.var(ddof=1)
    return correlation, least / math.sqrt(1 - min(noise_share, (1 - least**2) / 2))
