"""How far a fit trusts its model."""

import math

from gradless.arrays import FloatArray
from gradless.optimizers.fitting.stepping import Step

FIRST_RADIUS = 0.7
# No step changes the parameters by more than this many of their sizes, unless the model is exact.
_LONGEST = 1.4
# The radius grows after a step that keeps this share of its promise, and shrinks below this.
_GOOD, _POOR = 0.5, 0.1
_GROWTH, _SHRINKING = 1.6, 0.4
# If the model missed by less than this share, it grows by as much as that allows, up to this.
_EXACT, _MOST_GROWTH = 1e-3, 30
# New slopes bring back this share of the radius from before the old ones began to fail.
_RESTORED = 0.5


class TrustRegion:
    """The `radius` on the chart, and whether it `has_shrunk` at the last step."""

    def __init__(self) -> None:
        self.radius = self._before_failing = FIRST_RADIUS
        self.has_shrunk = self._has_failed = False

    def heed(
        self, step: Step, kept: float, miss: float, units: FloatArray, is_straight: bool
    ) -> None:
        """Take the share of its promise that a step kept, and by how much the residuals missed."""
        if not self._has_failed:
            self._before_failing = self.radius
        self.has_shrunk = kept < _POOR
        if self.has_shrunk:
            self.radius, self._has_failed = _SHRINKING * min(self.radius, step.length), True
        elif kept > _GOOD:
            self.radius = max(self.radius, _GROWTH * step.length)
        moves = step.offset * units
        most = _LONGEST * step.length / math.sqrt(moves.dot(moves) + 1e-300)
        exact = min(_EXACT * math.sqrt(max(step.promise, 0)) / (miss + 1e-300), _MOST_GROWTH)
        self.radius = min(self.radius, most)
        if kept > _GOOD:
            self.radius = max(
                self.radius, min(exact * step.length, math.inf if is_straight else most)
            )

    def restore(self, anew: bool) -> None:
        """Hear that the slopes have been measured, and if that was in a new way."""
        least = FIRST_RADIUS if anew else _RESTORED * self._before_failing
        self.radius, self.has_shrunk, self._has_failed = max(self.radius, least), False, False
