"""A fingerprint of the user's functions, by which a log notices an edit.

It covers their code, and the user's own functions, classes and data that the code reaches by name.
Comments, layout and file names do not count, nor does what an installed library calls. Each
name gets its own digest, so that a mismatch can be named, and so that the caller can leave out
what the functions change as they run.
"""

import argparse
import contextlib
import dis
import functools
import hashlib
import importlib.util
import site
import sys
import sysconfig
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from enum import Enum
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_PLAIN = (str, bytes, Number, PurePath, Enum, range, np.generic, type(None))
_PLAIN_TYPES = {str, bytes, bool, int, float, type(None)}
_LIBRARIES = tuple(
    str(Path(folder))
    for folder in (
        *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
        *site.getsitepackages(),
        site.getusersitepackages(),
        "<frozen ",
        str(Path(__file__).parents[1]),
    )
)
# Up to this many entries of a dict or an object, and this deep, get digests of their own.
_MOST_ENTRIES = 100
_MOST_DEPTH = 2

Part = tuple[str, Any]


def fingerprint(named: Mapping[str, Any]) -> dict[str, str]:
    """Return a digest for each of these objects, and for each name that they lead to."""
    digests: dict[str, Any] = defaultdict(hashlib.sha256)
    waiting: deque[Part] = deque(named.items())
    # The objects are kept, as a freed one's id would be used again.
    seen: dict[int, Any] = {}
    while waiting:
        name, value = waiting.popleft()
        if isinstance(value, _PLAIN):
            digests[name].update(value if isinstance(value, bytes) else _text(value))
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            digests[name].update(_text((value.dtype.str, value.shape)))
            digests[name].update(np.ascontiguousarray(value).reshape(-1).view(np.uint8))
        elif isinstance(value, tuple) or id(value) not in seen:
            seen[id(value)] = value
            waiting.extend(_parts(name, value))
    return {name: digest.hexdigest()[:16] for name, digest in digests.items()}


def _text(value: Any) -> bytes:
    return ascii(value).encode() + b"\0"


def _parts(name: str, value: Any) -> Iterator[Part]:
    """Yield what `value` is made of, each under the name of the digest that it belongs to."""
    if isinstance(value, list | tuple | deque):
        items = list(value)
        plain = set(map(type, items)) <= _PLAIN_TYPES
        yield name, ascii(items) if plain else len(items)
        yield from () if plain else ((name, item) for item in items)
    elif isinstance(value, set | frozenset):
        yield name, sorted(repr(item) for item in list(value) if isinstance(item, _PLAIN))
    elif isinstance(value, dict):
        yield name, list(value)
        yield from _entries(name, value)
    elif isinstance(value, CodeType):
        yield from _code(name, value)
    elif isinstance(value, FunctionType):
        yield from _function(name, value)
    elif isinstance(value, MethodType):
        yield name, (value.__func__, value.__name__, value.__self__)
    elif isinstance(value, functools.partial):
        yield name, (value.func, value.keywords)
        yield from _entries(name, {f"args[{k}]": each for k, each in enumerate(value.args)})
    elif isinstance(value, property):
        yield name, value.fget
    elif isinstance(value, functools.cached_property):
        yield name, value.func
    elif isinstance(value, ModuleType):
        yield name, value.__name__
    elif isinstance(value, type):
        yield from _class(name, value)
    else:
        yield from _instance(name, value)


def _entries(name: str, entries: Mapping[Any, Any]) -> Iterator[Part]:
    apart = len(entries) <= _MOST_ENTRIES and name.count(".") < _MOST_DEPTH
    for key, item in list(entries.items()):
        yield f"{name}.{key}" if apart and isinstance(key, str) else name, item


def _code(name: str, code: CodeType) -> Iterator[Part]:
    yield name, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for step in dis.get_instructions(code):
        if step.opname != "NOP":
            yield name, (step.opname, step.argval)
        if step.opname == "IMPORT_NAME":
            yield from _imported_source(step.argval)


