"""Problems for timing runs on many workers. Each instance has a shift or data of its own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares, minimize


class Job(NamedTuple):
    """`f` is what a solver calls. The goal is a point whose `exact` cost is at most `target`."""

    f: Callable
    exact: Callable
    bounds: list
    x0: np.ndarray
    target: float
    is_fit: bool = False
    is_noisy: bool = False
    constraints: tuple = ()


def rotation(rng, size):
    return np.linalg.qr(rng.standard_normal((size, size)))[0]


def shifted(cost, size, target, rng, reach=5.0, rotated=True, noise=0.0):
    centre = rng.uniform(-0.4 * reach, 0.4 * reach, size)
    axes = rotation(rng, size) if rotated else np.eye(size)

    def exact(x):
        return float(cost(axes @ (x - centre)))

    def noisy(x):
        return exact(x) + noise * rng.standard_normal()

    start = rng.uniform(-0.8 * reach, 0.8 * reach, size)
    bounds = [(-reach, reach)] * size
    return Job(noisy if noise else exact, exact, bounds, start, target, is_noisy=noise > 0)


def fitted(model, truth, low, high, rng, times, spread=0.5):
    data = model(truth, times) + 0.01 * rng.standard_normal(len(times))

    def residuals(p):
        return model(p, times) - data

    def exact(p):
        return float(np.sum(residuals(p) ** 2))

    start = np.clip(truth * np.exp(rng.uniform(-spread, spread, len(truth))), low, high)
    least = 2 * least_squares(residuals, truth, bounds=(low, high), ftol=1e-12).cost
    return Job(residuals, exact, [(low, high)] * len(truth), start, 1.001 * least, is_fit=True)


def rosenbrock(z):
    z = z + 1
    return np.sum(100 * (z[1:] - z[:-1] ** 2) ** 2 + (1 - z[:-1]) ** 2)


def graded(size, decades):
    return np.logspace(0, decades, size)


def bowl(z, decades):
    """Not a quadratic, which a model would solve at once."""
    return graded(len(z), decades) @ np.log(np.cosh(z / 2)) * 8


def ackley(z):
    waves = np.exp(np.mean(np.cos(2 * np.pi * z)))
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(z**2))) - waves


def zakharov(z):
    lean = np.arange(1, len(z) + 1) @ z / 2
    return z @ z + lean**2 + lean**4


def levy(z):
    w = 1 + z / 4
    inner = (w[:-1] - 1) ** 2 @ (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)
    last = (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
    return np.sin(np.pi * w[0]) ** 2 + inner + last


def worst_plane(rng):
    """The largest of 24 linear errors."""
    planes = rng.standard_normal((24, 7))
    return shifted(lambda z: np.abs(planes @ z).max(), 7, 1e-2, rng)


def doses(p, t):
    """Two Hill curves on a baseline."""
    return p[0] + p[1] / (1 + (p[2] / t) ** p[3]) + p[4] / (1 + (p[5] / t) ** p[6])


def decays(p, t):
    return p[0] * np.exp(-p[1] * t) + p[2] * np.exp(-p[3] * t) + p[4]


def peaks(p, t):
    heights, places, widths = p.reshape(3, -1, 1)
    return np.sum(heights / (1 + ((t - places) / widths) ** 2), axis=0)


def ringing(p, t):
    wave = p[0] * np.exp(-p[1] * t) * np.cos(p[2] * t + p[3])
    return wave + p[4] * t / (p[5] + t)


def in_a_ball(rng):
    """The least of a smooth bowl within a ball that leaves its bottom out."""
    job = shifted(lambda z: bowl(z, 1), 8, 0, rng)

    def outside(x):
        return np.sum((x - job.x0) ** 2) - 9

    limit = {"type": "ineq", "fun": lambda x: -outside(x)}
    least = minimize(job.f, job.x0, constraints=limit, method="SLSQP", tol=1e-12).fun

    def exact(x):
        return job.f(x) if outside(x) <= 0 else np.inf

    return job._replace(exact=exact, target=least + 1e-3, constraints=(outside,))


# The least of log(exp(4z) + exp(-z)).
_LEAST_STOCK_COST = np.log(4**-0.8 + 4**0.2)

TUNED = {
    "Rosenbrock, 6": lambda rng: shifted(rosenbrock, 6, 1e-3, rng, 2.5, rotated=False),
    "narrow bowl, 12": lambda rng: shifted(lambda z: bowl(z, 4), 12, 1e-4, rng),
    "sum of kinks, 8": lambda rng: shifted(lambda z: graded(8, 1) @ np.abs(z), 8, 1e-2, rng),
    "Rastrigin, 5": lambda rng: shifted(
        lambda z: np.sum(z**2 + 10 - 10 * np.cos(2 * np.pi * z)), 5, 2.5, rng
    ),
    "Ackley, 8": lambda rng: shifted(ackley, 8, 0.05, rng, reach=20),
    "two decays, 5": lambda rng: fitted(
        decays, np.array([3, 4, 2, 0.6, 0.5]), 0.01, 20, rng, np.linspace(0, 6, 60), 1.5
    ),
    "three peaks, 9": lambda rng: fitted(
        peaks, np.array([2, 3, 1.5, 1, 3, 6, 0.7, 1, 1.4]), 0.05, 15, rng, np.linspace(0, 10, 120)
    ),
    "noisy bowl, 6": lambda rng: shifted(lambda z: bowl(z, 1), 6, 0.1, rng, noise=3),
    "bowl in a ball, 8": in_a_ball,
}
# These were written after the constants had been chosen.
HELD_OUT = {
    "Zakharov, 10": lambda rng: shifted(zakharov, 10, 1e-4, rng),
    "worst plane, 7": worst_plane,
    "Levy, 6": lambda rng: shifted(levy, 6, 1e-2, rng, reach=10, rotated=False),
    "ringing, 6": lambda rng: fitted(
        ringing, np.array([2, 0.4, 3, 0.7, 1.5, 2]), 0.01, 10, rng, np.linspace(0, 8, 100)
    ),
    "two doses, 7": lambda rng: fitted(
        doses, np.array([0.3, 2, 0.5, 2, 1.5, 8, 3]), 0.02, 30, rng, np.logspace(-1.5, 2, 50), 1
    ),
    "noisy stock levels, 5": lambda rng: shifted(
        lambda z: np.sum(np.logaddexp(4 * z, -z)) - 5 * _LEAST_STOCK_COST,
        5,
        0.1,
        rng,
        rotated=False,
        noise=1,
    ),
}
