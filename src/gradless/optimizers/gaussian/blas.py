"""BLAS's matrix product, for compiled loops.

Numba's `np.dot` takes a third of a second to compile for each layout of its arguments, cannot be
used without reference counting, and cannot add to its output.
"""

import sys
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

# Code on disk can refer to a name, but not to an address, which differs in each process.
_SYMBOL = "gradless_dgemm"
binding.add_symbol(_SYMBOL, get_cython_function_address("scipy.linalg.cython_blas", "dgemm"))
# BLAS's integers have 32 bits or 64. With the low bytes first, the wider can be read as either.
_INTEGER = ir.IntType(64 if sys.byteorder == "little" else 32)


@intrinsic  # type: ignore[untyped-decorator]
def multiply(_: Any, left: Any, right: Any, keep: Any, product: Any) -> Any:
    """Set `product` to `left @ right + keep * product`. With `keep` 0, it need not be set before.

    The shapes are not checked, and none may be empty.
    """
    matrix = types.float64[:, ::1]
    if product != matrix or not {left, right} <= {matrix, types.float64[::1, :]}:
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def pointer(value: Any) -> Any:
            return cgutils.alloca_once_value(builder, value)

        def read(position: int) -> tuple[Any, list[Any], list[Any]]:
            """Return whether to transpose, the shape, and the data with their stride."""
            kind = signature.args[position]
            array = context.make_array(kind)(context, builder, arguments[position])
            sizes = cgutils.unpack_tuple(builder, array.shape)
            shape = [pointer(builder.trunc(size, _INTEGER)) for size in sizes]
            flag, stride = ("N", shape[1]) if kind.layout == "C" else ("T", shape[0])
            return pointer(cgutils.int8_t(ord(flag))), shape, [array.data, stride]

        left_flag, (rows, inner), left_data = read(0)
        right_flag, (_, columns), right_data = read(1)
        one, kept = pointer(ir.DoubleType()(1)), pointer(arguments[2])
        # Fortran sees each matrix transposed, so the factors change places.
        values = [right_flag, left_flag, columns, rows, inner, one, *right_data, *left_data]
        values += [kept, *read(3)[2]]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _SYMBOL), values)

    return types.void(left, right, types.float64, product), generate
