"""Model families that were written once the tuning of `least_squares` was over.

They are laid out as in `calibration_problems`: the model, where it is observed, and its truth.
"""

# ruff: noqa: E501

import numpy as np
from calibration_problems import ode
from numpy import exp, hypot, linspace, log, logspace, pi, sqrt, tanh
from scipy.linalg import expm, solve_banded
from scipy.special import erfc, exp1, gammainc, ndtr

# The first so many of the models are differential equations.
SOLVED = 10
CELLS = 30
SECOND = (np.eye(CELLS, k=1) + np.eye(CELLS, k=-1) - 2 * np.eye(CELLS)) * CELLS**2
UPWIND = (np.eye(CELLS, k=-1) - np.eye(CELLS)) * CELLS


def marched(matrix, source, start, times, probes):
    """Return `u' = matrix @ u + source` at evenly spaced times, in some cells."""
    whole = np.block([[matrix, source[:, None]], [np.zeros(len(source) + 1)]])
    if not np.abs(whole).max() * times[0] < 1e12:
        return np.nan
    step, state, seen = expm(whole * times[0]), np.append(start, 1), []
    for _ in times:
        seen.append((state := step @ state)[probes])
    return np.ravel(seen)


def heated_rod(t, diffusivity, loss, flux):
    matrix = diffusivity * SECOND - loss * np.eye(CELLS)
    matrix[0, 0] += diffusivity * CELLS**2
    return marched(matrix, flux * CELLS * np.eye(CELLS)[0], np.zeros(CELLS), t, [0, 6, 14])


def tracer(t, speed, spread, decay, inflow):
    matrix = speed * UPWIND + spread * SECOND - decay * np.eye(CELLS)
    source = inflow * (speed * CELLS + spread * CELLS**2) * np.eye(CELLS)[0]
    return marched(matrix, source, np.zeros(CELLS), t, [4, 14, 24])


