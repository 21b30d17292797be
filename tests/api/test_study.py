"""Evaluations that the caller runs."""

import copy
import functools
import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import rosen

import gradless as gl
from gradless.optimizers.registry import METHODS

BOUNDS = [(-2, 3)] * 3


def finish(study, f, rng, n=4):
    """Keep asking, and tell a random one of the pending trials each time."""
    while study().ask(n) or study().pending:
        trial = rng.choice(study().pending)
        study().tell(trial.id, f(trial.x))
    return study().result()


def assert_same(a, b):
    for name in ("x", "fun", "stderr", "nfev", "status", "message"):
        np.testing.assert_equal(getattr(a, name), getattr(b, name), err_msg=name)
    np.testing.assert_equal(a.history.x, b.history.x)


@pytest.mark.parametrize("method", ["auto", *METHODS])
@pytest.mark.parametrize("noisy", [None, True])
def test_any_order_of_results_ends_as_minimize_does(method, noisy, rng):
    def terraces(x):  # Full of ties, which the order must not break.
        return np.round(rosen(x))

    problem = {"bounds": BOUNDS, "budget": 150, "method": method, "noisy": noisy, "seed": 0}
    study = gl.Study(workers=1, **problem)
    assert_same(finish(lambda: study, terraces, rng), gl.minimize(terraces, **problem))


def test_it_survives_being_reopened_before_every_call(tmp_path, rng):
    def f(x):
        return {"cost": rosen(x), "levels": x, "note": "ok"} if x[0] != 0.5 else None

    problem = {"bounds": BOUNDS, "objective": "cost", "constraints": {"levels": (None, 0.9)}}
    problem |= {"budget": 18, "seed": 0}
    study, same = gl.Study(**problem), copy.deepcopy(rng)
    reopened = finish(functools.partial(gl.Study, log=tmp_path / "lab.db", **problem), f, rng)
    assert_same(reopened, finish(lambda: study, f, same))
    assert_same(gl.load(tmp_path / "lab.db"), reopened)
    assert reopened.outputs["note"] == "ok"


def test_open_studies_see_each_others_calls_and_hold_no_lock(tmp_path, rng):
    studies = [gl.Study(bounds=BOUNDS, budget=40, seed=0, log=tmp_path / "lab.db") for _ in "abc"]
    alone = gl.Study(bounds=BOUNDS, budget=40, seed=0)
    orders = rng.spawn(1)[0]
    shared = finish(lambda: rng.choice(studies), rosen, copy.deepcopy(orders))
    assert_same(shared, finish(lambda: alone, rosen, orders))
    assert [path.name for path in tmp_path.iterdir()] == ["lab.db"]


def test_processes_share_a_study_without_losing_or_repeating_a_trial(tmp_path):
    script = """if True:
        import gradless as gl
        study = gl.Study(bounds=[(-2, 3)] * 3, method="cmaes", budget=60, seed=0, log="lab.db")
        while not study.finished:
            for trial in study.ask():
                study.tell(trial.id, trial.x @ trial.x)
                print(trial.id)
    """
    workers = [
        subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdout=-1) for _ in "ab"
    ]
    assert sorted(int(i) for each in workers for i in each.communicate()[0].split()) == list(
        range(60)
    )
    assert_same(
        gl.load(tmp_path / "lab.db"),
        gl.minimize(lambda x: x @ x, bounds=BOUNDS, method="cmaes", budget=60, seed=0),
    )


def test_a_look_with_an_older_budget_does_not_end_the_study(tmp_path):
    opened = functools.partial(gl.Study, bounds=BOUNDS, log=tmp_path / "lab.db")
    study = opened(budget=1)
    study.tell(study.ask()[0].id, 1.0)
    study = opened(budget=9)
    opened(budget=1).result()
    assert not study.finished
    assert not opened(budget=1).ask()
    assert study.ask()


def test_the_first_ask_sets_the_size_of_the_rounds():
    assert len(gl.Study(bounds=BOUNDS, budget=30).ask(3)) == 3


