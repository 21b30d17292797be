import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gradless import queues as q
from gradless.queues import CustomerClass, Deterministic, Exponential, Network, Station
from gradless.queues.formulas.solution import MEANINGS
from gradless.queues.simulator.loop import advance


def agrees(estimate, exact):
    return abs(estimate.mean - exact) <= 4.5 * estimate.stderr + 1e-12


def visits(model, **options):
    return pd.DataFrame(q.simulate(model, records=True, seed=0, **options).records)


@pytest.mark.parametrize(
    ("model", "numbers"),
    [
        ("M/M/1", {"arrival_rate": 0.8}),
        ("M/M/300", {"arrival_rate": 285}),
        ("M/M/3/7", {"arrival_rate": 3.5}),
        ("M/M/5/12", {"arrival_rate": 6, "abandon_rate": 0.5}),
        ("M/M/2/5/8", {"arrival_rate": 0.4}),
        ("M/D/inf", {"arrival_rate": 6}),
        ("M/D/1", {"arrival_rate": 0.7}),
        ("M/E4/1", {"arrival_rate": 0.7}),
        ("M/H2/1", {"arrival_rate": 0.6, "service_cv": 2}),
    ],
)
def test_every_measure_agrees_with_the_formula(model, numbers):
    exact = q.solve(model, service_rate=1, **numbers)
    result = q.simulate(model, service_rate=1, seed=1, **numbers)
    assert [n for n in MEANINGS if not agrees(getattr(result, n), getattr(exact, n))] == []
    assert agrees(result.wait_tail(0.1), exact.wait_tail(0.1))
    assert agrees(result.service_level(0.1), exact.service_level(0.1))
    assert agrees(result.wait_quantile(0.9), exact.wait_quantile(0.9))


