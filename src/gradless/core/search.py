"""The protocol that every method follows, and its base classes. None calls the objective."""

import math
from collections.abc import Generator
from enum import StrEnum
from typing import Any, ClassVar, Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from gradless.arrays import FloatArray
from gradless.core.outputs import Outputs, excess
from gradless.core.quorum import Quorum

Outcome = TypeVar("Outcome")
# A search written as a generator: `costs = yield points`.
Steps = Generator[FloatArray, FloatArray, Outcome]


class Stop(StrEnum):
    """Why a search cannot usefully go on."""

    CONVERGED = "converged"
    STALLED = "stalled"
    DIVERGED = "diverged"
    FLAT = "flat"
    FAILED = "failed"
    EXHAUSTED = "exhausted"


@runtime_checkable
class Search(Protocol):
    """What a method must offer: it proposes points, and learns from their costs.

    The points of one `ask` are a generation. Evaluate them all, `tell` the costs, and repeat until
    `stop_reason` is set. Or pass the class as the `method` of `minimize`, which runs that loop.
    """

    def ask(self) -> Any:
        """Return the points to evaluate next, one a row."""

    def tell(self, costs: ArrayLike) -> None:
        """Take the costs of the last `ask`, in order. NaN marks a failure, which ranks last."""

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
    """The best point seen: the feasible one of least cost, or else the least infeasible.

    Without `outputs`, every level must be at most zero exactly.
    """

    def __init__(self, point: FloatArray, outputs: Outputs | None = None) -> None:
        self.point, self._outputs = point.copy(), outputs
        self.cost = self.violation = self.number = math.inf
        # What was told for the point: its cost, or a row with its levels too.
        self.values: Any = np.nan

    def offer(self, points: FloatArray, values: FloatArray, first: float = math.inf) -> bool:
        """Take the best of these points if it is better, and say whether it was.

        If they are numbered, from `first`, a tie goes to the lower number.
        """
        if values.ndim == 1:
            violation, cost = 0.0, values.item(index := int(values.argmin()))
            if cost > self.cost:
                return False
            if cost != cost:
                cost = values.item(index := lowest(values))
        else:
            violations = self._outputs.violations(values) if self._outputs else excess(values)
            violations[~(values[:, 0] < np.inf)] = np.nan
            index = int(np.lexsort((values[:, 0], violations))[0])
            cost, violation = values.item(index, 0), violations.item(index)
        rank = violation, cost, first + index
        if not (cost < math.inf and rank < (self.violation, self.cost, self.number)):
            return False
        self.point, (self.violation, self.cost, self.number) = points[index].copy(), rank
        self.values = cost if values.ndim == 1 else values[index].copy()
        return True

    def beats(self, other: "Incumbent", margin: float = 0) -> bool:
        """Say whether this is better, by more than `margin` times the size of its cost."""
        ours = self.violation * (1 + margin), self.cost + (margin and margin * abs(self.cost))
        return ours < (other.violation, other.cost)


class Method:
    """The base of a `Search` that declares what it handles. By default, that is plain costs.

    Attributes
    ----------
    takes : tuple of str
        The keywords that it wants from `minimize`, beside `bounds`, `integer` and `seed`: any of
        `gradient`, `noisy`, `error` (the deviation of slight noise), `paired`, `unordered` (which
        variables are choices) and `region` (linear constraints). Without the last two, it is
        wrapped in searches that see to those.
    handles_constraints : bool
        Whether `tell` takes rows of a cost and levels, each to be kept at or below zero.
    sees_to_start : bool
        Whether it evaluates `x0` itself, or has no use for it.
    is_local : bool
        Whether it closes in on a point, from `x0` and `sigma`, and any point within the bounds may
        be evaluated. `minimize` then checks where it ends, and may start it again from there.
    elitist : bool
        Whether it compares costs across generations, which must then keep their meaning.
    restarts_grow : bool
        Whether a larger `population` searches more globally, so that restarts should try one.
    streams : list of int or None
        The random stream for each row of the last `ask`. With None, the rows share a new one.
    quorum : Quorum or None
        After `keep_busy`, how much of the last `ask` is enough. With None, it needs all.
    best : Incumbent or None
        The best point that it has seen, if it keeps one.
    step_size : float
        The size of its steps, as a multiple of the first, for plots.
    alternatives : list of arrays
        Other points that are worth comparing with its recommendation under noise.
    surface : object or None
        Its models of the noisy limits, from which the end of a run takes a margin.
    """

    takes: ClassVar[tuple[str, ...]] = ()
    handles_constraints = sees_to_start = is_local = elitist = restarts_grow = False
    streams: list[int] | None = None
    quorum: Quorum | None = None
    best: Incumbent | None = None
    stop_reason: str | None = None
    # A subclass may set each of these, or make it a property.
    population: Any
    recommendation: Any
    step_size: Any = math.nan
    alternatives: Any = ()
    surface: Any = None

    def ask(self) -> FloatArray:
        raise NotImplementedError

    def tell(self, costs: ArrayLike) -> None:
        raise NotImplementedError

    def compete_with(self, cost: float, blur: float = 0) -> None:
        """Hear that it may stop once it plainly cannot reach `cost`, or gain more than `blur`."""

    def keep_busy(self, paired: bool) -> None:
        """Hear that it may set a `quorum`, and whether a generation must share random numbers."""


class Procedure(Method):
    """A search whose logic reads best from top to bottom.

    A subclass writes `_run` as a generator that yields points, receives their costs and returns
    why it stopped. It can hand over to any other method with `yield from self._follow(it)`.
    """

    # Whether to check the costs, and to copy them and the points, which a user's loop may change.
    _faces_user = True

    def __init__(self, start: FloatArray, outputs: Outputs | None = None) -> None:
        self.best: Incumbent = Incumbent(start, outputs)
        self.evaluations = 0
        self._steps = self._run()
        self._points: FloatArray | None = None
        self._current: Method | None = None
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
        """How many points the next `ask` returns."""
        return len(self._waiting())

    @property
    def recommendation(self) -> FloatArray:
        """The best point so far."""
        return self.best.point.copy()

    @property
    def step_size(self) -> float:
        """The size of its steps, as a multiple of the first."""
        return self._current.step_size if self._current else math.nan

    def ask(self) -> FloatArray:
        """Return the points to evaluate next, one a row. Their number varies."""
        points = self._waiting() if self._points is None else self._points
        self._asked = len(points)
        return points.copy() if self._faces_user else points

    def tell(self, costs: ArrayLike) -> None:
        """Take the costs of the last `ask`, in order. NaN and +inf rank last."""
        values: Any = (
            read_costs(costs, self._asked, constrained=True) if self._faces_user else costs
        )
        self._asked = 0
        self.evaluations += int(self.quorum.heard.sum()) if self.quorum else len(values)
        self.best.offer(self._points, values)  # type: ignore[arg-type]
        if self.stop_reason is None:
            try:
                self._points = self._steps.send(values.copy() if self._faces_user else values)
            except StopIteration as ended:
                self.stop_reason = ended.value

    def _follow(self, search: Method, limit: float = np.inf) -> Steps[str]:
        """Hand over to `search` until it stops, or has used `limit` evaluations."""
        self._current, end = search, self.evaluations + limit
        while search.stop_reason is None and self.evaluations < end:
            if not len(points := search.ask()):
                break
            self.streams, self.quorum = search.streams, search.quorum
            search.tell((yield points))
        self.streams = self.quorum = None
        return search.stop_reason or Stop.STALLED
