"""The column that a model keeps each field in. A field gets one when it is first learned."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from streamclf import limits
from streamclf.arrays import State
from streamclf.features import events
from streamclf.kernels import Floats, Struct, Table, inline, kernel, layout, routine

COLUMN = layout(key=np.uint64, uses=np.int64)
SLOT = layout(key=np.uint64, column=np.int64)  # column + 1, so that zero is empty
COUNT = layout(live=np.int64, width=np.int64, free=np.int64)

_CAPACITY = limits.FIELDS + limits.RECORD_FIELDS
_SLOTS = 1 << 14
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_ONE, _SIX, _LOW = np.uint64(1), np.uint64(6), np.uint64(63)


class Columns(NamedTuple):
    columns: Table  # one with no uses is free
    sizes: Table  # `width` is past the last column ever used; none before `free` is free
    slots: Table  # a hash table over `columns`
    # Room for `bind` to work in.
    spread: Floats  # by column
    present: NDArray[np.uint64]  # a bit for each column
    keys: NDArray[np.uint64]


def create() -> Columns:
    tables = np.zeros(_CAPACITY, COLUMN), np.zeros(1, COUNT), np.zeros(_SLOTS, SLOT)
    present, keys = np.zeros(_CAPACITY // 64, np.uint64), np.zeros(limits.RECORD_FIELDS, np.uint64)
    return Columns(*tables, np.zeros(_CAPACITY), present, keys)


def lasting(table: Columns) -> State:
    """The arrays that a snapshot holds."""
    return {f"columns.{name}": getattr(table, name) for name in ("columns", "sizes", "slots")}


@inline
def crowded(table: Columns) -> bool:
    return bool(table.sizes[0].live > limits.FIELDS)


@inline
def _slot(table: Columns, key: np.uint64) -> Struct:
    at = (key * _SPREAD) >> np.uint64(50)
    while table.slots[at].key != key and table.slots[at].column:
        at = (at + np.uint64(1)) % np.uint64(_SLOTS)
    return table.slots[at]


@routine
def _enter(table: Columns, features: Table) -> None:
    """Give columns to new fields by rising key, so that the order of fields never matters."""
    count, keys, new = table.sizes[0], table.keys, 0
    for feature in features:
        if feature.key & events.SORT != events.TEXT and not _slot(table, feature.key).column:
            place = new
            while place and keys[place - 1] > feature.key:
                keys[place] = keys[place - 1]
                place -= 1
            keys[place] = feature.key
            new += 1
    for key in keys[:new]:
        slot = _slot(table, key)
        if not slot.column:
            while table.columns[count.free].uses:
                count.free += 1
            slot.key, slot.column = key, count.free + 1
            table.columns[count.free].key, table.columns[count.free].uses = key, 1
            count.live, count.width = count.live + 1, max(count.width, count.free + 1)


@inline
def bind(
    table: Columns, features: Table, event: Struct, learn: bool, values: Table, at: int
) -> int:
    """Write an event's numbers and categories to `values[at:]`, by rising column; returns the end.

    Unless `learn`, a field that has no column is left out and none is entered.
    """
    for index in range(event.first, event.last):
        feature = features[index]
        slot = _slot(table, feature.key)
        if not slot.column:
            if not learn or feature.key & events.SORT == events.TEXT:
                continue
            _enter(table, features[event.first : event.last])
            slot = _slot(table, feature.key)
        column = np.uint64(slot.column - 1)
        table.spread[column] = feature.value
        table.present[column >> _SIX] |= _ONE << (column & _LOW)
    for word in range((table.sizes[0].width + 63) // 64):
        bits, table.present[word] = table.present[word], 0
        while bits:
            column = np.uint64(word) << _SIX | trailing_zeros(bits)
            bits &= bits - _ONE
            value, known = values[np.uint64(at)], table.columns[column]
            value.value, value.column = table.spread[column], column
            value.categorical = known.key & events.SORT != events.NUMBER
            known.uses += learn
            at += 1
    return at


@kernel
def _reindex(table: Columns) -> None:
    for column in range(len(table.columns)):
        if table.columns[column].uses:
            slot = _slot(table, table.columns[column].key)
            slot.key, slot.column = table.columns[column].key, column + 1


def thin_out(table: Columns) -> list[int]:
    """If the table is crowded, free the least used columns and age the rest; returns the freed."""
    if table.sizes[0].live <= limits.FIELDS:
        return []
    uses = table.columns["uses"]
    live = np.flatnonzero(uses)
    freed = live[np.argsort(uses[live], kind="stable")][: len(live) - limits.FIELDS * 3 // 4]
    uses[live] = (uses[live] + 1) // 2
    uses[freed] = 0
    table.sizes[0].live, table.sizes[0].free = len(live) - len(freed), 0
    table.slots[:] = 0
    _reindex(table)
    return sorted(freed.tolist())
