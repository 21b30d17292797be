"""The time that searches take: by interface, at many variables, and for `auto`."""

import harness  # isort: skip

import functools
import time

import cma
import cocoex
import numpy as np

import gradless as gl
from gradless.problems import terrains

QUIET = {"verbose": -9}


def interfaces():
    def microseconds(count, *arguments, **options):
        run = functools.partial(gl.minimize, *arguments, budget=count, seed=0, **options)
        return 1e6 * min(harness.seconds(run) for _ in range(2)) / count

    space = {f"x{i}": gl.Real(0.1, 10, log=True) for i in range(8)} | {"n": gl.Integer(0, 9)}
    calls = {
        "function": ((lambda x: x @ x, np.ones(10)), {}),
        "batch": ((lambda x: (x * x).sum(axis=1), np.ones(10)), {"batch": True}),
        "named space": ((lambda p: p["x0"] + p["n"],), {"space": space}),
        "named space with a choice": (
            (lambda p: p["x0"] + p["c"],),
            {"space": space | {"c": gl.Choice([0, 1, 2])}},
        ),
        "a constraint": ((lambda x: x @ x, np.ones(10)), {"constraints": lambda x: 1 - x[0]}),
        "`rng`": ((lambda x, rng: x @ x + rng.random(), np.ones(10)), {}),
        "two workers": ((lambda x: x @ x, np.ones(10)), {"workers": 2}),
    }
    rows = [
        [
            name,
            *(
                microseconds(count, *arguments, method="cmaes", **options)
                for count in (3000, 30_000)
            ),
        ]
        for name, (arguments, options) in calls.items()
    ]
    method = (
        'µs an evaluation for a whole `minimize(method="cmaes")` of a trivial function in 10-D, '
        "by budget."
    )
    harness.table("Interfaces", method, ["interface", "3,000", "30,000"], rows)


def scale():
    def nanoseconds(kind, d):
        search = kind(np.ones(d), 0.01, seed=0)
        taken = harness.seconds(lambda: [search.tell(search.ask()[:, 0]) for _ in range(10)])
        return 1e9 * taken / (10 * search.population * d)

    sizes = (1000, 10_000, 100_000)
    rows = [
        [kind.__name__, *(min(nanoseconds(kind, d) for _ in range(2)) for d in sizes)]
        for kind in (gl.SepCMAES, gl.OpenAIES)
    ]
    method = "ns for each variable of each point, in `ask` and `tell`."
    harness.table("Many variables", method, ["method", *(f"d={d:,}" for d in sizes)], rows)


def overhead():
    def microseconds(run, function):
        f, start = cocoex.BareProblem("bbob", function, 10, 101), time.perf_counter()
        count = run(f)
        return 1e6 * (time.perf_counter() - start) / count

    def ours(budget):
        return lambda f: gl.minimize(f, bounds=[(-5, 5)] * 10, budget=budget, seed=0).nfev

    def theirs(f):
        return cma.fmin_lq_surr2(f, np.zeros(10), 2, QUIET | {"maxfevals": 1000, "seed": 1})[
            1
        ].countevals

    ours(500)(terrains.rastrigin)
    rows = []
    for name, function in (("sharp ridge", 13), ("Rosenbrock", 9), ("Rastrigin", 15)):
        times = [
            microseconds(run, function) for run in (ours(1000), ours(10_000), ours(100_000), theirs)
        ]
        rows.append([name, *times, times[-1] / times[0]])
    method = "µs an evaluation at d=10, on bbob functions, by budget."
    header = [
        "function",
        "`auto`, 1,000",
        "10,000",
        "100,000",
        "lq-CMA-ES, 1,000",
        "ratio at 1,000",
    ]
    harness.table("The time that `auto` takes", method, header, rows)


if __name__ == "__main__":
    harness.setting("cma")
    for part in (interfaces, scale, overhead):
        part()
