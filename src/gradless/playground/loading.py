"""Reading `file.py:name`, and saying where in the user's code something went wrong."""

import sys
import traceback
from pathlib import Path
from types import ModuleType

_PACKAGE = Path(__file__).parents[1]
_PYTHON = Path(traceback.__file__).parent
_MODULE_NAME = "gradless_model"


class ModelError(ValueError):
    """The user's file cannot be played with. The message is complete."""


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
    theirs = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(Path(frame.filename).is_relative_to(root) for root in (_PACKAGE, _PYTHON))
    ]
    return "".join(traceback.format_list(theirs) + traceback.format_exception_only(error)).rstrip()
