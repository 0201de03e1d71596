"""Turns a step's values into cells: the small whole numbers that the members work on."""

import numpy as np

from streamclf.jit import Struct, StructArray, inline, struct_dtype
from streamclf.jit.hashing import mix
from streamclf.models.ensemble.scales import level

NUMBER, KNOWN, UNKNOWN = range(3)
CELL = struct_dtype(
    column=np.int32,
    entry=np.int32,  # a category's place in the vocabulary, or -1
    heed=np.float32,  # how much of it the network takes in, going by its weight in a distance
    code=np.int16,  # a number's level, or 15 bits of a category's hash
    kind=np.uint8,  # a category that was never learned is UNKNOWN, and is no evidence
)

VOCABULARY = 1 << 13
ENTRY = struct_dtype(category=np.float64, column=np.int32, standing=np.int32)
"""A category. Its standing grows with use and shrinks when another wants its place."""

_CHOICES = 4
_FIRMEST = 255


@inline
def encode(value: Struct, scales: StructArray, vocabulary: StructArray, cell: Struct) -> None:
    cell.column, cell.entry = value.column, -1
    if not value.categorical:
        cell.kind, cell.code = NUMBER, level(scales[value.column], value.value)
        return
    hashed = _hash(value)
    cell.kind, cell.code = UNKNOWN, hashed >> 48
    for choice in range(_CHOICES):
        at = (hashed + choice) % VOCABULARY
        if vocabulary[at].category == value.value and vocabulary[at].standing > 0:
            cell.kind, cell.entry = KNOWN, at


@inline
def admit(value: Struct, vocabulary: StructArray, cell: Struct) -> None:
    """Count a learned category. A new one gets a place if it can wear down the weakest rival."""
    if cell.kind == KNOWN:
        vocabulary[cell.entry].standing = min(vocabulary[cell.entry].standing + 1, _FIRMEST)
        return
    hashed = _hash(value)
    weakest = hashed % VOCABULARY
    for choice in range(1, _CHOICES):
        at = (hashed + choice) % VOCABULARY
        if vocabulary[at].standing < vocabulary[weakest].standing:
            weakest = at
    entry = vocabulary[weakest]
    entry.standing -= 1
    if entry.standing <= 0:
        entry.category, entry.column, entry.standing = value.value, value.column, 1
        cell.entry = weakest


@inline
def _hash(value: Struct) -> int:
    return int(np.int64(mix(np.uint64(value.value)) >> np.uint64(1)))
