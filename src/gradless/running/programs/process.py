"""Running an outside program so that neither it nor its children outlive their use."""

import contextlib
import errno
import os
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from gradless.running.backends.worker import kill_family, kill_group
from gradless.running.programs.output import Output

# Waits for its input to close, as it does when this process dies in any way, and kills its group.
_GUARD = ("/bin/sh", "-c", "read line; kill -s KILL 0")
# A daemon that left the group may hold the pipes open for ever.
_DRAIN_SECONDS = 5


def run_process(
    command: Sequence[str], folder: Path, timeout: float | None, stdout: Output, stderr: Output
) -> int | None:
    """Return the exit code, or None if the time ran out."""
    with _guarded_group() as group:
        process = _start(command, folder, group)
        readers = [
            threading.Thread(target=output.read, args=(pipe,), daemon=True)
            for output, pipe in ((stdout, process.stdout), (stderr, process.stderr))
        ]
        # `Popen.wait` with a time-out polls, and notices the end up to 50 ms late.
        waiter = threading.Thread(target=process.wait, daemon=True)
        try:
            for thread in (*readers, waiter):
                thread.start()
            waiter.join(timeout)
        finally:
            if (code := process.returncode) is None:
                kill_family(process.pid)
                process.wait()
    for reader in readers:
        reader.join(_DRAIN_SECONDS)
    return code


def _start(
    command: Sequence[str], folder: Path, group: int | None, tries: int = 20
) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            process_group=group,
        )
    except OSError as error:
        # A process that another thread is starting may still hold the copied program open.
        if error.errno == errno.ETXTBSY and tries:
            time.sleep(0.05)
            return _start(command, folder, group, tries - 1)
        raise OSError(
            f"{command[0]} cannot be started: {error.strerror}. If it is a script, its first line "
            "must name an interpreter, as in #!/bin/sh, and must not end in CRLF."
        ) from error


@contextlib.contextmanager
def _guarded_group() -> Iterator[int | None]:
    """Yield a process group that is killed at the end of the block, or with this process."""
    if os.name != "posix":
        yield None
        return
    with subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0) as guard:
        try:
            yield guard.pid
        finally:
            kill_group(guard.pid)
