"""How near event-based optimization, policy gradient and policy search come to the optimum."""

from harness import setting, table  # isort: skip

import itertools

import gymnasium
import numpy as np
from scipy.special import softmax

import gradless as gl
from gradless.control.policy_search import search_policy

RULES = ("reinforce", "trpo", "ppo")


def event_model(rng):
    states, kinds, actions = rng.integers([3, 2, 2], [11, 6, 4])
    spread = rng.choice([0.1, 0.3, 1.0])
    return gl.mdp.EventModel(
        rng.dirichlet(np.full(kinds, spread), states),
        rng.dirichlet(np.full(states, spread), (states, kinds, actions)),
        rng.normal(size=(states, kinds, actions)),
    )


def gains(model):
    kinds, actions = model.allowed.shape
    return [model.evaluate(p).gain for p in itertools.product(range(actions), repeat=kinds)]


def events():
    rng = np.random.default_rng(2024)
    models = [event_model(rng) for _ in range(500)]
    every = [gains(model) for model in models]
    rows = []
    for name, restarts in (("solve_events", 10), ("solve_events, no restarts", 0)):
        found = [gl.mdp.solve_events(m, enumerate_up_to=0, restarts=restarts) for m in models]
        optimal = sum(f.gain > max(g) - 1e-9 for f, g in zip(found, every, strict=True))
        rising = sum(bool((np.diff(f.history) > 0).all()) for f in found)
        rows.append([name, len(models), int(optimal), rising])
    optimal = 0
    for seed, model in enumerate(models[:10]):
        kinds, actions = model.allowed.shape
        path = gl.mdp.learn_events(model.observe, model.advance, 0, range(actions), seed=seed)
        gain = model.evaluate([path.policy.get(event, 0) for event in range(kinds)]).gain
        optimal += gain > max(every[seed]) - 1e-9
    table(
        "Event-based optimization",
        "Random models of 3 to 10 states, 2 to 5 events and 2 or 3 actions, against brute force. "
        "Enumeration is off in `solve_events`.",
        ["Method", "Models", "Optimum found", "Gain rose at every step"],
        [*rows, ["learn_events, 200,000 steps", 10, int(optimal), ""]],
    )


def value(model, policy, discount):
    values = gl.mdp.evaluate(model, policy=policy, discount=discount, tol=1e-10).values
    return np.average(values, weights=model.start)


def gradient_error(model, discount):
    logits = np.random.default_rng(0).normal(size=(len(model.states), model.rewards.shape[1])) / 2
    steps = 1e-3 * np.eye(logits.size).reshape(-1, *logits.shape)
    exact = [
        np.subtract(*(value(model, softmax(logits + s, axis=1), discount) for s in (h, -h))) / 2e-3
        for h in steps
    ]
    samples = [
        gl.mdp.sampled_gradient(model, logits, discount=discount, episodes=10_000, seed=seed)
        for seed in range(20)
    ]
    return 100 * np.linalg.norm(np.mean(samples, axis=0).ravel() - exact) / np.linalg.norm(exact)


def policy_gradient():
    rng = np.random.default_rng(7)
    models = {
        f"random, {states} states × {actions} actions": gl.mdp.Model(
            rng.dirichlet(np.full(states, 0.2), (states, actions)),
            rng.normal(size=(states, actions)),
        )
        for states, actions in ((5, 2), (20, 4))
    }
    for name in ("FrozenLake-v1", "CliffWalking-v1"):
        models[name] = gl.mdp.from_gymnasium(gymnasium.make(name))
    rows = []
    for name, model in models.items():
        best = value(model, gl.mdp.solve(model, discount=0.95).policy, 0.95)
        rows.append([name, gradient_error(model, 0.95)])
        for rule in RULES:
            learned = gl.mdp.policy_gradient(model, method=rule, discount=0.95, seed=11)
            rows[-1].append(100 * abs(value(model, learned.probabilities, 0.95) / best - 1))
    table(
        "Policy gradient",
        "Discount 0.95, default settings. The gradient's error is that of 200,000 episodes against "
        "the exact one. A rule's column is how far its softmax policy falls short of the optimum.",
        ["Model", "Gradient's error, %", "REINFORCE, %", "TRPO, %", "PPO, %"],
        rows,
    )


def policy_search():
    found = [search_policy(gymnasium.make("CartPole-v1"), seed=seed) for seed in range(100, 110)]
    values, counts = [f.value for f in found], [f.search.nfev for f in found]
    table(
        "Policy search",
        "A linear policy and OpenAI-ES, over 10 seeds. Solved is a mean of 475 or more over 100 "
        "new episodes.",
        ["Environment", "Solved", "Least mean reward", "Median episodes"],
        [["CartPole-v1", sum(v >= 475 for v in values), min(values), float(np.median(counts))]],
    )


if __name__ == "__main__":
    setting("scipy", "gymnasium")
    events()
    policy_gradient()
    policy_search()
