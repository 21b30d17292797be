"""The log's file and its tables. docs/log-format.md describes the format."""

import os
import re
import sqlite3
from pathlib import Path
from typing import Any

import numpy as np

from gradless.core.checks import require_memory

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"grdl")
SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
    "CREATE TABLE IF NOT EXISTS run (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE IF NOT EXISTS trials (
        id INTEGER PRIMARY KEY, stream INTEGER, point BLOB NOT NULL, value REAL, constraints BLOB,
        duration REAL NOT NULL, status TEXT NOT NULL, error TEXT, traceback TEXT, extras TEXT
    )""",
    """CREATE TABLE IF NOT EXISTS events (
        number INTEGER PRIMARY KEY, kind TEXT NOT NULL, start INTEGER, stop INTEGER, detail TEXT
    )""",
    "CREATE TABLE IF NOT EXISTS residuals (id INTEGER PRIMARY KEY, numbers BLOB NOT NULL)",
    """CREATE VIEW IF NOT EXISTS evaluations AS
        SELECT * FROM trials WHERE status != 'pending' AND stream IS NOT NULL""",
)
# Run within one transaction, so that a crash leaves the old log as it was.
FROM_FORMAT_1 = (
    # Its fingerprint could name what the function had captured.
    "PRAGMA secure_delete = ON",
    "ALTER TABLE evaluations RENAME TO old",
    *SCHEMA,
    """INSERT INTO trials SELECT row_number() OVER (ORDER BY id) - 1, stream, point, value,
        constraints, duration, status, error, traceback, NULL FROM old ORDER BY id""",
    "DROP TABLE old",
    """INSERT INTO events SELECT 0, 'budget', 0, 0,
        json_object('budget', json_extract(value, '$[0]')) FROM run WHERE key = 'budgets'""",
    "INSERT INTO events SELECT 1, 'tell', 0, count(*), 'null' FROM trials",
    """INSERT INTO events SELECT 2, 'budget', 0, 0,
        json_object('budget', json_extract(value, '$[#-1]')) FROM run WHERE key = 'budgets'""",
    """WITH RECURSIVE counting(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM counting
        LIMIT (SELECT json_extract(value, '$.constraints') FROM run WHERE key = 'shape'))
        INSERT INTO run SELECT 'shapes', json_group_object('g' || i, json('[]')) FROM counting""",
    "DELETE FROM run WHERE key IN ('fingerprint', 'shape', 'budgets', 'cuts', 'times', 'takeover')",
)
# Little-endian, so that a log can move between machines.
STORED_FLOAT = np.dtype("<f8")

PathLike = str | os.PathLike[str]


class LogError(ValueError):
    """A log cannot be used for this run, and was left as it was."""


def connect(path: Path, mode: str, timeout: float) -> sqlite3.Connection:
    """Open a database in which transactions are explicit."""
    # SQLite takes no host in a URI, so that of a Windows share must be part of the path.
    uri = re.sub("^file://(?!/)", "file:////", path.as_uri())
    options: Any = {"isolation_level": None, "check_same_thread": False}
    return sqlite3.connect(f"{uri}?mode={mode}", uri=True, timeout=timeout, **options)


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def format_of(database: sqlite3.Connection, path: Path) -> int:
    """Return a format that this release reads, or 0 if the log has not been begun."""
    with database:
        database.execute("BEGIN")
        application, version, pages, page_size, tables = database.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version, pragma_page_count, pragma_page_size"
        ).fetchone()
        # SQLite would read the missing end of a page as zeros.
        if (lacking := pages * page_size - path.stat().st_size) > 0:
            raise LogError(f"{path} lacks its last {lacking:,} bytes. Copy it again.")
    if not (application or tables):
        return 0
    if application != APPLICATION_ID:
        raise LogError(f"{path} is a database of another program. Give the log another name.")
    if version not in (1, FORMAT):
        raise LogError(
            f"{path} is a log of format {version}, and this release reads formats 1 to {FORMAT}. "
            "Upgrade gradless."
        )
    size = pages * page_size
    if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'residuals'").fetchone():
        # These are read a few at a time.
        size -= database.execute("SELECT total(length(numbers)) FROM residuals").fetchone()[0]
    require_memory(int(size), f"Reading {path}", "Use a larger machine.")
    return int(version)
