"""One scan of the memory, read off as the nearest neighbours at several horizons.

Distances are weighted Manhattan, in 16 bits, so that the processor takes sixteen examples at once.
Choosing the nearest takes no branches either: examples are dealt in turn to `BUCKETS` buckets, and
each bucket keeps its best. The very nearest is always found; one that shares a bucket with a nearer
gives way to the next, which a vote does not notice.

A *key* holds an example's distance and, below it, its *place*: its age if it is in the window, or
else `WINDOW` plus its slot.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints, StructArray, inline, int64, routine, struct_dtype
from streamclf.jit.simd import bits, count_bits, filled, load, store, where
from streamclf.jit.simd_int16 import (
    KEY_OFFSET,
    PLACE_BITS,
    add_scaled,
    category_gap,
    number_gap,
    sort_keys,
    unsigned_minimum,
)
from streamclf.models.ensemble.members.encoded_values import (
    CODE_RANGE,
    KNOWN_CATEGORY,
    NUMBER,
    UNKNOWN_CATEGORY,
)
from streamclf.models.ensemble.members.neighbors.example_memory import (
    ARCHIVE,
    BLOCK,
    SLOTS,
    WINDOW,
)
from streamclf.models.ensemble.members.neighbors.quantiles import SAMPLE_SIZE

HORIZONS = (32, 192, WINDOW)
"""How many of the latest examples the short searches cover. One more covers the whole memory."""

BUCKETS = 32
LARGEST_GAP = CODE_RANGE * 3 // 2
"""The most that a field can differ by. Other categories and missing values differ by this."""

_LARGEST_DISTANCE = 65535
_STEEPEST_AGEING = 128.0  # In distance per step of age; more would overflow a key.
_DISTANCE_UNITS = struct_dtype(
    per_code=np.float64,  # the distance between adjacent codes, at a weight of one
    total_weight=np.float64,  # of the fields compared
)
_DISTANCE_TERM = struct_dtype(
    column=np.uint32,
    code=np.int16,  # the event's own
    gain=np.uint16,  # what the gap is multiplied by, in 65,536ths
)


class SearchBuffers(NamedTuple):
    """Scratch arrays, which hold the result of the latest search."""

    distances: NDArray[np.uint16]  # [slot], and then the window once more, to unroll its ring
    terms: StructArray  # [numbers or categories, field in the event]
    places: NDArray[np.uint16]  # 0, 1, 2...
    keys: NDArray[np.int32]  # [horizon, bucket]: the best in each
    floats: NDArray[np.float32]  # the same bits, which compare faster
    nearest: NDArray[np.int32]  # [horizon, rank]: the same keys, sorted
    units: StructArray  # [1]
    direction: Ints  # [1]: zero for a scan upwards, or else the number of the last block
    votes: Floats  # [vacant slots and then each class, horizon, near or wide]
    pull: Floats  # [field in the event]: the change to its weight
    sample: Floats  # for fitting a quantile transform


def new_search_buffers(columns: int, classes: int) -> SearchBuffers:
    keys = np.zeros((len(HORIZONS) + 1, BUCKETS), np.int32)
    return SearchBuffers(
        distances=np.zeros(SLOTS + WINDOW, np.uint16),
        terms=np.zeros((2, columns), _DISTANCE_TERM),
        places=np.arange(SLOTS, dtype=np.uint16),
        keys=keys,
        floats=keys.view(np.float32),
        nearest=np.zeros_like(keys),
        units=np.ones(1, _DISTANCE_UNITS),
        direction=np.zeros(1, np.int64),
        votes=np.zeros((1 + classes, len(HORIZONS) + 1, 2)),
        pull=np.zeros(columns),
        sample=np.zeros(SAMPLE_SIZE),
    )


@inline
def distance_of(key: int) -> int:
    return (key - KEY_OFFSET) >> PLACE_BITS


@inline
def place_of(key: int) -> int:
    return key & (SLOTS - 1)


@inline
def slot_of(newest: int, key: int) -> np.uint64:
    """Give a key's slot, from that of the newest example."""
    place = place_of(key)
    return np.uint64(ARCHIVE + (newest + place) % WINDOW if place < WINDOW else place - WINDOW)


@routine
def measure_distances(
    codes: NDArray[np.int16], event: StructArray, weights: StructArray, search: SearchBuffers
) -> None:
    """Fill `distances`, in the finest `units` that cannot overflow."""
    total, heaviest = 1e-9, 1e-9
    for at in range(len(event)):
        if event[at].kind != UNKNOWN_CATEGORY:
            total += weights[event[at].column].weight
            heaviest = max(heaviest, weights[event[at].column].weight)
    unit = min(1.0 / heaviest, _LARGEST_DISTANCE / LARGEST_GAP / total)
    search.units[0].per_code, search.units[0].total_weight = unit, total
    numbers = _list_terms(event, int64(NUMBER), weights, unit, search.terms[0])
    categories = _list_terms(event, int64(KNOWN_CATEGORY), weights, unit, search.terms[1])
    cap = filled(np.int16(LARGEST_GAP), BLOCK)
    # Scans go up and down in turn, so that each starts with what the last left in the cache.
    search.direction[0] ^= SLOTS // BLOCK - 1
    for turn in range(SLOTS // BLOCK):
        block = turn ^ search.direction[0]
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
    event: StructArray, kind: int, weights: StructArray, unit: float, terms: StructArray
) -> int:
    """Fill `terms` with the values of one kind that weigh anything, and return their number."""
    count = 0
    for at in range(len(event)):
        value, term = event[at], terms[count]
        term.column, term.code = value.column, value.code
        term.gain = int(unit * weights[value.column].weight * _LARGEST_DISTANCE)
        count += value.kind == kind and term.gain > 0
    return count


@routine
def rank_nearest(search: SearchBuffers, newest: int, ageing: float, first: int) -> None:
    """Fill `nearest`, from the horizon `first` on, given the slot of the newest example.

    `first` is zero, or else the last. In the short horizons, each step of age counts as a gap of
    `ageing` codes.
    """
    distances, places = search.distances, search.places
    aged = filled(np.int32(2**31 - 1), BUCKETS)
    rate = filled(np.int32(min(ageing * search.units[0].per_code, _STEEPEST_AGEING) * 256), BUCKETS)
    start = 0
    for horizon in range(first, len(HORIZONS)):
        for age in range(start, HORIZONS[horizon], BUCKETS):
            found = load(distances, (newest + age,), BUCKETS)
            aged = unsigned_minimum(aged, sort_keys(rate, load(places, (age,), BUCKETS), found))
        start = HORIZONS[horizon]
        store(search.keys, (horizon, 0), aged)
    # Without ageing, 16 bits will do. Of equals, the lowest place comes last, and so stays.
    least = chosen = filled(np.uint16(_LARGEST_DISTANCE), BUCKETS)
    for place in range(SLOTS - BUCKETS, -1, -BUCKETS):
        found = load(distances, (newest + place if place < WINDOW else place - WINDOW,), BUCKETS)
        least = unsigned_minimum(least, found)
        chosen = where(least == found, load(places, (place,), BUCKETS), chosen)
    store(search.keys, (len(HORIZONS), 0), sort_keys(filled(np.int32(0), BUCKETS), chosen, least))
    for horizon in range(first, len(HORIZONS) + 1):
        best = load(search.floats, (horizon, 0), BUCKETS)
        for bucket in range(BUCKETS):
            rank = count_bits(bits(best < search.floats[horizon, bucket]))
            search.nearest[horizon, np.uint64(rank)] = search.keys[horizon, bucket]
