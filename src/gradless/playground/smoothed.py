"""The curves that weighted steps descend: what `ripples` looks like through Gaussian noise.

With endless samples from N(m, σ²), a softmax step is -σ²/λ times the slope of the soft minimum at
m. An elite step is σ² times the slope of log P(f ≤ q), so it points down that of the quantile q.
"""

import functools

import numpy as np
from scipy.special import logsumexp, ndtr

from gradless.arrays import FloatArray
from gradless.problems.terrains import ripples

MEANS = np.linspace(-8, 8, 321)
# The integrals over x are sums on this grid, which reaches four of the widest σ past every mean.
_SPACING = 0.01
_POINTS = np.arange(-20, 20, _SPACING)
_COSTS = ripples(_POINTS[:, None])
_RANKED = np.argsort(_COSTS)


# Dragging the mean leaves the curve as it is.
@functools.lru_cache(maxsize=8)
def soft_minimum(sigma: float, temperature: float) -> FloatArray:
    """Return -λ log E exp(-f(m + σε)/λ) at `MEANS`. For a large λ it is the mean of f."""
    log_density = -0.5 * ((_POINTS - MEANS[:, None]) / sigma) ** 2
    weighted = logsumexp(log_density - _COSTS / temperature, axis=1)
    return -temperature * (weighted - logsumexp(log_density, axis=1))


@functools.lru_cache(maxsize=8)
def elite_cutoff(sigma: float, fraction: float) -> FloatArray:
    """Return the quantile of f(m + σε) at `MEANS`, below which that fraction of samples falls."""
    edges = np.append(_POINTS, _POINTS[-1] + _SPACING) - _SPACING / 2
    masses = np.diff(ndtr((edges - MEANS[:, None]) / sigma))[:, _RANKED]
    below = masses.cumsum(axis=1) - masses / 2
    return np.array([np.interp(fraction, row, _COSTS[_RANKED]) for row in below])
