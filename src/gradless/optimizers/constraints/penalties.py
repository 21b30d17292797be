"""Constraints for methods that understand only costs."""

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.outputs import Outputs
from gradless.core.search import Method, Procedure, Steps
from gradless.optimizers.problem import Problem


class _Wrapper(Procedure):
    def __init__(self, search: Method, outputs: Outputs, elitist: bool) -> None:
        super().__init__(search.recommendation, outputs)
        self._search = self._current = search
        self._outputs, self._elitist = outputs, elitist

    @property
    def population(self) -> int:
        return int(self._search.population)

    @property
    def recommendation(self) -> FloatArray:
        return self._search.recommendation


class Repaired(_Wrapper):
    """Evaluates the nearest point that meets the linear constraints, and charges for the distance.

    The charge is set so that straying by the generation's own spread costs as much as its costs
    differ. An elitist search needs a fixed one, and keeps the first.
    """

    def __init__(self, search: Method, problem: Problem, elitist: bool) -> None:
        super().__init__(search, problem.outputs, elitist)
        self._problem, self._sigma = problem, problem.space.whole_box.sigma
        self._charge, self._seen = 0.0, np.empty((0, 1 + len(self._sigma)))

    def _run(self) -> Steps[str]:
        while self._search.stop_reason is None:
            points = self._search.ask()
            self.streams, self.quorum = self._search.streams, self._search.quorum
            costs = yield (allowed := self._problem.allowed(points))
            with np.errstate(over="ignore", invalid="ignore"):
                if not (self._elitist and self._charge):
                    self._set_charge(np.column_stack([costs, points / self._sigma]))
                distances = np.square((points - allowed) / self._sigma).sum(axis=1)
                self._search.tell(costs + self._charge * distances)
        return self._search.stop_reason

    def _set_charge(self, rows: FloatArray) -> None:
        rows = rows[np.isfinite(rows[:, 0])]
        self._seen = np.vstack([self._seen[-1:], rows]) if len(rows) < 2 else rows
        if len(self._seen) > 1:
            costs, spread = self._seen[:, 0], self._seen[:, 1:].var(axis=0).sum()
            differ = np.median(np.abs(costs - np.median(costs))) or costs.std()
            if spread and 0 < differ < np.inf:
                self._charge = differ / spread


class Penalized(_Wrapper):
    """Takes rows of a cost and constraint values, and tells `search` one cost for each.

    The cost is an augmented Lagrangian whose multipliers and penalties adapt each generation
    (Atamna, Auger and Hansen, 2016). An elitist search compares across generations, so it gets
    a fixed order instead: feasible points by cost, then the others by violation.
    """

    _previous: FloatArray | None = None

    def _run(self) -> Steps[str]:
        while self._search.stop_reason is None:
            points = self._search.ask()
            self.streams, self.quorum = self._search.streams, self._search.quorum
            values = yield points
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                self._search.tell(
                    self._feasible_first(values) if self._elitist else self._adaptive(values)
                )
        return self._search.stop_reason

    def _adaptive(self, values: FloatArray) -> ArrayLike:
        working = values[np.isfinite(values).all(axis=1)]
        if not len(working):
            return values[:, 0] * np.nan
        centre, spreads = working.mean(axis=0), working.std(axis=0)
        spreads[spreads == 0] = np.maximum(np.abs(centre), 1e-100)[spreads == 0]
        if self._previous is None:
            self._multipliers = np.zeros(len(centre) - 1)
            self._penalties = spreads[0] / spreads[1:] ** 2
        else:
            self._adapt(centre, self._previous)
        self._previous = centre
        return self._lagrangian(values)

    def _lagrangian(self, values: FloatArray) -> FloatArray:
        levels = np.maximum(values[..., 1:], -self._multipliers / self._penalties)
        return values[..., 0] + (levels * (self._multipliers + self._penalties * levels / 2)).sum(
            -1
        )

    def _adapt(self, centre: FloatArray, previous: FloatArray) -> None:
        dimension, levels = len(self.best.point), centre[1:]
        change = abs(self._lagrangian(centre) - self._lagrangian(previous))
        weak = self._penalties * levels**2 < 10 * change / dimension
        weak |= 5 * np.abs(levels - previous[1:]) < np.abs(levels)
        active = levels > -self._multipliers / self._penalties
        self._multipliers = np.maximum(self._multipliers + self._penalties * levels / 5, 0)
        self._penalties *= 2.0 ** (active * np.where(weak, 0.25, -1) / np.sqrt(dimension))

    def _feasible_first(self, values: FloatArray) -> FloatArray:
        violations = self._outputs.violations(values)
        return np.where(violations > 0, 1e200 * np.sqrt(np.sqrt(violations)), values[:, 0])
