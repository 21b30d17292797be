"""What a search made of searches needs to know about the problem."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.outputs import Outputs
from gradless.core.search import Incumbent
from gradless.core.space import Space
from gradless.optimizers.constraints.linear import Region


@dataclass
class Problem:
    """A problem, without its functions.

    Attributes
    ----------
    space : Space
    start : array
        In search coordinates.
    seed : int
    budget : int or None
        With a budget, the search restarts until it is spent. It may change during the search.
    width : int
        How many points can be evaluated at once for the price of one.
    outputs : Outputs
        With limits, `tell` gets rows of a cost and levels.
    region : Region or None
        The linear constraints, in search coordinates.
    gradient : callable or None
        The cost's true gradient, in search coordinates.
    noisy : bool
    paired : bool
        Whether evaluations on the same stream share their random numbers.
    """

    space: Space
    start: FloatArray
    seed: int
    budget: int | None = None
    width: int = 1
    outputs: Outputs = field(default_factory=Outputs)
    region: Region | None = None
    gradient: Callable[[FloatArray], ArrayLike] | None = None
    noisy: bool = False
    paired: bool = False

    def filling(self, count: float) -> int:
        """Round a population up, so that it keeps every worker busy."""
        return self.width * math.ceil(count / self.width)

    def incumbent(self, point: FloatArray) -> Incumbent:
        return Incumbent(point, self.outputs)

    def allowed(self, coordinates: FloatArray) -> FloatArray:
        """Return the nearest rows that meet the linear constraints."""
        return self.region.nearest(coordinates) if self.region else coordinates

    @property
    def constrained(self) -> bool:
        return bool(self.outputs.limits or self.region)

    @property
    def has_equality(self) -> bool:
        linear = self.space.linear
        return self.outputs.has_equality or bool(linear and (linear.low == linear.high).any())

    @property
    def smooth(self) -> bool:
        """Whether all variables are real, and free but for their bounds."""
        return not (self.constrained or self.space.choices.size or self.space.box.integer.any())
