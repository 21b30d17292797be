"""Our own time a replication against sim-tools' OCBA, and alias draws against SciPy's.

Needs: pip install sim-tools
"""

from harness import race, seconds, setting, table  # isort: skip

import itertools
import warnings
from functools import partial

import numpy as np
from scipy.stats.sampling import DiscreteAliasUrn
from sim_tools.ovs.fixed_budget import OCBA

import gradless as gl

RNG = np.random.default_rng(0)
NOISE = itertools.cycle((6 * RNG.standard_normal(100_003)).tolist())


def simulate(design):
    return design + next(NOISE)


def simulate_with_rng(design, rng):
    return design + next(NOISE)


class Model:
    """The same simulation, in the form that sim-tools calls."""

    def register_observer(self, observer):
        self.observer = observer

    def simulate(self, design):
        self.observer.feedback(self, design, design + next(NOISE))


def ask_and_tell(designs, budget):
    search = gl.Selector(designs, budget=budget)
    while search.stop_reason is None:
        search.tell([simulate(design) for design in search.ask().tolist()])


def own_times(designs, budget):
    """Return microseconds a replication, for the peer and then for each of our ways."""
    runs = [
        lambda: [simulate(1) for _ in range(budget)],
        lambda: gl.select(simulate, designs, budget=budget, method="ocba"),
        lambda: gl.select(simulate, designs, budget=budget),
        lambda: gl.select(simulate_with_rng, designs, budget=budget),
        lambda: ask_and_tell(designs, budget),
    ]
    if with_peer := designs <= 1000:
        runs.insert(1, lambda: OCBA(Model(), designs, budget, delta=20, n_0=10).solve())
    bare, *times = race(*(partial(seconds, run) for run in runs), rounds=7 if with_peer else 2)
    own = [1e6 * (each - bare) / budget for each in times]
    return [*own, own[0] / max(own[1:])] if with_peer else ["", *own, ""]


def aim_times(designs, budget):
    """Return microseconds a replication by a quantile, under one limit, and under 24."""
    hours = np.linspace(-1, 0, 24)

    def limited(design, rng, shape=0.0):
        return {"cost": design, "wait": 5.5 - simulate(design) + shape}

    limits = {"objective": "cost", "constraints": {"wait": (None, 0)}}
    cases = (
        (simulate_with_rng, {"quantile": 0.9}),
        (limited, limits),
        (partial(limited, shape=hours), limits),
    )
    own = []
    for function, options in cases:
        bare, whole = race(
            partial(seconds, lambda f=function: [f(1, RNG) for _ in range(budget)]),
            partial(seconds, partial(gl.select, function, designs, budget=budget, **options)),
            rounds=3,
        )
        own.append(1e6 * (whole - bare) / budget)
    return own


def draw_rates(outcomes, draws):
    weights = RNG.random(outcomes)
    with warnings.catch_warnings(action="ignore"):  # SciPy warns of rounding in large tables.
        ours, theirs = gl.AliasTable(weights), DiscreteAliasUrn(weights, random_state=RNG)
    calls = max(1, 10_000 // draws)
    times = race(
        lambda: seconds(lambda: [theirs.rvs(draws) for _ in range(calls)]),
        lambda: seconds(lambda: [ours.draw(draws, RNG) for _ in range(calls)]),
        rounds=9,
    )
    return [*(calls * draws / each / 1e6 for each in times), times[0] / times[1]]


if __name__ == "__main__":
    setting("scipy", "sim-tools")
    sizes = [(10, 300), (10, 1000), (100, 3000), (1000, 20_000), (100_000, 2_000_000)]
    table(
        "Own time a replication",
        "Microseconds, less the simulation's. sim-tools' OCBA has a first stage of 10 and steps of "
        "20. The last column sets it against the slowest of ours.",
        ["Designs", "Budget", "sim-tools", "ocba", "auto", "auto with `rng`", "ask/tell", "Ratio"],
        [(*size, *own_times(*size)) for size in sizes],
    )
    table(
        "Own time under limits and by a quantile",
        "Microseconds a replication, less the simulation's, with common random numbers.",
        ["Designs", "Budget", "a quantile", "one limit", "24 limits"],
        [(*size, *aim_times(*size)) for size in ((10, 300), (100, 5000), (10_000, 100_000))],
    )
    table(
        "Alias draws",
        "Millions a second, against SciPy's `DiscreteAliasUrn`.",
        ["Outcomes", "Draws a call", "SciPy", "gradless", "Ratio"],
        [
            (*size, *draw_rates(*size))
            for size in itertools.product((10, 1000, 10**6), (100, 10**6))
        ],
    )
