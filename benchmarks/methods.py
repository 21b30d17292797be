"""The named methods: square-root search's variants, the cost of dimension, and time at scale."""

import harness  # isort: skip

import functools

import numpy as np
from scipy.optimize import rosen, rosen_hess

import gradless as gl
from gradless.optimizers.registry import METHODS
from gradless.problems import terrains

CONTINUOUS = ["auto", *(name for name in METHODS if name != "nested_partitions")]


def square_root_search():
    # The preconditioner is the inverse Hessian at the optimum.
    problems = {
        "sphere": (terrains.ellipsoid, np.eye(10)),
        "Rosenbrock": (lambda x: rosen(x.T), np.linalg.inv(rosen_hess(np.ones(10)))),
        "Rastrigin": (terrains.rastrigin, np.eye(10)),
    }
    starts = np.random.default_rng(100).uniform(-2, 2, (15, 10))
    rows = []
    for name, (f, inverse_hessian) in problems.items():
        rows.append([name])
        for options in (
            {},
            {"factor": "symmetric"},
            {"preconditioner": "identity"},
            {"preconditioner": inverse_hessian},
        ):
            method = functools.partial(gl.SqrtSearch, **options)
            runs = [
                gl.minimize(f, x0, sigma=1, method=method, budget=6000, batch=True, seed=seed)
                for seed, x0 in enumerate(starts)
            ]
            rows[-1].append(np.median([run.fun for run in runs]))
    method = "The median value after 6,000 evaluations in 10-D, from 15 starts in [-2, 2]."
    header = ["function", "Cholesky", "symmetric", "fixed identity", "fixed inverse Hessian"]
    harness.table("Square-root search", method, header, rows)


def dimension():
    rows, f = [], functools.partial(terrains.ellipsoid, condition=100)
    for name in CONTINUOUS:
        rows.append([f"`{name}`"])
        for d in (2, 10, 50):
            runs = [
                gl.minimize(
                    f,
                    np.ones(d),
                    method=name,
                    target=1e-6 * f(np.ones(d)),
                    budget=300_000,
                    batch=True,
                    seed=seed,
                )
                for seed in range(3)
            ]
            rows[-1].append(np.median([run.nfev if run.success else np.inf for run in runs]))
    method = (
        "Median evaluations of three runs, to cut an ellipsoid of condition 100 to a millionth."
    )
    harness.table("The cost of dimension", method, ["method", "d=2", "d=10", "d=50"], rows)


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


if __name__ == "__main__":
    harness.setting()
    for part in (interfaces, scale, square_root_search, dimension):
        part()
