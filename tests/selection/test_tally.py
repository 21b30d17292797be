import numpy as np
import pytest
from scipy.stats import moment

from gradless.selection.tally import Tally


def test_batches_add_up_to_the_statistics_of_all_values(rng):
    designs, values = rng.integers(3, size=300), rng.normal(-1e9, 2, 300)
    tally = Tally(3)
    for part in np.array_split(np.arange(300), 7):
        tally.add(designs[part], values[part])
    groups = [values[designs == i] for i in range(3)]
    assert tally.counts.tolist() == [len(each) for each in groups]
    np.testing.assert_allclose(tally.means, [each.mean() for each in groups], rtol=1e-14)
    np.testing.assert_allclose(tally.variances, [each.var(ddof=1) for each in groups], rtol=1e-6)
    np.testing.assert_allclose(tally.stderr**2 * tally.counts, tally.variances)


@pytest.mark.parametrize("scale", [1.0, -1e140])
def test_the_skew_is_the_third_moment_over_the_second_at_any_scale(scale, rng):
    values, tally = rng.exponential(size=200), Tally(1)
    tally.add(np.zeros(200), scale * values)
    assert tally.skews[0] == pytest.approx(scale * moment(values, 3) / moment(values, 2))


def test_failures_are_counted_apart():
    tally = Tally(2)
    tally.add([0, 0, 1, 1], [np.nan, 4, np.inf, -np.inf])
    assert (tally.counts.tolist(), tally.failures.tolist()) == ([1, 0], [1, 2])
    np.testing.assert_equal(tally.means, [4, np.nan])
    assert np.isnan(tally.stderr).all()


def test_an_unknown_design_or_a_missing_value_is_refused():
    with pytest.raises(IndexError, match="outside"):
        Tally(2).add([2], [1.0])
    with pytest.raises(ValueError, match="one value"):
        Tally(2).add([0, 1], [1.0])
