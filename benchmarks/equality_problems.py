"""Problems with equalities, numbered as in Hock and Schittkowski (1981), from their starts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import log, sin, sqrt


class Problem(NamedTuple):
    """`simulate(*x)` gives the cost, what must be zero, and what must be at least zero."""

    simulate: Callable
    start: list
    best: float
    bounds: list | None = None


TUNED = {
    6: Problem(lambda a, b: ((1 - a) ** 2, [10 * (b - a * a)], []), [-1.2, 1], 0),
    7: Problem(
        lambda a, b: (log(1 + a * a) - b, [(1 + a * a) ** 2 + b * b - 4], []), [2, 2], -sqrt(3)
    ),
    14: Problem(
        lambda a, b: ((a - 2) ** 2 + (b - 1) ** 2, [a - 2 * b + 1], [1 - a * a / 4 - b * b]),
        [2, 2],
        9 - 2.875 * sqrt(7),
    ),
    26: Problem(
        lambda a, b, c: ((a - b) ** 2 + (b - c) ** 4, [(1 + b * b) * a + c**4 - 3], []),
        [-2.6, 2, 2],
        0,
    ),
    27: Problem(
        lambda a, b, c: (0.01 * (a - 1) ** 2 + (b - a * a) ** 2, [a + c * c + 1], []),
        [2, 2, 2],
        0.04,
    ),
    28: Problem(
        lambda a, b, c: ((a + b) ** 2 + (b + c) ** 2, [a + 2 * b + 3 * c - 1], []), [-4, 1, 1], 0
    ),
    32: Problem(
        lambda a, b, c: (
            (a + 3 * b + c) ** 2 + 4 * (a - b) ** 2,
            [1 - a - b - c],
            [6 * b + 4 * c - a**3 - 3],
        ),
        [0.1, 0.7, 0.2],
        1,
        [(0, None)] * 3,
    ),
    39: Problem(lambda a, b, c, d: (-a, [b - a**3 - c * c, a * a - b - d * d], []), [2] * 4, -1),
    40: Problem(
        lambda a, b, c, d: (-a * b * c * d, [a**3 + b * b - 1, a * a * d - c, d * d - b], []),
        [0.8] * 4,
        -0.25,
    ),
    42: Problem(
        lambda a, b, c, d: (
            (a - 1) ** 2 + (b - 2) ** 2 + (c - 3) ** 2 + (d - 4) ** 2,
            [a - 2, c * c + d * d - 2],
            [],
        ),
        [1] * 4,
        28 - 10 * sqrt(2),
    ),
    46: Problem(
        lambda a, b, c, d, e: (
            (a - b) ** 2 + (c - 1) ** 2 + (d - 1) ** 4 + (e - 1) ** 6,
            [a * a * d + sin(d - e) - 1, b + c**4 * d * d - 2],
            [],
        ),
        [sqrt(0.5), 1.75, 0.5, 2, 2],
        0,
    ),
    48: Problem(
        lambda a, b, c, d, e: (
            (a - 1) ** 2 + (b - c) ** 2 + (d - e) ** 2,
            [a + b + c + d + e - 5, c - 2 * (d + e) + 3],
            [],
        ),
        [3, 5, -3, 2, -2],
        0,
    ),
    60: Problem(
        lambda a, b, c: (
            (a - 1) ** 2 + (a - b) ** 2 + (b - c) ** 4,
            [a * (1 + b * b) + c**4 - 4 - 3 * sqrt(2)],
            [],
        ),
        [2] * 3,
        0.03256820025,
        [(-10, 10)] * 3,
    ),
    63: Problem(
        lambda a, b, c: (
            1000 - a * a - 2 * b * b - c * c - a * b - a * c,
            [8 * a + 14 * b + 7 * c - 56, a * a + b * b + c * c - 25],
            [],
        ),
        [2] * 3,
        961.7151721,
        [(0, None)] * 3,
    ),
    71: Problem(
        lambda a, b, c, d: (
            a * d * (a + b + c) + c,
            [a * a + b * b + c * c + d * d - 40],
            [a * b * c * d - 25],
        ),
        [1, 5, 5, 1],
        17.0140173,
        [(1, 5)] * 4,
    ),
    77: Problem(
        lambda a, b, c, d, e: (
            (a - 1) ** 2 + (a - b) ** 2 + (c - 1) ** 2 + (d - 1) ** 4 + (e - 1) ** 6,
            [a * a * d + sin(d - e) - 2 * sqrt(2), b + c**4 * d * d - 8 - sqrt(2)],
            [],
        ),
        [2] * 5,
        0.24150513,
    ),
    78: Problem(
        lambda *x: (
            np.prod(x),
            [np.dot(x, x) - 10, x[1] * x[2] - 5 * x[3] * x[4], x[0] ** 3 + x[1] ** 3 + 1],
            [],
        ),
        [-2, 1.5, 2, -1, -1],
        -2.91970041,
    ),
}
HELD_OUT = {}
