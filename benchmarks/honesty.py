"""Whether `minimize` is right when it says so, on problems as users pose them."""

import harness  # isort: skip

import warnings

import cma
import numpy as np
import scipy.optimize
from honesty_problems import HELD_OUT, TREATMENTS, TUNED, problem
from noisy_limits import LIMITED

import gradless as gl

# Seeds up to 120 were used for tuning.
SEEDS = {"tuned": [200], "held out": [200, 201, 202]}
# Peers aim this far inside a constraint, so that their own tolerance does not count against them.
MARGIN = 2e-6


def ours(method):
    def solve(arguments, seed):
        result = gl.minimize(**arguments, method=method, seed=seed)
        return result.x, result.success

    return solve


def scipys(method):
    def solve(arguments, seed):
        limits = [
            scipy.optimize.NonlinearConstraint(g, -np.inf, -MARGIN)
            for g in arguments["constraints"]
        ]
        result = scipy.optimize.minimize(
            arguments["f"],
            arguments["x0"],
            method=method,
            bounds=arguments["bounds"],
            constraints=limits,
        )
        return result.x, result.success

    return solve


def pycma(arguments, seed):
    f, x0, bounds, limits = (arguments[key] for key in ("f", "x0", "bounds", "constraints"))
    options = {"verbose": -9, "seed": seed, "maxfevals": 10_000 * len(x0)}
    options["bounds"] = np.transpose(bounds).tolist() if bounds else [None, None]
    sigma = np.abs(x0).max() / 2 or 1
    if limits:
        _, search = cma.fmin_con2(
            f, x0, sigma, lambda x: [g(x) + MARGIN for g in limits], options=options
        )
    else:
        _, search = cma.fmin2(f, x0, sigma, options)
    return search.result.xfavorite, bool({"tolfun", "tolfunhist", "tolx"} & set(search.stop()))


PEERS = {"SciPy's SLSQP": scipys("SLSQP"), "SciPy's COBYQA": scipys("COBYQA"), "pycma": pycma}
SOLVERS = {f"`{method}`": ours(method) for method in ("auto", "cmaes", "bfgs")} | PEERS


def outcome(solve, family, treatment, seed):
    """Return whether the run solved the problem, and whether it wrongly claimed success."""
    posed = problem(family, treatment, seed)
    x, success = solve(posed.arguments(), seed)
    solved = posed.is_solved(x)
    return solved, success and not solved and not posed.is_local_optimum(x)


def claims():
    rows = []
    for kind, families in (("tuned", TUNED), ("held out", HELD_OUT)):
        cases = [(f, t, seed) for f in families for t in TREATMENTS for seed in SEEDS[kind]]
        found = {name: [outcome(solve, *case) for case in cases] for name, solve in SOLVERS.items()}
        rows += [[kind, name, len(cases), *100 * np.mean(found[name], axis=0)] for name in SOLVERS]
        by_any = np.any([found[name] for name in PEERS], axis=0)[:, 0]
        rows.append([kind, "the best peer on each", len(cases), 100 * by_any.mean(), ""])
    method = (
        f"{len(TUNED | HELD_OUT)} families, each posed in {len(TREATMENTS)} ways: "
        f"{'; '.join(TREATMENTS)}. Default settings and no budget. Solved is within 1e-4 of the "
        "least value, plus five times any error that was added. A false success is one from which "
        "COBYQA, given the clean function, gains more than that close by. pycma's first step is "
        "half the largest number in the start, or 1, and it succeeds if a tolerance stops it. The "
        "held-out families were written after the tuning."
    )
    header = ["families", "solver", "runs", "percent solved", "percent false successes"]
    harness.table("Claims of success", method, header, rows)


def slight_noise():
    def spent(family, size, seed):
        posed, rng = problem(family, "as it is", seed), np.random.default_rng(seed)
        posed.spoil = lambda value, z: value + size * rng.normal()
        return gl.minimize(**posed.arguments(), target=posed.family.least + 1e-3, seed=seed).nfev

    rows = []
    for kind, families in (("tuned", TUNED), ("held out", HELD_OUT)):
        logs = np.log(
            [[[spent(f, size, s) for s in range(200, 220)] for size in (0, 1e-6)] for f in families]
        ).mean(axis=2)
        ratios = logs[:, 1] - logs[:, 0]
        rows.append([kind, *np.exp(logs.mean(axis=0)), np.exp(ratios.mean()), np.exp(ratios.max())])
    method = "Evaluations for `auto` to end at a target of 1e-3, as geometric means over 20 seeds."
    header = ["families", "no noise", "noise of 1e-6", "ratio", "worst family"]
    harness.table("The cost of slight noise", method, header, rows)


def noisy_limits(runs=40):
    rows = []
    for name, limited in LIMITED.items():
        results = [gl.minimize(**limited.arguments, seed=seed) for seed in range(200, 200 + runs)]
        success = np.array([result.success for result in results])
        feasible = np.array([limited.is_feasible(result.x) for result in results])
        cost = np.median([limited.cost(result.x) for result in results])
        shares = 100 * np.mean([success & feasible, success & ~feasible], axis=1)
        rows.append([name, limited.arguments["budget"], *shares, cost, limited.least])
    method = (
        f"{runs} runs each, judged by the exact means. The cost is the median, and its excess over "
        "the least is mostly the margin that shows the limits to hold. "
        "The last three played no part in tuning."
    )
    header = ["problem", "budget", "percent feasible successes", "false ones", "cost", "least"]
    harness.table("Noisy constraints", method, header, rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    harness.setting("scipy", "cma")
    for part in (claims, slight_noise, noisy_limits):
        part()
