"""Everything that a model can reach besides its arguments: globals, closures and attributes.

A trace freezes those values, so they are watched for changes. The walk follows the names in the
model's bytecode, and stops at libraries.
"""

import contextlib
import dis
import inspect
import pickle
import random
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from operator import call, is_
from types import CellType, CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from gradless.kernels.refusals import is_library

_MISSING = object()
_ATOMS = (str, bytes, int, float, complex, type(None), np.generic, np.dtype, range)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_ATTRIBUTE_OPS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"}
# Code that uses one of these can read any attribute.
_REFLECTION = {"getattr", "vars", "__dict__", "asdict", "astuple"}
# Python calls these without naming them.
_IMPLICIT = {"__call__", "__getitem__", "__iter__", "__getattr__", "__init__", "__wrapped__"}
_IMPLICIT |= {f"__{r}{op}__" for op in ("add", "sub", "mul", "matmul") for r in ("", "r")}
_DEEPEST_COMPUTED = 3


class Captures:
    """A snapshot of what the `roots`, given by their labels, can reach."""

    def __init__(self, roots: Mapping[str, object]) -> None:
        self._names = set(_IMPLICIT)
        self._seen: dict[int, object] = {}
        # Objects with attributes: each with its label, its depth and the names already followed.
        self._owners: list[tuple[Any, str, int, set[str]]] = []
        self._generators: list[Any] = []
        self._bindings: list[tuple[Callable[[Any], None], Callable[[], Any], Any]] = []
        self._labels: dict[Callable[[], Any], str] = {}
        self._identities: list[Callable[[], Any]] = []
        self._contents: list[Callable[[], Any]] = []
        self._pending = deque((root, label, 0) for label, root in roots.items())
        while self._pending:
            while self._pending:
                self._visit(*self._pending.popleft())
            for owner in self._owners:
                self._follow_attributes(*owner)
        self._objects = list(map(call, self._identities))
        self._values = list(map(call, self._contents))

    def unchanged(self) -> bool:
        if self._contents and list(map(call, self._contents)) != self._values:
            return False
        return all(map(is_, map(call, self._identities), self._objects))

    def changes(self) -> list[str]:
        pairs = zip(self._identities, self._objects, strict=True)
        readers = [read for read, before in pairs if read() is not before]
        pairs = zip(self._contents, self._values, strict=True)
        readers += [read for read, before in pairs if read() != before]
        return list(dict.fromkeys(self._labels[read] for read in readers))

    def random_states(self) -> list[bytes]:
        """Return the state of each random generator within reach."""
        shared = [np.random.mtrand._rand, random.getstate()] if "random" in self._names else []
        return [pickle.dumps(generator) for generator in self._generators + shared]

    @contextlib.contextmanager
    def replaced(self, stand_ins: Mapping[int, object]) -> Iterator[None]:
        """For a while, rebind each global or closure variable whose value's id has a stand-in."""
        chosen = [binding for binding in self._bindings if id(binding[2]) in stand_ins]
        try:
            for write, _, value in chosen:
                write(stand_ins[id(value)])
            yield
        finally:
            for write, read, value in chosen:
                if read() is stand_ins[id(value)]:
                    write(value)

    def _link(self, read: Callable[[], Any], label: str, write: Any = None) -> None:
        value = read()
        if write:
            self._bindings.append((write, read, value))
        if not (isinstance(value, ModuleType) and is_library(value.__name__)):
            self._identities.append(read)
            self._labels[read] = label
        self._pending.append((value, label, 0))

    def _watch(self, read: Callable[[], Any], label: str) -> None:
        self._contents.append(read)
        self._labels[read] = label

    def _visit(self, value: Any, label: str, depth: int) -> None:
        if isinstance(value, _ATOMS) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        parts: list[Any] = []
        if isinstance(value, FunctionType):
            self._visit_function(value, label)
        elif isinstance(value, _GENERATORS):
            self._generators += [] if isinstance(value, random.SystemRandom) else [value]
            return
        elif isinstance(value, np.ndarray) and value.dtype != object:
            self._watch(value.tobytes, label)
            return
        elif isinstance(value, Mapping | list | deque | set | np.ndarray):
            self._watch(partial(_member_ids, value), label)
            parts = _members(value)
            self._seen[id(parts)] = parts  # Holding them keeps their ids from being reused.
        elif isinstance(value, tuple | frozenset):
            parts = list(value)
        elif isinstance(value, partial):
            parts = [value.func, value.args, value.keywords]
        elif inspect.ismethod(value):
            self._pending.append((value.__self__, "self", 0))
            parts = [value.__func__]
        elif inspect.isbuiltin(value):
            parts = [value.__self__]
        elif hasattr(type(value), "__array__") and is_library(type(value).__module__):
            self._watch(partial(_array_bytes, value), label)
            return
        self._pending.extend((part, label, 0) for part in parts)
        home = value.__name__ if isinstance(value, ModuleType) else None
        if not is_library(value.__module__ if isinstance(value, type) else home):
            self._owners.append((value, label, depth, set()))

    def _visit_function(self, function: FunctionType, label: str) -> None:
        code, namespace = function.__code__, function.__globals__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._link(partial(_cell_value, cell), name, partial(setattr, cell, "cell_contents"))
        if is_library(namespace.get("__name__")):
            return
        self._pending.extend(
            [(function.__defaults__, label, 0), (function.__kwdefaults__, label, 0)]
        )
        for instruction in _instructions(code):
            name = instruction.argval
            if instruction.opname in _ATTRIBUTE_OPS or name in ("getattr", "vars"):
                self._names.add(name)
            elif instruction.opname == "LOAD_GLOBAL" and name in namespace:
                self._names |= {name} & {"random", *_REFLECTION}
                if (key := hash((id(namespace), name))) not in self._seen:
                    self._seen[key] = namespace
                    self._link(
                        partial(namespace.get, name), name, partial(namespace.__setitem__, name)
                    )
                    if namespace[name] is np.random or namespace[name] is random:
                        self._names.add("random")

    def _follow_attributes(self, owner: Any, label: str, depth: int, followed: set[str]) -> None:
        names = set(self._names)
        if names & _REFLECTION or hasattr(type(owner), "__getattr__"):
            names |= {name for name in dir(owner) if not name.startswith("__")}
        for name in sorted(names - followed):
            followed.add(name)
            found, full = inspect.getattr_static(owner, name, _MISSING), f"{label}.{name}"
            read = partial(getattr, owner, name, None)
            # Overridden methods are within reach too, through super().
            for base in (owner if isinstance(owner, type) else type(owner)).__mro__:
                if code := _code_of(vars(base).get(name)):
                    self._pending.append((code, full, 0))
            if found is _MISSING or (name.startswith("__") and name != "__wrapped__"):
                continue
            own = name in getattr(owner, "__dict__", ()) and not isinstance(owner, type)
            computed = hasattr(type(found), "__get__") and type(found) is not MemberDescriptorType
            if own or not computed:
                self._link(read, full)
            elif inspect.isdatadescriptor(found) and not _code_of(found):
                self._follow_computed(read, full, depth)
            elif isinstance(found, FunctionType) and not is_library(found.__module__):
                self._watch(read, full)

    def _follow_computed(self, read: Callable[[], Any], label: str, depth: int) -> None:
        """Follow an attribute of an extension type, which is a new object each time it is read."""
        value = read()
        if isinstance(value, int | float | str):
            self._watch(lambda: repr(read()), label)
        elif depth < _DEEPEST_COMPUTED:
            self._pending.append((value, label, depth + 1))


def _code_of(attribute: object) -> FunctionType | None:
    """Return the Python function behind a method or a property."""
    if isinstance(attribute, property):
        attribute = attribute.fget
    elif isinstance(attribute, staticmethod | classmethod):
        attribute = attribute.__func__
    elif isinstance(attribute, cached_property):
        attribute = attribute.func
    return attribute if isinstance(attribute, FunctionType) else None


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (each for each in dis.get_instructions(code) if each.opcode in dis.hasname)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _members(container: Any) -> list[Any]:
    if isinstance(container, Mapping):
        return [*container, *container.values()]
    return list(container.flat if isinstance(container, np.ndarray) else container)


def _member_ids(container: Any) -> list[int]:
    return list(map(id, _members(container)))


def _array_bytes(value: Any) -> bytes:
    # A tensor that records gradients, or is on a GPU, cannot be traced either.
    with contextlib.suppress(RuntimeError, TypeError):
        return np.asarray(value).tobytes()
    return b""


def _cell_value(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # Not assigned yet.
        return None
