"""How much sooner a target comes on many workers, on a simulated clock."""

import functools
import warnings
from multiprocessing import Pool

import harness
import numpy as np
from simulated_clock import lognormal, simulated
from worker_problems import HELD_OUT, TUNED

import gradless as gl

PROBLEMS = TUNED | HELD_OUT
INSTANCES, WORKERS = 20, (8, 32, 128)
BUDGET, NOISY_BUDGET = 200_000, 20_000


def solve(job, f=None, **options):
    """Run until the target is reached, and return whether it was."""
    options |= {"bounds": job.bounds, "constraints": job.constraints}
    if job.is_noisy:
        options |= {
            "budget": NOISY_BUDGET,
            "callback": lambda best: job.exact(best.x) <= job.target,
        }
    else:
        options |= {"budget": BUDGET, "target": job.target}
    with warnings.catch_warnings(action="ignore"):
        result = (gl.least_squares if job.is_fit else gl.minimize)(f or job.f, job.x0, **options)
    return result.status in ("target", "callback")


def timed(name, workers, sigma, asynchronous, instance):
    """Return the time in mean durations, the busy share, the calls and whether it was solved."""
    job = PROBLEMS[name](np.random.default_rng(instance))
    with simulated(lognormal(sigma, np.random.default_rng([instance, workers]))) as opened:
        is_solved = solve(job, workers=workers, asynchronous=asynchronous, seed=instance)
    clock = opened[0]
    return clock.time if workers > 1 else clock.calls, clock.busy_share, clock.calls, is_solved


def runs(pool, name, workers, sigma=1, asynchronous=True, instances=INSTANCES):
    one = functools.partial(timed, name, workers, sigma, asynchronous)
    return np.array(pool.map(one, range(100, 100 + instances), 1), float)


def geometric(values, axis=None):
    return np.exp(np.mean(np.log(values), axis=axis))


def by_problem(pool, alone):
    rows, gains, spent, missed = [], {}, [], 0
    for name in PROBLEMS:
        found = np.array([runs(pool, name, workers) for workers in WORKERS])
        times = geometric(found[..., 0], axis=1)
        gains[name] = geometric(alone[name]) / times
        spent.append(geometric(found[..., 2], axis=1) / geometric(alone[name]))
        missed += int((found[..., 3] == 0).sum())
        cells = [f"{time:.3g} ({gain:.1f}x)" for time, gain in zip(times, gains[name], strict=True)]
        label = name + " *" * (name in HELD_OUT)
        rows.append([label, geometric(alone[name]), *cells, f"{found[..., 1].mean(1).min():.0%}"])
    for label, names in ("geometric mean", PROBLEMS), ("of those held out", HELD_OUT):
        means = geometric([gains[name] for name in names], axis=0)
        rows.append([f"**{label}**", "", *(f"**{gain:.1f}x**" for gain in means), ""])
    rows.append(
        ["evaluations, over one worker's", "", *(f"{x:.1f}x" for x in geometric(spent, 0)), ""]
    )
    harness.table(
        "Time to a target",
        "In mean durations, which are lognormal with σ = 1, on a simulated clock. Each figure is "
        f"the geometric mean of {INSTANCES} instances, and runs to the return of the call. A noisy "
        "run ends when its answer so far truly meets the target. A star marks a problem that was "
        f"written after the tuning. Runs on several workers that missed the target: {missed}.",
        ["problem, variables", "1 worker", *map(str, WORKERS), "least busy"],
        rows,
    )


def by_spread(pool, alone, instances=5):
    def gain(*setting):
        times = [runs(pool, name, *setting, instances)[:, 0] for name in PROBLEMS]
        return f"{geometric([each[:instances] for each in alone.values()]) / geometric(times):.1f}x"

    harness.table(
        "Beside a run in rounds",
        f"The gain over one worker, on {instances} instances of each of those problems.",
        ["σ", "8, in rounds", "8, asynchronous", "32, in rounds", "32, asynchronous"],
        [
            [sigma, *(gain(workers, sigma, mode) for workers in (8, 32) for mode in (False, True))]
            for sigma in (0.02, 0.3, 1)
        ],
    )


def chosen(workers, asynchronous, is_linked, budget, seed):
    """Design 0 is the best through its 30% of good days, which take long if `is_linked`."""

    def simulate(design, rng):
        own = np.random.default_rng([design, rng.integers(2**60)])
        usual = 0.3 * design + own.normal(0, 0.5)
        return usual if design else usual + 1.5 - 5 * (own.random() < 0.3)

    spread = lognormal(1, np.random.default_rng(seed))

    def duration(point, value):
        is_good_day = not point[0] and value[0] < -1
        return spread() * (10 if is_linked and is_good_day else 1)

    with simulated(duration) as opened:
        options = {"workers": workers, "asynchronous": asynchronous, "seed": seed}
        choice = gl.select(simulate, 8, budget=budget, **options)
    return choice.index == 0, choice.pcs, opened[0].time


def selection(pool, count=400):
    rows = []
    for budget in 400, None:
        for label, mode, is_linked in (
            ("in rounds", False, True),
            ("asynchronous, durations unrelated", True, False),
            ("asynchronous", True, True),
        ):
            one = functools.partial(chosen, 32, mode, is_linked, budget)
            right, pcs, time = np.mean(pool.map(one, range(count if budget else count // 4)), 0)
            rows.append([str(budget), label, f"{right:.0%}", f"{pcs:.0%}", time])
    harness.table(
        "Selection, when good outcomes are slow",
        "The best of 8 designs owes its lead to 30% of its replications, which take ten times as "
        f"long. 32 workers; {count} runs with a budget, and {count // 4} to a confidence of 95%.",
        ["budget", "run", "right", "mean `.pcs`", "time"],
        rows,
    )


if __name__ == "__main__":
    harness.setting()
    with Pool(2) as pool:
        alone = {name: runs(pool, name, 1)[:, 0] for name in PROBLEMS}
        by_problem(pool, alone)
        by_spread(pool, alone)
        selection(pool)
