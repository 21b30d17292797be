"""The cost and the constraints to first order, and the merit that weighs one against the other."""

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.constraints import mirrors

# Steps aim this share of the variables' sizes inside each inequality, so that they end feasible.
_MARGIN = 1e-10
# And this many deviations of its error.
_DEVIATIONS = 6
# An equality is met when this share of the sizes would reach it.
_LEEWAY = 1e-9
# Penalties are this many times the multipliers. At 1 the merit is flat across a constraint, and
# much more makes steps creep along a curved one.
_PENALTY = 1.5
# Off an equality the cost may fall without limit, faster than any penalty rises. So a step may end
# only this many times as far off as it began, or as this share of the sizes would take it.
_FUNNEL, _LEAST_FUNNEL = 2, 0.1


class Slopes:
    """Gradients, a column each for the cost and the constraints, and the constraints' levels.

    The first constraints come with each evaluation, and have `errors`. The rest are a region's,
    which no point breaks. Two that mirror each other are the sides of an equality, and both aim at
    its middle.
    """

    def __init__(
        self, gradients: FloatArray, levels: FloatArray, errors: FloatArray, sizes: FloatArray
    ) -> None:
        self.gradients, self._told = gradients, (told := len(errors))
        normals = gradients[:, 1:]
        spans = np.abs(normals.T) @ sizes
        self._margins, self._leeway = _MARGIN * spans, np.zeros(len(spans))
        self._margins[:told] += _DEVIATIONS * errors
        self._margins[told:] = 0
        self._one = self._other = np.empty(0, int)
        if len(levels) > 1:
            profile = np.vstack([levels, normals * sizes[:, None]])
            one, other = self._one, self._other = mirrors(profile)
            heights = np.abs(profile).max(axis=0)
            self._ratios = heights[other] / heights[one]
            normals[:, other] = -self._ratios * normals[:, one]
            middle = (levels[one] - levels[other] / self._ratios) / 2
            self._margins[one] = middle - levels[one]
            self._margins[other] = -self._ratios * middle - levels[other]
            both = np.append(one, other)
            self._leeway[both] = _LEEWAY * spans[both] - self._margins[both]
        self.levels = levels + self._margins
        self._ceilings: FloatArray | float = np.inf
        if self.has_equality:
            spans = spans[:told]
            reach = (levels[:told] / spans).max(initial=_LEAST_FUNNEL, where=spans > 0)
            self._ceilings = np.where(spans > 0, _FUNNEL * reach * spans, np.inf)

    @property
    def has_equality(self) -> bool:
        return bool(len(self._one))

    def penalties(self, old: FloatArray, multipliers: FloatArray) -> FloatArray:
        """Return penalties that rise at once, and fall slowly (Powell, 1978)."""
        new = np.maximum(_PENALTY * multipliers, (old + _PENALTY * multipliers) / 2)
        if self.has_equality:  # A step may overshoot, so each side needs the other's penalty.
            new[self._one] = np.maximum(new[self._one], new[self._other] * self._ratios)
            new[self._other] = new[self._one] / self._ratios
        return new

    def merit(self, values: FloatArray, penalties: FloatArray) -> float:
        if self.has_equality and (values[1:] > self._ceilings).any():
            return np.inf
        excess = np.maximum(values[1:] + self._margins[: self._told], 0)
        return float(values[0] + penalties[: self._told] @ excess)

    def descent(self, step: FloatArray, penalties: FloatArray) -> float:
        """Return the change in merit that the slopes promise for `step`."""
        changes = step @ self.gradients
        repaired = np.maximum(self.levels + changes[1:], 0) - np.maximum(self.levels, 0)
        return float(changes[0] + penalties @ repaired)

    def holds(self, values: FloatArray) -> bool:
        """Say whether each inequality holds, and each equality as nearly as is worth a step."""
        return bool((values[1:] <= self._leeway[: self._told]).all())

    def levels_behind(self, step: FloatArray, values: FloatArray) -> FloatArray:
        """Return the levels from which the slopes would lead to `values` at the end of `step`."""
        levels, told = self.levels.copy(), self._told
        levels[:told] = values[1:] + self._margins[:told] - (step @ self.gradients)[1 : 1 + told]
        return levels
