"""`kill -9` in the middle of an evaluation. benchmarks/log_kills.py does it at random moments."""

import os
import subprocess
import sys

import numpy as np
import pytest

import gradless as gl

SCRIPT = """
import os, time
import gradless as gl

def f(x, rng):
    with open("calls", "ab", buffering=0) as calls:
        calls.write(b".")
        if calls.tell() in (14, 33):
            os.kill(int(os.environ["RUN"]), 9)
    time.sleep(0.01)
    return x @ x + rng.normal()

os.environ["RUN"] = str(os.getpid())
gl.minimize(f, [3, 2], budget=50, seed=0, workers=2, recheck=False, log="run.db")
"""


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_killed_runs_repeat_only_what_was_in_flight_and_end_as_an_unbroken_one(tmp_path):
    (tmp_path / "run.py").write_text(SCRIPT)
    for kills, code in ((1, -9), (2, -9), (2, 0)):
        # The pipe closes only when every worker has ended too.
        done = subprocess.run([sys.executable, "run.py"], cwd=tmp_path, stdout=subprocess.PIPE)
        assert done.returncode == code
        result = gl.load(tmp_path / "run.db")
        assert 0 <= (tmp_path / "calls").stat().st_size - result.nfev <= 2 * kills
    unbroken = gl.minimize(
        lambda x, rng: x @ x + rng.normal(), [3, 2], budget=50, seed=0, workers=2
    )
    assert np.array_equal(result.history.fun, unbroken.history.fun)
    assert (result.fun, result.stderr) == (unbroken.fun, unbroken.stderr)
