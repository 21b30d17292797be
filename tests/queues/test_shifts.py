import math
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gradless import queues as q
from gradless.queues import CustomerClass, Deterministic, Exponential, Network, Schedule, Station

Chain = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "queues_chain.py"))["Chain"]


@pytest.mark.parametrize("rule", ["finish", "resume"])
def test_each_interval_agrees_with_the_markov_chain(rule):
    chain = Chain([3, 2, 1, 4], [4, 0, 3, 2], 3, 7, 0.5, rule, within=0.4)
    hours = q.simulate(
        horizon=12, replications=2000, seed=0, **chain.arguments(Schedule)
    ).by_interval
    for name, exact in chain.exact().items():
        found = getattr(hours, name)
        assert np.array_equal(np.isnan(found.mean), np.isnan(exact))
        assert not (abs(found.mean - exact) > 5 * found.stderr + 1e-4).any(), name


def visits(rule, servers, durations, service, horizon, patience=None):
    """One arrival in each unit of time."""
    shifts = Schedule(servers, durations)
    desk = Station(Deterministic(service), servers=shifts, shift_end=rule, patience=patience)
    network = Network({"desk": desk}, {"desk": Deterministic(1)})
    result = q.simulate(network, horizon=horizon, records=True)
    return result, pd.DataFrame(result.records)


def test_by_default_a_server_finishes_and_the_rest_is_overtime():
    result, table = visits("finish", [2, 1], [3, 17], service=5, horizon=20)
    assert list(table.start[:4]) == [1, 2, 7, 12]
    assert result.overtime.mean * 20 == pytest.approx(3)
    assert result.utilization.mean == pytest.approx((5 + 18) / (2 * 3 + 17 + 3))


def test_the_latest_customer_is_handed_back_and_resumes_first():
    result, table = visits("resume", [2, 1], [3, 17], service=5, horizon=20)
    assert table[["start", "finish", "wait"]][:3].values.tolist() == [
        [1, 6, 0],
        [2, 10, 3],
        [10, 15, 7],
    ]
    assert result.overtime.mean == 0


@pytest.mark.parametrize("rule", ["finish", "resume"])
def test_a_service_that_ends_with_the_shift_is_the_last(rule):
    _, table = visits(rule, [1, 0], [3, 4], service=2, horizon=10)
    assert table[["start", "finish"]][:2].values.tolist() == [[1, 3], [7, 9]]


def test_a_customer_handed_back_has_the_rest_of_their_patience():
    _, table = visits("resume", [0, 1, 0], [3, 1, 9], 5, horizon=13, patience=Deterministic(6))
    assert table.loc[0, ["outcome", "departure", "wait"]].tolist() == ["abandoned", 8, 6]


def test_the_lowest_priority_is_handed_back():
    desk = Station(Deterministic(90), servers=Schedule([2, 1], [16, 99]), shift_end="resume")
    classes = {
        "low": CustomerClass({"desk": Deterministic(10)}, priority=1),
        "high": CustomerClass({"desk": Deterministic(15)}),
    }
    result = q.simulate(Network({"desk": desk}, classes=classes), horizon=110, records=True)
    assert result.records["finish"][:2] == pytest.approx([math.nan, 105], nan_ok=True)


@pytest.mark.parametrize(("rule", "served"), [("finish", 1000 * 2), ("resume", 1000)])
def test_a_saturated_station_works_its_shifts(rule, served):
    press = Station(Deterministic(2), servers=Schedule([0, 1000, 0], 3), shift_end=rule)
    assert q.simulate(Network({"press": press}, {"press": "saturated"}), horizon=9).served == served


def test_a_schedule_that_never_changes_is_a_plain_number():
    def stay(servers):
        numbers = {"arrival_rate": 2.5, "service_rate": 1, "horizon": 500, "warmup": 0, "seed": 3}
        return q.simulate("M/M/c", servers=servers, **numbers).W.mean

    assert stay(Schedule([3, 3], 7)) == pytest.approx(stay(3), rel=1e-12)


