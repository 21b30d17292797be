"""`least_squares` beside SciPy and DFO-LS: evaluations, rough output, error bars and time."""

import harness  # isort: skip

import collections
import contextlib
import functools
import tracemalloc
import warnings
import zlib

import dfols
import held_out_fits
import mgh_problems
import numpy as np
import scipy.optimize
from calibration_problems import MODELS, Calibration, calibration

import gradless as gl

# Seeds 0 to 13 of `MODELS`, and the problems of Moré, Garbow and Hillstrom, were used for tuning.
SEEDS = 100, 101
FAILURE, ROUGH_BUDGET = 200, 60
TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}


def problem_sets():
    classics = [
        Calibration(name, residuals, np.array(start, float), 1.001 * least or 1e-8)
        for name, (residuals, start, least) in mgh_problems.PROBLEMS.items()
    ]
    tuned, held_out = (
        [calibration(name, seed, models) for name in models for seed in SEEDS]
        for models in (MODELS, held_out_fits.MODELS)
    )
    return {"tuned": classics + tuned, "held out": held_out}


def for_peers(residuals, x0):
    """Return residuals in units of the start, with failures as huge values, and those units."""
    units, shape = np.where(x0 == 0, 1, np.abs(x0)), [1]

    def scaled(u):
        found = residuals(u * units)
        shape[0] = np.shape(found) or shape[0]
        return np.clip(np.nan_to_num(found * np.ones(shape[0]), nan=1e30), -1e30, 1e30)

    return scaled, units


def with_scipy(residuals, x0, budget, **options):
    scaled, units = for_peers(residuals, x0)
    steps = budget if options.get("method") == "lm" else budget // (len(x0) + 1)
    return scipy.optimize.least_squares(scaled, x0 / units, max_nfev=steps, **options).x * units


def with_dfols(residuals, x0, budget, **options):
    scaled, units = for_peers(residuals, x0)
    found = dfols.solve(
        scaled, x0 / units, maxfun=budget, rhoend=1e-10, do_logging=False, **options
    )
    return found.x * units


def ours(residuals, x0, budget):
    return gl.least_squares(residuals, x0, budget=budget, seed=0).x


def on_the_sum(residuals, x0, budget):
    return gl.minimize(lambda x: np.sum(residuals(x) ** 2), x0, budget=budget, seed=0).x


class Finished(BaseException):
    """Ends a solver from inside its function."""


def evaluations(problem, solver):
    """Return the evaluations for each parameter until one solves the problem, or `FAILURE`."""
    size, calls, is_solved = len(problem.start), 0, False

    def watched(x):
        nonlocal calls, is_solved
        found, calls = problem.residuals(x), calls + 1
        is_solved = np.sum(found**2) <= problem.target
        if is_solved or calls == FAILURE * size:
            raise Finished
        return found

    with contextlib.suppress(Finished, ValueError, np.linalg.LinAlgError):
        solver(watched, problem.start, FAILURE * size**2)
    return calls / size if is_solved else FAILURE


def mean(numbers):
    return np.exp(np.mean(np.log(numbers)))


def counts(sets):
    peers = {
        "SciPy's trf": functools.partial(with_scipy, **TIGHT),
        "SciPy's lm": functools.partial(with_scipy, method="lm", x_scale="jac", **TIGHT),
        "DFO-LS": with_dfols,
    }
    solvers = {"`least_squares`": ours, "`minimize`": on_the_sum} | peers
    found = {
        name: [[evaluations(problem, solver) for problem in each] for each in sets.values()]
        for name, solver in solvers.items()
    }
    found["the best peer on each"] = [
        np.min([found[name][i] for name in peers], axis=0) for i in range(len(sets))
    ]
    rows = [[name] for name in found]
    for row, groups in zip(rows, found.values(), strict=True):
        for group in [*groups, np.concatenate(groups)]:
            row += [100 * np.mean(np.less(group, FAILURE)), mean(group)]
    header = [f"{s}: {what}" for s in [*sets, "all"] for what in ("percent solved", "evaluations")]
    method = (
        f"{len(mgh_problems.PROBLEMS)} problems of Moré, Garbow and Hillstrom, as they start, "
        f"and {len(MODELS)} tuned and {len(held_out_fits.MODELS)} held-out models, among them ODEs "
        "and PDEs, with two new data sets each. Each parameter starts 1.5 to 10 times off, with no "
        "bounds. Solved means within 0.1% of the least sum of squares. Evaluations are a geometric "
        f"mean a parameter, with a failure as {FAILURE}. Peers work in units of the start."
    )
    harness.table("Evaluations to the answer", method, ["solver", *header], rows)


