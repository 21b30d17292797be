"""Opening a log for a run: it must be free, and of the same problem and the same objective."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gradless.core.trials import Outcomes
from gradless.running.log.contents import Contents, read_log
from gradless.running.log.description import decode
from gradless.running.log.file import LogError, PathLike
from gradless.running.log.fingerprint import digest, fingerprint
from gradless.running.log.lock import writer_lock
from gradless.running.log.writer import LogWriter
from gradless.running.study import Known, Setup

# Outlasts a glance by `is_live`.
_PATIENCE_SECONDS = 0.3


def resolved(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"log = {path!r} must be the name of a file, such as 'run.db'.")
    return Path(path).expanduser().resolve()


@contextlib.contextmanager
def for_run(
    log: PathLike, setup: Setup[Any], accept_edits: bool, patience: float = _PATIENCE_SECONDS
) -> Iterator[tuple[LogWriter, Contents | None, Known | None]]:
    """Yield the one writer, what earlier calls left, and the known rows that are new to the log.

    Nothing changes before a commit.
    """
    path, (problem, code) = resolved(log), setup.describe()
    digests = fingerprint(code)
    with writer_lock(path, patience), contextlib.ExitStack() as stack:
        stored = read_log(path)
        writer = stack.enter_context(contextlib.closing(LogWriter(path, stored)))
        if stored:
            _check_problem(path, stored.facts, problem, setup.seed)
            before = stored.facts.get("fingerprint", {})
            edited = [name for name in digests if before.get(name) not in (None, digests[name])]
            refused = edited and not accept_edits
            # A log without a value would only stand in the way of the mended function.
            if (refused or stored.facts.get("hopeless")) and np.isnan(stored.evaluated).all():
                writer.facts["hopeless"] = False
                if _can_be_made_again(stored, setup):
                    stored = None
                    writer.start_over()
            elif refused:
                raise LogError(
                    f"{path} was written before an edit to: {', '.join(edited[:5])}. Its values "
                    "may no longer hold, so give this run another log. If the edit leaves them as "
                    "they were, pass accept_edits=True."
                )
        writer.facts.setdefault("problem", problem)
        writer.facts["fingerprint"] = writer.facts.get("fingerprint", {}) | digests
        yield writer, stored, setup.known and _unseen(setup.known, writer)


def _can_be_made_again(stored: Contents, setup: Setup[Any]) -> bool:
    """Not if it was run by hand, or has earlier results that this call lacks."""
    return "call" not in stored.facts and (setup.known is not None or "known" not in stored.facts)


def _check_problem(path: Path, facts: Any, problem: Any, seed: int | None) -> None:
    theirs = facts["problem"] | {"seed": facts["seed"]}
    ours = problem | {"seed": facts["seed"] if seed is None else seed}
    for key in ours | theirs:
        if theirs.get(key) != ours.get(key):
            where, old, new = _first_difference(key, theirs.get(key), ours.get(key))
            hint = ", and this one as known" * (ours["kind"] != "select")
            raise LogError(
                f"{path} is the log of another problem: its {where} is {old!r:.200}, not "
                f"{new!r:.200}. Undo the change to resume, or give this run another log{hint}."
            )


def _unseen(known: Known, writer: LogWriter) -> Known | None:
    """The rows may have grown since the log took them, but not have changed."""
    points, (values, extras, failed, _) = known
    taken, theirs = writer.facts.get("known") or (0, digest())
    if theirs != digest(points[:taken].tobytes(), values[:taken].tobytes()):
        raise LogError(
            f"{writer.path} holds {taken:,} earlier results, which are no longer the first rows of "
            "known. Undo the change or leave known out to resume, or give this run another log."
        )
    writer.facts["known"] = [len(points), digest(points.tobytes(), values.tobytes())]
    extras = {name: column[taken:] for name, column in extras.items()}
    failed = {row - taken: why for row, why in failed.items() if row >= taken}
    return (
        (points[taken:], Outcomes(values[taken:], extras, failed)) if len(points) > taken else None
    )


def _first_difference(where: str, old: Any, new: Any) -> tuple[str, Any, Any]:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = _by_name(old), _by_name(new)
    if isinstance(old, dict) and isinstance(new, dict):
        # Options that were left out are not written. Elsewhere, other names are the difference.
        is_alike = list(old) == list(new) or where == "options"
        for key in old | new:
            if is_alike and old.get(key) != new.get(key) and key != "$float":
                return _first_difference(f"{where}[{key!r}]", old.get(key), new.get(key))
    return where, decode(old), decode(new)


def _by_name(items: list[Any]) -> dict[Any, Any]:
    """Key variables, limits and goals by their names, and anything else by its place."""
    named: dict[Any, Any] = {}
    for place, item in enumerate(items):
        match item:
            case {"name": str(name)}:
                named[name] = item
            case [str(name), [low, high]]:
                named[name] = {"low": low, "high": high}
            case _:
                named[place] = item
    return named
