"""A reverse hash dictionary gives the name behind a hash, like Vowpal Wabbit's `--invert_hash`.

Its memory is fixed: it is a set-associative cache that evicts the least frequently used name of a
set. Endless new names therefore displace each other, and not the names that recur.
"""

from typing import NamedTuple

import numpy as np

from streamclf.jit import Bytes, StructArray, inline, int64, kernel, routine, struct_dtype
from streamclf.jit.arrays import extend
from streamclf.jit.hashing import GOLDEN_RATIO
from streamclf.persist.state import State, converted

_WAYS = 4
"""A key can be in any of so many slots, which make up its set."""
_SET_BITS = 12
"""The slots of 2**12 sets are four times `limits.FIELDS`, so few sets overflow in real use."""

_SAVED_FIELDS = {
    "key": np.uint64,  # a field's key, or a category's code
    "field": np.uint64,  # of a category: the key of its feature
    "uses": np.int64,  # how many values had this name; zero in a vacant slot
    "position": np.int64,  # of a field: the position of the first record that had it
    "place": np.int32,  # of a field: which cell of that record it was
    "length": np.int16,  # of the name, in bytes
    "text_votes": np.int8,  # of a field: above zero when its recent strings were mostly texts
}
_SAVED_TERM = struct_dtype(**_SAVED_FIELDS)
NAMED_HASH = struct_dtype(
    **_SAVED_FIELDS,
    role=np.int8,  # of a field: what `roles.resolve` gives, which the settings may change
)


class ReverseHashes(NamedTuple):
    """Slot `s` holds `terms[s]`, whose name begins at `names[s, 0]`."""

    terms: StructArray
    names: Bytes


def create(name_bytes: int) -> ReverseHashes:
    """Make an empty dictionary that keeps so many bytes of each name."""
    slots = _WAYS << _SET_BITS
    return ReverseHashes(np.zeros(slots, NAMED_HASH), np.zeros((slots, name_bytes), np.uint8))


def name_at(dictionary: ReverseHashes, slot: int) -> str:
    """Give the name in a slot, less any character that was cut in two."""
    return dictionary.names[slot, : dictionary.terms[slot].length].tobytes().decode(errors="ignore")


def lookup(dictionary: ReverseHashes, key: int) -> str | None:
    """Give the name behind a key, or None if it was never seen or has been evicted."""
    slot = _find(dictionary.terms, np.uint64(key))
    return name_at(dictionary, slot) if slot >= 0 else None


@inline
def _first_slot(key: np.uint64) -> int:
    return int64((key * GOLDEN_RATIO) >> np.uint64(64 - _SET_BITS)) * _WAYS


@inline
def find(terms: StructArray, key: np.uint64) -> int:
    """Give the slot of a key, or -1."""
    first = _first_slot(key)
    for slot in range(first, first + _WAYS):
        if terms[np.uint64(slot)].key == key:
            return slot
    return -1


@kernel
def _find(terms: StructArray, key: np.uint64) -> int:
    return find(terms, key)


@inline
def _victim(terms: StructArray, key: np.uint64) -> int:
    """Give the slot that a new key would take: the first of the least used in its set."""
    slot = first = _first_slot(key)
    for other in range(first + 1, first + _WAYS):
        if terms[other].uses < terms[slot].uses:
            slot = other
    return slot


@routine
def insert(dictionary: ReverseHashes, key: np.uint64, text: Bytes, begin: int, end: int) -> int:
    """Store a new key with as much of the name `text[begin:end]` as fits, and return its slot."""
    slot = _victim(dictionary.terms, key)
    term = dictionary.terms[slot]
    term.key, term.uses, term.text_votes = key, 0, 0
    end = min(end, begin + dictionary.names.shape[1])
    term.length = extend(dictionary.names[slot], 0, text, begin, end)
    return slot


def state(dictionary: ReverseHashes) -> State:
    """Give the terms in use, and their names end to end.

    A set fills from its first slot, so inserting them in this order puts each back where it was.
    """
    used = np.flatnonzero(dictionary.terms["uses"])
    terms, names = dictionary.terms[used], dictionary.names[used]
    names = names[np.arange(names.shape[1]) < terms["length"][:, None]]
    return State(arrays={"terms": converted(terms, _SAVED_TERM, "terms"), "names": names})


def restore(saved: State, name_bytes: int) -> ReverseHashes:
    """Rebuild a dictionary, without its roles. No saved name is cut, even if it is longer.

    If it came from a larger table, a set that overflows keeps its most used terms.
    """
    saved.require("reverse hash dictionary", version=1)
    terms = converted(saved.array("terms", _SAVED_TERM), NAMED_HASH, "terms")
    if (terms["uses"] <= 0).any() or (terms["length"] < 0).any():
        raise ValueError("a name has no uses or a negative length")
    names = saved.array("names", np.uint8, (int(terms["length"].sum()),)).copy()
    dictionary = create(max(name_bytes, int(terms["length"].max(initial=0))))
    _insert_all(dictionary, terms, names)
    return dictionary


@kernel
def _insert_all(dictionary: ReverseHashes, terms: StructArray, names: Bytes) -> None:
    begin = 0
    for term in terms:
        slot = _victim(dictionary.terms, term.key)
        if dictionary.terms[slot].uses < term.uses:
            dictionary.terms[slot] = term
            extend(dictionary.names[slot], 0, names, begin, begin + term.length)
        begin += term.length
