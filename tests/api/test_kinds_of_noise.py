"""Slight noise, rare events and noisy limits. Rates are tested over many seeds."""

import numpy as np
import pytest
from scipy.optimize import rosen
from scipy.stats import gamma

import gradless as gl
from gradless import queues

SQUARE = [(-3, 3)] * 2


def bowl(x):
    return np.sum((x - 1) ** 2)


def hartmann(x):
    """Hartmann's function of six variables, less its published minimum."""
    a = [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14]]
    a += [[3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]]
    p = [[1312, 1696, 5569, 124, 8283, 5886], [2329, 4135, 8307, 3736, 1004, 9991]]
    p += [[2348, 1451, 3522, 2883, 3047, 6650], [4047, 8828, 8732, 5743, 1091, 381]]
    return 3.322368 - np.exp(-(a * (x - 1e-4 * np.array(p)) ** 2).sum(axis=1)) @ [1, 1.2, 3, 3.2]


def hidden(f, seed):
    """Return `f(x, rng)` as a function that does not say that it is random."""
    rng = np.random.default_rng([seed, 1])
    return lambda x: f(x, rng)


def declared(f, seed):
    return f


either_way = pytest.mark.parametrize("given", [hidden, declared])


@either_way
@pytest.mark.parametrize(
    ("f", "size", "budget"), [(lambda x: np.sum((x - 0.8) ** 2), 3, 20), (hartmann, 6, 100)]
)
def test_slight_noise_leaves_a_small_budget_to_the_search(f, size, budget, given):
    runs = [
        gl.minimize(
            given(lambda x, rng: f(x) + 1e-6 * rng.normal(), seed),
            bounds=[(0, 1)] * size,
            budget=budget,
            seed=seed,
        )
        for seed in range(7)
    ]
    assert np.median([f(run.x) for run in runs]) < 1e-4
    assert sum(run.stderr > 0 for run in runs) >= 5
    assert all(f(run.x) < run.history.fun.min() + 1e-5 for run in runs)


@pytest.mark.parametrize("method", ["auto", "cmaes"])
def test_slight_noise_costs_few_more_evaluations(method):
    def spent(size, seed):
        f = hidden(lambda x, rng: rosen(x) + size * rng.normal(), seed)
        result = gl.minimize(f, [-1.2, 1], target=1e-3, method=method, seed=seed)
        assert result.status == "target"
        return result.nfev

    ratios = [spent(1e-6, seed) / spent(0, seed) for seed in range(15)]
    assert np.median(ratios) < 1.35


def test_slight_noise_leaves_the_restarts_their_share():
    def f(x, rng):
        return np.sum((x - 2) ** 2 + 3 - 3 * np.cos(2 * np.pi * x)) + 1e-7 * rng.normal()

    runs = [gl.minimize(f, bounds=[(-5, 5)] * 2, budget=3000, seed=seed) for seed in range(5)]
    assert np.median([run.fun for run in runs]) < 1e-5


@either_way
def test_a_rare_loss_is_seen_and_avoided(given):
    def f(x, rng):
        return bowl(x) + 100 * (x[0] > 0.5 and rng.random() < 0.1)

    runs = [gl.minimize(given(f, seed), bounds=SQUARE, budget=500, seed=seed) for seed in range(7)]
    assert np.median([bowl(run.x) + 10 * (run.x[0] > 0.5) for run in runs]) < 0.42


def test_a_rare_loss_that_first_strikes_during_averaging_is_avoided():
    def f(x, rng):
        return bowl(x) + 0.05 * rng.normal() + 100 * (x[0] > 0.5 and rng.random() < 0.1)

    runs = [gl.minimize(hidden(f, seed), bounds=SQUARE, budget=500, seed=seed) for seed in range(6)]
    assert sum(run.x[0] < 0.5 for run in runs) >= 3


def test_a_sale_that_is_lost_more_often_as_the_price_rises_is_no_rare_loss():
    def f(x, rng):
        return x[0] * (rng.random() < np.exp(-x[0] / 40))

    runs = [gl.maximize(hidden(f, s), bounds=[(0, 1000)], budget=2000, seed=s) for s in range(14)]
    # The mean is best at 40, and a third of that at 130.
    assert sum(run.x[0] > 130 for run in runs) <= 1


def test_a_rare_loss_that_can_happen_anywhere_does_not_blur_the_answer():
    def f(x, rng):
        return bowl(x) + 100 * (rng.random() < 0.05)

    runs = [gl.minimize(hidden(f, seed), bounds=SQUARE, budget=500, seed=seed) for seed in range(5)]
    assert np.median([bowl(run.x) for run in runs]) < 1e-3


@pytest.mark.parametrize(
    ("deviation", "given", "method"),
    [(0.1, hidden, "auto"), (1, hidden, "auto"), (1, declared, "auto"), (0.1, declared, "cmaes")],
)
def test_a_noisy_limit_is_kept_with_the_margin_that_the_evidence_needs(deviation, given, method):
    def limit(x, rng):
        return x.sum() - 1 + deviation * rng.normal()

    runs = [
        gl.minimize(
            bowl, bounds=SQUARE, constraints=given(limit, s), budget=600, method=method, seed=s
        )
        for s in range(16)
    ]
    margins = np.array([1 - run.x.sum() for run in runs]) / deviation
    assert np.sum((margins >= 0) & [run.success for run in runs]) >= 12
    assert np.median(margins) < 0.6
    misses = [(run.outputs["g0"] + 1 - run.x.sum()) / run.outputs_stderr["g0"] for run in runs]
    assert np.median(np.abs(misses)) < 2
    assert "g0 = " in runs[0].message


