"""Whole-number times tie exactly. The same times in any other unit must tie in the same way."""

import math

import numpy as np
import pytest

from gradless import queues as q

UNITS = [0.1, 1 / 3, 60, 1e-6, 1e6, math.pi]


def network(seed, unit):
    rng = np.random.default_rng(seed)

    def choice(*options):
        return options[rng.integers(len(options))]

    def times():
        fixed = q.Deterministic(rng.integers(1, 8) * unit)
        return choice(fixed, q.Empirical(np.array([0, 1, 3, 7]) * unit))

    def steps(values):
        return q.Schedule(values, rng.integers(1, 12, len(values)) * unit)

    def source():
        poisson = steps([0, 0.7 / unit])
        return choice(times(), times(), poisson, q.Population(3, q.Deterministic(2 * unit)))

    stations = {
        name: q.Station(
            times(),
            servers=choice(1, 3, steps([3, 0, 1]), steps([0, 2, 3, 1])),
            capacity=choice(3, 5, math.inf),
            patience=choice(None, times()),
            when_full=choice("block", "lose"),
            shift_end=choice("finish", "resume"),
        )
        for name in "abc"
    }
    classes = {
        "high": q.CustomerClass({"a": source()}),
        "low": q.CustomerClass({"a": choice(source(), "saturated"), "b": source()}, priority=1),
    }
    routing = {"a": {"a": 0.1, "b": 0.5, "c": 0.2}, "b": {"c": 0.6}}
    return q.Network(stations, routing=routing, classes=classes)


def counts(seed, unit, horizon=600):
    lengths = {"horizon": horizon * unit, "interval": np.array([7, 3, 10]) * unit}
    result = q.simulate(network(seed, unit), warmup=0, within=2 * unit, seed=seed, **lengths)
    found = []
    for part in (result, *result.stations.values()):
        hours = part.by_interval
        found += [part.arrivals, part.served, part.lost, part.abandoned, part.p_wait.mean]
        found += [*hours.arrivals, *hours.in_time, *hours.lost, *hours.abandoned]
        found += [part.service_level(2 * unit).mean, part.wait_tail(3 * unit).mean]
    return found


@pytest.mark.parametrize("seed", range(40))
def test_no_count_depends_on_the_unit_of_time(seed):
    whole = counts(seed, 1)
    for unit in UNITS:
        assert counts(seed, unit) == pytest.approx(whole, abs=1e-9, nan_ok=True), unit


@pytest.mark.parametrize("unit", UNITS)
def test_ties_hold_through_a_long_run(unit):
    times = {"arrival_rate": 1 / unit, "service_rate": 1 / (3 * unit)}
    assert q.simulate("D/D/3/3", customers=10**6, **times).lost == 0


@pytest.mark.parametrize("unit", UNITS)
def test_work_that_is_always_handed_back_does_not_drift(unit):
    shifts = q.Schedule([1, 0], [3 * unit, unit])
    press = q.Station(q.Deterministic(7 * unit), servers=shifts, shift_end="resume")
    result = q.simulate(q.Network({"a": press}, {"a": "saturated"}), horizon=(28e4 - 1) * unit)
    assert (result.served, result.present) == (30_000, 0)


def test_times_that_truly_differ_do_not_tie():
    times = {"arrival_rate": 1, "service": q.Deterministic(1 + 1e-10)}
    assert q.simulate("D/D/1/1", customers=1000, **times).lost == 500
