"""Every trial and its outcome, once."""

import copy
import math
from typing import Any

import numpy as np

from gradless.arrays import BoolArray, FloatArray
from gradless.core.history import History
from gradless.core.outputs import ABSENT, Outputs
from gradless.core.search import Incumbent
from gradless.core.space import Space
from gradless.core.trials import NOT_FINITE, Failed, Outcomes, Trials

MOST_POINT_BYTES = 2**31


class Archive:
    """A row for each trial, by its number. Earlier results are rows too.

    Rows lie in byte arrays, which grow in place and waste an eighth at most.

    Attributes
    ----------
    size, asked, nfev, failures : int
        All the rows; those that are not earlier results; of those, the finished, and the failed.
    pending : dict
        The trials that wait for an outcome, by their first number.
    best : Incumbent
        The best row, and of equals the first, whatever the order in which outcomes came.
    trusts_known : bool
        Whether an earlier result may be the best.
    """

    def __init__(self, space: Space, outputs: Outputs) -> None:
        # The copy learns shapes and tolerances from this archive's rows.
        self.space, self.outputs = space, copy.copy(outputs)
        self.size = self.asked = self.nfev = self.failures = 0
        self.pending: dict[int, Trials] = {}
        self.failed: dict[int, Failed] = {}
        self.known: list[range] = []
        self.trusts_known = True
        self.best = Incumbent(space.points(space.start[None])[0], self.outputs)
        self._points, self._values, self._width = bytearray(), bytearray(), outputs.width
        self._extras: dict[str, list[Any]] = {}
        self._measured = not outputs.limits

    def open(self, trials: Trials) -> None:
        """Take the next trials, as pending."""
        self.pending[trials.first] = trials
        self.asked += len(trials.points)
        self._append(trials.points)

    def close(self, trials: Trials, outcomes: Outcomes) -> None:
        """Take the outcomes of trials that `waiting` has."""
        block = self.pending.pop(trials.first, None)
        if block is not trials:
            block = block or self.pending.pop(max(k for k in self.pending if k < trials.first))
            for first, end in ((block.first, trials.first), (trials.end, block.end)):
                if first < end:
                    self.pending[first] = block.between(first, end)
        self.nfev += len(trials.points)
        self.failures += len(outcomes.failed)
        self._fill(trials.first, outcomes)
        self.best.offer(trials.points, self.outputs.costs(outcomes.values), trials.first)

    def add(self, points: FloatArray, outcomes: Outcomes) -> None:
        """Take earlier results. One that the space does not allow is never the best."""
        first, costs = self.size, self.outputs.costs(outcomes.values).copy()
        self._append(points)
        self._fill(first, outcomes)
        self.known.append(range(first, self.size))
        costs[~(self.space.allows(points) & self.trusts_known)] = np.nan
        self.best.offer(points, costs, first)

    def waiting(self, number: int) -> Trials | None:
        """Return the pending trials among which this one is."""
        return next((t for t in self.pending.values() if t.first <= number < t.end), None)

    def _append(self, points: FloatArray) -> None:
        self.size += len(points)
        if len(self._points) < MOST_POINT_BYTES:
            self._points = _written(self._points, len(self._points), points)

    def _fill(self, first: int, outcomes: Outcomes) -> None:
        values, extras, failed = outcomes
        start = 8 * self.outputs.width * first
        if start > len(self._values) or self._width != self.outputs.width:
            self._rows_up_to(first)
        self._values = _written(self._values, start, values)
        if failed:
            self.failed |= {first + row: why for row, why in failed.items()}
        for name, entries in extras.items():
            column = self._extras.setdefault(name, [])
            column += [ABSENT] * (first - len(column))
            column[first : first + len(entries)] = entries

    def _rows_up_to(self, end: int) -> bytearray:
        """Return the values, with NaN for any rows before `end` that they lack."""
        if self._width != self.outputs.width:  # Shapes are fixed by the first row that works.
            self._values, self._width = bytearray(), self.outputs.width
        lacking = max(0, end - len(self._values) // (8 * self._width))
        self._values = _written(self._values, len(self._values), self.outputs.blank(lacking))
        return self._values

    @property
    def points(self) -> FloatArray:
        """The point of each row, as far as they are kept."""
        return np.frombuffer(self._points).reshape(-1, len(self.space.low))

    @property
    def values(self) -> FloatArray:
        """The values of each row, NaN while it is pending."""
        values = np.frombuffer(self._rows_up_to(self.size))
        return values.reshape(-1, self._width) if self.outputs.limits else values

    def is_known(self) -> BoolArray:
        known = np.zeros(self.size, bool)
        for rows in self.known:
            known[rows.start : rows.stop] = True
        return known

    def is_finished(self) -> BoolArray:
        finished = np.ones(self.size, bool)
        for trials in self.pending.values():
            finished[trials.first : trials.end] = False
        return finished

    def is_eligible(self) -> BoolArray:
        """Say which rows have a value, and could be the answer if they were good enough."""
        eligible, points = (
            np.isfinite(self.values.reshape(self.size, self._width)[:, 0]),
            self.points,
        )
        for rows in self.known:
            place = slice(rows.start, min(rows.stop, len(points)))
            eligible[place] &= self.space.allows(points[place]) & self.trusts_known
        return eligible

    def state(self) -> dict[str, Any]:
        """Return what a reader of the rows must be told."""
        shapes = {name: list(shape) for name, shape in (self.outputs.shapes or {}).items()}
        return {"shapes": shapes, "trusts_known": self.trusts_known}

    def first_cause(self) -> str:
        """Return why the first evaluation failed that did more than return NaN."""
        causes = (self.failed[number] for number in sorted(self.failed))
        return next((why for why in causes if why.status != "nan"), NOT_FINITE).error

    def measure(self) -> None:
        """Size the tolerances of equalities from the first rows, until there have been enough."""
        if self._measured:
            return
        box = self.space.whole_box
        enough = 2 * box.dimension + 4
        rows = np.flatnonzero(self.is_eligible()[: len(self.points)])[:enough]
        if len(rows) > 1:
            self._measured = len(rows) == enough or len(self.outputs.tolerance) < 2
            steps = self.space.coordinates(self.points[rows]) / box.sigma
            self.outputs.measure(self.values[rows], np.linalg.norm(steps - steps[0], axis=1))
            if self.outputs.has_equality:
                self.rank_again()

    def rank_again(self) -> None:
        self.best, points = Incumbent(self.best.point, self.outputs), self.points
        costs = self.outputs.costs(self.values).copy()
        costs[~self.is_eligible()] = np.nan
        self.best.offer(points, costs[: len(points)], 0)

    def outputs_of(self, rows: Any) -> dict[str, Any]:
        """Return the outputs of these rows of one point: the mean of numbers, and else the last."""
        if not len(rows):
            return {}
        found: dict[str, Any] = {}
        for name, column in self.outputs.named(self.values[rows]).items():
            found[name] = column.mean(axis=0) if column.ndim > 1 else float(column.mean())
        for name, entries in self._extras.items():
            given = [entries[i] for i in rows if i < len(entries) and entries[i] is not ABSENT]
            if given:
                numbers = len(given) > 1 and all(isinstance(each, float | int) for each in given)
                found[name] = math.fsum(given) / len(given) if numbers else given[-1]
        return found

    def history(self, step_sizes: Any, durations: FloatArray | None = None) -> History:
        """Return the finished rows, without a copy if none is pending."""
        rows: Any = self.is_finished() if self.pending else slice(None)
        points, values, failed = self.points, self.values[rows], dict(self.failed)
        extras = {
            name: [*column, *[ABSENT] * (self.size - len(column))]
            for name, column in self._extras.items()
        }
        if self.pending:
            points, places = points[rows[: len(points)]], np.cumsum(rows) - 1
            failed = {int(places[number]): why for number, why in failed.items()}
            extras = {
                name: [column[i] for i in np.flatnonzero(rows)] for name, column in extras.items()
            }
        levels = np.empty((len(values), 0))
        if self.outputs.limits:
            levels = self.outputs.costs(values)[:, 1:] - self.outputs.tolerance
        return History(
            x=points,
            fun=values[:, 0] if self.outputs.limits else values,
            constraints=levels,
            known=(known := self.is_known()[rows]),
            barred=np.flatnonzero(self.known and known & ~self.is_eligible()[rows]),
            outputs=self.outputs.named(values) | extras,
            step_sizes=np.array(step_sizes, float).reshape(-1, 2),
            space=self.space,
            maximize=self.outputs.maximize,
            failed=failed,
            durations=None if durations is None else durations[rows],
        )


def _written(buffer: bytearray, start: int, rows: FloatArray) -> bytearray:
    """Return `buffer` with `rows` from `start`. While a history views it, only a copy can grow."""
    data = rows.tobytes()
    try:
        buffer[start : start + len(data)] = data
    except BufferError:
        return _written(bytearray(buffer), start, rows)
    return buffer
