"""Looking at several bytes of a text at once, for kernels."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WIDTH = 16
"""How far `first_of` looks, and so how much padding its text needs."""


def _load(context: Any, builder: Any, array: Any, values: Any, kind: Any, size: int) -> Any:
    text, at = context.make_array(array)(context, builder, values[0]), values[1]
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, builder.add(at, at.type(size - 1)), text.nitems)
    return builder.load(builder.bitcast(builder.gep(text.data, [at]), kind.as_pointer()), align=1)


@intrinsic  # type: ignore[untyped-decorator]
def word(_: Any, text: Any, at: Any) -> Any:
    """`text[at:at + 8]` as a number, the first byte lowest."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return _load(context, builder, text, values, ir.IntType(64), 8)

    return types.uint64(text, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def first_of(_: Any, text: Any, at: Any, a: Any, b: Any, c: Any) -> Any:
    """How many bytes from `at` on are none of these three; `WIDTH` at most."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), WIDTH)
        seen = _load(context, builder, text, values, vector, WIDTH)
        found = ir.IntType(WIDTH)(0)
        for byte in values[2:]:
            one = builder.insert_element(vector(None), byte, ir.IntType(32)(0))
            wanted = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), WIDTH)(None))
            equal = builder.icmp_unsigned("==", seen, wanted)
            found = builder.or_(found, builder.bitcast(equal, found.type))
        return builder.zext(builder.cttz(found, cgutils.false_bit), ir.IntType(64))

    return types.int64(text, types.int64, *[types.uint8] * 3), generate
