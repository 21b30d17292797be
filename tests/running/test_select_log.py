import functools
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from typer.testing import CliRunner

import gradless as gl
from gradless.cli.main import app

DESIGNS = [(low, low + 10) for low in range(8)]
FIELDS = "best", "top", "counts", "pcs", "guaranteed", "nfev", "failures", "status", "message"


@pytest.fixture
def simulate():
    def simulate(design, rng):
        state["calls"] += 1
        if state["calls"] == state["stop"]:
            state["stop"] = None
            raise KeyboardInterrupt
        draws = rng.normal(size=8)
        return np.nan if draws[0] > 2.5 else abs(design[0] - 3) / 4 + draws[design[0]]

    state = simulate.state = {"calls": 0, "stop": None}
    return simulate


def assert_same(a, b):
    for field in FIELDS:
        np.testing.assert_equal(getattr(a, field), getattr(b, field), err_msg=field)
    np.testing.assert_allclose([a.means, a.stderr], [b.means, b.stderr], rtol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"budget": 400},
        {"budget": 400, "top": 2, "maximize": True, "common_random_numbers": False},
        {"indifference": 0.25},
    ],
)
def test_a_broken_selection_ends_as_an_unbroken_one(options, simulate, tmp_path):
    run, log = functools.partial(gl.select, simulate, DESIGNS, **options), tmp_path / "run.db"
    unbroken = run(seed=0)
    for more in (1, 100, 150):
        simulate.state["stop"] = simulate.state["calls"] + more
        with pytest.raises(KeyboardInterrupt) as caught:
            run(seed=0, log=log)
        assert np.array_equal(gl.load(log).counts, caught.value.result.counts)
    assert_same(run(log=log), unbroken)
    loaded = gl.load(log)
    assert_same(loaded, unbroken)
    assert np.array_equal(np.bincount(loaded.history.table()["index"]), unbroken.counts)
    assert len(loaded.history.failed) == unbroken.failures


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("diverges", [True, False])
def test_a_selection_carries_on_with_new_replications(
    diverges, paired, simulate, tmp_path, recwarn
):
    log = tmp_path / "run.db"
    run = functools.partial(
        gl.select, simulate, DESIGNS, common_random_numbers=paired, log=log, recheck=False
    )
    old = run(budget=100, seed=0)
    with closing(sqlite3.connect(log)) as database:
        if diverges:
            with database:
                for swap in ((-1, 2), (2, 3), (3, -1)):
                    database.execute("UPDATE trials SET id = ? WHERE id = ?", swap)
        new = run(budget=1500)
        distinct = database.execute("SELECT DISTINCT point, stream FROM evaluations").fetchall()
    assert simulate.state["calls"] == new.nfev == len(distinct) == 1500
    assert (new.counts >= old.counts).all()
    assert new.best == (3, 13)
    assert len(recwarn) == diverges
    assert_same(run(), new)


def test_other_designs_are_refused_and_the_log_can_be_shown(simulate, tmp_path):
    log = tmp_path / "run.db"
    result = gl.select(simulate, DESIGNS, budget=100, seed=0, log=log)
    with pytest.raises(ValueError, match="its designs"):
        gl.select(simulate, DESIGNS[::-1], budget=100, log=log)
    text, as_json, as_csv = (
        CliRunner().invoke(app, ["show", str(log), *how]).stdout
        for how in ([], ["--json"], ["--csv"])
    )
    assert f"Best design: {result.best}" in text
    assert f'"index": {result.index}' in as_json
    assert as_csv.splitlines()[1].startswith('"(0, 10)",0,')


def test_a_lower_budget_counts_what_an_interrupted_round_had_finished(tmp_path):
    stall = [True]

    def simulate(design, rng):
        if design == 0 and stall:
            time.sleep(0.5)
            raise KeyboardInterrupt
        time.sleep(0.012)
        return 10 * design + rng.random()

    log = tmp_path / "run.db"
    run = functools.partial(gl.select, simulate, 4, method="equal", first_stage=3, log=log)
    with ThreadPoolExecutor(4) as pool, pytest.raises(KeyboardInterrupt):
        run(budget=40, executor=pool)
    stall.clear()
    with ThreadPoolExecutor(4) as pool:
        result = run(budget=12, executor=pool, recheck=False)
    assert result.best == 0
    assert np.array_equal(result.counts, gl.load(log).counts)
