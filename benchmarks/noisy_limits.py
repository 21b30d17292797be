"""Problems whose constraints are noisy, with exact means to judge the answers by."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import LinearConstraint, NonlinearConstraint, minimize, rosen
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


def _portfolio():
    """The best mean return from shares that add up to 1, with a variance of at most 0.01."""
    means, deviations = np.array([0.02, 0.06, 0.1, 0.14]), np.array([0.02, 0.1, 0.2, 0.35])

    def simulate(x, rng):
        luck = x @ (deviations * rng.normal(size=4))
        return {"cost": -x @ means, "risk": luck**2}

    def risk(x):
        return np.sum((x * deviations) ** 2)

    whole = LinearConstraint(np.ones(4), 1, 1)
    arguments = {"f": simulate, "objective": "cost", "bounds": [(0, 1)] * 4, "budget": 3000}
    arguments["constraints"] = [whole, {"risk": (None, 0.01)}]
    limits = [whole, NonlinearConstraint(risk, 0, 0.01)]
    least = minimize(lambda x: -x @ means, [0.25] * 4, bounds=[(0, 1)] * 4, constraints=limits).fun
    return Limited(arguments, lambda x: -x @ means, lambda x: risk(x) <= 0.01, least)


def _base_stock():
    """The least stock for which the mean shortage is at most 1, if demand is Poisson(80)."""
    demands = np.arange(300)

    def shortage(stock):
        return np.maximum(demands - stock, 0) @ poisson.pmf(demands, 80)

    def simulate(p, rng):
        return {"stock": p["stock"], "short": max(rng.poisson(80) - p["stock"], 0)}

    arguments = {"f": simulate, "objective": "stock", "constraints": {"short": (None, 1)}}
    arguments |= {"space": {"stock": gl.Integer(0, 200)}, "budget": 1000}
    least = next(stock for stock in demands.tolist() if shortage(stock) <= 1)
    return Limited(arguments, lambda p: p["stock"], lambda p: shortage(p["stock"]) <= 1, least)


def _strength():
    """Two parts in series, each of which holds if its lognormal load is below its size."""

    def chance(x):
        return 1 - norm.cdf(np.log(x / [3, 20]) / 0.3).prod()

    def fails(x, rng):
        return float(([3, 20] * rng.lognormal(0, 0.3, 2) > x).any()) - 0.05

    bounds, prices = [(1, 30), (1, 100)], np.array([4, 1])
    arguments = {"f": lambda x: prices @ x, "constraints": fails, "bounds": bounds, "budget": 2000}
    limit = NonlinearConstraint(lambda x: np.log(chance(x)), -np.inf, np.log(0.05))
    least = minimize(lambda x: prices @ x, [6, 40], bounds=bounds, constraints=limit).fun
    return Limited(arguments, lambda x: prices @ x, lambda x: chance(x) <= 0.05, least)


def _valley():
    arguments = {
        "f": lambda x, rng: rosen(x) + 0.1 * rng.normal(),
        "x0": [-0.5, 0.2],
        "budget": 2000,
    }
    arguments["constraints"] = lambda x, rng: x @ x - 1 + 0.05 * rng.standard_t(4)
    return Limited(arguments, rosen, lambda x: x @ x <= 1, 0.0457)


def _event(excess, rng):
    return float(excess + 0.1 * rng.normal() > 0) - 0.01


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
    "a mean shortage, mostly zero": _base_stock(),
    "a portfolio, with a linear equality": _portfolio(),
    "two parts, failing at a rate of 5%": _strength(),
    "Rosenbrock in a disk, heavy tails": _valley(),
}
