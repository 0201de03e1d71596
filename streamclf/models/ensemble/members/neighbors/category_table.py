"""A set-associative cache of the most used categories, which a flood of ids cannot flush.

A category's slot never changes while it is known, so members can keep weights by slot.
"""

import numpy as np

from streamclf.jit import Struct, StructArray, inline, struct_dtype
from streamclf.jit.hashing import mix
from streamclf.models.ensemble.members.encoded_values import (
    CATEGORY_SLOTS,
    KNOWN_CATEGORY,
    UNKNOWN_CATEGORY,
)

CACHED_CATEGORY = struct_dtype(
    category=np.float64,  # as in a `VALUE`
    column=np.int32,
    uses=np.int32,  # rises with each example, falls when another wants the slot; zero if vacant
)

WAYS = 4
"""How many neighbouring slots a category may be in."""

_MOST_USES = 255  # A category that has gone out of use can be worn down in so many tries.


@inline
def _hash(category: float) -> int:
    return int(np.int64(mix(np.uint64(category)) >> np.uint64(1)))


@inline
def category_code(category: float) -> int:
    return _hash(category) >> 48


@inline
def encode_category(table: StructArray, category: float, encoded: Struct) -> None:
    """Set the kind and the code of `encoded`, and its slot if the category is known."""
    hashed = _hash(category)
    encoded.kind, encoded.code = UNKNOWN_CATEGORY, category_code(category)
    for way in range(WAYS):
        slot = (hashed + way) % CATEGORY_SLOTS
        if table[slot].category == category and table[slot].uses > 0:
            encoded.kind, encoded.slot = KNOWN_CATEGORY, slot


@inline
def count_category(table: StructArray, value: Struct, encoded: Struct) -> None:
    """Count a learned category. A new one gets a slot if it can wear down the weakest rival."""
    if encoded.kind == KNOWN_CATEGORY:
        table[encoded.slot].uses = min(table[encoded.slot].uses + 1, _MOST_USES)
        return
    hashed = _hash(value.value)
    weakest = hashed % CATEGORY_SLOTS
    for way in range(1, WAYS):
        slot = (hashed + way) % CATEGORY_SLOTS
        if table[slot].uses < table[weakest].uses:
            weakest = slot
    rival = table[weakest]
    rival.uses -= 1
    if rival.uses <= 0:
        rival.category, rival.column, rival.uses = value.value, value.column, 1
        encoded.slot = weakest
