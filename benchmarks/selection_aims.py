"""How often `select` is wrong under limits and by a quantile, and what it spends.

For a closer look, give the runs for each setting, a seed and part of a title:
`selection_aims.py 1000 1 quantile`.
"""

from harness import setting, table  # isort: skip

import sys

import numpy as np
import selection_aim_problems as problems

from gradless.selection.selector import Selector

CONFIDENCES = 0.9, 0.95, 0.99
# High enough that equal allocation is seldom cut short.
BUDGET = 1_000_000
FEWER_EQUAL_RUNS = 5


def run(problem, rng, paired, **options):
    """Return a finished search over the designs in a random order, and whether it chose wrong."""
    names, streams = rng.permutation(problem.size), rng.random((256, problem.draws))
    search = Selector(problem.size, common_random_numbers=paired, **problem.options, **options)
    while search.stop_reason is None:
        designs = search.ask()
        while paired and max(search.streams) >= len(streams):
            streams = np.vstack([streams, rng.random(streams.shape)])
        uniforms = streams[search.streams] if paired else rng.random((len(designs), problem.draws))
        search.take(designs, search.outputs.costs(problem.run(names[designs], uniforms)))
    chosen = names[search.chosen].tolist() or [None]
    is_whole = len(chosen) == search.top or problem.right == {None}
    return search, not (is_whole and problem.right.issuperset(chosen))


def outcomes(problem, rng, runs, **options):
    """Return, for paired runs and others: wrong while sure, unsure, wrong, `pcs` and the cost."""
    rows = []
    for paired in [True, False] * runs:
        search, wrong = run(problem, rng, paired, **options)
        sure = search.stop_reason != "budget"
        rows.append((wrong and sure, not sure, wrong, search.pcs, search.spent))
    return np.mean(rows, axis=0)


def row(problem, rng, runs):
    levels = [outcomes(problem, rng, runs, confidence=each) for each in CONFIDENCES]
    _, unsure, _, _, spent = levels[1]
    cells = [problem.name, problem.size, " / ".join(f"{100 * each[0]:.1f}" for each in levels)]
    cells += [f"{unsure:.0%}", spent]
    if problem.size < 20:
        return [*cells, "", "", "", ""], levels
    few, options = max(runs // FEWER_EQUAL_RUNS, 1), {"confidence": 0.95, "budget": BUDGET}
    auto = outcomes(problem, rng, few, **options)[-1] if unsure else spent
    equal = outcomes(problem, rng, few, method="equal", **options)[-1]
    budget = max(round(spent / 4), 4 * problem.size)
    *_, wrong, pcs, _ = outcomes(problem, rng, runs, budget=budget)
    wrong_if_equal = outcomes(problem, rng, runs, budget=2 * budget, method="equal")[2]
    cells += [f"{auto / equal:.2f}", budget, f"{pcs:.2f} / {1 - wrong:.2f}"]
    return [*cells, f"{1 - wrong_if_equal:.2f}"], levels


def report(title, group, rng, runs):
    rows, levels = zip(*(row(problem, rng, runs) for problem in group), strict=True)
    shares = " / ".join(f"{each:.2%}" for each in np.mean(levels, axis=0)[:, 0])
    table(
        title,
        f"Each setting has {runs} runs with common random numbers, and as many without. Wrong is "
        "the percent that claimed a confidence of 0.9 / 0.95 / 0.99 for a wrong choice: "
        f"{shares} in all. The next three columns are at 0.95, where `equal` stops by the same "
        "test. The last three are for a small budget, of which `equal` gets twice as much.",
        [
            *("Problem", "Designs", "Wrong", "Unsure", "Cost", "auto / equal"),
            *("Budget", "`.pcs` / right", "equal is right"),
        ],
        rows,
    )


GROUPS = {
    "Under limits, on the problems used in tuning": problems.limited_for_tuning,
    "Under limits, on held-out problems": problems.limited_held_out,
    "By a quantile, on the problems used in tuning": problems.quantiles_for_tuning,
    "By a quantile, on held-out problems": problems.quantiles_held_out,
}

if __name__ == "__main__":
    setting("scipy")
    count, seed, part = [*sys.argv[1:], *("50", "0", "")[len(sys.argv) - 1 :]]
    generator = np.random.default_rng(int(seed))
    for title, group in GROUPS.items():
        if part in title:
            report(title, group(), generator, int(count))
