"""Sparse rows in the form that the compiled loops read."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from gradless.arrays import FloatArray

# Unsigned, so that Numba does not test each index for being negative.
Indices = NDArray[np.uint32]
# Row i holds the entries starts[i] to starts[i + 1] of (columns, weights).
Rows = tuple[Indices, Indices, FloatArray]
Sparse = Any

# How many rows early to ask for the memory of one.
AHEAD = 12
EPSILON = float(np.finfo(np.float64).eps)


def rows_of(matrix: Sparse) -> Rows:
    """Return a CSR matrix's starts, columns and weights, with no copy of the usual types."""
    starts = np.require(matrix.indptr, np.int32, ["C", "W"]).view(np.uint32)
    columns = np.require(matrix.indices, np.int32, ["C", "W"]).view(np.uint32)
    return starts, columns, np.require(matrix.data, np.float64, ["C", "W"])


def row_maxima(table: NDArray[Any]) -> NDArray[Any]:
    """Return `table.max(axis=1)`, which NumPy is slow to compute along a short axis."""
    return table[np.arange(len(table)), table.argmax(axis=1)]


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, first: Any, last: Any) -> Any:
    """Ask for both ends of `array[first:last]` to be cached. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        read_and_keep_data = [cgutils.int32_t(flag) for flag in (0, 3, 1)]
        for index in (arguments[1], builder.sub(arguments[2], arguments[2].type(1))):
            address = builder.bitcast(builder.gep(data, [index]), cgutils.voidptr_t)
            builder.call(hint, [address, *read_and_keep_data])

    return types.void(array, types.int64, types.int64), generate
