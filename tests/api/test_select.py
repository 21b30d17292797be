import itertools
import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import gradless as gl

RULES = [{"method": name} for name in ("auto", "equal", "ocba", "ocba_m")]
RULES.append({"method": "kn", "indifference": 0.5})
every_rule = pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["method"])
both_ways = pytest.mark.parametrize("paired", [True, False])


def noisy(design, rng):
    return design + rng.normal(size=8)[int(design) % 8]


@every_rule
@both_ways
@pytest.mark.parametrize("budget", [40, 41, 101])
def test_the_budget_is_never_exceeded(rule, paired, budget):
    calls = []

    def simulate(design, rng):
        calls.append(design)
        return 9 * noisy(design, rng)

    result = gl.select(simulate, 4, budget=budget, common_random_numbers=paired, seed=0, **rule)
    assert len(calls) == result.nfev == budget
    assert result.counts.tolist() == np.bincount(calls).tolist()


@every_rule
@both_ways
@pytest.mark.parametrize(
    ("means", "deviations"),
    [
        ([-5, -9, -7], [1, 1, 1]),
        ([3, 0, 2], [1, 0, 1]),
        ([2, 0, 3], [0, 1, 1]),
        ([2, 0], [1, 1]),
        ([2, 0, 1e300], [1, 1, 0]),
        ([1e9 + 2, 1e9, 1e9 + 4], [1, 1, 1]),
    ],
    ids=["negative", "steady best", "steady rival", "two", "penalty", "far from zero"],
)
def test_awkward_designs_get_the_right_choice(rule, paired, means, deviations):
    def simulate(i, rng):
        return means[i] + deviations[i] * rng.normal(size=3)[i]

    result = gl.select(
        simulate, len(means), budget=200, common_random_numbers=paired, seed=0, **rule
    )
    assert result.index == 1
    assert result.pcs > 0.7


@every_rule
@both_ways
@pytest.mark.parametrize("deviation", [0, 1])
def test_tied_designs_share_the_budget(rule, paired, deviation):
    def simulate(mean, rng):
        return mean + deviation * rng.normal()

    result = gl.select(
        simulate, [9, 1, 1], budget=300, common_random_numbers=paired, seed=0, **rule
    )
    assert result.best == 1
    assert result.counts.max() <= 0.6 * result.nfev
    assert result.guaranteed or result.pcs < 0.95


@pytest.mark.parametrize("method", ["auto", "ocba"])
@pytest.mark.parametrize("scale", [2.0**-60, 2.0**60, -1.0])
def test_scale_and_sign_change_nothing(method, scale):
    plain = gl.select(noisy, 6, budget=150, method=method, seed=0)
    scaled = gl.select(
        lambda d, rng: scale * noisy(d, rng),
        6,
        budget=150,
        method=method,
        maximize=scale < 0,
        seed=0,
    )
    assert scaled.counts.tolist() == plain.counts.tolist()
    np.testing.assert_allclose(scaled.means, scale * plain.means)
    assert scaled.pcs == pytest.approx(plain.pcs)


@every_rule
@pytest.mark.parametrize("failure_rate", [1.0, 0.9])
def test_a_design_that_keeps_failing_is_dropped_quickly(rule, failure_rate):
    def simulate(design, rng):
        return np.nan if design == -8 and rng.random() < failure_rate else noisy(design, rng)

    result = gl.select(simulate, [-8, 2, 1, 3], budget=1000, seed=0, **rule)
    assert result.best == 1
    assert result.counts[0] <= 15
    assert np.isnan(result.means[0])
    assert f" 1 of the {len(result.designs)} designs kept failing." in result.message


def test_a_leader_that_starts_to_fail_is_dropped():
    calls = itertools.count()

    def simulate(design, rng):
        return np.inf if next(calls) > 200 and design == 0 else noisy(design, rng)

    result = gl.select(simulate, 3, budget=2000, seed=0)
    assert result.best == 1
    assert result.failures < 100


