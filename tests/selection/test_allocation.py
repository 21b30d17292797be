import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradless.selection.allocation import allocate


def test_a_large_budget_follows_the_ocba_ratios():
    means, variances = np.array([-3.0, -5.0, 1.0, -4.0]), np.array([1.0, 4.0, 9.0, 2.0])
    counts = allocate(means, variances, [0] * 4, 10**7)
    rivals = [0, 2, 3]
    ratios = counts[rivals] / (variances[rivals] / (means[rivals] + 5) ** 2)
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-4)
    expected = np.sqrt(variances[1] * np.sum(counts[rivals] ** 2 / variances[rivals]))
    assert counts[1] == pytest.approx(expected, rel=1e-4)


def test_the_best_m_get_ratios_from_their_distance_to_the_divide():
    counts = allocate([0, 1, 2, 3, 4], [1] * 5, [0] * 5, 10**6, top=2)
    shares = 1 / (np.arange(5) - 1.5) ** 2
    np.testing.assert_allclose(counts, 10**6 * shares / shares.sum(), atol=1)


def test_a_design_above_its_share_is_frozen():
    assert allocate([0, 1, 2], [1, 1, 1], [10, 10, 1000], 10)[2] == 0


DESIGN = st.tuples(
    st.sampled_from([0, 1, -1, 1e-18, 1e18, 1e300]) | st.floats(-9, 9),
    st.sampled_from([0, 1e-36, 1e36]) | st.floats(0, 9),
    st.integers(0, 10**6),
)


@settings(deadline=None, derandomize=True, database=None, max_examples=400)
@given(st.lists(DESIGN, min_size=1, max_size=8), st.integers(0, 10**4), st.integers(1, 8))
def test_exactly_n_are_spent(designs, n, top):
    more = allocate(*zip(*designs, strict=True), n, top=min(top, len(designs)))
    assert more.sum() == n
    assert more.min() >= 0


def test_ties_share_and_failed_designs_get_nothing():
    assert allocate([1, 1, np.nan, 5], [1, 1, np.nan, 1], [5] * 4, 20).tolist() == [10, 10, 0, 0]
    assert allocate([1, 2], [0, 0], [5, 5], 20).tolist() == [10, 10]


def test_maximizing_mirrors_minimizing():
    rest = [1, 2, 3], [5, 5, 5], 50
    assert (allocate([1, 2, 4], *rest, maximize=True) == allocate([-1, -2, -4], *rest)).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1], [1, 1], 5), "shapes"),
        (([1, 2], [1, -1], [1, 1], 5), r"variances\[1\] = -1"),
        (([1, 2], [1, 1], [1.5, 1], 5), r"counts\[0\] = 1.5"),
        (([1, 2], [1, 1], [1, 1], -5), "n = -5"),
        (([np.nan], [1], [1], 5), "finite"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        allocate(*arguments)
