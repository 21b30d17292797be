"""Kill logged runs at random moments, resume them, and compare with unbroken runs. POSIX only."""

import harness  # isort: skip

import multiprocessing
import os
import signal
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import gradless as gl

KILLS = 50
BUDGET = 1500
BY_HAND = "`Study`, told out of order"


def slowed(value, folder):
    """Count an evaluation, and make it slow enough to be committed alone."""
    if folder:
        with open(Path(folder, "calls"), "ab") as calls:
            calls.write(b".")
        # The last call runs at full speed.
        time.sleep(0 if Path(folder, "finish").exists() else 0.01)
    return value


def by_hand(f, options):
    """Tell the pending trials in a new order each time, with an array output and an equality."""
    limits = {"levels": (None, 1.5), "radius": (4, 4)}
    options = {key: options[key] for key in ("budget", "seed", "log")}
    study = gl.Study(
        bounds=[(-4, 5)] * 4, objective="cost", constraints=limits, workers=4, **options
    )
    while study.ask(4) or study.pending:
        trial = np.random.default_rng().choice(study.pending)
        x = trial.x
        study.tell(trial.id, {"cost": f(x), "levels": x, "radius": x @ x, "id": trial.id})
    return study.result()


def run(kind, folder, workers):
    options = {"budget": BUDGET, "seed": 0, "workers": workers, "progress": False}
    options |= {"log": folder and Path(folder, "run.db"), "recheck": False}
    if kind == "`select`":
        return gl.select(
            lambda i, rng: slowed(i / 20 + rng.normal(size=9)[i], folder), 9, **options
        )

    def rugged(x):
        return slowed(float((x**2 - 3 * np.cos(4 * x)).sum()), folder)

    if kind == BY_HAND:
        return by_hand(rugged, options)
    f = rugged if kind == "`auto`" else lambda x, rng: rugged(x) + rng.normal(x[0] / 10)
    return gl.minimize(f, [3, -2, 1, 2], bounds=[(-4, 5)] * 4, **options)


def essence(result):
    names = "x", "fun", "stderr", "means", "counts", "pcs", "nfev", "message"
    return [np.asarray(getattr(result, name, None)).tolist() for name in names]


def survivors(family):
    for _ in range(100):
        left = psutil.wait_procs(family, 0)[1]
        if not (left := [each for each in left if not is_zombie(each)]):
            break
        time.sleep(0.02)
    return len(left)


def is_zombie(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def trial(kind, context, rng):
    """Every fifth call has two workers, and the others none."""
    with tempfile.TemporaryDirectory() as folder:
        calls, log = Path(folder, "calls"), Path(folder, "run.db")
        calls.touch()
        lost = left = kills = most_repeated = repeated = 0
        stored = np.empty(0)
        for number in range(KILLS):
            workers, before = 1 if number % 5 else 2, calls.stat().st_size
            process = context.Process(target=run, args=(kind, folder, workers))
            process.start()
            # Some die while they start or replay.
            while number % 7 != 6 and calls.stat().st_size == before and process.is_alive():
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.25))
            family = psutil.Process(process.pid).children(recursive=True)
            os.kill(process.pid, signal.SIGKILL)
            process.join()
            kills += process.exitcode == -signal.SIGKILL
            left += survivors(family)
            history = gl.load(log).history
            now = history.outputs.get("id", history.durations)
            lost += np.count_nonzero(~np.isin(stored, now))
            most_repeated = max(most_repeated, calls.stat().st_size - len(now) - repeated)
            stored, repeated = now, calls.stat().st_size - len(now)
        Path(folder, "finish").touch()
        same = essence(run(kind, folder, 1)) == essence(run(kind, None, 2))
    return [kind, kills, len(stored), int(lost), most_repeated, left, "yes" if same else "no"]


if __name__ == "__main__":
    harness.setting()
    kinds = "`auto`", "`auto`, noisy", "`select`", BY_HAND
    for kind in kinds:
        run(kind, None, 1)
    # Forked from a process that has loaded the compiled code, each run starts at once.
    context, rng = multiprocessing.get_context("fork"), np.random.default_rng(0)
    header = ["run", "kills", "evaluations by then", "lost", "most repeated after one kill"]
    header += ["processes left", "equals the unbroken run"]
    method = (
        f"`kill -9` at random moments of a run of {BUDGET:,} evaluations of 10 ms, with "
        "`recheck=False` so that every repeat counts."
    )
    harness.table("Kills", method, header, [trial(kind, context, rng) for kind in kinds])
