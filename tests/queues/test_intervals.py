import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from gradless import queues as q
from gradless.queues import CustomerClass, Exponential, Network, Schedule, Station

UNIT = Exponential(mean=1)
DAY = {"model": "M/M/c", "servers": Schedule([4, 2], 10), "arrival_rate": 2.5, "service_rate": 1}


def clinic(name="b"):
    stations = {
        "a": Station(UNIT, servers=Schedule([4, 2], 10), capacity=14, shift_end="resume"),
        name: Station(UNIT, capacity=2, patience=UNIT, when_full="lose"),
    }
    classes = {"high": CustomerClass({"a": 1.5}), "low": CustomerClass({"a": 1.5}, priority=1)}
    return Network(stations, routing={"a": {name: 0.4}}, classes=classes)


def test_intervals_match_the_records_of_a_run_that_goes_on():
    options = {"replications": 20, "warmup": 0, "seed": 0}
    result = q.simulate(clinic(), horizon=60, interval=[3, 12, 5], within=0.5, **options)
    table = pd.DataFrame(q.simulate(clinic(), horizon=120, records=True, **options).records)
    trips = table.groupby(["replication", "customer"]).agg(
        {"arrival": "first", "wait": "sum", "outcome": "last"}
    )
    low_at_a = table.query("station == 'a' and customer_class == 'low'")
    for measures, rows in [
        (result, trips),
        (result.stations["b"], table.query("station == 'b'")),
        (result.stations["a"].classes["low"], low_at_a),
    ]:
        hours, rows = measures.by_interval, rows.query("arrival < 60")
        which = np.digitize(rows.arrival % 20, [3, 15])
        for name in ("served", "lost", "abandoned"):
            assert list(getattr(hours, name)) == list(np.bincount(which, rows.outcome == name))
        in_time = np.bincount(which, rows.eval("outcome == 'served' and wait <= 0.5"))
        assert hours.service_level.mean == pytest.approx(in_time / np.bincount(which))
    waits = rows.wait.groupby(which).mean()
    assert hours.Wq.mean == pytest.approx(waits.to_numpy())


def test_intervals_leave_the_figures_of_the_whole_run_alone():
    options = {"horizon": 20, "replications": 3, "records": True, "seed": 0}
    plain, cut = q.simulate(clinic(), **options), q.simulate(clinic(), interval=3, **options)
    assert pd.DataFrame(plain.records).equals(pd.DataFrame(cut.records))
    assert (plain.present, plain.wait_tail(1).mean) == (cut.present, cut.wait_tail(1).mean)
    hours = pickle.loads(pickle.dumps(cut)).by_interval
    assert hours.ends[-2:].tolist() == [18, 20]
    assert hours.L.mean @ (hours.ends - hours.starts) == pytest.approx(plain.L.mean * 20)


def test_a_starved_class_is_still_followed_to_its_end():
    classes = {"high": CustomerClass({"a": 3}), "low": CustomerClass({"a": 1}, priority=1)}
    result = q.simulate(Network({"a": Station(UNIT)}, classes=classes), horizon=50, interval=25)
    hours = result.classes["low"].by_interval
    assert hours.served.sum() == hours.arrivals.sum() > result.classes["low"].served


def test_a_long_run_is_folded_after_its_warm_up():
    result = q.simulate(horizon=4000, interval=5, within=0, seed=0, **DAY)
    hours = result.by_interval
    assert (result.warmup, hours.servers.tolist()) == (400, [4, 4, 2, 2])
    assert hours.arrivals == pytest.approx(hours.arrival_rate.mean * 5 * 180)
    assert (abs(hours.arrival_rate.mean - 2.5) < 6 * hours.arrival_rate.stderr).all()


def test_schedules_that_share_no_period_are_not_folded():
    options = DAY | {"arrival_rate": Schedule([1, 2], 7)}
    assert len(q.simulate(horizon=100, interval=10, **options).by_interval) == 10


def test_an_interval_without_arrivals_has_no_service_level():
    options = DAY | {"arrival_rate": Schedule([2, 0], 10), "replications": 10}
    hours = q.simulate(horizon=20, interval=10, within=1, seed=0, **options).by_interval
    assert np.isnan(hours.service_level.mean).tolist() == [False, True]
    assert (hours.arrivals[1], hours.L.mean[1] > 0) == (0, True)


