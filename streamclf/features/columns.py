"""The column that a model keeps each field in. A field gets one when it is first learned."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from streamclf import limits
from streamclf.features import events
from streamclf.jit import Struct, StructArray, inline, kernel, routine, struct_dtype
from streamclf.jit.arrays import State

COLUMN = struct_dtype(key=np.uint64, uses=np.int64)
SLOT = struct_dtype(key=np.uint64, column=np.int64)  # column + 1, so that zero is empty
COUNT = struct_dtype(live=np.int64, width=np.int64, free=np.int64)
_SHAPE = struct_dtype(features=np.int64, values=np.int64)
_PLACE = struct_dtype(feature=np.uint16, column=np.uint16)

_CAPACITY = limits.FIELDS + limits.RECORD_FIELDS
_SLOTS = 1 << 14
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_ONE, _SIX, _LOW = np.uint64(1), np.uint64(6), np.uint64(63)


class Columns(NamedTuple):
    columns: StructArray  # one with no uses is free
    sizes: StructArray  # `width` is past the last column ever used; none before `free` is free
    slots: StructArray  # a hash table over `columns`
    # The latest event's keys, and which of its features goes where.
    shape: StructArray
    keys: NDArray[np.uint64]
    order: StructArray
    # Room to sort them in.
    spread: NDArray[np.uint16]  # by column
    present: NDArray[np.uint64]  # a bit for each column


def create() -> Columns:
    return Columns(
        columns=np.zeros(_CAPACITY, COLUMN),
        sizes=np.zeros(1, COUNT),
        slots=np.zeros(_SLOTS, SLOT),
        shape=np.zeros(1, _SHAPE),
        keys=np.zeros(limits.RECORD_FIELDS, np.uint64),
        order=np.zeros(limits.RECORD_FIELDS, _PLACE),
        spread=np.zeros(_CAPACITY, np.uint16),
        present=np.zeros(_CAPACITY // 64, np.uint64),
    )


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
def _enter(table: Columns, features: StructArray) -> None:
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


@routine
def _arrange(table: Columns, features: StructArray, learn: bool) -> None:
    """Fill `table.order` for these features. Unless `learn`, one with no column is left out."""
    shape = table.shape[0]
    shape.features, shape.values = len(features), 0
    if learn:
        _enter(table, features)
    for index, feature in enumerate(features):
        table.keys[index] = feature.key
        slot = _slot(table, feature.key)
        if slot.column:
            column = np.uint64(slot.column - 1)
            table.spread[column] = index
            table.present[column >> _SIX] |= _ONE << (column & _LOW)
        elif feature.key & events.SORT != events.TEXT:
            shape.features = -1  # It may have a column next time.
    for word in range((table.sizes[0].width + 63) // 64):
        bits, table.present[word] = table.present[word], 0
        while bits:
            column = np.uint64(word) << _SIX | trailing_zeros(bits)
            bits &= bits - _ONE
            place = table.order[shape.values]
            place.feature, place.column = table.spread[column], column
            shape.values += 1


@routine
def _same_keys(keys: NDArray[np.uint64], features: StructArray) -> bool:
    difference = np.uint64(0)
    for index in range(np.uint64(len(features))):
        difference |= keys[index] ^ features[index].key
    return not difference


@routine
def _write(
    order: StructArray,
    features: StructArray,
    columns: StructArray,
    learn: bool,
    values: StructArray,
) -> None:
    for index in range(np.uint64(len(order))):
        column, feature, value = order[index].column, features[order[index].feature], values[index]
        value.value, value.column = feature.value, column
        value.categorical = feature.key & events.SORT != events.NUMBER
        columns[column].uses += learn


@inline
def bind(table: Columns, features: StructArray, learn: bool, values: StructArray, at: int) -> int:
    """Write an event's numbers and categories to `values[at:]`, by rising column; returns the end.

    Most events have the fields of the one before, and so need no arranging.
    """
    shape = table.shape[0]
    if shape.features != len(features) or not _same_keys(table.keys, features):
        _arrange(table, features, learn)
    _write(table.order[: shape.values], features, table.columns, learn, values[at:])
    return at + int(shape.values)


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
    table.slots[:] = table.shape[:] = 0
    _reindex(table)
    return sorted(freed.tolist())
