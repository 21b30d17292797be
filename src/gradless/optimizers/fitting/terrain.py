"""What a descent knows of its problem: the real parameters, while any others are held."""

from dataclasses import dataclass

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.box import Box
from gradless.core.losses import Loss
from gradless.optimizers.constraints.linear import Region
from gradless.optimizers.fitting.charts import Scales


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
        self.has_bounds = bool(np.isfinite([self.box.low, self.box.high]).any())

    def holds(self, point: FloatArray) -> bool:
        """Say whether a point is within the bounds."""
        return not (self.has_bounds and ((point < self.box.low) | (point > self.box.high)).any())

    def allowed(self, points: FloatArray) -> FloatArray:
        if self.has_bounds:
            points = np.minimum(np.maximum(points, self.box.low), self.box.high)
        return self.region.nearest(points) if self.region else points
