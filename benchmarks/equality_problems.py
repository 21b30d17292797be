"""Problems with equalities, numbered as in Hock and Schittkowski (1981), from their starts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import cos, exp, log, pi, sin, sqrt


class Problem(NamedTuple):
    """`simulate(*x)` gives the cost, what must be zero, and what must be at least zero."""

    simulate: Callable
    start: list
    best: float
    bounds: list | None = None


def chain(a, b, c, d, e):
    return a + b * b + c**3, b - c * c + d, a * e


def sphere_and_curves(*x):
    return [np.dot(x, x) - 10, x[1] * x[2] - 5 * x[3] * x[4], x[0] ** 3 + x[1] ** 3 + 1]


def parcel(a, b, c, *angles):
    sides = np.array([a, b, c, a + 2 * b + 2 * c])
    return -a * b * c, sides - [4.2, 4.2, 4.2, 7.2] * sin(angles) ** 2, []


def blend(a, b, c):
    first = log((a + b + c + 0.03) / (0.09 * a + b + c + 0.03))
    second = log((b + c + 0.03) / (0.07 * b + c + 0.03))
    third = log((c + 0.03) / (0.13 * c + 0.03))
    return -32.174 * (255 * first + 280 * second + 290 * third), [a + b + c - 1], []


def equilibrium(*logs):
    energies = [6.089, 17.164, 34.054, 5.914, 24.721, 14.986, 24.1, 10.708, 26.662, 22.179]
    atoms = [
        [1, 2, 2, 0, 0, 1, 0, 0, 0, 1],
        [0, 0, 0, 1, 2, 1, 1, 0, 0, 0],
        [0, 0, 1, 0, 0, 0, 1, 1, 2, 1],
    ]
    amounts = exp(logs)
    return (
        amounts @ (np.subtract(logs, energies) - log(amounts.sum())),
        atoms @ amounts - [2, 1, 1],
        [],
    )


TUNED = {
    6: Problem(lambda a, b: ((1 - a) ** 2, [10 * (b - a * a)], []), [-1.2, 1], 0),
    7: Problem(
        lambda a, b: (log(1 + a * a) - b, [(1 + a * a) ** 2 + b * b - 4], []), [2, 2], -sqrt(3)
    ),
    8: Problem(lambda a, b: (-1, [a * a + b * b - 25, a * b - 9], []), [2, 1], -1),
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
    9: Problem(
        lambda a, b: (sin(pi * a / 12) * cos(pi * b / 16), [4 * a - 3 * b], []), [0, 0], -0.5
    ),
    41: Problem(
        lambda a, b, c, d: (2 - a * b * c, [a + 2 * b + 2 * c - d], []),
        [1, 1, 1, 2],
        52 / 27,
        [(0, 1)] * 3 + [(0, 2)],
    ),
    47: Problem(
        lambda a, b, c, d, e: (
            (a - b) ** 2 + (b - c) ** 3 + (c - d) ** 4 + (d - e) ** 4,
            np.subtract(chain(a, b, c, d, e), [3, 1, 1]),
            [],
        ),
        [2, sqrt(2), -1, 2 - sqrt(2), 0.5],
        0,
    ),
    49: Problem(
        lambda a, b, c, d, e: (
            (a - b) ** 2 + (c - 1) ** 2 + (d - 1) ** 4 + (e - 1) ** 6,
            [a + b + c + 4 * d - 7, c + 5 * e - 6],
            [],
        ),
        [10, 7, 2, -3, 0.8],
        0,
    ),
    52: Problem(
        lambda a, b, c, d, e: (
            (4 * a - b) ** 2 + (b + c - 2) ** 2 + (d - 1) ** 2 + (e - 1) ** 2,
            [a + 3 * b, c + d - 2 * e, b - e],
            [],
        ),
        [2] * 5,
        1859 / 349,
    ),
    56: Problem(parcel, [1, 1, 1, *np.arcsin(sqrt([1 / 4.2] * 3 + [5 / 7.2]))], -3.456),
    61: Problem(
        lambda a, b, c: (
            4 * a * a + 2 * b * b + 2 * c * c - 33 * a + 16 * b - 24 * c,
            [3 * a - 2 * b * b - 7, 4 * a - c * c - 11],
            [],
        ),
        [0, 0, 0],
        -143.6461422,
    ),
    62: Problem(blend, [0.7, 0.2, 0.1], -26272.51448, [(0, 1)] * 3),
    79: Problem(
        lambda a, b, c, d, e: (
            (a - 1) ** 2 + (a - b) ** 2 + (b - c) ** 2 + (c - d) ** 4 + (d - e) ** 4,
            np.subtract(chain(a, b, c, d, e), [2 + 3 * sqrt(2), 2 * sqrt(2) - 2, 2]),
            [],
        ),
        [2] * 5,
        0.0787768209,
    ),
    80: Problem(
        lambda *x: (exp(np.prod(x)), sphere_and_curves(*x), []),
        [-2, 2, 2, -1, -1],
        0.0539498478,
        [(-2.3, 2.3)] * 2 + [(-3.2, 3.2)] * 3,
    ),
    111: Problem(equilibrium, [-2.3] * 10, -47.76109026, [(-100, 100)] * 10),
}


def spread(a, b, c, d, e):
    return (a - b) ** 2 + (b + c - 2) ** 2 + (d - 1) ** 2 + (e - 1) ** 2


def cattle_feed(*x):
    risk = 1.645 * sqrt(np.dot([0.28, 0.19, 20.5, 0.62], np.square(x)))
    needs = [np.dot([2.3, 5.6, 11.1, 1.3], x) - 5, np.dot([12, 11.9, 41.8, 52.1], x) - 21 - risk]
    return np.dot([24.55, 26.75, 39, 40.5], x), [sum(x) - 1], needs


def power_flow(limit):
    def simulate(a, b, c, d):
        flows = 1000 * sin(np.array([[-c, -d], [c, c - d], [d, d - c]]) - 0.25).sum(axis=1)
        cost = 3 * a + 1e-6 * a**3 + 2 * b + 2e-6 / 3 * b**3
        return (
            cost,
            flows + np.array([894.8 - a, 894.8 - b, 1294.8]),
            [limit + d - c, limit + c - d],
        )

    return simulate


HELD_OUT = {
    50: Problem(
        lambda *x: (np.sum(np.diff(x) ** [2, 2, 4, 2]), np.correlate(x, [1, 2, 3]) - 6, []),
        [35, -31, 11, 5, -5],
        0,
    ),
    51: Problem(
        lambda a, b, c, d, e: (spread(a, b, c, d, e), [a + 3 * b - 4, c + d - 2 * e, b - e], []),
        [2.5, 0.5, 2, -1, 0.5],
        0,
    ),
    53: Problem(
        lambda a, b, c, d, e: (spread(a, b, c, d, e), [a + 3 * b, c + d - 2 * e, b - e], []),
        [2] * 5,
        176 / 43,
        [(-10, 10)] * 5,
    ),
    73: Problem(cattle_feed, [1] * 4, 29.894378, [(0, None)] * 4),
    74: Problem(power_flow(0.55), [0] * 4, 5126.4981, [(0, 1200)] * 2 + [(-0.55, 0.55)] * 2),
    75: Problem(power_flow(0.48), [0] * 4, 5174.4129, [(0, 1200)] * 2 + [(-0.48, 0.48)] * 2),
    81: Problem(
        lambda *x: (
            exp(np.prod(x)) - (x[0] ** 3 + x[1] ** 3 + 1) ** 2 / 2,
            sphere_and_curves(*x),
            [],
        ),
        [-2, 2, 2, -1, -1],
        0.0539498478,
        [(-2.3, 2.3)] * 2 + [(-3.2, 3.2)] * 3,
    ),
    112: Problem(lambda *x: equilibrium(*log(x)), [0.1] * 10, -47.76109026, [(1e-6, None)] * 10),
}
