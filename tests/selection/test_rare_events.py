"""Choices that a handful of equal or skewed values would get wrong."""

import numpy as np
import pytest
from scipy.stats import binom, gamma, lognorm, lomax

from gradless.selection.selector import Selector

DEMANDS = gamma(4, scale=10).ppf((np.arange(4096) + 0.5) / 4096)

both_ways = pytest.mark.parametrize("paired", [True, False])


def searches(simulate, size, runs, paired, **options):
    """Yield finished searches. `simulate` takes the designs and a uniform number for each."""
    rng = np.random.default_rng(1)
    for _ in range(runs):
        search, uniforms = (
            Selector(size, common_random_numbers=paired, **options),
            rng.random(2**15),
        )
        while search.stop_reason is None:
            designs = search.ask()
            search.tell(simulate(designs, uniforms.take(search.streams, mode="wrap")))
        yield search


def assert_seldom_wrong(finished, best, allowed=0.05):
    wrong = [set(search.chosen) != best for search in finished]
    assert sum(wrong) <= binom.isf(1e-3, len(wrong), allowed)


def newsvendor(orders):
    def cost(designs, uniforms):
        left = np.take(orders, designs) - DEMANDS[(uniforms * len(DEMANDS)).astype(int)]
        return np.maximum(left, -9 * left)

    return cost


def events(fixed, sizes, apart=False):
    """Each design costs `fixed`, and with a chance of 5% its size more."""

    def cost(designs, uniforms):
        strikes = (uniforms + apart * 0.618 * designs) % 1 < 0.05
        return np.take(fixed, designs) + np.take(sizes, designs) * strikes

    return cost


def test_a_newsvendor_orders_the_critical_fractile():
    # The best order is the demand's quantile at 9/10, which is 66.8.
    assert_seldom_wrong(searches(newsvendor([40, 50, 60, 70, 80]), 5, 120, True), {3}, 0.02)


def test_a_newsvendor_keeps_the_guarantee():
    finished = list(searches(newsvendor([30, 50, 70, 90]), 4, 200, True, indifference=5))
    assert all(search.guaranteed for search in finished)
    assert_seldom_wrong(finished, {2}, 0.02)


@both_ways
@pytest.mark.parametrize("options", [{}, {"indifference": 4}], ids=["auto", "indifference"])
@pytest.mark.parametrize(
    ("fixed", "sizes", "maximize"),
    [([1, 2], [100, 0], False), ([1, 2], [0, -100], False), ([2, 1], [0, 100], True)],
    ids=["loss", "gain", "maximized gain"],
)
def test_a_rare_event_is_waited_for(fixed, sizes, maximize, options, paired):
    finished = searches(events(fixed, sizes), 2, 40, paired, maximize=maximize, **options)
    assert_seldom_wrong(finished, {1}, 0.02)


@both_ways
def test_the_best_few_hide_no_rare_loss(paired):
    simulate = events([2, 3, 1], [0, 0, 100])
    assert_seldom_wrong(searches(simulate, 3, 60, paired, top=2), {0, 1}, 0.02)


def test_one_jackpot_is_found_among_fifty_designs():
    simulate = events(np.arange(50), -4000 * (np.arange(50) == 40))
    assert_seldom_wrong(searches(simulate, 50, 20, True), {40})


@both_ways
def test_of_many_risky_designs_none_wins_by_its_luck(paired):
    simulate = events([2] + [1] * 19, [0] + [60] * 19, apart=True)
    assert_seldom_wrong(searches(simulate, 20, 40, paired, indifference=2), {0}, 0.02)


def test_a_few_small_claims_do_not_pass_for_all_claims():
    def cost(insured, uniforms):
        claims = -100 * np.log(np.minimum(uniforms / 0.05, 1))  # They average 5 a replication.
        return np.where(insured, 3.0, claims)

    assert_seldom_wrong(searches(cost, 2, 250, True, indifference=2), {1}, 0.03)


@pytest.mark.parametrize(
    ("law", "fee", "maximize", "paired"),
    [(lognorm(2), 0.75, False, True), (lomax(2.1), 0.8, True, False)],
    ids=["lognormal costs", "Pareto gains"],
)
def test_a_long_tail_is_not_taken_to_end_with_the_values(law, fee, maximize, paired):
    amounts = law.ppf((np.arange(2**16) + 0.5) / 2**16)
    amounts /= amounts.mean()

    def simulate(fixed, uniforms):
        return np.where(fixed, fee, amounts[(uniforms * len(amounts)).astype(int)])

    # Wrong choices come early, so the budget hides few of them.
    options = {"confidence": 0.9, "indifference": 1 - fee, "maximize": maximize, "budget": 1500}
    finished = list(searches(simulate, 2, 400, paired, **options))
    claims = [search.recommendation for search in finished if search.guaranteed]
    assert claims.count(int(maximize)) <= 0.1 * len(finished)
    assert len(claims) > len(finished) / 4


def test_a_rivals_wild_losses_do_not_keep_a_steady_leader_in_doubt():
    def cost(designs, uniforms):
        return np.where(designs, 1 + uniforms**-0.9, uniforms)

    assert all(search.spent < 5000 for search in searches(cost, 2, 20, False))


def test_a_loss_on_streams_that_a_rival_never_had_is_not_charged_to_it():
    # Too many designs to search each in full. All but the last lose on the same streams.
    simulate = events([*np.linspace(1, 2, 999), 3], [1000] * 999 + [0])
    assert_seldom_wrong(searches(simulate, 1000, 12, True), {999}, 0.02)


@pytest.mark.parametrize("options", [{}, {"indifference": 1}], ids=["auto", "indifference"])
@pytest.mark.parametrize("confidence", [0.9, 0.99, 0.9999])
def test_the_evidence_grows_with_the_confidence(confidence, options):
    (search,) = searches(lambda i, u: 50 * i + u, 3, 1, True, confidence=confidence, **options)
    assert search.pcs >= confidence
    assert (1 - confidence) / 1000 < 0.95 ** search.counts.min() < 1 - confidence


@both_ways
@pytest.mark.parametrize("budget", [40, 100, 200])
def test_a_budget_claims_no_more_than_its_replications_could_have_seen(budget, paired):
    (search,) = searches(lambda i, u: 50 * i + u, 2, 1, paired, budget=budget)
    assert 0.5 < search.pcs <= 1 - 0.95 ** search.counts.min()


def test_a_steady_rival_is_searched_beside_a_noisy_leader():
    (search,) = searches(lambda i, u: np.where(i, 50, u), 2, 1, False, budget=400)
    assert search.counts.min() > 150
