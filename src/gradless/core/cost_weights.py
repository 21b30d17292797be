"""Ways to turn costs into weights on the samples that had them: by rank, elite or softmax."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray, IntArray
from gradless.core.checks import one_of, positive_number
from gradless.jit import compiled, vectorized

_TAYLOR = tuple(1 / math.factorial(power) for power in range(7, -1, -1))
# Past this many temperatures above the best cost, a weight is below 1e-27 and counts as zero.
_REACH = 64.0
# On the logarithm of the effective sample size.
_TOLERANCE = 0.01
_LANES = 64


@dataclass(frozen=True)
class Spread:
    """A temperature that is a multiple of the costs' standard deviation.

    Give it as the `temperature` of `MPPI` or a `Controller`, which weigh each sample by
    `exp(-cost / temperature)`. The weights then do not depend on the units of the cost.

    Examples
    --------
    >>> softmax_weights([0.0, 2e6], Spread(2.0)).round(3)
    array([0.731, 0.269])
    """

    multiple: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "multiple", _finite_positive("multiple", self.multiple))


Temperature = float | Literal["auto"] | Spread


def check_temperature(value: object) -> Temperature:
    """Return `value` if it is a number above zero, "auto" or a `Spread`."""
    if isinstance(value, Spread):
        return value
    if isinstance(value, str):
        one_of("temperature", value, ["auto"])
        return "auto"
    return _finite_positive("temperature", value)


def softmax_weights(costs: ArrayLike, temperature: Temperature = "auto") -> FloatArray:
    """Return weights proportional to exp(-cost / temperature), which sum to 1.

    With "auto", the temperature gives K finite costs an effective sample size of
    max(1.5, min(√K, K/10)), at any scale. If more than that tie for best, they share the weight.
    A non-finite cost gets weight 0, so with no finite cost every weight is 0.

    Examples
    --------
    >>> softmax_weights([1.0, 2.0, np.nan], 1.0).round(3)
    array([0.731, 0.269, 0.   ])
    """
    costs = np.ascontiguousarray(costs, dtype=np.float64)
    weights = np.empty(len(costs))
    if isinstance(temperature, Spread):
        finite = costs[np.isfinite(costs)]
        # Dividing by the largest keeps the squares in range.
        unit = np.abs(finite).max(initial=0.0)
        temperature = temperature.multiple * unit * (finite / unit).std() if unit else 1.0
    _fill_softmax(costs, 0.0 if isinstance(temperature, str) else float(temperature), weights)
    return weights


def elite_weights(costs: ArrayLike, fraction: float) -> FloatArray:
    """Return equal weights on the best `fraction` of the costs, and on any that tie with those.

    A non-finite cost gets weight 0, so with no finite cost every weight is 0.

    Examples
    --------
    >>> elite_weights([3.0, 1.0, np.inf, 2.0], 0.5)
    array([0. , 0.5, 0. , 0.5])
    """
    costs = np.asarray(costs, dtype=np.float64)
    finite = np.isfinite(costs)
    usable = costs[finite]
    if not usable.size:
        return np.zeros(len(costs))
    last = min(max(1, round(fraction * len(costs))), usable.size) - 1
    cutoff = np.partition(usable, last)[last]
    elite = finite & (costs <= cutoff)
    if np.count_nonzero(elite) > last + 1 and cutoff > usable.min():
        # A plateau at the cutoff would outvote the few that beat it.
        elite &= costs < cutoff
    return elite / np.count_nonzero(elite)


def _finite_positive(name: str, value: object) -> float:
    number = positive_number(name, value)
    if math.isinf(number):
        raise ValueError(f"{name} = {value!r} must be finite.")
    return number


@vectorized
def _fill_softmax(costs: FloatArray, temperature: float, weights: FloatArray) -> None:
    """Write the weights. A temperature of 0 asks for the automatic one."""
    best, finite = _least_finite(costs)
    excess = np.empty(len(costs))
    ties, total, nearest = 0, 0.0, np.inf
    for i in range(len(costs)):
        # Halves cannot overflow when they are subtracted.
        gap = 0.5 * costs[i] - 0.5 * best if abs(costs[i]) < np.inf else np.inf
        excess[i] = gap
        ties += gap == 0
    target = max(1.5, min(math.sqrt(finite), finite / 10))
    if ties == finite or (temperature == 0 and ties >= target):
        for i in range(len(costs)):
            weights[i] = excess[i] == 0
        total = ties
    elif temperature > 0:
        total = _decay(excess, min(2 / temperature, 1e308), weights)[0]
    else:
        for i in range(0, len(costs), max(1, int(target) // 2)):
            if 0 < excess[i] < nearest:
                nearest = excess[i]
        total = _solve(excess, 2 / nearest if nearest < np.inf else 1.0, target, weights)
    share = 1 / total if finite else 0.0
    for i in range(len(costs)):
        weights[i] *= share


@compiled
def _least_finite(costs: FloatArray) -> tuple[float, int]:
    """Return the least finite cost, and how many are finite."""
    # A minimum of floats that may be NaN does not vectorize, but one running minimum a lane does.
    lanes, finite = np.full(_LANES, np.inf), 0
    for start in range(0, len(costs), _LANES):
        part = costs[start : start + _LANES]
        for i in range(len(part)):
            cost = part[i] if abs(part[i]) < np.inf else np.inf
            finite += cost < np.inf
            lanes[i] = cost if cost < lanes[i] else lanes[i]
    least = np.inf
    for cost in lanes:
        least = cost if cost < least else least
    return least, finite


@compiled
def _solve(excess: FloatArray, rate: float, target: float, weights: FloatArray) -> float:
    """Leave in `weights` those with the target effective sample size, and return their sum.

    This is Newton's method on the logarithms of size and rate, kept within a bracket.
    """
    low, high, stride = -709.0, 709.0, 2.0
    log_rate, total = min(math.log(rate), high), 1.0
    for _ in range(100):
        total, size, slope = _decay(excess, math.exp(log_rate), weights)
        error = math.log(size / target)
        if abs(error) < _TOLERANCE:
            break
        if error > 0:
            low = log_rate
        else:
            high = log_rate
        step = error / slope if slope > 0 else math.copysign(np.inf, error)
        if abs(step) > stride:
            step = math.copysign(stride, step)
            stride *= 2
        log_rate = log_rate + step if low < log_rate + step < high else (low + high) / 2
    return total


@vectorized
def _decay(excess: FloatArray, rate: float, weights: FloatArray) -> tuple[float, float, float]:
    """Write exp(-rate * excess). Return the sum, the effective size and -d log size/d log rate."""
    total = squares = moment = square_moment = 0.0
    for i in range(len(excess)):
        z = rate * excess[i]
        near = z < _REACH
        z = z if near else 0.0
        # A series, squared nine times, vectorizes where a call to `exp` would not.
        small, weight = z * (-1 / 512), 0.0
        for coefficient in _TAYLOR:
            weight = weight * small + coefficient
        for _ in range(9):
            weight *= weight
        weight = weight if near else 0.0
        weights[i] = weight
        total += weight
        squares += weight * weight
        moment += weight * z
        square_moment += weight * weight * z
    return total, total * total / squares, 2 * (moment / total - square_moment / squares)


def log_rank_weights(count: int) -> FloatArray:
    """Return a weight for each rank, best first.

    The better half sum to 1 and the worse half to -1 (Hansen, arXiv:1604.00772, eq. 49).
    """
    raw = np.log((count + 1) / 2) - np.log(np.arange(1, count + 1))
    return np.where(raw > 0, raw / raw[raw > 0].sum(), raw / -raw[raw < 0].sum())


def by_rank(weights: FloatArray, costs: FloatArray, order: IntArray) -> FloatArray:
    """Give each sample the weight of its rank. Tied samples, and failures, share theirs equally."""
    ranked = np.fmin(costs[order], np.inf)
    group = np.concatenate([[0], np.cumsum(ranked[1:] != ranked[:-1])])
    shared = np.empty(len(costs))
    shared[order] = (np.bincount(group, weights) / np.bincount(group))[group]
    return shared


def effective_sample_size(weights: FloatArray) -> float:
    """Return how many equally weighted samples would average as well."""
    return float(weights.sum() ** 2 / (weights @ weights))
