import functools
import os
import time
import tracemalloc

import numpy as np
import pytest
from scipy.optimize import Bounds, rosen

import gradless as gl

methods = pytest.mark.parametrize("method", ["auto", "cmaes"])


def sphere(x):
    return float(np.sum((x - 1) ** 2))


@methods
def test_stops_at_convergence_without_a_budget(method):
    result = gl.minimize(rosen, np.zeros(5), method=method, seed=0)
    assert (result.success, result.status) == (True, "converged")
    assert result.x == pytest.approx(np.ones(5), abs=1e-6)
    assert result.fun == rosen(result.x) == result.history.best[-1]


@methods
def test_maximize_keeps_the_users_sign(method):
    result = gl.maximize(lambda x: 7 - sphere(x), [0, 0], method=method, target=6.99, seed=0)
    assert result.status == "target"
    assert 6.99 <= result.fun == result.history.fun.max() <= 7


@methods
@pytest.mark.parametrize("budget", [1, 5, 101, 3000])
def test_spends_exactly_the_budget(method, budget, counted):
    f = counted(sphere)
    result = gl.minimize(f, [0, 0, 0], method=method, budget=budget, seed=0)
    assert len(f.points) == result.nfev == budget
    assert np.array_equal(result.history.x, f.points)
    assert result.fun <= sphere(np.zeros(3))


@methods
def test_restarts_find_the_global_minimum(method):
    def rastrigin(x):
        return np.sum((x - 1) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - 1)))

    bounds = [(-5, 5)] * 4
    result = gl.minimize(rastrigin, bounds=bounds, method=method, budget=1e5, target=1e-8, seed=0)
    assert result.status == "target"


@methods
@pytest.mark.parametrize("size", [1e-18, 1, 1e18])
def test_gives_the_same_answer_at_any_scale(method, size):
    units = np.array([1e-9, 1, 1e9])
    result = gl.minimize(lambda x: size * rosen(x / units), 3 * units, method=method, seed=0)
    assert result.x / units == pytest.approx(1, abs=1e-6)


@methods
def test_changing_x_in_place_is_harmless(method):
    def vandal(x):
        value = sphere(x)
        x[:] = 99
        return value

    changed, clean = (gl.minimize(f, [0, 0], method=method, seed=0) for f in (vandal, sphere))
    assert np.array_equal(changed.history.x, clean.history.x)


@methods
@pytest.mark.parametrize(
    ("bounds", "answer"),
    [
        ([(-3, 4)], [1]),
        ([(-3, 4), (2, 2)], [1, 2]),
        ([(2, 5), (-4, 0), (-3, 3)], [2, 0, 1]),
        (Bounds([2, -9], [5, 9]), [2, 1]),
    ],
)
def test_solves_edge_cases_of_bounds_to_full_accuracy(method, bounds, answer):
    result = gl.minimize(sphere, bounds=bounds, method=method, seed=0)
    assert result.x == pytest.approx(answer, abs=1e-7)
    assert result.fun == pytest.approx(sphere(np.array(answer)), abs=1e-12)
    space = result.history.space
    assert ((space.low <= result.history.x) & (result.history.x <= space.high)).all()


@methods
def test_honours_one_sided_bounds(method):
    result = gl.minimize(sphere, [5, -5], bounds=[(2, None), (None, 0)], method=method, seed=0)
    assert result.x == pytest.approx([2, 0], abs=1e-9)


def test_zero_is_an_ordinary_seed_and_no_state_or_file_is_touched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    runs = [gl.minimize(rosen, [0, 0], budget=900, seed=seed).history.x for seed in (0, 0, 1)]
    assert np.array_equal(runs[0], runs[1])
    assert not np.array_equal(runs[0], runs[2])
    assert np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002
    assert not os.listdir()


def test_the_reported_seed_repeats_a_run():
    first = gl.minimize(rosen, [0, 0], budget=500)
    again = gl.minimize(rosen, [0, 0], budget=500, seed=first.seed)
    assert np.array_equal(first.history.x, again.history.x)


@methods
def test_a_batch_objective_gives_the_same_run(method):
    options = {"x0": [0, 0, 0], "budget": 500, "method": method, "seed": 0}
    single = gl.minimize(lambda x: np.abs(x - 1).max(), **options)
    batched = gl.minimize(lambda x: np.abs(x - 1).max(axis=1), batch=True, **options)
    assert np.array_equal(single.history.x, batched.history.x)


def test_a_class_with_bound_options_is_a_method():
    sizes = []

    def f(x):
        sizes.append(len(x))
        return rosen(x.T)

    gl.minimize(f, [0, 0], method=functools.partial(gl.CMAES, population=33), batch=True, seed=0)
    assert max(set(sizes), key=sizes.count) == 33


def test_a_callback_sees_the_best_so_far_and_can_stop():
    seen = []
    result = gl.minimize(rosen, [0, 0], callback=lambda s: seen.append(s) or s.nfev > 30, seed=0)
    assert result.status == "callback"
    assert [s.fun for s in seen] == [result.history.best[s.nfev - 1] for s in seen]
    assert seen[-2].nfev <= 30 < seen[-1].nfev == result.nfev


def test_max_time_cuts_a_generation_short():
    method = functools.partial(gl.CMAES, population=1000)
    result = gl.minimize(lambda x: time.sleep(0.02) or sphere(x), [0], method=method, max_time=0.2)
    assert result.status == "max_time"
    assert len(result.history) == result.nfev <= 11


def test_a_missed_target_is_no_success():
    result = gl.minimize(sphere, [0], target=-1, budget=50, seed=0)
    assert not result.success
    assert "target of -1 was not reached" in result.message


@methods
def test_an_objective_with_no_minimum_is_reported(method):
    result = gl.minimize(lambda x: x[0] + x[1], [1, 1], method=method, seed=0)
    assert (result.success, result.status) == (False, "diverged")


def test_the_history_takes_little_more_than_its_arrays():
    options = {"method": "cmaes", "batch": True, "seed": 0}
    gl.minimize(lambda x: x[:, 0] ** 2, np.ones(10), budget=100, **options)
    tracemalloc.start()
    gl.minimize(lambda x: (x * x).sum(axis=1), np.ones(10), budget=50_000, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 50_000 * 11 * 8


def test_progress_shows_only_when_wanted(capsys):
    gl.minimize(sphere, [0], budget=50, progress=True, seed=0)
    assert "50/50 evaluations" in capsys.readouterr().err
    gl.minimize(lambda x: time.sleep(0.01) or sphere(x), [0], budget=30, seed=0)
    assert capsys.readouterr() == ("", "")
