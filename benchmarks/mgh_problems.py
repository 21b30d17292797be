"""Least-squares problems of Moré, Garbow and Hillstrom (ACM TOMS 7, 1981), from their own starts.

Each has its residuals, the start, and the least sum of squares that the paper gives.
"""

# ruff: noqa: E501

import numpy as np
from numpy import arange, array, cos, exp, full, hypot, log, pi, sin, sqrt


def helical_valley(x):
    angle = np.arctan(x[1] / x[0]) / (2 * pi) + 0.5 * (x[0] < 0)
    return array([10 * (x[2] - 10 * angle), 10 * (hypot(x[0], x[1]) - 1), x[2]])


def bard(x):
    u = arange(1, 16)
    seen = [0.14, 0.18, 0.22, 0.25, 0.29, 0.32, 0.35, 0.39, 0.37, 0.58, 0.73, 0.96, 1.34, 2.1, 4.39]
    return seen - (x[0] + u / ((16 - u) * x[1] + np.minimum(u, 16 - u) * x[2]))


def gaussian(x):
    side = [0.0009, 0.0044, 0.0175, 0.054, 0.1295, 0.242, 0.3521]
    return x[0] * exp(-x[1] * (arange(3.5, -4, -0.5) - x[2]) ** 2 / 2) - [
        *side,
        0.3989,
        *side[::-1],
    ]


def meyer(x):
    seen = [34780, 28610, 23650, 19630, 16370, 13720, 11540, 9744, 8261, 7030, 6005, 5147, 4427, 3820, 3307, 2872]  # fmt: skip
    return x[0] * exp(x[1] / (arange(50, 130, 5) + x[2])) - seen


def gulf(x):
    t = arange(1, 100) / 100
    return exp(-(np.abs(25 + (-50 * log(t)) ** (2 / 3) - x[1]) ** x[2]) / x[0]) - t


def box(x):
    t = arange(1, 11) / 10
    return exp(-t * x[0]) - exp(-t * x[1]) - x[2] * (exp(-t) - exp(-10 * t))


def powell(x):
    a, b, c, d = x.reshape(-1, 4).T
    return np.ravel([a + 10 * b, sqrt(5) * (c - d), (b - 2 * c) ** 2, sqrt(10) * (a - d) ** 2])


def wood(x):
    a, b, c, d = x
    valleys = [10 * (b - a * a), 1 - a, sqrt(90) * (d - c * c), 1 - c]
    return array([*valleys, sqrt(10) * (b + d - 2), (b - d) / sqrt(10)])


def kowalik_osborne(x):
    u = array([4, 2, 1, 0.5, 0.25, 0.167, 0.125, 0.1, 0.0833, 0.0714, 0.0625])
    seen = [0.1957, 0.1947, 0.1735, 0.16, 0.0844, 0.0627, 0.0456, 0.0342, 0.0323, 0.0235, 0.0246]
    return seen - x[0] * u * (u + x[1]) / (u * (u + x[2]) + x[3])


def brown_dennis(x):
    t = arange(1, 21) / 5
    return (x[0] + t * x[1] - exp(t)) ** 2 + (x[2] + x[3] * sin(t) - cos(t)) ** 2


def osborne(x):
    t = 10 * arange(33)
    seen = [844, 908, 932, 936, 925, 908, 881, 850, 818, 784, 751, 718, 685, 658, 628, 603, 580, 558, 538, 522, 506, 490, 478, 467, 457, 448, 438, 431, 424, 420, 414, 411, 406]  # fmt: skip
    return array(seen) / 1000 - (x[0] + x[1] * exp(-t * x[3]) + x[2] * exp(-t * x[4]))


def biggs(x):
    t = arange(1, 14) / 10
    seen = exp(-t) - 5 * exp(-10 * t) + 3 * exp(-4 * t)
    return x[2] * exp(-t * x[0]) - x[3] * exp(-t * x[1]) + x[5] * exp(-t * x[4]) - seen


