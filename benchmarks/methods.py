"""The named methods: square-root search's variants, and the cost of dimension."""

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


if __name__ == "__main__":
    harness.setting()
    for part in (square_root_search, dimension):
        part()
