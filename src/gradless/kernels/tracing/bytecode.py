"""What a function's code refers to, read without running it."""

import dis
import sys
from collections.abc import Iterator
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any


def code_of(attribute: object) -> FunctionType | None:
    """Return the Python function behind a method or a property."""
    if isinstance(attribute, property):
        attribute = attribute.fget
    elif isinstance(attribute, staticmethod | classmethod):
        attribute = attribute.__func__
    elif isinstance(attribute, cached_property):
        attribute = attribute.func
    return attribute if isinstance(attribute, FunctionType) else None


def references(code: CodeType) -> Iterator[dis.Instruction]:
    for each in dis.get_instructions(code):
        if each.opcode in dis.hasname or each.opname == "MATCH_CLASS":
            yield each
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from references(constant)


def imported(name: str, namespace: dict[str, Any]) -> list[ModuleType]:
    """Return the loaded modules that an `import` inside a function may mean."""
    names = [name.partition(".")[0], name]
    package = namespace.get("__package__") or ""
    while package:
        names.append(f"{package}.{name}".rstrip("."))
        package = package.rpartition(".")[0]
    return [sys.modules[each] for each in names if sys.modules.get(each)]


def strings(code: CodeType) -> Iterator[str]:
    constants = list(code.co_consts)
    while constants:
        constant = constants.pop()
        if isinstance(constant, CodeType | tuple):
            constants += constant if isinstance(constant, tuple) else constant.co_consts
        elif isinstance(constant, str) and constant.isidentifier():
            yield constant
