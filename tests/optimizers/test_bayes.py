"""The model-based search, as `auto` uses it on small budgets and by name."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, rosen

import gradless as gl
from gradless.problems import engineering

CENTRE = np.array([0.31, 0.77, 0.18, 0.62, 0.85, 0.4])
MIXED = {
    "rate": gl.Real(1e-6, 1, log=True),
    "width": gl.Integer(1, 512, log=True),
    "dial": gl.Real(0, 10, step=0.5),
    "kind": gl.Choice(["a", "b", "c"]),
}


def cube(size):
    return [(0, 1)] * size


def bowl(x):
    return np.sum((1 + np.arange(len(x))) * (x - CENTRE[: len(x)]) ** 2)


def mixed(p):
    miss = np.log10(p["rate"] / 3e-5) ** 2 + np.log2(p["width"] / 3) ** 2 + (p["dial"] - 8.5) ** 2
    return miss + 3 * (p["kind"] != "c")


def repeats(result):
    return len(result.history) - len(np.unique(result.history.x, axis=0))


def test_a_rippled_funnel_is_followed_far_below_random_search(rng):
    def ackley(x):
        z = 40 * (x - CENTRE)
        ripple = np.exp(np.cos(2 * np.pi * z).mean())
        return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(z**2))) - ripple

    at_random = min(map(ackley, rng.random((100, 6))))
    assert gl.minimize(ackley, bounds=cube(6), budget=100, seed=0).fun < at_random / 2


@pytest.mark.parametrize("budget", [70, 71, 200, 700])
def test_a_curved_valley_reaches_many_digits_on_both_sides_of_the_hand_over(budget):
    assert gl.minimize(rosen, bounds=[(-2, 1.7)] * 2, budget=budget, seed=0).fun < 1e-3


def test_a_mixed_space_moves_every_variable_at_once_and_finds_the_least():
    result = gl.minimize(mixed, space=MIXED, budget=50, seed=0)
    assert (np.ptp(result.history.x[:6], axis=0) > 0).all()
    assert result.x == {"rate": pytest.approx(3e-5, rel=0.1), "width": 3, "dial": 8.5, "kind": "c"}
    assert repeats(result) == 2


@pytest.mark.parametrize("budget", [40, 2000, None])
def test_no_point_is_evaluated_twice(budget):
    space = {"a": gl.Real(0, 1), "b": gl.Integer(0, 9), "c": gl.Choice([0, 1, 2])}
    options = {"budget": budget, "noisy": False, "seed": 0}
    assert not repeats(gl.minimize(lambda p: sum(p.values()), space=space, **options))
    assert not repeats(gl.minimize(np.sum, bounds=cube(3), **options))


@pytest.mark.parametrize("method", ["auto", "bayes"])
def test_a_small_space_is_exhausted(method, rng):
    table = rng.random((4, 3))
    space = {"row": gl.Integer(0, 3), "column": gl.Choice(range(3))}
    result = gl.minimize(
        lambda p: table[p["row"], p["column"]], space=space, budget=50, method=method, noisy=False
    )
    assert (result.status, result.nfev, result.fun) == ("exhausted", 12, table.min())


@pytest.mark.parametrize("workers", [1, 4])
def test_six_variables_are_found_among_a_hundred(workers, rng):
    matter = rng.permutation(100)[:6]
    study = gl.Study(bounds=cube(100), budget=100, workers=workers, seed=0)
    while trials := study.ask(workers):
        for trial in trials:
            study.tell(trial.id, bowl(trial.x[matter]))
    assert study.result().fun < 1e-4


def test_a_variable_that_matters_only_near_the_optimum_is_found_later():
    def f(x):
        return bowl(x[:2]) - 0.1 * x[29] * (bowl(x[:2]) < 0.01)

    assert gl.minimize(f, bounds=cube(30), budget=100, seed=0).fun == pytest.approx(-0.1, abs=1e-3)


def test_three_limits_that_bind_at_once_are_followed_to_the_published_design():
    vessel = engineering.PRESSURE_VESSEL
    result = gl.minimize(
        vessel.cost, bounds=vessel.bounds, constraints=vessel.constraints, budget=60, seed=0
    )
    assert result.success
    assert result.fun < 1.005 * vessel.best_known


def test_more_limits_than_models_are_all_kept():
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    sides = np.column_stack([np.cos(angles), np.sin(angles)])
    result = gl.maximize(
        np.sum, bounds=[(-3, 2)] * 2, constraints=lambda x: sides @ x - 1, budget=40
    )
    assert result.fun == pytest.approx(2**0.5, abs=0.01)


def test_a_mixture_keeps_its_sum():
    total = LinearConstraint(np.ones(3), 1, 1)
    result = gl.minimize(
        lambda x: x**2 @ [1, 2, 4], bounds=cube(3), constraints=total, budget=30, seed=0
    )
    assert result.history.x.sum(axis=1) == pytest.approx(1)
    assert result.fun == pytest.approx(4 / 7, rel=1e-3)


def test_it_leaves_a_start_that_fails_and_learns_where_failures_are():
    def f(x):
        return bowl(x) if x[0] < 0.45 else np.nan

    result = gl.minimize(f, bounds=cube(3), budget=50, seed=0)
    assert result.fun < 1e-4
    assert result.failures < 20


def test_a_pass_or_fail_limit_is_sought_far_from_where_the_cost_is_least():
    def design(x):
        return {"cost": x.sum(), "fails": float(x.prod() < 0.55)}

    limit = {"objective": "cost", "constraints": {"fails": (None, 0)}}
    assert gl.minimize(design, bounds=cube(2), budget=50, seed=0, **limit).success


def test_once_it_has_settled_it_looks_for_a_better_valley():
    def wells(x):
        return min(0.3 + np.sum((x - 0.45) ** 2), 8 * np.sum((x - [0.88, 0.12]) ** 2))

    found = [gl.minimize(wells, bounds=cube(2), budget=70, seed=seed).fun for seed in range(5)]
    assert np.median(found) < 1e-4


def test_first_steps_that_are_far_too_short_grow():
    result = gl.minimize(bowl, [0.9, 0.1], bounds=cube(2), sigma=1e-3, budget=50, seed=0)
    assert result.fun < 1e-6


def test_a_range_of_few_floats_repeats_no_point():
    bounds = [(1e9, 1e9 + 1e-3)] * 2
    result = gl.minimize(lambda x: bowl(1e3 * (x - 1e9)), bounds=bounds, budget=40, noisy=False)
    assert not repeats(result)


def test_under_noise_the_answer_is_well_within_the_noise():
    runs = [
        gl.minimize(lambda x, rng: bowl(x) + rng.normal(0, 0.03), bounds=cube(3), budget=70, seed=s)
        for s in range(5)
    ]
    assert np.median([bowl(run.x) for run in runs]) < 0.01


def test_earlier_results_spare_the_opening(rng):
    points = rng.random((40, 4))
    known = {f"x{i}": points[:, i] for i in range(4)} | {"fun": list(map(bowl, points))}
    assert gl.minimize(bowl, bounds=cube(4), known=known, budget=5, seed=0).fun < 1e-3


def test_a_study_goes_on_past_a_trial_that_stays_out_and_its_log_replays(tmp_path):
    options = {"bounds": cube(3), "budget": 45, "workers": 4, "seed": 0, "log": tmp_path / "lab.db"}
    study = gl.Study(**options)
    slow, *out = study.ask(4)
    while out:
        study.tell(out[0].id, bowl(out.pop(0).x))
        out += study.ask()
    assert [trial.id for trial in gl.Study(**options).pending] == [slow.id]
    assert gl.Study(**options).result().message == study.result().message
    assert (study.result().nfev, repeats(study.result())) == (44, 0)
    assert study.result().fun < 1e-4


def test_a_larger_budget_carries_on_with_the_model(tmp_path):
    options = {"bounds": cube(4), "seed": 0, "noisy": False, "log": tmp_path / "run.db"}
    gl.minimize(rosen, budget=20, **options)
    steps = np.diff(gl.minimize(rosen, budget=30, **options).history.x[20:], axis=0)
    # A descent would begin with differences of about 1e-8.
    assert np.abs(steps).max(axis=1).min() > 1e-5


def test_trials_that_are_out_together_lie_apart():
    study = gl.Study(bounds=cube(2), budget=60, seed=0, noisy=False)
    for _ in range(6):
        trial = study.ask()[0]
        study.tell(trial.id, np.sin(9 * trial.x).sum())
    points = [study.ask()[0].x for _ in range(5)]
    assert min(np.linalg.norm(a - b) for a, b in itertools.combinations(points, 2)) > 0.01


def test_asking_for_everything_does_not_spend_the_budget_blindly():
    assert len(gl.Study(bounds=cube(2), budget=60).ask(1000)) == 20
    assert len(gl.Study(bounds=cube(2), budget=60, workers=3).ask(1000)) == 3


@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e300, 0), (1, 1e6)])
def test_the_size_of_the_values_does_not_matter(scale, shift):
    result = gl.minimize(lambda x: scale * bowl(x) + shift, bounds=cube(2), budget=25, seed=0)
    assert bowl(result.x) < 1e-4


def test_by_name_it_needs_no_bounds_and_without_a_budget_is_checked():
    def f(x):
        return np.sum((x - [30, -0.02]) ** 2 * [1, 1e4])

    assert gl.minimize(f, [10, -0.1], method="bayes", budget=60, seed=0).fun < 1e-3
    assert gl.minimize(f, [10, -0.1], method="bayes", seed=0).status == "converged"
    with pytest.raises(ValueError, match="up to 2,000 variables"):
        gl.minimize(np.sum, np.ones(2001), method="bayes")


def test_the_number_of_threads_does_not_change_a_run():
    script = """if True:
        import gradless as gl
        print(gl.minimize(lambda x: abs(x - 0.3).sum(), bounds=[(0, 1)] * 9, budget=130, seed=0))
    """
    one, two = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"OPENBLAS_NUM_THREADS": threads}
        )
        for threads in "12"
    )
    assert one == two
