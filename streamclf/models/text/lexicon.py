"""What is known of each feature, in bounded memory for any number of classes.

A feature has one entry in an open-addressed table, and a run of cells: one for each class that it
has been seen in. No answer depends on where either lies, so the tables can be rebuilt at will.
A run has room for a power of two, and at least two; the spare cells are zero.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Ints, Struct, StructArray, inline, int64, kernel, struct_dtype

HEADER, PAIR = 1, 2
"""The low bits of a feature's key, which together are its kind."""

ENTRY = struct_dtype(
    key=np.uint32,
    seen=np.float32,  # in how many examples
    last=np.uint32,  # the number of the latest one
    energy=np.float32,  # the fading sum of its squared gradients
    first=np.uint32,  # it has cells[first:first + size]
    size=np.uint32,  # zero in a free slot
)
CELL = struct_dtype(
    label=np.uint32,
    count=np.float32,  # examples
    hard=np.float32,  # examples, each weighted by how wrong these counts were about it
    weight=np.float32,  # of the linear member
)
FILL = struct_dtype(entries=np.int64, cells=np.int64, end=np.int64)
"""How many entries and cells are in use, and where the next run of cells goes."""

MOST_ENTRIES = 640_000
MOST_CELLS = 1_000_000


class Lexicon(NamedTuple):
    entries: StructArray
    cells: StructArray
    fill: StructArray  # [1]
    vocabulary: Ints  # [kind]: the entries that are known


def rebuilt(
    entries: StructArray, cells: StructArray, kept: NDArray[np.bool_], spare: int = 0
) -> Lexicon:
    """A lexicon of the entries with their cells of the `kept` classes, and room to grow."""
    used, filled = int(np.count_nonzero(entries["size"])), int(entries["size"].sum())
    slots = min(4 * used, 3 * MOST_ENTRIES // 2) + min(2 * spare, MOST_ENTRIES // 4) + 1024
    lexicon = Lexicon(
        np.zeros(slots, ENTRY),
        np.zeros(4 * slots // 3 + 4 * (filled - used) + spare, CELL),
        np.zeros(1, FILL),
        np.zeros(4, np.int64),
    )
    if used:
        _refill(entries, cells, kept, lexicon)
    return lexicon


@kernel
def crowded(lexicon: Lexicon) -> bool:
    return bool(lexicon.fill[0].entries > MOST_ENTRIES or lexicon.fill[0].cells > MOST_CELLS)


def _in_use(lexicon: Lexicon) -> StructArray:
    return np.compress(lexicon.entries["size"] > 0, lexicon.entries)


def worthier(lexicon: Lexicon, now: int) -> StructArray:
    """At most half of the entries: those seen most often, with a bonus for the recent."""
    entries = _in_use(lexicon)
    age = (np.uint32(now % 2**32) - entries["last"]).astype(np.float64)
    worth = entries["seen"] * (1 + 1024 / (age + 256))
    middle = len(worth) // 2
    return np.compress(worth > np.partition(worth, middle)[middle], entries)


def packed(lexicon: Lexicon) -> tuple[StructArray, StructArray]:
    """The entries by rising key and their cells, with no gaps."""
    entries = _in_use(lexicon)
    entries = entries.take(np.argsort(entries["key"], kind="stable"))
    sizes = entries["size"].astype(np.int64)
    firsts = sizes.cumsum() - sizes
    cells = lexicon.cells.take(np.repeat(entries["first"] - firsts, sizes) + np.arange(sizes.sum()))
    entries["first"] = firsts
    return entries, cells


def unpacked(entries: StructArray, cells: StructArray, classes: int) -> Lexicon:
    """The reverse of `packed`. Raises ValueError if a kernel could be led out of bounds."""
    if (entries.dtype.descr, cells.dtype.descr) != (ENTRY.descr, CELL.descr):
        raise ValueError("the lexicon has the wrong type")
    sizes = entries["size"].astype(np.int64)
    if (
        (entries.ndim, cells.shape) != (1, (sizes.sum(),))
        or len(entries) > MOST_ENTRIES
        or (entries["first"] != sizes.cumsum() - sizes).any()
        or (sizes > classes).any()
        or (cells["label"] >= classes).any()
    ):
        raise ValueError("the lexicon is inconsistent")
    return rebuilt(entries.view(ENTRY), cells.view(CELL), np.ones(classes, np.bool_))


@inline
def has_room(lexicon: Lexicon, entries: int, cells: int) -> bool:
    fill = lexicon.fill[0]
    few = 3 * (fill.entries + entries) <= 2 * len(lexicon.entries)
    return bool(few and fill.end + cells <= len(lexicon.cells))


@inline
def home(entries: StructArray, key: int) -> np.uint64:
    return np.uint64(key) * np.uint64(len(entries)) >> np.uint64(32)


@inline
def find(entries: StructArray, key: int) -> np.uint64:
    """The feature's slot, or the free one that it would take."""
    slot = home(entries, key)
    while entries[slot].key != key and entries[slot].size:
        slot = (
            slot + np.uint64(1) if slot + np.uint64(1) < np.uint64(len(entries)) else np.uint64(0)
        )
    return slot


@inline
def cell_for(lexicon: Lexicon, entry: Struct, label: int) -> Struct:
    """The entry's cell for a class, added if need be. A full run moves to twice the room."""
    cells, fill, size = lexicon.cells, lexicon.fill[0], int64(entry.size)
    for pair in range(0, size, 2):
        at = np.uint64(entry.first + pair)
        at += np.uint64(cells[at].label != label)
        if (cells[at].label == label) & (at < entry.first + entry.size):
            return cells[at]
    if size & (size - 1) == 0 and size != 1:
        for offset in range(size):
            cells[fill.end + offset] = cells[entry.first + offset]
        entry.first = fill.end
        fill.end += max(2 * size, 2)
    fill.entries += size == 0
    fill.cells += 1
    entry.size += 1
    cell = cells[np.uint64(entry.first + size)]
    cell.label = label
    return cell


@kernel
def _refill(
    entries: StructArray, cells: StructArray, kept: NDArray[np.bool_], target: Lexicon
) -> None:
    fill = target.fill[0]
    for old in entries:
        size, lost = 0, 0.0
        for at in range(old.first, old.first + old.size):
            if kept[cells[at].label]:
                target.cells[fill.end + size] = cells[at]
                size += 1
            else:
                lost += cells[at].count
        if size == 0:
            continue
        new = target.entries[find(target.entries, old.key)]
        new.key, new.last, new.energy = old.key, old.last, old.energy
        new.seen, new.first, new.size = max(old.seen - lost, 0.0), fill.end, size
        room = 2
        while room < size:
            room *= 2
        fill.entries += 1
        fill.cells += size
        fill.end += room
        target.vocabulary[old.key & (HEADER | PAIR)] += new.seen > 0
