"""When a descent has gained all that its slopes can show, and needs better ones or is done."""

import math

from gradless.optimizers.fitting.stepping import Step

# A descent is far off, then closing in, and at last sure of its slopes from central differences.
_FAR, _CLOSING, _SURE = range(3)
# Each stage ends with a promise of this share of the cost, or with a step this short,
_SPENT, SHORT = (3e-5, 1e-6, 1e-11), (1e-4, 1e-6, 1e-13)
# or with this many steps, and this many a parameter, that gain less than this share in all.
_IDLE_STEPS, _IDLE_EACH, _IDLE = 8, 2, (1e-2, 1e-3, 3e-5)
# A descent is far off again once it has gained this share of the cost.
_LARGE_GAIN = 0.05
# A promise of this share of the cost is lost in rounding.
_ROUNDING = 1e-14
# A trust region this small has collapsed for good.
_LEAST_RADIUS = 1e-10


class Stages:
    """The stage of one descent."""

    def __init__(self, dimension: int, cost: float) -> None:
        self._patience = _IDLE_STEPS + _IDLE_EACH * dimension
        self._enter(_FAR, cost)

    def _enter(self, stage: int, cost: float) -> None:
        self._stage, self._first_cost, self._idle, self._gained = stage, cost, 0.0, 0.0
        self.is_closing, self.is_sure = stage > _FAR, stage == _SURE

    @property
    def is_idle(self) -> bool:
        """Whether the last step was one of those that gain little."""
        return self._idle > 0

    def is_spent(self, step: Step, cost: float, lost: float, has_shrunk: bool) -> bool:
        """Say whether this stage has no more to gain, if a promise of `lost` may be all error."""
        least, shortest = _SPENT[self._stage] * cost + lost, SHORT[self._stage]
        if step.is_at_edge:  # On a plateau a tiny promise is the only lead.
            least, shortest = _ROUNDING * cost + lost * has_shrunk, _LEAST_RADIUS
        return self._idle > self._patience or not step.promise > least or step.length < shortest

    def advance(self, cost: float) -> None:
        # If central differences led to next to nothing, the next are only for the error bars.
        is_last = self.is_sure and cost > (1 - _IDLE[_SURE]) * self._first_cost
        self._enter(min(self._stage + 1, _SURE), cost)
        self._idle = math.inf if is_last else 0

    def note(self, gain: float, cost: float, blur: float, is_fresh: bool) -> None:
        """Take what a step gained, the cost after it, and whether the slopes still hold there."""
        self._idle, self._gained = self._idle + 1, self._gained + gain
        if self.is_closing and cost < (1 - _LARGE_GAIN) * self._first_cost - blur and not is_fresh:
            self._enter(_FAR, cost)
        elif self._gained > _IDLE[self._stage] * cost + 2 * blur:
            self._idle = self._gained = 0
