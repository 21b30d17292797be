"""Fits the weights behind `.pcs`. Run it when the estimates or the rules change."""

from harness import setting, table  # isort: skip

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, ndtr
from selection_cases import random_case

from gradless.selection.confidence import CLUE_WEIGHTS, clues

CASES, RUNS = 750, 100
# A problem's mean estimate may fall this far short of its true rate at no cost, and not exceed it.
SLACK = 0.085


def observe(rng):
    """Return the clues of each run of one problem, followed by whether it chose right."""
    case, options = random_case(rng)
    runs = (case.run(rng, **options) for _ in range(RUNS))
    return [[*clues(search._compared, search.top), right] for search, right in runs]


def loss(weights, found, right):
    chances = np.minimum(expit(found @ weights), ndtr(found[..., 1])).clip(1e-4, 1 - 1e-4)
    bias = (chances - right).mean(axis=1)
    outside = 1.25 * bias.clip(min=0) ** 2 + (bias + SLACK).clip(max=0) ** 2
    # The likelihood keeps single runs honest, where the band cares only for their mean.
    return 50 * outside.mean() - np.log(np.where(right, chances, 1 - chances)).mean()


if __name__ == "__main__":
    setting("scipy")
    generator = np.random.default_rng(1)
    rows = np.array([observe(generator) for _ in range(CASES)])
    fitted = minimize(loss, CLUE_WEIGHTS, (rows[..., :-1].clip(max=10), rows[..., -1])).x
    table(
        "The weights behind `.pcs`",
        f"Fitted to {RUNS} runs on each of {CASES} random problems.",
        ["Weights", "Constant", "Closest", "Median", "Posterior", "1 / designs", "log(top)"],
        [("in use", *CLUE_WEIGHTS), ("fitted now", *fitted)],
    )