def spoiled(problem, kind):
    """Return the residuals with an error of 1% of a typical one at the answer."""

    def residuals(x):
        found = problem.residuals(x)
        error = 0.01 * np.sqrt(problem.target / np.size(found))
        if kind == "rounding":
            return np.round(found / (step := error * np.sqrt(12))) * step
        rng = np.random.default_rng(zlib.crc32(np.array(x, float).tobytes()))
        return found + error * rng.standard_normal(np.shape(found))

    return residuals


def rough(sets):
    solvers = {
        "`least_squares`": ours,
        "SciPy's trf, with steps of 1%": functools.partial(with_scipy, diff_step=0.01),
        "DFO-LS": with_dfols,
        "DFO-LS, told of noise": functools.partial(with_dfols, objfun_has_noise=True),
    }
    cells = [(name, kind) for kind in ("solver error", "rounding") for name in sets]
    rows = [[name] for name in solvers]
    for row, solver in zip(rows, solvers.values(), strict=True):
        for name, kind in cells:
            solved = 0
            for problem in sets[name]:
                with contextlib.suppress(ValueError, TypeError, np.linalg.LinAlgError):
                    budget = ROUGH_BUDGET * len(problem.start)
                    x = solver(spoiled(problem, kind), problem.start, budget)
                    solved += problem(x) <= 1.01 * problem.target
            row.append(100 * solved / len(sets[name]))
    method = (
        "The same problems, with an error of 1% of a typical residual, and a budget of "
        f"{ROUGH_BUDGET} evaluations a parameter. Percent in which the true sum of squares at the "
        "point returned is within 1% of the least."
    )
    harness.table("Rough output", method, ["solver", *(", ".join(c[::-1]) for c in cells)], rows)


def exact_errors(residuals, x):
    """Return standard errors from a Jacobian of the sixth order."""
    steps, weights = np.diag(2e-3 * x), {1: 45 / 60, 2: -9 / 60, 3: 1 / 60}
    columns = [
        sum(w * (residuals(x + k * step) - residuals(x - k * step)) for k, w in weights.items())
        for step in steps
    ]
    variance = np.sum(residuals(x) ** 2) / (len(columns[0]) - len(x))
    root = np.linalg.pinv(np.transpose(columns), rcond=1e-15)
    return np.sqrt(variance) * np.linalg.norm(root, axis=1) * np.abs(steps.diagonal())


