"""Runs in which no worker waits for another. Most are on a simulated clock, through the loop."""

import contextlib
import heapq
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.optimize import curve_fit

import gradless as gl
from gradless.api.load import load_run
from gradless.plots.report.page import render
from gradless.running.backends.base import Backend

pytestmark = pytest.mark.filterwarnings("error", "ignore:overflow")

TIMES = np.linspace(0, 4, 30)
SEEN = 3 * np.exp(-1.3 * TIMES) + 0.5 + 0.02 * np.random.default_rng(1).standard_normal(30)
WITHOUT_WAITING = {"seed": 0, "asynchronous": True}


class Crash(BaseException):
    pass


class Cluster(Backend):
    """Gives each evaluation a `duration`, and lets no real time pass."""

    def __init__(self):
        self.rng, self.points, self.crash_at = np.random.default_rng(0), [], math.inf
        self.duration = lambda point, value: self.rng.lognormal(-0.5, 1)

    def open(self, objective, workers, *_):
        super().__init__(objective)
        self.width, self.busy, self.running, self.time, self.worked = workers, 0, [], 0, 0
        return self

    def now(self):
        return self.time

    def arrivals(self, deadline):
        while self._queue and self.busy < self.width:
            task = self._requeue_after(self._queue.popleft(), 1)
            if len(self.points) >= self.crash_at:
                raise Crash
            self.points.append(task.points.tobytes())
            chunk = self.objective.evaluate(task.points, task.streams)
            seconds = self.duration(task.points[0], chunk.returned)
            worker = min(set(range(self.width)) - {each[1] for each in self.running})
            due = self.time + seconds, worker, task, chunk._replace(clock=(0, seconds))
            heapq.heappush(self.running, due)
            self.busy += 1
        ended, worker, task, chunk = heapq.heappop(self.running)
        self.worked += self.busy * (ended - self.time)
        self.time, self.busy = ended, self.busy - 1
        yield self._arrived(task, chunk, worker, ended)


@pytest.fixture
def cluster(monkeypatch):
    cluster = Cluster()
    monkeypatch.setattr("gradless.running.loop.open_backend", cluster.open)
    return cluster


def valley(x):
    return np.sum(10 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def kinks(x):
    return np.abs(np.cumsum(x - 1)).max()


def decay(t, height, rate, floor):
    return height * np.exp(-rate * t) + floor


def misfit(p):
    return decay(TIMES, *p) - SEEN


@pytest.mark.parametrize("f", [valley, kinks])
def test_more_workers_reach_a_target_sooner_and_stay_busy(cluster, f):
    def time_on(workers):
        times = []
        for seed in range(3):
            start = np.random.default_rng(seed).uniform(0, 2, 5)
            result = gl.minimize(
                f, start, target=1e-3, workers=workers, seed=seed, asynchronous=True
            )
            assert result.status == "target"
            assert cluster.worked > 0.9 * workers * cluster.time
            times.append(cluster.time)
        return np.mean(times)

    one, eight, many = map(time_on, (1, 8, 64))
    assert many < eight / 1.3 < one / 2.3


@pytest.mark.parametrize("workers", [3, 40])
def test_a_fit_has_the_answer_and_the_errors_of_curve_fit(cluster, workers):
    expected, covariance = curve_fit(decay, TIMES, SEEN, [1, 1, 1])
    for budget in None, 20 * workers + 60:
        fit = gl.least_squares(misfit, [1, 1, 1], budget=budget, workers=workers, **WITHOUT_WAITING)
        assert fit.success
        assert fit.x == pytest.approx(expected, rel=1e-4)
        assert fit.x_stderr == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-2)


def test_a_fit_keeps_the_order_of_the_terms_in_its_start(cluster):
    def two_rates(p):
        return np.exp(-p[0] * TIMES) + np.exp(-p[1] * TIMES) - SEEN / 1.7

    alone = gl.least_squares(two_rates, [3, 0.2], bounds=[(0, 9)] * 2)
    for seed in range(8):
        options = {"workers": 64, "seed": seed, "asynchronous": True}
        fit = gl.least_squares(two_rates, [3, 0.2], bounds=[(0, 9)] * 2, **options)
        assert fit.success
        assert fit.x == pytest.approx(alone.x, rel=1e-3)
        assert fit.x_stderr == pytest.approx(alone.x_stderr, rel=1e-2)


