"""`auto` beside SimOpt's solvers, on SimOpt's problems at their own budgets."""

import harness  # isort: skip

import os

os.environ["MRG32K3A_BACKEND"] = "rust"

import numpy as np
from mrg32k3a.mrg32k3a import MRG32k3a
from simopt.directory import problem_directory, solver_directory
from simopt.experiment.run_solver import run_solver
from simopt.problem import Solution

import gradless as gl

PROBLEMS = ["CNTNEWS-1", "PARAMESTI-1", "SSCONT-1", "DYNAMNEWS-1", "IRONORECONT-1", "FIXEDSAN-1"]
PEERS = {"ASTRO-DF": "ASTRODF", "Nelder-Mead": "NELDMD", "random search": "RNDSRCH"}
RUNS, JUDGING = 20, 200


def cost(problem, x, stream, replications=1):
    """Return the mean over some replications, with the sign that makes less better."""
    solution = Solution(tuple(map(float, x)), problem)
    rngs = [MRG32k3a(s_ss_sss_index=[stream, i, 0]) for i in range(problem.model.n_rngs)]
    solution.attach_rngs(rngs, copy=False)
    problem.simulate(solution, replications)
    return -problem.minmax[0] * solution.objectives_mean[0]


def judged(problem, answers):
    # SimOpt keeps stream 0 for this, and no solver sees it.
    return np.array([cost(problem, x, 0, JUDGING) for x in answers])


def ours(problem, runs=RUNS):
    answers = [
        gl.minimize(
            lambda x, rng: cost(problem, x, int(rng.integers(100, 2**40))),
            problem.factors["initial_solution"],
            bounds=list(zip(problem.lower_bounds, problem.upper_bounds, strict=True)),
            budget=problem.factors["budget"],
            seed=seed,
        ).x
        for seed in range(runs)
    ]
    return judged(problem, answers)


def theirs(problem, solver):
    steps, _ = run_solver(solver_directory[solver](), problem, RUNS, n_jobs=1)
    return judged(problem, steps.groupby("mrep")["solution"].last())


def main():
    harness.setting("simoptlib")
    rows = []
    for name in PROBLEMS:
        problem = problem_directory[name]()
        mine, peers = ours(problem), [theirs(problem, solver) for solver in PEERS.values()]
        best = min(peers, key=np.mean)
        lead = (best.mean() - mine.mean()) / np.sqrt((best.var(ddof=1) + mine.var(ddof=1)) / RUNS)
        verdict = "wins" if lead > 2 else "ties" if lead > -2 else "loses"
        means = [f"{each.mean():.6g}" for each in (mine, *peers)]
        rows.append([name, problem.dim, problem.factors["budget"], *means, verdict])
    method = (
        f"The mean cost of the answers of {RUNS} runs, each judged on the same {JUDGING} new "
        "replications; maximized objectives are negated. Every solver has common random numbers. "
        "A tie is within two standard errors of the best peer."
    )
    harness.table("SimOpt", method, ["problem", "d", "budget", "`auto`", *PEERS, "verdict"], rows)


if __name__ == "__main__":
    main()
