"""An intrinsic that copies bytes with the C library, which is faster at short runs than a loop."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic  # type: ignore[untyped-decorator]
def copy_bytes(_: Any, target: Any, at: Any, source: Any, begin: Any, end: Any) -> Any:
    """Copy `source[begin:end]` to `target[at:]`, which must lie apart, and return where it ends."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        size, pointers = builder.sub(values[4], values[3]), []
        for kind, array, start in ((target, *values[:2]), (source, *values[2:4])):
            view = context.make_array(kind)(context, builder, array)
            if context.enable_boundscheck:
                past = builder.add(view.nitems, view.nitems.type(1))
                for index in (start, size, builder.add(start, size)):
                    cgutils.do_boundscheck(context, builder, index, past)
            pointers.append(builder.gep(view.data, [start]))
        cgutils.raw_memcpy(builder, *pointers, size, 1)
        return builder.add(values[1], size)

    return types.int64(target, types.int64, source, types.int64, types.int64), generate
