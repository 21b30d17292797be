"""`auto` on COCO's bbob suite, on calibrations and under constraints, beside SciPy and pycma."""

import harness  # isort: skip

import contextlib
import functools
import warnings

import cma
import cocoex
import numpy as np
import scipy.optimize
from calibration_problems import MODELS, calibration

import gradless as gl
from gradless.problems import engineering

QUIET = {"verbose": -9}
TARGETS = 10.0 ** np.linspace(2, -8, 51)
# Instances 1 to 6 and calibration seeds 0 to 7 were used for tuning.
INSTANCES = {2: range(101, 111), 5: range(101, 116), 10: range(101, 116), 20: [101], 40: [101]}
CALIBRATION_SEEDS = (100, 101)


def bbob_score(d, instances, **options):
    shares = []
    for function in range(1, 25):
        for instance in instances:
            f = cocoex.BareProblem("bbob", function, d, instance)
            result = gl.minimize(
                f,
                bounds=[(-5, 5)] * d,
                budget=1000 * d,
                target=f.best_value() + 1e-8,
                seed=instance * 100 + function,
                **options,
            )
            errors = result.history.best - f.best_value()
            shares.append([np.mean(errors[:n][-1] <= TARGETS) for n in (100 * d, 1000 * d)])
    return 100 * np.mean(shares, axis=0)


def bbob():
    rows = [
        [
            d,
            len(instances),
            *bbob_score(d, instances),
            *bbob_score(d, instances[:3], method="cmaes"),
        ]
        for d, instances in INSTANCES.items()
    ]
    method = (
        "Percent of the 51 targets reached on the 24 functions, given only bounds and a budget "
        "of 1000d, on instances from 101 up, which were not used for tuning. `cmaes` ran on up "
        "to three."
    )
    header = ["d", "instances", "`auto`, 100d", "`auto`, 1000d", "`cmaes`, 100d", "`cmaes`, 1000d"]
    harness.table("bbob", method, header, rows)


class Finished(BaseException):
    """Ends a solver from inside its objective."""


def evaluations_to(target, f, solver, budget, feasible=lambda x: True):
    """Return how many calls `solver(f)` makes before one reaches the target, or infinity."""
    calls, reached = 0, False

    def watched(x):
        nonlocal calls, reached
        calls, value = calls + 1, f(x)
        reached = value <= target and feasible(x)
        if reached or calls == budget:
            raise Finished
        return value if np.isfinite(value) else 1e300

    with contextlib.suppress(Finished), warnings.catch_warnings(action="ignore"):
        solver(watched)
    return calls if reached else np.inf


def restarted_nelder_mead(f, x0):
    while True:
        x0 = scipy.optimize.minimize(
            f, x0, method="Nelder-Mead", options={"xatol": 0, "fatol": 0, "maxfev": 300 * len(x0)}
        ).x


CALIBRATORS = {
    "`auto`": lambda f, x0: gl.minimize(
        lambda x: np.nan if (v := f(x)) == 1e300 else v, x0, budget=1000 * len(x0), seed=0
    ),
    "Nelder-Mead, restarted": restarted_nelder_mead,
    "SciPy's BFGS": lambda f, x0: scipy.optimize.minimize(
        f, x0, method="BFGS", options={"gtol": 0}
    ),
    "pycma, scaled by the start": lambda f, x0: cma.fmin2(
        lambda u: f(u * x0),
        np.ones(len(x0)),
        0.5,
        QUIET | {"seed": 1, "tolfun": 0, "tolfunhist": 0},
        restarts=9,
    ),
}


def calibrations():
    problems = [calibration(name, seed) for name in MODELS for seed in CALIBRATION_SEEDS]
    rows = []
    for name, solver in CALIBRATORS.items():
        counts = [
            evaluations_to(p.target, p, functools.partial(solver, x0=p.start), 1000 * len(p.start))
            for p in problems
        ]
        rows.append([name, 100 * np.isfinite(counts).mean(), np.median(counts)])
    method = (
        f"{len(MODELS)} models with two data sets and starts each, no bounds and a budget of "
        "1000d. Solved means within 0.1% of the least sum of squares. An unsolved problem counts "
        "as endless."
    )
    harness.table("Calibration", method, ["solver", "percent solved", "median evaluations"], rows)


def constrained():
    def ours(f, p, x0, seed):
        gl.minimize(f, x0, bounds=p.bounds, constraints=p.constraints, budget=20_000, seed=seed)

    def scipys(f, p, x0, seed, method):
        low, high = np.array(p.bounds).T
        rng, start = np.random.default_rng(seed), (x0 - low) / (high - low)

        def levels(u):
            return np.array([g(low + u * (high - low)) for g in p.constraints])

        sizes = np.median(np.abs([levels(u) for u in rng.random((20, len(x0)))]), axis=0)
        # A little inside, or a peer would near each limit from the wrong side for ever.
        limits = scipy.optimize.NonlinearConstraint(lambda u: levels(u) / sizes, -np.inf, -1e-5)
        while True:
            scipy.optimize.minimize(
                lambda u: f(low + u * (high - low)) / p.best_known,
                start,
                method=method,
                bounds=[(0, 1)] * len(x0),
                constraints=limits,
            )
            start = rng.random(len(x0))

    def pycma(f, p, x0, seed):
        low, high = np.array(p.bounds).T
        options = QUIET | {"bounds": [low, high], "CMA_stds": high - low, "seed": seed + 1}
        cma.fmin_con2(
            f,
            x0,
            0.25,
            lambda x: [g(x) for g in p.constraints],
            options=options,
            restarts=9,
        )

    rows, local = [], ("SLSQP", "COBYQA")
    for p in engineering.PROBLEMS:
        starts = np.random.default_rng(100).uniform(*np.array(p.bounds).T, (5, len(p.bounds)))
        rows.append([p.name])
        for solver in (ours, *(functools.partial(scipys, method=m) for m in local), pycma):
            counts = [
                evaluations_to(
                    1.001 * p.best_known,
                    p.cost,
                    functools.partial(solver, p=p, x0=x0, seed=seed),
                    20_000,
                    lambda x, p=p: all(g(x) <= 0 for g in p.constraints),
                )
                for seed, x0 in enumerate(starts)
            ]
            rows[-1].append(np.median(counts))
    method = (
        "Median evaluations, from five random starts, to a feasible point within 0.1% of the "
        "best known value. SLSQP and COBYQA restart at random. They are given, free of charge, "
        "shares of each range, of that value and of each constraint's typical size."
    )
    harness.table(
        "Constraints", method, ["problem", "`auto`", *local, "pycma's augmented Lagrangian"], rows
    )


if __name__ == "__main__":
    harness.setting("scipy", "cma", "coco-experiment")
    for part in (calibrations, constrained, bbob):
        part()
