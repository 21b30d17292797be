"""A fingerprint of the user's functions, by which a log notices an edit.

It covers their code, and the user's own functions, classes and data that the code reaches by name.
Comments, layout and file names do not count, nor does what an installed library calls. Each
name gets its own digest, so that a mismatch can be named, and so that the caller can leave out
what the functions change as they run.
"""

import argparse
import contextlib
import dataclasses
import datetime
import dis
import functools
import hashlib
import importlib.util
import re
import site
import sys
import sysconfig
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from enum import Enum
from numbers import Number
from pathlib import Path, PurePath
from types import (
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

_DATES = (datetime.date, datetime.time, datetime.timedelta)
_PLAIN = (str, bytes, Number, PurePath, Enum, range, np.generic, type(None), *_DATES)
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
_COSMETIC = ("__repr__", "__str__", "__annotate__", "__annotate_func__")
# Up to this many entries of a dict or an object, and this deep, get digests of their own.
_MOST_ENTRIES = 100
_MOST_DEPTH = 2
# So do the items of a list or a vector this short, where parameters often lie beside constants.
_MOST_ITEMS = 32
_ITEM = re.compile(r"\[\d+\]$")

Part = tuple[str, Any]


class _Name(str):
    """A name that some code reads. It goes into no digest."""


def fingerprint(named: Mapping[str, Any]) -> dict[str, str]:
    """Return a digest for each of these objects, and for each name that they lead to."""
    walk = _Walk()
    waiting: deque[Part] = deque(named.items())
    while waiting:
        while waiting:
            waiting.extend(walk.visit(*waiting.popleft()))
        waiting.extend(walk.newly_read())
    return {name: digest.hexdigest()[:16] for name, digest in walk.digests.items()}


def without_state(
    stored: dict[str, str], before: dict[str, str], after: dict[str, str]
) -> dict[str, str]:
    """Drop from `stored` what a run has changed between its fingerprints `before` and `after`."""
    # In a list that grows, no item keeps its place.
    return {
        name: digest
        for name, digest in stored.items()
        if all(before.get(each) == after.get(each) for each in (name, _ITEM.sub("", name)))
    }


class _Walk:
    """Of a module or of parsed options, only what some code reads counts.

    The rest may well set the budget or the workers. The reader can be any function to which they
    are passed on, so their members wait until all the code in sight has been visited.
    """

    def __init__(self) -> None:
        self.digests: dict[str, Any] = defaultdict(hashlib.sha256)
        # The objects are kept, as a freed one's id would be used again.
        self._seen: dict[int, Part] = {}
        self._read: set[str] = set()
        self._unread: list[tuple[str, Any, dict[str, Any]]] = []

    def visit(self, name: str, value: Any) -> Iterator[Part]:
        """Digest `value`, or yield its parts."""
        if isinstance(value, _Name):
            self._read.add(value)
        elif isinstance(value, _PLAIN):
            self.digests[name].update(value if isinstance(value, bytes) else _text(value))
        elif name not in self.digests and _is_short_vector(value):
            self.digests[name].update(_text(len(value)))
            yield from ((f"{name}[{place}]", item) for place, item in enumerate(list(value)))
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.digests[name].update(_text((value.dtype.str, value.shape)))
            self.digests[name].update(np.ascontiguousarray(value).reshape(-1).view(np.uint8))
        elif id(value) in self._seen and not isinstance(value, tuple):
            if name not in self.digests and not isinstance(value, type | ModuleType):
                yield name, self._seen[id(value)][0]  # It is a second name for that.
        else:
            self._seen[id(value)] = name, value
            if isinstance(value, argparse.Namespace):
                self._unread.append((name, value, dict(vars(value))))
            elif isinstance(value, ModuleType) and _is_users(value):
                self._unread.append((value.__name__, value, _without_dunders(vars(value))))
            yield from _parts(name, value)

    def newly_read(self) -> Iterator[Part]:
        for name, owner, members in self._unread:
            # As in `simulate(**vars(options))`.
            whole = "vars" in self._read and isinstance(owner, argparse.Namespace)
            for key in sorted(members if whole else members.keys() & self._read):
                yield f"{name}.{key}", members.pop(key)


def _is_short_vector(value: Any) -> bool:
    vector = type(value) is list or (type(value) is np.ndarray and value.ndim == 1)
    return vector and len(value) <= _MOST_ITEMS and all(map(_is_plain, value))


def _text(value: Any) -> bytes:
    return ascii(value).encode() + b"\0"


def _parts(name: str, value: Any) -> Iterator[Part]:
    """Yield what `value` is made of, each under the name of the digest that it belongs to."""
    if isinstance(value, list | tuple | deque | set | frozenset | dict):
        yield from _container(name, value)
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
    elif not isinstance(value, argparse.Namespace):
        yield from _instance(name, value)


def _container(name: str, value: Any) -> Iterator[Part]:
    if type(value).__module__ != "builtins":
        yield name, type(value)
    if isinstance(value, set | frozenset):
        yield name, tuple(sorted(repr(item) for item in list(value) if _is_plain(item)))
    elif isinstance(value, dict):
        yield name, tuple(value)
        yield from _entries(name, value)
    else:
        items = list(value)
        plain = set(map(type, items)) <= _PLAIN_TYPES
        yield name, ascii(items) if plain else len(items)
        yield from () if plain else ((name, item) for item in items)


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, tuple) else isinstance(value, _PLAIN)


