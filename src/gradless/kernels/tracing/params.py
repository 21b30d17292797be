"""`params`: values that a kernel reads from memory, so that they can change between launches."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gradless.kernels.codegen.scan import MAX_ELEMENTS, Arrays
from gradless.kernels.tracing.tables import Table
from gradless.kernels.tracing.traced import Traced

# Larger arrays are read where they lie, and smaller ones are copied before each launch.
_COPY_UP_TO = 1024
_READABLE = {np.dtype(code) for code in "?bBhHiIlLqQfd"}


class _Slot(Protocol):
    def load(self, value: Any) -> bool:
        """Take in `value`, or return False if it does not have the layout that was traced."""

    def traced(self) -> Any: ...


class Params:
    """The layout of a `params` dict, and the arrays from which kernels read its numbers.

    `numbers` holds all that are copied. `moved` collects the arrays that kernels must be bound
    to again. What is not a number, such as a string or a function, is in `fixed`: a model gets
    it as it is.
    """

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.arrays: Arrays = {}
        self.moved: Arrays = {}
        self.fixed: dict[str, Any] = {}
        self._copied: list[_Copied] = []
        root = self.slot(values, "params")
        self.numbers = np.zeros(sum(slot.size for slot in self._copied))
        start = 0
        for slot in self._copied:
            slot.move_to(self.numbers[start : start + slot.size])
            start += slot.size
        self.load, self.traced = root.load, root.traced

    def slot(self, value: Any, label: str) -> _Slot:
        if isinstance(value, Mapping):
            return _Branch(value, {k: self.slot(v, f"{label}[{k!r}]") for k, v in value.items()})
        array = None if hasattr(value, "_fields") else _numbers(value)
        if array is not None:
            if _can_stay(value):
                return _InPlace(self, array, label)
            self._copied.append(_Copied(self, array, label))
            return self._copied[-1]
        if isinstance(value, list | tuple):
            return _Branch(value, {i: self.slot(v, f"{label}[{i}]") for i, v in enumerate(value)})
        self.fixed[label] = value
        return _Fixed(value)


def _numbers(value: Any) -> NDArray[Any] | None:
    try:
        array = np.asarray(value)
    except ValueError:  # A ragged list.
        return None
    return array if array.dtype.kind in "biuf" else None


def _can_stay(value: Any) -> bool:
    if not isinstance(value, np.ndarray) or value.size <= _COPY_UP_TO:
        return False
    return value.dtype in _READABLE and (value.flags.c_contiguous or value.flags.f_contiguous)


class _Branch:
    def __init__(self, container: Any, slots: dict[Any, _Slot]) -> None:
        self._type, self._slots = type(container), slots
        self._loads = [(key, slot.load) for key, slot in slots.items()]

    def load(self, value: Any) -> bool:
        if type(value) is not self._type or len(value) != len(self._loads):
            return False
        try:
            for key, load in self._loads:
                if not load(value[key]):
                    return False
        except KeyError:
            return False
        return True

    def traced(self) -> Any:
        values = {key: slot.traced() for key, slot in self._slots.items()}
        if issubclass(self._type, Mapping):
            return values
        return getattr(self._type, "_make", self._type)(values.values())


class _Fixed:
    def __init__(self, value: Any) -> None:
        self._value = value

    def load(self, value: Any) -> bool:
        return value is self._value or (isinstance(value, str) and value == self._value)

    def traced(self) -> Any:
        return self._value


class _Copied:
    def __init__(self, owner: Params, array: NDArray[Any], label: str) -> None:
        if array.size > MAX_ELEMENTS // 2:
            raise ValueError(f"{label} has {array.size:,} numbers, over 2**30. Use a coarser one.")
        self._name, self._shape = f"param{len(owner.arrays)}", array.shape
        self._boolean = array.dtype.kind == "b"
        self._arrays, self._moved = owner.arrays, owner.moved
        self._array = owner.arrays[self._name] = array
        self._layout, self.size = (array.shape, array.strides, array.dtype), array.size

    def move_to(self, memory: NDArray[np.float64]) -> None:
        memory[:] = self._array.ravel()
        self._array = self._arrays[self._name] = memory.reshape(self._shape)

    def load(self, value: Any) -> bool:
        if type(value) is float and not (self._shape or self._boolean):
            self._array[()] = value
            return True
        array = value if type(value) is np.ndarray else _numbers(value)
        if array is None or array.shape != self._shape:
            return False
        if array.dtype.kind not in ("b" if self._boolean else "fiu"):
            return False
        self._array[...] = array
        return True

    def traced(self) -> Any:
        table = Table.over(self._name, self._array, self._boolean)
        return table if self._shape else Traced(table.items)


class _InPlace(_Copied):
    def load(self, value: Any) -> bool:
        if not isinstance(value, np.ndarray):
            return False
        if (value.shape, value.strides, value.dtype) != self._layout:
            return False
        if value is not self._array:
            self._array = self._arrays[self._name] = self._moved[self._name] = value
        return True
