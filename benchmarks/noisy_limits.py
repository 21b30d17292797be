"""Problems whose constraints are noisy, with exact means to judge the answers by."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import norm, poisson

import gradless as gl


class Limited(NamedTuple):
    arguments: dict
    cost: Callable
    is_feasible: Callable
    least: float


def _bowl(x):
    return np.sum((x - 1) ** 2)


def _plane(d, noise, budget, edge=1.0, cost_noise=0):
    """The sum of the variables is limited to `edge`, and `noise(excess over 1, rng)` is seen."""
    arguments = {
        "f": lambda x, rng: _bowl(x) + cost_noise * rng.normal(),
        "constraints": lambda x, rng: noise(x.sum() - 1, rng),
    }
    arguments |= {"bounds": [(-3, 3)] * d, "budget": budget}
    return Limited(arguments, _bowl, lambda x: x.sum() <= edge, (d - edge) ** 2 / d)


def _beam():
    def mass(x):
        return x[0] * x[1]

    def simulate(x, rng):
        load = rng.lognormal(-0.02, 0.2)
        return {"mass": mass(x), "stress": 600 * load / (x[0] * x[1] ** 2), "ratio": x[1] / x[0]}

    arguments = {"f": simulate, "objective": "mass", "bounds": [(0.2, 5)] * 2, "budget": 800}
    arguments["constraints"] = {"stress": (None, 75), "ratio": (None, 2)}
    return Limited(
        arguments, mass, lambda x: x[0] * x[1] ** 2 >= 8 and x[1] <= 2 * x[0], 2 * 2 ** (2 / 3)
    )


def _spares():
    """The cheapest stock of three parts that covers a year's failures nine times in ten."""
    prices, rates = np.array([1, 3, 7]), np.array([12, 6, 3])

    def stock(p):
        return np.array(list(p.values()))

    def simulate(p, rng):
        return {"cost": prices @ stock(p), "covered": float((rng.poisson(rates) <= stock(p)).all())}

    grid = np.indices((31, 31, 31)).reshape(3, -1).T
    arguments = {"f": simulate, "objective": "cost", "constraints": {"covered": (0.9, None)}}
    arguments |= {"space": dict.fromkeys("abc", gl.Integer(0, 30)), "budget": 2000}
    return Limited(
        arguments,
        lambda p: prices @ stock(p),
        lambda p: poisson.cdf(stock(p), rates).prod() >= 0.9,
        int((grid @ prices)[poisson.cdf(grid, rates).prod(axis=1) >= 0.9].min()),
    )


def _two_balls():
    def levels(x):
        return np.array([x @ x - 4, np.sum((x - [0, 2, 0, 0]) ** 2) - 4])

    arguments = {"f": lambda x: x[0], "bounds": [(-4, 4)] * 4, "budget": 2000}
    arguments["constraints"] = lambda x, rng: levels(x) + 0.5 * rng.normal(size=2)
    return Limited(arguments, lambda x: x[0], lambda x: levels(x).max() <= 0, -np.sqrt(3))


def _machine():
    """Choose a machine and its speed, for a mean wait of at most 1."""
    price, power = {"old": 1, "new": 3, "best": 9}, {"old": 1, "new": 2.5, "best": 4}

    def cost(p):
        return price[p["machine"]] + p["speed"] ** 2

    def wait(p):
        return 4 / (power[p["machine"]] * p["speed"])

    def simulate(p, rng):
        return {"cost": cost(p), "wait": rng.gamma(4, wait(p) / 4)}

    space = {"machine": gl.Choice(list(price)), "speed": gl.Real(0.5, 5)}
    arguments = {"f": simulate, "objective": "cost", "constraints": {"wait": (None, 1)}}
    return Limited(arguments | {"space": space, "budget": 1500}, cost, lambda p: wait(p) <= 1, 5.56)


def _event(excess, rng):
    return float(excess + 0.1 * rng.normal() > 0) - 0.01


# The first three were used for tuning.
LIMITED = {
    "a plane, deviation 0.1": _plane(2, lambda g, rng: g + 0.1 * rng.normal(), 500),
    "a plane, deviation 1": _plane(2, lambda g, rng: g + rng.normal(), 2000),
    "a rate of 1%": _plane(2, _event, 2000, edge=1 + 0.1 * norm.ppf(0.01)),
    "8 variables, skewed, noisy cost": _plane(
        8, lambda g, rng: g + rng.exponential() - 1, 3000, cost_noise=1
    ),
    "a beam, with one exact limit": _beam(),
    "two curved limits": _two_balls(),
    "spare parts: integers, 0/1": _spares(),
    "a choice and a speed": _machine(),
}
