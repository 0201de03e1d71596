"""Short vectors of floats for kernels, which the compiler keeps in SIMD registers.

Left to itself the compiler vectorises only an innermost loop, and sends its sums through memory.
Lanes take `+ - * /`, `abs` and comparisons, with each other or with a scalar; lanes of whole
numbers take `&` and `==`. Any width works on any processor: one past a register takes several.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes = Any
_INT32 = ir.IntType(32)
_ARITHMETIC = {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul",
               operator.truediv: "fdiv", operator.and_: "and_"}  # fmt: skip
_COMPARISONS = {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">=",
                operator.eq: "==", operator.ne: "!="}  # fmt: skip


class _Type(types.Type):  # type: ignore[misc]
    """The numba type of `width` lanes of `dtype`."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(_Type)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    """Tells numba to represent lanes as an LLVM vector."""

    def __init__(self, manager: Any, kind: _Type) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def _common(*kinds: Any) -> Any:
    """Give the first of these types that is lanes, if any is."""
    return next((kind for kind in kinds if isinstance(kind, _Type)), None)


def _widen(context: Any, builder: Any, value: Any, kind: Any, to: _Type) -> Any:
    """Emit the broadcast of a scalar. Lanes pass unchanged."""
    if isinstance(kind, _Type):
        return value
    empty = context.get_value_type(to)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, to.dtype), _INT32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT32, to.width)(None))


def _lowered(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Make a code generator that hands `emit` its operands, with each scalar broadcast."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        to = _common(*reversed(signature.args))
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, *pair, to) for pair in pairs))

    return generate


def _call(builder: Any, name: str, *values: Any, result: Any = None) -> Any:
    """Emit a call to the LLVM intrinsic `name` for these vectors."""
    vector = values[0].type
    signature = ir.FunctionType(result or vector, [value.type for value in values])
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _define(operation: Any) -> None:
    """Teach numba an arithmetic or comparison operator on lanes."""

    def result(left: Any, right: Any) -> Any:
        kind = _common(left, right)
        return _Type(types.boolean, kind.width) if kind and operation in _COMPARISONS else kind

    def emit(builder: Any, left: Any, right: Any) -> Any:
        if operation in _ARITHMETIC:
            return getattr(builder, _ARITHMETIC[operation])(left, right)
        if isinstance(left.type.element, ir.IntType):
            return builder.icmp_signed(_COMPARISONS[operation], left, right)
        compare = builder.fcmp_unordered if operation is operator.ne else builder.fcmp_ordered
        return compare(_COMPARISONS[operation], left, right)

    type_callable(operation)(lambda _: result)
    for operands in (_Type, _Type), (_Type, types.Number), (types.Number, _Type):
        lower_builtin(operation, *operands)(_lowered(emit))


for _operation in (*_ARITHMETIC, *_COMPARISONS):
    _define(_operation)
type_callable(abs)(lambda _: lambda lanes: _common(lanes))
lower_builtin(abs, _Type)(_lowered(lambda builder, lanes: _call(builder, "fabs", lanes)))


def _address(context: Any, builder: Any, signature: Any, values: Any, kind: _Type) -> Any:
    """Emit a pointer to the lanes at an index, with a bounds check if numba's are on."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), signature.args[1], strict=True)
    index = [context.cast(builder, *pair, types.intp) for pair in pairs]
    if context.enable_boundscheck:
        last = builder.add(index[-1], index[-1].type(kind.width - 1))
        for at, size in zip([*index[:-1], last], cgutils.unpack_tuple(builder, array.shape),
                            strict=True):  # fmt: skip
            cgutils.do_boundscheck(context, builder, at, size)
    first = cgutils.get_item_pointer(context, builder, signature.args[0], array, index)
    return builder.bitcast(first, context.get_value_type(kind).as_pointer())


def _primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    compiled: Callable[..., Any] = intrinsic(prefer_literal=True)(definition)
    return compiled


@_primitive
def load(_: Any, array: Any, index: Any, width: Any) -> Any:
    """Load a constant `width` of elements along the last axis, from the tuple `index` on."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    kind = _Type(array.dtype, width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, kind), align=4)

    return kind(array, index, width), generate


@_primitive
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Store the lanes in consecutive elements of the last axis, from the tuple `index` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values, lanes), align=4)

    return types.void(array, index, lanes), generate


@_primitive
def filled(_: Any, value: Any, width: Any) -> Any:
    """Broadcast a scalar to a constant `width` of lanes."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    kind = _Type(value, width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _widen(context, builder, values[0], value, kind)

    return kind(value, width), generate


@_primitive
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    """Take `yes` in the lanes where `mask` holds, else `no`. One of the two must be lanes."""
    return _common(yes, no)(mask, yes, no), _lowered(lambda builder, *args: builder.select(*args))


