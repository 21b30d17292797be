"""`auto` with 20 to 400 evaluations, beside model-based peers and Optuna."""

import harness  # isort: skip

import functools
import time
import warnings

import frugal_problems
import numpy as np
import tuning_jobs
from frugal_peers import PEERS, ours, tuned_by_optuna, values_seen
from frugal_problems import instance

import gradless as gl

SOLVERS = {"`auto`": ours} | PEERS
# Seeds below 100 were used for tuning.
SEEDS, TUNING_SEEDS = range(100, 103), range(100, 115)
FEW_OF_MANY = ("Hartmann 6", "Dixon-Price", "staged reactor")


def geometric(values, axis=None):
    return np.exp(np.log(values).mean(axis=axis))


def regret(solver, name, seed):
    problem = instance(name, seed)
    budget = 10 * problem.size
    return problem.regret(values_seen(SOLVERS[solver], problem.f, problem.size, budget, seed).min())


def regrets():
    groups = {"tuned": list(frugal_problems.TUNED), "held out": list(frugal_problems.HELD_OUT)}
    groups["all"] = groups["tuned"] + groups["held out"]
    found = {
        (solver, name): geometric([regret(solver, name, seed) for seed in SEEDS])
        for solver in SOLVERS
        for name in groups["all"]
    }
    rows = [
        [
            solver,
            *(geometric([found[solver, name] for name in names]) for names in groups.values()),
            sum(found[solver, name] > found["random search", name] for name in groups["all"]),
        ]
        for solver in SOLVERS
    ]
    method = (
        f"{len(groups['tuned'])} tuned and {len(groups['held out'])} held-out problems of 2 to 12 "
        f"variables, {len(SEEDS)} instances each, with 10 evaluations a variable. Regret is how "
        "far the best value is above the least, as a share of how far a random point's median is, "
        "and at least 0.001. Figures are geometric means. COBYQA and Py-BOBYQA start at the centre "
        "with steps of a quarter of the range, and restart at random."
    )
    header = ["solver", *groups, "problems worse than random search"]
    harness.table("Regret", method, header, rows)


def tuned_by_tpe(name, seed):
    error, space = (tuning_jobs.TUNED | tuning_jobs.HELD_OUT)[name]
    return np.fmin.accumulate(tuned_by_optuna("TPE", error, space, 50, seed))[[24, 49]]


def tuning():
    rows = []
    for name, (error, space) in (tuning_jobs.TUNED | tuning_jobs.HELD_OUT).items():
        with warnings.catch_warnings(action="ignore"):
            found = [
                [gl.minimize(error, space=space, budget=n, seed=seed).fun for n in (25, 50)]
                for seed in TUNING_SEEDS
            ]
        errors = 100 * np.hstack([found, [tuned_by_tpe(name, seed) for seed in TUNING_SEEDS]])
        spreads = errors.std(axis=0, ddof=1) / len(errors) ** 0.5
        cells = [f"{mean:.3g} ± {s:.2f}" for mean, s in zip(errors.mean(0), spreads, strict=True)]
        rows.append([name + ", held out" * (name in tuning_jobs.HELD_OUT), *cells])
    method = (
        "The least cross-validated error that was found, in percent: the mean of "
        f"{len(TUNING_SEEDS)} runs, and its standard error. Each space has 5 or 6 variables, with "
        "reals, integers and choices."
    )
    header = ["job", "`auto`, 25 trials", "`auto`, 50", "TPE, 25", "TPE, 50"]
    harness.table("Tuning scikit-learn", method, header, rows)


def regret_among_many(solver, name, budget):
    problem = instance(name, SEEDS[0])
    matter = np.random.default_rng(SEEDS[0]).permutation(100)[: problem.size]
    values = values_seen(SOLVERS[solver], lambda u: problem.f(u[matter]), 100, budget, SEEDS[0])
    return (values.min() - problem.least) / (problem.typical - problem.least)


def few_of_many():
    rows = []
    for solver in SOLVERS:
        budget = 400 if solver in PEERS else 200
        rows.append([solver, budget, *(regret_among_many(solver, n, budget) for n in FEW_OF_MANY)])
    method = (
        "Regret, with no floor, on one instance of each problem among 94 idle variables. The "
        "reactor's least value comes from a search, and is itself about 1e-6 too high."
    )
    harness.table("Six variables of 100", method, ["solver", "evaluations", *FEW_OF_MANY], rows)


def budgets():
    rows, problems = [], [instance(name, SEEDS[0]) for name in frugal_problems.HELD_OUT]
    ours(problems[0].f, problems[0].size, 500, 0)  # Loads all that a run needs.
    for each in (5, 10, 20, 35, 50, 100, 200):
        found, start = [], time.perf_counter()
        for f, size, least, typical in problems:
            result = gl.minimize(f, bounds=[(0, 1)] * size, budget=each * size, seed=SEEDS[0])
            found.append(max((result.fun - least) / (typical - least), 1e-6))
        rows.append([each, geometric(found), (time.perf_counter() - start) / len(found)])
    method = (
        "The held-out problems by budget, one instance each, with regret floored at 1e-6. The time "
        "is that of a whole run."
    )
    harness.table("Budgets", method, ["evaluations a variable", "regret", "seconds"], rows)


def suggestion_times():
    def milliseconds(solver, size, budget):
        def f(u):
            return frugal_problems.levy(20 * u - np.linspace(3, 17, size))

        run = functools.partial(values_seen, SOLVERS[solver], f, size, budget, 0)
        return 1e3 * harness.seconds(run) / budget

    rows = []
    for size, budget in [(2, 30), (6, 60), (12, 120), (6, 200)]:
        both = [functools.partial(milliseconds, s, size, budget) for s in ("`auto`", "Optuna's GP")]
        we, they = harness.race(*both, rounds=2)
        rows.append([size, budget, we, they, they / we])
    method = "Milliseconds an evaluation over a whole run, on Levy's function."
    header = ["variables", "budget", "`auto`", "Optuna's GP", "ratio"]
    harness.table("The time of a suggestion", method, header, rows)


if __name__ == "__main__":
    harness.setting("scipy", "optuna", "Py-BOBYQA", "scikit-learn")
    for part in (regrets, tuning, few_of_many, budgets, suggestion_times):
        part()
