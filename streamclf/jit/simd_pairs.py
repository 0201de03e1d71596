"""Arithmetic on pairs of 16-bit integers, for squared Euclidean distances between codes."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from streamclf.jit.simd import Lanes


def _primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    compiled: Callable[..., Any] = intrinsic(definition)
    return compiled


@_primitive
def add_pair_squares(_: Any, sums: Lanes, codes: Lanes, code: Lanes, factor: Lanes) -> Any:
    """Add `((codes - code) * factor >> 16) ** 2`, for both halves of a pair, to each lane.

    `codes` has two int16 lanes for each int32 lane of `sums`. In `code` and `factor`, an int32
    holds a pair.
    """
    width = codes.width

    def generate(context: Any, to: Any, signature: Any, values: Any) -> Any:
        sums, codes, code, factor = values
        wide = ir.VectorType(ir.IntType(32), width)
        gaps = to.sext(to.sub(codes, to.bitcast(code, codes.type)), wide)
        products = to.mul(gaps, to.sext(to.bitcast(factor, codes.type), wide))
        gaps = to.sext(to.trunc(to.lshr(products, wide([16] * width)), codes.type), wide)
        squares = to.mul(gaps, gaps)
        halves = (sums.type(list(range(first, width, 2))) for first in (0, 1))
        even, odd = (to.shuffle_vector(squares, squares, half) for half in halves)
        return to.add(sums, to.add(even, odd))

    return sums(sums, codes, code, factor), generate


@_primitive
def add_integers(_: Any, floats: Lanes, integers: Lanes) -> Any:
    """Add lanes of signed integers to lanes of floats."""

    def generate(context: Any, to: Any, signature: Any, values: Any) -> Any:
        return to.fadd(values[0], to.sitofp(values[1], values[0].type))

    return floats(floats, integers), generate