def test_constraints_hold_at_the_known_optimum(cluster):
    def simulate(x):
        return {"cost": x.sum(), "radius": x @ x}

    options = {"objective": "cost", "workers": 8, **WITHOUT_WAITING}
    result = gl.minimize(simulate, [1, 0, 0], constraints={"radius": (3, 3)}, **options)
    assert result.success
    assert result.x == pytest.approx([-1, -1, -1], abs=1e-3)


def test_steps_along_a_straight_equality_do_not_make_its_tolerance_vanish(cluster):
    def simulate(x):
        return {"cost": np.sin(x[0] / 4) * np.cos(x[1] / 5), "line": 4 * x[0] - 3 * x[1]}

    options = {"objective": "cost", "constraints": {"line": (0, 0)}}
    alone = gl.minimize(simulate, [0, 0], **options)
    for workers in 4, 8, 16:
        result = gl.minimize(simulate, [0, 0], workers=workers, **options, **WITHOUT_WAITING)
        assert result.fun < alone.fun + 1e-5


@pytest.mark.parametrize("method", ["auto", "cmaes", "cem"])
def test_an_optimum_among_slow_points_is_found(cluster, method):
    cluster.duration = lambda x, _: cluster.rng.lognormal(-0.5, 1) * (30 if x[0] > 0.5 else 1)
    result = gl.minimize(kinks, [0, 0], method=method, target=1e-4, workers=8, **WITHOUT_WAITING)
    assert result.status == "target"


def test_the_deeper_valley_is_found_although_it_is_slow(cluster):
    def f(x):
        return min(np.sum((x - 1.5) ** 2) - 1, np.sum((x + 1.5) ** 2))

    cluster.duration = lambda x, _: cluster.rng.uniform(0.5, 1.5) * (20 if x.sum() > 0 else 1)
    options = {"bounds": [(-4, 4)] * 3, "budget": 200, "workers": 8, "asynchronous": True}
    found = [gl.minimize(f, target=-0.5, seed=seed, **options).fun for seed in range(6)]
    assert sum(value <= -0.5 for value in found) >= 4


def test_failures_that_come_back_first_are_not_taken_for_a_bug(cluster):
    def f(x):
        return math.sqrt(x[0]) + (x[1] - 1) ** 2

    cluster.duration = lambda x, _: 1 if x[0] >= 0 else 1e-3
    options = {"bounds": [(-9, 1), (-3, 3)], "budget": 2000, "target": 0.1, "workers": 32}
    with pytest.warns(gl.FailedEvaluationsWarning):
        assert gl.minimize(f, [0.5, 0], **options, **WITHOUT_WAITING).status == "target"


def test_many_workers_may_spend_more_before_they_converge(cluster, monkeypatch):
    monkeypatch.setattr("gradless.api.minimize.CAP_PER_VARIABLE", 600)
    result = gl.minimize(valley, [0, 0], workers=64, **WITHOUT_WAITING)
    assert result.status == "converged"
    assert result.nfev > 1200


@pytest.mark.parametrize("paired", [False, True])
def test_a_noisy_estimate_is_not_that_of_the_quick_evaluations(cluster, paired):
    def f(x, rng):
        return x @ x + rng.normal()

    # Those that come first are a whole deviation too low.
    cluster.duration = lambda x, value: math.exp(value[0] - x @ x)
    g = f if paired else lambda x: f(x, cluster.rng)
    result = gl.minimize(g, [2, 1], budget=1500, workers=16, **WITHOUT_WAITING)
    assert result.nfev == len(cluster.points) == 1500
    assert result.x @ result.x < 0.2
    assert abs(result.fun - result.x @ result.x) < 4 * result.stderr


@pytest.mark.parametrize("options", [{}, {"indifference": 0.5}, {"budget": 600}])
def test_select_is_not_misled_by_the_replications_that_come_first(cluster, options):
    def simulate(design, rng):
        luck = rng.random(3)[design]
        return design + luck if design else 3 - 8 * (luck < 0.5)

    cluster.duration = lambda _, value: cluster.rng.random() * (1000 if value[0] < 0 else 1)
    options = options | {"budget": options.get("budget", 4000)}
    choice = gl.select(simulate, 3, confidence=0.9, workers=16, **options, **WITHOUT_WAITING)
    assert choice.best == 0
    assert abs(choice.means[0] + 1) < 4 * choice.stderr[0]


