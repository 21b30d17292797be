"""Handing a generation out row by row, until its quorum is met."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.archive import Archive
from gradless.core.quorum import UNSENT, WELCOME, Quorum
from gradless.core.trials import Trials


class Round:
    """A generation under way. It keeps the `quorum` up to date."""

    def __init__(
        self,
        archive: Archive,
        points: FloatArray,
        streams: list[int],
        quorum: Quorum,
        on_waiting: Callable[[int], object] | None,
    ) -> None:
        self._on_waiting = on_waiting
        self._archive, self._points, self._streams, self._quorum = archive, points, streams, quorum
        # The rows that wait for each trial, and those of each role that are back.
        self._waiting: dict[int, list[int]] = defaultdict(list)
        self._back: dict[int, list[int]] = defaultdict(list)
        self._next, self._unfilled = 0, max(quorum.roles, default=-1) + 1
        self._insisted, quorum.is_met = quorum.insisted, not len(points)
        for row, number in enumerate(quorum.numbers):
            if number != UNSENT:
                self._join(row, number)

    @property
    def is_over(self) -> bool:
        return self._quorum.is_met or self._archive.asked >= self._quorum.until

    @property
    def is_all_back(self) -> bool:
        return not self._waiting

    def take(self, most: int, is_extra: bool = False) -> Trials | None:
        """Return up to `most` of the rows that are required, or else of any that could help."""
        quorum, first, rows = self._quorum, self._archive.size, list[int]()
        end = len(self._points) if is_extra else quorum.required
        room = min(most, quorum.until - self._archive.asked)
        while self._next < end and len(rows) < room and not quorum.is_met:
            row, self._next = self._next, self._next + 1
            if quorum.numbers[row] != UNSENT or self._is_needless(row):
                continue
            new = first + len(rows)
            number = quorum.recall(self._points[row], new) if quorum.recall else new
            if number == new:
                rows.append(row)
            self._join(row, number)
        return Trials(first, self._points[rows], [self._streams[i] for i in rows]) if rows else None

    def hear(self, trials: Trials) -> None:
        """Take note of any trials that have come back."""
        for number in range(trials.first, trials.end):
            for row in self._waiting.pop(number, ()):
                self._count(row)

    def end(self) -> FloatArray:
        """Return a row of values for each point, which is NaN unless it is heard."""
        archive, quorum = self._archive, self._quorum
        heard = quorum.heard = np.zeros(len(self._points), bool)
        for role, rows in self._back.items():
            # By their order, as that in which they came would favour the quick.
            is_all = role == WELCOME or quorum.takes_more
            heard[rows if is_all else sorted(rows)[: quorum.need]] = True
        values = archive.outputs.blank(len(heard))
        values[heard] = archive.values[np.array(self._quorum.numbers, np.int64)[heard]]
        return values

    def _is_needless(self, row: int) -> bool:
        role = self._quorum.roles[row]
        return (
            role != WELCOME and self._insisted <= 0 and len(self._back[role]) >= self._quorum.need
        )

    def _join(self, row: int, number: int) -> None:
        self._quorum.numbers[row] = number
        if number >= self._archive.size or self._archive.waiting(number):
            self._waiting[number].append(row)
            if self._on_waiting:
                self._on_waiting(number)
        else:
            self._count(row)

    def _count(self, row: int) -> None:
        quorum = self._quorum
        if (residuals := self._archive.residuals.get(quorum.numbers[row])) is not None:
            quorum.residuals[row] = residuals
        (back := self._back[role := quorum.roles[row]]).append(row)
        if role != WELCOME:
            self._unfilled -= len(back) == quorum.need
            self._insisted -= row < quorum.required
            quorum.is_met = not self._unfilled and self._insisted <= 0
