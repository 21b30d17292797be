"""The log's file: its tables, and reading them. docs/log-format.md describes format 1."""

import json
import os
import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gradless.arrays import FloatArray, IntArray
from gradless.core.checks import require_memory
from gradless.running.failures import Failure

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"grdl")
SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
    "CREATE TABLE IF NOT EXISTS run (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE IF NOT EXISTS evaluations (
        id INTEGER PRIMARY KEY,
        stream INTEGER NOT NULL,
        point BLOB NOT NULL,
        value REAL,
        constraints BLOB,
        duration REAL NOT NULL,
        status TEXT NOT NULL,
        error TEXT,
        traceback TEXT
    )""",
)
# Little-endian, so that a log can move between machines.
STORED_FLOAT = np.dtype("<f8")

PathLike = str | os.PathLike[str]

# A reader holds up the run's commits for as long as one query lasts.
_PAGE_ROWS = 20_000
_WAIT_SECONDS = 60


class LogError(ValueError):
    """A log cannot be used for this run, and was left as it was."""


class Rows(NamedTuple):
    """Stored evaluations, in the order in which they were asked for."""

    ids: IntArray
    streams: IntArray
    points: FloatArray
    values: FloatArray  # (n,), or (n, 1 + m) with constraints; NaN for a failure
    durations: FloatArray


@dataclass(frozen=True)
class Contents:
    """All that a log holds. `failures` is keyed by the index into `rows`."""

    facts: dict[str, Any]
    rows: Rows
    failures: dict[int, Failure]


def connect(path: Path, mode: str, timeout: float) -> sqlite3.Connection:
    """Open a database in which transactions are explicit."""
    # SQLite takes no host in a URI, so that of a Windows share must be part of the path.
    uri = re.sub("^file://(?!/)", "file:////", path.as_uri())
    return sqlite3.connect(
        f"{uri}?mode={mode}",
        uri=True,
        timeout=timeout,
        isolation_level=None,
        check_same_thread=False,
    )


def read_log(path: Path) -> Contents | None:
    """Return what the log at an absolute `path` holds, or None if it has not been begun."""
    if not path.exists():
        return None
    try:
        # Undoing a commit that a crash cut short needs the right to write.
        with closing(connect(path, "rw", _WAIT_SECONDS)) as database:
            if not _holds_a_log(database, path):
                return None
            require_memory(path.stat().st_size, f"Reading {path}", "Use a larger machine.")
            stored = database.execute("SELECT key, value FROM run").fetchall()
            facts = {key: json.loads(value) for key, value in stored}
            return Contents(facts, *_read_rows(database, facts["shape"]))
    except (sqlite3.Error, json.JSONDecodeError, KeyError) as error:
        raise LogError(f"{path} cannot be read as a gradless log: {error}.") from error


def _holds_a_log(database: sqlite3.Connection, path: Path) -> bool:
    application, version, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not (application or tables):
        return False
    if application != APPLICATION_ID:
        raise LogError(f"{path} is a database of another program. Give the log another name.")
    if version != FORMAT:
        raise LogError(
            f"{path} is a log of format {version}, and this release reads format {FORMAT}. "
            "Upgrade gradless."
        )
    return True


def _read_rows(
    database: sqlite3.Connection, shape: dict[str, int]
) -> tuple[Rows, dict[int, Failure]]:
    dimension, constraints = shape["variables"], shape["constraints"]
    kinds = {"id": "i8", "stream": "i8", "value": "f8", "duration": "f8"}
    kinds |= {"point": f"V{8 * dimension}"}
    kinds |= {"constraints": f"V{8 * constraints}"} if constraints else {}
    query = f"SELECT {', '.join(kinds)} FROM evaluations WHERE id > ? ORDER BY id LIMIT ?"
    columns = {name: bytearray() for name in kinds}
    explained: dict[int, Failure] = {}
    last = -1
    # Straight into arrays: a list of the rows would spend most of its time on garbage collection.
    while len(page := np.fromiter(database.execute(query, (last, _PAGE_ROWS)), [*kinds.items()])):
        for name, column in columns.items():
            column += page[name].tobytes()
        before, last = last, int(page["id"][-1])
        if np.isnan(page["value"]).any():
            for number, status, error, traceback in database.execute(
                "SELECT id, status, error, traceback FROM evaluations "
                "WHERE id > ? AND id <= ? AND status != 'ok'",
                (before, last),
            ).fetchall():
                explained[number] = Failure(status, error, remote_traceback=traceback or "")
    rows = Rows(
        np.frombuffer(columns["id"], np.int64),
        np.frombuffer(columns["stream"], np.int64),
        _floats(columns["point"], dimension),
        np.frombuffer(columns["value"]),
        np.frombuffer(columns["duration"]),
    )
    failed = np.flatnonzero(np.isnan(rows.values))
    if constraints:
        limits = _floats(columns["constraints"], constraints)
        rows = rows._replace(values=np.column_stack([rows.values, limits]))
    causes = [explained[number] for number in rows.ids[failed].tolist()]
    return rows, dict(zip(failed.tolist(), causes, strict=True))


def _floats(data: bytearray, width: int) -> FloatArray:
    return np.frombuffer(data, STORED_FLOAT).astype(float, copy=False).reshape(-1, width)
