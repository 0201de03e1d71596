"""The search's arithmetic on lanes of small whole numbers.

Written as loops, these are widened to 64 bits, and run at a tenth of the speed.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

PLACE_BITS = 12
NORMAL = 1 << 28
"""Added to every key, so that its bits are an ordinary float32, of the same order."""


def _primitive(emit: Callable[..., Any]) -> Callable[..., Any]:
    """`emit` builds the code for three lanes operands; the result is like the first."""

    def define(_: Any, first: Any, second: Any, third: Any) -> Any:
        return first(first, second, third), lambda _, to, __, values: emit(to, *values)

    define.__name__ = emit.__name__
    compiled: Callable[..., Any] = intrinsic(define)
    return compiled


def _all(like: Any, value: int) -> Any:
    return like.type([value] * like.type.count)


def _widened(to: Any, lanes: Any) -> Any:
    return to.zext(lanes, ir.VectorType(ir.IntType(32), lanes.type.count))


def _lesser(to: Any, left: Any, right: Any) -> Any:
    return to.select(to.icmp_unsigned("<", left, right), left, right)


@_primitive
def number_gap(to: Any, stored: Any, code: Any, cap: Any) -> Any:
    """`min(abs(stored - code), cap)`, where the difference wraps round at 16 bits."""
    gap = to.sub(stored, code)
    size = to.select(to.icmp_signed("<", gap, _all(gap, 0)), to.sub(_all(gap, 0), gap), gap)
    return _lesser(to, size, cap)


@_primitive
def category_gap(to: Any, stored: Any, code: Any, cap: Any) -> Any:
    """`0 if stored == code else cap`."""
    return to.select(to.icmp_signed("==", stored, code), _all(cap, 0), cap)


@_primitive
def add_scaled(to: Any, total: Any, gap: Any, gain: Any) -> Any:
    """`total + gap * gain // 65536`, all unsigned."""
    product = to.mul(_widened(to, gap), _widened(to, gain))
    return to.add(total, to.trunc(to.lshr(product, _all(product, 16)), total.type))


@_primitive
def keyed(to: Any, places: Any, distances: Any, ageing: Any) -> Any:
    """`distances + places * ageing // 256` in the high bits, and `places` in the low."""
    aged = to.add(_widened(to, distances), to.lshr(to.mul(places, ageing), _all(places, 8)))
    return to.add(to.shl(aged, _all(aged, PLACE_BITS)), to.add(places, _all(places, NORMAL)))


def _least(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda _, to, __, values: _lesser(to, *values)


least: Callable[..., Any] = intrinsic(_least)
"""Lane by lane, unsigned."""