def error_bars(repeats=100):
    rows = []
    for name, models in (("tuned", MODELS), ("held out", held_out_fits.MODELS)):
        gaps, covered = [], []
        for family, (model, x, truth) in models.items():
            rng, clean, hits = np.random.default_rng([*family.encode()]), model(x, *truth), []
            deviation = 2e-3 * np.abs(clean) + 2e-4 * np.abs(clean).mean()
            for repeat in range(repeats):
                seen = clean + deviation * rng.standard_normal(clean.shape)

                def residuals(p, model=model, x=x, seen=seen, deviation=deviation):
                    return (model(x, *p) - seen) / deviation

                start = truth * np.exp(0.1 * rng.standard_normal(len(truth)))
                fit = gl.least_squares(residuals, start, seed=repeat)
                low, high = fit.interval().T
                hits.append((low <= truth) & (truth <= high))
                if repeat < 3:
                    gaps.append(
                        100 * np.abs(fit.x_stderr / exact_errors(residuals, fit.x) - 1).max()
                    )
            covered.append(100 * np.mean(hits))
        rows.append(
            [name, np.median(gaps), max(gaps), np.mean(covered), min(covered), max(covered)]
        )
    method = (
        f"{repeats} data sets a model, with known errors of about 0.2%, from starts 10% off. "
        "The gap is the percent by which a fit's worst standard error is off that of a "
        "sixth-order Jacobian, on three of them. Coverage is the percent of intervals that hold "
        "the truth. One model's is uncertain by about 2."
    )
    header = ["models", "median gap", "largest gap", "coverage", "lowest model", "highest model"]
    harness.table("Error bars", method, header, rows)


def peaks(size, count):
    """Return the residuals of a spectrum with so many parameters, and a start."""
    rng, x, centres = (
        np.random.default_rng(0),
        np.linspace(0, count / 2, size),
        np.arange(count // 2) + 0.5,
    )

    def model(p):
        total = np.zeros(size)
        for height, centre in p.reshape(2, -1).T:
            near = slice(*np.searchsorted(x, [centre - 2.5, centre + 2.5]))
            total[near] += height * np.exp(-np.square((x[near] - centre) / 0.3))
        return total

    truth = np.append(
        rng.uniform(1, 5, len(centres)), centres + 0.1 * rng.normal(size=len(centres))
    )
    seen = model(truth) + 0.1 * rng.normal(size=size)
    return (lambda p: model(p) - seen), np.append(4 + 0 * centres, centres)


def both_timed(residuals, start, rounds):
    return harness.race(
        lambda: harness.seconds(lambda: gl.least_squares(residuals, start, seed=0)),
        lambda: harness.seconds(lambda: scipy.optimize.least_squares(residuals, start)),
        rounds=rounds,
    )


def time(sets):
    groups = collections.defaultdict(list)
    for problem in sets["held out"]:
        residuals, truth = problem.residuals, np.array(held_out_fits.MODELS[problem.name][2])
        is_solved = list(held_out_fits.MODELS).index(problem.name) < held_out_fits.SOLVED
        kind = "ODEs and PDEs" if is_solved else "closed forms"
        near = truth * 1.2 ** np.sign(np.abs(problem.start) - np.abs(truth))
        for name, start in (("poor starts", problem.start), ("starts 20% off", near)):
            with contextlib.suppress(ValueError):
                theirs = 2 * scipy.optimize.least_squares(residuals, start).cost
                if max(theirs, gl.least_squares(residuals, start, seed=0).fun) <= problem.target:
                    groups[f"{kind}, {name}"].append(both_timed(residuals, start, 5))
    rows = [
        [f"{len(times)} {name}", *map(mean, 1e3 * np.transpose(times)), ""]
        for name, times in sorted(groups.items())
    ]
    for size, count in ((1_000, 20), (100_000, 50)):
        residuals, start = peaks(size, count)
        tracemalloc.start()
        gl.least_squares(residuals, start, seed=0)
        memory = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        times = 1e3 * np.array(both_timed(residuals, start, 3))
        rows.append([f"{size:,} residuals, {count} parameters", *times, memory])
    method = (
        "Milliseconds for a whole fit with default settings, error bars included for gradless. The "
        "first rows are geometric means over the held-out problems that both solve."
    )
    header = ["fit", "`least_squares`", "SciPy", "our peak memory, MiB"]
    harness.table("Time", method, header, rows)


if __name__ == "__main__":
    harness.setting("scipy", "DFO-LS")
    with warnings.catch_warnings(action="ignore"):
        problems = problem_sets()
        counts(problems)
        rough(problems)
        error_bars()
        time(problems)
