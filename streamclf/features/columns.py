"""The column that a model keeps each field in. A field gets one when it is first learned."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.features import events
from streamclf.features.derived import catalogue
from streamclf.jit import Struct, StructArray, inline, kernel, routine, struct_dtype
from streamclf.jit.bits import trailing_zeros
from streamclf.jit.hash_table import probe
from streamclf.jit.hashing import GOLDEN_RATIO
from streamclf.persist.state import IncompatibleStateError, State

COLUMN = struct_dtype(
    key=np.uint64,  # the key of its features
    uses=np.int64,  # how many examples had it, halved at each thinning; zero if it is free
)
_COLUMN_SLOT = struct_dtype(
    key=np.uint64,
    column=np.int64,  # plus one, so that zero is vacant
)
_SIZES = struct_dtype(
    live=np.int64,  # how many columns are in use
    width=np.int64,  # one past the last column ever used
    free=np.int64,  # no column before this one is free
)
_ARRANGEMENT = struct_dtype(
    features=np.int64,  # how many features the arrangement is for; -1 if it cannot be used again
    values=np.int64,  # how many of them have a column
)
_PLACEMENT = struct_dtype(feature=np.uint16, column=np.uint16, categorical=np.bool_)

_CAPACITY = limits.FIELDS + limits.RECORD_FIELDS  # One more record may overrun the limit.
_SLOT_BITS = _CAPACITY.bit_length()
_HOME_SHIFT = np.uint64(64 - _SLOT_BITS)
_ONE, _SIX, _LOW = np.uint64(1), np.uint64(6), np.uint64(63)


class Columns(NamedTuple):
    columns: StructArray  # [column]
    sizes: StructArray  # [1]
    slots: StructArray  # a hash table over `columns`
    # Most events have the fields of the one before, so the latest arrangement is kept.
    arrangement: StructArray  # [1]
    keys: NDArray[np.uint64]  # [feature]
    order: StructArray  # by rising column, which feature goes there
    # Scratch for sorting features by column.
    feature_of: NDArray[np.uint16]  # [column]
    present: NDArray[np.uint64]  # a bit for each column


def create() -> Columns:
    return Columns(
        columns=np.zeros(_CAPACITY, COLUMN),
        sizes=np.zeros(1, _SIZES),
        slots=np.zeros(1 << _SLOT_BITS, _COLUMN_SLOT),
        arrangement=np.zeros(1, _ARRANGEMENT),
        keys=np.zeros(limits.RECORD_FIELDS, np.uint64),
        order=np.zeros(limits.RECORD_FIELDS, _PLACEMENT),
        feature_of=np.zeros(_CAPACITY, np.uint16),
        present=np.zeros(-(-_CAPACITY // 64), np.uint64),
    )


def state(table: Columns) -> State:
    return State(arrays={"columns": table.columns[: table.sizes[0].width]})


def restore(table: Columns, saved: State) -> None:
    """Fill a new table with the saved columns."""
    saved.require("table of fields", 1)
    columns = saved.array("columns", COLUMN)
    if len(columns) > _CAPACITY:
        raise IncompatibleStateError(
            f"it has {len(columns)} fields, and this release allows {limits.FIELDS}"
        )
    table.columns[: len(columns)] = columns
    table.sizes["width"] = len(columns)
    _reindex(table)


@inline
def crowded(table: Columns) -> bool:
    return bool(table.sizes[0].live > limits.FIELDS)


@inline
def _slot(slots: StructArray, key: np.uint64) -> Struct:
    home = (key * GOLDEN_RATIO) >> _HOME_SHIFT
    return slots[probe(slots["key"], slots["column"], key, home)]


@routine
def _add_new_fields(table: Columns, features: StructArray) -> None:
    """Give columns to new fields by rising key, so that the order of fields never matters."""
    sizes, keys, new = table.sizes[0], table.keys, 0
    for feature in features:
        if catalogue.is_note(feature.key):
            break
        if (
            feature.key & events.TYPE_BITS != events.TEXT
            and not _slot(table.slots, feature.key).column
        ):
            place = new
            while place and keys[place - 1] > feature.key:
                keys[place] = keys[place - 1]
                place -= 1
            keys[place] = feature.key
            new += 1
    for key in keys[:new]:
        slot = _slot(table.slots, key)
        if not slot.column:
            while table.columns[sizes.free].uses:
                sizes.free += 1
            slot.key, slot.column = key, sizes.free + 1
            table.columns[sizes.free].key, table.columns[sizes.free].uses = key, 1
            sizes.live, sizes.width = sizes.live + 1, max(sizes.width, sizes.free + 1)


@routine
def _arrange(table: Columns, features: StructArray, learn: bool) -> None:
    """Fill `table.order` for these features. Unless `learn`, one with no column is left out."""
    arrangement = table.arrangement[0]
    arrangement.features, arrangement.values = len(features), 0
    if learn:
        _add_new_fields(table, features)
    on_trial = False  # What follows a note is used if it has a column, and is given none.
    for index, feature in enumerate(features):
        table.keys[index], on_trial = feature.key, on_trial or catalogue.is_note(feature.key)
        slot = _slot(table.slots, feature.key)
        if slot.column:
            column = np.uint64(slot.column - 1)
            table.feature_of[column] = index
            table.present[column >> _SIX] |= _ONE << (column & _LOW)
        elif feature.key & events.TYPE_BITS != events.TEXT and not on_trial:
            arrangement.features = -1  # It may have a column next time.
    for word in range((table.sizes[0].width + 63) // 64):
        bits, table.present[word] = table.present[word], 0
        while bits:
            column = np.uint64(word) << _SIX | trailing_zeros(bits)
            bits &= bits - _ONE
            place = table.order[arrangement.values]
            place.feature, place.column = table.feature_of[column], column
            place.categorical = catalogue.is_categorical(features[place.feature].key)
            arrangement.values += 1


@routine
def _same_keys(keys: NDArray[np.uint64], features: StructArray) -> bool:
    difference = np.uint64(0)
    for index in range(np.uint64(len(features))):
        difference |= keys[index] ^ features[index].key
    return not difference


@routine
def _write_values(
    order: StructArray,
    features: StructArray,
    columns: StructArray,
    learn: bool,
    values: StructArray,
) -> None:
    for index in range(np.uint64(len(order))):
        column, feature, value = order[index].column, features[order[index].feature], values[index]
        value.value, value.column = feature.value, column
        value.categorical = order[index].categorical
        columns[column].uses += learn


@inline
def bind(table: Columns, features: StructArray, learn: bool, values: StructArray, at: int) -> int:
    """Write an event's numbers and categories to `values[at:]` by rising column; return the end."""
    arrangement = table.arrangement[0]
    if arrangement.features != len(features) or not _same_keys(table.keys, features):
        _arrange(table, features, learn)
    _write_values(table.order[: arrangement.values], features, table.columns, learn, values[at:])
    return at + int(arrangement.values)


