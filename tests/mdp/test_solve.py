import itertools
from fractions import Fraction
from unittest import mock

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import gradless as gl
from gradless.problems.car_rental import car_rental

METHODS = ["auto", "value_iteration", "policy_iteration", "modified_policy_iteration"]


def random_model(rng, states=6, actions=3, density=1.0):
    transitions = rng.random((states, actions, states)) * (
        rng.random((states, actions, states)) < density
    )
    transitions[..., 0] += transitions.sum(axis=2) == 0
    return transitions / transitions.sum(axis=2, keepdims=True), rng.normal(size=(states, actions))


def exact_values(transitions, rewards, policy, discount):
    """Solve one policy's equations in rational arithmetic."""
    count, discount = len(policy), Fraction(discount)
    system = []
    for state, action in enumerate(policy):
        row = [Fraction(p) for p in transitions[state, action]]
        left = [(state == j) - discount * p / sum(row) for j, p in enumerate(row)]
        system.append([*left, Fraction(rewards[state, action])])
    system = np.array(system)
    for pivot in range(count):
        row = system[pivot] / system[pivot, pivot]
        system -= system[:, [pivot]] * row
        system[pivot] = row
    return system[:, -1]


def policies(rewards):
    return itertools.product(*(np.flatnonzero(row > -np.inf) for row in rewards))


@pytest.mark.filterwarnings("ignore::gradless.mdp.ConvergenceWarning")
@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32),
    states=st.integers(1, 4),
    density=st.sampled_from([0.3, 1.0]),
    discount=st.sampled_from([0.0, 0.3, 0.9, 0.999, 1 - 1e-7]),
    scale=st.sampled_from([1e-9, 1.0, 1e9]),
    offset=st.sampled_from([0.0, 1e6]),
    method=st.sampled_from(METHODS),
    tol=st.sampled_from([1e-1, 1e-6, 1e-30]),
    cap=st.sampled_from([1, 3, 60]),
    few=st.sampled_from([0, 1000]),
)
def test_the_bound_is_true_however_the_solver_stops(
    seed, states, density, discount, scale, offset, method, tol, cap, few
):
    rng = np.random.default_rng(seed)
    transitions, rewards = random_model(rng, states, 2, density)
    rewards = rewards * scale + offset
    rewards[rng.random(states) < 0.2, 1] = -np.inf
    # Both kinds of sweep are tried, though a model this small would get only one.
    with mock.patch("gradless.mdp.exact.bellman.FEW_TRANSITIONS", few):
        found = gl.mdp.solve(
            transitions, rewards, discount, method, tol, max_iterations=cap, layout="state_first"
        )
    earned = {p: exact_values(transitions, rewards, p, discount) for p in policies(rewards)}
    best = np.max(list(earned.values()), axis=0)
    assert max(abs(Fraction(v) - b) for v, b in zip(found.values, best, strict=True)) <= (
        found.error_bound
    )
    assert max(best - earned[tuple(found.policy)]) <= 2 * found.error_bound
    assert found.converged == (found.error_bound <= tol)


@pytest.mark.parametrize("method", METHODS)
def test_skipping_actions_never_skips_the_best(method, rng):
    transitions, rewards = random_model(rng, 300, 20, density=0.01)
    rewards[:, 1:][rng.random((300, 19)) < 0.2] = -np.inf
    found, here = gl.mdp.solve(transitions, rewards, 0.95, method), np.arange(300)
    chain, earned = transitions[here, found.policy], rewards[here, found.policy]
    values = np.linalg.solve(np.eye(300) - 0.95 * chain, earned)
    assert (rewards + 0.95 * transitions @ values).max(axis=1) == pytest.approx(values, abs=1e-10)
    assert np.abs(found.values - values).max() <= found.error_bound


def walk(count, rng, kind):
    """Slowly mixing models that are large enough for the sparse solvers."""
    here = np.arange(count)
    if kind == "cycles":
        moves = [[(1.0, rng.permutation(count))] for _ in range(2)]
    elif kind == "line":
        up, down = (here + 1).clip(max=count - 1), (here - 1).clip(0)
        moves = [[(p, up), (1 - p, down)] for p in (0.45, 0.55)]
    else:
        side = int(count**0.5)
        moves = [
            [(0.6, (here + jump) % count), (0.2, (here - 1) % count), (0.2, (here + side) % count)]
            for jump in (1, -side)
        ]
    matrices = [
        sum(p * sparse.csr_array((np.ones(count), (here, to)), (count, count)) for p, to in move)
        for move in moves
    ]
    return matrices, rng.random((count, 2)) * 0.1 + np.sin(here / 40)[:, None]


@pytest.mark.parametrize("method", ["auto", "policy_iteration"])
@pytest.mark.parametrize("discount", [0.99, 0.99999])
@pytest.mark.parametrize("kind", ["cycles", "line", "torus"])
def test_slowly_mixing_models_agree_with_a_direct_solve(kind, discount, method, rng):
    matrices, rewards = walk(900, rng, kind)
    found = gl.mdp.solve(matrices, rewards, discount, method, max_iterations=400)
    chain = sum(m * (found.policy == a)[:, None] for a, m in enumerate(matrices))
    system = (sparse.eye_array(900) - discount * chain).tocsc()
    earned = sparse.linalg.spsolve(system, rewards[np.arange(900), found.policy])
    ahead = rewards + discount * np.column_stack([m @ earned for m in matrices])
    assert found.converged
    assert found.values == pytest.approx(earned, abs=1e-5, rel=0)
    assert ahead.max(axis=1) == pytest.approx(earned, abs=1e-8, rel=0)


