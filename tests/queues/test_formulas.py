import math
import pickle
import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest
from scipy.integrate import quad
from scipy.linalg import expm

from gradless import queues as q


def close(value):
    return pytest.approx(float(value), rel=1e-9, abs=1e-300)


def birth_death(arrival, service, servers, last, population=None, abandon=0):
    """Return the shares of time and of arrivals, in 30 digits."""
    with mp.workdps(30):
        births = [mp.mpf(arrival) * (population - n if population else 1) for n in range(last + 1)]
        weights = [mp.mpf(1)]
        for n in range(1, last + 1):
            deaths = mp.mpf(service) * min(n, servers) + mp.mpf(abandon) * max(n - servers, 0)
            weights.append(weights[-1] * births[n - 1] / deaths)
        offered = [weight * birth for weight, birth in zip(weights, births, strict=True)]
        total, attempts = sum(weights), sum(offered)
        return [w / total for w in weights], [o / attempts for o in offered]


@pytest.mark.parametrize(
    ("model", "arrival", "servers", "last", "population", "abandon"),
    [
        ("M/M/1", 1.1, 1, 400, None, 0),
        ("m/m/10", 12, 10, 1000, None, 0),
        ("M/M/200", 100, 200, 400, None, 0),
        ("M/M/3/8", 7, 3, 8, None, 0),
        ("M/M/2/12", 2.6, 2, 12, None, 0),
        ("M/M/1/5000", 1.9, 1, 5000, None, 0),
        ("M/M/5/5", 4, 5, 5, None, 0),
        ("M/M/inf", 40, 10**9, 200, None, 0),
        ("M/M/2/inf/9", 0.3, 2, 9, 9, 0),
        ("M/M/2/5/9", 0.3, 2, 5, 9, 0.2),
        ("M/M/30+M", 60, 30, 1000, None, 0.1),
        ("M/M/4/9", 6, 4, 9, None, 2),
    ],
)
def test_markov_queues_match_high_precision_arithmetic(
    model, arrival, servers, last, population, abandon
):
    queue = q.solve(model, arrival_rate=arrival, service_rate=1.3, abandon_rate=abandon)
    shares, seen = birth_death(arrival, 1.3, servers, last, population, abandon)
    L = sum(n * share for n, share in enumerate(shares))
    Lq = sum(max(n - servers, 0) * share for n, share in enumerate(shares))
    lost = seen[-1] if model.count("/") > 2 else 0
    admitted = 1.3 * (L - Lq) + abandon * Lq
    assert [queue.L, queue.Lq, queue.p_block] == [close(L), close(Lq), close(lost)]
    assert [queue.W, queue.Wq] == [close(L / admitted), close(Lq / admitted)]
    assert queue.p_wait == close(sum(seen[servers:-1]) / (1 - lost))
    assert queue.p_abandon == close((1 - lost) * abandon * Lq / admitted)
    assert list(queue.probability(range(last + 1))) == [close(share) for share in shares]


def test_a_hundred_thousand_servers_lose_no_digits():
    with mp.workdps(30):
        blocked = mp.mpf(1)
        for n in range(1, 100_001):
            blocked = 99_500 * blocked / (n + 99_500 * blocked)
        waits = blocked / (1 - mp.mpf("0.995") * (1 - blocked))
    assert q.erlang_b(100_000, 99_500) == close(blocked)
    assert q.erlang_c(100_000, 99_500) == close(waits)
    # Those who give up as fast as they are served make the number present Poisson.
    centre = q.erlang_a(100_000, arrival_rate=100_200, service_rate=1, abandon_rate=1)
    assert close(100_200) == centre.L
    assert centre.p_wait == close(mp.gammainc(100_000, 0, 100_200, regularized=True))


def test_published_erlang_values():
    assert q.erlang_c(10, 9) == pytest.approx(0.668732, abs=5e-7)
    assert q.erlang_b(15, 8.108) == pytest.approx(0.01, abs=1e-5)
    assert q.erlang_b(3, 0) == q.erlang_c(3, 0) == 0


