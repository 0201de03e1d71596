"""A kernel reads the arrays in a named tuple straight from their Python objects.

numba would make five checked calls for each, although it has already seen their types. For a single
event that is a third of all the work.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import boxing, cgutils
from numba.np.arrayobj import populate_array

from streamclf.jit.structs import is_ours

_POINTER = cgutils.voidptr_t
_ARRAY_OBJECT = ir.LiteralStructType(
    [_POINTER, cgutils.int32_t, cgutils.intp_t.as_pointer(), cgutils.intp_t.as_pointer()]
)
"""After its object header, NumPy's `PyArrayObject` has data, nd, dimensions and strides."""


def _body(builder: Any, instance: Any, header_bytes: int, kind: Any) -> Any:
    start = builder.gep(builder.bitcast(instance, _POINTER), [cgutils.intp_t(header_bytes)])
    return builder.bitcast(start, kind.as_pointer())


def _item(builder: Any, items: Any, index: int) -> Any:
    return builder.load(builder.gep(items, [cgutils.intp_t(index)]))


def _unbox_array(kind: Any, instance: Any, context: Any, builder: Any) -> Any:
    body = builder.load(_body(builder, instance, object.__basicsize__, _ARRAY_OBJECT))
    data, _, dimensions, steps = cgutils.unpack_tuple(builder, body, 4)
    shape, strides = (
        [_item(builder, items, axis) for axis in range(kind.ndim)] for items in (dimensions, steps)
    )
    array, item = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
    start, size = builder.bitcast(data, item.as_pointer()), context.get_abi_sizeof(item)
    populate_array(array, start, shape, strides, size, meminfo=None)
    return array._getvalue()


@extending.unbox(types.BaseNamedTuple)  # type: ignore[untyped-decorator]
def _unbox_named_tuple(kind: Any, instance: Any, unboxer: Any) -> Any:
    context, builder = unboxer.context, unboxer.builder
    if not is_ours(kind) or context.enable_nrt:
        return boxing.unbox_tuple(kind, instance, unboxer)
    items = _body(builder, instance, tuple.__basicsize__, instance.type)
    values, failed = [], cgutils.false_bit
    for index, item_kind in enumerate(kind):
        item = _item(builder, items, index)
        if isinstance(item_kind, types.Array):
            values.append(_unbox_array(item_kind, item, context, builder))
        else:
            native = unboxer.unbox(item_kind, item)
            values.append(native.value)
            failed = builder.or_(failed, native.is_error)
    return extending.NativeValue(context.make_tuple(builder, kind, values), is_error=failed)
