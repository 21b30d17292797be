import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import loky
import numpy as np
import pytest
from distributed import Client, LocalCluster
from typer.testing import CliRunner

import gradless as gl
from gradless.cli.main import app

RUN = {"x0": [3.0, -2.0], "budget": 120, "seed": 0}


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            host="127.0.0.1",
            protocol="tcp://",
            processes=True,
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def assert_same(a, b):
    assert (a.fun, a.failures) == (b.fun, b.failures)
    np.testing.assert_equal(a.history.x, b.history.x)
    np.testing.assert_equal(a.history.fun, b.history.fun)


@pytest.mark.parametrize("kind", [ThreadPoolExecutor, loky.ProcessPoolExecutor])
def test_an_executor_gives_the_local_result_and_stays_open(kind):
    def f(x, rng):
        return x @ x + rng.normal(size=2000).mean()

    with kind(2) as executor:
        assert_same(
            gl.minimize(f, method="cmaes", executor=executor, **RUN),
            gl.minimize(f, method="cmaes", **RUN),
        )
        assert executor.submit(abs, -1).result() == 1


def test_an_executor_is_kept_as_busy_as_it_is_large():
    barrier = threading.Barrier(3, timeout=20)

    def f(x):
        if x[0] != 1:
            barrier.wait()
        return x @ x

    with ThreadPoolExecutor(3) as executor:
        result = gl.minimize(f, [1, 1], method="cmaes", noisy=False, budget=7, executor=executor)
    assert (result.nfev, result.failures) == (7, 0)


def test_a_timeout_that_cannot_be_enforced_is_refused():
    with ThreadPoolExecutor() as executor, pytest.raises(ValueError, match="cannot be enforced"):
        gl.minimize(abs, [1], executor=executor, timeout=5)
    with pytest.raises(TypeError, match="Dask Client"):
        gl.minimize(abs, [1], executor="tcp://127.0.0.1:8786")


def test_a_broken_executor_stops_the_run_and_fails_no_point(tmp_path):
    def f(x):
        if x[0] != 3:
            os._exit(1)
        return 1.0

    log = tmp_path / "run.db"
    with loky.ProcessPoolExecutor(1) as executor, pytest.raises(loky.BrokenProcessPool):
        gl.minimize(f, method="cmaes", noisy=False, executor=executor, log=log, **RUN)
    assert (gl.load(log).nfev, gl.load(log).failures) == (1, 0)


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_killing_a_dask_worker_loses_nothing(client, tmp_path):
    killed, home = tmp_path / "killed", os.getpid()

    def f(x, rng):
        if x[0] < 1 and os.getpid() != home and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return x @ x + rng.normal()

    result = gl.minimize(f, executor=client, workers=2, log=tmp_path / "run.db", **RUN)
    assert killed.exists()
    assert_same(result, gl.minimize(lambda x, rng: x @ x + rng.normal(), workers=2, **RUN))
    assert_same(gl.load(tmp_path / "run.db"), result)


@pytest.mark.skipif(os.name != "posix", reason="the simulator is a shell script")
def test_a_study_takes_its_files_and_its_timeout_to_a_cluster(client, tmp_path):
    simulator = tmp_path / "sim"
    simulator.write_text(
        f'#!/bin/sh\ncase "$0$PWD" in *{tmp_path.name}*) exit 1;; esac\n'
        '[ "$(cat deck)" = 2.0 ] && echo stuck >&2 && sleep 600\ncat deck | tee result'
    )
    simulator.chmod(0o755)
    (tmp_path / "deck").write_text("{{a}}")
    (tmp_path / "study.toml").write_text(
        f"command = ['./sim']\ntemplates = ['deck']\nscheduler = '{client.scheduler.address}'\n"
        "method = 'cmaes'\nbudget = 12\ntimeout = 1.5\n[variables]\na = { low = 0, high = 4 }"
    )
    done = CliRunner().invoke(app, ["run", str(tmp_path / "study.toml")], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    result = gl.load(tmp_path / "study.db")
    assert {index: why.status for index, why in result.history.failed.items()} == {0: "timeout"}
    assert (tmp_path / "study-runs/failed-1/stderr.log").read_text() == "stuck\n"
    assert float((tmp_path / "study-runs/best/result").read_text()) == result.fun