@pytest.mark.parametrize("method", METHODS)
def test_a_discount_near_one_gives_the_true_thousand(method):
    found = gl.mdp.solve([[[1, 0]], [[0, 1]]], [[1], [0]], 0.999, method)
    assert found.values == pytest.approx([1000, 0], abs=1e-6)


def test_values_far_apart_are_refined_past_their_last_digit():
    transitions, rewards = np.array([[[1, 0]], [[0, 1.0]]]), np.array([[1.1], [-0.3]])
    found = gl.mdp.solve(transitions, rewards, 1 - 1e-7)
    assert found.converged
    assert found.values == pytest.approx(rewards[:, 0] / (1 - (1 - 1e-7)), abs=1e-6, rel=0)


def test_stopping_short_is_never_silent(rng):
    with pytest.warns(gl.mdp.ConvergenceWarning, match="Raise max_iterations"):
        capped = gl.mdp.solve(*random_model(rng), method="value_iteration", max_iterations=2)
    with pytest.warns(gl.mdp.ConvergenceWarning, match="Rounding"):
        rounded = gl.mdp.solve(*random_model(rng), tol=1e-20)
    assert not capped.converged
    assert not rounded.converged
    assert rounded.error_bound < 1e-10


def test_tiny_rewards_give_the_same_policy(rng):
    transitions, rewards = random_model(rng, 40, 4, 0.05)
    plain, tiny = (gl.mdp.solve(transitions, rewards * scale) for scale in (1, 1e-12))
    assert tiny.policy.tolist() == plain.policy.tolist()


def test_a_huge_penalty_costs_no_accuracy(rng):
    transitions, rewards = random_model(rng)
    rewards[:, 0] = -np.inf
    forbidden = gl.mdp.solve(transitions, rewards)
    penalized = gl.mdp.solve(transitions, rewards.clip(-1e30))
    assert penalized.values == pytest.approx(forbidden.values, abs=2e-6)


def test_a_finite_horizon_agrees_with_backward_induction(rng):
    transitions, rewards = random_model(rng, density=0.4)
    values = last = rng.normal(size=6)
    found = gl.mdp.solve(transitions, rewards, 1, horizon=30, terminal_values=last)
    for time in reversed(range(30)):
        ahead = rewards + transitions @ values
        values = ahead.max(axis=1)
        assert found.values[time] == pytest.approx(values, abs=found.error_bound, rel=0)
        assert found.policy[time].tolist() == ahead.argmax(axis=1).tolist()
    assert found.values[30].tolist() == last.tolist()


def test_a_trap_that_is_almost_closed_ends_the_solve_with_a_true_bound():
    with pytest.warns(gl.mdp.ConvergenceWarning, match="as good as multichain"):
        found = gl.mdp.solve([[[1, 1e-30]], [[0, 1]]], [[1], [0]], average=True)
    assert abs(found.gain) <= found.error_bound


def long_run(chain):
    limit = (chain + np.eye(len(chain))) / 2
    for _ in range(50):
        limit = limit @ limit
        limit /= limit.sum(axis=1, keepdims=True)
    return limit


@pytest.mark.parametrize("method", METHODS)
def test_average_reward_is_solved_or_refused_as_brute_force_says(method, rng):
    refused, here = 0, np.arange(5)
    for _ in range(40):
        transitions = np.eye(5)[rng.integers(5, size=(5, 2, rng.integers(1, 3)))].mean(axis=2)
        transitions[4] = np.eye(5)[4] if rng.random() < 0.4 else transitions[4]
        rewards = rng.normal(size=(5, 2))
        gains = {p: long_run(transitions[here, p]) @ rewards[here, p] for p in policies(rewards)}
        best = np.max(list(gains.values()), axis=0)
        if np.ptp(best) > 1e-9:
            refused += 1
            with pytest.raises(ValueError, match="multichain"):
                gl.mdp.solve(transitions, rewards, average=True, method=method)
        else:
            found = gl.mdp.solve(transitions, rewards, average=True, method=method)
            assert abs(found.gain - best[0]) <= found.error_bound + 1e-13
            assert gains[tuple(found.policy)] == pytest.approx(best, abs=2e-6)
    assert 0 < refused < 40


@pytest.mark.parametrize("method", METHODS)
def test_a_periodic_chain_converges(method):
    ring = np.roll(np.eye(7), 1, axis=1)[:, None]
    found = gl.mdp.solve(ring, np.arange(7.0)[:, None], average=True, method=method)
    assert found.gain == pytest.approx(3, abs=1e-6)


def test_jacks_car_rental_gives_its_known_values():
    model = car_rental()
    idle = gl.mdp.evaluate(model, policy=lambda cars: 0, discount=0.9)
    best = gl.mdp.solve(model, discount=0.9, method="policy_iteration", initial_values=idle.values)
    assert best.iterations == 4
    for found in (best, gl.mdp.solve(model, discount=0.9)):
        assert found.value((0, 0)) == pytest.approx(421.414, abs=5e-4)
        assert found.value((20, 20)) == pytest.approx(636.990, abs=5e-4)


@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLake8x8-v1", "Taxi"])
def test_gymnasium_tables_satisfy_their_own_bellman_equation(name):
    env = gymnasium.make(max(key for key in gymnasium.registry if key.startswith(name)))
    values = gl.mdp.solve(env, discount=0.99, tol=1e-9).values
    assert len(values) == env.observation_space.n
    for state, actions in env.unwrapped.P.items():
        ahead = [
            sum(p * (reward + 0.99 * values[to] * (not done)) for p, to, reward, done in outcomes)
            for outcomes in actions.values()
        ]
        assert max(ahead) == pytest.approx(values[state], abs=1e-8)
