"""Fits with logs, earlier results and workers."""

import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradless as gl

from .models import START, TIMES, decay_residuals, reference

RESIDUALS = decay_residuals()


def masked(p):
    if 100 < p[0] < 130:
        return np.nan
    series = np.ma.masked_array(RESIDUALS(p), TIMES > 9)
    return {"early": series[:9], "late": series[9:]}


def noisy(p, rng):
    return RESIDUALS(p) + 4 * rng.standard_normal(len(TIMES))


def assert_same(one, other):
    fields = "x", "fun", "x_stderr", "covariance", "undetermined", "message", "nfev", "residuals"
    for name in fields:
        np.testing.assert_equal(getattr(one, name), getattr(other, name), name)


@pytest.mark.parametrize("function", [masked, noisy])
def test_a_log_gives_the_whole_fit_back(function, tmp_path):
    fit = gl.least_squares(function, START, log=tmp_path / "fit.db", seed=0)
    assert_same(gl.load(tmp_path / "fit.db"), fit)
    assert_same(gl.least_squares(function, START, log=tmp_path / "fit.db", seed=0), fit)


@pytest.mark.parametrize("stop", [1, 3, 9, 22, 70])
def test_an_interrupted_fit_resumes_as_if_unbroken(stop, tmp_path):
    calls = []

    def counted(p):
        calls.append(p)
        if len(calls) == stop + 1:
            raise KeyboardInterrupt
        return masked(p)

    options = {"budget": 90, "seed": 0, "log": tmp_path / "fit.db", "recheck": False}
    with pytest.raises(KeyboardInterrupt) as caught:
        gl.least_squares(counted, START, **options)
    for partial in (caught.value.result, gl.load(options["log"])):
        np.testing.assert_equal(partial.residuals, masked(partial.x))
    fit = gl.least_squares(counted, START, **options)
    assert_same(fit, gl.least_squares(masked, START, budget=90, seed=0))
    assert len(calls) <= fit.nfev + 7


@pytest.mark.parametrize("budget", [None, 60])
def test_a_replay_that_diverges_keeps_the_errors(budget, tmp_path, monkeypatch):
    options = {"budget": budget, "seed": 0, "log": tmp_path / "fit.db"}
    fit = gl.least_squares(RESIDUALS, START, **options)
    monkeypatch.setattr("gradless.optimizers.fitting.trust._FIRST_RADIUS", 0.5)
    with pytest.warns(UserWarning, match="diverged"):
        again = gl.least_squares(RESIDUALS, START, **options)
    for other in (again, gl.load(options["log"])):
        assert (other.success, other.nfev) == (True, fit.nfev)
        assert (other.covariance == fit.covariance).all()
        assert (other.residuals == fit.residuals).all()


def test_a_fit_that_runs_out_of_time_says_so():
    def slow(p):
        time.sleep(0.02)
        return RESIDUALS(p)

    gl.least_squares(RESIDUALS, START)
    fit = gl.least_squares(slow, START, max_time=0.15, seed=0)
    assert (fit.status, fit.success) == ("max_time", False)
    assert fit.residuals == pytest.approx(RESIDUALS(fit.x))


def test_a_larger_budget_carries_on(tmp_path):
    assert not gl.least_squares(RESIDUALS, START, budget=12, log=tmp_path / "fit.db").success
    fit = gl.least_squares(RESIDUALS, START, budget=60, log=tmp_path / "fit.db")
    assert (fit.success, fit.x) == (True, pytest.approx(reference(RESIDUALS).x, rel=1e-5))
    assert_same(gl.least_squares(RESIDUALS, START, budget=60, log=tmp_path / "fit.db"), fit)


def test_a_log_refuses_other_data_or_another_loss(tmp_path):
    data = [RESIDUALS]
    function = lambda p: data[0](p)  # noqa: E731
    gl.least_squares(function, START, log=tmp_path / "fit.db")
    with pytest.raises(gl.LogError, match="its loss is 'linear'"):
        gl.least_squares(function, START, loss="huber", log=tmp_path / "fit.db")
    data[0] = decay_residuals(seed=1)
    with pytest.raises(gl.LogError, match="has changed"):
        gl.least_squares(function, START, log=tmp_path / "fit.db")


def test_earlier_results_give_the_start(tmp_path):
    first = gl.least_squares(RESIDUALS, START, log=tmp_path / "fit.db", seed=0)
    for known in (tmp_path / "fit.db", first.history.table()):
        fit = gl.least_squares(RESIDUALS, START, known=known, seed=0)
        assert fit.x_stderr == pytest.approx(first.x_stderr, rel=1e-4)
        assert fit.residuals == pytest.approx(first.residuals, abs=1e-3)
        assert fit.nfev < first.nfev


def test_workers_are_filled_and_save_rounds():
    def rounds(width):
        sizes = [0]
        with ThreadPoolExecutor(width) as pool:
            note = lambda best: sizes.append(best.nfev)  # noqa: E731
            fit = gl.least_squares(RESIDUALS, START, executor=pool, callback=note, seed=0)
        assert fit.x_stderr == pytest.approx(reference(RESIDUALS).stderr, rel=1e-3)
        return np.ceil(np.diff(sizes) / width).sum(), fit.nfev

    (alone, _), (together, nfev) = rounds(1), rounds(8)
    assert together < alone / 2
    assert nfev > 0.7 * 8 * together


def test_processes_return_masked_residuals():
    seen = np.ma.masked_invalid([1.0, np.nan, 2.0, 6.0])
    fit = gl.least_squares(lambda p: p[0] - seen, [1], workers=2, timeout=30, seed=0)
    assert (fit.x, fit.x_stderr) == pytest.approx((3, np.sqrt(7 / 3)))


def test_memory_does_not_grow_with_the_evaluations(tmp_path):
    times = np.linspace(0, 1, 20_000)
    residuals = lambda p: p[0] * np.exp(-p[1] * times) - np.cos(times)  # noqa: E731
    gl.least_squares(residuals, [1, 1], budget=20)
    for _ in ("run", "replay"):
        tracemalloc.start()
        fit = gl.least_squares(residuals, [1, 1], budget=400, log=tmp_path / "fit.db")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 0.5 * fit.nfev * times.nbytes