def _without_dunders(members: Mapping[str, Any]) -> dict[str, Any]:
    return {key: each for key, each in members.items() if not key.startswith(("__", "_abc"))}


def _entries(name: str, entries: Mapping[Any, Any]) -> Iterator[Part]:
    apart = len(entries) <= _MOST_ENTRIES and name.count(".") < _MOST_DEPTH
    for key, item in list(entries.items()):
        yield f"{name}.{key}" if apart and isinstance(key, str) else name, item


def _code(name: str, code: CodeType) -> Iterator[Part]:
    yield name, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    package = ""
    for step in dis.get_instructions(code):
        if step.opname != "NOP":
            yield name, (step.opname, step.argval)
        if step.opname == "IMPORT_NAME":
            yield from _imported_source(package := step.argval)
        elif step.opname == "IMPORT_FROM":
            yield from _imported_source(f"{package}.{step.argval}")


def _imported_source(module: str) -> Iterator[Part]:
    """A module that is imported inside a function may not be loaded yet, so its file stands in."""
    top, *inner = module.split(".")
    with contextlib.suppress(ImportError, ValueError, OSError):
        # Asking for a dotted name would import the packages on the way.
        if spec := importlib.util.find_spec(top):
            files = [Path(spec.origin)] if spec.has_location and spec.origin else []
            for folder in spec.submodule_search_locations or () if inner else ():
                place = Path(folder, *inner)
                files += [place.with_suffix(".py"), place / "__init__.py"]
            for file in files:
                if not str(file).startswith(_LIBRARIES) and file.is_file():
                    yield top, file.read_bytes()


def _function(name: str, function: FunctionType) -> Iterator[Part]:
    code = function.__code__
    cells: dict[str, Any] = {}
    for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            cells[variable] = cell.cell_contents
    # Code shares no digest with data, which may turn out to be state.
    yield f"the code of {name}", code
    yield name, "a function"
    if code.co_filename.startswith(_LIBRARIES):
        # It may be a decorator around the user's function.
        yield from ((name, each) for each in cells.values() if callable(each))
        return
    last_first = reversed(code.co_varnames[: code.co_argcount])
    defaults = dict(zip(last_first, reversed(function.__defaults__ or ()), strict=False))
    attributes = _without_dunders(vars(function))
    yield from _entries(name, defaults | (function.__kwdefaults__ or {}) | attributes)
    steps = list(_steps(code))
    loaded = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    reached = {key: function.__globals__[key] for key in sorted(loaded & {*function.__globals__})}
    # What the code assigns to is its state, not its definition.
    assigned = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    yield from ((key, value) for key, value in (reached | cells).items() if key not in assigned)
    for step in steps:
        # A string may be on its way to `getattr`.
        if isinstance(step.argval, str) and step.opcode in (*dis.hasname, *dis.hasconst):
            yield name, _Name(step.argval)


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield from _steps(step.argval) if isinstance(step.argval, CodeType) else (step,)


def _members(kind: type) -> Iterator[Part]:
    """Yield the members of a class and of its bases, as far as they are the user's."""
    for base in kind.__mro__:
        if _is_users(sys.modules.get(base.__module__)):
            data = _without_dunders(vars(base))
            for key, member in vars(base).items():
                if key in data or (isinstance(member, FunctionType) and key not in _COSMETIC):
                    yield key, member


def _class(name: str, kind: type) -> Iterator[Part]:
    members = list(_members(kind))
    # Special methods are called unnamed, so adding one is an edit.
    yield name, (kind.__name__, *sorted(key for key, _ in members if key.startswith("__")))
    # Inherited members go under this class's name, so that a new override is an edit too.
    yield from ((f"{kind.__name__}.{key}", member) for key, member in members)


def _instance(name: str, value: Any) -> Iterator[Part]:
    kind = type(value)
    users = _is_users(sys.modules.get(kind.__module__)) or kind is SimpleNamespace
    yield name, kind
    if hasattr(kind, "fingerprinted"):
        yield from value.fingerprinted().items()
    elif users or (dataclasses.is_dataclass(kind) and kind.__module__.startswith("gradless.")):
        # Slots, and the constants of the class, which this object may come to override.
        inherited = {
            key: getattr(value, key, None)
            for key, member in _members(kind)
            if isinstance(member, MemberDescriptorType) or _is_plain(member)
        }
        yield from _entries(name, inherited | getattr(value, "__dict__", {}))
        return
    elif kind.__module__.startswith("scipy.stats") and hasattr(value, "dist"):
        yield name, (value.dist.name, value.args, value.kwds)
    elif hasattr(kind, "__array__"):
        with contextlib.suppress(Exception):  # Some arrays live on a device, and refuse.
            array = np.asarray(value)
            yield name, array.tolist() if array.dtype.hasobject else array
    elif callable(value) or isinstance(value, classmethod):
        # Numba, `functools.cache` and the like wrap the user's function. A ufunc has only a name.
        for key in ("__wrapped__", "__name__"):
            yield name, getattr(value, key, None)
    # The data of a spline or a sparse matrix.
    held = list(getattr(value, "__dict__", {}).items())
    yield from _entries(name, {key: each for key, each in held if isinstance(each, np.ndarray)})


def _is_users(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return not file.startswith(_LIBRARIES) if file else hasattr(module, "__path__")
