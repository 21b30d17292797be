"""Compiled random times.

A draw is a function of a key that names it, such as this customer's service at this station. It
does not depend on the order of events, so two designs give the same customer the same times.
"""

import math

import numpy as np
from numba.extending import register_jitable

from gradless.arrays import FloatArray
from gradless.jit import inlined
from gradless.queues.simulator import layout
from gradless.queues.simulator.layout import Records, State
from gradless.sampling.alias import draw_one
from gradless.sampling.splitmix import subkey

_UNDER_ONE = 1 - 2.0**-52


@inlined
def _uniform(key: np.uint64) -> float:
    """Return a number strictly between 0 and 1."""
    return (float(np.int64(key >> np.uint64(12))) + 0.5) * 2.0**-52


def _ziggurat_edges() -> FloatArray:
    """Return the widths of 256 layers of equal area that cover half of the normal curve."""
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / height, _TAIL]
    for _ in range(254):
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0])


_TAIL = 3.654152885361009  # Where the tail must begin for the top layer to close.
_EDGES = _ziggurat_edges()


@inlined
def _normal(key: np.uint64) -> float:
    """The ziggurat method of Marsaglia and Tsang (2000). The layer takes bits of its own."""
    while True:
        layer = np.int64(key & np.uint64(255))
        x = (2 * _uniform(key) - 1) * _EDGES[layer]
        if abs(x) < _EDGES[layer + 1]:
            return x
        key = subkey(key, 1)
        while layer == 0:
            beyond = -math.log(_uniform(key)) / _TAIL
            if -2 * math.log(_uniform(subkey(key, 5))) > beyond * beyond:
                return math.copysign(_TAIL + beyond, x)
            key = subkey(key, 1)
        bottom, top = math.exp(-(_EDGES[layer] ** 2) / 2), math.exp(-(_EDGES[layer + 1] ** 2) / 2)
        if bottom + _uniform(key) * (top - bottom) < math.exp(-x * x / 2):
            return x
        key = subkey(key, 1)


@inlined
def _gamma(shape: float, key: np.uint64) -> float:
    """Marsaglia and Tsang (2000), with their power of a uniform for shapes below 1."""
    factor = 1.0
    if shape < 1:
        factor = _uniform(subkey(key, 2)) ** (1 / shape)
        shape += 1
    d = shape - 1 / 3
    while True:
        x = _normal(key)
        v = (1 + x / math.sqrt(9 * d)) ** 3
        u = _uniform(subkey(key, 3))
        if v > 0 and (u < 1 - 0.0331 * x**4 or math.log(u) < x * x / 2 + d * (1 - v + math.log(v))):
            return factor * d * v
        key = subkey(key, 4)


@inlined
def pick(state: State, law: Records, key: np.uint64) -> float:
    """Return one of the values in a law's table."""
    if law.size == 1:
        return state.values[np.uint64(law.first)]
    first, last = np.uint64(law.first), np.uint64(law.first + law.size)
    index = draw_one(state.accept[first:last], state.alias[first:last], _uniform(key))
    return state.values[law.first + index]


@inlined
def draw(state: State, law: Records, key: np.uint64) -> float:
    """Return a time from `law`. A Schedule's is the gap of a Poisson process of rate 1."""
    if law.family == layout.TABLE:
        return pick(state, law, key)
    if law.family == layout.MIXTURE:
        return -pick(state, law, subkey(key, 1)) * math.log(_uniform(key))
    return _parametric(law, key)


@register_jitable(_nrt=False, error_model="numpy")  # type: ignore[untyped-decorator]
def _parametric(law: Records, key: np.uint64) -> float:
    if law.family == layout.EXPONENTIAL or law.family == layout.STEPS:
        return -law.a * math.log(_uniform(key))
    if law.family == layout.LOGNORMAL:
        return math.exp(law.a + law.b * _normal(key))
    if law.family == layout.CONSTANT:
        return law.a
    if law.family == layout.GAMMA:
        return law.b * _gamma(law.a, key)
    u, width = _uniform(key), law.c - law.a
    if law.family == layout.UNIFORM:
        return law.a + width * u
    if u * width < law.b - law.a:
        return law.a + math.sqrt(u * width * (law.b - law.a))
    return law.c - math.sqrt((1 - u) * width * (law.c - law.b))


@inlined
def time_when_expected(state: State, law: Records, arrivals: float) -> float:
    """Return when a Schedule is due to have sent this many arrivals.

    Its table holds the arrivals expected by each edge of its steps, then the times of the edges.
    """
    expected, times = state.values[law.first :], state.values[law.first + law.size :]
    low, high = 0, law.size - 1
    periods = np.floor(arrivals / expected[high])  # Quicker than divmod, but it can round.
    within = min(max(arrivals - periods * expected[high], 0.0), expected[high] * _UNDER_ONE)
    start = periods * times[high]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if expected[middle] <= within else (low, middle)
    share = (within - expected[low]) / (expected[high] - expected[low])
    return start + times[low] + share * (times[high] - times[low])
