"""A 16-bit copy of a wide window, which gives rough Euclidean distances in half the time.

A value's code is its distance from a centre, times a gain, cut off at both ends. Two codes are
never more than one step farther apart than their values, however stale the centre and the gain.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamclf.jit import Floats, StructArray, inline, routine
from streamclf.jit.simd import Lanes, filled, load, store
from streamclf.models.knn.query import Search
from streamclf.models.knn.window import BLOCK, Window, empty_blocks

_EDGE = 16_383.0  # The difference of two codes fits in 16 bits.
_DEVIATIONS = 10  # From the centre to the edge, in the column that counts most.
_FACTOR = 11_500.0  # In 65,536ths. The squares of so many pairs then add up within 32 bits:
_PAIRS = 32
_ROW = 2 * BLOCK


class Sketch(NamedTuple):
    """Columns go in pairs, which one instruction squares and adds."""

    codes: NDArray[np.int16]  # [block, pair, slot in the block and then column in the pair]
    centres: Floats  # [column]
    gains: Floats
    event: NDArray[np.int16]  # scratch, [code or factor, column]
    pairs: NDArray[np.int32]  # the same, [code or factor, pair]


def no_sketch() -> Sketch:
    event = np.zeros((2, 0), np.int16)
    return Sketch(
        np.zeros((0, 0, _ROW), np.int16), np.zeros(0), np.zeros(0), event, event.view("i4")
    )


def sketch_of(window: Window, scales: Floats) -> Sketch:
    """`scales` is what a difference in each column is multiplied by at present."""
    columns, pairs = len(scales), -(-len(scales) // 2)
    centres = window.columns["mean"].ravel()[:columns].copy()
    widest = (np.sqrt(window.columns["variance"].ravel()[:columns]) * scales).max()
    if not 1e-9 < widest < 1e9:
        return no_sketch()
    gains = scales * (_EDGE / _DEVIATIONS / widest)
    table = np.zeros((len(window.values), 2 * pairs), np.int16)
    table[:, :columns] = np.fmin(np.fmax((window.values - centres) * gains, -_EDGE), _EDGE)
    codes = empty_blocks(len(table) // BLOCK, pairs).view(np.int32)
    codes[:] = table.view(np.int32).reshape(-1, BLOCK, pairs).transpose(0, 2, 1)
    event = np.zeros((2, 2 * pairs), np.int16)
    return Sketch(codes.view(np.int16), centres, gains, event, event.view(np.int32))


@inline
def _code(sketch: Sketch, column: np.uint64, value: float) -> np.int16:
    return np.int16(
        min(max((value - sketch.centres[column]) * sketch.gains[column], -_EDGE), _EDGE)
    )


@inline
def draw(sketch: Sketch, slot: int, values: StructArray) -> None:
    """Enter a new example. What it lacks is left stale: such a column is not searched here."""
    codes = sketch.codes
    block, place = np.uint64(slot // BLOCK), np.uint64(slot % BLOCK * 2)
    for index in range(len(values) if len(codes) else 0):
        column, one = np.uint64(values[index].column), np.uint64(1)
        codes[block, column >> one, place + (column & one)] = _code(
            sketch, column, values[index].value
        )


@routine
def measure_sketch(sketch: Sketch, search: Search, held: int) -> bool:
    """Fill `search.distances`, if the query is of numbers only and has most of the columns."""
    query = search.query[0]
    if not (len(sketch.codes) and query.plain and 2 * query.terms > len(sketch.gains)):
        return False
    step = _encode_query(sketch, search)
    if not 1e-15 < step < 1e15:
        return False
    # In each column a factor rounds by one step, and the codes by under a fifth.
    query.slack += 1.2 * step * math.sqrt(query.terms)
    pairs = sketch.codes.shape[1]
    for block in range((held + BLOCK - 1) // BLOCK):
        total = filled(np.float32(0), BLOCK)
        for first in range(0, pairs, _PAIRS):
            sums = filled(np.int32(0), BLOCK)
            for pair in range(first, min(first + _PAIRS, pairs)):
                at = np.uint64(pair)
                code, factor = (
                    filled(sketch.pairs[0, at], BLOCK),
                    filled(sketch.pairs[1, at], BLOCK),
                )
                sums = _add_squares(sums, load(sketch.codes, (block, at, 0), _ROW), code, factor)
            total = _add_whole(total, sums)
        store(search.distances, (block * BLOCK,), total * (step * step))
    return True


@inline
def _encode_query(sketch: Sketch, search: Search) -> float:
    """Fill `event`, and return the distance that a difference of one stands for after its factor.

    Returns zero for an event beyond the edge, to which every example would seem too near.
    """
    terms, steepest = search.terms[: search.query[0].terms], 0.0
    for at in range(len(terms)):
        term = terms[at]
        gain, gap = sketch.gains[term.column], abs(term.value - sketch.centres[term.column])
        if gap * gain > _EDGE or (gain == 0 and gap > 0):
            return 0.0
        term.along = term.scale / gain if gain > 0 else 0.0
        steepest = max(steepest, term.along)
    for column in range(sketch.event.shape[1]):
        sketch.event[1, column] = 0
    unit = _FACTOR / max(steepest, 1e-300)
    for at in range(len(terms)):
        term = terms[at]
        sketch.event[0, term.column] = _code(sketch, np.uint64(term.column), term.value)
        sketch.event[1, term.column] = np.int16(term.along * unit)
    return 65_536 / unit


@intrinsic  # type: ignore[untyped-decorator]
def _add_squares(_: Any, sums: Lanes, codes: Lanes, code: Lanes, factor: Lanes) -> Any:
    """Add `((codes - code) * factor >> 16) ** 2`, for both columns of a pair, to each lane."""

    def generate(context: Any, to: Any, signature: Any, values: Any) -> Any:
        sums, codes, code, factor = values
        wide = ir.VectorType(ir.IntType(32), _ROW)
        gaps = to.sext(to.sub(codes, to.bitcast(code, codes.type)), wide)
        products = to.mul(gaps, to.sext(to.bitcast(factor, codes.type), wide))
        gaps = to.sext(to.trunc(to.lshr(products, wide([16] * _ROW)), codes.type), wide)
        squares = to.mul(gaps, gaps)
        even, odd = (to.shuffle_vector(squares, squares, sums.type(list(range(first, _ROW, 2))))
                     for first in (0, 1))  # fmt: skip
        return to.add(sums, to.add(even, odd))

    return sums(sums, codes, code, factor), generate


@intrinsic  # type: ignore[untyped-decorator]
def _add_whole(_: Any, floats: Lanes, whole: Lanes) -> Any:
    def generate(context: Any, to: Any, signature: Any, values: Any) -> Any:
        return to.fadd(values[0], to.sitofp(values[1], values[0].type))

    return floats(floats, whole), generate
