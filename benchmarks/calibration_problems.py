"""Least-squares calibrations with poor starts, no bounds, and parameters of very different sizes.

The data are simulated: the model at its true parameters, plus 1% noise. Models named after data
sets of NIST's Statistical Reference Datasets take their form and rough parameter sizes from there.
"""

# ruff: noqa: E501

from dataclasses import dataclass

import numpy as np
from numpy import exp, linspace, log, logspace, pi
from scipy.integrate import odeint
from scipy.optimize import least_squares


def ode(rates, start, observed):
    """Return a model that integrates `rates(y, *parameters)` and reports some of the states."""

    def model(t, *p):
        y, report = odeint(lambda y, _: rates(y, *p), start, t, rtol=1e-9, full_output=True)
        return y[1:, observed].ravel() if "success" in report["message"] else np.nan

    return model


def peak(x, height, centre, width):
    return height * exp(-(((x - centre) / width) ** 2))


# Each is the model, where it is observed, and its true parameters.
# fmt: off
MODELS = {
    "misra1a": (lambda x, a, b: a * (1 - exp(-b * x)), linspace(70, 800, 14), [239, 5.5e-4]),
    "misra1b": (lambda x, a, b: a * (1 - (1 + b * x / 2) ** -2), linspace(70, 800, 14), [338, 3.9e-4]),
    "boxbod": (lambda x, a, b: a * (1 - exp(-b * x)), linspace(1, 10, 8), [214, 0.55]),
    "danwood": (lambda x, a, b: a * x**b, linspace(1.3, 1.7, 8), [0.77, 3.9]),
    "chwirut": (lambda x, a, b, c: exp(-a * x) / (b + c * x), linspace(0.5, 6, 50), [0.19, 6.1e-3, 1.05e-2]),
    "rat42": (lambda x, a, b, c: a / (1 + exp(b - c * x)), linspace(9, 79, 12), [72, 2.6, 0.067]),
    "rat43": (lambda x, a, b, c, d: a / (1 + exp(b - c * x)) ** (1 / d), linspace(1, 15, 15), [700, 5.3, 0.76, 1.3]),
    "mgh09": (lambda x, a, b, c, d: a * (x * x + b * x) / (x * x + c * x + d), logspace(-1.2, 0.6, 11), [0.19, 0.19, 0.12, 0.14]),
    "mgh10": (lambda x, a, b, c: a * exp(b / (x + c)), linspace(50, 125, 16), [5.6e-3, 6180, 345]),
    "mgh17": (lambda x, a, b, c, d, e: a + b * exp(-x * d) + c * exp(-x * e), linspace(0, 320, 33), [0.375, 1.94, -1.46, 0.0129, 0.0221]),
    "kirby2": (lambda x, a, b, c, d, e: (a + b * x + c * x * x) / (1 + d * x + e * x * x), linspace(10, 370, 60), [1.67, -0.139, 2.6e-3, -1.7e-3, 2.2e-5]),
    "nelson": (lambda x, a, b, c: a - b * (1 + x % 7 * 9) * exp(-c * (180 + x * 1.5)), np.arange(64.0), [2.6, 1e-6, -0.038]),
    "roszman": (lambda x, a, b, c, d: a - b * x - np.arctan(c / (x - d)) / pi, linspace(-4900, -460, 25), [0.2, -6.2e-6, 1205, -181]),
    "two decays": (lambda x, a, b, c, d: a * exp(-b * x) + c * exp(-d * x), linspace(0, 2e3, 40), [3e4, 1e-2, 5e3, 8e-4]),
    "peak on a decay": (lambda x, a, b, c, d, e: a * exp(-b * x) + peak(x, c, d, e), linspace(1, 250, 80), [99, 0.0105, 100, 67, 40]),
    "michaelis-menten": (lambda s, v, k: v * s / (k + s), logspace(-6, -3, 12), [4e3, 3e-5]),
    "substrate inhibition": (lambda s, v, k, i: v * s / (k + s + s * s / i), logspace(-5, -1, 20), [2e-3, 1e-4, 8e-3]),
    "hill": (lambda c, low, top, half, n: low + top / (1 + (half / c) ** n), logspace(-7, -3, 20), [2e3, 8e4, 6e-6, 1.4]),
    "arrhenius": (lambda t, a, e: a * exp(-e / (8.314 * t)), linspace(300, 600, 15), [1e6, 3.5e4]),
    "antoine": (lambda t, a, b, c: a - b / (c + t), linspace(0, 200, 20), [8.07, 1730, 233]),
    "diode": (lambda i, s, n, r: n * 0.0259 * log(i / s + 1) + r * i, logspace(-6, 0, 25), [2e-6, 1.8, 0.4]),
    "oral dose": (lambda t, a, k, v: 5e5 * a / (v * (a - k)) * (exp(-k * t) - exp(-a * t)), logspace(2.5, 5, 15), [4e-4, 2.5e-5, 3.5e4]),
    "gompertz": (lambda t, a, b, c: a * exp(-b * exp(-c * t)), linspace(0, 60, 20), [1e6, 6, 0.09]),
    "stretched decay": (lambda t, a, tau, b: a * exp(-((t / tau) ** b)), logspace(-7, -3, 25), [3e3, 2e-5, 0.6]),
    "carreau": (lambda g, high, low, t, n: log(low + high * (1 + (t * g) ** 2) ** -n), logspace(-2, 6, 25), [2e3, 0.3, 4, 0.35]),
    "voce": (lambda e, y, q, b, h: y + q * (1 - exp(-b * e)) + h * e, linspace(0, 0.3, 30), [2.5e5, 1.5e5, 25, 4e5]),
    "resonance": (lambda w, a, w0, z: a / np.hypot(1 - (w / w0) ** 2, 2 * z * w / w0), logspace(3, 5, 40), [3e-6, 1.2e4, 0.2]),
    "impedance": (lambda w, r, p, c, k: log(abs(r + p / (1 + 1j * w * p * c) + k / np.sqrt(1j * w))), logspace(-2, 6, 30), [30, 4e3, 2e-6, 900]),
    "van genuchten": (lambda h, r, s, a, n: r + s / (1 + (a * h) ** n) ** (1 - 1 / n), logspace(2, 6, 25), [0.06, 0.35, 2e-4, 2.2]),
    "sir": (ode(lambda y, b, g: (-b * y[0] * y[1], b * y[0] * y[1] - g * y[1]), [1e5, 1e3], [1]), linspace(0, 60, 21), [4e-6, 0.12]),
    "reaction chain": (ode(lambda y, a, b, c: (c * y[1] - a * y[0], a * y[0] - (b + c) * y[1]), [1, 0], [0, 1]), linspace(0, 2e4, 15), [4e-4, 1e-4, 2e-4]),
    "monod": (ode(lambda y, m, k, v: (m * y[1] / (k + y[1]) * y[0], -m * y[1] / (k + y[1]) * y[0] / v), [1e3, 0.02], [0]), linspace(0, 9e4, 20), [1e-4, 6e-3, 1e6]),
    "radiative cooling": (ode(lambda y, h, e: -h * (y - 290) - e * 1e-6 * (y**4 - 290**4), [1200.0], [0]), linspace(0, 3e3, 20), [6e-4, 2e-6]),
    "two compartments": (ode(lambda y, v, k, a, b: (b * y[1] - a * y[0] - v * y[0] / (k + y[0]), a * y[0] - b * y[1]), [1e4, 0], [0, 1]), linspace(0, 600, 16), [70, 3e3, 0.02, 8e-3]),
}
# fmt: on


@dataclass
class Calibration:
    """A sum of squares, a start, and the value that counts as solving it."""

    name: str
    residuals: object
    start: np.ndarray
    target: float = 0.0

    def __call__(self, parameters):
        with np.errstate(all="ignore"):
            return float(np.sum(self.residuals(parameters) ** 2))


def calibration(name, seed, models=MODELS):
    """Start each parameter 1.5 to 10 times too large or too small.

    Solved means within 0.1% of the least sum of squares that Levenberg-Marquardt finds when it is
    given the residuals and starts at the true parameters.
    """
    model, x, truth = models[name]
    truth = np.array(truth, float)
    rng = np.random.default_rng([seed, *name.encode()])
    clean = model(x, *truth)
    data = clean * (1 + 0.01 * rng.standard_normal(clean.shape))
    error = 10 ** (rng.uniform(0.18, 1, len(truth)) * rng.choice([-1, 1], len(truth)))
    problem = Calibration(name, lambda p: model(x, *p) - data, truth * error)
    with np.errstate(all="ignore"):
        fit = least_squares(
            lambda u: problem.residuals(u * truth), truth**0, method="lm", ftol=1e-13
        )
    problem.target = 1.001 * problem(fit.x * truth)
    return problem
