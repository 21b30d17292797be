"""Customers a second on one core, beside SimPy and Ciw."""

import math
from functools import partial

import harness
import numpy as np
from queues_models import run_ciw, run_simpy

from gradless import queues
from gradless.queues import Exponential, Lognormal, Network, Schedule, Station


def single(servers):
    return Network(
        {"queue": Station(Exponential(mean=1), servers=servers)}, {"queue": 0.9 * servers}
    )


def line():
    stations = {n: Station(Exponential(mean=1), capacity=4 if n else math.inf) for n in range(5)}
    return Network(stations, {0: 0.6}, {n: n + 1 for n in range(4)})


def web():
    """Five visits a customer, two servers a station, and loads of 0.75."""
    steps = {1: 0.4, 7: 0.25, 20: 0.15}
    return Network(
        {n: Station(Lognormal(mean=1, sd=1), servers=2) for n in range(50)},
        dict.fromkeys(range(50), 0.3),
        {n: {(n + step) % 50: share for step, share in steps.items()} for n in range(50)},
    )


def shifts():
    """Twelve shifts of 15 services each, at a load of 0.9."""
    staff = Schedule([29, 33, 30, 28, 34, 31, 27, 32, 35, 30, 28, 33], durations=15)
    station = Station(Exponential(mean=1), servers=staff)
    return Network({"queue": station}, {"queue": 0.9 * staff.mean_rate})


MODELS = {
    "M/M/1": partial(single, 1),
    "M/M/10": partial(single, 10),
    "five stations in line, with blocking": line,
    "50 stations, lognormal service": web,
    "27 to 35 servers in shifts": shifts,
}


def run_gradless(network, customers, seed):
    result = queues.simulate(network, customers=customers, seed=seed)
    assert result.W.mean > 0
    return result.served


def seconds_a_customer(run, build, customers):
    served = []
    return harness.seconds(lambda: served.append(run(build(), customers, 0))) / served[0]


def long_runs():
    rows = []
    for name, build in MODELS.items():
        runs = (run_gradless, 10**6), (run_simpy, 20_000), (run_ciw, 10_000)
        ours, *peers = harness.race(
            *(partial(seconds_a_customer, run, build, customers) for run, customers in runs),
            rounds=3,
        )
        rows.append([name, 1 / ours, *(1 / p for p in peers), *(p / ours for p in peers)])
    harness.table(
        "Queue simulation: customers a second",
        "Best of 3 runs, with building the model. gradless runs a million customers and measures "
        "everything, SimPy 20,000 and only their stay, and Ciw 10,000.",
        ["Model", "gradless", "SimPy", "Ciw", "Times SimPy", "Times Ciw"],
        rows,
    )


def short_runs():
    rng = np.random.default_rng(0)

    def kendall(servers):
        rates = {"arrival_rate": 0.9 * servers, "service_rate": 1}
        return queues.simulate(f"M/M/{servers}", customers=1000, seed=rng, **rates).W

    def replication(run, build):
        run(build(), 1000, 0)

    ways = [
        (name, build, partial(replication, run_gradless, build)) for name, build in MODELS.items()
    ]
    ways += [(f'"M/M/{c}" as a string', partial(single, c), partial(kendall, c)) for c in (1, 10)]
    rows = []
    for name, build, replicate in ways:
        ours, theirs = harness.race(
            lambda f=replicate: harness.seconds(lambda: [f() for _ in range(20)]) / 20,
            partial(harness.seconds, partial(replication, run_simpy, build)),
            rounds=15,
        )
        rows.append([name, ours * 1e3, theirs * 1e3, theirs / ours])
    harness.table(
        "Queue simulation: one replication of 1,000 customers",
        "Best of 15, with building the model and reading the mean stay.",
        ["Model", "gradless, ms", "SimPy, ms", "Times SimPy"],
        rows,
    )


def days():
    """Runs of a set time, measured by interval."""
    rng, rows = np.random.default_rng(0), []

    def by_interval(count, intervals):
        horizon, interval = 180 * count, 180 / intervals
        result = queues.simulate(shifts(), horizon=horizon, interval=interval, within=0.1, seed=rng)
        assert result.by_interval.service_level.mean.shape == (intervals,)

    for count, intervals in (1, 12), (1, 96), (1, 672), (200, 12):
        once = partial(harness.seconds, partial(by_interval, count, intervals))
        first, later, theirs = harness.race(
            once,
            lambda once=once: sum(once() for _ in range(5)) / 5,
            partial(seconds_a_customer, run_simpy, shifts, 5000),
            rounds=15,
        )
        theirs *= 180 * count * 0.9 * shifts().stations["queue"].mean_servers
        rows.append([count, intervals, later * 1e3, theirs * 1e3, theirs / later, theirs / first])
    harness.table(
        "Queue simulation: days of 5,000 calls, in shifts",
        "Best of 15, with building the model and reading each interval's service level. SimPy "
        "measures only the stay, and its time for one day is multiplied by the days. Calls in a "
        "row are as `select` makes them. A lone call follows SimPy's, and finds the processor's "
        "caches cold.",
        ["Days", "Intervals", "gradless, ms", "SimPy, ms", "Times SimPy, in a row", "A lone call"],
        rows,
    )


if __name__ == "__main__":
    harness.setting("simpy", "ciw")
    run_gradless(single(1), 1000, 0)
    long_runs()
    short_runs()
    days()