@pytest.mark.parametrize("abandon", [0, 0.7])
def test_waits_match_the_chain_of_one_tagged_customer(abandon):
    queue = q.solve("M/M/3/9", arrival_rate=4, service_rate=1, abandon_rate=abandon)
    seen = np.array(birth_death(4, 1, 3, 9, abandon=abandon)[1], dtype=float)
    # State 0 is in service, and state j is place j in the line. Giving up leaks away.
    rates = np.zeros((7, 7))
    for place in range(1, 7):
        rates[place, place - 1] = 3 + abandon * (place - 1)
        rates[place, place] = -3 - abandon * place
    later = np.append(seen[:3].sum(), seen[3:9]) @ expm(0.8 * rates)
    assert queue.wait_tail(0.8) == close(later[1:].sum() / seen[:9].sum())
    assert queue.service_level(0.8) == close(later[0])
    assert queue.wait_tail(queue.wait_quantile(0.9)) == close(0.1)


SERVICES = {
    "M/D/1": q.Deterministic(1.25),
    "M/E3/1": q.Erlang(stages=3, mean=1.25),
    "M/H2/1": q.Hyperexponential(means=[0.5, 3], weights=[0.7, 0.3]),
}
TRANSFORMS = {
    "M/D/1": lambda s: mp.exp(-1.25 * s),
    "M/E3/1": lambda s: (1 + 1.25 * s / 3) ** -3,
    "M/H2/1": lambda s: (7 / (1 + s / 2) + 3 / (1 + 3 * s)) / 10,
}


@pytest.mark.parametrize("model", SERVICES)
def test_mg1_matches_the_pollaczek_khinchine_transforms(model):
    queue, transform = q.solve(model, arrival_rate=0.75, service=SERVICES[model]), TRANSFORMS[model]

    def generating(z):
        during = transform(0.75 * (1 - z))
        return 0.0625 * (1 - z) * during / (during - z)

    with mp.workdps(40):
        shares = mp.taylor(generating, 0, 12)
        if model == "M/D/1":  # Erlang's own formula, whose terms cancel.
            terms = [(0.75 * (1.25 * k - mp.mpf(31)), k) for k in range(25)]
            tail = 1 - 0.0625 * sum(x**k / mp.factorial(k) * mp.exp(-x) for x, k in terms)
        else:
            tail = mp.invertlaplace(lambda s: 1 / s - 0.0625 / (s - 0.75 + 0.75 * transform(s)), 31)
    assert list(queue.probability(range(13))) == [close(share) for share in shares]
    assert queue.wait_tail(31) == close(tail)
    assert queue.wait_tail(0) == close(0.9375)
    assert close(queue.probability(range(3000)) @ np.arange(3000)) == queue.L


def test_the_wait_tail_integrates_to_the_mean_wait():
    queue = q.solve("M/H2/1", arrival_rate=0.5, service_rate=1, service_cv=2)
    assert queue.Wq == close(0.5 * 5 / (2 * 0.5))
    assert quad(queue.wait_tail, 0, 400)[0] == pytest.approx(queue.Wq)


def test_only_the_mean_service_matters_where_nobody_waits():
    lines = q.solve("M/G/15/15", arrival_rate=8.108, service=q.Lognormal(mean=1, sd=3))
    assert lines.exact
    assert q.solve("M/G/inf", arrival_rate=2, service_rate=1).probability(0) == close(math.exp(-2))
    assert lines.p_block == close(q.erlang_b(15, 8.108))


@pytest.mark.parametrize("model", ["M/D/4", "E2/E2/4", "D/M/4"])
def test_an_approximation_says_so_and_is_near(model):
    queue = q.solve(model, arrival_rate=3.6, service_rate=1)
    assert not queue.exact
    assert "approximation" in repr(queue)
    simulated = q.simulate(model, arrival_rate=3.6, service_rate=1, seed=0)
    assert queue.Wq == pytest.approx(simulated.Wq.mean, rel=0.2)


def test_a_cv_alone_gives_no_distribution():
    queue = q.solve("M/G/1", arrival_rate=0.5, service_rate=1, service_cv=0.5)
    assert queue.exact
    assert queue.Wq == close(0.625)
    with pytest.raises(ValueError, match="No formula"):
        queue.probability(1)


