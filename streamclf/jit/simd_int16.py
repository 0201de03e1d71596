"""SIMD intrinsics on 16-bit whole numbers, for the ensemble's neighbour search.

Written as loops, these are widened to 64 bits, and run at a tenth of the speed. Their operands are
the vectors of `jit.simd`.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

PLACE_BITS = 12
"""How many low bits of a sort key say which example it stands for."""

KEY_OFFSET = 1 << 28
"""Added to every sort key, so that its bits are an ordinary float32, of the same order."""


def _ternary(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Make an intrinsic of three vectors, whose result has the type of the first."""

    def define(_: Any, first: Any, second: Any, third: Any) -> Any:
        return first(first, second, third), lambda _, builder, __, values: emit(builder, *values)

    define.__name__ = emit.__name__
    compiled: Callable[..., Any] = intrinsic(define)
    return compiled


def _splat(like: Any, value: int) -> Any:
    return like.type([value] * like.type.count)


def _widened(builder: Any, vector: Any) -> Any:
    return builder.zext(vector, ir.VectorType(ir.IntType(32), vector.type.count))


def _lesser(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.icmp_unsigned("<", left, right), left, right)


@_ternary
def number_gap(builder: Any, stored: Any, code: Any, cap: Any) -> Any:
    """Compute `min(abs(stored - code), cap)`, where the difference wraps round at 16 bits."""
    gap, zero = builder.sub(stored, code), _splat(stored, 0)
    size = builder.select(builder.icmp_signed("<", gap, zero), builder.sub(zero, gap), gap)
    return _lesser(builder, size, cap)


@_ternary
def category_gap(builder: Any, stored: Any, code: Any, cap: Any) -> Any:
    """Compute `0 if stored == code else cap`."""
    return builder.select(builder.icmp_signed("==", stored, code), _splat(cap, 0), cap)


@_ternary
def add_scaled(builder: Any, total: Any, gap: Any, gain: Any) -> Any:
    """Compute `total + gap * gain // 65536`, all unsigned."""
    product = builder.mul(_widened(builder, gap), _widened(builder, gain))
    return builder.add(total, builder.trunc(builder.lshr(product, _splat(product, 16)), total.type))


@_ternary
def sort_keys(builder: Any, ageing: Any, places: Any, distances: Any) -> Any:
    """Put `distances + places * ageing // 256` in the high bits, and `places` in the low."""
    places = _widened(builder, places)
    penalty = builder.lshr(builder.mul(places, ageing), _splat(places, 8))
    aged = builder.add(_widened(builder, distances), penalty)
    low = builder.add(places, _splat(places, KEY_OFFSET))
    return builder.add(builder.shl(aged, _splat(aged, PLACE_BITS)), low)


def _unsigned_minimum(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda _, builder, __, values: _lesser(builder, *values)


unsigned_minimum: Callable[..., Any] = intrinsic(_unsigned_minimum)
"""Gives the lesser of each pair of elements, both read as unsigned."""
