"""How many replications each selection rule needs, and whether its confidence is honest."""

from harness import setting, table  # isort: skip

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr
from selection_cases import Case, random_case

from gradless.problems.inventory import Inventory

RNG = np.random.default_rng(2027)
TEN = np.arange(10.0)


class Trials(Case):
    def outcomes(self, runs, **options):
        """Return the rate of right choices, the mean `pcs` and the mean replications."""
        rows = []
        for _ in range(runs):
            search, right = self.run(RNG, **options)
            rows.append((right, search.pcs, search.spent))
        return np.mean(rows, axis=0)

    def budget_for_99(self, runs, budgets, method):
        """Interpolate the logarithm of the error rate between two budgets."""
        errors = [1 - self.outcomes(runs, budget=each, method=method)[0] for each in budgets]
        logs = np.log(np.maximum(errors, 0.5 / runs))
        return round(budgets[0] + np.diff(budgets)[0] * (np.log(0.01) - logs[0]) / np.diff(logs)[0])


def normal(means, deviations):
    means, deviations = np.broadcast_arrays(means, deviations)
    return Trials(means, lambda i, _: means[i] + deviations[i] * RNG.standard_normal(len(i)))


def inventory(paired):
    """The ten policies, with runs simulated beforehand."""
    policies, paths = [(s, S) for s in (20, 25) for S in range(40, 81, 10)], 40_000
    model = Inventory()
    generators = (np.random.Generator(np.random.SFC64(0)) for _ in policies)
    costs = np.array(
        [
            [model.simulate(policy, rng) for _ in range(paths)]
            for policy, rng in zip(policies, generators, strict=True)
        ]
    )
    means = [model.exact_cost(policy) for policy in policies]
    return [Trials(means, lambda i, n: costs[i, np.remainder(n, paths)], each) for each in paired]