@pytest.mark.parametrize("length", [2, 300])
def test_a_jackson_line_with_rework_has_geometric_stations(length):
    stations = {n: q.Station(q.Exponential(rate=2)) for n in range(length)}
    routing = {n: n + 1 for n in range(length - 1)} | {length - 1: {0: 1 / 3}}
    solution = q.solve(q.Network(stations, {0: 1}, routing))
    assert close(3 * length) == solution.W
    assert solution.stations[1].probability(2) == close(0.25 * 0.75**2)


@pytest.mark.parametrize(
    "options", [{"within": 0.1}, {"within": 0.1, "abandon_rate": 2}, {"waiting_places": 0}]
)
@pytest.mark.parametrize("arrival", [0.05, 30, 99_003])
def test_fewest_servers_meets_the_level_and_one_fewer_does_not(options, arrival):
    def level(servers):
        abandon, lossy = options.get("abandon_rate"), "waiting_places" in options
        if not servers or (servers <= arrival and not abandon and not lossy):
            return 0
        model = f"M/M/{servers}/{servers if lossy else 'inf'}"
        queue = q.solve(model, arrival_rate=arrival, service_rate=1, abandon_rate=abandon)
        return queue.service_level(0.1)

    servers = q.fewest_servers(arrival_rate=arrival, service_rate=1, service_level=0.9, **options)
    assert level(servers - 1) < 0.9 <= level(servers)


@pytest.mark.parametrize("function", [q.solve, q.simulate])
@pytest.mark.parametrize(
    ("model", "numbers", "complaint"),
    [
        ("M/M/2", {"arrival_rate": 3}, "load of 1.5"),
        ("M/D/3", {"arrival_rate": 0.3, "service_rate": 0.1}, "load of 1 "),
        ("M/M", {}, "not Kendall notation"),
        ("M/M/0", {}, "servers = 0"),
        ("M/M/3/2", {}, "capacity = 2 is below"),
        ("M/M/1", {"arrival_rate": -1}, "arrival_rate = -1"),
        ("M/M/1", {"service_rate": math.nan}, "service_rate is NaN"),
        ("M/M/1", {"service_rate": None}, "needs service_rate"),
        ("M/M/1", {"service_cv": 2}, "M fixes service_cv"),
        ("M/G/1", {}, "G needs service_cv"),
        ("M/H2/1", {"service_cv": 0.5}, "at least 1"),
        ("M/M/1", {"service_rate": None, "service": q.Uniform(0, 1)}, "is not M"),
        ("M/M/1", {"servce_rate": 1}, "Did you mean 'service_rate'"),
    ],
)
def test_bad_queues_are_refused(function, model, numbers, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        function(model, **{"arrival_rate": 0.5, "service_rate": 1} | numbers)


def test_models_without_a_formula_point_to_the_simulator():
    with pytest.raises(ValueError, match="simulate"):
        q.solve("M/D/2/5", arrival_rate=1, service_rate=1)
    with pytest.raises(ValueError, match="'a' is not exponential"):
        q.solve(q.Network({"a": q.Station(q.Uniform(0, 1))}, {"a": 1}))
    with pytest.raises(ValueError, match="the limit is"):
        q.solve("M/M/1/1000000000000", arrival_rate=2, service_rate=1)


@pytest.mark.parametrize("model", ["M/M/2", "M/M/2/5", "M/D/1", "M/E2/1"])
def test_a_solution_can_be_sent_between_processes(model):
    queue = q.solve(model, arrival_rate=1, service_rate=2)
    copy = pickle.loads(pickle.dumps(queue))
    assert copy.service_level(0.3) == queue.service_level(0.3)
    assert copy.probability(9) == queue.probability(9)


def test_a_station_that_nobody_visits_is_empty():
    stations = dict.fromkeys("ab", q.Station(q.Exponential(rate=2)))
    unused = q.solve(q.Network(stations, {"a": 1})).stations["b"]
    assert (list(unused.probability([0, 1])), unused.wait_quantile(0.9)) == ([1, 0], 0)


def test_formulas_do_not_load_numba():
    code = (
        "import sys, gradless as gl; "
        "gl.queues.solve('M/D/1', arrival_rate=1, service_rate=2).wait_quantile(0.9); "
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
