import numpy as np
import pytest

from gradless.problems import buffer_allocation as line


def test_the_best_designs_are_the_published_pair():
    # No line is faster than its slowest station.
    contenders = [design for design in line.designs() if min(design[:3]) > 5]
    ranked = sorted(contenders, key=line.exact_throughput)
    assert set(ranked[-2:]) == {(6, 7, 7, 12, 8), (7, 7, 6, 8, 12)}
    assert line.exact_throughput(ranked[-1]) == pytest.approx(5.7761, abs=5e-5)


def test_equal_stations_without_buffers_give_hunts_throughput():
    assert line.exact_throughput((1, 1, 1, 1, 1)) == pytest.approx(22 / 39)


@pytest.mark.parametrize("design", [(6, 7, 7, 12, 8), (12, 3, 5, 1, 19), (8, 8, 4, 18, 2)])
def test_replications_average_to_the_exact_throughput(design, rng):
    sample = [line.simulate(design, rng) for _ in range(400)]
    assert abs(np.mean(sample) - line.exact_throughput(design)) < 4 * np.std(sample) / 20


def test_common_random_numbers_cancel_most_of_the_noise():
    pairs = np.array(
        [[line.simulate((6, 7, 7, n, 20 - n), seed) for n in (12, 10)] for seed in range(100)]
    )
    assert np.std(pairs[:, 0] - pairs[:, 1]) < np.std(pairs[:, 0]) / 3


def test_a_bad_design_is_refused():
    with pytest.raises(ValueError, match=r"design\[3\] = 0"):
        line.exact_throughput((6, 7, 7, 0, 20))
