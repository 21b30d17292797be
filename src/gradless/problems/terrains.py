"""Small functions that show how the methods behave. Each takes a point, or rows of points."""

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray

BOUNDS = [(-5.0, 5.0), (-5.0, 5.0)]


def ripples(x: ArrayLike) -> FloatArray:
    """A bowl with ripples in one variable: least near -0.9615, with a trap near 2.879."""
    position = np.asarray(x, float)[..., 0]
    return 0.08 * position**2 + 0.8 * np.sin(1.5 * position)


def smoothed_ripples(x: ArrayLike, sigma: float) -> FloatArray:
    """The mean of `ripples` under Gaussian noise on `x`. The trap is gone above `sigma` = 1.09."""
    position = np.asarray(x, float)[..., 0]
    return 0.08 * (position**2 + sigma**2) + 0.8 * np.exp(-1.125 * sigma**2) * np.sin(
        1.5 * position
    )


def rastrigin(x: ArrayLike) -> FloatArray:
    """A bowl with a local minimum near every whole point. It is 0 at the origin."""
    point = np.asarray(x, float)
    return (point**2 + 20 * np.sin(np.pi * point) ** 2).sum(axis=-1)


def valley(x: ArrayLike) -> FloatArray:
    """A slanted quadratic valley, with condition number 200. It is 0 at (1.5, 1)."""
    offset = np.asarray(x, float) - [1.5, 1.0]
    return 0.1 * (offset @ [0.8, 0.6]) ** 2 + 20 * (offset @ [-0.6, 0.8]) ** 2


def obstacle(x: ArrayLike) -> FloatArray:
    """The street distance to (2.4, 1.6), with a raised disc of radius 1.5 at the origin."""
    point = np.asarray(x, float)
    return np.abs(point - [2.4, 1.6]).sum(axis=-1) + 6.0 * (np.linalg.norm(point, axis=-1) < 1.5)


def ellipsoid(x: ArrayLike, condition: float = 1.0) -> FloatArray:
    """Half of `Σ cᵢxᵢ²`, with `c` running geometrically from 1 to `condition`."""
    point = np.asarray(x, float)
    return point**2 @ np.geomspace(1, condition, point.shape[-1]) / 2