def _imported_source(module: str) -> Iterator[Part]:
    """A module that is imported inside a function may not be loaded yet, so its file stands in."""
    with contextlib.suppress(ImportError, ValueError, OSError):
        spec = importlib.util.find_spec(module.partition(".")[0])
        if spec and spec.has_location and spec.origin and not spec.origin.startswith(_LIBRARIES):
            yield spec.name, Path(spec.origin).read_bytes()


def _function(name: str, function: FunctionType) -> Iterator[Part]:
    code = function.__code__
    cells: dict[str, Any] = {}
    for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            cells[variable] = cell.cell_contents
    # Code shares no digest with data, which may turn out to be state.
    yield f"the code of {name}", code
    if code.co_filename.startswith(_LIBRARIES):
        # It may be a decorator around the user's function.
        yield from ((name, each) for each in cells.values() if callable(each))
        return
    last_first = reversed(code.co_varnames[: code.co_argcount])
    defaults = dict(zip(last_first, reversed(function.__defaults__ or ()), strict=False))
    yield from _entries(name, defaults | (function.__kwdefaults__ or {}))
    steps = list(_steps(code))
    loaded = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    reached = {key: function.__globals__[key] for key in sorted(loaded & {*function.__globals__})}
    # What the code assigns to is its state, not its definition.
    assigned = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    attributes = sorted({step.argval for step in steps if step.opcode in dis.hasname})
    for key, value in (reached | cells).items():
        if key not in assigned:
            yield key, value
            yield from _members(value, attributes, ())
            if isinstance(value, argparse.Namespace):
                # Only the options that the code reads count: others set the budget or the workers.
                yield from _entries(key, {k: v for k, v in vars(value).items() if k in attributes})


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield from _steps(step.argval) if isinstance(step.argval, CodeType) else (step,)


def _members(module: Any, attributes: list[str], within: tuple[Any, ...]) -> Iterator[Part]:
    """Yield those members of one of the user's own modules that some code names."""
    if isinstance(module, ModuleType) and module not in within and _is_users(module):
        for key in attributes:
            if key in vars(module):
                yield f"{module.__name__}.{key}", vars(module)[key]
                yield from _members(vars(module)[key], attributes, (*within, module))


def _class(name: str, kind: type) -> Iterator[Part]:
    yield name, kind.__name__
    for base in kind.__mro__:
        if _is_users(sys.modules.get(base.__module__)):
            for key, member in vars(base).items():
                if not key.startswith(("__", "_abc")) or key in ("__call__", "__init__"):
                    yield f"{base.__name__}.{key}", member


def _instance(name: str, value: Any) -> Iterator[Part]:
    kind = type(value)
    users = _is_users(sys.modules.get(kind.__module__)) or kind is SimpleNamespace
    yield name, kind
    if hasattr(kind, "fingerprinted"):
        yield from value.fingerprinted().items()
    elif users:
        slots = {key: getattr(value, key, None) for key in getattr(kind, "__slots__", ())}
        yield from _entries(name, slots | getattr(value, "__dict__", {}))
    elif hasattr(kind, "__array__"):
        with contextlib.suppress(Exception):  # Some arrays live on a device, and refuse.
            array = np.asarray(value)
            yield name, array.tolist() if array.dtype.hasobject else array
    elif callable(value) or isinstance(value, classmethod):
        # Numba, `functools.cache` and the like wrap the user's function. A ufunc has only a name.
        for key in ("__wrapped__", "__name__"):
            yield name, getattr(value, key, None)
    # The data of a spline or a sparse matrix.
    if not users:
        held = list(getattr(value, "__dict__", {}).items())
        yield from _entries(name, {key: each for key, each in held if isinstance(each, np.ndarray)})


def _is_users(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return not file.startswith(_LIBRARIES) if file else hasattr(module, "__path__")
