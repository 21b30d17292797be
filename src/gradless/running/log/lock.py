"""One writer for each log.

The lock is SQLite's own, on an empty file beside the log. So it works wherever the log does, and
the system lifts it when its holder dies.
"""

import contextlib
import sqlite3
from pathlib import Path

from gradless.running.log.file import LogError, connect

# Outlasts a glance by `is_live`.
_WAIT_SECONDS = 0.3


class WriterLock:
    """Held from its making until `close`."""

    def __init__(self, log: Path) -> None:
        self._path = _lock_path(log)
        try:
            while not self._acquire():
                self._database.close()
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                self._database.close()
                raise LogError(
                    f"{log} is being written by a live run. Wait for it, stop it, or give this "
                    "run another log."
                ) from None
            raise LogError(
                f"{log} cannot be written ({error}). Check that its folder exists and is yours."
            ) from error

    def _acquire(self) -> bool:
        """Return false if the file that got locked is one that its last holder has deleted."""
        self._database = connect(self._path, "rwc", _WAIT_SECONDS)
        opened = self._identity()
        self._database.execute("PRAGMA journal_mode = OFF")
        self._database.execute("BEGIN EXCLUSIVE")
        return opened is not None and opened == self._identity()

    def _identity(self) -> int | None:
        with contextlib.suppress(FileNotFoundError):
            return self._path.stat().st_ino
        return None

    def close(self) -> None:
        with contextlib.suppress(OSError):  # Windows deletes no open file.
            self._path.unlink()
        self._database.close()


def is_live(log: Path) -> bool:
    """Say whether a run is writing this log."""
    try:
        with contextlib.closing(connect(_lock_path(log), "ro", 0)) as database:
            database.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


def _lock_path(log: Path) -> Path:
    return log.with_name(log.name + "-lock")
