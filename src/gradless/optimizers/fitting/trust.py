"""How far a fit trusts its model."""

import math

from gradless.arrays import FloatArray
from gradless.optimizers.fitting.stepping import Step

# The first radius, which grows with the root of the number of parameters beyond this many.
_FIRST_RADIUS, _FEW = 0.7, 6
# No step changes a parameter by more than this many of its sizes, unless the model is exact.
_LONGEST = 1.2
# The radius grows after a step that keeps this share of its promise, and shrinks below this.
_GOOD, _POOR = 0.5, 0.1
_GROWTH, _SHRINKING = 1.6, 0.4
# If the model missed by less than this share, it grows by as much as that allows, up to this.
_EXACT, _MOST_GROWTH = 1e-3, 30
# New slopes bring back this share of the radius from before the old ones began to fail.
_RESTORED = 0.5
# Below this share of that radius, the slopes are more likely wrong than the model bent.
_COLLAPSED = 0.02


class TrustRegion:
    """The `radius` on the chart, and whether it `has_shrunk` at the last step."""

    def __init__(self, dimension: int) -> None:
        self.first = _FIRST_RADIUS * math.sqrt(max(1, dimension / _FEW))
        self.radius = self._before_failing = self.first
        self.has_shrunk = self._has_failed = False

    @property
    def has_collapsed(self) -> bool:
        """Whether steps to its edge have failed until it is a small part of what it was."""
        return self._has_failed and self.radius < _COLLAPSED * self._before_failing

    def heed(self, step: Step, kept: float, miss: float, units: FloatArray, is_bent: bool) -> None:
        """Take the share of its promise that a step kept, and by how much the residuals missed."""
        if not self._has_failed:
            self._before_failing = self.radius
        self.has_shrunk = kept < _POOR
        if self.has_shrunk:
            if not step.is_at_edge:
                self._before_failing = min(self._before_failing, step.length)
            self.radius, self._has_failed = _SHRINKING * min(self.radius, step.length), True
        elif kept > _GOOD:
            self.radius = max(self.radius, _GROWTH * step.length)
        most = _LONGEST * step.length / (max(map(abs, (step.offset * units).tolist())) + 1e-300)
        exact = min(_EXACT * math.sqrt(max(step.promise, 0)) / (miss + 1e-300), _MOST_GROWTH)
        self.radius = min(self.radius, most)
        if kept > _GOOD:
            self.radius = max(self.radius, min(exact * step.length, most if is_bent else math.inf))

    def restore(self, anew: bool) -> None:
        """Hear that the slopes have been measured, and if that was in a new way."""
        least = self.first if anew else _RESTORED * self._before_failing
        self.radius, self.has_shrunk, self._has_failed = max(self.radius, least), False, False