@every_rule
def test_occasional_errors_are_survived_with_one_warning(rule):
    calls = itertools.count()

    def flaky(design, rng):
        if next(calls) % 7 == 0:
            raise OSError("licence")
        return noisy(design, rng)

    with pytest.warns(gl.FailedEvaluationsWarning, match="licence") as caught:
        result = gl.select(flaky, 5, budget=400, seed=0, **rule)
    assert (result.best, len(caught), result.guaranteed) == (0, 1, False)
    assert np.isfinite(result.means).all()


@every_rule
def test_when_everything_fails_nothing_is_chosen(rule):
    result = gl.select(lambda _: np.nan, 3, budget=1000, **rule)
    assert (result.best, result.success, result.status, result.pcs) == (None, False, "failed", 0)
    assert result.nfev < 30


def test_a_typo_is_raised():
    with pytest.raises(NameError):
        gl.select(lambda _: nmae, 3, budget=100)  # noqa: F821


def test_replications_share_their_random_numbers_by_default():
    def draws(**options):
        seen = [[], []]
        gl.select(lambda i, rng: seen[i].append(rng.random()) or 0, 2, budget=10, **options)
        return seen

    first, second = draws(method="equal")
    assert first == second
    assert len(set(first)) == 5
    assert len(set(itertools.chain(*draws(common_random_numbers=False)))) == 10


def test_shared_noise_cancels_out_of_the_confidence():
    result = gl.select(lambda d, rng: d + rng.normal(0, 100), 10, budget=4000, seed=0)
    assert result.best == 0
    assert result.pcs > 0.99


@every_rule
@both_ways
@pytest.mark.parametrize("budget", [None, 400])
def test_a_seed_fixed_inside_the_simulation_is_pointed_out(rule, paired, budget):
    def simulate(design, rng):
        return 9 * abs(design - 1) + np.random.default_rng(1).normal()

    result = gl.select(simulate, 3, budget=budget, common_random_numbers=paired, seed=0, **rule)
    assert "No replication differed" in result.message
    assert (result.best, result.pcs, result.guaranteed) == (1, 0.5, False)
    assert np.isnan(result.stderr).all()
    if budget is None or rule["method"] == "kn":
        assert (result.status, result.success) == ("no_noise", False)
        assert result.nfev < 400


@pytest.mark.parametrize(("confidence", "risk"), [(None, 0.05), (0.99, 0.01)])
def test_the_result_says_how_rare_an_event_it_could_have_missed(confidence, risk):
    result = gl.select(noisy, [0, 0.5, 9], budget=100, confidence=confidence, seed=0)
    chosen, fewest = result.counts[result.index], result.counts[2]
    assert binom.pmf(0, chosen, result.unseen_loss) == pytest.approx(risk)
    assert binom.pmf(0, fewest, result.unseen_gain) == pytest.approx(risk)
    said = [float(each) / 100 for each in re.findall(r"([\d.]+)%", result.message)]
    assert said == pytest.approx([result.unseen_loss, result.unseen_gain], rel=0.05)
    assert "differed" not in result.message


def test_a_budget_too_small_for_the_confidence_is_told_what_it_takes():
    cut = gl.select(noisy, [0, 30, 60], confidence=0.95, budget=100, seed=0)
    whole = gl.select(noisy, [0, 30, 60], confidence=0.95, seed=0)
    assert (cut.best, cut.success, whole.success) == (0, False, True)
    assert f"at least {whole.nfev} replications" in cut.message


def test_independent_means_and_errors_are_the_sample_ones(rng):
    seen = [[], [], []]

    def simulate(i):
        seen[i].append(rng.normal(i, 1 + i))
        return seen[i][-1]

    result = gl.select(simulate, 3, budget=90)
    np.testing.assert_allclose(result.means, [np.mean(each) for each in seen])
    np.testing.assert_allclose(
        result.stderr**2, [np.var(each, ddof=1) / len(each) for each in seen]
    )


def test_a_seed_repeats_the_run_with_any_number_of_workers():
    def simulate(design, rng):
        return rng.normal(design, 1 + design % 3)

    first = gl.select(simulate, 8, budget=120)
    again = gl.select(simulate, 8, budget=120, seed=first.seed, workers=2)
    assert first.means.tolist() == again.means.tolist()


