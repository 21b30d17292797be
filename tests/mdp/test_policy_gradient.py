import gymnasium
import numpy as np
import pytest
from scipy.special import softmax

import gradless as gl

RULES = ["reinforce", "trpo", "ppo"]


@pytest.fixture
def arrays(rng):
    return rng.dirichlet(np.full(6, 0.3), size=(6, 3)), rng.normal(size=(6, 3))


def value(transitions, rewards, chances, discount=0.8):
    chain = np.einsum("sa,saj->sj", chances, transitions)
    return np.linalg.solve(np.eye(6) - discount * chain, (chances * rewards).sum(axis=1)).mean()


@pytest.mark.parametrize(("features", "shape"), [(None, (6, 3)), ((6, 2), (2, 3)), ((6, 3, 4), 4)])
def test_the_sampled_gradient_matches_the_exact_one(arrays, features, shape, rng):
    table = np.eye(6) if features is None else rng.normal(size=features)
    parameters = rng.normal(size=shape) / 2
    exact = [
        np.diff([value(*arrays, softmax(table @ (parameters + h * e), axis=1)) for h in (0, 1e-7)])
        for e in np.eye(parameters.size).reshape(-1, *parameters.shape)
    ]
    exact = np.reshape(exact, shape) / 1e-7
    sampled = gl.mdp.sampled_gradient(
        gl.mdp.Model(*arrays),
        parameters,
        features=None if features is None else table,
        discount=0.8,
        episodes=100_000,
        seed=0,
    )
    # The sampling error does not shrink with the gradient, which a draw may make small.
    assert np.linalg.norm(sampled - exact) < 0.02 * np.linalg.norm(exact) + 0.015


def test_the_baseline_adds_no_bias_even_to_two_episodes():
    bandit = gl.mdp.Model([[[1], [1]]], [[10, 11]])
    draws = [
        gl.mdp.sampled_gradient(bandit, [[0, 0]], horizon=1, episodes=2, seed=seed)[0, 1]
        for seed in range(600)
    ]
    assert np.mean(draws) == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize("method", RULES)
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_each_rule_comes_within_two_percent_at_any_scale(arrays, method, scale):
    transitions, rewards = arrays[0], scale * arrays[1]
    rewards[0, rewards[0].argmax()] = -np.inf
    model = gl.mdp.Model(transitions, rewards)
    learned = gl.mdp.policy_gradient(model, method=method, discount=0.8, episodes=200, seed=0)
    earned = gl.mdp.evaluate(model, policy=learned.probabilities, discount=0.8, tol=1e-3).values
    assert earned.mean() > 0.98 * gl.mdp.solve(model, discount=0.8, tol=1e-3).values.mean()


@pytest.mark.parametrize("method", RULES)
def test_linear_features_learn_a_threshold_whatever_their_units(method):
    def outcomes(wear, action):
        return [(1, 0, -8)] if action == "replace" else [(1, min(wear + 1, 9), -wear)]

    model = gl.mdp.explore(outcomes, 0, ["run", "replace"])
    learned = gl.mdp.policy_gradient(
        model, method=method, features=lambda w: [1e-3, 1e4 * w], discount=0.9, episodes=64, seed=0
    )
    earned = gl.mdp.evaluate(model, policy=learned.action, discount=0.9).value(0)
    assert earned == pytest.approx(gl.mdp.solve(model, discount=0.9).value(0), rel=0.02)


def test_a_table_is_learned_by_stepping_an_environment():
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    learned = gl.mdp.policy_gradient(env, discount=0.9, iterations=20, seed=0)
    assert gl.mdp.evaluate(env, policy=learned.action, discount=0.9).value(0) == pytest.approx(
        0.9**5
    )


def test_a_linear_policy_balances_the_cart_pole():
    learned = gl.mdp.policy_gradient(gymnasium.make("CartPole-v1"), iterations=30, seed=0)
    assert learned.policy is None
    assert learned.history[0] < 25 < 90 < learned.history[-1]


def test_a_seed_repeats_a_run(arrays):
    runs = [gl.mdp.policy_gradient(gl.mdp.Model(*arrays), iterations=2, seed=0) for _ in range(2)]
    assert runs[0].parameters.tolist() == runs[1].parameters.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "PPO"}, "Did you mean 'ppo'"),
        ({"discount": 1}, "pass a horizon"),
        ({"features": np.ones((5, 2))}, r"shape \(5, 2\), for 6 states"),
        ({"features": lambda state: [np.nan]}, "must be finite"),
        ({"episodes": 10**12}, "GiB"),
    ],
)
def test_bad_options_are_refused(arrays, options, message):
    with pytest.raises(ValueError, match=message):
        gl.mdp.policy_gradient(gl.mdp.Model(*arrays), **options)


def test_continuous_actions_point_to_policy_search():
    with pytest.raises(TypeError, match="search_policy"):
        gl.mdp.policy_gradient(gymnasium.make("Pendulum-v1"))
