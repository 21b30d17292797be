"""The policy gradient's one estimator: discounted returns, less a baseline."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gradless.arrays import FloatArray, IntArray
from gradless.jit import compiled
from gradless.mdp.learning.episodes import Episodes, Situations


@dataclass(frozen=True)
class Advantages:
    """A batch of episodes, summed for each situation and action.

    Each step counts γᵗ, and all is divided by the number of episodes.

    Attributes
    ----------
    gains, losses : ndarray, shape (n, A)
        The sums of the positive advantages, and of the negative ones.
    visits : ndarray, shape (n, 1)
    value : float
        The mean discounted return of an episode.
    """

    situations: Situations
    gains: FloatArray
    losses: FloatArray
    visits: FloatArray
    value: float

    def gradient(self, probabilities: FloatArray, weights: FloatArray | None = None) -> FloatArray:
        """Return Σ weight · ∇log π(a|s). By default the weights are the advantages."""
        weights = self.gains + self.losses if weights is None else weights
        return self.situations.backward(weights - probabilities * weights.sum(1, keepdims=True))


def estimate(episodes: Episodes, discount: float) -> Advantages:
    """Sum the advantages of a batch. Their gradient is unbiased."""
    places, times = episodes.places, episodes.times
    returns, firsts = _returns(episodes.rewards, times, discount), times == 0
    weights = (discount ** np.arange(times.max() + 1))[times] / firsts.sum()
    count, actions = episodes.situations.allowed.shape
    # Each half of the episodes gets its baseline from the other. Its own would bias the gradient.
    halves = places + count * (firsts.cumsum() % 2)
    visits = np.bincount(halves, weights, 2 * count).reshape(2, count)
    totals = np.bincount(halves, weights * returns, 2 * count).reshape(2, count)
    baselines = [_baseline(episodes.situations, visits[half], totals[half]) for half in (1, 0)]
    advantages = weights * (returns - np.concatenate(baselines)[halves])
    pairs = places * actions + episodes.actions + count * actions * (advantages < 0)
    sums: Any = np.bincount(pairs, advantages, 2 * count * actions)
    gains, losses = sums.reshape(2, count, actions)
    visited = visits.sum(axis=0)[:, None]
    return Advantages(episodes.situations, gains, losses, visited, float(returns[firsts].mean()))


def _baseline(situations: Situations, visits: FloatArray, totals: FloatArray) -> FloatArray:
    """Fit the returns of each situation: by its mean in a table, else by least squares."""
    mean = totals.sum() / visits.sum()
    excess = np.divide(totals, visits, out=np.full_like(totals, mean), where=visits > 0) - mean
    if sparse.issparse(situations.features):
        return mean + excess
    features = situations.features.reshape(len(visits), -1)
    if features.shape[1] <= 64:  # Values curve where logits need not.
        features = np.hstack([features, features**2])
    features = np.column_stack(
        [features / (np.abs(features).max(0) + 1e-300), np.ones(len(visits))]
    )
    weighted = features.T * (visits / visits.sum())
    normal = weighted @ features + 1e-6 * np.eye(features.shape[1])
    return mean + features @ np.linalg.solve(normal, weighted @ excess)


@compiled
def _returns(rewards: FloatArray, times: IntArray, discount: float) -> FloatArray:
    returns, onward = np.empty(len(rewards)), 0.0
    for step in range(len(rewards) - 1, -1, -1):
        returns[step] = rewards[step] + discount * onward
        onward = returns[step] if times[step] else 0.0
    return returns
