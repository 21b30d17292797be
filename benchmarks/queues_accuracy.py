"""Formulas against high-precision arithmetic, the coverage of intervals, and agreement with Ciw."""

import math

import harness  # isort: skip
import ciw
import mpmath as mp
import numpy as np
from queues_models import for_ciw

from gradless import queues
from gradless.queues import CustomerClass, Exponential, Lognormal, Network, Station


def precise(arrival, servers, last, population, abandon):
    """Return L and Lq from a birth-death chain in 40 digits, at a service rate of 1."""
    with mp.workdps(40):
        weight, total, present, waiting = mp.mpf(1), 1, 0, 0
        for n in range(1, last + 1):
            weight *= mp.mpf(arrival) * (population - n + 1 if population else 1)
            weight /= min(n, servers) + mp.mpf(abandon) * max(n - servers, 0)
            total, present = total + weight, present + n * weight
            waiting += max(n - servers, 0) * weight
        return present / total, waiting / total


def formulas():
    rows = []
    for model, arrival, servers, last, population, abandon in [
        ("M/M/1", 0.97, 1, 3000, None, 0),
        ("M/M/7/40", 7.7, 7, 40, None, 0),
        ("M/M/20/500/500", 0.04, 20, 500, 500, 0),
        ("M/M/500+M", 520, 500, 3000, None, 0.2),
        ("M/M/100000", 99_700, 100_000, 115_000, None, 0),
    ]:
        queue = queues.solve(model, arrival_rate=arrival, service_rate=1, abandon_rate=abandon)
        L, Lq = precise(arrival, servers, last, population, abandon)
        rows.append([model, float(abs(queue.L / L - 1)), float(abs(queue.Lq / Lq - 1))])
    harness.table(
        "Queue formulas: relative error",
        "Against a birth-death chain summed in 40 digits.",
        ["Model", "L", "Lq"],
        rows,
    )


def coverage(runs=500):
    rows = []
    for model, arrival, customers, options in [
        ("M/M/1", 0.5, 20_000, {}),
        ("M/M/1", 0.7, 50_000, {}),
        ("M/M/1", 0.9, 100_000, {}),
        ("M/M/1", 0.95, 300_000, {}),
        ("M/M/4", 3.4, 50_000, {}),
        ("M/M/25", 23.75, 100_000, {}),
        ("M/E3/1", 0.85, 30_000, {}),
        ("M/H2/1", 0.6, 50_000, {"service_cv": 2.5}),
        ("M/M/8/20", 7.2, 20_000, {"abandon_rate": 0.25}),
        ("M/M/1", 0.95, 5000, {}),
    ]:
        numbers = {"arrival_rate": arrival, "service_rate": 1} | options
        exact = queues.solve(model, **numbers)
        truths = [exact.L, exact.W, exact.Wq, exact.p_wait, exact.wait_quantile(0.9)]
        covered = []
        for seed in range(10_000, 10_000 + runs):
            run = queues.simulate(model, customers=customers, seed=seed, **numbers)
            estimates = [run.L, run.W, run.Wq, run.p_wait, run.wait_quantile(0.9)]
            covered.append(
                [
                    math.nan if math.isnan(estimate.stderr) else estimate.low <= x <= estimate.high
                    for estimate, x in zip(estimates, truths, strict=True)
                ]
            )
        given = [column[~np.isnan(column)] for column in np.array(covered, float).T]
        shares = [f"{hits.mean():.1%}" if len(hits) else "none given" for hits in given]
        load = arrival / int(model.split("/")[2])
        rows.append([model, load, customers, len(given[0]), *shares])
    harness.table(
        "Queue simulation: coverage of 95% intervals",
        f"The share of the intervals given that hold the exact value, in {runs} runs. Chance alone "
        f"moves a share by {math.sqrt(0.95 * 0.05 / runs):.1%}, as one standard error.",
        ["Model", "Load", "Customers", "Runs with intervals", "L", "W", "Wq", "p_wait", "90% wait"],
        rows,
    )


def networks():
    unit, slow = Exponential(mean=1), Lognormal(mean=1.6, sd=1.2)
    patience = Exponential(mean=2)
    yield "blocking", Network(
        {"a": Station(unit, capacity=5), "b": Station(slow, servers=2, capacity=3),
         "c": Station(unit, capacity=1)},
        {"a": 0.9},
        {"a": {"b": 0.7, "c": 0.2}, "b": {"c": 0.6}},
    )  # fmt: skip
    yield "priorities", Network(
        {"a": Station(slow, servers=2), "b": Station(unit)},
        routing={"a": {"b": 0.5}, "b": {"a": 0.2}},
        classes={
            "high": CustomerClass({"a": 0.4}, service={"a": unit}),
            "low": CustomerClass({"a": 0.6, "b": 0.1}, priority=1),
        },
    )  # fmt: skip
    yield "all three", Network(
        {"a": Station(slow, servers=3, capacity=9, patience=patience),
         "b": Station(unit, capacity=2)},
        routing={"a": {"b": 0.6}},
        classes={"high": CustomerClass({"a": 0.8}), "low": CustomerClass({"a": 1.0}, priority=1)},
    )  # fmt: skip


def ciw_figures(network, seed, horizon=5000, warmup=200):
    """Return, by station and class, the mean wait, the mean stay and the throughput."""
    ciw.seed(seed)
    simulation = ciw.Simulation(for_ciw(network))
    simulation.simulate_until_max_time(horizon)
    rows = simulation.get_all_records(only=["service", "renege"])
    figures = []
    for node in range(1, len(network.stations) + 1):
        for name in network.paths:
            mine = [r for r in rows if (r.node, r.customer_class) == (node, name)]
            mine = [r for r in mine if r.exit_date > warmup]
            figures += [
                np.mean([r.waiting_time for r in mine]),
                np.mean([r.exit_date - r.arrival_date for r in mine]),
                sum(r.record_type == "service" for r in mine) / (horizon - warmup),
            ]
    return figures


def agreement(runs=24):
    rows = []
    for name, network in networks():
        result = queues.simulate(network, customers=3 * 10**6, seed=0)
        cells = [cell for part in result.stations.values() for cell in part.classes.values()]
        ours = [estimate for cell in cells for estimate in (cell.Wq, cell.W, cell.throughput)]
        means, errors = np.array([(estimate.mean, estimate.stderr) for estimate in ours]).T
        theirs = np.array([ciw_figures(network, seed) for seed in range(runs)])
        gaps = abs(theirs.mean(axis=0) - means)[means > 0]
        errors = np.hypot(errors, theirs.std(axis=0, ddof=1) / math.sqrt(runs))[means > 0]
        relative = f"{max(gaps / means[means > 0]):.1%}"
        rows.append([name, len(gaps), relative, max(gaps / errors)])
    harness.table(
        "Queue simulation: agreement with Ciw",
        f"The wait, stay and throughput of each class at each station, against {runs} runs of Ciw. "
        '"All three" has blocking, priorities and abandonment.',
        ["Network", "Figures", "Largest gap", "Largest gap in standard errors"],
        rows,
    )


if __name__ == "__main__":
    harness.setting("ciw", "mpmath")
    formulas()
    coverage()
    agreement()
