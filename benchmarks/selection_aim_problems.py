"""Selection problems with limits or a quantile, whose right answers are known.

A model turns uniform numbers into outputs, so designs that share a stream share their luck. The
truth is a closed form, or a sum over every value of a tabulated input.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import ndtri
from selection_problems import tabulated

POINTS = 2**16
GRID = (np.arange(POINTS) + 0.5) / POINTS


@dataclass
class Problem:
    """`run(designs, uniforms)` gives a row of values for each: the objective, then the limited."""

    name: str
    size: int
    run: Callable
    right: set  # the designs that may be chosen, or {None}
    options: dict
    draws: int = 2


def limited(name, means, run, low=None, high=None, draws=2, **options):
    """`means` has a row for each design, laid out as the values are."""
    means = np.asarray(means, float)
    ends = [np.full(means.shape[1] - 1, end) if end is not None else None for end in (low, high)]
    feasible = (means[:, 1:] >= (-np.inf if low is None else low)).all(axis=1)
    feasible &= (means[:, 1:] <= (np.inf if high is None else high)).all(axis=1)
    costs = np.where(feasible, -means[:, 0] if options.get("maximize") else means[:, 0], np.inf)
    last = np.sort(costs)[options.get("top", 1) - 1] + options.get("indifference", 0)
    right = set(np.flatnonzero(feasible & (costs <= last)).tolist()) or {None}
    options |= {"objective": "cost", "constraints": {"level": ends}}
    return Problem(name, len(means), run, right, options, draws)


def one_input(name, designs, law, outputs, **options):
    """`outputs(design, input)` gives the objective and the limited outputs."""
    designs, (values, draw) = np.asarray(designs, float), tabulated(law.ppf, POINTS)

    def rows(design, drawn):
        return np.column_stack(np.broadcast_arrays(*outputs(design, drawn))).astype(float)

    means = [rows(design, values).mean(axis=0) for design in designs]
    return limited(name, means, lambda i, u: rows(designs[i], draw(u[:, 0])), **options)


def normal_outputs(name, means, deviations, **options):
    """Every design and output has noise of its own."""
    means = np.asarray(means, float)
    turns = np.random.default_rng(0).random(means.shape)

    def run(i, u):
        return means[i] + deviations * ndtri(np.clip((u + turns[i]) % 1, 1e-12, 1))

    return limited(name, means, run, draws=means.shape[1], **options)


def limited_for_tuning():
    i = np.arange(20.0)
    hours = 0.2 + 0.05 * (9.4 - i[:, None]) / 3 - 0.03 * np.abs(np.linspace(-1, 1, 12))
    return [
        normal_outputs("20 in a row", np.c_[i, 10.5 - i], [4, 5], high=0),
        normal_outputs("100 in a row", np.c_[:100, 40.5 - np.arange(100)], [6, 6], high=0),
        normal_outputs("19 just infeasible", np.c_[i, np.where(i < 19, 1, -1)], [0, 4], high=0),
        normal_outputs("one cost, one feasible", np.c_[0 * i, np.sign(i - 0.5)], [0, 5], high=0),
        normal_outputs("none feasible", np.c_[i, 0.3 + (i - 9) ** 2 / 8], [1, 3], high=0),
        normal_outputs("twelve hours", np.c_[i, hours], [0] + [0.08] * 12, high=0.2),
        normal_outputs("a band", np.c_[i, i], [3, 5], low=6.5, high=9.5),
        normal_outputs("the best three", np.c_[i, 7.5 - i], [4, 4], high=0, top=3),
        normal_outputs(
            "one on the limit, indifference", np.c_[i, 9.99 - i], [0, 8], high=0, indifference=1
        ),
        one_input(
            "0/1, all but on the limit",
            range(20, 50),
            stats.poisson(25),
            lambda stock, demand: (np.maximum(stock - demand, 0), demand > stock),
            high=0.05,
        ),
        one_input(
            "0/1, a flood at most 0.5%",
            range(1, 21),
            stats.gumbel_r(),
            lambda height, water: (height, water > height),
            high=0.005,
        ),
        one_input(
            "mean shortage, lognormal",
            2 * 1.3**i,
            stats.lognorm(1, scale=5),
            lambda stock, demand: (stock, np.maximum(demand - stock, 0)),
            high=1.35,
        ),
        one_input(
            "a rare loss in the cheap ones",
            i,
            stats.uniform(),
            lambda design, u: (design, 1 + 100 * (u < 0.05) * (design < 10)),
            high=3,
        ),
    ]


def limited_held_out():
    rng, i = np.random.default_rng(5), np.arange(24.0)
    scattered = rng.normal(size=(60, 4)) - [0, 0.5, 0.5, 0.5]
    scattered[:, 1:] += 0.12 * np.sign(scattered[:, 1:])
    return [
        normal_outputs("60 scattered, three limits", scattered, [1, 1, 2, 0.5], high=0),
        one_input(
            "overbooking, bumped at most 0.3",
            range(100, 124),
            stats.norm(0.9, 0.03),
            lambda sold, share: (np.minimum(sold * share, 100), np.maximum(sold * share - 100, 0)),
            high=0.3,
            maximize=True,
        ),
        one_input(
            "a fill rate of 95%",
            range(30, 150, 5),
            stats.gamma(4, scale=10),
            lambda order, demand: (order, np.minimum(order / demand, 1)),
            low=0.955,
        ),
        one_input(
            "Pareto claims kept",
            1.5**i,
            stats.pareto(2.5),
            lambda limit, claim: (limit**-0.2 + 0.02 * claim, np.minimum(claim, limit)),
            high=1.51,
        ),
        one_input(
            "revenue with a jackpot",
            i,
            stats.uniform(),
            lambda plan, u: (plan, 5 + plan / 4 + 150 * (u < 0.06) * (plan == 3)),
            low=9.1,
        ),
        one_input(
            "overhaul, failures and downtime",
            np.linspace(0.1, 1.25, 24),
            stats.weibull_min(3),
            lambda age, life: (1 / age, life < age, 0.1 * np.maximum(age - life, 0)),
            high=0.1,
        ),
        one_input(
            "spares, counts short",
            i,
            stats.nbinom(2, 0.35),
            lambda spares, used: (spares + 0.2 * used, np.maximum(used - spares, 0)),
            high=0.3,
        ),
        one_input(
            "a deadline that none can meet",
            i,
            stats.lognorm(0.5),
            lambda crew, work: (crew, work * (1 + 8 / (1 + crew))),
            high=1.45,
        ),
    ]


def by_quantile(name, designs, law, cost, quantile, **options):
    designs, (values, draw) = np.asarray(designs, float), tabulated(law.ppf, POINTS)
    truth = np.array(
        [np.quantile(cost(d, values), quantile, method="inverted_cdf") for d in designs]
    )
    costs = -truth if options.get("maximize") else truth
    last = np.sort(costs)[options.get("top", 1) - 1] + options.get("indifference", 0)
    problem = Problem(
        name,
        len(designs),
        lambda i, u: cost(designs[i], draw(u[:, 0])),
        set(np.flatnonzero(costs <= last).tolist()),
        options | {"quantile": quantile},
        1,
    )
    problem.truth = truth
    return problem


def quantiles_for_tuning():
    i, normal = np.arange(20), stats.norm()
    return [
        by_quantile("20 normals, 95%", i, normal, lambda d, z: d + 3 * z, 0.95),
        by_quantile("20 normals, median", i, normal, lambda d, z: d + 5 * z, 0.5),
        by_quantile("100 normals, 90%", range(100), normal, lambda d, z: d + 4 * z, 0.9),
        by_quantile("the means mislead", i, normal, lambda d, z: d + (30 - 1.5 * d) * z, 0.95),
        by_quantile("19 tied just behind", i, normal, lambda d, z: (d > 0) + 2.5 * z, 0.9),
        by_quantile("two, all but tied", [0, 1], normal, lambda d, z: d + 100 * z, 0.9),
        by_quantile("opposite luck, median", i, normal, lambda d, z: d + 5 * z * (-1) ** d, 0.5),
        by_quantile("exponential, 99%", 1.25**i, stats.expon(), np.multiply, 0.99),
        by_quantile("Cauchy, 75%", i, stats.cauchy(), lambda d, z: d + 2 * z, 0.75),
        by_quantile("whole numbers, tied", i, stats.poisson(3), lambda d, n: n + d // 3, 0.9),
        by_quantile(
            "the worst 5%, maximized", i, normal, lambda d, z: d + 3 * z, 0.05, maximize=True
        ),
        by_quantile("the best three", i, normal, lambda d, z: d + 3 * z, 0.9, top=3),
        by_quantile("indifference", i, normal, lambda d, z: d + 9 * z, 0.95, indifference=2.9),
    ]


def quantiles_held_out():
    i = np.arange(24)

    def newsvendor(order, demand):
        return np.maximum(order - demand, 0) + 4 * np.maximum(demand - order, 0)

    def route(d, u):
        return 30 + d + 60 * (u < 0.12 - 0.02 * np.minimum(d, 5)) + 8 * (7 * u % 1)

    return [
        by_quantile("newsvendor, 90%", 20 + 8 * i, stats.gamma(4, scale=10), newsvendor, 0.9),
        by_quantile("routes with jams, 95%", 2 * i, stats.uniform(), route, 0.95),
        by_quantile("lognormal repairs, 95%", i, stats.lognorm(1.5), lambda d, x: 4 * d + x, 0.95),
        by_quantile("Pareto claims, 99%", 1.4**i, stats.pareto(1.2), np.multiply, 0.99),
        by_quantile(
            "waits that are mostly 0, 80%",
            i,
            stats.expon(),
            lambda d, x: np.maximum(x - 0.15 * d, 0) + 0.05 * d,
            0.8,
        ),
        by_quantile(
            "B10 life, maximized", 1.15**i, stats.weibull_min(2), np.multiply, 0.1, maximize=True
        ),
        by_quantile(
            "days late, 95%", 1 + i / 4, stats.geom(0.3), lambda d, n: np.ceil(d * n), 0.95
        ),
        by_quantile("the best case, 10%", i, stats.beta(2, 5), lambda d, x: d / 40 + x, 0.1),
    ]
