import itertools
import time

import numpy as np
import pytest
from scipy.optimize import rosen

import gradless as gl

BOX = [(-5, 5)] * 3


def bowl(x):
    return ((x - 1) ** 2).sum(axis=-1)


def with_noise(f, seed, size=1.0):
    rng = np.random.default_rng(seed)
    return lambda x: f(x) + size * rng.normal(size=x.shape[:-1])


@pytest.mark.parametrize(("method", "budget"), [("auto", 1000), ("auto", 24), ("cmaes", 300)])
def test_the_value_is_unbiased_and_its_interval_covers(method, budget):
    runs = [
        gl.minimize(
            with_noise(bowl, s), bounds=BOX, budget=budget, method=method, batch=True, seed=s
        )
        for s in range(120)
    ]
    errors = np.array([run.fun - bowl(run.x) for run in runs])
    assert abs(errors.mean()) < 3.5 * errors.std() / len(errors) ** 0.5
    assert 0.89 < np.mean(np.abs(errors) < [1.96 * run.stderr for run in runs]) < 1


def test_regression_resolves_far_below_the_noise():
    regrets = [
        bowl(gl.minimize(with_noise(bowl, s), bounds=BOX, budget=2000, batch=True, seed=s).x)
        for s in range(5)
    ]
    assert np.median(regrets) < 0.003


def test_noise_in_proportion_to_the_cost_does_not_stop_convergence(rng):
    result = gl.minimize(lambda x: bowl(x) * rng.lognormal(0, 0.3), bounds=BOX, budget=2000, seed=0)
    assert bowl(result.x) < 1e-10


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: lambda x: float(rng.random() < 1 - 0.9 * np.exp(-bowl(x) / 9)),
        lambda rng: lambda x: np.nan if not x.any() else bowl(x) + rng.normal(),
        lambda rng: lambda x: bowl(x) + (bowl(x) < 1) * rng.normal(),
        lambda rng: lambda x: 1e9 + bowl(x) + rng.normal(),
    ],
    ids=["coin", "failed start", "only near the optimum", "large offset"],
)
def test_finds_noise_that_hides_at_first(make):
    runs = [
        gl.minimize(make(np.random.default_rng(s)), bounds=BOX, budget=1500, seed=s)
        for s in range(4)
    ]
    assert all("noisy" in run.message for run in runs)
    assert np.median([bowl(run.x) for run in runs]) < 1


@pytest.mark.parametrize("jitter", [1e-15, 1e-12])
def test_rounding_jitter_costs_neither_accuracy_nor_speed(jitter, rng):
    options = {"x0": [-1.2, 1, 0], "target": 1e-9, "seed": 0}
    shaky = gl.minimize(lambda x: (1 + rosen(x)) * (1 + jitter * rng.normal()) - 1, **options)
    assert (shaky.status, shaky.stderr) == ("target", pytest.approx(0, abs=1e-9))
    assert shaky.nfev < 2 * gl.minimize(rosen, **options).nfev


def test_the_user_can_overrule_the_check(rng):
    assert gl.minimize(with_noise(bowl, 0), bounds=BOX, budget=200, noisy=False).stderr == 0
    assert "noisy" in gl.minimize(bowl, bounds=BOX, budget=200, noisy=True).message


@pytest.mark.parametrize("budget", [2, 4, 5])
def test_a_tiny_budget_gives_no_standard_error(budget):
    result = gl.minimize(with_noise(bowl, 0), bounds=BOX, budget=budget, noisy=True, seed=0)
    assert result.nfev == budget
    assert np.isnan(result.stderr)
    assert "stderr is NaN" in result.message


def test_a_lucky_draw_does_not_meet_the_target_but_a_true_mean_does():
    lucky, real = (
        gl.minimize(with_noise(bowl, 0), bounds=BOX, budget=3000, target=t, seed=0)
        for t in (-1, 1.5)
    )
    assert lucky.history.fun.min() < -1
    assert (lucky.success, lucky.nfev) == (False, 3000)
    assert real.status == "target"
    assert bowl(real.x) < 1.5
    assert real.nfev < 1500


def test_a_time_limit_leaves_time_for_the_estimate():
    noisy = with_noise(bowl, 0)
    gl.minimize(noisy, bounds=BOX, budget=400)
    result = gl.minimize(
        lambda x: time.sleep(0.001) or noisy(x), bounds=BOX, budget=10**6, max_time=2, seed=0
    )
    assert result.status == "max_time"
    assert "fresh" in result.message


def test_random_numbers_are_shared_within_a_generation_and_fresh_at_the_end():
    draws = []

    def f(x, rng):
        draws.append(rng.random())
        return bowl(x) + draws[-1]

    result = gl.minimize(f, bounds=BOX, method="cmaes", budget=1000, seed=0)
    shared = [len(list(run)) for _, run in itertools.groupby(draws)]
    assert shared.count(8) > 30
    assert len(set(draws[:500])) == len(list(itertools.groupby(draws[:500])))
    assert len(set(draws[-30:]) - set(draws[:-30])) == 30
    assert bowl(result.x) < 1e-6


def test_common_random_numbers_do_not_fit_one_sample_path():
    def f(x, rng):
        return bowl(x - rng.normal(size=3))

    # One path's own optimum is 3 above the mean's, on average.
    assert bowl(gl.minimize(f, bounds=BOX, budget=3000, seed=0).x) < 0.4


def test_a_random_objective_gives_the_same_run_on_any_workers():
    runs = [
        gl.minimize(
            lambda x, rng: rosen(x + rng.normal(size=3)),
            bounds=BOX,
            method="cmaes",
            budget=300,
            seed=0,
            workers=w,
        )
        for w in (1, 2)
    ]
    assert np.array_equal(runs[0].history.fun, runs[1].history.fun)


def test_noisy_constraints_hold_on_average(rng):
    result = gl.minimize(
        with_noise(bowl, 0, 0.1),
        bounds=BOX,
        constraints=lambda x: x[0] + 0.1 * rng.normal(),
        budget=3000,
        seed=0,
    )
    assert result.success
    assert result.x[0] < 0.02
    assert bowl(result.x) < 1.5


def test_integers_and_choices_under_noise(rng):
    space = {"n": gl.Integer(0, 30), "c": gl.Choice([3, 0, 1]), "r": gl.Real(-3, 3)}
    result = gl.minimize(
        lambda p: abs(p["n"] - 8) + p["c"] + p["r"] ** 2 + rng.normal(),
        space=space,
        budget=3000,
        seed=0,
    )
    assert result.x == pytest.approx({"n": 8, "c": 0, "r": 0}, abs=0.5)
