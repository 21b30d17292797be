"""Evaluations on problems with equalities, beside SciPy's COBYQA and SLSQP."""

import harness  # isort: skip

import warnings

import numpy as np
from equality_problems import HELD_OUT, TUNED
from scipy.optimize import NonlinearConstraint, minimize
from scipy.stats import gmean

import gradless as gl

# What a run that never reaches the answer counts as, for each variable.
FAILURE = 500


class Simulator:
    """Counts each new point once, however many of its outputs a solver asks for."""

    def __init__(self, problem):
        self.problem, self.seen, self.calls, self.solved_at = problem, {}, 0, None

    def run(self, x):
        cost, zero, positive = self.problem.simulate(*x)
        self.calls += 1
        feasible = max(*np.abs(zero), *np.negative(positive), 0) <= 1e-6
        if feasible and cost <= self.problem.best + 1e-5 * max(1, abs(self.problem.best)):
            self.solved_at = self.solved_at or self.calls
        return {"cost": cost, "zero": zero, "positive": positive}

    def output(self, name):
        def read(x):
            if (key := x.tobytes()) not in self.seen:
                self.seen[key] = self.run(x)
            return self.seen[key][name]

        return read


def ours(simulator, problem):
    limits = {"zero": (0, 0), "positive": (0, None)}
    gl.minimize(
        simulator.run,
        problem.start,
        bounds=problem.bounds,
        objective="cost",
        constraints=limits,
        seed=0,
    )


def peer(method, **options):
    def solve(simulator, problem):
        limits = [NonlinearConstraint(simulator.output("zero"), 0, 0)]
        if problem.simulate(*problem.start)[2]:
            limits.append(NonlinearConstraint(simulator.output("positive"), 0, np.inf))
        minimize(
            simulator.output("cost"),
            problem.start,
            method=method,
            bounds=problem.bounds,
            constraints=limits,
            options=options,
        )

    return solve


SOLVERS = {
    "`auto`": ours,
    "COBYQA": peer("COBYQA"),
    "SLSQP": peer("SLSQP", ftol=1e-10, maxiter=500),
}


def counts(solve, problem):
    """Return the evaluations to the answer, and to the solver's own end."""
    with warnings.catch_warnings(action="ignore"):
        solve(simulator := Simulator(problem), problem)
    return (
        simulator.solved_at or FAILURE * len(problem.start),
        simulator.calls,
        bool(simulator.solved_at),
    )


def compare():
    rows = []
    for group, problems in {"tuned": TUNED, "held out": HELD_OUT}.items():
        for name, solve in SOLVERS.items():
            reach, end, solved = np.array([counts(solve, each) for each in problems.values()]).T
            rows.append(
                [group, name, f"{solved.sum()} of {len(problems)}", gmean(reach), gmean(end)]
            )
    method = (
        "Hock and Schittkowski's problems with equalities, from their starts, with every output "
        "from one simulation. Geometric means of the evaluations until one holds each constraint "
        f"to 1e-6 and the published cost to 1e-5 (never counts as {FAILURE}d), and until the "
        "solver stops by itself. The held-out problems were written after the tuning."
    )
    header = ["problems", "solver", "solved", "to the answer", "to the end"]
    harness.table("Equalities", method, header, rows)


if __name__ == "__main__":
    harness.setting("scipy")
    compare()
