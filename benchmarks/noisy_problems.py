"""Shifted, rotated problems with noise, and the peers that are run on them."""

import itertools
from dataclasses import dataclass

import cma
import cmaes
import numpy as np
from scipy.stats import ortho_group

import gradless as gl

# Each takes rows, and is 0 at the origin.
SHAPES = {
    "smooth": lambda z: (
        z * z + 2 * np.log(np.cosh(z + 0.5) / np.cosh(0.5)) - 2 * np.tanh(0.5) * z
    ).sum(1),
    "ill-conditioned": lambda z: (z * z) @ np.geomspace(0.1, 100, z.shape[1]),
    "curved valley": lambda z: (
        100 * (z[:, 1:] / 2 + 1 - (z[:, :-1] / 2 + 1) ** 2) ** 2 + z[:, :-1] ** 2 / 4
    ).sum(1),
    "kinked": lambda z: np.maximum(2 * z, -z).sum(1),
}
SIZES = [
    (2, 500),
    (2, 4000),
    (6, 1000),
    (6, 4000),
    (10, 2000),
    (10, 20000),
    (20, 4000),
    (20, 20000),
]
NOISES = ["additive", "multiplicative"]
# Under multiplicative noise the regret falls without limit, so smaller values count as this.
LEAST_REGRET = 1e-10


@dataclass
class NoisyProblem:
    shape: str
    noise: str
    dimension: int
    budget: int
    seed: int

    def __post_init__(self):
        self.rng = np.random.default_rng([self.seed, self.dimension])
        self.optimum = self.rng.uniform(-3, 3, self.dimension)
        self.rotation = ortho_group.rvs(self.dimension, random_state=self.rng)

    def true(self, x):
        return SHAPES[self.shape]((np.atleast_2d(x) - self.optimum) @ self.rotation)

    def __call__(self, x):
        value = self.true(x)
        error = self.rng.standard_normal(len(value))
        return value + error if self.noise == "additive" else value * (1 + 0.3 * error)

    def regret(self, solver):
        return max(self.true(solver(self))[0], LEAST_REGRET)


def cases():
    return [(s, n, *size) for s, n, size in itertools.product(SHAPES, NOISES, SIZES)]


def auto(p):
    bounds = [(-5, 5)] * p.dimension
    return gl.minimize(p, bounds=bounds, budget=p.budget, batch=True, seed=p.seed).x


def _pycma(p, handler=False, **options):
    options |= {"bounds": [-5, 5], "seed": p.seed + 1, "verbose": -9, "tolfun": 0, "tolfunhist": 0}
    search = cma.CMAEvolutionStrategy(np.zeros(p.dimension), 2.5, options)
    noise, spent = cma.NoiseHandler(p.dimension, maxevals=[1, 1, 30], aggregate=np.mean), 0

    def one(x):
        nonlocal spent
        spent += 1
        return p(x)[0]

    while spent < p.budget and search.sigma * search.D.max() > 1e-13:
        if handler:
            x, values = search.ask_and_eval(one, evaluations=noise.evaluations, aggregation=np.mean)
            search.tell(x, values)
            search.sigma *= noise(x, values, one, search.ask)
        else:
            search.tell(x := search.ask(), p(np.array(x)).tolist())
            spent += len(x)
    return search.result.xfavorite


def lr_adapt(p):
    bounds = np.array([(-5.0, 5.0)] * p.dimension)
    search = cmaes.CMA(np.zeros(p.dimension), 2.5, bounds=bounds, seed=p.seed, lr_adapt=True)
    for _ in range(p.budget // search.population_size):
        x = np.array([search.ask() for _ in range(search.population_size)])
        search.tell(list(zip(x, p(x), strict=True)))
        if p.true(search.mean)[0] < LEAST_REGRET / 1e4:  # Only to save the benchmark's time.
            break
    return search.mean


PEERS = {
    "pycma": _pycma,
    "pycma, noise handler": lambda p: _pycma(p, handler=True),
    "pycma, population 100": lambda p: _pycma(p, popsize=100),
    "cmaes, lr_adapt": lr_adapt,
}