def test_an_interval_that_never_misses_has_a_useful_bound():
    options = DAY | {"servers": 30, "replications": 200}
    level = q.simulate(horizon=5, interval=5, within=0, seed=0, **options).by_interval.service_level
    assert level[0].mean == 1
    assert level[0].low == pytest.approx(0.025 ** (1 / 200))


def test_the_service_level_covers_about_95_percent():
    # In a queue without a line, it is the share that Erlang's formula does not lose.
    numbers = {"arrival_rate": 4, "service_rate": 1, "horizon": 1100, "warmup": 100, "within": 0}
    runs = [q.simulate("M/M/4/4", interval=[5] * 4, seed=seed, **numbers) for seed in range(200)]
    levels = [level for run in runs for level in run.by_interval.service_level]
    exact = 1 - q.erlang_b(4, 4)
    assert 0.92 <= np.mean([level.low <= exact <= level.high for level in levels]) <= 0.985


def test_a_week_of_quarter_hours_takes_a_few_megabytes():
    q.simulate(horizon=20, **DAY)
    tracemalloc.start()
    result = q.simulate(horizon=20, interval=20 / 672, replications=100, **DAY)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(result.by_interval) == 672
    assert peak < 8e6


def test_the_table_the_notebook_and_the_plot_show_the_same_figures():
    name = "<b>$x^$"
    result = q.simulate(clinic(name), horizon=20, interval=5, within=1, replications=30, seed=0)
    hours = result.stations[name].by_interval
    table = pd.DataFrame(hours.table())
    assert (table.service_level == table.in_time / table.arrivals).all()
    assert (table.service_level_low < table.service_level).all()
    cell, html = f"{hours.service_level[2]:.3g}", hours._repr_html_()
    assert cell in html
    assert cell in repr(hours)
    assert "&lt;b&gt;" in html
    ax = hours.plot(target=0.8, ax=Figure().add_subplot())
    ax.figure.draw_without_rendering()
    assert ax.patches[0].get_data().values.tolist() == table.service_level.tolist()


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: q.simulate(interval=5, **DAY), "needs horizon="),
        (lambda: q.simulate(horizon=20, within=5, **DAY), "goes with interval="),
        (lambda: q.simulate(horizon=20, interval=[5, 0], **DAY), "length of each step"),
        (lambda: q.simulate(horizon=20, interval=1e-9, **DAY), "over the limit"),
        (lambda: q.simulate(horizon=20, interval=5, within=-1, **DAY), "within = -1"),
        (lambda: q.simulate(horizon=20, **DAY).by_interval, "interval=60"),
        (lambda: q.simulate(horizon=20, interval=5, **DAY).by_interval.service_level, "within="),
        (
            lambda: q.simulate(horizon=20, interval=5, **DAY).by_interval.plot("wq"),
            "not one of.* Wq",
        ),
    ],
)
def test_bad_intervals_are_refused(make, complaint):
    with pytest.raises((ValueError, TypeError, AttributeError), match=complaint):
        make()


@pytest.mark.parametrize("replications", [1, 40])
def test_a_day_that_ends_busy_counts_the_waits_of_its_last_customers(replications):
    rush = {"arrival_rate": Schedule([0.5, 2, 0], 60), "service_rate": 0.5, "abandon_rate": 0.01}
    run = {"horizon": 120, "replications": replications, "seed": 0}
    day = q.simulate("M/M/3", **rush, **run)
    hours = q.simulate("M/M/3", **rush, **run, interval=60, within=5).by_interval
    visits = q.simulate("M/M/3", **rush, **run | {"horizon": 179}, records=True).records
    assert day.present > 5 * replications
    assert day.Wq.mean == pytest.approx(hours.Wq.mean @ hours.arrivals / day.arrivals)
    assert day.Wq.mean == pytest.approx(np.nanmean(visits["wait"]), rel=0.01)
    assert day.p_abandon.mean == pytest.approx(hours.abandoned.sum() / day.arrivals)
    in_time = hours.in_time.sum() / day.arrivals
    assert day.service_level(5).mean == pytest.approx(in_time, abs=0.01)
    assert day.throughput.mean == pytest.approx(day.served / 120 / replications)


def test_an_hour_without_arrivals_has_no_service_level_at_either_end():
    lunch = Schedule([1, 0, 1], 60)
    run = {"horizon": 180, "interval": 60, "within": 1, "replications": 20, "seed": 0}
    level = q.simulate("M/M/3", arrival_rate=lunch, service_rate=1, **run).by_interval.service_level
    assert np.isnan([level.mean[1], level.low[1], level.high[1]]).all()
