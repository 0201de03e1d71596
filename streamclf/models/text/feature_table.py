"""What is known of each word and pair of words, in bounded memory for any number of classes.

A feature has one entry in an open-addressed table, and a run of cells: one for each class that it
has been seen in. No answer depends on where either lies, so the tables can be rebuilt at will.
A run has room for a power of two, and at least two; the spare cells are zero.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Ints, Struct, StructArray, inline, int64, kernel, struct_dtype
from streamclf.jit.arrays import aligned
from streamclf.jit.hash_table import probe
from streamclf.jit.prefetch import prefetch
from streamclf.persist.state import converted

HEADER, PAIR = 1, 2
"""The low bits of a feature's key, which together are its kind."""

_FEATURE_FIELDS = {
    "key": np.uint32,
    "seen": np.float32,  # in how many examples
    "last": np.uint32,  # the number of the latest one
    "squared_gradients": np.float32,  # AdaGrad's accumulator
    "length": np.uint32,  # how many cells it has; zero in a vacant slot
}
SAVED_FEATURE = struct_dtype(**_FEATURE_FIELDS)
FEATURE_ENTRY = struct_dtype(**_FEATURE_FIELDS, first=np.uint32)  # `first` is its first cell
FEATURE_CELL = struct_dtype(
    label=np.uint32,
    count=np.float32,  # examples
    hard=np.float32,  # examples, each weighted by how wrong these counts were about it
    weight=np.float32,  # of the linear member
)
TABLE_FILL = struct_dtype(
    entries=np.int64,  # in use
    cells=np.int64,  # in use
    end=np.int64,  # where the next run of cells goes
)

MOST_ENTRIES, MOST_CELLS = 640_000, 1_000_000
"""Past either, the less useful half of the features is dropped."""

# A feature that was just seen is worth five times its count, and the bonus halves at this age.
_RECENCY_BONUS, _RECENCY_SPAN = 4, 256


class FeatureTable(NamedTuple):
    entries: StructArray  # of FEATURE_ENTRY
    cells: StructArray  # of FEATURE_CELL
    fill: StructArray  # [1] of TABLE_FILL
    vocabulary: Ints  # [kind]: the entries that are known


