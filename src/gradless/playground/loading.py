"""Reading `file.py:name`, and saying where in the user's code something went wrong."""

import contextlib
import linecache
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

_PACKAGE = Path(__file__).parents[1]
_PYTHON = Path(traceback.__file__).parent
_MODULE_NAME = "gradless_model"
# The files that models have imported, each with the time of its last change by then.
_imported: dict[str, int | None] = {}


class ModelError(ValueError):
    """The user's file cannot be played with. The message is complete."""


@contextlib.contextmanager
def watching_imports() -> Iterator[None]:
    """Refuse to go on with an outdated module, and note those that are imported within."""
    for file, stamp in list(_imported.items()):
        if _changed_at(file) != stamp:
            raise ModelError(
                f"{file} has changed, but Python imports a module only once. "
                "Stop gradless play with Ctrl-C, and start it again."
            )
    before = {*sys.modules, _MODULE_NAME}
    try:
        yield
    finally:
        for name in sys.modules.keys() - before:
            if (path := getattr(sys.modules.get(name), "__file__", None)) and _is_theirs(path):
                _imported.setdefault(path, _changed_at(path))


def _changed_at(file: str) -> int | None:
    return os.stat(file).st_mtime_ns if os.path.exists(file) else None


def _is_theirs(file: str) -> bool:
    return not any(Path(file).is_relative_to(root) for root in (_PACKAGE, _PYTHON))


def load(reference: str) -> tuple[ModuleType, str]:
    """Run the file afresh, and return it with the name, which it is known to hold."""
    file, _, name = reference.rpartition(":")
    if not (file and name.isidentifier()):
        raise ModelError(f"{reference} must name a file and something in it, as in model.py:name.")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise ModelError(f"There is no file at {path}.")
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    module = sys.modules[_MODULE_NAME] = ModuleType(_MODULE_NAME)
    module.__file__ = str(path)
    # Errors quote lines through this cache, which may hold an older version of the file.
    linecache.cache.pop(str(path), None)
    try:
        # Cached bytecode would miss an edit within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise ModelError(f"{file} failed as it was loaded.\n{explain(error)}") from None
    if name not in vars(module):
        names = [
            key
            for key, value in vars(module).items()
            if not (key.startswith("_") or isinstance(value, ModuleType))
        ]
        raise ModelError(f"{file} has no {name}. It has: {', '.join(names) or 'nothing'}.")
    return module, name


def explain(error: BaseException) -> str:
    """Return the error with the user's lines of its traceback, and none of ours or Python's."""
    if isinstance(error, ModelError):
        return str(error)
    lines = traceback.format_list(their_frames(error)) + traceback.format_exception_only(error)
    return "".join(lines).rstrip()


def their_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Return the user's calls that led to the error, or to the one that we reworded as it."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if _is_theirs(frame.filename)]
    is_reworded = frames and not _is_theirs(frames[-1].filename)
    return theirs + (their_frames(error.__cause__) if error.__cause__ and is_reworded else [])
