import math
import pickle
import re
import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from gradless.control.policy_search import search_model_policy, search_policy


class Thermostat(gymnasium.Env):
    """One step. The best action is twice the distance from 300 kelvin, which is far from zero."""

    observation_space = gymnasium.spaces.Dict({"kelvin": gymnasium.spaces.Box(0, 400, (1,))})
    action_space = gymnasium.spaces.Box(-1, 3, (1, 1))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = {"kelvin": self.np_random.uniform(300, 301, 1).astype(np.float32)}
        return self.seen, {}

    def step(self, action):
        assert action in self.action_space
        return (
            self.seen,
            -abs(action.item() - 2 * (self.seen["kelvin"].item() - 300)),
            True,
            False,
            {},
        )


def test_the_example_balances_the_pole_and_swings_the_pendulum_up(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "policy_search.py"))
    printed = capsys.readouterr().out
    assert int(re.search(r"reward of (\d+)", printed)[1]) >= 475
    assert float(re.search(r"height of (\S+)", printed)[1]) > 0.95


@pytest.mark.parametrize("method", ["openai_es", "cmaes", "cem"])
def test_any_optimizer_finds_a_known_policy_which_can_be_pickled(method):
    found = search_policy(Thermostat(), steps=1, episodes=4, method=method, budget=800, seed=0)
    policy = pickle.loads(pickle.dumps(found.policy))
    assert policy({"kelvin": np.array([300.25])}).item() == pytest.approx(0.5, abs=0.1)
    assert found.value > -0.1


def test_a_seed_repeats_a_run_and_an_infinite_target_spends_the_budget():
    options = {"hidden": (3, 2), "budget": 60, "steps": 20, "target": math.inf, "seed": 1}
    one, other = (search_policy(gymnasium.make("CartPole-v1"), **options) for _ in range(2))
    assert one.policy.weights.tolist() == other.policy.weights.tolist()
    assert one.search.nfev == 60


def test_a_noisy_model_gets_the_gain_and_cost_of_the_riccati_equation():
    found = search_model_policy(
        lambda x, u, p, rng: p["growth"] * x + u + rng.normal(),
        lambda x, u: x @ x + u @ u,
        start=[[-1.0], [1.0]],
        steps=200,
        bounds=[(None, None)],
        params={"growth": 1.0},
        budget=3000,
        seed=0,
    )
    golden = (1 + math.sqrt(5)) / 2
    assert found.policy([1.0]) - found.policy([0.0]) == pytest.approx(1 - golden, abs=0.03)
    assert found.value == pytest.approx(200 * golden, rel=0.015)
    with pytest.raises(ValueError, match=r"takes 1 numbers, but got shape \(2,\)"):
        found.policy([1.0, 2.0])


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("CartPole-v1", {}, "from gymnasium.make"),
        (Thermostat(), {}, "no time limit"),
        (Thermostat(), {"steps": 1, "hidden": [8, 0]}, "hidden = 0"),
        (Thermostat(), {"steps": 1, "hidden": [999, 999]}, "over the limit"),
        (Thermostat(), {"steps": 1, "features": lambda seen: [math.nan]}, "must be finite"),
        (Thermostat(), {"steps": 1, "features": lambda seen: np.eye(2)}, "one flat list"),
    ],
)
def test_bad_input_is_explained(env, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        search_policy(env, **options)
