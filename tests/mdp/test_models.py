import tracemalloc

import gymnasium
import numpy as np
import pytest
from scipy import sparse

import gradless as gl


@pytest.fixture
def arrays(rng):
    return rng.dirichlet(np.full(5, 0.3), size=(5, 3)), rng.normal(size=(5, 3))


def test_every_form_gives_the_same_answer(arrays):
    dense, rewards = arrays
    flat, by_action = dense.reshape(15, 5), dense.swapaxes(0, 1)
    wide = sparse.csr_array(flat)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    forms = [
        *(kind(flat) for kind in (sparse.csr_matrix, sparse.csc_array, sparse.coo_array)),
        wide,
        flat,
        dense.tolist(),
        np.asfortranarray(dense),
        by_action,
        list(by_action),
        [sparse.csr_array(matrix) for matrix in by_action],
    ]
    expected = gl.mdp.solve(dense, rewards).values.tolist()
    for form in forms:
        assert gl.mdp.solve(form, rewards).values.tolist() == expected
    single = gl.mdp.solve(dense.astype(np.float32), rewards)
    assert single.values == pytest.approx(expected, abs=1e-4)


def test_as_many_states_as_actions_needs_a_layout(rng):
    dense, rewards = rng.dirichlet(np.ones(3), size=(3, 3)), rng.random((3, 3))
    with pytest.raises(ValueError, match="layout="):
        gl.mdp.solve(dense, rewards)
    expected = gl.mdp.solve(sparse.csr_array(dense.reshape(9, 3)), rewards).values.tolist()
    swapped = dense.swapaxes(0, 1)
    assert gl.mdp.solve(dense, rewards, layout="state_first").values.tolist() == expected
    assert gl.mdp.solve(swapped, rewards, layout="action_first").values.tolist() == expected
    assert gl.mdp.solve(list(swapped), rewards).values.tolist() == expected


def test_a_forbidden_row_may_hold_anything_and_the_input_is_left_alone(arrays):
    dense, rewards = arrays
    rewards[2, 1] = -np.inf
    expected = gl.mdp.solve(dense, rewards).values
    dense[2, 1] = np.nan
    matrix = sparse.csr_array(dense.reshape(15, 5) * (1 + 1e-7))
    before = matrix.data.copy()
    assert gl.mdp.solve(matrix, rewards).values == pytest.approx(expected, abs=2e-6)
    np.testing.assert_array_equal(matrix.data, before)


def test_memory_follows_the_non_zeros():
    count = 100_000
    stay, advance = sparse.eye_array(count), sparse.eye_array(count).tocsr()[::-1]
    gl.mdp.solve([stay, advance], np.ones((count, 2)))
    tracemalloc.start()
    found = gl.mdp.solve([stay, advance], np.ones((count, 2)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.values == pytest.approx(100)
    assert peak < 500 * count


@pytest.mark.parametrize(
    ("row", "reward", "message"),
    [
        ([0.5, 0.4, 0, 0, 0], 0, "state 2, action 1 sum to 0.9,"),
        ([1.5, -0.5, 0, 0, 0], 0, "state 2, action 1 to state 1 is -0.5"),
        ([np.nan, 1, 0, 0, 0], 0, "state 2, action 1 to state 0 is nan"),
        ([1, 0, 0, 0, 0], np.nan, "reward of state 2, action 1 is nan"),
        ([1, 0, 0, 0, 0], np.inf, "reward of state 2, action 1 is inf"),
    ],
)
def test_a_bad_entry_is_named(arrays, row, reward, message):
    dense, rewards = arrays
    dense[2, 1], rewards[2, 1] = row, reward
    with pytest.raises(ValueError, match=message):
        gl.mdp.solve(dense, rewards)


def test_a_state_with_no_action_is_named(arrays):
    arrays[1][3] = -np.inf
    with pytest.raises(ValueError, match="no allowed action in state 3"):
        gl.mdp.solve(*arrays)
    with pytest.raises(ValueError, match="no allowed action in state 'stuck'"):
        gl.mdp.explore(lambda s, a: [(1, "stuck", 0)], "home", lambda s: "x" * (s == "home"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discount": 1}, "average=True"),
        ({"discount": 1.1}, "between 0 and 1"),
        ({"discount": 0.9, "average": True}, "no discount"),
        ({"horizon": 0}, "horizon = 0"),
        ({"horizon": 10**13}, "GiB"),
        ({"method": "value iteration"}, "Did you mean 'value_iteration'"),
        ({"tol": 0}, "tol = 0"),
        ({"terminal_values": np.zeros(5)}, "needs a horizon"),
        ({"initial_values": [0, 0]}, r"shape \(2,\), for 5 states"),
    ],
)
def test_bad_options_are_refused(arrays, options, message):
    with pytest.raises(ValueError, match=message):
        gl.mdp.solve(*arrays, **options)


def test_shapes_that_disagree_are_both_given(arrays):
    with pytest.raises(ValueError, match=r"\(5, 3, 5\), but rewards has 4 states and 3 actions"):
        gl.mdp.solve(arrays[0], arrays[1][:4])


def test_the_gamblers_bold_play_over_his_own_states():
    def outcomes(purse, stake):
        for chance, left in ((0.4, purse + stake), (0.6, purse - stake)):
            yield chance, left, left == 100, left in (0, 100)

    model = gl.mdp.explore(outcomes, 50, lambda purse: range(1, min(purse, 100 - purse) + 1))
    best = gl.mdp.solve(model, horizon=200)
    assert sorted(model.states) == list(range(1, 100))
    assert [best.value(purse) for purse in (25, 50, 75)] == pytest.approx([0.16, 0.4, 0.64])
    assert best.action(50) == 50
    with pytest.raises(KeyError, match="101 is not a state"):
        best.value(101)


def test_exploring_stops_at_its_limit():
    with pytest.raises(ValueError, match="max_states = 1,000"):
        gl.mdp.explore(lambda n, _: [(1, n + 1, 0)], 0, ["on"], max_states=1000)


@pytest.mark.parametrize("given", [(1, 0, 0), [(1, [0], 0)], [(1, 0)], [("a", 0, 0)], 3])
def test_malformed_outcomes_are_explained(given):
    with pytest.raises(TypeError, match=r"outcomes\(0, 'go'\) gave .*next_state"):
        gl.mdp.explore(lambda state, action: given, 0, ["go"])


def test_an_environment_without_a_table_is_refused():
    with pytest.raises(TypeError, match="no table"):
        gl.mdp.solve(gymnasium.make("CartPole-v1"))
