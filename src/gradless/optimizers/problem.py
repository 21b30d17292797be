"""What a search made of searches needs to know about the problem."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.space import Space


@dataclass(frozen=True)
class Problem:
    """A problem, without its functions.

    Attributes
    ----------
    space : Space
    start : array
        In search coordinates.
    seed : int
    budget : int or None
        With a budget, the search restarts until it is spent.
    width : int
        How many points can be evaluated at once for the price of one.
    constrained : bool
        Whether `tell` gets rows of a cost and constraint values.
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
    constrained: bool = False
    gradient: Callable[[FloatArray], ArrayLike] | None = None
    noisy: bool = False
    paired: bool = False

    def filling(self, count: float) -> int:
        """Round a population up, so that it keeps every worker busy."""
        return self.width * math.ceil(count / self.width)

    @property
    def smooth(self) -> bool:
        """Whether all variables are real, and free but for their bounds."""
        return not (self.constrained or self.space.choices.size or self.space.box.integer.any())
