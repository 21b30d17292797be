"""How often each rule is right, over many runs of the ask/tell class."""

import numpy as np
import pytest
from scipy.stats import norm

from gradless.selection.selector import Selector

TEN = np.arange(10.0)
SLIPPAGE = np.array([0.0] + [1.0] * 9)


def normal(deviations):
    return lambda means, designs, _, rng: rng.normal(
        means[designs], np.broadcast_to(deviations, means.shape)[designs]
    )


def skewed(means, designs, _, rng):
    return means[designs] - rng.lognormal(0, 1, len(designs))


def coin(means, designs, _, rng):
    return -1.0 * (rng.random(len(designs)) < -means[designs])


def shared_coin(means, designs, luck, _):
    return -1.0 * (luck < norm.ppf(-means)[designs])


def mostly_shared(means, designs, luck, rng):
    return means[designs] + 6 * luck + rng.normal(0, 1, len(designs))


def outcomes(means, simulate, runs, **options):
    """Return the rate of right choices, the mean `pcs` and the mean replications."""
    rng, rows = np.random.default_rng(1), []
    best = set(np.argsort(means)[: options.get("top", 1)])
    for _ in range(runs):
        # Shuffled, so that breaking ties by position cannot help.
        names, luck = rng.permutation(len(means)), rng.normal(size=5000)
        search = Selector(len(means), **options)
        while search.stop_reason is None:
            designs = names[search.ask()]
            search.tell(simulate(means, designs, luck.take(search.streams, mode="wrap"), rng))
        rows.append((set(names[search.chosen]) == best, search.pcs, search.spent))
    return np.mean(rows, axis=0)


def test_equal_allocation_is_right_as_often_as_the_closed_form_says():
    rate, _, _ = outcomes(TEN[:2], normal(6), 1500, method="equal", budget=144, step=140)
    assert rate == pytest.approx(norm.cdf(1), abs=0.04)


def test_choosing_every_design_is_certain():
    assert outcomes(TEN, normal(6), 1, top=10, budget=100)[1] == 1


def test_ocba_needs_under_a_third_of_equal_allocation():
    # Chen, Lin, Yücesan and Chick (2000) reach 99% on this problem with 1,100 against 4,400.
    assert outcomes(TEN, normal(6), 300, method="ocba", budget=1100)[0] > 0.955
    assert outcomes(TEN, normal(6), 600, method="equal", budget=1100, step=1080)[0] < 0.94


@pytest.mark.parametrize(
    ("means", "simulate", "options"),
    [
        (TEN, normal(6), {"budget": 1100}),
        (TEN, normal([10] + [1] * 9), {"budget": 1200}),
        (TEN, normal([1] + [10] * 9), {"budget": 1200}),
        (np.r_[TEN, 1e9], normal([3] * 10 + [1e8]), {"budget": 400}),
        (0.3 * TEN, skewed, {"budget": 1600}),
        (0.08 * SLIPPAGE - 0.1, coin, {"budget": 1500}),
        (0.03 * SLIPPAGE - 0.05, shared_coin, {"budget": 2000, "common_random_numbers": True}),
        (TEN, mostly_shared, {"budget": 80, "common_random_numbers": True}),
        (TEN, normal(6), {"budget": 1200, "common_random_numbers": True}),
        (TEN, normal(3), {"budget": 500, "top": 3}),
        (TEN, normal(3), {"budget": 600, "top": 3, "method": "ocba_m"}),
        (TEN, mostly_shared, {"budget": 130, "common_random_numbers": True, "method": "ocba"}),
    ],
    ids=[
        "ten", "noisy best", "noisy rivals", "one wild design", "skewed", "rare events",
        "paired rare events", "paired", "pairing that does not help", "top three", "ocba_m",
        "paired ocba",
    ],
)  # fmt: skip
def test_the_choice_is_nearly_always_right(means, simulate, options):
    assert outcomes(means, simulate, 120, **options)[0] >= 0.93


@pytest.mark.parametrize("method", ["auto", "equal", "ocba"])
@pytest.mark.parametrize("budget", [120, 1200])
def test_the_reported_confidence_is_close_and_not_too_high(method, budget):
    rate, reported, _ = outcomes(TEN, normal(6), 250, method=method, budget=budget)
    assert rate - 0.28 <= reported <= rate + 0.05


@pytest.mark.parametrize(
    ("means", "deviation", "budget"),
    [(SLIPPAGE, 4, 1000), (np.r_[-5, norm.ppf(np.linspace(0.002, 0.998, 499))], 3, 4000)],
    ids=["tied rivals", "many barely sampled rivals"],
)
def test_a_crowd_of_rivals_does_not_sink_the_reported_confidence(means, deviation, budget):
    rate, reported, _ = outcomes(means, normal(deviation), 120, budget=budget)
    assert rate - 0.45 <= reported <= rate + 0.03