def test_every_plan_meets_the_same_customers():
    def table(servers):
        numbers = {"arrival_rate": Schedule([2, 4], 50), "service_rate": 1, "horizon": 100}
        result = q.simulate("M/M/c", servers=Schedule(servers, 25), records=True, seed=1, **numbers)
        return pd.DataFrame(result.records).eval("service = finish - start")

    one, other = table([3, 0, 6, 5]), table([2, 2, 9, 4])
    assert one.arrival.equals(other.arrival)
    assert (one.service - other.service).abs().max() < 1e-9
    assert not one.start.equals(other.start)


def loop(servers):
    a = Station(Deterministic(1), servers=servers, capacity=2)
    stations = {"a": a, "b": Station(Deterministic(1), capacity=1)}
    return Network(stations, {"a": 5}, {"a": "b", "b": {"a": 0.5}})


def test_a_closed_station_is_no_deadlock():
    closed = Station(Deterministic(1), servers=Schedule([0, 1], 1000), capacity=1)
    stations = {"a": Station(Deterministic(1), capacity=1), "b": closed}
    network = Network(stations, {"a": 1}, {"a": "b", "b": {"a": 0.5}})
    assert q.simulate(network, horizon=500, seed=0).present == 2


def test_deadlock_is_found_between_shifts():
    with pytest.raises(q.DeadlockError, match="'a' waits for 'b'"):
        q.simulate(loop(Schedule([2, 0, 1], 50)), horizon=1000, seed=0)


def test_overload_is_judged_over_the_whole_period():
    numbers = {"servers": Schedule([4, 9], 40), "service_rate": 1, "horizon": 8000, "seed": 0}
    assert q.simulate("M/M/c", arrival_rate=5, **numbers).reliable
    with pytest.raises(ValueError, match=r"load of 1\.07692"):
        q.simulate("M/M/c", arrival_rate=7, shift_end="resume", **numbers)


def test_a_queue_that_keeps_up_through_overtime_is_not_refused():
    numbers = {"servers": Schedule([1, 0], 1), "arrival_rate": 1 / 12, "service_rate": 1 / 10}
    assert q.simulate("D/D/c", horizon=1e4, **numbers).present <= 1


def test_the_letter_c_stands_for_servers():
    rates = {"arrival_rate": 2, "service_rate": 1}
    assert q.solve("M/M/c/c", servers=3, **rates).p_block == pytest.approx(q.erlang_b(3, 2))


SHIFTS, RATES = Schedule([4, 9], 240), {"arrival_rate": 1, "service_rate": 1}
DESK = Station(Exponential(mean=1), servers=SHIFTS)


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: q.solve("M/M/c", servers=SHIFTS, **RATES), "no steady state.*simulate"),
        (lambda: q.solve(Network({"a": DESK}, {"a": 1})), "'a' follow a Schedule.*simulate"),
        (lambda: q.simulate("M/M/c", **RATES), "needs servers="),
        (lambda: q.simulate("M/M/3", servers=SHIFTS, **RATES), "write the letter c"),
        (lambda: q.simulate("M/M/c/c", servers=SHIFTS, **RATES), "capacity.*one fixed number"),
        (lambda: q.simulate("M/M/c/8", servers=SHIFTS, **RATES), "capacity = 8 is below"),
        (lambda: q.simulate("M/M/c", servers=[4, 9], **RATES), "Schedule"),
        (lambda: q.simulate("M/M/c", servers=Schedule([2, 2.5], 1), **RATES), r"2\.5 in step 1"),
        (lambda: q.simulate("M/M/c", servers=Schedule([2, 3], 1e-9), **RATES), "unit of time"),
        (lambda: q.simulate("M/M/c", servers=SHIFTS, shift_end="stop", **RATES), "finish, resume"),
    ],
)
def test_bad_shifts_are_refused(make, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        make()
