import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import gradless as gl
from gradless.sampling.alias import draw_one

WEIGHTS = st.lists(st.just(0.0) | st.floats(0, 1e308), min_size=1, max_size=60).filter(any)


@settings(deadline=None, derandomize=True, database=None)
@given(WEIGHTS)
def test_the_table_rebuilds_the_weights(weights):
    table, scaled = gl.AliasTable(weights), np.divide(weights, max(weights))
    rebuilt = table.accept + np.bincount(table.alias, 1 - table.accept, len(table))
    np.testing.assert_allclose(rebuilt / len(table), scaled / scaled.sum(), rtol=0, atol=1e-14)
    assert not rebuilt[np.equal(weights, 0)].any()
    assert ((table.accept >= 0) & (table.accept <= 1)).all()


@pytest.mark.parametrize("size", [2, 10, 3000])
def test_draws_follow_the_weights(size, rng):
    weights = rng.uniform(0.1, 1, size)
    counts = np.bincount(gl.AliasTable(weights).draw(10**6, rng), minlength=size)
    assert stats.chisquare(counts, 10**6 * weights / weights.sum()).pvalue > 1e-3


def test_draws_are_independent_within_and_between_calls(rng):
    table = gl.AliasTable(np.ones(8))
    draws = np.concatenate([table.draw(3, rng) for _ in range(20_000)])
    assert stats.chisquare(np.bincount(8 * draws[::2] + draws[1::2])).pvalue > 1e-3


def test_single_draws_follow_the_weights(rng):
    table = gl.AliasTable([1, 0, 3])
    assert np.mean([table.draw(rng=rng) for _ in range(5000)]) == pytest.approx(1.5, abs=0.05)


@pytest.mark.parametrize("size", [1, 3, 4, 1000])
def test_the_extreme_uniforms_stay_in_the_table(size):
    table = gl.AliasTable(np.ones(size))
    assert draw_one(table.accept, table.alias, 0.0) == 0
    assert draw_one(table.accept, table.alias, np.nextafter(1, 0)) == size - 1


def test_float32_and_strided_weights_work_and_are_not_changed():
    weights = np.array([1, 9, 2, 9, 5, 9], np.float32)
    expected = gl.AliasTable([1, 2, 5]).draw(100, 0)
    assert np.array_equal(gl.AliasTable(weights[::2]).draw(1e2, 0), expected)
    plain = np.array([1.0, 2.0, 5.0])
    gl.AliasTable(plain)
    assert plain.tolist() == [1, 2, 5]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], r"weights\[1\] = -1"),
        ([np.nan, 1], r"weights\[0\] = nan"),
        ([1, np.inf], r"weights\[1\] = inf"),
        ([0, 0], "all zero"),
        ([], "at least one"),
        ([[1, 2]], r"shape \(1, 2\)"),
        (["1"], "real numbers"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gl.AliasTable(weights)


@pytest.mark.parametrize("n", [-1, 2.5, "3", True])
def test_a_bad_count_is_refused(n):
    with pytest.raises(ValueError, match="whole number of draws"):
        gl.AliasTable([1]).draw(n)
