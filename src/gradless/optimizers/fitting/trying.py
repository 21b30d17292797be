"""Evaluating a step: with spare workers, other lengths too, and probes for the slopes there."""

import math
from typing import NamedTuple

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.quorum import WELCOME, Quorum, gathered
from gradless.core.search import Steps, lowest
from gradless.optimizers.fitting.limited import Limited
from gradless.optimizers.fitting.stepping import Step, Stepping
from gradless.optimizers.fitting.terrain import Terrain
from gradless.sampling.streams import generator

# Spare workers try these multiples of the step.
_MULTIPLES = 0.4, 2.0, 0.15, 4.0, 0.7, 1.4, 0.05, 8.0, 0.25, 0.015
# Workers that do not wait try so many points for each parameter, around these multiples of a step
# in turn. They lie within this share of its length, and of the change that it promises.
_CLOUD, _CENTRES, _OF_LENGTH, _OF_CHANGE = 3, (1, 1, 1, 1.6, 1, 0.5), 0.05, 0.1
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
        # The points of earlier steps that are still out, by their trials.
        self.late: dict[int, FloatArray] = {}

    def __call__(
        self, stepping: Stepping, step: Step, before: FloatArray, probe: float
    ) -> Steps[Tried]:
        """`before` has the values where the step begins, and `probe` is a probe's length."""
        if self._terrain.is_hasty:
            tried = yield from self._hastily(stepping, step)
        elif self._terrain.width > 1:
            tried = yield from self._widely(stepping, step, probe)
        else:
            tried = Tried(step, (yield step.point[None])[0], [])
        if self._limited.has_constraints:
            return (yield from self._led_back(stepping, tried, before))
        return tried

    def _hastily(self, stepping: Stepping, step: Step) -> Steps[Tried]:
        """Take the first back of a cloud of steps. The others show the slopes, when they come."""
        late = len(self.late)
        steps = [step if each == 1 else stepping.stretched(step, each) for each in _CENTRES]
        points = np.vstack([*self.late.values(), self._cloud(stepping, steps)])
        roles = np.where(np.arange(len(points)) < late, WELCOME, 0)
        quorum = Quorum(roles, late + 1, carried=list(self.late), takes_more=True)
        rows = yield from gathered(self._terrain, points, quorum)
        self.late = {quorum.numbers[row]: points[row] for row in quorum.stragglers}
        heard = np.flatnonzero(quorum.heard)
        new = heard[heard >= late]
        best = new[lowest(np.array([self._limited.merit(rows[row]) for row in new]))]
        others = [(points[i], rows[i]) for i in heard if i != best and not np.isnan(rows[i, 0])]
        taken = steps[(best - late) % len(steps)]._replace(point=points[best])
        return Tried(taken, rows[best], others)

    def _cloud(self, stepping: Stepping, steps: list[Step]) -> FloatArray:
        """Return the end of the first step, and then points around each end in turn."""
        terrain, step, size = self._terrain, steps[0], len(stepping.slopes)
        self._turn += 1
        noise = generator(self._turn).standard_normal((_CLOUD * (size + 1), size)) / math.sqrt(size)
        noise[0] = 0
        change = _OF_CHANGE * math.sqrt(abs(step.promise))
        offsets = (
            noise * np.fmin(_OF_LENGTH * step.length, change / stepping.slopes)
        ) @ stepping.axes
        ends = np.resize([each.point for each in steps], noise.shape)
        return terrain.allowed(ends + offsets * terrain.scales.chart(step.point).scales)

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