def keys(table: Columns) -> set[int]:
    """Give the key of each feature that has a column."""
    used = table.columns[: table.sizes[0].width]
    return set(used["key"][used["uses"] > 0].tolist())


def add(table: Columns, new_keys: Sequence[int]) -> None:
    """Give columns to features ahead of their first example, unless the table is crowded."""
    if table.sizes[0].live + len(new_keys) > limits.FIELDS:
        return
    if new := sorted(set(new_keys) - keys(table)):
        free = np.flatnonzero(table.columns["uses"] == 0)[: len(new)]
        table.columns["key"][free], table.columns["uses"][free] = np.array(new, np.uint64), 1
        table.sizes["width"] = max(table.sizes[0].width, free[-1] + 1)
        _reindex(table)


@kernel
def _index_columns(columns: StructArray, slots: StructArray) -> None:
    for column in range(len(columns)):
        if columns[column].uses:
            slot = _slot(slots, columns[column].key)
            slot.key, slot.column = columns[column].key, column + 1


def _reindex(table: Columns) -> None:
    """Rebuild all that follows from `table.columns`."""
    table.sizes["live"], table.sizes["free"] = np.count_nonzero(table.columns["uses"]), 0
    table.slots[:] = table.arrangement[:] = 0
    _index_columns(table.columns, table.slots)


def thin_out(table: Columns) -> list[int]:
    """If the table is crowded, free the least used columns and age the rest; return the freed."""
    if table.sizes[0].live <= limits.FIELDS:
        return []
    uses = table.columns["uses"]
    live = np.flatnonzero(uses)
    freed = live[np.argsort(uses[live], kind="stable")][: len(live) - limits.FIELDS * 3 // 4]
    uses[live] = (uses[live] + 1) // 2
    uses[freed] = 0
    _reindex(table)
    return sorted(freed.tolist())
