"""Evaluating a step: with spare workers, other lengths too, and probes for the slopes there."""

from typing import NamedTuple

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.search import Steps, lowest
from gradless.optimizers.fitting.limited import Limited
from gradless.optimizers.fitting.stepping import Step, Stepping
from gradless.optimizers.fitting.terrain import Terrain

# Spare workers try these multiples of the step.
_MULTIPLES = 0.4, 2.0, 0.15, 4.0, 0.7, 1.4, 0.05, 8.0, 0.25, 0.015
# A step that breaks a constraint is mended if it keeps less than this share of its promise.
_WORTH_MENDING = 0.1


class Tried(NamedTuple):
    """The best step, its `values`, and `others`: pairs of a point and values to remember.

    If those include a probe for each parameter, the step's end `is_probed`.
    """

    step: Step
    values: FloatArray
    others: list[tuple[FloatArray, FloatArray]]
    is_probed: bool = False


class Trying:
    """Tries the steps of one descent. `most` is how many points one step adds to its model."""

    def __init__(self, terrain: Terrain, limited: Limited) -> None:
        self._terrain, self._limited, self._turn = terrain, limited, 0
        bundles, rest = divmod(terrain.width, terrain.box.dimension + 1)
        self._multiples = _MULTIPLES[: bundles + rest - 1 if bundles else rest // 2]
        self.most = min(terrain.width, 1 + terrain.box.dimension + len(self._multiples))

    def __call__(
        self, stepping: Stepping, step: Step, before: FloatArray, probe: float
    ) -> Steps[Tried]:
        """`before` has the values where the step begins, and `probe` is a probe's length."""
        if self._terrain.width > 1:
            tried = yield from self._widely(stepping, step, probe)
        else:
            tried = Tried(step, (yield step.point[None])[0], [])
        if self._limited.has_constraints:
            return (yield from self._led_back(stepping, tried, before))
        return tried

    def _widely(self, stepping: Stepping, step: Step, probe: float) -> Steps[Tried]:
        terrain, dimension = self._terrain, len(step.point)
        steps = [step, *(stepping.stretched(step, multiple) for multiple in self._multiples)]
        ends = np.array([each.point for each in steps])
        spare = np.arange(min(terrain.width - len(steps), dimension * len(steps)))
        owners, axes = spare // dimension, (spare + self._turn) % dimension
        self._turn += len(spare)
        probes = probe * terrain.scales.chart(step.point).scales
        probes = np.where(step.point + probes > terrain.box.high, -probes, probes)
        points = np.vstack([ends, terrain.allowed(ends[owners] + np.diag(probes)[axes])])
        rows = yield points
        best = lowest(np.array([self._limited.merit(row) for row in rows[: len(steps)]]))
        useful = np.append(np.arange(len(steps)) != best, owners == best) & ~np.isnan(rows[:, 0])
        others = list(zip(points[useful], rows[useful], strict=True))
        return Tried(steps[best], rows[best], others, useful[len(steps) :].sum() == dimension)

    def _led_back(self, stepping: Stepping, tried: Tried, before: FloatArray) -> Steps[Tried]:
        """Mend a good step that has left a curved constraint (the Maratos effect)."""
        (step, values, others, _), limited, cost = tried, self._limited, self._terrain.cost
        is_poor = limited.merit(before) - limited.merit(values) < _WORTH_MENDING * step.promise
        if is_poor and cost(values) < cost(before) and not limited.holds(values):
            point = limited.mended(step.point, values, stepping.fitted.chart)
            if limited.merit(mended := (yield point[None])[0]) < limited.merit(values):
                return Tried(step._replace(point=point), mended, [*others, (step.point, values)])
        return tried