@pytest.mark.parametrize("logged", [False, True])
def test_a_wrong_id_or_value_is_refused_and_nothing_is_lost(logged, tmp_path):
    study = gl.Study(bounds=BOUNDS, objective="mass", log=tmp_path / "lab.db" if logged else None)
    first, second = study.ask(2)
    study.tell(second.id, {"mass": 1})
    for number, value, message in [
        (second.id, {"mass": 0}, "already has its result"),
        (7, {"mass": 0}, r"7 was never asked for. The pending trials are: \[0\]"),
        (-1, {"mass": 0}, "never asked for"),
        (first, {"mass": 0}, "must be a number"),
        (first.id, {"mas": 0}, "'mass' is missing"),
        (first.id, 0.0, "dict"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            study.tell(number, value)
    assert [trial.id for trial in study.pending] == [first.id]
    assert (study.result().fun, study.result().status, study.finished) == (1, "running", False)
    study.tell(first.id, OSError("the sample was dropped"))
    assert study.result().history.failed[0].error == "OSError: the sample was dropped"


def test_a_result_that_is_added_redirects_the_search_and_replays(tmp_path, rng):
    def wells(x):
        return min(x @ x, 100 * np.sum((x - 2.5) ** 2) - 1)

    study = functools.partial(gl.Study, bounds=BOUNDS, budget=50, seed=0, log=tmp_path / "lab.db")
    for trial in study().ask():
        study().add([2.45] * 3, wells(np.full(3, 2.45)))
        study().tell(trial.id, wells(trial.x))
    open_once = study()
    result = finish(lambda: open_once, wells, rng)
    assert (result.fun, result.nfev, result.history.known.sum()) == (
        pytest.approx(-1, abs=0.01),
        50,
        1,
    )
    assert_same(study().result(), result)


def test_a_larger_budget_carries_on_and_minimize_can_finish_it(tmp_path):
    problem = {"bounds": BOUNDS, "method": "cmaes", "seed": 0, "noisy": False}
    study = gl.Study(budget=5, log=tmp_path / "lab.db", **problem)
    study.tell((start := study.ask()[0]).id, rosen(start.x))
    assert len(study.ask(99)) == 4
    assert gl.load(tmp_path / "lab.db").status == "running"
    finished = gl.minimize(rosen, budget=100, log=tmp_path / "lab.db", **problem)
    assert_same(finished, gl.minimize(rosen, budget=100, **problem))
    assert_same(study.result(), finished)


def test_it_finishes_when_what_is_known_meets_the_target(tmp_path):
    known = {"x0": [0.5], "fun": [0]}
    options = {"known": known, "target": 1, "noisy": False, "log": tmp_path / "lab.db"}
    study = gl.Study(bounds=[(0, 1)], **options)
    assert not study.ask()
    assert study.finished
    assert gl.Study(bounds=[(0, 1)], **options).result().status == "target"


def test_it_writes_into_no_log_but_its_own(tmp_path):
    old = gl.Study(bounds=BOUNDS, log=(log := tmp_path / "lab.db"))
    trial = old.ask()[0]
    log.unlink()
    gl.Study(bounds=[(100, 200)], log=log).ask()
    with pytest.raises(gl.LogError, match="replaced"):
        old.tell(trial.id, 1.0)


def test_a_result_is_the_users_to_change():
    study = gl.Study(bounds=BOUNDS)
    study.tell(study.ask()[0].id, 1.0)
    study.result().history.fun[:] = -9
    assert study.result().history.fun.tolist() == [1]


def test_an_added_result_may_be_the_first_to_show_an_outputs_shape():
    problem = {"objective": "mass", "constraints": {"stress": (None, 1)}, "noisy": True}
    study = gl.Study(bounds=BOUNDS, method="one_plus_one", budget=60, **problem)
    while not study.finished:
        for trial in study.ask():
            study.tell(trial.id, None)
            if trial.id == 3:
                study.add(trial.x / 2, {"mass": 1, "stress": [0.5, 0.2]})
    assert study.result().failures == 60