@pytest.mark.parametrize(
    ("means", "deviations", "budget", "most"),
    [
        (TEN / 1000, 1, 1000, 0.3),
        (np.arange(40) / 1000, 1, 400, 0.15),
        (TEN[:2] / 1000, 1, 300, 0.65),
        (TEN, [10] + [1] * 9, 50, 0.55),
    ],
    ids=["ten all but tied", "forty all but tied", "two all but tied", "a noisy best"],
)
def test_a_leader_by_luck_is_not_flattered(means, deviations, budget, most):
    # The true rates are 0.1, 0.03, 0.5 and 0.5. With two designs, a normal tail would give 0.75.
    assert outcomes(means, normal(deviations), 150, budget=budget)[1] <= most


@pytest.mark.parametrize(
    ("means", "simulate", "paired"),
    [(TEN, normal(6), False), (0.03 * SLIPPAGE - 0.05, shared_coin, True)],
)
def test_stopping_at_a_confidence_delivers_it(means, simulate, paired):
    rate, reported, spent = outcomes(means, simulate, 60, common_random_numbers=paired)
    assert min(rate, reported) >= 0.95
    assert spent < 9000


@pytest.mark.parametrize("options", [{}, {"budget": 3500}], ids=["confidence", "budget"])
def test_a_thousand_designs_take_under_half_of_ocbas_first_stage(options):
    rate, _, spent = outcomes(np.arange(1000.0), normal(6), 40, **options)
    assert rate >= 0.9
    assert spent < 5000


@pytest.mark.parametrize(
    ("means", "simulate", "gap", "paired", "runs"),
    [
        (SLIPPAGE, normal(np.linspace(4, 1, 10)), 1, False, 150),
        (SLIPPAGE, mostly_shared, 1, True, 150),
        (np.array([0.0] + [1.0] * 299), normal(1.5), 1, False, 30),
        (np.array([-0.06, -0.01, -0.01]), coin, 0.05, False, 150),
    ],
    ids=["unequal variances", "paired", "many designs", "first outcomes all equal"],
)
def test_kim_and_nelsons_guarantee_holds_in_the_worst_case(means, simulate, gap, paired, runs):
    options = {"confidence": 0.9, "indifference": gap, "common_random_numbers": paired}
    assert outcomes(means, simulate, runs, **options)[0] >= 0.9


def test_kim_and_nelson_drops_a_design_at_the_stage_that_the_formula_gives():
    # Differences of 1 ± 20 have S² = 400 × 100/99 in the first stage, and are exactly 1 after it.
    first = np.array([21.0, -19.0] * 50)
    h_squared = 99 * (0.05 ** (-2 / 99) - 1)
    stage = np.ceil(h_squared * first.var(ddof=1) / 2 / (1 + 1 / 2))
    search = Selector(2, indifference=1, first_stage=100, common_random_numbers=True)
    while search.stop_reason is None:
        designs = search.ask()
        search.tell(designs * [first[n] if n < 100 else 1 for n in search.streams])
    assert search.guaranteed
    assert stage <= search.counts[1] <= stage * 17 / 16 + 1


def test_the_standard_errors_of_corrected_means_cover_the_truth():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        search, luck = Selector(10, budget=300, common_random_numbers=True), rng.normal(size=300)
        while search.stop_reason is None:
            designs = search.ask()
            search.tell(mostly_shared(TEN, designs, luck[search.streams], rng))
        covered.append(np.abs(search.means - TEN) < 2 * search.stderr)
    assert 0.9 < np.mean(covered) < 0.98


def test_streams_start_where_they_are_told_and_are_shared_only_when_asked():
    paired = Selector(3, budget=6, common_random_numbers=True, first_stream=7)
    apart = Selector(3, budget=6, first_stream=7)
    assert paired.ask().tolist() == apart.ask().tolist() == [0, 1, 2, 0, 1, 2]
    assert (paired.streams, apart.streams) == ([7, 7, 7, 8, 8, 8], [7, 8, 9, 10, 11, 12])
    for search in (paired, apart):
        search.tell([3, 1, 2, 3.5, 1.5, 2.5])
    assert (paired.next_stream, apart.next_stream) == (9, 13)
    assert paired.recommendation == apart.recommendation == 1


def test_calls_out_of_turn_are_refused():
    search = Selector(2, budget=4)
    assert (search.recommendation, search.pcs) == (None, 0)
    with pytest.raises(RuntimeError, match="Call ask"):
        search.tell([1, 2, 3, 4])
    search.ask()
    with pytest.raises(ValueError, match="needs 4"):
        search.tell([1])
    search.tell([1, 2, 3, 4])
    with pytest.raises(RuntimeError, match="has ended"):
        search.ask()
