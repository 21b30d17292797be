"""Committing evaluations to the log: slow ones at once, and quick ones in groups."""

import contextlib
import json
import sqlite3
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from gradless.arrays import FloatArray
from gradless.running.failures import Failure
from gradless.running.log.file import SCHEMA, STORED_FLOAT, connect
from gradless.running.objective import CHUNK_SECONDS, Chunk

# Of the 0.1 s that may be lost, the rest is for a chunk that is under way and for the commit.
_GROUP_SECONDS = 0.05
_IDLE_SECONDS = 0.08
_WAIT_SECONDS = 1.0
_PATIENT_WAITS = 5
_MOST_ERROR_CHARACTERS = 8000

Row = tuple[Any, ...]


class LogWriter:
    """Writes a log, which it creates at its first commit.

    Attributes
    ----------
    facts : dict
        The entries of the `run` table. Those that were set anew go with the next commit.
    before_commit : callable
        May bring `facts` up to date. It can be called from another thread.
    """

    def __init__(self, path: Path, facts: dict[str, Any]) -> None:
        self.facts, self._stored = dict(facts), dict(facts)
        self.before_commit: Callable[[], None] = lambda: None
        self._path = path
        self._database: sqlite3.Connection | None = None
        self._setup: Sequence[str] = () if facts else SCHEMA
        self._pending: list[Row] = []
        self._oldest = 0.0
        self._traced = False
        self._mutex, self._closed = threading.Lock(), threading.Event()
        self._watch = threading.Thread(target=self._commit_when_idle, daemon=True)
        self._watch.start()

    def start_over(self) -> None:
        """Drop all that the log holds, as part of the next commit."""
        self._setup = ("DELETE FROM run", "DELETE FROM evaluations")
        self.facts, self._stored = {}, {}

    def add(
        self, ids: Sequence[int], streams: Sequence[int], points: FloatArray, chunk: Chunk
    ) -> None:
        """Take a chunk, and commit unless both it and its group are young."""
        rows = self._rows(ids, streams, points, chunk)
        with self._mutex:
            if not self._pending:
                self._oldest = monotonic()
            self._pending += rows
        # A chunk ends with any slow evaluation, or is one call of a batched function.
        slow = chunk.clock[-1] - chunk.clock[-2] >= CHUNK_SECONDS
        if slow or monotonic() - self._oldest >= _GROUP_SECONDS:
            self.commit()

    def commit(self) -> None:
        """Make all that was added durable. While a reader is in the way, wait for it."""
        waits = 0
        while not self._try_commit():
            if (waits := waits + 1) == _PATIENT_WAITS:
                print(f"Waiting for another program to let go of {self._path}.", file=sys.stderr)

    def close(self) -> None:
        """Stop writing. What has not been committed is dropped."""
        self._closed.set()
        self._watch.join()
        if self._database:
            self._database.close()

    def _commit_when_idle(self) -> None:
        """Commit the quick evaluations that a slow one has left waiting."""
        while not self._closed.wait(0.01):
            if self._pending and monotonic() - self._oldest >= _IDLE_SECONDS:
                # The run meets the same error at its own next commit.
                with contextlib.suppress(OSError):
                    self._try_commit()

    def _try_commit(self) -> bool:
        with self._mutex:
            if self._pending:
                self.before_commit()
            facts = dict(self.facts)
            changed = [
                (key, json.dumps(value))
                for key, value in facts.items()
                if key not in self._stored or value is not self._stored[key]
            ]
            if not (changed or self._pending):
                return True
            try:
                with self._transaction() as database:
                    for statement in self._setup:
                        database.execute(statement)
                    database.executemany("REPLACE INTO run VALUES (?, ?)", changed)
                    # Ctrl-C just after a commit leaves its rows pending, so they may come twice.
                    database.executemany(
                        "REPLACE INTO evaluations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", self._pending
                    )
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                    return False
                raise OSError(
                    f"{self._path} cannot be written ({error}). What it holds is safe. Make room "
                    "on its disk or mend the fault, then run again to resume."
                ) from error
            self._setup, self._stored, self._pending = (), facts, []
            return True

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        if self._database is None:
            database = connect(self._path, "rwc", _WAIT_SECONDS)
            # With the default rollback journal. Write-ahead logging fails on network disks.
            database.execute("PRAGMA synchronous = FULL")
            self._database = database
        with self._database:
            if not self._database.in_transaction:
                self._database.execute("BEGIN EXCLUSIVE")
            yield self._database

    def _rows(
        self, ids: Sequence[int], streams: Sequence[int], points: FloatArray, chunk: Chunk
    ) -> list[Row]:
        values, count = chunk.values, len(chunk.values)
        constraints: Sequence[bytes | None] = [None] * count
        if values.ndim > 1:
            values, constraints = values[:, 0], _blobs(values[:, 1:])
        columns = (
            ids,
            streams,
            _blobs(points),
            values.tolist(),
            constraints,
            chunk.durations.tolist(),
        )
        rows: list[Row] = [(*row, "ok", None, None) for row in zip(*columns, strict=True)]
        for index in np.isnan(values).nonzero()[0].tolist():
            failure = chunk.failures.get(index)
            rows[index] = (*rows[index][:-3], *self._explain(failure))
        return rows

    def _explain(self, failure: Failure | None) -> tuple[str, str, str | None]:
        if failure is None:
            return "nan", "The function returned NaN or infinity.", None
        # Only the first traceback is ever shown, and each takes long to write out.
        traceback = None if self._traced else _storable(failure.traceback)
        self._traced = True
        return failure.status, _storable(failure.message), traceback


def _blobs(rows: FloatArray) -> list[bytes]:
    stored = np.ascontiguousarray(rows, STORED_FLOAT)
    return stored.view(f"V{8 * rows.shape[1]}").ravel().tolist()


def _storable(text: str) -> str:
    if len(text) > _MOST_ERROR_CHARACTERS:
        half = _MOST_ERROR_CHARACTERS // 2
        text = f"{text[:half]}\n...\n{text[-half:]}"
    return text.encode(errors="backslashreplace").decode()
