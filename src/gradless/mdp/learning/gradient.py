"""`policy_gradient` and `sampled_gradient`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gradless.arrays import FloatArray, IntArray
from gradless.core.checks import one_of, positive_number, require_memory, whole_number
from gradless.mdp.exact.solution import describe
from gradless.mdp.exact.solving import checked_discount
from gradless.mdp.forms import numbers
from gradless.mdp.learning.episodes import Batch, EnvSampler, ModelSampler, Situations
from gradless.mdp.learning.estimator import estimate
from gradless.mdp.learning.rules import RULES
from gradless.mdp.model import Model
from gradless.sampling.streams import Seed, generator

NEGLIGIBLE = 1e-3
FIRST_BONUS = 0.6


@dataclass(frozen=True, repr=False, eq=False)
class SoftmaxPolicy:
    """A policy that was learned from episodes.

    Attributes
    ----------
    parameters : ndarray
        `(S, A)` logits for a table, `(F, A)` for features of a state, or `(F,)` for features of a
        state and an action.
    probabilities, policy : ndarray or None
        `(S, A)`, and the most probable action of each state. None if the states are not known.
    history : ndarray
        The mean discounted return of each iteration's episodes, or their cost in a model of costs.
    steps : int
        How many steps were simulated.
    action : callable
        Takes a state or an observation, and returns its most probable action.
    """

    parameters: FloatArray
    probabilities: FloatArray | None
    policy: IntArray | None
    history: FloatArray
    steps: int
    action: Callable[[Any], Any]

    def __repr__(self) -> str:
        return describe(self, "parameters" if self.policy is None else "policy", "history", "steps")


def policy_gradient(
    model: Any,
    *,
    method: str = "ppo",
    features: Any = None,
    discount: float | None = None,
    horizon: int | None = None,
    iterations: int | None = None,
    episodes: int | None = None,
    step_size: float | None = None,
    seed: Seed = None,
) -> SoftmaxPolicy:
    """Learn a softmax policy that maximizes the discounted return of sampled episodes.

    Parameters
    ----------
    model : Model or Gymnasium environment
        Actions must be discrete. A model's episodes begin as its `.start` says.
    method : {"ppo", "trpo", "reinforce"}
        The step rule.
    features : callable or array_like, optional
        Maps a state to `F` numbers, or to `(A, F)`; a model also takes them all as one array.
        By default the policy is a table, or linear in an observation that is not discrete.
    discount : float, optional
        As in `solve`: 0.99 by default, or 1 with a horizon.
    horizon : int, optional
        The most steps in an episode. By default, until the discount falls to a thousandth.
    iterations : int, optional
        How many batches: by default 400 for PPO, 200 for TRPO and 600 for REINFORCE.
    episodes : int, optional
        The size of a batch. By default, enough for 60,000 steps of a model, or 2,000 of an
        environment.
    step_size : float, optional
        Adam's rate, or TRPO's mean KL divergence.
    seed : int, optional

    Examples
    --------
    >>> wait, cut = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3
    >>> forest = Model([wait, cut], [[0, 0], [0, 1], [4, 2]])
    >>> policy_gradient(forest, discount=0.9, iterations=20, seed=0).policy
    array([0, 0, 0])
    """
    kind = RULES[one_of("method", method, RULES)]
    size = kind.step_size if step_size is None else positive_number("step_size", step_size)
    iterations = kind.iterations if iterations is None else whole_number("iterations", iterations)
    rng = generator(seed)
    sampler, discount, amount = _sampler(model, features, discount, horizon, episodes)
    parameters, history, steps = np.zeros(sampler.situations.shape), [], 0
    for iteration in range(iterations):
        sample = sampler.sample(parameters, amount, rng)
        batch = estimate(sample, discount)
        if not iteration:
            rule = kind(_units(sample.situations))
        # In the last third, entropy earns no bonus and the steps shrink to average out noise.
        left = 1 - iteration / iterations
        bonus = FIRST_BONUS * max(0.0, 1.5 * left - 0.5) ** 2
        parameters = rule.step(parameters, batch, size * min(1.0, 3 * left), bonus)
        history.append(batch.value)
        steps += len(sample.times)
    known = sample.situations is sampler.situations
    chances = sampler.situations.probabilities(parameters) if known else None
    policy = None if chances is None else chances.argmax(axis=1)
    action = sampler.chooser(parameters)
    return SoftmaxPolicy(parameters, chances, policy, _signed(model, history), steps, action)


def sampled_gradient(
    model: Any,
    parameters: ArrayLike,
    *,
    features: Any = None,
    discount: float | None = None,
    horizon: int | None = None,
    episodes: int | None = None,
    seed: Seed = None,
) -> FloatArray:
    """Estimate the gradient of the discounted return, without bias up to the horizon.

    The arguments are those of `policy_gradient`, and `parameters` is as in `SoftmaxPolicy`.

    Examples
    --------
    >>> bandit = Model([[[1], [1]]], [[0, 1]])
    >>> sampled_gradient(bandit, [[0, 0]], horizon=1, episodes=10_000, seed=0).round(2)
    array([[-0.25,  0.25]])
    """
    sampler, discount, amount = _sampler(model, features, discount, horizon, episodes)
    parameters, shape = numbers("parameters", parameters), sampler.situations.shape
    if parameters.shape != shape or not np.isfinite(parameters).all():
        raise ValueError(f"parameters has shape {parameters.shape}, and must be finite {shape}.")
    batch = estimate(sampler.sample(parameters, amount, generator(seed)), discount)
    return _signed(model, batch.gradient(batch.situations.probabilities(parameters)))


def _signed(model: Any, figures: ArrayLike) -> FloatArray:
    """Return figures of reward as costs, if those are what the model was given."""
    array = np.asarray(figures, dtype=np.float64)
    return model.signed(array) if isinstance(model, Model) else array


def _sampler(
    model: Any, features: Any, discount: float | None, horizon: int | None, episodes: int | None
) -> tuple[ModelSampler | EnvSampler, float, Batch]:
    """Return the source of episodes, the discount, and the size of a batch."""
    if not isinstance(model, Model) and not hasattr(model, "action_space"):
        raise TypeError("model must be a gl.mdp.Model(transitions, rewards) or an environment.")
    if horizon is None and discount == 1:
        horizon = getattr(getattr(model, "spec", None), "max_episode_steps", None)
        if horizon is None:
            raise ValueError("With discount = 1, pass a horizon at which episodes end.")
    discount = checked_discount(discount, horizon, average=False)
    if horizon is None:
        horizon = math.ceil(math.log(NEGLIGIBLE) / math.log(max(discount, NEGLIGIBLE)))
    horizon = whole_number("horizon", horizon)
    kind = ModelSampler if isinstance(model, Model) else EnvSampler
    amount = kind.batch if episodes is None else Batch(whole_number("episodes", episodes, 2), 0)
    what = f"A batch of {amount.episodes:,} episodes of {horizon:,} steps"
    require_memory(
        100 * amount.most_steps(horizon), what, "Use fewer episodes, or a shorter horizon."
    )
    return kind(model, features, horizon), discount, amount


def _units(situations: Situations) -> FloatArray:
    """Return the typical size of each parameter's feature, where that is not zero."""
    if sparse.issparse(situations.features):
        return np.ones(situations.shape)
    features = situations.features
    sizes = np.sqrt((features**2).sum(axis=0) / np.maximum((features != 0).sum(axis=0), 1))
    return (np.where(sizes > 0, sizes, 1.0) * np.ones(situations.shape).T).T
