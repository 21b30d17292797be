"""The run log: its cost beside Optuna's, a million evaluations, and Dask losing a worker."""

import harness  # isort: skip

import contextlib
import itertools
import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import optuna
from distributed import Client, LocalCluster

import gradless as gl

FILES = (f"{number}.db" for number in itertools.count())


def sphere(x):
    return float(x @ x)


def milliseconds_outside(run, pause):
    """Return the time an evaluation that `run(f)` spends outside `f`."""
    inside = [0.0, 0]

    def f(x):
        start = time.perf_counter()
        if pause:
            time.sleep(pause)
        inside[:] = inside[0] + time.perf_counter() - start, inside[1] + 1
        return sphere(x)

    return 1e3 * (harness.seconds(lambda: run(f)) - inside[0]) / inside[1]


def cost():
    optuna.logging.set_verbosity(optuna.logging.ERROR)

    def ours(d, count, pause, logged):
        options = {"method": "cmaes", "budget": count, "log": next(FILES) if logged else None}
        return milliseconds_outside(lambda f: gl.minimize(f, np.ones(d), **options), pause)

    def theirs(d, count, pause, logged):
        storage = f"sqlite:///{next(FILES)}" if logged else None
        study = optuna.create_study(storage=storage, sampler=optuna.samplers.RandomSampler(0))

        def point(trial):
            return np.array([trial.suggest_float(f"x{i}", -1, 1) for i in range(d)])

        return milliseconds_outside(lambda f: study.optimize(lambda t: f(point(t)), count), pause)

    rows = []
    for d, pause in itertools.product((2, 20), (0.01, 0)):
        with_log, without, peer_with, peer_without = harness.race(
            *(
                lambda run=run, arguments=(d, count, pause, logged): run(*arguments)
                for run, count in ((ours, 60 if pause else 5000), (theirs, 12))
                for logged in (True, False)
            ),
            rounds=3,
        )
        a, b = with_log - without, peer_with - peer_without
        rows.append(["10 ms, each committed" if pause else "instant, grouped", d, a, b, b / a])
    method = "ms that SQLite storage adds to an evaluation. Optuna's tables are made beforehand."
    header = ["evaluation", "d", "gradless", "Optuna", "ratio"]
    harness.table("Cost of the log", method, header, rows)


def million():
    log, rows = next(FILES), []

    def run(log):
        return gl.minimize(sphere, np.ones(10), method="cmaes", budget=10**6, seed=0, log=log)

    def show(*options):
        command = [sys.executable, "-m", "gradless.cli", "show", log, *options]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)

    for name, step in {
        "run without a log": lambda: run(None),
        "run with a log": lambda: run(log),
        "resume": lambda: run(log),
        "`gl.load`": lambda: gl.load(log),
        "`gradless show`": show,
        "`gradless show --csv`": lambda: show("--csv"),
    }.items():
        rows.append([name, harness.seconds(step)])
    method = (
        "Seconds for a million `cmaes` evaluations of `x @ x` in 10 variables. "
        f"The log has {os.path.getsize(log) / 1e6:.0f} MB."
    )
    harness.table("A large log", method, ["step", "seconds"], rows)


def cluster():
    def f(x):
        time.sleep(0.01)
        return float((x**2 - np.cos(3 * x)).sum())

    options = {"x0": [2.0, -1.0, 3.0], "budget": 300, "seed": 0, "workers": 2}
    killed = []
    with (
        LocalCluster(
            host="127.0.0.1",
            protocol="tcp://",
            processes=True,
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address=None,
        ) as local,
        Client(local) as client,
    ):

        def kill_a_worker(now):
            if now.nfev >= 100 and not killed:
                killed.append(min(client.run(os.getpid).values()))
                os.kill(killed[0], signal.SIGKILL)

        logging.disable(logging.ERROR)
        there = gl.minimize(f, executor=client, log=next(FILES), callback=kill_a_worker, **options)
        each = harness.seconds(lambda: gl.minimize(sphere, executor=client, **options)) / 300
    same = np.array_equal(there.history.fun, gl.minimize(f, **options).history.fun)
    header = ["workers killed", "evaluations", "failed", "equals the local run", "ms a free one"]
    row = [len(killed), there.nfev, there.failures, "yes" if same else "no", 1e3 * each]
    harness.table("Dask", "`auto` on a loopback cluster, two evaluations at once.", header, [row])


if __name__ == "__main__":
    harness.setting("optuna", "distributed")
    # Beside the benchmark, as the system's temporary folder may be held in memory.
    with tempfile.TemporaryDirectory(dir=Path(__file__).parent) as here, contextlib.chdir(here):
        gl.minimize(sphere, [1, 1], method="cmaes", budget=100, log=next(FILES))
        for part in (cost, million, cluster):
            part()