@pytest.mark.parametrize(
    ("times", "law"),
    [
        (Exponential(mean=2), stats.expon(scale=2)),
        (q.Erlang(stages=3, mean=6), stats.gamma(3, scale=2)),
        (q.Gamma(mean=50, sd=60), stats.gamma(25 / 36, scale=72)),
        (q.Lognormal(mean=math.exp(0.5), sd=math.sqrt(math.e**2 - math.e)), stats.lognorm(1)),
        (q.Uniform(1, 4), stats.uniform(1, 3)),
        (q.Triangular(1, 2, 5), stats.triang(0.25, 1, 4)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_times_follow_their_distribution(times, law):
    table = visits("M/G/inf", arrival_rate=1, service=times, customers=200_000)[:-2000]
    sample = table.finish - table.start
    assert (times.mean, times.sd) == pytest.approx((law.mean(), law.std()))
    assert stats.kstest(sample, law.cdf).pvalue > 1e-3
    assert stats.binomtest(sum(sample > law.isf(2e-4)), len(sample), 2e-4).pvalue > 1e-3
    assert abs(np.corrcoef(sample, table.arrival.diff().fillna(1))[0, 1]) < 0.01


@pytest.mark.parametrize("weights", [np.float32([1, 0, 3]), np.array([1, 9, 0, 9, 3])[::2]])
def test_data_are_resampled_by_weight(weights):
    table = visits("M/G/inf", arrival_rate=1, service=q.Empirical([1, 2, 4], weights), horizon=1e5)
    shares = (table.finish - table.start).round(6).value_counts(normalize=True)
    assert shares.to_dict() == pytest.approx({1: 0.25, 4: 0.75}, abs=0.01)


def test_a_jackson_network_agrees_at_every_station():
    network = Network(
        {"a": Station(Exponential(rate=2), servers=2), "b": Station(Exponential(rate=3))},
        {"a": 1, "b": 0.5},
        {"a": {"a": 0.2, "b": 0.5}, "b": {"a": 0.4}},
    )
    exact, result = q.solve(network), q.simulate(pickle.loads(pickle.dumps(network)), seed=0)
    assert agrees(result.W, exact.W)
    assert agrees(result.Wq, exact.Wq)
    assert agrees(result.utilization, exact.utilization)
    for name, station in exact.stations.items():
        assert agrees(result.stations[name].L, station.L)
        assert agrees(result.stations[name].W, station.W)


def test_priorities_give_cobhams_waits():
    classes = {
        "late": CustomerClass({"desk": 0.2}, priority=7, service={"desk": Deterministic(2)}),
        "first": CustomerClass({"desk": 0.3}, priority=-1),
    }
    result = q.simulate(Network({"desk": Station(Exponential(mean=1))}, classes=classes), seed=0)
    residual = (0.2 * 4 + 0.3 * 2) / 2
    assert agrees(result.classes["first"].Wq, residual / 0.7)
    assert agrees(result.stations["desk"].classes["late"].Wq, residual / (0.7 * 0.3))
    assert agrees(result.classes["late"].L, 0.2 * (2 + residual / (0.7 * 0.3)))


@pytest.mark.parametrize(
    ("when_full", "throughput", "blocked"), [("block", 2 / 3, 1 / 3), ("lose", 1 / 2, 0)]
)
def test_a_full_station_blocks_or_loses(when_full, throughput, blocked):
    second = Station(Exponential(mean=1), capacity=1, when_full=when_full)
    stations = {"a": Station(Exponential(mean=1)), "b": second}
    result = q.simulate(Network(stations, {"a": "saturated"}, {"a": "b"}), seed=0)
    assert agrees(result.throughput, throughput)
    assert agrees(result.stations["a"].blocked, blocked)
    assert agrees(result.stations["b"].p_block, 1 / 2)


def test_a_closed_loop_has_the_throughput_of_mean_value_analysis():
    stations = dict.fromkeys("abc", Station(Exponential(mean=1)))
    network = Network(stations, {"a": q.Population(4, Deterministic(0))}, {"a": "b", "b": "c"})
    assert agrees(q.simulate(network, seed=0).throughput, 4 / (4 + 3 - 1))


def test_a_schedule_sends_poisson_counts_in_each_step_and_keeps_the_whole_day():
    day = q.Schedule([0, 4, 0, 1], [1, 2, 3, 4])
    options = {"arrival_rate": day, "service_rate": 1, "horizon": 20, "replications": 500}
    table = visits("M/M/inf", **options)
    counts = np.histogram(table.arrival, [0, 1, 3, 6, 10, 11, 13, 16, 20])[0] / 500
    assert counts == pytest.approx([0, 8, 0, 4] * 2, rel=0.08)
    assert table.groupby("replication").size().var() == pytest.approx(24, rel=0.2)
    assert q.simulate("M/M/inf", **options).warmup == 0


def test_replications_estimate_a_stretch_from_empty():
    options = {"arrival_rate": 5, "service_rate": 1, "horizon": 2, "warmup": 0, "seed": 0}
    result = q.simulate("M/M/inf", replications=1000, **options)
    assert agrees(result.L, 5 * (1 - (1 - math.exp(-2)) / 2))
    assert q.simulate("M/M/1", replications=20, **options).reliable


@pytest.mark.parametrize(
    ("model", "load", "customers"),
    [("M/M/1", 0.5, 2000), ("M/D/1", 0.8, 10_000), ("M/M/1", 0.95, 60_000)],
)
def test_intervals_cover_92_to_98_percent(model, load, customers):
    numbers = {"arrival_rate": load, "service_rate": 1}
    exact = q.solve(model, **numbers)
    runs = [q.simulate(model, customers=customers, seed=seed, **numbers) for seed in range(500)]
    for name in ("L", "W", "Wq", "p_wait"):
        estimates = [getattr(run, name) for run in runs if run.reliable]
        assert len(estimates) > 490
        assert 0.92 <= np.mean([e.low <= getattr(exact, name) <= e.high for e in estimates]) <= 0.98


@pytest.mark.parametrize("options", [{"customers": 1}, {}, {"replications": 30}])
def test_a_run_too_short_for_its_load_gives_no_interval(options):
    for seed in range(20):
        numbers = {"arrival_rate": 0.99, "service_rate": 1, "customers": 5000, "seed": seed}
        result = q.simulate("M/M/1", **numbers | options)
        assert not result.reliable
        assert (result.W.low, result.W.high) == (0, math.inf)
        assert "too short" in repr(result)


@pytest.mark.parametrize("replications", [1, 10])
def test_overload_through_blocking_gives_no_interval(replications):
    stations = {"a": Station(Exponential(mean=1)), "b": Station(Exponential(mean=1), capacity=1)}
    network = Network(stations, {"a": 0.7}, {"a": "b"})
    assert not q.simulate(network, customers=100_000, replications=replications, seed=0).reliable


def test_a_loss_never_seen_is_not_ruled_out():
    result = q.simulate("M/M/1/30", arrival_rate=0.5, service_rate=1, customers=10**4, seed=0)
    assert result.p_block.mean == 0
    assert result.p_block.high > 0


def test_quantiles_match_the_records_and_keep_a_repeated_value_exactly():
    numbers = {"arrival_rate": 2, "service_rate": 1, "patience": Deterministic(3), "warmup": 0}
    result = q.simulate("M/M/1", customers=50_000, records=True, seed=0, **numbers)
    waits = pd.DataFrame(result.records).query("outcome != 'present'").wait
    assert result.wait_quantile(0.2).mean == pytest.approx(waits.quantile(0.2), rel=1e-3)
    assert result.wait_quantile(0.99).mean == pytest.approx(3, rel=1e-3)
    assert result.wait_tail(3).mean == 0


def test_littles_law_holds_without_being_built_in():
    result = q.simulate("M/M/2", arrival_rate=1.6, service_rate=1, seed=0)
    product = result.throughput.mean * result.W.mean
    assert 1e-12 < abs(product / result.L.mean - 1) < 1e-3


def test_each_customer_meets_the_same_numbers_in_every_design():
    def customers(servers, **others):
        desk = Station(q.Gamma(mean=1, sd=2), servers=servers, patience=Exponential(mean=2))
        table = visits(Network(others | {"desk": desk}, {"desk": 2}), customers=2000)
        return table.assign(service=table.finish - table.start)

    few, many = customers(2), customers(3, unused=Station(Deterministic(1)))
    assert few.arrival.equals(many.arrival)
    assert (few.service - many.service).abs().max() < 1e-9
    assert few.outcome.ne(many.outcome).any()


def test_a_seed_or_generator_repeats_the_run():
    def stay(seed):
        return q.simulate("M/M/1", arrival_rate=1, service_rate=2, customers=999, seed=seed)

    first = stay(None)
    assert stay(first.seed).W.mean == first.W.mean != stay(None).W.mean
    assert stay(np.random.default_rng(1)).W.mean == stay(np.random.default_rng(1)).W.mean


def test_no_model_is_compiled_anew():
    q.simulate("M/M/1", arrival_rate=1, service_rate=2, customers=10)
    visits("D/G/3/4/9", arrival_rate=1, service=q.Empirical([1, 2]), abandon_rate=1, horizon=9)
    assert len(advance.signatures) == 1


def test_memory_does_not_grow_with_the_run():
    def peak(customers):
        tracemalloc.start()
        q.simulate("M/M/2", arrival_rate=1, service_rate=1, abandon_rate=1e-9, customers=customers)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(10)
    assert peak(3_000_000) < 1.1 * peak(1000)


def test_a_departure_makes_room_for_an_arrival_in_the_same_instant():
    stations = dict.fromkeys("ab", Station(Deterministic(1), capacity=1, when_full="lose"))
    result = q.simulate(Network(stations, {"a": Deterministic(1)}, {"a": "b"}), horizon=1000)
    assert (result.arrivals, result.lost, result.present) == (1000, 0, 2)
    assert (result.utilization.mean, result.Wq.high) == (1, 0)


def test_a_server_freed_at_the_last_instant_of_patience_is_taken():
    desk = Station(Deterministic(2), patience=Deterministic(1))
    table = visits(Network({"desk": desk}, {"desk": Deterministic(1)}), horizon=5)
    assert list(table.outcome[:3]) == ["served", "served", "abandoned"]


@pytest.mark.parametrize("length", [{"horizon": 1e4}, {"customers": 10**4}])
def test_deadlock_is_reported_with_its_stations(length):
    tight = Station(Exponential(mean=1), capacity=1)
    stations = {"door": Station(Exponential(mean=0.1)), "a": tight, "b": tight}
    network = Network(stations, {"door": 0.4}, {"door": "a", "a": "b", "b": {"a": 0.3}})
    with pytest.raises(q.DeadlockError, match=": 'a' waits for 'b', 'b' waits for 'a', and"):
        q.simulate(network, seed=0, **length)


def test_a_jam_that_will_clear_is_not_deadlock():
    tight = Station(Exponential(mean=1), capacity=1)
    stations = {"a": tight, "b": tight, "c": Station(Deterministic(1e6), capacity=1)}
    result = q.simulate(Network(stations, {"a": 1}, {"a": "b", "b": "c"}), horizon=1000, seed=0)
    assert result.present == 3


ONE = Station(Exponential(mean=1))


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Network({"a": ONE, "b": ONE}, {"a": 1}, {"b": {"a": 0.7, "b": 0.5}}), "'b'.*1.2"),
        (lambda: Network({"a": ONE}, {"a": 1}, {"a": "z"}), "'z', which is not"),
        (lambda: Network({"a": ONE}, {"a": 1}, {"a": {"a": -0.1}}), "-0.1"),
        (lambda: Network({"a": ONE}, {"a": 1}, {"a": "a"}), "never leave"),
        (lambda: Network({"a": ONE}, {"a": 0}), "Nobody arrives"),
        (lambda: Network({"a": ONE}, {"a": Deterministic(0)}), "mean gap"),
        (lambda: Station(2.0), "must be a distribution"),
        (lambda: q.Empirical([1, -2]), r"data\[1\] = -2"),
        (lambda: q.Empirical([1, 2], [1, math.nan]), r"weights\[1\] is NaN"),
        (lambda: q.Empirical([1, 2], [0, 0]), "all zeros"),
        (lambda: q.Triangular(1, 5, 2), "in order"),
        (
            lambda: q.simulate(Network({"a": ONE, "b": ONE}, {"a": 0.6, "b": 0.6}, {"a": "b"})),
            "'b'",
        ),
        (lambda: q.simulate(Network({"a": ONE}, {"a": 0.5}), customers=9, horizon=9), "not both"),
        (lambda: q.simulate(Network({"a": ONE}, {"a": 0.5}), horizon=9, warmup=9), "less than"),
        (lambda: q.simulate(Network({"a": ONE}, {"a": 0.5}), horizon=1e99), "over the limit"),
        (lambda: q.simulate(Network({"a": ONE}, {"a": 0.5}), service_rate=2), "own numbers"),
    ],
)
def test_bad_models_are_refused(make, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        make()


def test_a_clock_that_cannot_move_is_reported():
    instant = Network({"a": Station(Deterministic(0))}, {"a": q.Population(1, Deterministic(0))})
    with pytest.raises(ValueError, match="clock cannot move"):
        q.simulate(instant, horizon=1)


def test_a_short_run_is_told_the_length_that_its_slowest_station_needs():
    def message(means):
        stations = {mean: Station(Exponential(mean=mean)) for mean in means}
        network = Network(stations, dict.fromkeys(means, 1))
        return q.simulate(network, horizon=500, seed=0).message

    assert "times as long" in message([0.98])
    assert message([0.9, 0.98]) == message([0.98]) != message([0.9])


def test_an_estimate_takes_a_format():
    result = q.simulate("D/D/1", arrival_rate=0.5, service_rate=1, customers=1000)
    assert f"{result.W:.2f}" == "1.00 (1.00 to 1.00)"
