"""Share out speed and buffer space along a production line, to maximize its throughput.

Three stations with one exponential server each stand in line. The first never runs out of work,
and a finished part blocks its server until the next station has room. A design is
`(rate1, rate2, rate3, buffer2, buffer3)`: whole rates that sum to 20, and whole buffers, each
counting its server's place, that sum to 20. The best throughput is 5.7761, at `(6, 7, 7, 12, 8)`
and `(7, 7, 6, 8, 12)`.
"""

from collections.abc import Sequence

import numpy as np

from gradless import queues
from gradless.core.checks import whole_number
from gradless.sampling.streams import Seed

TOTAL_RATE = 20
TOTAL_BUFFER = 20

Design = tuple[int, int, int, int, int]


def designs(total_rate: int = TOTAL_RATE, total_buffer: int = TOTAL_BUFFER) -> list[Design]:
    """Return every design that uses up both totals, with at least 1 in each place.

    >>> len(designs())
    3249
    """
    return [
        (first, second, total_rate - first - second, buffer, total_buffer - buffer)
        for first in range(1, total_rate - 1)
        for second in range(1, total_rate - first)
        for buffer in range(1, total_buffer)
    ]


def network(design: Sequence[int]) -> queues.Network:
    """Return the line with these rates and buffers."""
    rates, buffers = _read(design)
    stations = {
        name: queues.Station(queues.Exponential(rate=rate), capacity=capacity)
        for name, rate, capacity in zip(("1", "2", "3"), rates, (1, *buffers), strict=True)
    }
    return queues.Network(stations, {"1": "saturated"}, {"1": "2", "2": "3"})


def simulate(
    design: Sequence[int], rng: Seed, *, horizon: float = 200, warmup: float = 50
) -> float:
    """Return the throughput of one replication, between `warmup` and `horizon`.

    >>> 5 < simulate((6, 7, 7, 12, 8), np.random.default_rng(0)) < 6.5
    True
    """
    result = queues.simulate(network(design), horizon=horizon, warmup=warmup, seed=rng)
    return result.throughput.mean


def exact_throughput(design: Sequence[int]) -> float:
    """Return the steady-state throughput, from the line's Markov chain.

    >>> round(exact_throughput((6, 7, 7, 12, 8)), 4)
    5.7761
    """
    from scipy.sparse import csc_array, linalg

    rates, (buffer2, buffer3) = _read(design)
    # A state counts the parts finished by stations 1 and 2 and not yet by the next. One more
    # than the buffer means that the station before is blocked. A blocked part takes up a place.
    states = [
        (second, third)
        for second in range(buffer2 + 2)
        for third in range(buffer3 + 2)
        if (second, third) != (buffer2 + 1, buffer3 + 1)
    ]
    numbers = {state: number for number, state in enumerate(states)}
    # Flow balances in every state but the first, whose row makes the probabilities sum to 1.
    entries = [(0, number, 1) for number in numbers.values()]
    for (second, third), origin in numbers.items():
        moves = (second + 1, third), (second - 1, third + 1), (second, third - 1)
        for move, rate in zip(moves, rates, strict=True):
            if move in numbers:
                flows = (numbers[move], origin, rate), (origin, origin, -rate)
                entries += [flow for flow in flows if flow[0]]
    rows, columns, values = zip(*entries, strict=True)
    balance = csc_array((values, (rows, columns)), dtype=float)
    shares = linalg.spsolve(balance, np.eye(1, len(states))[0])
    return rates[2] * float(shares @ [third > 0 for _, third in states])


def _read(design: Sequence[int]) -> tuple[list[int], list[int]]:
    if len(design) != 5:
        raise ValueError(f"design = {design!r} must hold three rates and then two buffers.")
    numbers = [whole_number(f"design[{index}]", value) for index, value in enumerate(design)]
    return numbers[:3], numbers[3:]
