"""The protocol that every method follows. A search never calls the objective."""

from collections.abc import Generator
from enum import StrEnum
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray

Outcome = TypeVar("Outcome")
# A search written as a generator: `costs = yield points`.
Steps = Generator[FloatArray, FloatArray, Outcome]


class Stop(StrEnum):
    """Why a search cannot usefully go on."""

    CONVERGED = "converged"
    STALLED = "stalled"
    DIVERGED = "diverged"
    FAILED = "failed"
    EXHAUSTED = "exhausted"


@runtime_checkable
class Search(Protocol):
    """Proposes points and learns from their costs.

    A search may also have `streams`, the number of the random stream for each row of the last
    `ask` (without it, the rows of one `ask` share a new stream); `step_size`, for plots; and
    `alternatives`, other points worth comparing with its recommendation under noise.
    """

    def ask(self) -> Any:
        """Return the points to evaluate next, one a row."""

    def tell(self, costs: ArrayLike) -> None:
        """Take their costs, in the same order. NaN marks a failure, which ranks last."""

    @property
    def population(self) -> int:
        """How many points `ask` returns."""

    @property
    def recommendation(self) -> Any:
        """The best guess so far."""

    @property
    def stop_reason(self) -> str | None:
        """Why the search has ended, or None while it can go on."""


def read_costs(costs: ArrayLike, asked: int, constrained: bool = False) -> FloatArray:
    """Check what `tell` was given. `asked` is 0 when no points are waiting for costs.

    A search that understands constraints also takes rows of a cost and each constraint's value.
    """
    values = np.ascontiguousarray(costs, float)
    if not asked:
        raise RuntimeError("No points are waiting for costs. Call ask() before each tell().")
    if len(values) != asked or values.ndim > 1 + constrained:
        raise ValueError(f"tell() needs {asked} costs, one a point, but got shape {values.shape}.")
    return values


def lowest(costs: FloatArray) -> int:
    """Return the index of the least cost, with failures ranked last."""
    index = int(costs.argmin())
    if costs[index] != costs[index]:
        index = int(np.fmin(costs, np.inf).argmin())
    return index


class Incumbent:
    """The best point seen: the feasible one of least cost, or else the least infeasible."""

    def __init__(self, point: FloatArray) -> None:
        self.point = point.copy()
        self.cost = self.violation = np.inf
        # What was told for the point: its cost, or a row with its constraints too.
        self.values: Any = np.nan

    def offer(self, points: FloatArray, values: FloatArray) -> bool:
        """Take the best of these points if it is better, and say whether it was."""
        if values.ndim == 1:
            index, violation = lowest(values), 0.0
            cost = values.item(index)
        else:
            violations = np.maximum(values[:, 1:], 0).sum(axis=1)
            violations[~(values[:, 0] < np.inf)] = np.nan
            index = int(np.lexsort((values[:, 0], violations))[0])
            cost, violation = values.item(index, 0), violations.item(index)
        if not (cost < np.inf and (violation, cost) < (self.violation, self.cost)):
            return False
        self.point, self.cost, self.violation = points[index].copy(), cost, violation
        self.values = cost if values.ndim == 1 else values[index].copy()
        return True

    def beats(self, other: "Incumbent", margin: float = 0) -> bool:
        """Say whether this is better, by more than `margin` times the size of its cost."""
        ours = self.violation * (1 + margin), self.cost + (margin and margin * abs(self.cost))
        return ours < (other.violation, other.cost)


class Procedure:
    """A search whose logic reads best from top to bottom.

    A subclass writes `_run` as a generator that yields points, receives their costs and returns
    why it stopped. It can hand over to any other search with `yield from self._follow(it)`.
    """

    # Whether to copy points and costs, which a user's loop may go on to change.
    _faces_user = True

    def __init__(self, start: FloatArray) -> None:
        self.stop_reason: str | None = None
        self.best = Incumbent(start)
        self.evaluations = 0
        self.streams: list[int] | None = None
        self._steps = self._run()
        self._points: FloatArray | None = None
        self._current: Search | None = None
        self._asked = 0

    def _run(self) -> Steps[str]:
        raise NotImplementedError

    def _waiting(self) -> FloatArray:
        if self._points is None:
            try:
                self._points = next(self._steps)
            except StopIteration as ended:  # It had nothing to ask.
                self.stop_reason, self._points = ended.value, np.empty((0, len(self.best.point)))
        return self._points

    @property
    def population(self) -> int:
        return len(self._waiting())

    @property
    def recommendation(self) -> FloatArray:
        return self.best.point.copy()

    @property
    def step_size(self) -> float:
        return getattr(self._current, "step_size", np.nan)

    def ask(self) -> FloatArray:
        """Return the points to evaluate next, one a row. Their number varies."""
        points = self._waiting()
        self._asked = len(points)
        return points.copy() if self._faces_user else points

    def tell(self, costs: ArrayLike) -> None:
        """Take their costs, in order. NaN and +inf rank last."""
        values = read_costs(costs, self._asked, constrained=True)
        self._asked = 0
        self.evaluations += len(values)
        self.best.offer(self._waiting(), values)
        if self.stop_reason is None:
            try:
                self._points = self._steps.send(values.copy() if self._faces_user else values)
            except StopIteration as ended:
                self.stop_reason = ended.value

    def _follow(self, search: Search, limit: float = np.inf) -> Steps[str]:
        """Hand over to `search` until it stops, or has used `limit` evaluations."""
        self._current, end = search, self.evaluations + limit
        while search.stop_reason is None and self.evaluations < end:
            if not len(points := search.ask()):
                break
            self.streams = getattr(search, "streams", None)
            search.tell((yield points))
        self.streams = None
        return search.stop_reason or Stop.STALLED
