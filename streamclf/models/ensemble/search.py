"""One scan of the memory, read off as the nearest neighbours at several horizons.

Distances are weighted Manhattan, in 16 bits, so that the processor takes sixteen examples at once.
Choosing the nearest takes no branches either: examples are dealt in turn to LANES lanes, and each
lane keeps its best. The very nearest is always found; one that shares a lane with a nearer gives
way to the next, which a vote does not notice.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints, StructArray, inline, int64, routine, struct_dtype
from streamclf.jit.simd import bits, count_bits, filled, load, store
from streamclf.jit.simd_int16 import (
    NORMAL,
    PLACE_BITS,
    add_scaled,
    category_gap,
    keyed,
    least,
    number_gap,
)
from streamclf.models.ensemble.cells import KNOWN, NUMBER
from streamclf.models.ensemble.members import HORIZONS
from streamclf.models.ensemble.memory import ARCHIVE, BLOCK, SLOTS, WINDOW, Memory, window_slot
from streamclf.models.ensemble.scales import HALF, SAMPLE

LANES = 32
CAP = HALF * 3 // 2
"""The most that a field can differ by. Other categories and missing values differ by this."""

_FULL = 65535
_UNITS = struct_dtype(level=np.float64, weight=np.float64)
"""The distance of one level at a weight of one, and the summed weight of the fields compared."""
_TERM = struct_dtype(column=np.uint32, code=np.int16, gain=np.uint16)


class Search(NamedTuple):
    """Scratch arrays, which hold the result of the latest search."""

    distances: NDArray[np.uint16]  # [slot], and then the window once more
    terms: StructArray  # [numbers or categories, field in the event]
    places: NDArray[np.int32]  # 0, 1, 2...: an example's age, or WINDOW + its slot in the archive
    keys: NDArray[np.int32]  # [horizon, lane]: a distance, and below it a place
    floats: NDArray[np.float32]  # the same bits
    nearest: NDArray[np.int32]  # [horizon, rank]: the same, sorted
    units: StructArray  # [1]
    turn: Ints  # [1]
    votes: Floats  # [class], zero between votes
    pull: Floats  # [field in the event]
    sample: Floats


def new_search(columns: int, classes: int) -> Search:
    keys = np.zeros((len(HORIZONS) + 1, LANES), np.int32)
    return Search(
        distances=np.zeros(SLOTS + WINDOW, np.uint16),
        terms=np.zeros((2, columns), _TERM),
        places=np.arange(SLOTS, dtype=np.int32),
        keys=keys,
        floats=keys.view(np.float32),
        nearest=np.zeros_like(keys),
        units=np.ones(1, _UNITS),
        turn=np.zeros(1, np.int64),
        votes=np.zeros(classes),
        pull=np.zeros(columns),
        sample=np.zeros(SAMPLE),
    )


@inline
def distance_of(key: int) -> int:
    return (key - NORMAL) >> PLACE_BITS


@inline
def place_of(key: int) -> int:
    return key & (SLOTS - 1)


@inline
def slot_of(memory: Memory, key: int) -> int:
    place = place_of(key)
    return window_slot(memory, place) if place < WINDOW else place - WINDOW


@routine
def scan(
    codes: NDArray[np.int16], cells: StructArray, weights: StructArray, search: Search
) -> None:
    """Fill `distances`, in the finest `units` that cannot overflow."""
    total, heaviest = 1e-9, 1e-9
    for at in range(len(cells)):
        if cells[at].kind <= KNOWN:
            total += weights[cells[at].column].weight
            heaviest = max(heaviest, weights[cells[at].column].weight)
    unit = min(1.0 / heaviest, _FULL / CAP / total)
    search.units[0].level, search.units[0].weight = unit, total
    numbers = _list_terms(cells, int64(NUMBER), weights, unit, search.terms[0])
    categories = _list_terms(cells, int64(KNOWN), weights, unit, search.terms[1])
    cap = filled(np.int16(CAP), BLOCK)
    # Scans go up and down in turn, so that each starts with what the last left in the cache.
    search.turn[0] ^= SLOTS // BLOCK - 1
    for turn in range(SLOTS // BLOCK):
        block = turn ^ search.turn[0]
        sums, stored = filled(np.uint16(0), BLOCK), codes[block]
        for at in range(numbers):
            term = search.terms[0, at]
            gap = number_gap(load(stored, (term.column, 0), BLOCK), filled(term.code, BLOCK), cap)
            sums = add_scaled(sums, gap, filled(term.gain, BLOCK))
        for at in range(categories):
            term = search.terms[1, at]
            gap = category_gap(load(stored, (term.column, 0), BLOCK), filled(term.code, BLOCK), cap)
            sums = add_scaled(sums, gap, filled(term.gain, BLOCK))
        store(search.distances, (block * BLOCK,), sums)
        if block * BLOCK >= ARCHIVE:
            store(search.distances, (block * BLOCK + WINDOW,), sums)


@routine
def _list_terms(
    cells: StructArray, kind: int, weights: StructArray, unit: float, terms: StructArray
) -> int:
    count = 0
    for at in range(len(cells)):
        cell, term = cells[at], terms[count]
        term.column, term.code = cell.column, cell.code
        term.gain = int(unit * weights[cell.column].weight * _FULL)
        count += cell.kind == kind and term.gain > 0
    return count


@routine
def choose(search: Search, newest: int, ageing: float) -> None:
    """Fill `nearest`. `newest` is that example's slot, and in the short horizons each step of age
    counts as `ageing` levels.
    """
    distances, places = search.distances, search.places
    aged = ageless = filled(np.int32(2**31 - 1), LANES)
    rate = filled(np.int32(min(ageing * search.units[0].level, 128.0) * 256), LANES)
    zero = filled(np.int32(0), LANES)
    start = 0
    for horizon in range(len(HORIZONS)):
        for age in range(start, HORIZONS[horizon], LANES):
            key = keyed(load(places, (age,), LANES), load(distances, (newest + age,), LANES), rate)
            aged = least(aged, key)
        start = HORIZONS[horizon]
        store(search.keys, (horizon, 0), aged)
    for place in range(0, SLOTS, LANES):
        slot = newest + place if place < WINDOW else place - WINDOW
        key = keyed(load(places, (place,), LANES), load(distances, (slot,), LANES), zero)
        ageless = least(ageless, key)
    store(search.keys, (len(HORIZONS), 0), ageless)
    for horizon in range(len(HORIZONS) + 1):
        best = load(search.floats, (horizon, 0), LANES)
        for lane in range(LANES):
            rank = count_bits(bits(best < search.floats[horizon, lane]))
            search.nearest[horizon, np.uint64(rank)] = search.keys[horizon, lane]
