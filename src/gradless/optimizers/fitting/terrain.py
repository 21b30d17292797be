"""What a descent knows of its problem: the real parameters, while any others are held."""

import math
from dataclasses import dataclass

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.box import Box
from gradless.core.losses import Loss
from gradless.optimizers.constraints.linear import Region
from gradless.optimizers.fitting.charts import Scales

# A step is at the edge of the trust region from this share of its radius, and may exceed it so.
EDGE = 0.95


@dataclass
class Terrain:
    """A descent yields points of this `box`, and gets a row of `size` residuals and then levels.

    `width` points can be evaluated at once for the price of one.
    """

    box: Box
    region: Region | None
    scales: Scales
    loss: Loss
    size: int
    width: int

    def __post_init__(self) -> None:
        self.has_bounds = any(map(math.isfinite, self.box.low.tolist() + self.box.high.tolist()))

    def holds(self, point: FloatArray) -> bool:
        """Say whether a point is within the bounds."""
        return not any(point < self.box.low) and not any(point > self.box.high)

    def allowed(self, points: FloatArray) -> FloatArray:
        """Return the nearest point, or rows of them, within the bounds and linear constraints."""
        if self.has_bounds:
            points = np.minimum(np.maximum(points, self.box.low), self.box.high)
        if self.region:
            return self.region.nearest(np.atleast_2d(points)).reshape(points.shape)
        return points
