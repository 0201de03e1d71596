"""Intrinsics that let a kernel look at several bytes of a text at once."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

SCAN_BYTES = 64
"""`places_of` loads this many bytes, so its text needs as much padding at the end."""


def _load(context: Any, builder: Any, array: Any, values: Any, kind: Any, size: int) -> Any:
    """Emit an unaligned load of `size` bytes from `text[at]`, as the LLVM type `kind`."""
    text, at = context.make_array(array)(context, builder, values[0]), values[1]
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, builder.add(at, at.type(size - 1)), text.nitems)
    return builder.load(builder.bitcast(builder.gep(text.data, [at]), kind.as_pointer()), align=1)


@intrinsic  # type: ignore[untyped-decorator]
def load_uint64(_: Any, text: Any, at: Any) -> Any:
    """Read `text[at:at + 8]` as a little-endian number."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return _load(context, builder, text, values, ir.IntType(64), 8)

    return types.uint64(text, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def places_of(_: Any, text: Any, at: Any, a: Any, b: Any, c: Any) -> Any:
    """Give a bit for each of `SCAN_BYTES` bytes from `at`, set if it is `a`, `b` or `c`."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), SCAN_BYTES)
        seen = _load(context, builder, text, values, vector, SCAN_BYTES)
        found = ir.IntType(SCAN_BYTES)(0)
        for byte in values[2:]:
            one = builder.insert_element(vector(None), byte, ir.IntType(32)(0))
            wanted = builder.shuffle_vector(
                one, one, ir.VectorType(ir.IntType(32), SCAN_BYTES)(None)
            )
            equal = builder.icmp_unsigned("==", seen, wanted)
            found = builder.or_(found, builder.bitcast(equal, found.type))
        return found

    return types.uint64(text, types.int64, *[types.uint8] * 3), generate
