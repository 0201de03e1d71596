"""A hint to the processor, so that a text's cache misses overlap instead of queueing."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils


@extending.intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]`. An index out of bounds is harmless."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        read, every_cache, is_data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        signature = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(hint, [address, read, every_cache, is_data])

    return types.void(array, types.uint64), emit
