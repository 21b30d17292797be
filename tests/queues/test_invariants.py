"""What must hold in any network. Whole-number times make ties common."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from gradless import queues as q

TIMES = st.sampled_from(
    [q.Deterministic(1), q.Deterministic(3), q.Empirical([0, 1, 2]), q.Exponential(mean=1)]
)
SOURCES = TIMES | st.sampled_from([q.Population(3, q.Deterministic(2)), q.Schedule([0, 2], 5)])


@st.composite
def stations(draw):
    servers = draw(st.integers(1, 3))
    return q.Station(
        draw(TIMES),
        servers=draw(st.sampled_from([servers, q.Schedule([servers, 0, 1], [4, 2, 3])])),
        shift_end=draw(st.sampled_from(["finish", "resume"])),
        capacity=servers + draw(st.sampled_from([0, 1, 2, math.inf])),
        patience=draw(st.none() | TIMES),
        when_full=draw(st.sampled_from(["block", "lose"])),
    )


@st.composite
def networks(draw):
    parts = dict(enumerate(draw(st.lists(stations(), min_size=1, max_size=4))))
    names = st.sampled_from(list(parts))
    routing = st.dictionaries(names, st.dictionaries(names, st.just(0.45), max_size=2))
    classes = {
        f"class {number}": q.CustomerClass(
            draw(st.dictionaries(names, sources, min_size=1, max_size=2)),
            priority=draw(st.integers(0, 1)),
            routing=draw(routing),
        )
        for number, sources in enumerate([SOURCES | st.just("saturated"), SOURCES])
    }
    return q.Network(parts, classes=classes)


def most_at_once(starts, ends):
    starts, ends = np.sort(starts.dropna()), np.sort(ends.dropna())
    return max(np.searchsorted(starts, starts, "right") - np.searchsorted(ends, starts, "right"))


@given(networks(), st.sampled_from([{"horizon": 60}, {"customers": 150}]), st.integers(0, 99))
@settings(max_examples=200, deadline=None, derandomize=True, database=None)
def test_nobody_vanishes_and_no_limit_is_broken(network, length, seed):
    try:
        result = q.simulate(network, warmup=0, records=True, seed=seed, **length)
    except q.DeadlockError:
        reject()
    table = pd.DataFrame(result.records)
    for part in (result, *result.stations.values(), *result.classes.values()):
        assert part.arrivals == part.served + part.lost + part.abandoned + part.present
        assert 0 <= part.utilization.mean + part.blocked.mean <= 1 + 1e-12
    assert table.customer.nunique() == result.arrivals
    for name, rows in table.groupby("station"):
        measures, station = result.stations[name], network.stations[name]
        stays = rows.departure.fillna(result.duration) - rows.arrival
        assert stays.sum() == pytest.approx(measures.L.mean * result.duration)
        assert sum(rows.outcome == "present") == measures.present
        served = rows[rows.start.notna()]
        assert most_at_once(rows.arrival, rows.departure) <= station.capacity
        if station.shift_end == "finish":
            assert most_at_once(served.start, served.departure) <= station.most_servers
        for _, same_class in served.groupby("customer_class"):
            assert same_class.start.is_monotonic_increasing