def rebuilt(
    entries: StructArray, cells: StructArray, kept: NDArray[np.bool_], spare: int = 0
) -> FeatureTable:
    """Build a table of the entries, with their cells of the `kept` classes and room to grow."""
    used, filled = int(np.count_nonzero(entries["length"])), int(entries["length"].sum())
    slots = min(4 * used, 3 * max(MOST_ENTRIES, used) // 2)
    slots += min(2 * spare, MOST_ENTRIES // 4) + 1024
    table = FeatureTable(
        np.zeros(slots, FEATURE_ENTRY),
        aligned((4 * slots // 3 + 4 * (filled - used) + spare,), FEATURE_CELL),
        np.zeros(1, TABLE_FILL),
        np.zeros(4, np.int64),
    )
    if used:
        _refill(entries, cells, kept, table)
    return table


@kernel
def is_overfull(table: FeatureTable) -> bool:
    return bool(table.fill[0].entries > MOST_ENTRIES or table.fill[0].cells > MOST_CELLS)


def _in_use(table: FeatureTable) -> StructArray:
    return np.compress(table.entries["length"] > 0, table.entries)


def most_useful(table: FeatureTable, now: int) -> StructArray:
    """Give at most half of the entries: those seen most often, with a bonus for the recent."""
    entries = _in_use(table)
    age = (np.uint32(now % 2**32) - entries["last"]).astype(np.float64)
    worth = entries["seen"] * (1 + _RECENCY_BONUS * _RECENCY_SPAN / (age + _RECENCY_SPAN))
    middle = len(worth) // 2
    return np.compress(worth > np.partition(worth, middle)[middle], entries)


def packed(table: FeatureTable) -> tuple[StructArray, StructArray]:
    """Give the features by rising key, as `SAVED_FEATURE`s, and their cells with no gaps."""
    entries = _in_use(table)
    entries = entries.take(np.argsort(entries["key"], kind="stable"))
    lengths = entries["length"].astype(np.int64)
    moves = entries["first"] - (lengths.cumsum() - lengths)
    cells = table.cells.take(np.repeat(moves, lengths) + np.arange(lengths.sum()))
    return converted(entries, SAVED_FEATURE, "features"), cells


def unpacked(features: StructArray, cells: StructArray, classes: int) -> FeatureTable:
    """Reverse `packed`. Raises ValueError if a kernel could be led out of bounds."""
    lengths = features["length"].astype(np.int64)
    if len(cells) != lengths.sum() or (lengths > classes).any():
        raise ValueError("the text features do not match their cells")
    if (cells["label"] >= classes).any():
        raise ValueError("the text features have a class out of range")
    entries = converted(features, FEATURE_ENTRY, "features")
    entries["first"] = lengths.cumsum() - lengths
    return rebuilt(entries, np.ascontiguousarray(cells), np.ones(classes, np.bool_))


@inline
def has_room(table: FeatureTable, entries: int, cells: int) -> bool:
    """Say whether so many more fit, with a third of the slots left vacant."""
    fill = table.fill[0]
    few = 3 * (fill.entries + entries) <= 2 * len(table.entries)
    return bool(few and fill.end + cells <= len(table.cells))


@inline
def home(entries: StructArray, key: int) -> np.uint64:
    return np.uint64(key) * np.uint64(len(entries)) >> np.uint64(32)


@inline
def prefetch_entry(entries: StructArray, key: int) -> None:
    """An entry may straddle two cache lines, and a search often goes on to the next."""
    prefetch(entries, home(entries, key))
    prefetch(entries, home(entries, key) + np.uint64(2))


@inline
def find(entries: StructArray, key: int) -> np.uint64:
    """Find the feature's slot, or the vacant one that it would take."""
    return probe(entries["key"], entries["length"], key, home(entries, key))


@inline
def cell_for(table: FeatureTable, entry: Struct, label: int) -> Struct:
    """Give the entry's cell for a class, added if need be. A full run moves to twice the room."""
    cells, fill, size = table.cells, table.fill[0], int64(entry.length)
    for pair in range(0, size, 2):
        at = np.uint64(entry.first + pair)
        at += np.uint64(cells[at].label != label)
        if (cells[at].label == label) & (at < entry.first + entry.length):
            return cells[at]
    if size & (size - 1) == 0 and size != 1:
        for offset in range(size):
            cells[fill.end + offset] = cells[entry.first + offset]
        entry.first = fill.end
        fill.end += max(2 * size, 2)
    fill.entries += size == 0
    fill.cells += 1
    entry.length += 1
    cell = cells[np.uint64(entry.first + size)]
    cell.label = label
    return cell


@kernel
def _refill(
    entries: StructArray, cells: StructArray, kept: NDArray[np.bool_], target: FeatureTable
) -> None:
    """Put the entries, with their cells of the `kept` classes, into the empty `target`."""
    fill = target.fill[0]
    for saved in entries:
        size, lost = 0, 0.0
        for at in range(saved.first, saved.first + saved.length):
            if kept[cells[at].label]:
                target.cells[fill.end + size] = cells[at]
                size += 1
            else:
                lost += cells[at].count
        if size == 0:
            continue
        entry = target.entries[find(target.entries, saved.key)]
        entry.key, entry.last, entry.squared_gradients = (
            saved.key,
            saved.last,
            saved.squared_gradients,
        )
        entry.seen, entry.first, entry.length = max(saved.seen - lost, 0.0), fill.end, size
        room = 2
        while room < size:
            room *= 2
        fill.entries += 1
        fill.cells += size
        fill.end += room
        target.vocabulary[saved.key & (HEADER | PAIR)] += entry.seen > 0
