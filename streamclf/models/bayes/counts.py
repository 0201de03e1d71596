"""How often each key, a category or a token, came with each class.

Only pairs that have occurred take room, so a look-up costs as much as the key has classes. At the
ceiling the rarer half of the table is dropped, which is where ids and random words are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints, StructArray, inline, kernel, routine, struct_dtype
from streamclf.jit.arrays import State, adopt, grown, named
from streamclf.jit.hashing import mix

CEILING = 1 << 20
ENTRY = struct_dtype(
    key=np.uint64, count=np.float64, next=np.int32, column=np.int16, label=np.int16
)


class Counts(NamedTuple):
    entries: StructArray  # oldest first; `next` is the key's entry for another class, or -1
    heads: NDArray[np.int32]  # an open hash table of each key's newest entry
    used: Ints  # [1]
    totals: Floats  # [column, class]
    keys: Ints  # [column]: how many different ones


@inline
def _slot(counts: Counts, key: np.uint64) -> int:
    heads = counts.heads
    mask = len(heads) - 1
    slot = np.int64(mix(key)) & mask
    while heads[slot] >= 0 and counts.entries[heads[slot]].key != key:
        slot = (slot + 1) & mask
    return int(slot)


@inline
def find(counts: Counts, key: np.uint64) -> int:
    """The first of a key's entries, or -1."""
    return int(counts.heads[_slot(counts, key)])


@inline
def has_room(counts: Counts, entries: int) -> bool:
    return bool(counts.used[0] + entries <= len(counts.entries))


@routine
def add(counts: Counts, key: np.uint64, column: int, label: int, amount: float) -> float:
    """Change a count, though never to less than zero, and return what it was."""
    slot = _slot(counts, key)
    at = np.int64(counts.heads[slot])
    while at >= 0 and counts.entries[at].label != label:
        at = np.int64(counts.entries[at].next)
    if at < 0:
        if amount < 0:
            return 0.0
        at = counts.used[0]
        counts.used[0] += 1
        counts.keys[column] += counts.heads[slot] < 0
        new = counts.entries[at]
        new.key, new.count, new.column, new.label = key, 0.0, column, label
        new.next = counts.heads[slot]
        counts.heads[slot] = at
    before: float = counts.entries[at].count
    amount = max(amount, -before)
    counts.entries[at].count += amount
    counts.totals[column, label] = max(counts.totals[column, label] + amount, 0.0)
    return before


@kernel
def _link(counts: Counts) -> None:
    """Fill `next`, and `heads` and `keys`, which start empty."""
    for at in range(counts.used[0]):
        entry = counts.entries[at]
        slot = _slot(counts, entry.key)
        entry.next = counts.heads[slot]
        counts.keys[entry.column] += entry.next < 0
        counts.heads[slot] = at


def filled(counts: Counts) -> StructArray:
    """The entries in use."""
    return counts.entries[: counts.used[0]]


def build(entries: StructArray, totals: Floats, room: int = 0) -> Counts:
    """A table of `entries`, with room for at least so many more."""
    size = 1 << max(len(entries) + room - 1, 1023).bit_length()
    counts = Counts(
        entries=grown(entries, (size,)),
        heads=np.full(2 * size, -1, np.int32),
        used=np.array([len(entries)], np.int64),
        totals=totals,
        keys=np.zeros(len(totals), np.int64),
    )
    if len(entries):
        _link(counts)
    return counts


def empty(columns: int, classes: int) -> Counts:
    return build(np.zeros(0, ENTRY), np.zeros((columns, classes)))


def resized(counts: Counts, columns: int, classes: int) -> Counts:
    totals = grown(counts.totals, (columns, classes))
    return counts._replace(totals=totals, keys=grown(counts.keys, (columns,)))


def with_room(counts: Counts, entries: int, weights: Floats) -> Counts:
    """A table that can take so many more. One example of class `c` counts `weights[c]`."""
    if counts.used[0] + entries <= len(counts.entries):
        return counts
    kept = filled(counts)
    if len(kept) + entries <= CEILING:
        return build(kept, counts.totals, entries)
    kept = _commoner_half(kept, weights)
    totals = np.zeros_like(counts.totals)
    np.add.at(totals, (kept["column"], kept["label"]), kept["count"])
    return build(kept, totals, CEILING - len(kept))


def _commoner_half(entries: StructArray, weights: Floats) -> StructArray:
    """The entries of the commonest keys and, among equals, of the keys that came last."""
    _, first, key = np.unique(entries["key"], return_index=True, return_inverse=True)
    frequency = np.bincount(key, entries["count"] / weights[entries["label"]])
    order = np.lexsort((first[key], frequency[key]))
    return entries[np.sort(order[-(CEILING // 2) :])]


def without(counts: Counts, columns: Sequence[int], classes: Sequence[int]) -> Counts:
    entries = filled(counts)
    counts.totals[list(columns)] = 0
    counts.totals[:, list(classes)] = 0
    gone = np.isin(entries["column"], columns) | np.isin(entries["label"], classes)
    return build(entries[~gone], counts.totals) if gone.any() else counts


class _Saved(NamedTuple):
    entries: StructArray
    totals: Floats


def saved(prefix: str, counts: Counts) -> State:
    return named(prefix, _Saved(filled(counts), counts.totals))


def restored(prefix: str, like: Counts, state: State) -> Counts:
    size = min(state[f"{prefix}.entries"].size, CEILING)
    entries, totals = adopt(prefix, _Saved(np.zeros(size, ENTRY), like.totals), state)
    for field, limit in zip(("column", "label"), totals.shape, strict=True):
        if not ((entries[field] >= 0) & (entries[field] < limit)).all():
            raise ValueError(f"{prefix} has a {field} out of range")
    if not (entries["count"] >= 0).all():
        raise ValueError(f"{prefix} has a count out of range")
    return build(entries, totals)
