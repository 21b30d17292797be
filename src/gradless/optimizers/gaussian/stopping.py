"""When a Gaussian search should stop. No rule depends on the units of variables or costs."""

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.search import Stop
from gradless.jit import in_place
from gradless.optimizers.gaussian.distribution import (
    FIRST_SIGMA,
    LEAST_STD,
    MEAN,
    SIGMA,
    SPREAD,
    confine,
)

# Compiled code returns an index into this.
REASONS = (None, Stop.CONVERGED, Stop.STALLED, Stop.DIVERGED, Stop.FAILED)
GOING, CONVERGED, STALLED, DIVERGED, FAILED = range(5)

# The entries of a watch.
_PATIENCE, _GENERATION, _LEVEL, _LEVEL_AGE, _BEST, _MEDIAN, _RECORD_AGE, _BLIND = range(8)
RIVAL, BLUR = 8, 9


def new_watch(dimension: int, population: int) -> FloatArray:
    """Return the record that `judge` keeps between generations."""
    patience = (10 * max(population, 6) + 30 * dimension) / population
    return np.array([patience, 0, np.nan, 0, np.inf, np.inf, 0, 0, np.inf, 0])


@in_place
def judge(table: FloatArray, watch: FloatArray, best: float, median: float) -> int:
    """Confine the updated Gaussian, note this generation's costs, and say whether to stop."""
    blind = not best < np.inf
    if blind:
        # Every point failed: try ever nearer and ever farther, in turn.
        watch[_BLIND] += 1
        for i in range(table.shape[1]):
            table[SIGMA, i] *= 2.0 ** (-watch[_BLIND] if watch[_BLIND] % 2 else watch[_BLIND])
    confine(table)
    if blind:
        return FAILED if watch[_BLIND] >= 24 else GOING
    watch[_BLIND] = 0
    # Behind an earlier run, changes far smaller than the gap to it do not matter.
    negligible = (best - watch[RIVAL]) / 100 if best > watch[RIVAL] else 0.0
    negligible += watch[BLUR]
    watch[_GENERATION] += 1
    watch[_LEVEL_AGE] += 1
    watch[_RECORD_AGE] += 1
    if not abs(best - watch[_LEVEL]) <= 1e-13 * abs(best) + negligible:
        watch[_LEVEL], watch[_LEVEL_AGE] = best, 0
    if best < watch[_BEST]:
        watch[_BEST], watch[_RECORD_AGE] = best, 0
    if median < watch[_MEDIAN]:
        watch[_MEDIAN], watch[_RECORD_AGE] = median, 0

    reals = settled = 0
    for i in range(table.shape[1]):
        std, size = table[SIGMA, i] * table[SPREAD, i], abs(table[MEAN, i])
        first = table[FIRST_SIGMA, i]
        if not std < 1e30 * first:
            return DIVERGED
        if table[LEAST_STD, i] == 0:
            reals += 1
            # Ten digits of the variable or of the first step, whichever is finer.
            settled += std < 1e-10 * min(size, first) + 1e-16 * first + 1e-15 * size
    if watch[_LEVEL_AGE] > watch[_PATIENCE] or 0 < reals == settled:
        return CONVERGED
    if watch[_LEVEL_AGE] > 3 and 0 < median - best < negligible:
        return CONVERGED
    if watch[_RECORD_AGE] > 4 * watch[_PATIENCE] + watch[_GENERATION] / 5:
        return STALLED
    return GOING