@pytest.mark.parametrize("deviation", [0.1, 1])
def test_the_rate_of_an_event_is_kept_within_its_limit(deviation):
    def limit(x, rng):
        return float(x.sum() - 1 + deviation * rng.normal() > 0) - 0.01

    runs = [
        gl.minimize(bowl, bounds=SQUARE, constraints=hidden(limit, seed), budget=1000, seed=seed)
        for seed in range(8)
    ]
    # The rate is 1% at 2.326 deviations.
    assert sum(run.success and run.x.sum() < 1 - 2.326 * deviation for run in runs) >= 6
    assert all(run.outputs_stderr["g0"] > 0 for run in runs)


def test_a_named_objective_has_its_error_among_the_outputs():
    result = gl.minimize(
        lambda x, rng: {"cost": rng.normal(x @ x)}, bounds=SQUARE, objective="cost", budget=200
    )
    assert result.outputs_stderr == {"cost": result.stderr}
    assert result.stderr > 0


def test_too_few_evaluations_to_show_a_rate_are_no_success():
    def limit(x, rng):
        return float(x.sum() - 1 + rng.normal() > 0) - 0.001

    result = gl.minimize(bowl, bounds=SQUARE, constraints=limit, budget=300, seed=0)
    assert not result.success
    assert result.status in ("unproven", "infeasible")


def test_a_noisy_limit_that_cannot_be_met_is_no_success():
    def limit(x, rng):
        return 0.3 + x @ x + rng.normal()

    runs = [
        gl.minimize(bowl, bounds=SQUARE, constraints=limit, budget=500, seed=s) for s in range(5)
    ]
    assert not any(run.success for run in runs)


def test_the_fewest_agents_meet_the_service_level():
    rates = {"arrival_rate": 10, "service_rate": 0.25, "abandon_rate": 0.3}

    def day(p, rng):
        run = queues.simulate(f"M/M/{p['agents']}+M", customers=10_000, seed=rng, **rates)
        return {"agents": p["agents"], "served": run.service_level(1 / 3).mean}

    exact = {n: queues.solve(f"M/M/{n}+M", **rates).service_level(1 / 3) for n in range(41, 46)}
    options = {"objective": "agents", "constraints": {"served": (0.8, None)}, "budget": 300}
    runs = [
        gl.minimize(day, space={"agents": gl.Integer(30, 60)}, seed=s, **options) for s in range(5)
    ]
    fewest = min(n for n, level in exact.items() if level >= 0.8)
    assert sum(run.success and run.x["agents"] == fewest for run in runs) >= 4


@either_way
def test_loud_noise_does_not_hide_a_scale(given):
    def f(x, rng):
        return np.sum(((x - [137e-9, 70e9]) / [30e-9, 20e9]) ** 2) + 0.1 * rng.normal()

    runs = [gl.minimize(given(f, s), [0, 0], bounds=[(0, None)] * 2, seed=s) for s in range(5)]
    assert np.median([run.x for run in runs], axis=0) == pytest.approx([137e-9, 70e9], rel=0.1)


def test_a_few_values_without_the_rare_loss_do_not_meet_a_target():
    def f(x, rng):
        return bowl(x) + 0.5 * rng.normal() + 100 * (rng.random() < 0.04)

    runs = [gl.minimize(f, bounds=SQUARE, target=2, budget=1000, seed=seed) for seed in range(20)]
    assert sum(run.success for run in runs) <= 2


def test_the_error_allows_for_a_rare_loss_that_the_last_evaluations_missed():
    def f(x, rng):
        return bowl(x) + 0.1 * rng.normal() + 200 * (rng.random() < 0.01)

    options = {"bounds": SQUARE, "budget": 1000, "method": "cmaes"}
    runs = [gl.minimize(hidden(f, seed), seed=seed, **options) for seed in range(12)]
    assert sum(abs(run.fun - bowl(run.x) - 2) < 1.96 * run.stderr for run in runs) >= 9


def test_wide_bounds_do_not_make_loud_noise_slight():
    def profit(x, rng):
        return 12 * min(x[0], rng.gamma(4, 2500)) - 5 * x[0]

    runs = [gl.maximize(hidden(profit, s), bounds=[(0, 1e9)], seed=s) for s in range(12)]
    orders = np.array([run.x[0] for run in runs]) / gamma.ppf(7 / 12, 4, scale=2500)
    assert np.sum(np.abs(orders - 1) < 0.4) >= 10
    assert np.median([run.nfev for run in runs]) > 800


def test_a_limit_that_flattens_out_is_retreated_from():
    def f(x, rng):
        return {"cost": x @ [1, 2], "wait": rng.exponential([1, 2] / x).sum()}

    options = {"objective": "cost", "constraints": {"wait": (None, 1)}, "budget": 1500}
    runs = [gl.minimize(f, bounds=[(0.5, 20)] * 2, seed=s, **options) for s in range(16)]
    assert sum(run.success and np.sum([1, 2] / run.x) <= 1 for run in runs) >= 14
