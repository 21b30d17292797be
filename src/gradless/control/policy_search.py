"""`search_policy` and `search_model_policy`: tune a feedback policy with any optimizer."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gradless.api.minimize import maximize, minimize
from gradless.arrays import FloatArray
from gradless.control.policy import Bounded, Network, Policy
from gradless.control.policy_episodes import Episodes, checked_features
from gradless.core.box import Bounds, read_bounds
from gradless.core.checks import whole_number
from gradless.core.result import Result
from gradless.sampling.streams import Seed, generator

TEST_EPISODES = 100
TEST_ROLLOUTS = 1024


@dataclass(frozen=True, eq=False, repr=False)
class PolicyResult:
    """A policy, and how it does on episodes that played no part in choosing it.

    Attributes
    ----------
    policy : Policy
        Call it with an observation or a state to get the action.
    value, stderr : float
        The mean total reward of an environment, or total cost of a model, and its standard error.
    search : Result
        The optimizer's own result, with its history and why it stopped.
    """

    policy: Policy
    value: float
    stderr: float
    search: Result

    def __repr__(self) -> str:
        return (
            f"PolicyResult(\n  policy: {self.policy}\n  value: {self.value:.6g} ± {self.stderr:.2g}"
            f"\n  evaluations: {self.search.nfev:,}\n  message: {self.search.message}\n)"
        )


def search_policy(
    env: Any,
    *,
    hidden: int | Sequence[int] = (),
    features: Callable[[Any], Any] | None = None,
    method: Any = "openai_es",
    budget: int = 3000,
    episodes: int = 1,
    steps: int | None = None,
    target: float | None = None,
    sigma: float = 0.5,
    seed: Seed = None,
    **options: Any,
) -> PolicyResult:
    """Find the policy that earns the most reward in a Gymnasium environment.

    Parameters
    ----------
    env : Gymnasium environment
        Its actions must be `Discrete` or a `Box`.
    hidden : int or sequence of int
        The widths of the tanh layers. By default there are none, and the policy is linear.
    features : callable, optional
        Turns an observation into the policy's inputs. By default it is flattened.
    method : str or class
        Any method of `minimize`.
    budget : int
        The most sets of weights to evaluate.
    episodes : int
        How many episodes each evaluation averages. Those of a generation share their seeds.
    steps : int, optional
        The most steps in an episode. By default, the environment's time limit.
    target : float, optional
        Stop once new episodes confirm this mean reward. By default, the environment's
        `reward_threshold`; `math.inf` spends the whole budget.
    sigma : float
        The first step size of the weights.
    seed : int, optional
        Makes the search repeatable.
    **options
        More arguments of `minimize`, such as `workers` and `max_time`.

    Returns
    -------
    PolicyResult

    Examples
    --------
    >>> import gymnasium
    >>> search_policy(gymnasium.make("CartPole-v1"), seed=0).value >= 475
    True
    """
    rng, episodes = generator(seed), whole_number("episodes", episodes)
    world = Episodes(env, hidden, features, steps, rng)
    target = getattr(env.spec, "reward_threshold", None) if target is None else target

    def reward(weights: FloatArray, rng: np.random.Generator) -> float:
        return float(world.play(weights, episodes, rng).mean())

    first = world.network.first_weights(rng)
    options |= {"method": method, "budget": budget, "sigma": sigma, "seed": rng}
    search = maximize(reward, first, target=None if target == math.inf else target, **options)
    return _tested(world.policy(search.x), world.play(search.x, TEST_EPISODES, rng), search)


def search_model_policy(
    dynamics: Callable[..., Any],
    cost: Callable[..., Any],
    start: ArrayLike | Callable[[np.random.Generator], ArrayLike],
    *,
    steps: int,
    bounds: Bounds,
    hidden: int | Sequence[int] = (),
    features: Callable[[Any], Any] | None = None,
    terminal_cost: Callable[..., Any] | None = None,
    params: Mapping[str, Any] | None = None,
    method: Any = "openai_es",
    budget: int = 20_000,
    episodes: int = 16,
    sigma: float = 0.5,
    seed: Seed = None,
    **options: Any,
) -> PolicyResult:
    """Find the policy with the least total cost on a model, by compiled rollouts.

    Parameters
    ----------
    dynamics, cost, terminal_cost, params
        The model, written as for `Controller`.
    start : array_like or callable
        A state, rows of states to draw from, or a function that draws one from a NumPy generator.
    steps : int
        The length of a rollout.
    bounds : sequence of (low, high)
        One pair for each control. None means no bound.
    hidden, features, method, budget, episodes, sigma, seed, **options
        As for `search_policy`. `features` is traced with the model.

    Returns
    -------
    PolicyResult

    Examples
    --------
    >>> found = search_model_policy(
    ...     dynamics=lambda x, u: x + u,
    ...     cost=lambda x, u: x @ x,
    ...     start=lambda rng: rng.uniform(-1, 1, size=1),
    ...     steps=5,
    ...     bounds=[(-2, 2)],
    ...     budget=2000,
    ...     seed=0,
    ... )
    >>> found.policy([0.5]).round(2)
    array([-0.5])
    """
    from gradless.kernels.runtime.policy_rollouts import (
        PolicyRollouts,  # Environments need no compiler.
    )

    rng, episodes = generator(seed), whole_number("episodes", episodes)
    if bounds is None:
        raise ValueError("bounds must hold a pair for each control. For none, give (None, None).")
    decode, draw = Bounded.between(*read_bounds(bounds, None)), _start_drawer(start)
    see = _unchanged if features is None else features
    inputs = checked_features([np.array(see(x), float) for x in draw(TEST_ROLLOUTS, rng)])
    network = Network.fit(inputs, hidden, len(decode.low))
    rollouts = PolicyRollouts(
        dynamics,
        cost,
        lambda weights, x: decode(network(weights, np.asarray(see(x)))),
        steps=steps,
        terminal_cost=terminal_cost,
        params=params,
    )

    def costs(weights: FloatArray, count: int, rng: np.random.Generator) -> FloatArray:
        """Return a row of `count` rollouts for each row of weights, from the same starts."""
        streams = np.tile(np.arange(count), len(weights))
        totals = rollouts(weights.repeat(count, axis=0), draw(count, rng)[streams], rng, streams)
        return totals.reshape(len(weights), count)

    def mean_costs(weights: FloatArray, rng: np.random.Generator) -> FloatArray:
        with np.errstate(all="ignore"):  # A rollout that diverged fails its evaluation.
            return costs(weights, episodes, rng).mean(axis=1)

    first = network.first_weights(rng)
    costs(first[None], 1, rng)  # A model that cannot be traced should say so at once.
    options |= {"method": method, "budget": budget, "sigma": sigma, "seed": rng}
    search = minimize(mean_costs, first, batch=True, **options)
    policy = Policy(search.x, network, partial(_features_of_state, see), decode)
    return _tested(policy, costs(search.x[None], TEST_ROLLOUTS, rng)[0], search)


def _tested(policy: Policy, totals: FloatArray, search: Result) -> PolicyResult:
    with np.errstate(all="ignore"):
        return PolicyResult(policy, float(totals.mean()), _stderr(totals), search)


def _stderr(totals: FloatArray) -> float:
    return float(totals.std(ddof=1) / math.sqrt(len(totals)))


def _start_drawer(start: Any) -> Callable[[int, np.random.Generator], FloatArray]:
    """Return a function that draws rows of starting states."""
    if callable(start):
        return lambda count, rng: _states([np.atleast_1d(start(rng)) for _ in range(count)])
    rows = _states(np.atleast_2d(start))
    # Going round a shuffled list covers a few starts evenly.
    return lambda count, rng: rows[
        np.resize(rng.choice(len(rows), min(count, len(rows)), False), count)
    ]


def _states(rows: Any) -> FloatArray:
    states = np.array(rows, float)
    if states.ndim != 2 or not states.size or not np.isfinite(states).all():
        raise ValueError(f"start must give flat, finite states, but gave {states!r}.")
    return states


def _unchanged(state: Any) -> Any:
    return state


def _features_of_state(features: Callable[[Any], Any], state: ArrayLike) -> Any:
    return features(np.asarray(state, float))
