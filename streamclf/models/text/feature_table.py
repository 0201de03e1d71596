"""What is known of each word and pair of words, in bounded memory for any number of classes.

A feature has an *entry*, and right behind it a run of *cells*: one for each class that it has been
seen in. A run has room for a power of two, and at least two; the spare cells are zero. Features lie
in order of arrival, which keeps those of one text together in the processor's cache, and a hash
index finds them. No answer depends on where anything lies, so the table can be rebuilt at will.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.jit import Ints, StructArray, inline, int64, kernel, routine, struct_dtype
from streamclf.jit.arrays import aligned, opaque, spans
from streamclf.jit.bits import trailing_zeros
from streamclf.jit.prefetch import prefetch
from streamclf.jit.simd import bits, load
from streamclf.persist.state import converted

HEADER, PAIR = 1, 2
"""The low bits of a feature's key, which together are its kind."""

PAIRS = 800
"""Only so many pairs of a text count: more make a long text overconfident, and slow."""
MOST_FEATURES = limits.TOKENS + PAIRS
"""One text has no more."""
MOST_ENTRIES, MOST_CELLS = 640_000, 1_000_000
"""Past either, the less useful half of the features is dropped."""

_ENTRY_FIELDS = {
    "key": np.uint32,
    "seen": np.float32,  # in how many examples
    "last": np.uint32,  # the number of the latest one
    "squared_gradients": np.float32,  # AdaGrad's accumulator
}
_CELL_FIELDS = {
    "count": np.float32,  # examples
    "hard": np.float32,  # examples, each weighted by how wrong these counts were about it
    "weight": np.float32,  # of the linear member
}
SAVED_FEATURE = struct_dtype(**_ENTRY_FIELDS, length=np.uint32)  # `length` counts its cells
SAVED_CELL = struct_dtype(label=np.uint32, **_CELL_FIELDS)
FEATURE_ENTRY = struct_dtype(**_ENTRY_FIELDS)
FEATURE_CELL = struct_dtype(label=np.uint16, length=np.uint16, **_CELL_FIELDS)
"""It has the size of an entry. Only the first cell of a run has the `length`."""
TABLE_FILL = struct_dtype(
    entries=np.int64,  # in use
    cells=np.int64,  # in use
    end=np.int64,  # where the next entry goes
)

_BLANK = 3  # The first entry and its two cells stay zero, and stand for any unknown feature.
_PLACES_A_CELL = 5  # A feature takes fewer, with the runs that it has outgrown.
_BUCKET = 8  # So many keys, and then the places of their entries, fill a cache line.
_LOAD = _BUCKET // 2  # With more features to a bucket, the index grows.
_SPARE_BUCKETS = MOST_FEATURES // (_BUCKET - _LOAD) + 1  # Even then any text fits in.
_AHEAD = 16  # A rebuild asks for buckets so many features early.

# A feature that was just seen is worth five times its count, and the bonus halves at this age.
_RECENCY_BONUS, _RECENCY_SPAN = 4, 256


class FeatureTable(NamedTuple):
    slots: NDArray[np.uint32]  # the index: buckets end to end, with zero for a vacant place
    entries: StructArray  # of FEATURE_ENTRY
    cells: StructArray  # the same memory, as FEATURE_CELL
    floats: NDArray[np.float32]  # and as [place, field], from which a cell is loaded as lanes
    fill: StructArray  # [1] of TABLE_FILL
    vocabulary: Ints  # [kind]: the entries that are known


def _places(table: FeatureTable) -> Ints:
    """List the entries, in the order in which they lie."""
    places = np.sort(table.slots.reshape(-1, 2, _BUCKET)[:, 1], axis=None)
    return places[len(places) - table.fill[0].entries :].astype(np.int64)


def _filled(
    memory: StructArray, source: StructArray, places: Ints, kept: NDArray[np.bool_]
) -> FeatureTable:
    """Build a table in `memory`, from the features that lie at `places` in `source`."""
    buckets = max(min(2 * len(places), MOST_ENTRIES), len(places)) // _LOAD + _SPARE_BUCKETS
    table = FeatureTable(
        aligned((2 * _BUCKET * buckets,), np.uint32),
        memory,
        memory.view(FEATURE_CELL),
        memory.view(np.float32).reshape(-1, 4),
        np.array([(0, 0, _BLANK)], TABLE_FILL),
        np.zeros(4, np.int64),
    )
    _refill(source, source.view(FEATURE_CELL), places, kept, table)
    return table


