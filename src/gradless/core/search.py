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


@runtime_checkable
class Search(Protocol):
    """Proposes points and learns from their costs.

    A search may also have `streams`, the number of the random stream for each row of the last
    `ask` (without it, the rows of one `ask` share a new stream), and `step_size`, for plots.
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


def read_costs(costs: ArrayLike, asked: int) -> FloatArray:
    """Check what `tell` was given. `asked` is 0 when no points are waiting for costs."""
    values = np.ascontiguousarray(costs, float)
    if values.shape != (asked,) or not asked:
        if not asked:
            raise RuntimeError("No points are waiting for costs. Call ask() before each tell().")
        raise ValueError(f"tell() needs {asked} costs, one a point, but got shape {values.shape}.")
    return values


def lowest(costs: FloatArray) -> int:
    """Return the index of the least cost, with failures ranked last."""
    index = int(costs.argmin())
    if costs[index] != costs[index]:
        index = int(np.fmin(costs, np.inf).argmin())
    return index


class Procedure:
    """A search whose logic reads best from top to bottom.

    A subclass writes `_run` as a generator that yields points, receives their costs and returns
    why it stopped. It can hand over to any other search with `yield from self._follow(it)`.
    """

    def __init__(self, start: FloatArray) -> None:
        self.stop_reason: str | None = None
        self.best_point = start.copy()
        self.best_cost = np.inf
        self.evaluations = 0
        self._steps = self._run()
        self._points: FloatArray | None = None
        self._current: Search | None = None
        self._asked = 0

    def _run(self) -> Steps[str]:
        raise NotImplementedError

    @property
    def _waiting(self) -> FloatArray:
        if self._points is None:
            self._points = next(self._steps)
        return self._points

    @property
    def population(self) -> int:
        return len(self._waiting)

    @property
    def recommendation(self) -> FloatArray:
        return self.best_point.copy()

    @property
    def step_size(self) -> float:
        return getattr(self._current, "step_size", np.nan)

    def ask(self) -> FloatArray:
        points = self._waiting.copy()
        self._asked = len(points)
        return points

    def tell(self, costs: ArrayLike) -> None:
        values = read_costs(costs, self._asked)
        self._asked = 0
        self.evaluations += len(values)
        best = lowest(values)
        if values[best] < self.best_cost:
            self.best_point, self.best_cost = self._waiting[best].copy(), float(values[best])
        if self.stop_reason is None:
            try:
                self._points = self._steps.send(values.copy())
            except StopIteration as ended:
                self.stop_reason = ended.value

    def _follow(self, search: Search, limit: float = np.inf) -> Steps[str]:
        """Hand over to `search` until it stops, or has used `limit` evaluations."""
        self._current, end = search, self.evaluations + limit
        while search.stop_reason is None and self.evaluations < end:
            search.tell((yield search.ask()))
        return search.stop_reason or Stop.STALLED
