"""Problems with known answers: families of functions, crossed with what users do to them."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, rosen

TIMES = np.linspace(0, 4, 25)


@dataclass
class Family:
    """A function of `z`, with its least value. Variables and values are of order one."""

    cost: Callable
    start: list
    least: float = 0.0
    # Kept at or below zero.
    constraint: Callable | None = None


def _fit(model, truth):
    return lambda z: np.sum((model(*z) - model(*truth)) ** 2)


def _turned(d):
    return np.linalg.qr(np.random.default_rng(d).normal(size=(d, d)))[0]


TURN = {d: _turned(d) for d in range(2, 9)}

TUNED = {
    "bowl": Family(lambda z: np.sum((z - [3, 2, -1]) ** 2), [1, 1, 1]),
    "Rosenbrock 2": Family(rosen, [-1.2, 1]),
    "Rosenbrock 5": Family(rosen, [0.2] * 5),
    "ellipsoid": Family(lambda z: ((z - 1) @ TURN[6]) ** 2 @ np.geomspace(0.1, 100, 6), [-1] * 6),
    "kinks": Family(lambda z: np.abs((z - 0.7) @ TURN[3]).sum(), [2, -1, 1.5]),
    "decay fit": Family(
        _fit(lambda a, b, c: a * np.exp(-b * TIMES) + c, [2, 1.3, 0.5]), [1, 0.5, 1]
    ),
    "Powell": Family(
        lambda z: (
            (z[0] + 10 * z[1]) ** 2
            + 5 * (z[2] - z[3]) ** 2
            + (z[1] - 2 * z[2]) ** 4
            + 10 * (z[0] - z[3]) ** 4
        ),
        [3, -1, 0.5, 1],
    ),
    "disk": Family(lambda z: z[0] + z[1], [0.3, 0.2], -2, lambda z: z @ z - 2),
    "half-space": Family(
        lambda z: np.sum((z - 1) ** 2), [-1, -0.5, -1, 0.3], 1, lambda z: z.sum() - 2
    ),
    "one variable": Family(lambda z: np.exp(z[0]) - 3 * z[0], [-1], 3 - 3 * np.log(3)),
    "Beale": Family(
        lambda z: np.sum(([1.5, 2.25, 2.625] - z[0] * (1 - z[1] ** np.arange(1, 4))) ** 2), [1, 0.8]
    ),
    "Wood": Family(
        lambda z: (
            rosen(z[:2])
            + 90 * (z[3] - z[2] ** 2) ** 2
            + (1 - z[2]) ** 2
            + 10 * (z[1] + z[3] - 2) ** 2
            + 0.1 * (z[1] - z[3]) ** 2
        ),
        [0.5, -1, 2, 0.4],
    ),
    "soft maximum": Family(
        lambda z: np.logaddexp.reduce(np.append(u := 2 * (z + 0.8) @ TURN[7], -u)),
        [1.3, 0.4, -2, 0.6, 1, -0.3, 0.9],
        np.log(14),
    ),
    "largest miss": Family(lambda z: np.abs((z - 1.2) @ TURN[4]).max(), [-0.5, 0.3, 2.5, -1]),
    "growth fit": Family(
        _fit(lambda a, b, c: a / (1 + np.exp(-b * (TIMES - c))), [3, 2, 1.5]), [1.5, 1, 2.5]
    ),
    "ball": Family(
        lambda z: np.sum((z - [2, 2, 1]) ** 2), [0.2, -0.3, 0.4], 4, lambda z: z @ z - 1
    ),
}
HELD_OUT = {
    "Dixon and Price": Family(
        lambda z: (z[0] - 1) ** 2 + np.arange(2, 5) @ (2 * z[1:] ** 2 - z[:-1]) ** 2, [2, 1.5, 1, 2]
    ),
    "Zakharov": Family(
        lambda z: (u := z - 0.6) @ u + (s := np.arange(1, 6) @ u / 2) ** 2 + s**4,
        [1, -1, 2, 0.3, -2],
    ),
    "springs": Family(
        lambda z: np.sum(np.diff(np.concatenate([[0], z, [3]])) ** 2), [1, -1] * 4, 1
    ),
    "robust line": Family(
        lambda z: np.sum(np.hypot(z[0] + z[1] * TIMES - (1.5 - 0.7 * TIMES), 0.1) - 0.1), [-1, 1]
    ),
    "cubic valley": Family(lambda z: 20 * (z[1] - z[0] ** 3) ** 2 + (z[0] - 1.2) ** 2, [-1, 0.5]),
    "cone": Family(
        lambda z: np.linalg.norm((z + 1.1) @ TURN[5] * [1, 2, 3, 5, 8]), [1, 2, -2, 1, 3]
    ),
    "saturation fit": Family(_fit(lambda a, b: a * np.tanh(b * TIMES), [2.5, 0.8]), [1, 2]),
    "ellipse": Family(
        lambda z: -z @ [1, 2, 3], [0.1, 0.4, -0.2], -np.sqrt(3), lambda z: z**2 @ [1, 4, 9] - 1
    ),
}


class Problem:
    """What the user passes to `minimize`. Here `x = shift + unit * z`."""

    def __init__(self, family, seed):
        self.family, self.rng = family, np.random.default_rng(seed)
        self.start = np.array(family.start, float)
        self.size = len(self.start)
        self.shift, self.unit, self.bounds = 0.0, 1.0, None
        # What is done to a true value, and how large the errors are that this leaves.
        self.spoil, self.error = lambda value, z: value, 0.0
        self.cast = np.float64

    def arguments(self):
        constraint = self.family.constraint
        return {
            "f": lambda x: self.spoil(self._true(self._z(self.cast(x))), self._z(x)),
            "x0": self.shift + self.unit * self.start,
            "bounds": self.bounds and [self.bounds] * self.size,
            "constraints": [lambda x: constraint(self._z(x))] if constraint else [],
        }

    def _z(self, x):
        return (np.asarray(x, float) - self.shift) / self.unit

    def _true(self, z):
        with np.errstate(all="ignore"):
            return float(self.family.cost(z))

    @property
    def tolerance(self):
        return 1e-4 + 5 * self.error

    def is_solved(self, x):
        z, constraint = self._z(x), self.family.constraint
        feasible = constraint is None or constraint(z) <= 0
        return feasible and self._true(z) - self.family.least <= self.tolerance

    def is_local_optimum(self, x):
        """Say whether SciPy, given the clean function, can gain nothing close by."""
        z, constraint = self._z(x), self.family.constraint
        if constraint and constraint(z) > 0:
            return False
        limits = [{"type": "ineq", "fun": lambda z: -constraint(z)}] if constraint else []
        near = np.column_stack([z - 0.3, z + 0.3])
        found = minimize(self._true, z, method="COBYQA", bounds=near, constraints=limits)
        return self._true(z) - found.fun <= self.tolerance


def _set(**changes):
    def change(problem):
        for name, value in changes.items():
            setattr(problem, name, value(problem) if name in ("start", "unit") else value)

    return change


def _capped(problem):
    """Only a hundredth of the box is below the cap, and the start is not."""
    problem.bounds = (-4, 4)
    sample = problem.rng.uniform(-4, 4, (4000, problem.size))
    constraint = problem.family.constraint or (lambda z: 0)
    values = [problem._true(z) for z in sample if constraint(z) <= 0]
    cap = min(np.nanquantile(values, min(40 / len(values), 0.5)), problem._true(problem.start))
    problem.spoil = lambda value, z: min(value, cap)


def _noise(draw, error):
    def change(problem):
        problem.spoil, problem.error = lambda value, z: value + draw(problem.rng), error

    return change


def _solver_error(value, z):
    return value + 1e-5 * (zlib.crc32(z.tobytes()) / 2**31 - 1)


def _zero(problem):
    return np.zeros(problem.size)


def _one_near_zero(size):
    return lambda problem: np.append(size, problem.start[1:])


TREATMENTS = {
    "as it is": _set(),
    "units of 1e-9, from 0": _set(unit=lambda p: 1e-9, start=_zero),
    "units of 1e9, from 0": _set(unit=lambda p: 1e9, start=_zero),
    "mixed units, from 0": _set(unit=lambda p: 10 ** p.rng.uniform(-9, 9, p.size), start=_zero),
    "shifted by 1.7e9": _set(shift=1.7e9),
    "bounds of 1e10": _set(bounds=(-1e10, 1e10)),
    "bounds of 1e20": _set(bounds=(-1e20, 1e20)),
    "a start of 6e-17": _set(start=_one_near_zero(6e-17)),
    "a start of 1e-9": _set(start=_one_near_zero(1e-9)),
    "values of 1e-15": _set(spoil=lambda value, z: 1e-15 * value),
    "values near 1e7": _set(spoil=lambda value, z: 1e7 + value),
    "3 decimals": _set(spoil=lambda value, z: round(value, 3), error=1e-3),
    "float32": _set(cast=np.float32, spoil=lambda value, z: float(np.float32(value))),
    "solver error of 1e-5": _set(spoil=_solver_error, error=1e-5),
    "a plateau": _capped,
    "noise of 1e-6": _noise(lambda rng: 1e-6 * rng.normal(), 1e-6),
    "skewed noise": _noise(lambda rng: 0.01 * (rng.lognormal() - np.exp(0.5)), 0.02),
    "rare noise": _noise(lambda rng: 10 * (rng.random() < 0.05), 0.02),
}


def problem(family, treatment, seed):
    made = Problem((TUNED | HELD_OUT)[family], seed)
    TREATMENTS[treatment](made)
    return made
