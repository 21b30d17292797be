"""Logs of format 1. The release wrote each fixture by the call of the same name here."""

import contextlib
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gradless as gl

FIXTURES = Path(__file__).parent / "fixtures"
# Another processor may round a search's steps otherwise than the one that wrote them.
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*diverged", "ignore::gradless.FailedEvaluationsWarning"
)


def format1(log, budget=60, shift=0):
    def f(p):
        if p["ribs"] == 6:
            raise ArithmeticError("the panel buckled")
        return np.log10(p["gap"]) ** 2 + abs(p["ribs"] - 5) + (p["alloy"] != "7075") + shift

    space = {"gap": gl.Real(1e-2, 1e3, log=True), "ribs": gl.Integer(2, 9)}
    space["alloy"] = gl.Choice(["6061", "7075"])
    limit = [lambda p: p["gap"] - 50]
    return gl.minimize(f, space=space, constraints=limit, budget=budget, log=log, seed=1)


def format1_noisy(log, budget=90):
    """Written with a budget of 50 and then of 90, by a function that captures a password."""
    weights = {"https://me:hunter2@example.org": 0.1}

    def f(x, rng):
        return -(x @ x) + sum(weights.values()) * rng.normal()

    return gl.maximize(f, [1, 2], budget=budget, log=log, seed=1)


def format1_select(log, budget=80):
    return gl.select(lambda i, rng: i + rng.normal(size=4)[i], 4, budget=budget, log=log, seed=1)


def query(log, statement):
    with contextlib.closing(sqlite3.connect(log)) as database:
        return database.execute(statement).fetchall()


@pytest.fixture
def copy(tmp_path):
    return lambda call: Path(shutil.copy(FIXTURES / f"{call.__name__}.db", tmp_path))


@pytest.mark.parametrize("call", [format1, format1_noisy, format1_select])
def test_it_opens_whole_without_a_change_and_carries_on(call, copy):
    log = copy(call)
    written, columns = log.read_bytes(), "stream, point, value, duration, status, error, traceback"
    rows = query(log, f"SELECT {columns} FROM evaluations ORDER BY id")
    old = gl.load(log)
    assert log.read_bytes() == written
    assert (old.nfev, old.seed, old.status) == (len(rows), 1, "budget")
    np.testing.assert_equal(old.history.fun, np.array([row[2] for row in rows], float))

    same, more = call(log), call(log, 400)
    for name in {"x", "fun", "stderr", "best", "counts", "nfev"} & vars(old).keys():
        np.testing.assert_equal(getattr(same, name), getattr(old, name))
    assert query(log, "PRAGMA user_version") == [(2,)]
    assert query(log, f"SELECT {columns} FROM evaluations ORDER BY id")[: len(rows)] == rows
    assert more.nfev == gl.load(log).nfev == call(log, None).nfev == 400


def test_its_constraints_and_failures_keep_their_meaning(copy):
    table = gl.load(copy(format1)).history.table()
    works = table["ribs"] != 6
    expected = np.log10(table["gap"]) ** 2 + abs(table["ribs"] - 5) + (table["alloy"] != "7075")
    assert np.allclose(table["fun"][works], expected[works].astype(float))
    assert np.allclose(table["g0"][works], table["gap"][works] - 50)
    assert set(table["error"][~works]) == {"ArithmeticError: the panel buckled"}


def test_gaps_left_by_a_kill_lose_nothing(copy):
    with contextlib.closing(sqlite3.connect(log := copy(format1))) as database, database:
        database.execute("DELETE FROM evaluations WHERE id IN (55, 57)")
    old = gl.load(log)
    assert old.nfev == 58
    assert np.array_equal(format1(log).history.x[:58], old.history.x)


def test_a_changed_objective_leaves_it_unmigrated(copy):
    written = (log := copy(format1)).read_bytes()
    with pytest.raises(gl.LogError, match="has changed"):
        format1(log, 100, shift=1)
    assert log.read_bytes() == written


def test_what_its_fingerprint_named_is_wiped(copy):
    log = copy(format1_noisy)
    assert b"hunter2" in log.read_bytes()
    format1_noisy(log, 100)
    assert b"hunter2" not in log.read_bytes()


CRASH = """
import os, sqlite3, sys
from pathlib import Path
from gradless.running.log.contents import read_log
from gradless.running.log.writer import LogWriter

log, left = Path(sys.argv[1]), int(sys.argv[2])
writer = LogWriter(log, read_log(log))
writer.event("clock")

def count(statement):
    global left
    if (left := left - 1) < 0:
        os._exit(9)

def connect(*arguments, connect=sqlite3.connect, **options):
    database = connect(*arguments, **options)
    database.execute("PRAGMA cache_size = 1")  # Changed pages reach the file before the commit.
    database.set_trace_callback(count)
    return database

sqlite3.connect = connect
writer.commit()
"""


def test_a_crash_at_any_point_of_the_migration_spoils_nothing(copy):
    expected, codes = gl.load(copy(format1)).history.table(), []
    while not codes or codes[-1]:
        log = copy(format1)
        codes.append(subprocess.call([sys.executable, "-c", CRASH, log, str(3 * len(codes))]))
        np.testing.assert_equal(gl.load(log).history.table(), expected)
        assert query(log, "PRAGMA user_version") == [(1 if codes[-1] else 2,)]
    assert set(codes[:5]) == {9}
