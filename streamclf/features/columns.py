"""The column that a model keeps each field in. A field gets one when it is first learned."""

from typing import NamedTuple

import numpy as np

from streamclf import limits
from streamclf.features import events
from streamclf.kernels import Table, inline, kernel, layout

COLUMN = layout(key=np.uint64, uses=np.int64)
SLOT = layout(key=np.uint64, column=np.int64)  # column + 1, so that zero is empty
COUNT = layout(live=np.int64, width=np.int64, free=np.int64)

_CAPACITY = limits.FIELDS + limits.RECORD_FIELDS
_SLOTS = 1 << 14
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class Columns(NamedTuple):
    columns: Table  # one with no uses is free
    count: Table  # `width` is past the last column ever used; none before `free` is free
    slots: Table  # a hash table over `columns`


def create() -> Columns:
    return Columns(np.zeros(_CAPACITY, COLUMN), np.zeros(1, COUNT), np.zeros(_SLOTS, SLOT))


@inline
def crowded(table: Columns) -> bool:
    return bool(table.count[0].live > limits.FIELDS)


@inline
def _slot(table: Columns, key: np.uint64) -> Table:
    at = (key * _SPREAD) >> np.uint64(50)
    while table.slots[at].key != key and table.slots[at].column:
        at = (at + np.uint64(1)) % np.uint64(_SLOTS)
    return table.slots[at]  # type: ignore[no-any-return]


@inline
def bind(table: Columns, features: Table, event: Table, learn: bool, values: Table, at: int) -> int:
    """Write an event's numbers and categories to `values[at:]`, by rising column; returns the end.

    Unless `learn`, a field that has no column is left out and `table` does not change.
    """
    count, end = table.count[0], at
    for index in range(event.first, event.last):
        feature = features[index]
        sort = feature.key & events.SORT
        if sort == events.TEXT:
            continue
        slot = _slot(table, feature.key)
        if not slot.column:
            if not learn:
                continue
            while table.columns[count.free].uses:
                count.free += 1
            slot.key, slot.column = feature.key, count.free + 1
            table.columns[count.free].key = feature.key
            count.live, count.width = count.live + 1, max(count.width, count.free + 1)
        column, place = slot.column - 1, end
        if learn:
            table.columns[np.uint64(column)].uses += 1
        while place > at and values[np.uint64(place - 1)].column > column:
            place -= 1
        if place > at and values[np.uint64(place - 1)].column == column:
            continue  # As in {"a.b": 1, "a": {"b": 2}}.
        for later in range(end, place, -1):
            values[later] = values[later - 1]
        value = values[np.uint64(place)]
        value.value, value.column, value.categorical = feature.value, column, sort != events.NUMBER
        end += 1
    return end


@kernel
def _reindex(table: Columns) -> None:
    for column in range(len(table.columns)):
        if table.columns[column].uses:
            slot = _slot(table, table.columns[column].key)
            slot.key, slot.column = table.columns[column].key, column + 1


def thin_out(table: Columns) -> list[int]:
    """If the table is crowded, free the least used columns and age the rest; returns the freed."""
    if table.count[0].live <= limits.FIELDS:
        return []
    uses = table.columns["uses"]
    live = np.flatnonzero(uses)
    freed = live[np.argsort(uses[live], kind="stable")][: len(live) - limits.FIELDS * 3 // 4]
    uses[live] = (uses[live] + 1) // 2
    uses[freed] = 0
    table.count[0].live, table.count[0].free = len(live) - len(freed), 0
    table.slots[:] = 0
    _reindex(table)
    return sorted(freed.tolist())