def watson(x):
    t, curve = arange(1, 30) / 29, np.polynomial.Polynomial(x)
    return np.append(curve.deriv()(t) - curve(t) ** 2 - 1, [x[0], x[1] - x[0] ** 2 - 1])


def rosenbrock(x):
    return np.append(10 * (x[1::2] - x[::2] ** 2), 1 - x[::2])


def penalty(x):
    return np.append(sqrt(1e-5) * (x - 1), x @ x - 0.25)


def variably_dimensioned(x):
    total = arange(1, len(x) + 1) @ (x - 1)
    return np.append(x - 1, [total, total**2])


def almost_linear(x):
    return np.append(x[:-1] + x.sum() - len(x) - 1, x.prod() - 1)


def boundary_value(x):
    h, around = 1 / (len(x) + 1), np.pad(x, 1)
    return 2 * x - around[:-2] - around[2:] + h * h * (x + h * arange(1, len(x) + 1) + 1) ** 3 / 2


def broyden_tridiagonal(x):
    around = np.pad(x, 1)
    return (3 - 2 * x) * x - around[:-2] - 2 * around[2:] + 1


def chebyquad(x):
    means = np.polynomial.chebyshev.chebvander(2 * x - 1, len(x)).mean(axis=0)[1:]
    return means + [0 if i % 2 else 1 / (i * i - 1) for i in range(1, len(x) + 1)]


# fmt: off
PROBLEMS = {
    "rosenbrock": (rosenbrock, [-1.2, 1], 0),
    "freudenstein-roth": (lambda x: array([x[0] - 13 + ((5 - x[1]) * x[1] - 2) * x[1], x[0] - 29 + ((x[1] + 1) * x[1] - 14) * x[1]]), [0.5, -2], 48.9842),
    "powell, badly scaled": (lambda x: array([1e4 * x[0] * x[1] - 1, exp(-x).sum() - 1.0001]), [0, 1], 0),
    "brown, badly scaled": (lambda x: array([x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2]), [1, 1], 0),
    "beale": (lambda x: [1.5, 2.25, 2.625] - x[0] * (1 - x[1] ** arange(1, 4)), [1, 1], 0),
    "jennrich-sampson": (lambda x: 2 + 2 * arange(1, 11) - exp(np.outer(arange(1, 11), x)).sum(axis=1), [0.3, 0.4], 124.362),
    "helical valley": (helical_valley, [-1, 0, 0], 0),
    "bard": (bard, [1, 1, 1], 8.21487e-3),
    "gaussian": (gaussian, [0.4, 1, 0], 1.12793e-8),
    "meyer": (meyer, [0.02, 4000, 250], 87.9458),
    "gulf": (gulf, [5, 2.5, 0.15], 0),
    "box": (box, [0, 10, 20], 0),
    "powell, singular": (powell, [3, -1, 0, 1], 0),
    "wood": (wood, [-3, -1, -3, -1], 0),
    "kowalik-osborne": (kowalik_osborne, [0.25, 0.39, 0.415, 0.39], 3.07505e-4),
    "brown-dennis": (brown_dennis, [25, 5, -5, -1], 85822.2),
    "osborne": (osborne, [0.5, 1.5, -1, 0.01, 0.02], 5.46489e-5),
    "biggs": (biggs, [1, 2, 1, 1, 1, 1], 0),
    "watson": (watson, full(9, 0), 1.39976e-6),
    "extended rosenbrock": (rosenbrock, [-1.2, 1] * 5, 0),
    "extended powell": (powell, [3, -1, 0, 1] * 3, 0),
    "penalty": (penalty, arange(1, 11), 7.08765e-5),
    "variably dimensioned": (variably_dimensioned, 1 - arange(1, 11) / 10, 0),
    "brown, almost linear": (almost_linear, full(10, 0.5), 0),
    "boundary value": (boundary_value, arange(1, 11) / 11 * (arange(1, 11) / 11 - 1), 0),
    "broyden tridiagonal": (broyden_tridiagonal, full(20, -1), 0),
    "chebyquad": (chebyquad, arange(1, 9) / 9, 3.51687e-3),
}
# fmt: on
