"""Reading what a log holds."""

import itertools
import json
import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gradless.arrays import FloatArray
from gradless.core.archive import Archive
from gradless.core.generations import Plan
from gradless.core.outputs import Outputs, as_columns
from gradless.core.residuals import Layout
from gradless.core.space import Space
from gradless.core.trials import Failed, Outcomes, Trials
from gradless.running.failures import Failure
from gradless.running.log import file
from gradless.running.log.description import decode

# A reader holds up the run's commits for as long as one query lasts.
_PAGE_ROWS = 20_000
_WAIT_SECONDS = 60
_PAGE_RESIDUALS = 1_000_000
# What each kind of event leaves its trials as. After an `ask` they are 0, or pending.
_FINISHED, _KNOWN = 1, 2
_STATES = {"tell": _FINISHED, "add": _KNOWN}


class Event(NamedTuple):
    """Something that happened, to the trials with numbers from `first` and below `end`."""

    number: int
    kind: str
    first: int
    end: int
    detail: Any


class Contents:
    """The facts of a log, its events from the number `since`, and its trials from `offset`."""

    def __init__(
        self, path: Path, database: sqlite3.Connection, version: int, since: int, offset: int
    ) -> None:
        self.format, self._path, self._offset = version, path, offset
        self._residuals: dict[int, bytes] = {}
        # A live run may go on while the trials are read. These events say which of them count.
        with database:
            database.execute("BEGIN")
            facts = database.execute("SELECT * FROM run").fetchall()
            events = database.execute("SELECT * FROM events WHERE number >= ?", [since]).fetchall()
        self.facts = {key: json.loads(text) for key, text in facts}
        self.events = sorted(
            Event._make([*row[:-1], decode(json.loads(row[-1]))]) for row in events
        )
        self.failed: dict[int, Failed] = {}
        self.first_failure: Failure | None = None
        self._extras: dict[int, dict[str, Any]] = {}
        width = sum(map(math.prod, (self.facts.get("shapes") or {}).values()))
        dimension = len(self.facts["problem"].get("x0", [0]))
        kinds = [
            ("stream", "i8"),
            ("point", f"V{8 * dimension}"),
            ("value", "f8"),
            ("duration", "f8"),
        ]
        kinds += [("constraints", f"V{8 * width}")] * bool(width)
        columns = {name: bytearray() for name, _ in kinds}
        for page in self._pages(database, kinds, width):
            for name, column in columns.items():
                column += page[name].tobytes()
        self._streams = np.frombuffer(columns["stream"], np.int64)
        self._points = _floats(columns["point"], dimension)
        self._limited = _floats(columns["constraints"], width) if width else None
        self._fun, self.durations = (
            np.frombuffer(columns["value"]),
            np.frombuffer(columns["duration"]),
        )

    def _pages(self, database: sqlite3.Connection, kinds: list[Any], width: int) -> Iterator[Any]:
        numbers = "coalesce(stream, -1), point, value, duration"
        numbers += f", coalesce(constraints, zeroblob({8 * width}))" * bool(width)
        texts, where = (
            "id, status, error, traceback, extras",
            "FROM trials WHERE id >= ? AND id < ?",
        )
        end = max((event.end for event in self.events), default=0)
        for start in range(self._offset, end, _PAGE_ROWS):
            ends = start, min(start + _PAGE_ROWS, end)
            # Straight into an array, as a list of rows would spend its time on garbage collection.
            page = np.fromiter(database.execute(f"SELECT {numbers} {where}", ends), kinds)
            if len(page) != ends[1] - start:
                raise ValueError("some of its trials are missing")
            query = f"SELECT {texts} {where} AND coalesce(error, extras) NOT NULL"
            for number, status, error, trace, extras in database.execute(query, ends).fetchall():
                if extras:
                    self._extras[number] = decode(json.loads(extras))
                if error is not None:
                    self.failed[number] = Failed(status, error)
                    if not self.first_failure and status != "nan":
                        self.first_failure = Failure(status, error, remote_traceback=trace or "")
            yield page

    def plan(self, before: float = math.inf) -> Plan:
        plans = (
            each for each in self.events[::-1] if each.kind == "budget" and each.number < before
        )
        return next((Plan(**each.detail) for each in plans), Plan())

    @property
    def spans(self) -> FloatArray:
        """A row for each task of a worker, with the fields of a `Span`."""
        rows = [event.detail for event in self.events if event.kind == "tell" and event.detail]
        return np.array(rows, float).reshape(-1, 3)

    def trials(self, first: int, end: int) -> Trials:
        rows = slice(first - self._offset, end - self._offset)
        return Trials(first, self._points[rows], self._streams[rows].tolist())

    def holds(self, trials: Trials) -> bool:
        rows = slice(trials.first - self._offset, trials.end - self._offset)
        same = self._points[rows].tobytes() == trials.points.tobytes()
        return same and self._streams[rows].tolist() == trials.streams

    def outcomes(self, first: int, end: int, archive: Archive) -> Outcomes:
        numbers, rows = range(first, end), slice(first - self._offset, end - self._offset)
        failed = (
            {i - first: self.failed[i] for i in numbers if i in self.failed} if self.failed else {}
        )
        extras = as_columns([self._extras.get(i, {}) for i in numbers]) if self._extras else {}
        values = self._fun[rows].copy()
        if archive.outputs.limits:
            limited = (
                archive.outputs.blank(end - first)[:, 1:]
                if self._limited is None
                else self._limited[rows]
            )
            values = np.column_stack([values, limited])
            values[list(failed)] = np.nan
        return Outcomes(values, extras, failed)

    def residuals(self, first: int, end: int) -> FloatArray | None:
        """Return those of a fit's finished trials, from the file, as all may not fit in memory."""
        if not (size := self._residual_count):
            return None
        wanted = [number for number in range(first, end) if number not in self.failed]
        if not all(number in self._residuals for number in wanted):
            ends = first, max(end, first + _PAGE_RESIDUALS // size)
            with closing(file.connect(self._path, "rw", _WAIT_SECONDS)) as database:
                query = "SELECT * FROM residuals WHERE id >= ? AND id < ?"
                self._residuals = dict(database.execute(query, ends))
        rows = np.full((end - first, size), np.nan)
        for number in wanted:
            if len(data := self._residuals.get(number, b"")) != 8 * size:
                raise file.LogError(f"{self._path} lacks the residuals of trial {number}.")
            rows[number - first] = np.frombuffer(data, file.STORED_FLOAT)
        return rows

    @cached_property
    def _residual_count(self) -> int:
        return Layout.from_fields(self.facts["layout"]).size if self.facts.get("layout") else 0

    @property
    def evaluated(self) -> FloatArray:
        """The objective of each finished trial."""
        return self._fun[self._states(math.inf) == _FINISHED]

    def archive(self, space: Space, outputs: Outputs, before: float = math.inf) -> Archive:
        """Return the archive as it was before the event of this number, with no search involved."""
        archive, states = Archive(space, outputs), self._states(before)
        archive.restore(self.facts)
        edges = np.flatnonzero(np.diff(states, prepend=-1, append=-1)).tolist()
        for first, end in itertools.pairwise(edges):
            trials = self.trials(first, end)
            if states[first] == _KNOWN:
                archive.add(trials.points, self.outcomes(first, end, archive))
            else:
                archive.open(trials)
            if states[first] == _FINISHED:
                archive.close(trials, self.outcomes(first, end, archive))
        if self._residual_count:
            answer = (decode(self.facts.get("fit")) or {}).get("rows", [])
            for number in map(int, {*answer, archive.best.number} - {math.inf}):
                is_finished = number < len(states) and states[number] == _FINISHED
                if is_finished and (rows := self.residuals(number, number + 1)) is not None:
                    archive.residuals[number] = rows[0]
        return archive

    def _states(self, before: float) -> Any:
        events = [event for event in self.events if event.number < before]
        states = np.zeros(max((event.end for event in events), default=0), np.int8)
        for event in events:
            states[event.first : event.end] = _STATES.get(event.kind, 0)
        return states


def read_log(path: Path, since: int = 0, offset: int = 0) -> Contents | None:
    """Return what the log at an absolute `path` holds, or None if it has not been begun."""
    if not path.exists():
        return None
    try:
        # Undoing a commit that a crash cut short needs the right to write.
        with closing(file.connect(path, "rw", _WAIT_SECONDS)) as database:
            if (version := file.format_of(database, path)) != 1:
                return Contents(path, database, version, since, offset) if version else None
            # Reading changes no file, so the migration is made on a copy.
            with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
                database.backup(copy)
                copy.executescript(";".join(file.FROM_FORMAT_1))
                return Contents(path, copy, version, since, offset)
    except file.LogError:
        raise
    except (sqlite3.Error, LookupError, TypeError, ValueError) as error:
        raise file.LogError(f"{path} cannot be read as a gradless log: {error}.") from error


def _floats(data: bytearray, width: int) -> FloatArray:
    return np.frombuffer(data, file.STORED_FLOAT).astype(float, copy=False).reshape(-1, width)
