"""The exact search behind an explanation's `neighbors`. Votes make do with a faster one."""

import numpy as np

from streamclf.jit import Floats, Ints, StructArray, kernel
from streamclf.models.ensemble.members.encoded_values import CODE_RANGE
from streamclf.models.ensemble.members.neighbors.example_memory import SLOTS, VACANT, ExampleMemory
from streamclf.models.ensemble.members.neighbors.horizon_search import (
    SearchBuffers,
    measure_distances,
)

_AGE_BITS = 44  # A rank is a distance, and below it the example's serial number, negated.
_NO_RANK = 1 << 62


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
        farthest = _NO_RANK
        for slot in range(SLOTS):
            if measured[slot] > farthest or memory.labels[slot] == VACANT:
                continue
            rank, place = (np.int64(measured[slot] + 1) << _AGE_BITS) - memory.serials[slot], last
            if rank < ranks[last]:
                while place and rank < ranks[place - 1]:
                    ranks[place], slots[index, place] = ranks[place - 1], slots[index, place - 1]
                    place -= 1
                ranks[place], slots[index, place] = rank, slot
                farthest = ranks[last] >> _AGE_BITS
        whole_range = 2 * CODE_RANGE * search.units[0].per_code * search.units[0].total_weight
        for place in range(len(ranks)):
            distances[index, place] = measured[slots[index, place]] / whole_range
