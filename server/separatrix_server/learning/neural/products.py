"""A float32 matrix product whose every element is summed in one fixed order.

BLAS picks its order by the shape, which would make a row's score depend on its batch, and it spends
much of a small product on packing.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from separatrix_server.learning.compiled import inlined
from separatrix_server.learning.model import Array

# A tile of sums, which stays in twelve of AVX2's sixteen registers.
_ROWS, LANES = 6, 16


@intrinsic  # type: ignore[untyped-decorator]
def _add_tile(typing: Any, a: Any, b: Any, out: Any, row: Any, column: Any) -> Any:
    """Add a @ b to the tile of `out` at (row, column). Rows past the end repeat the last one."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, lane = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
        top, left = arguments[3:]
        arrays = [
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in range(3)
        ]

        def at(which: int, *index: Any) -> Any:
            return cgutils.get_item_pointer(
                context, builder, signature.args[which], arrays[which], index
            )

        def lanes_at(which: int, line: Any) -> Any:
            return builder.bitcast(at(which, line, left), vector.as_pointer())

        height, depth = cgutils.unpack_tuple(builder, arrays[0].shape)
        last = builder.sub(height, height.type(1))
        rows = [builder.add(top, top.type(offset)) for offset in range(_ROWS)]
        rows = [builder.select(builder.icmp_signed("<", own, last), own, last) for own in rows]
        firsts = [builder.load(lanes_at(2, own), align=4) for own in rows]
        sums = [cgutils.alloca_once_value(builder, first) for first in firsts]
        kind = ir.FunctionType(vector, [vector] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        everywhere = ir.Constant(ir.VectorType(lane, LANES), None)
        with cgutils.for_range(builder, depth) as loop:
            line = builder.load(lanes_at(1, loop.index), align=4)
            for own, total in zip(rows, sums, strict=True):
                factor = builder.insert_element(line, builder.load(at(0, own, loop.index)), lane(0))
                factor = builder.shuffle_vector(factor, factor, everywhere)
                builder.store(builder.call(fused, [factor, line, builder.load(total)]), total)
        for own, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), lanes_at(2, own), align=4)

    return types.void(a, b, out, types.int64, types.int64), emit


@inlined
def add_product(a: Array, b: Array, out: Array) -> None:
    """out += a @ b, as far as `a` reaches. `b` and `out` are C-ordered, a multiple of LANES wide."""
    for column in range(0, out.shape[1], LANES):
        for row in range(0, len(a), _ROWS):
            _add_tile(a, b, out, row, column)
