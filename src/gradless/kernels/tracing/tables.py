"""Arrays that a kernel reads from memory, so that an index can be computed."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradless.kernels.codegen.graph import Node, as_node
from gradless.kernels.codegen.scan import Buffer
from gradless.kernels.tracing import indexing
from gradless.kernels.tracing.elementwise import Element, truth
from gradless.kernels.tracing.refusals import refuse
from gradless.kernels.tracing.traced import Items, Traced, key_parts, tracing, wrap

_MOST_ITEMS = 50_000


class Table(Traced):
    """An array in memory. Indexing it makes nodes only for what is read."""

    def __init__(
        self,
        buffer: Buffer,
        boolean: bool,
        start: Node,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
    ) -> None:
        self._buffer, self._boolean, self._start = buffer, boolean, start
        self._shape, self._strides = shape, strides

    @classmethod
    def over(cls, name: str, array: NDArray[Any], boolean: bool) -> "Table":
        """Return the table for the buffer of this name, which is laid out as `array` is."""
        strides = tuple(stride // array.itemsize for stride in array.strides)
        start = as_node(0, "word")
        return cls(Buffer(name, array.dtype.name), boolean, start, array.shape, strides)

    @classmethod
    def frozen(cls, array: NDArray[Any]) -> "Table":
        """Return a copy of `array` that belongs to the trace."""
        numbers = np.array(array, np.float64, order="C")
        # Named by its contents, so that two traces are equal only if their tables are.
        name = "table" + hashlib.sha256(numbers.data).hexdigest()[:32]
        tracing.tables[name] = numbers
        return cls.over(name, numbers, array.dtype.kind == "b")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def items(self) -> Items:
        if self.size > _MOST_ITEMS:
            raise refuse(
                f"This uses all {self.size:,} numbers of an array in params, at every step of "
                "every rollout. Look up the ones that you need first, then compute with those."
            )
        items = np.empty(self.shape, object)
        for index in np.ndindex(self.shape):
            items[index] = self.element(index)
        return items

    @property
    def T(self) -> "Table":
        return self._view(self._start, self._shape[::-1], self._strides[::-1])

    def _view(self, start: Node, shape: Any, strides: Any) -> "Table":
        return Table(self._buffer, self._boolean, start, tuple(shape), tuple(strides))

    def _advance(self, offset: Node, axis: int, index: Element) -> Node:
        length = self._shape[axis]
        if isinstance(index, Node):
            index = indexing.clamped(index, length) if length else None
        else:
            index = int(index) % length if -length <= index < length else None
        if index is None:
            raise IndexError(f"index is out of bounds for axis {axis} with size {length}")
        return offset + index * self._strides[axis]

    def element(self, index: tuple[Element, ...]) -> Element:
        offset = self._start
        for axis, along in enumerate(index):
            offset = self._advance(offset, axis, along)
        return truth(self._buffer[offset]) if self._boolean else self._buffer[offset]

    def __getitem__(self, key: Any) -> Any:
        parts = key_parts(key)
        if not all(map(_makes_a_view, parts)):
            return wrap(indexing.gather(self.shape, parts, self.element))
        start, shape, strides = self._start, [], []
        for axis, part in enumerate(indexing.with_all_axes(parts, self.ndim)):
            if isinstance(part, slice):
                kept = range(self._shape[axis])[part]
                start = self._advance(start, axis, kept[0]) if kept else start
                shape.append(len(kept))
                strides.append(self._strides[axis] * kept.step)
            else:
                start = self._advance(start, axis, np.asarray(part).item())
        view = self._view(start, shape, strides)
        return view if shape else Traced(view.items)

    def __setitem__(self, key: Any, value: Any) -> None:
        raise refuse("A model cannot change params. Work on a copy, made with .copy().")


def _makes_a_view(part: Any) -> bool:
    if indexing.is_traced(part):
        return not part.ndim and not indexing.is_mask(part)
    return part is ... or isinstance(part, slice | int | np.integer)