def test_without_a_budget_a_clear_case_stops_early_and_a_tie_stops_at_the_cap():
    clear, tie = gl.select(noisy, [0, 3, 6], seed=0), gl.select(float, [1, 1])
    assert (clear.status, clear.success) == ("converged", True)
    assert clear.nfev < 400
    assert (tie.nfev, tie.success) == (20_200, False)
    assert "indifference" in tie.message


def test_a_budget_that_ends_kim_and_nelson_voids_the_guarantee():
    whole = gl.select(noisy, [0, 1.1, 2.1], indifference=0.05, seed=0)
    assert (whole.method, whole.guaranteed, whole.success) == ("kn", True, True)
    for budget, holds in ((whole.nfev, True), (whole.nfev - 1, False)):
        cut = gl.select(noisy, [0, 1.1, 2.1], indifference=0.05, budget=budget, seed=0)
        assert cut.guaranteed == cut.success == holds
        assert ("guarantee does not hold" in cut.message) != holds


def test_the_best_few_come_best_first():
    result = gl.select(noisy, [5, 1, 7, 2, 4], top=3, budget=200, seed=0)
    assert (result.top, result.top_indices.tolist(), result.best) == ([1, 2, 4], [1, 3, 4], 1)


def test_one_design_is_chosen_at_once():
    result = gl.select(noisy, [3], seed=0)
    assert (result.best, result.pcs, result.nfev) == (3, 1, 2)


def test_a_time_limit_keeps_the_replications_that_were_made(monkeypatch):
    calls = []
    monkeypatch.setattr("gradless.clock.now", lambda: len(calls))
    result = gl.select(
        lambda d: calls.append(d) or -d, 5000, budget=10**6, method="equal", max_time=10_000
    )
    assert result.status == "max_time"
    assert result.counts.sum() == result.nfev == len(calls) < 15_000
    assert result.best == max(calls)


def test_an_interrupt_carries_the_best_so_far():
    calls = itertools.count()

    def simulate(design, rng):
        if next(calls) == 100:
            raise KeyboardInterrupt
        return noisy(design, rng)

    with pytest.raises(KeyboardInterrupt) as caught:
        gl.select(simulate, 4, budget=1000, seed=0)
    assert (caught.value.result.best, caught.value.result.status) == (0, "interrupted")


@pytest.mark.parametrize(
    "designs",
    [
        [{0: 2.0}, {0: 1.0}],
        np.array([[2.0], [1.0]]),
        pd.DataFrame({0: [2.0, 1.0]}),
        ([x] for x in (2.0, 1.0)),
    ],
    ids=["dicts", "array", "DataFrame", "generator"],
)
def test_designs_can_be_of_any_kind_and_survive_being_changed(designs):
    def simulate(design):
        design[0] += 10
        return design[0]

    result = gl.select(simulate, designs, budget=20)
    assert (result.best[0], result.means.tolist()) == (1, [12, 11])
    assert pd.DataFrame(result.table())["count"].sum() == 20


@pytest.mark.parametrize(
    ("designs", "options", "message"),
    [
        (10, {"budget": 19}, "least that works is 20"),
        (10, {"budget": 99, "method": "ocba"}, "least that works is 100"),
        (10, {"budget": 49, "first_stage": 5}, "least that works is 50"),
        (10, {"method": "obca"}, "Did you mean 'ocba'"),
        (10, {"method": "kn"}, "needs indifference"),
        (10, {"method": "kn", "indifference": 1, "top": 2}, "one design"),
        (10, {"indifference": 0}, "above zero"),
        (10, {"confidence": 95}, "confidence = 95"),
        (10, {"top": 11}, "top = 11"),
        (10, {"common_random_numbers": True}, "named rng"),
        ([], {}, "empty"),
        ("abc", {}, "list of designs"),
        (range(10**9), {}, "over the limit"),
    ],
)
def test_bad_arguments_are_refused_before_any_replication(designs, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gl.select(lambda _: pytest.fail("called"), designs, **options)
