"""Costs, rewards that depend on the next state, and models that change with time."""

import weakref

import numpy as np
import pytest
from scipy import sparse

import gradless as gl

AIMS = [{"discount": 0.9}, {"horizon": 4, "terminal_values": np.arange(5.0)}, {"average": True}]


def random_arrays(rng, states=5, actions=3):
    moves = rng.dirichlet(np.ones(states), size=(states, actions))
    moves[moves < 0.5 / states] = 0
    return moves / moves.sum(axis=2, keepdims=True), rng.normal(size=(states, actions))


@pytest.mark.parametrize("aim", AIMS)
def test_costs_give_the_negated_answer_of_negated_rewards(aim, rng):
    moves, costs = random_arrays(rng)
    costs[1, 0] = np.inf
    negated = {name: -value if name == "terminal_values" else value for name, value in aim.items()}
    expected = gl.mdp.solve(moves, -costs, **negated)
    found = gl.mdp.solve(moves, costs, minimize=True, **aim)
    followed = gl.mdp.evaluate(moves, costs, found.policy, minimize=True, **aim)
    for solution in (found, followed):
        assert solution.values == pytest.approx(-expected.values, abs=1e-4)
        assert solution.policy.tolist() == expected.policy.tolist()
        assert solution.gain == (expected.gain and pytest.approx(-expected.gain, abs=2e-6))


def test_explored_costs_can_be_declared_early_or_late():
    def outcomes(place, fare):
        return [(1, "home", fare, True)] * (fare != 1)

    early = gl.mdp.explore(outcomes, "out", [1, 2, 3], minimize=True)
    late = gl.mdp.explore(outcomes, "out", [1, 2, 3])
    for best in (gl.mdp.solve(early), gl.mdp.solve(late, minimize=True)):
        assert (best.action("out"), best.value("out")) == (2, pytest.approx(2))
    assert gl.mdp.solve(late).action("out") == 3
    learned = gl.mdp.policy_gradient(early, iterations=20, episodes=64, horizon=1, seed=0)
    assert learned.action("out") == 2
    assert 2 <= learned.history[-1] <= 3


def test_messages_and_potentials_are_in_costs():
    with pytest.raises(ValueError, match=r"cost of state 0, action 0 is -inf.* or inf to forbid"):
        gl.mdp.solve([[[1]]], [[-np.inf]], minimize=True)
    with pytest.raises(ValueError, match="at most 2 from state 0, and at least 5 from state 1"):
        gl.mdp.evaluate(np.eye(2), [2, 5], average=True, minimize=True)
    chain = gl.mdp.Model([[0.9, 0.1], [0.3, 0.7]], [[4], [0]], minimize=True)
    assert gl.mdp.potentials(chain) == pytest.approx([5.5, -4.5])


@pytest.mark.parametrize("junk", [np.nan, np.inf, -np.inf])
def test_rewards_of_the_next_state_count_only_where_it_can_happen(junk, rng):
    moves, _ = random_arrays(rng)
    each = rng.normal(size=moves.shape)
    each[2, 1, moves[2, 1].argmax()] = -np.inf
    expected = (moves * each).sum(axis=2)
    each[moves == 0] = junk
    forms = [
        lambda x: x,
        lambda x: x.swapaxes(0, 1),
        lambda x: x.tolist(),
        lambda x: x.reshape(15, 5),
        lambda x: sparse.coo_matrix(x.reshape(15, 5)),
        lambda x: [sparse.csr_array(matrix) for matrix in x.swapaxes(0, 1)],
    ]
    for one in forms:
        for other in forms:
            assert gl.mdp.Model(one(moves), other(each)).rewards == pytest.approx(expected)
    assert gl.mdp.Model(moves, -each, minimize=True).rewards == pytest.approx(expected)


def test_shapes_that_could_mean_two_things_are_told_apart(rng):
    moves, table = random_arrays(rng, 3, 3)
    each, by_action = rng.normal(size=(3, 3, 3)), list(moves.swapaxes(0, 1))
    assert gl.mdp.Model(by_action, table).rewards.tolist() == table.tolist()
    with pytest.raises(ValueError, match=r"rewards could be .*layout="):
        gl.mdp.Model(by_action, each)
    model = gl.mdp.Model(by_action, each.swapaxes(0, 1), layout="action_first")
    assert model.rewards == pytest.approx((moves * each).sum(axis=2))
    chain = gl.mdp.evaluate(moves[:, 0], table, discount=0)
    assert chain.values == pytest.approx((moves[:, 0] * table).sum(axis=1))
    with pytest.raises(ValueError, match=r"rewards has shape \(3, 2, 3\), but transitions has"):
        gl.mdp.Model(by_action, each[:, :2])