def _picker(comparison: str) -> Callable[..., Any]:
    """Make a code generator that picks its first operand where the comparison holds."""
    return _lowered(lambda to, a, b: to.select(to.fcmp_ordered(comparison, a, b), a, b))


@_primitive
def minimum(_: Any, left: Any, right: Any) -> Any:
    """Take the lesser value in each lane, or `right` where either is NaN."""
    return _common(left, right)(left, right), _picker("<")


@_primitive
def maximum(_: Any, left: Any, right: Any) -> Any:
    """Take the greater value in each lane, or `right` where either is NaN."""
    return _common(left, right)(left, right), _picker(">")


@_primitive
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """Compute `left * right + addend`, fused if the processor can; so the last bit may vary."""
    kind = _common(left, right, addend)
    return kind(left, right, addend), _lowered(lambda to, *args: _call(to, "fmuladd", *args))


@_primitive
def fenced(_: Any, lanes: Any) -> Any:
    """Give the same floats, behind a fence across which the compiler merges no operations."""
    return lanes(lanes), _lowered(lambda builder, value: _call(builder, "arithmetic.fence", value))


@_primitive
def root(_: Any, lanes: Any) -> Any:
    """Take the square root of each lane."""
    return lanes(lanes), _lowered(lambda builder, value: _call(builder, "sqrt", value))


@_primitive
def floor(_: Any, lanes: Any) -> Any:
    """Round each lane down to a whole number."""
    return lanes(lanes), _lowered(lambda builder, value: _call(builder, "floor", value))


@_primitive
def as_doubles(_: Any, lanes: Any) -> Any:
    """Convert lanes of float32 to float64."""
    wide = ir.VectorType(ir.DoubleType(), lanes.width)
    kind = _Type(types.float64, lanes.width)
    return kind(lanes), _lowered(lambda to, value: to.fpext(value, wide))


@_primitive
def encoding(_: Any, lanes: Any) -> Any:
    """Read each float32's bits as a whole number, which is nearly linear in its logarithm."""
    whole = ir.VectorType(_INT32, lanes.width)
    return lanes(lanes), _lowered(lambda to, value: to.sitofp(to.bitcast(value, whole), value.type))


@_primitive
def decoding(_: Any, lanes: Any) -> Any:
    """Reverse `encoding`."""
    whole = ir.VectorType(_INT32, lanes.width)
    return lanes(lanes), _lowered(lambda to, value: to.bitcast(to.fptosi(value, whole), value.type))


def _folded(combine: Callable[..., Any]) -> Callable[..., Any]:
    """Make a code generator that combines the two halves of some lanes until one is left."""

    def emit(builder: Any, value: Any) -> Any:
        while half := value.type.count // 2:
            picks = (ir.VectorType(_INT32, half)(list(range(at, at + half))) for at in (0, half))
            value = combine(
                builder, *(builder.shuffle_vector(value, value, pick) for pick in picks)
            )
        return builder.extract_element(value, _INT32(0))

    return _lowered(emit)


@_primitive
def lowest(_: Any, lanes: Any) -> Any:
    """Give the least of lanes that hold no NaN. Their width must be a power of two."""
    return lanes.dtype(lanes), _folded(lambda to, a, b: to.select(to.fcmp_ordered("<", a, b), a, b))


@_primitive
def total(_: Any, lanes: Any) -> Any:
    """Sum the lanes in a fixed order. Their width must be a power of two."""
    return lanes.dtype(lanes), _folded(ir.IRBuilder.fadd)


@_primitive
def product(_: Any, lanes: Any) -> Any:
    """Multiply the lanes in a fixed order. Their width must be a power of two."""
    return lanes.dtype(lanes), _folded(ir.IRBuilder.fmul)


@_primitive
def bits(_: Any, mask: Any) -> Any:
    """Pack a comparison of up to 64 lanes into an int64, with the first lane in the lowest bit."""
    packed, whole = ir.IntType(mask.width), ir.IntType(64)
    return types.int64(mask), _lowered(lambda to, value: to.zext(to.bitcast(value, packed), whole))


@_primitive
def mask_of(_: Any, word: Any, width: Any) -> Any:
    """Reverse `bits`, for a constant `width`."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    kind = _Type(types.boolean, width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        packed = builder.trunc(values[0], ir.IntType(kind.width))
        return builder.bitcast(packed, context.get_value_type(kind))

    return kind(types.int64, width), generate


@_primitive
def last_bit(_: Any, word: Any) -> Any:
    """Give the place of the highest bit that is set. One must be."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sub(ir.IntType(64)(63), builder.ctlz(values[0], cgutils.true_bit))

    return types.int64(types.int64), generate


@_primitive
def count_bits(_: Any, word: Any) -> Any:
    """Count the bits that are set."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])
