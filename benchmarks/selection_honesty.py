"""How often `select` is wrong on operations problems, against what its confidence allows.

For a closer look, give the runs for each setting and a seed: `selection_honesty.py 1000 1`.
"""

from harness import setting, table  # isort: skip

import itertools
import sys

import numpy as np
from scipy.stats import binom
from selection_problems import held_out_problems, tuning_problems

from gradless.selection.selector import Selector

CONFIDENCES = 0.9, 0.95, 0.99
# A share of wrong choices may be this many times what the confidence allows.
LEEWAY = 1.5


def run(problem, rng, paired, **options):
    """Return whether one run chose wrong, whether it ended before the cap, and its replications."""
    names, streams = rng.permutation(len(problem.means)), rng.random((256, problem.draws))
    search = Selector(len(names), common_random_numbers=paired, **problem.options, **options)
    while search.stop_reason is None:
        designs = names[search.ask()]
        while paired and max(search.streams) >= len(streams):
            streams = np.vstack([streams, rng.random(streams.shape)])
        uniforms = streams[search.streams] if paired else rng.random((len(designs), problem.draws))
        search.tell(problem.cost(designs, uniforms))
    wrong = problem.costs[names[search.chosen]].max() > problem.divide[0]
    return wrong, search.stop_reason != "budget", search.spent


def measure(problem, rng, runs):
    """Return the outcomes of `run`, by rule, confidence, pairing and run."""
    rules = {}, {"indifference": np.diff(problem.divide).item()}
    outcomes = [
        run(problem, rng, paired, confidence=confidence, **rule)
        for rule, confidence, paired, _ in itertools.product(
            rules, CONFIDENCES, (True, False), range(runs)
        )
    ]
    return np.reshape(outcomes, (len(rules), len(CONFIDENCES), 2, runs, 3))


def report(title, problems, rng, runs):
    wrong, sure, spent = np.moveaxis([measure(each, rng, runs) for each in problems], -1, 0)
    misled = (wrong * sure).sum(axis=-1)
    allowed = 1 - np.array(CONFIDENCES)[:, None]
    rows = [
        (
            problem.name,
            *(" / ".join(f"{50 * n / runs:.1f}" for n in each) for each in misled[i].sum(axis=-1)),
            f"{1 - sure[i, 0, 1].mean():.0%}",
            *spent[i, :, 1].mean(axis=(1, 2)),
        )
        for i, problem in enumerate(problems)
    ]
    shares = misled.sum(axis=(0, 1, 3)) / (4 * runs * len(problems))
    over = binom.sf(misled - 1, runs, LEEWAY * allowed) < 0.01
    table(
        title,
        f"Percent of runs that were wrong at a confidence of 0.9 / 0.95 / 0.99, over {runs} runs "
        "with common random numbers and as many without. The indifference is the true gap. A run "
        "that reached the cap says that it is unsure, and is counted only as that. The last three "
        f"columns are at 0.95. In all, {' / '.join(f'{each:.2%}' for each in shares)} were wrong. "
        f"Of the runs that were unsure, {wrong[sure == 0].mean():.1%} chose wrong. "
        f"Of {over.size} settings, {over.sum()} were wrong over {LEEWAY} times as often as "
        "allowed, by a binomial test at 1%.",
        ["Problem", "auto", "indifference", "auto unsure", "auto's cost", "indifference's cost"],
        rows,
    )


if __name__ == "__main__":
    setting("scipy")
    count, seed = map(int, sys.argv[1:] or (70, 0))
    generator = np.random.default_rng(seed)
    report("Wrong choices on the problems used in tuning", tuning_problems(), generator, count)
    report("Wrong choices on problems written afterwards", held_out_problems(), generator, count)