def test_a_bad_reward_that_can_happen_is_named(rng):
    moves, _ = random_arrays(rng)
    each = np.zeros_like(moves)
    each[3, 2, moves[3, 2].argmax()] = np.nan
    with pytest.raises(ValueError, match="reward of state 3, action 2 is nan"):
        gl.mdp.Model(moves, each)


def test_a_fair_bet_is_not_taken_for_a_gain():
    bet = [(0.1, 0, 3), (0.3, 0, -1), (0.6, 0, 0)]
    assert sum(chance * prize for chance, _, prize in bet) > 0
    assert gl.mdp.solve(gl.mdp.explore(lambda *_: bet, 0, ["bet"]), discount=1).value(0) == 0
    chain = gl.mdp.evaluate([[0.1, 0.3, 0.6]] * 3, [[3, -1, 0]] * 3, discount=1)
    assert chain.values.tolist() == [0, 0, 0]


def test_models_that_change_with_time_agree_with_backward_induction(rng):
    steps = [random_arrays(rng) for _ in range(6)]
    values, policy = [rng.normal(size=5)], []
    for moves, rewards in reversed(steps):
        ahead = rewards + 0.9 * moves @ values[0]
        values, policy = [ahead.max(axis=1), *values], [ahead.argmax(axis=1).tolist(), *policy]
    options = {"discount": 0.9, "terminal_values": values[-1]}
    forms = [
        ([gl.mdp.Model(*step) for step in steps], None, None),
        (lambda time: steps[time], None, 6),
        (lambda time: steps[time][0], lambda time: steps[time][1], 6),
    ]
    for moves, rewards, horizon in forms:
        found = gl.mdp.solve(moves, rewards, horizon=horizon, **options)
        followed = gl.mdp.evaluate(moves, rewards, found.policy, horizon=horizon, **options)
        assert found.policy.tolist() == policy
        assert np.abs(found.values - values).max() <= found.error_bound < 1e-12
        assert followed.values == pytest.approx(found.values)


def test_a_function_of_the_time_holds_few_models_at_once(rng):
    alive, counts = weakref.WeakSet(), []

    def stage(time):
        alive.add(model := gl.mdp.Model(*random_arrays(rng)))
        counts.append(len(alive))
        return model

    gl.mdp.solve(stage, horizon=20)
    assert max(counts) <= 3


def test_explored_models_may_change_with_time_and_end_in_only_some_steps():
    def offer(day):
        def outcomes(_, action):
            return [
                (1, "holding", [5, 9, 0][day] * (action == "sell"), action == "sell" and day < 2)
            ]

        return gl.mdp.explore(outcomes, "holding", ["keep", "sell"])

    best = gl.mdp.solve(offer, horizon=3)
    assert [best.action("holding", day) for day in (0, 1)] == ["keep", "sell"]
    assert best.value("holding") == pytest.approx(9)


def test_steps_that_do_not_fit_together_are_refused_with_their_time(rng):
    moves, rewards = random_arrays(rng)
    small, usual = gl.mdp.Model(*random_arrays(rng, 4)), gl.mdp.Model(moves, rewards)
    with pytest.raises(ValueError, match="time 1 must have the states"):
        gl.mdp.solve([usual, small, usual])
    with pytest.raises(ValueError, match="horizon = 5, but 2 models"):
        gl.mdp.solve([usual, usual], horizon=5)
    with pytest.raises(ValueError, match=r"At time 2: .*sum to 0.5"):
        gl.mdp.solve(lambda time: moves / (1 + (time == 2)), rewards, horizon=4)
    with pytest.raises(TypeError, match="needs a horizon"):
        gl.mdp.solve(moves, lambda time: rewards)
    with pytest.raises(TypeError, match=r"gl\.mdp\.explore"):
        gl.mdp.solve(lambda state, action: [], horizon=3)


def test_a_policy_by_time_is_not_read_as_probabilities_where_the_shapes_agree():
    moves, rewards = [np.eye(2), np.eye(2)[::-1]], [[[0, 9], [9, 0]], [[3, 0], [0, 2]]].__getitem__
    best = gl.mdp.solve(moves, rewards, horizon=2)
    followed = gl.mdp.evaluate(moves, rewards, best.policy, horizon=2)
    assert followed.values[0] == pytest.approx([11, 11])
    with pytest.raises(IndexError, match="outside the horizon"):
        best.action(0, time=2)