def rebuilt(table: FeatureTable, kept: NDArray[np.bool_]) -> FeatureTable:
    """Keep some classes. The new table takes the old one's memory."""
    return _filled(table.entries, table.entries, _places(table), kept)


def roomier(table: FeatureTable, kept: NDArray[np.bool_], now: int) -> FeatureTable:
    """Rebuild with a larger index or, past the limits, with at most half of the features.

    They are those seen most often, with a bonus for the recent.
    """
    if table.fill[0].entries <= MOST_ENTRIES and table.fill[0].cells <= MOST_CELLS:
        return rebuilt(table, kept)
    places = _places(table)
    entries = table.entries.take(places)
    age = (np.uint32(now % 2**32) - entries["last"]).astype(np.float64)
    worth = entries["seen"] * (1 + _RECENCY_BONUS * _RECENCY_SPAN / (age + _RECENCY_SPAN))
    middle = len(worth) // 2
    useful = np.compress(worth > np.partition(worth, middle)[middle], places)
    return _filled(table.entries, table.entries, useful, kept)


def packed(table: FeatureTable) -> tuple[StructArray, StructArray]:
    """Give the features by rising key, as `SAVED_FEATURE`s, and their `SAVED_CELL`s."""
    keys, indexed = table.slots.reshape(-1, 2, _BUCKET).swapaxes(0, 1)
    both = np.sort((keys.astype(np.uint64) << np.uint64(32) | indexed)[indexed > 0])
    places = both.astype(np.uint32).astype(np.int64)
    features = converted(table.entries.take(places), SAVED_FEATURE, "features")
    features["length"] = table.cells["length"].take(places + 1)
    cells = table.cells.take(spans(places + 1, places + 1 + features["length"])[1])
    return features, converted(cells, SAVED_CELL, "cells")


def unpacked(features: StructArray, cells: StructArray, classes: int) -> FeatureTable:
    """Reverse `packed`. Raises ValueError if a kernel could be led out of bounds."""
    lengths = features["length"].astype(np.int64)
    if len(cells) != lengths.sum() or (lengths > classes).any() or not lengths.all():
        raise ValueError("the text features do not match their cells")
    if (cells["label"] >= classes).any():
        raise ValueError("the text features have a class out of range")
    runs = converted(cells, FEATURE_CELL, "cells")
    firsts = lengths.cumsum() - lengths
    runs["length"][firsts] = lengths
    entries = converted(features, FEATURE_ENTRY, "features")
    source = np.insert(opaque(runs), firsts, opaque(entries)).view(FEATURE_ENTRY)
    # Pages that are never used cost nothing.
    room = _PLACES_A_CELL * (max(len(cells), MOST_CELLS) + MOST_FEATURES)
    places, kept = firsts + np.arange(len(firsts)), np.ones(classes, np.bool_)
    return _filled(aligned((room,), FEATURE_ENTRY), source, places, kept)


@inline
def _buckets(table: FeatureTable) -> int:
    return len(table.slots) // (2 * _BUCKET)


@kernel
def lacks_room(table: FeatureTable) -> bool:
    """Say whether the table must be made `roomier` before it learns more."""
    most = min(_LOAD * _buckets(table), MOST_ENTRIES)
    return bool(table.fill[0].entries > most or table.fill[0].cells > MOST_CELLS)


@inline
def _home(table: FeatureTable, key: int) -> np.uint64:
    """Give the start of the bucket in which the search for a key begins."""
    return (np.uint64(key) * np.uint64(_buckets(table)) >> np.uint64(32)) * np.uint64(2 * _BUCKET)


@inline
def prefetch_bucket(table: FeatureTable, key: int) -> None:
    prefetch(table.slots, _home(table, key))


@inline
def _slot(table: FeatureTable, key: int) -> np.uint64:
    """Find where the index has a key's place, or else the vacant slot for that.

    A bucket's keys are compared all at once, which leaves no branch for the processor to misjudge.
    """
    slots, keys = table.slots, _home(table, key)
    while True:
        places = keys + np.uint64(_BUCKET)
        found = bits(load(slots, (keys,), _BUCKET) == key)
        found |= bits(load(slots, (places,), _BUCKET) == 0)
        if found:
            return places + np.uint64(trailing_zeros(found))
        keys = places + np.uint64(_BUCKET)
        keys = keys if keys < len(slots) else np.uint64(0)


