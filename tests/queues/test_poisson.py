import numpy as np
import pytest
from scipy import stats

from gradless.queues import Schedule, poisson_process

TIMES = poisson_process(3, 30_000, seed=0)


def test_gaps_are_independent_and_exponential():
    gaps = np.diff(TIMES)
    assert stats.kstest(gaps, stats.expon(scale=1 / 3).cdf).pvalue > 0.001
    assert stats.pearsonr(gaps[1:], gaps[:-1]).pvalue > 0.001


def test_counts_are_independent_and_poisson():
    counts = np.bincount(TIMES.astype(int))
    shares = np.bincount(counts)[:9] / len(counts)
    assert shares == pytest.approx(stats.poisson(3).pmf(range(9)), abs=0.01)
    assert stats.pearsonr(counts[1:], counts[:-1]).pvalue > 0.001


@pytest.mark.parametrize("quiet", [0, 0.3, 0.8])
def test_the_rate_does_not_depend_on_the_time_since_the_last_arrival(quiet):
    gaps = np.diff(TIMES)
    waits = gaps[gaps > quiet] - quiet
    assert 1 / waits.mean() == pytest.approx(3, rel=5 / np.sqrt(len(waits)))


@pytest.mark.parametrize(
    ("rate", "expected"),
    [
        (Schedule([0, 8000, 0, 2000], 1), [0, 8000, 0, 2000, 0, 4000]),
        (lambda t: 2000 * t, [1000, 3000, 5000, 7000, 9000, 5250]),
    ],
)
def test_counts_follow_a_varying_rate(rate, expected):
    times = poisson_process(rate, 5.5, max_rate=11_000, seed=0)
    assert np.all(np.diff(times) >= 0)
    assert np.all(abs(np.bincount(times.astype(int)) - expected) <= 4 * np.sqrt(expected))


def test_a_rate_above_its_bound_is_refused():
    with pytest.raises(ValueError, match="max_rate = 5"):
        poisson_process(lambda t: t, 10, max_rate=5, seed=0)
    with pytest.raises(ValueError, match="Shorten horizon"):
        poisson_process(1e9, 1e9)
