"""Learn feedback policies with OpenAI-ES: on a Gymnasium environment, and on a model of our own."""

import gymnasium
import numpy as np

import gradless as gl
from gradless.problems import pendulum

balancing = gl.search_policy(gymnasium.make("CartPole-v1"), method="openai_es", seed=0)
print(f"CartPole-v1: a mean reward of {balancing.value:.0f}, from {balancing.search.nfev} episodes")

# The pendulum is too weak to go straight up, so the policy has to learn to swing.
swinging = gl.search_model_policy(
    pendulum.dynamics,
    pendulum.cost,
    start=lambda rng: rng.uniform([-np.pi, -1], [np.pi, 1]),
    steps=200,
    bounds=[(-2, 2)],
    features=lambda x: [np.cos(x[0]), np.sin(x[0]), x[1]],
    hidden=8,
    method="openai_es",
    seed=0,
)
state = np.array([np.pi, 0.0])
for _ in range(200):
    state = pendulum.dynamics(state, swinging.policy(state))
height = np.cos(state[0])
print(f"Pendulum: a mean cost of {swinging.value:.0f}; from hanging, a height of {height:.2f}")
