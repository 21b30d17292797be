"""`auto` under noise, beside four CMA-ES variants. The peers take about ten minutes."""

import harness  # isort: skip

import warnings

import numpy as np
from noisy_problems import LEAST_REGRET, NOISES, PEERS, SHAPES, SIZES, NoisyProblem, auto

import gradless as gl


def mean_log_regret(solver, *case):
    # Seeds 0 to 4 were used for tuning.
    seeds = range(100, 102 if case[-1] > 5000 else 105)
    return np.mean([np.log(NoisyProblem(*case, seed).regret(solver)) for seed in seeds])


def regret():
    def log_ratio(*case):
        return mean_log_regret(auto, *case) - min(
            mean_log_regret(peer, *case) for peer in PEERS.values()
        )

    logs = np.array(
        [
            [[log_ratio(shape, noise, *size) for size in SIZES] for noise in NOISES]
            for shape in SHAPES
        ]
    )
    rows = [
        [name, *np.exp(each.mean(axis=1)), np.exp(each.mean())]
        for name, each in zip(SHAPES, logs, strict=True)
    ]
    rows.append(["all", *np.exp(logs.mean(axis=(0, 2))), np.exp(logs.mean())])
    method = (
        "The true regret of `auto` over that of the best peer on each problem, as a geometric "
        f"mean over {len(SIZES)} sizes from 2 to 20 variables and 500 to 20,000 evaluations. "
        "Additive noise has deviation 1, and multiplicative noise 30%. Regrets below "
        f"{LEAST_REGRET:g} count as that. The peers are {'; '.join(PEERS)}."
    )
    harness.table("Regret under noise", method, ["shape", *NOISES, "both"], rows)


def honesty():
    rows = []
    for method, budget in (("auto", 500), ("cmaes", 500), ("cmaes", 5000)):
        errors, stderrs = [], []
        for seed in range(100, 600):
            p = NoisyProblem("kinked", "additive", 3, budget, seed)
            result = gl.minimize(
                p, bounds=[(-5, 5)] * 3, method=method, budget=budget, batch=True, seed=seed
            )
            errors.append(result.fun - p.true(result.x)[0])
            stderrs.append(result.stderr)
        rows.append(
            [
                f"`{method}`",
                budget,
                np.mean(errors),
                np.mean(np.abs(errors) < 1.96 * np.array(stderrs)),
            ]
        )
    method = (
        "500 runs each: the bias of `.fun` in noise deviations, and how often `.fun` ± 1.96 "
        "`.stderr` holds the truth."
    )
    harness.table("Honesty under noise", method, ["method", "budget", "bias", "coverage"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    harness.setting("cma", "cmaes")
    honesty()
    regret()
