"""A sparse table of how often each key, a category or a token, came with each class.

Only pairs that have occurred take room, so a look-up costs as much as the key has classes. A full
table drops its rarer half, which is where ids and random words are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclf.jit import Floats, Ints, StructArray, inline, kernel, routine, struct_dtype
from streamclf.jit.arrays import grown
from streamclf.jit.hash_table import entry_at, locate, new_index, point
from streamclf.jit.hashing import mix

MAX_ENTRIES = 1 << 20
"""The size of a full table. It is a power of two, like every size that a table can have."""
_MIN_ENTRIES = 1 << 10  # The size of a new table.

COUNT_ENTRY = struct_dtype(
    key=np.uint64,  # a category's code, or a token
    count=np.float64,  # in which one example counts as its class's `weight` did at the time
    next=np.int32,  # the key's previous entry, which is for another class, or -1; not saved
    column=np.int16,  # zero for a token
    label=np.int16,  # the class slot
)


class CountTable(NamedTuple):
    """The counts of one kind of key."""

    entries: StructArray  # oldest first
    by_key: StructArray  # a hash index of each key's newest entry
    used: Ints  # [1]: how many entries are in use
    totals: Floats  # [column, class]: the sum of the counts
    distinct_keys: Ints  # [column]


@inline
def first_entry(table: CountTable, key: np.uint64) -> int:
    """Give the entry from which `next` leads through all of a key's classes, or -1."""
    return entry_at(table.by_key, locate(table.by_key, table.entries, key, mix(key)))


@inline
def has_room(table: CountTable, entries: int) -> bool:
    """Tell whether so many more entries fit."""
    return bool(table.used[0] + entries <= len(table.entries))


@routine
def add_count(table: CountTable, key: np.uint64, column: int, label: int, amount: float) -> float:
    """Change a count, though never to less than zero, and return what it was."""
    hashed = mix(key)
    slot = locate(table.by_key, table.entries, key, hashed)
    at = entry_at(table.by_key, slot)
    while at >= 0 and table.entries[at].label != label:
        at = int(table.entries[at].next)
    if at < 0:
        if amount < 0:
            return 0.0
        at = table.used[0]
        table.used[0] += 1
        new = table.entries[at]
        new.key, new.count, new.column, new.label = key, 0.0, column, label
        _link(table, slot, hashed, at)
    before: float = table.entries[at].count
    amount = max(amount, -before)
    table.entries[at].count += amount
    table.totals[column, label] = max(table.totals[column, label] + amount, 0.0)
    return before


@inline
def _link(table: CountTable, slot: np.uint64, hashed: np.uint64, at: int) -> None:
    """Make entry `at` the first of its key, which `locate` found at `slot`."""
    entry = table.entries[at]
    entry.next = entry_at(table.by_key, slot)
    table.distinct_keys[entry.column] += entry.next < 0
    point(table.by_key, slot, hashed, at)


@kernel
def _link_all(table: CountTable) -> None:
    """Fill `next`, and `by_key` and `distinct_keys`, which start empty."""
    for at in range(table.used[0]):
        key = table.entries[at].key
        _link(table, locate(table.by_key, table.entries, key, mix(key)), mix(key), at)


def in_use(table: CountTable) -> StructArray:
    """Give a view of the entries in use."""
    return table.entries[: table.used[0]]


def build(entries: StructArray, totals: Floats, room: int = 0) -> CountTable:
    """Make a table of `entries`, with room for at least so many more."""
    size = 1 << (max(len(entries) + room, _MIN_ENTRIES) - 1).bit_length()
    table = CountTable(
        entries=grown(entries, (size,)),
        by_key=new_index(size),
        used=np.array([len(entries)], np.int64),
        totals=totals,
        distinct_keys=np.zeros(len(totals), np.int64),
    )
    if len(entries):
        _link_all(table)
    return table


def empty(columns: int, classes: int) -> CountTable:
    """Make a table with no counts."""
    return build(np.zeros(0, COUNT_ENTRY), np.zeros((columns, classes)))


def resized(table: CountTable, columns: int, classes: int) -> CountTable:
    """Give the table with room for so many columns and classes."""
    return table._replace(
        totals=grown(table.totals, (columns, classes)),
        distinct_keys=grown(table.distinct_keys, (columns,)),
    )


def with_room(table: CountTable, entries: int, weights: Floats) -> CountTable:
    """Give a table that can take so many more. One example of class `c` counts `weights[c]`."""
    kept = in_use(table)
    if len(kept) + entries <= len(table.entries):
        return table
    if len(kept) + entries <= MAX_ENTRIES:
        return build(kept, table.totals, entries)
    kept = _commoner_half(kept, weights)
    totals = np.zeros_like(table.totals)
    np.add.at(totals, (kept["column"], kept["label"]), kept["count"])
    return build(kept, totals, MAX_ENTRIES - len(kept))


def _commoner_half(entries: StructArray, weights: Floats) -> StructArray:
    """Pick the entries of the commonest keys and, among equals, of the keys that came last."""
    _, first, key = np.unique(entries["key"], return_index=True, return_inverse=True)
    frequency = np.bincount(key, entries["count"] / weights[entries["label"]])
    order = np.lexsort((first[key], frequency[key]))
    return entries[np.sort(order[-(MAX_ENTRIES // 2) :])]


def without(table: CountTable, columns: Sequence[int], classes: Sequence[int]) -> CountTable:
    """Give the table with these columns and classes emptied."""
    entries = in_use(table)
    table.totals[list(columns)] = 0
    table.totals[:, list(classes)] = 0
    gone = np.isin(entries["column"], columns) | np.isin(entries["label"], classes)
    return build(entries[~gone], table.totals) if gone.any() else table
