"""Open addressing with linear probing, for every hash table that kernels keep.

A table must always have a vacant slot, or a search for an absent key would never end.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import StructArray, inline, int64, struct_dtype
from streamclf.jit.arrays import aligned

INDEX_SLOT = struct_dtype(
    tag=np.uint32,  # the top half of the key's hash, which spares most visits to the entries
    entry=np.uint32,  # the entry's number plus one, so that zero is vacant
)
"""A slot of an *index*: a table that finds, by key, the entries of a separate array."""

_ONE, _HALF = np.uint64(1), np.uint64(32)


def new_index(entries: int) -> StructArray:
    """Make an empty index for so many entries. Its length is a power of two."""
    return aligned((1 << max(entries * 5 // 4, 1).bit_length(),), INDEX_SLOT)


@inline
def probe(keys: NDArray[Any], occupied: NDArray[Any], key: Any, home: np.uint64) -> np.uint64:
    """Find the slot that has `key`, or else the vacant one where it belongs, from `home` on.

    `keys` and `occupied` are usually two fields of one array of structs.
    """
    slot, end = np.uint64(home), np.uint64(len(keys))
    while occupied[slot] and keys[slot] != key:
        slot = slot + _ONE if slot + _ONE < end else np.uint64(0)
    return slot


@inline
def locate(index: Any, entries: StructArray, key: Any, hashed: np.uint64) -> np.uint64:
    """Find the slot of `index` whose entry has the field `key`, or else the vacant one for it."""
    mask, tag = np.uint64(len(index) - 1), np.uint32(hashed >> _HALF)
    slot = probe(index.tag, index.entry, tag, hashed & mask)
    while index[slot].entry and entries[np.uint64(index[slot].entry) - _ONE].key != key:
        slot = probe(index.tag, index.entry, tag, (slot + _ONE) & mask)
    return slot


@inline
def entry_at(index: StructArray, slot: np.uint64) -> int:
    """Give the number of the entry in a slot, or -1 if the slot is vacant."""
    return int64(index[slot].entry) - 1


@inline
def point(index: StructArray, slot: np.uint64, hashed: np.uint64, entry: int) -> None:
    """Make the slot that `locate` found stand for `entry`."""
    index[slot].tag, index[slot].entry = hashed >> _HALF, entry + 1
