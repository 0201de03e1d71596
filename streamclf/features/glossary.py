"""The names behind hashes, in fixed memory.

A key has four slots to choose from and takes the least used, so that endless new names displace
each other and not the names that recur.
"""

from typing import NamedTuple

import numpy as np

from streamclf.jit import Bytes, StructArray, inline, int64, kernel, routine, struct_dtype
from streamclf.jit.arrays import extend

_WAYS = 4
_BUCKETS = 4096
_SPREAD = np.uint64(0x9E3779B97F4A7C15)

TERM = struct_dtype(
    key=np.uint64,
    field=np.uint64,  # of a category
    uses=np.int64,
    rank=np.int64,  # of a field: rises in order of appearance
    length=np.int16,
    role=np.int8,  # of a field
    wordy=np.int8,  # of a field: above zero when its recent strings were mostly texts
)


class Glossary(NamedTuple):
    terms: StructArray
    names: Bytes  # [slot, byte]


def create(name_bytes: int) -> Glossary:
    slots = _BUCKETS * _WAYS
    return Glossary(np.zeros(slots, TERM), np.zeros((slots, name_bytes), np.uint8))


def name_at(glossary: Glossary, slot: int) -> str:
    return glossary.names[slot, : glossary.terms[slot].length].tobytes().decode(errors="ignore")


def lookup(glossary: Glossary, key: int) -> str | None:
    slot = _find(glossary.terms, np.uint64(key))
    return name_at(glossary, slot) if slot >= 0 else None


@inline
def _bucket(key: np.uint64) -> int:
    return int(int64((key * _SPREAD) >> np.uint64(52))) * _WAYS


@inline
def find(terms: StructArray, key: np.uint64) -> int:
    """The slot of a key, or -1."""
    first = _bucket(key)
    for slot in range(first, first + _WAYS):
        if terms[np.uint64(slot)].key == key:
            return slot
    return -1


@kernel
def _find(terms: StructArray, key: np.uint64) -> int:
    return find(terms, key)


@routine
def enter(glossary: Glossary, key: np.uint64, text: Bytes, begin: int, end: int) -> int:
    """Give a new key a slot, and as much of its name as fits."""
    slot = first = _bucket(key)
    for other in range(first + 1, first + _WAYS):
        if glossary.terms[other].uses < glossary.terms[slot].uses:
            slot = other
    term = glossary.terms[slot]
    term.key, term.uses, term.wordy = key, 0, 0
    end = min(end, begin + glossary.names.shape[1])
    term.length = extend(glossary.names[slot], 0, text, begin, end)
    return slot