def test_a_finite_space_is_tried_once_and_to_its_end(cluster):
    space = {"a": gl.Integer(0, 6), "b": gl.Choice([0, 1, 2])}
    options = {"budget": 2000, "noisy": False, "workers": 8, **WITHOUT_WAITING}
    result = gl.minimize(lambda p: math.sin(9 * p["a"] + p["b"]), space=space, **options)
    assert result.status == "exhausted"
    assert result.nfev == len(cluster.points) == len(set(cluster.points)) == 21


JOBS = {
    "minimize": lambda **options: gl.minimize(kinks, [0, 0, 0], noisy=False, **options),
    "noisy": lambda **options: gl.minimize(lambda x, rng: x @ x + rng.normal(), [2, 1], **options),
    "fit": lambda **options: gl.least_squares(misfit, [1, 1, 1], **options),
    "select": lambda **options: gl.select(lambda i, rng: rng.normal(i, 1 + i), 5, **options),
}


@pytest.mark.parametrize("job", JOBS)
def test_a_log_resumes_on_other_workers_and_repeats_only_what_was_in_flight(cluster, tmp_path, job):
    options = {"budget": 400, "log": tmp_path / "run.db", "recheck": False}
    for workers, cluster.crash_at in (1, 20), (6, 110), (20, 230):
        with pytest.raises(Crash):
            JOBS[job](workers=workers, **options)
    kept, cluster.crash_at = gl.load(options["log"]), math.inf
    assert 230 - (1 + 6 + 20) <= kept.nfev < 230

    result = JOBS[job](workers=3, **options)
    assert len(cluster.points) - 230 == result.nfev - kept.nfev <= 400 - kept.nfev
    assert cluster.worked > 0.7 * 3 * cluster.time
    history = gl.load(options["log"]).history
    assert set(map(repr, kept.history.fun)) <= set(map(repr, history.fun))  # Some may be NaN.
    assert JOBS[job](workers=5, **options).nfev == result.nfev == len(history)


def test_a_log_leaves_out_the_replications_that_select_did(cluster, tmp_path):
    choice = JOBS["select"](workers=32, log=tmp_path / "run.db", **WITHOUT_WAITING)
    assert choice.counts.sum() < choice.nfev
    assert np.array_equal(gl.load(tmp_path / "run.db").means, choice.means)


def test_a_seed_repeats_whatever_the_timing_and_tells_of_idle_workers(cluster):
    first, second = (JOBS["minimize"](budget=200, workers=8, seed=3) for _ in range(2))
    assert np.array_equal(first.history.x, second.history.x)
    assert f"idle {1 - cluster.worked / (8 * cluster.time):.0%} of the time" in second.message
    assert "asynchronous=True" in second.message

    waiting = JOBS["minimize"](budget=200, workers=8, asynchronous=False)
    again = JOBS["minimize"](budget=200, workers=8, seed=waiting.seed)
    assert np.array_equal(waiting.history.x, again.history.x)
    assert "idle" not in JOBS["minimize"](budget=200, workers=8).message
    with pytest.raises(TypeError, match="asynchronous = 'no' must be True, False or None"):
        JOBS["minimize"](asynchronous="no")


def test_the_report_shows_each_workers_time(cluster, tmp_path):
    JOBS["fit"](budget=60, workers=4, log=tmp_path / "run.db")
    loaded = gl.load(tmp_path / "run.db")
    assert loaded.history.spans[:, 2].sum() == pytest.approx(cluster.worked, rel=1e-4)
    assert "When each worker was busy" in render(load_run(tmp_path / "run.db"), "run")


@pytest.mark.parametrize("job", [gl.minimize, gl.least_squares])
def test_threads_go_on_past_an_evaluation_that_hangs(job):
    calls, release = iter(range(10**6)), threading.Event()

    def f(x):
        if next(calls) == 3:
            release.wait(60)
        return misfit(x) if job is gl.least_squares else misfit(x) @ misfit(x)

    with ThreadPoolExecutor(4) as executor, contextlib.ExitStack() as stack:
        stack.callback(release.set)
        began = time.monotonic()
        assert job(f, [1, 1, 1], target=0.02, executor=executor).status == "target"
        assert time.monotonic() - began < 59


def test_a_study_without_a_seed_has_trials_for_its_free_workers(rng):
    study = gl.Study([0, 0, 0], budget=900, workers=6, noisy=False)
    running, counts = [], []
    while running := running + study.ask(10):
        counts.append(len(running))
        trial = running.pop(rng.integers(len(running)))
        study.tell(trial.id, valley(trial.x))
    assert max(counts) == 6
    assert np.mean(counts) > 5.5
    assert study.finished
    assert study.result().fun < 1e-6