def aquifer(cells, *conductivities):
    """Steady heads between two rivers under rain, with one conductivity a zone."""
    k = np.repeat(conductivities, (len(cells) + 1) // len(conductivities))
    if not (k > 0).all() or not np.isfinite(k).all():
        return np.nan
    bands = [np.append(0, -k[1:-1]), k[:-1] + k[1:], np.append(-k[1:-1], 0)]
    return solve_banded((1, 1), bands, np.full(len(cells), 1e-6))


def invasion(u, spread, growth, capacity):
    return spread * np.diff(u, 2, prepend=u[0], append=u[-1]) + growth * u * (1 - u / capacity)


# fmt: off
MODELS = {
    "heated rod": (heated_rod, linspace(100, 1500, 15), [1e-4, 1e-3, 0.05]),
    "tracer": (tracer, linspace(600, 12000, 20), [1.5e-4, 8e-6, 5e-5, 40]),
    "aquifer": (aquifer, np.arange(29), [2e-5, 8e-5, 1e-5, 4e-5, 3e-5]),
    "invasion": (ode(invasion, [50.0] + [1.0] * 11, [0, 4, 8]), linspace(0, 40, 11), [0.4, 0.2, 900]),
    "seir": (ode(lambda y, b, s, g: (-b * y[0] * y[2], b * y[0] * y[2] - s * y[1], s * y[1] - g * y[2]), [1e4, 50, 50], [1, 2]), linspace(0, 90, 19), [5e-5, 0.25, 0.14]),
    "gene expression": (ode(lambda y, k, d, p, e: (k - d * y[0], p * y[0] - e * y[1]), [0, 0], [0, 1]), linspace(0, 300, 16), [2, 0.06, 0.05, 0.012]),
    "dimerization": (ode(lambda y, a, b, c: (2 * b * y[1] - 2 * a * y[0] ** 2, a * y[0] ** 2 - (b + c) * y[1]), [1e-3, 0], [0, 1]), linspace(0, 50, 16), [150, 0.08, 0.03]),
    "falling body": (ode(lambda y, g, a, b: (y[1], g - a * y[1] - b * y[1] ** 2), [0, 0], [1]), linspace(0, 20, 31), [9.8, 0.08, 2e-3]),
    "glucose": (ode(lambda y, p, q, r: (p * (90 - y[0]) - y[1] * y[0], r * y[2] - q * y[1], -0.1 * y[2]), [280, 0, 100], [0]), linspace(0, 180, 37), [0.02, 0.03, 2e-5]),
    "draining tanks": (ode(lambda y, a, b: (-a * sqrt(abs(y[0])), a * sqrt(abs(y[0])) - b * sqrt(abs(y[1]))), [4, 1], [0, 1]), linspace(0, 300, 13), [4e-3, 3e-3]),
    "theis": (lambda t, k, s: 0.01 / (4 * pi * k) * exp1(900 * s / (4 * k * t)), logspace(1, 5, 20), [3e-3, 2e-4]),
    "carburizing": (lambda x, a, b, d: a + b * erfc(x / sqrt(4 * d * 2e4)), linspace(0, 3e-3, 20), [0.2, 0.9, 2.5e-11]),
    "toth": (lambda p, q, b, n: q * b * p / (1 + (b * p) ** n) ** (1 / n), logspace(2, 6, 18), [5.2, 2e-4, 0.6]),
    "two sites": (lambda c, a, k, b, m: a * c / (k + c) + b * c / (m + c), logspace(-10, -4, 25), [300, 2e-9, 900, 8e-7]),
    "herschel-bulkley": (lambda g, y, k, n: y + k * g**n, logspace(-2, 3, 20), [12, 3.5, 0.45]),
    "ramberg-osgood": (lambda s, e, k, n: s / e + (s / k) ** n, linspace(50, 480, 22), [2e5, 900, 7]),
    "fatigue": (lambda n, a, b, c, d: log(a * n**-b + c * n**-d), logspace(1, 7, 25), [6e-3, 0.09, 0.4, 0.58]),
    "prony": (lambda t, e, a, s, b, u: e + a * exp(-t / s) + b * exp(-t / u), logspace(-2, 3, 35), [2e6, 5e6, 0.3, 3e6, 40]),
    "cole-cole": (lambda w, e, d, t, a: (e + d / (1 + (1j * w * t) ** a)).real, logspace(3, 9, 30), [3.2, 70, 2e-6, 0.8]),
    "planck": (lambda m, a, t: a / m**5 / np.expm1(14388 / (m * t)), linspace(0.5, 8, 25), [3e8, 2400]),
    "sersic": (lambda r, i, s, n: log(i) - (r / s) ** (1 / n), linspace(0.5, 40, 25), [4e4, 2.5, 1.8]),
    "rotation curve": (lambda r, v, c, m, a: sqrt(v**2 * r**2 / (r**2 + c**2) + m * r**2 / hypot(r, a) ** 3), linspace(0.3, 30, 35), [190, 7, 9e4, 1.5]),
    "lorentzian": (lambda x, a, c, w, b: b + a / (1 + ((x - c) / w) ** 2), linspace(-20, 20, 50), [800, 2, 3, 60]),
    "von bertalanffy": (lambda t, a, k, s: a * (1 - exp(-k * (t + s))), linspace(0, 15, 16), [95, 0.22, 0.8]),
    "bass": (lambda t, m, p, q: m * (1 - exp(-(p + q) * t)) / (1 + q / p * exp(-(p + q) * t)), linspace(1, 20, 20), [4e7, 0.012, 0.38]),
    "psychometric": (lambda x, g, m, s: g + (1 - g) * ndtr(log(x / m) / s), logspace(-2, 1, 20), [0.25, 0.3, 0.7]),
    "nelson-siegel": (lambda t, a, b, c, s: a + (b + c) * -np.expm1(-t / s) * s / t - c * exp(-t / s), logspace(-1, 1.5, 20), [0.045, -0.03, 0.05, 1.8]),
    "hydrograph": (lambda t, v, n, k: v * gammainc(n, t / k), linspace(1, 48, 24), [2e5, 3.2, 4.5]),
    "light response": (lambda i, p, a, r: p * tanh(a * i / p) - r, linspace(0, 1500, 18), [22, 0.05, 1.5]),
    "morse": (lambda r, d, a, e: d * (1 - exp(-a * (r - e))) ** 2, linspace(0.6, 4, 25), [4.7, 1.1, 1.0]),
    "magic formula": (lambda s, b, c, d: d * np.sin(c * np.arctan(b * s)), linspace(0.01, 0.6, 25), [11, 1.5, 4200]),
}
# fmt: on