@inline
def find(table: FeatureTable, key: int) -> np.uint32:
    """Give the place of a feature's entry, or zero."""
    return np.uint32(table.slots[_slot(table, key)])


@inline
def prefetch_entry(table: FeatureTable, place: int) -> None:
    """An entry and its first cells may straddle two cache lines."""
    prefetch(table.entries, place)
    prefetch(table.entries, place + 2)


@inline
def length_at(table: FeatureTable, place: int) -> int:
    """Give the number of a feature's cells."""
    return int64(table.cells[np.uint64(place + 1)].length)


@inline
def run_of(table: FeatureTable, place: int) -> slice:
    """Give the places of a feature's cells."""
    return slice(place + 1, place + 1 + length_at(table, place))


@inline
def _room_for(length: int) -> int:
    room = 2
    while room < length:
        room *= 2
    return room


@inline
def _claim(table: FeatureTable, key: int, length: int) -> int:
    """Give a key the next place, with room for `length` cells. Clear the spare ones."""
    slot, place, room = _slot(table, key), table.fill[0].end, _room_for(length)
    for at in range(length + 1, room + 1):
        table.cells[np.uint64(place + at)] = table.cells[0]
    table.slots[slot - np.uint64(_BUCKET)], table.slots[slot] = key, place
    table.fill[0].end += 1 + room
    return int64(place)


@routine
def add_cell(table: FeatureTable, key: int, place: int, label: int) -> int:
    """Give a feature a cell, and return its place: a new one if it had none, or its run is full."""
    length = length_at(table, place)
    if length & (length - 1) == 0 and length != 1:
        before, place = place, _claim(table, key, length + 1)
        for at in range(length + 1):
            table.cells[np.uint64(place + at)] = table.cells[np.uint64(before + at)]
        table.entries[before].seen = 0.0  # So that `fade` counts the feature once.
    table.entries[place].key = key
    cell = table.cells[place + 1 + length]
    cell.label, cell.count, cell.hard, cell.weight = label, 0.0, 0.0, 0.0
    table.cells[place + 1].length = length + 1
    table.fill[0].entries += length == 0
    table.fill[0].cells += 1
    return place


@inline
def cell_at(table: FeatureTable, place: int, label: int) -> np.uint64:
    """Give the place of a feature's cell for a class, or zero.

    Cells are taken two at a time, so that with two classes the processor can foresee every branch.
    """
    cells, at = table.cells, np.uint64(place + 1)
    end = at + np.uint64(length_at(table, place))
    while True:
        at += np.uint64(cells[at].label != label)
        if (cells[at].label == label) & (at < end):
            return at
        at += np.uint64(1)
        if at >= end:
            return np.uint64(0)


@kernel
def fade(table: FeatureTable, share: np.float32) -> None:
    """Leave a share of every count. Runs that were outgrown fade too, which does no harm."""
    place = _BLANK
    while place < table.fill[0].end:
        entry, cells = table.entries[place], table.cells[run_of(table, place)]
        was_known, entry.seen = entry.seen > 0, entry.seen * share
        table.vocabulary[entry.key & (HEADER | PAIR)] -= was_known and not entry.seen
        for cell in cells:
            cell.count, cell.hard = cell.count * share, cell.hard * share
        place += 1 + _room_for(len(cells))


@kernel
def _refill(
    entries: StructArray,
    cells: StructArray,
    places: Ints,
    kept: NDArray[np.bool_],
    target: FeatureTable,
) -> None:
    """Put some features into the empty `target`, with the cells of the `kept` classes.

    It may have the same memory, if the `places` rise.
    """
    fill = target.fill[0]
    for index in range(len(places)):
        prefetch_bucket(target, int64(entries[places[min(index + _AHEAD, len(places) - 1)]].key))
        place, length, lost = places[index], 0, 0.0
        last = place + cells[place + 1].length
        target.entries[fill.end] = entries[place]
        for at in range(place + 1, last + 1):
            if kept[cells[at].label]:
                length += 1
                target.cells[fill.end + length] = cells[at]
            else:
                lost += cells[at].count
        if length:
            entry, target.cells[fill.end + 1].length = target.entries[fill.end], length
            entry.seen = max(entry.seen - lost, 0.0)
            _claim(target, int64(entry.key), length)
            fill.entries, fill.cells = fill.entries + 1, fill.cells + length
            target.vocabulary[entry.key & (HEADER | PAIR)] += entry.seen > 0
