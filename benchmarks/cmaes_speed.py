"""CMA-ES and the run around it, beside fcmaes and pycma."""

import harness  # isort: skip

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc

import cma
import numpy as np
from fcmaes.cmaescpp import ACMA_C
from scipy.optimize import rosen
from scipy.stats import ortho_group

import gradless as gl

QUIET = {"verbose": -9}


def ask_tell_microseconds(search, generations):
    """Time only `ask` and `tell`, on a problem that keeps the search moving."""
    total = count = 0
    for _ in range(generations):
        start = time.perf_counter()
        x = search.ask()
        asked = time.perf_counter()
        costs = rosen(x.T)
        evaluated = time.perf_counter()
        search.tell(costs)
        total += asked - start + time.perf_counter() - evaluated
        count += len(x)
    return 1e6 * total / count


def ask_tell():
    rows = []
    for d in (2, 5, 10, 13, 20, 40, 100, 200):
        x0, generations = np.full(d, -1.0), 100 if d < 10 else 300
        size = gl.CMAES(x0).population
        ours, theirs = harness.race(
            lambda x0=x0, n=generations: ask_tell_microseconds(gl.CMAES(x0, 0.3), n),
            lambda x0=x0, n=generations, size=size: ask_tell_microseconds(
                ACMA_C(len(x0), x0=x0, input_sigma=0.3, popsize=size), n
            ),
            rounds=40 if d < 100 else 3,
        )
        rows.append([d, ours, theirs, theirs / ours])
    method = "µs an evaluation in `ask` and `tell`, on Rosenbrock, with equal populations."
    harness.table("CMA-ES, ask/tell", method, ["d", "gradless", "fcmaes", "ratio"], rows)


def whole_run():
    def sphere(x):
        return float(x @ x)

    def ours(x0):
        start = time.perf_counter()
        count = gl.minimize(sphere, x0, sigma=0.5, method="cmaes", target=1e-10).nfev
        return 1e6 * (time.perf_counter() - start) / count

    def theirs(x0):
        start = time.perf_counter()
        count = cma.fmin2(sphere, x0, 0.5, QUIET | {"ftarget": 1e-10})[1].countevals
        return 1e6 * (time.perf_counter() - start) / count

    rows = []
    for d in (2, 10, 40, 200):
        x0 = np.ones(d)
        a, b = harness.race(lambda x0=x0: ours(x0), lambda x0=x0: theirs(x0), rounds=5)
        rows.append([d, a, b, b / a])
    method = "µs an evaluation, objective and set-up included, to bring `x @ x` to 1e-10."
    harness.table("CMA-ES, a whole run", method, ["d", "`minimize`", "`cma.fmin2`", "ratio"], rows)


def evaluations():
    rows = []
    for name in ("rotated ellipsoid", "Rosenbrock"):
        for d, runs in ((10, 31), (40, 7)):
            ours, theirs = [], []
            for seed in range(1, runs + 1):
                shape = np.logspace(0, 3, d)[:, None] * ortho_group.rvs(d, random_state=seed)
                f = rosen if name == "Rosenbrock" else lambda x, a=shape: np.sum((a @ x) ** 2)
                x0 = np.zeros(d) if name == "Rosenbrock" else np.ones(d)
                result = gl.minimize(f, x0, sigma=0.5, method="cmaes", target=1e-8, seed=seed)
                ours.append(result.nfev if result.success else np.inf)
                peer = cma.fmin2(f, x0, 0.5, QUIET | {"ftarget": 1e-8, "seed": seed})[1]
                theirs.append(peer.countevals if peer.result.fbest <= 1e-8 else np.inf)
            a, b = np.median(ours), np.median(theirs)
            rows.append([name, d, a, b, a / b])
    method = "Median evaluations to reach 1e-8, over 31 seeds at d=10 and 7 at d=40."
    header = ["problem", "d", "gradless", "pycma", "gradless / pycma"]
    harness.table("CMA-ES, evaluations", method, header, rows)


def workers():
    def busy(x):
        end = time.process_time() + 0.02
        while time.process_time() < end:
            pass
        return float(x @ x)

    def run(count):
        return harness.seconds(
            lambda: gl.minimize(busy, np.ones(10), method="cmaes", budget=400, workers=count)
        )

    one, two = harness.race(lambda: run(1), lambda: run(2), rounds=2)
    method = "Seconds for 400 evaluations that each compute for 20 ms, start-up included."
    harness.table("Workers", method, ["one", "two", "ratio"], [[one, two, one / two]])


def history_memory():
    tracemalloc.start()
    result = gl.minimize(
        lambda x: rosen(x.T), np.zeros(10), method="cmaes", budget=10**6, batch=True, seed=0
    )
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    raw = (result.history.x.nbytes + result.history.fun.nbytes) / 1e6
    method = "MB for a million evaluations of 10 variables, by `tracemalloc`."
    harness.table("History", method, ["peak", "raw arrays", "ratio"], [[peak, raw, peak / raw]])


def start_up():
    job = "import gradless as gl; gl.minimize(lambda x: x @ x, [1.0, 2.0])"
    with tempfile.TemporaryDirectory() as cache:

        def run(code):
            command, settings = [sys.executable, "-c", code], {"NUMBA_CACHE_DIR": cache}
            return harness.seconds(
                lambda: subprocess.run(
                    command, env=os.environ | settings, check=True, capture_output=True
                )
            )

        first = run(job)
        later, floor = harness.race(lambda: run(job), lambda: run("import numba, scipy.linalg"))
    method = "Seconds for a new process to minimize a function of two variables."
    header = ["first, compiling", "later", "`import numba, scipy.linalg`", "later / import"]
    harness.table("Start-up", method, header, [[first, later, floor, later / floor]])


if __name__ == "__main__":
    harness.setting("cma", "fcmaes")
    for part in (ask_tell, whole_run, workers, history_memory, start_up, evaluations):
        part()
