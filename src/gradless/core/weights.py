"""Ways to turn costs into weights on the samples that had them."""

import numpy as np

from gradless.arrays import FloatArray, IntArray


def log_rank_weights(count: int) -> FloatArray:
    """Return a weight for each rank, best first.

    The better half sum to 1 and the worse half to -1 (Hansen, arXiv:1604.00772, eq. 49).
    """
    raw = np.log((count + 1) / 2) - np.log(np.arange(1, count + 1))
    return np.where(raw > 0, raw / raw[raw > 0].sum(), raw / -raw[raw < 0].sum())


def by_rank(weights: FloatArray, costs: FloatArray, order: IntArray) -> FloatArray:
    """Give each sample the weight of its rank. Tied samples, and failures, share theirs equally."""
    ranked = np.fmin(costs[order], np.inf)
    group = np.concatenate([[0], np.cumsum(ranked[1:] != ranked[:-1])])
    shared = np.empty(len(costs))
    shared[order] = (np.bincount(group, weights) / np.bincount(group))[group]
    return shared


def effective_sample_size(weights: FloatArray) -> float:
    """Return how many equally weighted samples would average as well."""
    return float(weights.sum() ** 2 / (weights @ weights))
