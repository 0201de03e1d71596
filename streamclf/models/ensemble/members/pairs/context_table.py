"""A bounded table of class counts by *context*, which is one category, or two that came together.

A context is known only by a hash, and may be in either of two slots. A new one takes the slot with
fewer examples, and wears the other down a little, so that what has gone out of use leaves in time.

A slot is one SIMD register of singles: a count for each *group* of classes, and then two whole
numbers. One is a tag from the hash, or zero if the slot is vacant. The other gives its two columns.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Ints, inline, int64
from streamclf.jit.arrays import aligned
from streamclf.jit.prefetch import prefetch
from streamclf.jit.simd import Lanes, load, store, total
from streamclf.persist.state import State

GROUPS, LANES = 6, 8
"""A class's group is its slot modulo `GROUPS`, so up to that many each have their own."""
_TAG, _COLUMNS = range(GROUPS, LANES)

_SLOT_BITS, _TAG_BITS = 18, 24
_COLUMN_SPAN = 1 << 12  # Two columns fit a single if they are taken modulo this.
NO_SLOT = 1 << _SLOT_BITS
"""One more slot, which stays vacant."""

_SURVIVING = 0.95  # The share of a context's counts that outlives a newcomer beside it.
_MOST_COUNT = 1 << 20  # Counts are halved from here, well before a single would stop growing.
_COUNTS_ONLY = (np.arange(LANES) < GROUPS).astype(np.float32)


class ContextTable(NamedTuple):
    slots: NDArray[np.float32]  # [slot, lane]
    used: Ints  # [1]: how many are not vacant


def new_table(with_room: bool = True) -> ContextTable:
    slots = aligned((NO_SLOT + 1 if with_room else 0, LANES), np.float32)
    return ContextTable(slots, np.zeros(1, np.int64))


def forget_in_table(table: ContextTable, columns: Ints, classes: Ints) -> None:
    slots = table.slots
    if len(columns):
        own = np.divmod(slots[:, _COLUMNS].astype(np.int64), _COLUMN_SPAN)
        slots[np.isin(own, columns % _COLUMN_SPAN).any(axis=0)] = 0
        table.used[0] = np.count_nonzero(slots[:, _TAG])
    slots[:, classes % GROUPS] = 0


def table_state(table: ContextTable) -> State:
    used = np.flatnonzero(table.slots[:, _TAG] > 0).astype(np.int32)
    arrays = {"slots": used, "contexts": table.slots.take(used, axis=0)}
    return State(parameters=_parameters(), arrays=arrays)


def restored_table(state: State) -> ContextTable:
    state.require("table of contexts", 1, **_parameters())
    used = state.array("slots", np.int32)
    if ((used < 0) | (used >= NO_SLOT)).any():
        raise ValueError("the table of contexts has a slot out of range")
    table = new_table(with_room=len(used) > 0)
    table.slots[used] = state.array("contexts", np.float32, (len(used), LANES))
    table.used[0] = len(used)
    return table


def _parameters() -> dict[str, int]:
    return {"slot_bits": _SLOT_BITS, "groups": GROUPS}


@inline
def _first_slot(hashed: np.uint64) -> int:
    return int64(hashed >> np.uint64(64 - _SLOT_BITS)) & ~1


@inline
def _tag(hashed: np.uint64) -> np.float32:
    return np.float32(int64(hashed) & ((1 << _TAG_BITS) - 1) | 1)


@inline
def prefetch_context(table: ContextTable, hashed: np.uint64) -> None:
    prefetch(table.slots, _first_slot(hashed) * LANES)  # Its two slots are one cache line.


@inline
def find_context(table: ContextTable, hashed: np.uint64) -> int:
    """Give a context's slot, or `NO_SLOT`."""
    first, tag = _first_slot(hashed), _tag(hashed)
    slot = first + int64(table.slots[first, _TAG] != tag)
    return NO_SLOT + (slot - NO_SLOT) * int64(table.slots[slot, _TAG] == tag)


@inline
def counts_in(table: ContextTable, slot: int) -> Lanes:
    return load(table.slots, (slot, 0), LANES) * load(_COUNTS_ONLY, (0,), LANES)


@inline
def _scale(table: ContextTable, slot: int, factor: float) -> None:
    for group in range(GROUPS):
        # Reaching zero keeps a count clear of slow, subnormal numbers.
        table.slots[slot, group] = max(table.slots[slot, group] * factor - 1e-30, 0.0)


@inline
def claim_context(table: ContextTable, hashed: np.uint64, first: int, second: int) -> int:
    """Give the slot of a context in these two columns. If it is new, its counts start at zero."""
    slot = find_context(table, hashed)
    if slot == NO_SLOT:
        slot = _first_slot(hashed)
        slot += int64(total(counts_in(table, slot + 1)) < total(counts_in(table, slot)))
        if table.slots[slot, _TAG]:
            _scale(table, slot ^ 1, _SURVIVING)
        else:
            table.used[0] += 1
        store(table.slots, (slot, 0), counts_in(table, NO_SLOT))
        table.slots[slot, _TAG] = _tag(hashed)
        table.slots[slot, _COLUMNS] = first % _COLUMN_SPAN * _COLUMN_SPAN + second % _COLUMN_SPAN
    return slot


@inline
def add_count(table: ContextTable, slot: int, group: int, weight: float) -> None:
    """Count an example, or with a negative `weight` take one back."""
    table.slots[slot, group] = count = max(table.slots[slot, group] + weight, 0.0)
    if count > _MOST_COUNT:
        _scale(table, slot, 0.5)
