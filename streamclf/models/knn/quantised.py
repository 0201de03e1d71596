"""A wide window quantised to 16 bits, which approximates Euclidean distances in half the time.

A value's code is its distance from a centre, times a gain, cut off at both ends. Two codes are
never more than one step farther apart than their values, however stale the centre and the gain.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, StructArray, inline, routine
from streamclf.jit.simd import filled, load, store
from streamclf.jit.simd_pairs import add_integers, add_pair_squares
from streamclf.models.knn.query import KnnSearch
from streamclf.models.knn.window import BLOCK, SlidingWindow, empty_blocks

_MAX_CODE = 16_383.0  # The difference of two codes fits in 16 bits.
_DEVIATIONS = 10  # From the centre to the greatest code, in the column that counts most.
_MAX_FACTOR = 11_500.0  # In 65,536ths, of what a difference of codes is multiplied by.
_PAIRS_PER_SUM = 32  # With that factor, the squares of so many pairs add up within 32 bits.
_STEP_ERROR = 1.2  # In each column a factor rounds by one step, and the codes by under a fifth.
_MAX_WIDTH, _MAX_STEP = 1e9, 1e15  # Within these factors of one, single precision is safe.
_ROW = 2 * BLOCK  # The codes of one block in one pair of columns.


class QuantisedWindow(NamedTuple):
    """The window as codes. Columns go in pairs, which one instruction squares and adds."""

    codes: NDArray[np.int16]  # [block, pair, slot in the block and then column in the pair]
    centres: Floats  # [column]: the value whose code is zero
    gains: Floats  # [column]: codes for each unit of the value
    event: NDArray[np.int16]  # [code or factor, column]: a buffer for the current event
    pairs: NDArray[np.int32]  # [code or factor, pair]: a view of the same buffer


def no_quantised_window() -> QuantisedWindow:
    """Make the empty one, which stands for none, so that the kernel's types never change."""
    event = np.zeros((2, 0), np.int16)
    return QuantisedWindow(
        np.zeros((0, 0, _ROW), np.int16), np.zeros(0), np.zeros(0), event, event.view("i4")
    )


def quantise(window: SlidingWindow, scales: Floats) -> QuantisedWindow:
    """Quantise the window. `scales` is what a difference in each column is multiplied by now."""
    columns, pairs = len(scales), -(-len(scales) // 2)
    centres = window.moments["mean"].ravel()[:columns].copy()
    widest = (np.sqrt(window.moments["variance"].ravel()[:columns]) * scales).max()
    if not 1 / _MAX_WIDTH < widest < _MAX_WIDTH:
        return no_quantised_window()
    gains = scales * (_MAX_CODE / _DEVIATIONS / widest)
    table = np.zeros((len(window.values), 2 * pairs), np.int16)
    table[:, :columns] = np.fmin(np.fmax((window.values - centres) * gains, -_MAX_CODE), _MAX_CODE)
    codes = empty_blocks(len(table) // BLOCK, pairs).view(np.int32)
    codes[:] = table.view(np.int32).reshape(-1, BLOCK, pairs).transpose(0, 2, 1)
    event = np.zeros((2, 2 * pairs), np.int16)
    return QuantisedWindow(codes.view(np.int16), centres, gains, event, event.view(np.int32))


@inline
def _code(quantised: QuantisedWindow, column: np.uint64, value: float) -> np.int16:
    """Quantise one value."""
    return np.int16(
        min(
            max((value - quantised.centres[column]) * quantised.gains[column], -_MAX_CODE),
            _MAX_CODE,
        )
    )


@inline
def quantise_example(quantised: QuantisedWindow, slot: int, values: StructArray) -> None:
    """Enter a new example. What it lacks is left stale: such a column is not searched here."""
    codes = quantised.codes
    block, place = np.uint64(slot // BLOCK), np.uint64(slot % BLOCK * 2)
    for index in range(len(values) if len(codes) else 0):
        column, one = np.uint64(values[index].column), np.uint64(1)
        codes[block, column >> one, place + (column & one)] = _code(
            quantised, column, values[index].value
        )


@routine
def measure_quantised(quantised: QuantisedWindow, search: KnnSearch, held: int) -> bool:
    """Fill `search.distances`, if the query is of numbers only and has most of the columns."""
    query = search.query[0]
    if not (len(quantised.codes) and query.dense and 2 * query.terms > len(quantised.gains)):
        return False
    step = _encode_query(quantised, search)
    if not 1 / _MAX_STEP < step < _MAX_STEP:
        return False
    query.slack += _STEP_ERROR * step * math.sqrt(query.terms)
    pairs = quantised.codes.shape[1]
    for block in range((held + BLOCK - 1) // BLOCK):
        total = filled(np.float32(0), BLOCK)
        for first in range(0, pairs, _PAIRS_PER_SUM):
            sums = filled(np.int32(0), BLOCK)
            for pair in range(first, min(first + _PAIRS_PER_SUM, pairs)):
                at = np.uint64(pair)
                code, factor = (
                    filled(quantised.pairs[0, at], BLOCK),
                    filled(quantised.pairs[1, at], BLOCK),
                )
                sums = add_pair_squares(
                    sums, load(quantised.codes, (block, at, 0), _ROW), code, factor
                )
            total = add_integers(total, sums)
        store(search.distances, (block * BLOCK,), total * (step * step))
    return True


@inline
def _encode_query(quantised: QuantisedWindow, search: KnnSearch) -> float:
    """Fill `event`, and return the distance that a difference of one stands for after its factor.

    Returns zero for an event beyond the edge, to which every example would seem too near.
    """
    terms, steepest = search.terms[: search.query[0].terms], 0.0
    for at in range(len(terms)):
        term = terms[at]
        gain, gap = quantised.gains[term.column], abs(term.value - quantised.centres[term.column])
        if gap * gain > _MAX_CODE or (gain == 0 and gap > 0):
            return 0.0
        term.along = term.scale / gain if gain > 0 else 0.0
        steepest = max(steepest, term.along)
    for column in range(quantised.event.shape[1]):
        quantised.event[1, column] = 0
    unit = _MAX_FACTOR / max(steepest, 1e-300)
    for at in range(len(terms)):
        term = terms[at]
        quantised.event[0, term.column] = _code(quantised, np.uint64(term.column), term.value)
        quantised.event[1, term.column] = np.int16(term.along * unit)
    return 65_536 / unit