def equal_budget(means, deviation):
    """The exact budget at which equal allocation is right 99% of the time."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)

    def chance(each):
        scores = means[1:, None] * np.sqrt(each) / deviation - nodes
        return np.exp(log_ndtr(scores).sum(axis=0)) @ weights / weights.sum()

    return round(len(means) * brentq(lambda each: chance(each) - 0.99, 1, 1e5))


def budgets(apart, paired):
    rows = []
    for name, means, deviation, runs, for_ocba, for_auto in (
        ("10 × N(i, 6²)", TEN, 6, 6000, (800, 1300), (750, 1200)),
        ("100 × N(i/10, 1)", np.arange(100) / 10, 1, 2000, (3200, 5200), (2000, 3500)),
        ("100 × N(i, 6²)", np.arange(100.0), 6, 2500, (1650, 2200), (900, 1450)),
        ("1,000 × N(i, 6²)", np.arange(1000.0), 6, 1200, (10_700, 11_300), (2700, 3400)),
    ):
        case, equal = normal(means, deviation), equal_budget(means, deviation)
        ocba = case.budget_for_99(runs, for_ocba, "ocba")
        auto = case.budget_for_99(runs, for_auto, "auto")
        rows.append((name, equal, ocba, auto, ocba / auto))
    ocba = apart.budget_for_99(8000, (170, 250), "ocba")
    auto = paired.budget_for_99(8000, (70, 110), "auto")
    rows.append(("10 inventory policies", "", ocba, auto, ocba / auto))
    table(
        "Replications for a 99% chance of the right choice",
        "`equal` is exact. The others are interpolated between two budgets, from 1,200 to 8,000 "
        "runs at each, and are good to about 7%. On the inventory policies, `ocba` has independent "
        "streams and `auto` has common random numbers.",
        ["Designs", "equal", "ocba", "auto", "ocba / auto"],
        rows,
    )


def stopping(paired, runs=150):
    rows = []
    for name, case, level in (
        ("10 × N(i, 6²)", normal(TEN, 6), 0.95),
        ("100 × N(i, 6²)", normal(np.arange(100.0), 6), 0.95),
        ("1,000 × N(i, 6²)", normal(np.arange(1000.0), 6), 0.95),
        ("1,000 × N(i, 6²)", normal(np.arange(1000.0), 6), 0.99),
        ("inventory, paired", paired, 0.95),
    ):
        _, _, ocba = case.outcomes(runs, confidence=level, method="ocba")
        rate, _, auto = case.outcomes(runs, confidence=level)
        rows.append((name, level, ocba, auto, ocba / auto, rate))
    table(
        "Replications when stopping at a confidence",
        f"Means over {runs} runs. Both rules stop by the same test.",
        ["Designs", "Confidence", "ocba", "auto", "ocba / auto", "auto is right"],
        rows,
    )


def confidence(paired):
    events = -np.array([0.1] + [0.02] * 9)
    skewed = Trials(0.3 * TEN, lambda i, _: 0.3 * i - RNG.lognormal(0, 1, len(i)))
    rare = Trials(events, lambda i, _: -1.0 * (RNG.random(len(i)) < -events[i]))
    rows = []
    for name, case, sizes in (
        ("10 × N(i, 6²)", normal(TEN, 6), (100, 300, 1000)),
        ("100 × N(i/10, 1)", normal(np.arange(100) / 10, 1), (400, 1000, 3000)),
        ("300 means from N(0, 1), σ = 3", normal(RNG.normal(size=300), 3), (2000, 5000, 12_000)),
        ("2 designs, a gap of σ/6", normal([0, 1], 6), (20, 100, 500)),
        ("inventory, paired", paired, (30, 60, 120)),
        ("the best has 100 times the variance", normal(TEN, [10] + [1] * 9), (50, 300, 1000)),
        ("skewed noise", skewed, (100, 400, 1500)),
        ("0/1, rates 0.1 and 0.02", rare, (100, 500, 1500)),
        ("9 tied, σ/4 behind the best", normal(TEN > 0, 4), (100, 500, 1500)),
        ("all within σ/10", normal(TEN / 100, 1), (100, 1000, 3000)),
    ):
        found = [case.outcomes(1000, budget=budget) for budget in sizes]
        cells = [
            f"{n:,}: {pcs:.2f} / {rate:.2f}" for n, (rate, pcs, _) in zip(sizes, found, strict=True)
        ]
        rows.append((name, *cells))
    table(
        "Reported and true probability of correct selection",
        "Each cell is a budget for `auto`, then the mean `.pcs` / the true rate, over 1,000 runs.",
        ["Designs", "Small budget", "Middling", "Large"],
        rows,
    )
    rows = []
    for name, case, gap, runs in (
        ("2 designs, a gap of σ/6", normal([0, 1], 6), 1, 2000),
        ("9 tied, σ/4 behind the best", normal(TEN > 0, 4), 1, 2000),
        ("499 tied, σ behind the best", normal(np.arange(500) > 0, 1), 1, 500),
        ("inventory, paired", paired, 1.78, 2000),
        ("0/1, rates 0.1 and 0.02", rare, 0.08, 1000),
    ):
        rate, pcs, spent = case.outcomes(runs, confidence=0.95, indifference=gap)
        rows.append((name, runs, rate, pcs, spent))
    table(
        "Kim and Nelson's guarantee at a confidence of 0.95",
        "The indifference is the true gap, which is the worst case that the guarantee covers.",
        ["Designs", "Runs", "Right", "Mean `.pcs`", "Mean replications"],
        rows,
    )


def confidence_on_random_cases(cases=150, runs=60):
    errors = []
    for _ in range(cases):
        case, options = random_case(RNG)
        found = (case.run(RNG, **options) for _ in range(runs))
        errors.append([search.pcs - right for search, right in found])
    bias, margin = np.mean(errors, axis=1), np.std(errors, axis=1) / np.sqrt(runs)
    table(
        "Reported and true probability on problems drawn at random",
        f"{runs} runs on each problem. A problem is counted if "
        "it is outside the band by more than one standard error.",
        ["Problems", "Mean `.pcs` less true rate", "Too high by over 0.03", "Too low by over 0.15"],
        [(cases, bias.mean(), int(sum(bias > 0.03 + margin)), int(sum(bias < -0.15 - margin)))],
    )


if __name__ == "__main__":
    setting("scipy")
    independent, common = inventory(paired=(False, True))
    budgets(independent, common)
    stopping(common)
    confidence(common)
    confidence_on_random_cases()
