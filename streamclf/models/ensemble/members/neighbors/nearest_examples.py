"""The exact search behind an explanation's `neighbors`. Votes make do with a faster one."""

import numpy as np

from streamclf.jit import Floats, Ints, StructArray, inline, int64, kernel
from streamclf.jit.bits import trailing_zeros
from streamclf.jit.simd import bits, filled, load
from streamclf.jit.simd_int16 import unsigned_minimum
from streamclf.models.ensemble.members.encoded_values import CODE_RANGE
from streamclf.models.ensemble.members.neighbors.example_memory import SLOTS, VACANT, ExampleMemory
from streamclf.models.ensemble.members.neighbors.horizon_search import (
    SearchBuffers,
    measure_distances,
)

_AGE_BITS = 44  # A rank is a distance, and below it the example's serial number, negated.
_NO_RANK = 1 << 62
_STRETCH = 64  # So many slots are compared at once with the farthest of the nearest so far.


@inline
def _insert(ranks: Ints, slots: Ints, rank: int, slot: int) -> None:
    """Put a slot among the nearest, in place of the last."""
    place = len(ranks) - 1
    while place and rank < ranks[place - 1]:
        ranks[place], slots[place] = ranks[place - 1], slots[place - 1]
        place -= 1
    ranks[place], slots[place] = rank, slot


@kernel
def find_nearest_examples(
    head: StructArray,
    encoded: StructArray,
    memory: ExampleMemory,
    weights: StructArray,
    search: SearchBuffers,
    slots: Ints,
    distances: Floats,
    ranks: Ints,
) -> None:
    """Fill each step's row of `slots`, which starts at -1, nearest first and of equals the newest.

    A distance is the fields' weighted mean difference, as a share of their usual range.
    `ranks` is scratch, as long as a row.
    """
    measured, last = search.distances, len(ranks) - 1
    for index in range(len(head)):
        if head[index].first == head[index].last:
            continue
        event = encoded[head[index].first : head[index].last]
        measure_distances(memory.codes, event, weights, search)
        for place in range(len(ranks)):
            ranks[place] = _NO_RANK
        for first in range(0, SLOTS, _STRETCH):
            stretch = load(measured, (first,), _STRETCH)
            farthest = filled(np.uint16(min(ranks[last] >> _AGE_BITS, 0xFFFF)), _STRETCH)
            near = bits(unsigned_minimum(stretch, farthest) == stretch)
            while near:
                slot, near = first + trailing_zeros(near), near & near - 1
                rank = (int64(measured[slot]) + 1 << _AGE_BITS) - memory.serials[slot]
                if rank < ranks[last] and memory.labels[slot] != VACANT:
                    _insert(ranks, slots[index], rank, slot)
        whole_range = 2 * CODE_RANGE * search.units[0].per_code * search.units[0].total_weight
        for place in range(len(ranks)):
            distances[index, place] = measured[slots[index, place]] / whole_range
