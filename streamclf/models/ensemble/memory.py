"""The examples that the neighbour search looks through.

The newest are in a *window*. From there they pass to an *archive*, which makes room at the expense
of its larger classes, so a class that is rare, or that ended long ago, keeps its examples.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints, Struct, StructArray, inline, routine, struct_dtype
from streamclf.jit.arrays import grown
from streamclf.models.ensemble.cells import ENTRY, NUMBER, VOCABULARY
from streamclf.models.ensemble.scales import SAMPLE, SCALE, falls_due, level, refit

ARCHIVE, WINDOW = 3072, 1024
SLOTS = ARCHIVE + WINDOW
BLOCK = 64  # slots whose codes lie together, field after field, in the order of a scan
MISSING = -32768  # Its difference from any level wraps round to a large one.
VACANT = -1

HOLDING = struct_dtype(learned=np.int64, windowed=np.int64, archived=np.int64)
CURSOR = struct_dtype(stored=np.int64, hand=np.int64)


class Memory(NamedTuple):
    """The archive's slots come first. The window's are a ring that is written backwards."""

    codes: NDArray[np.int16]  # [slot // BLOCK, column, slot % BLOCK]
    values: Floats  # [slot, column], or NaN: kept so that codes can follow their scale
    labels: NDArray[np.int16]  # [slot]
    keys: NDArray[np.uint64]  # [slot]
    serials: NDArray[np.int64]  # [slot]: how many examples came before
    scales: StructArray  # [column]
    vocabulary: StructArray
    classes: StructArray  # [class]
    cursor: StructArray  # [1]


def empty_memory() -> Memory:
    return Memory(
        codes=np.zeros((SLOTS // BLOCK, 0, BLOCK), np.int16),
        values=np.zeros((SLOTS, 0)),
        labels=np.full(SLOTS, VACANT, np.int16),
        keys=np.zeros(SLOTS, np.uint64),
        serials=np.zeros(SLOTS, np.int64),
        scales=np.zeros(0, SCALE),
        vocabulary=np.zeros(VOCABULARY, ENTRY),
        classes=np.zeros(0, HOLDING),
        cursor=np.zeros(1, CURSOR),
    )


def _aligned(codes: NDArray[np.int16]) -> NDArray[np.int16]:
    """A copy that starts on a cache line, so that no load of a scan straddles two."""
    room = np.empty(codes.size + 32, np.int16)
    start = -room.ctypes.data % 64 // 2
    copy = room[start : start + codes.size].reshape(codes.shape)
    copy[...] = codes
    return copy


def resized_memory(memory: Memory, columns: int, classes: int) -> Memory:
    return memory._replace(
        codes=_aligned(grown(memory.codes, (SLOTS // BLOCK, columns, BLOCK), MISSING)),
        values=grown(memory.values, (SLOTS, columns), math.nan),
        scales=grown(memory.scales, (columns,)),
        classes=grown(memory.classes, (classes,)),
    )


def forget_examples(memory: Memory, columns: Ints, classes: Ints) -> None:
    memory.codes[:, columns], memory.values[:, columns] = MISSING, math.nan
    memory.scales[columns] = 0
    memory.vocabulary[np.isin(memory.vocabulary["column"], columns)] = 0
    slots = np.flatnonzero(np.isin(memory.labels, classes))
    memory.codes[slots // BLOCK, :, slots % BLOCK] = MISSING
    memory.values[slots], memory.labels[slots] = math.nan, VACANT
    memory.classes[classes] = 0


@inline
def window_slot(memory: Memory, age: int) -> int:
    """Where the example is that has `age` newer ones."""
    return int(ARCHIVE + ((age - memory.cursor[0].stored) & (WINDOW - 1)))


@routine
def remember(
    memory: Memory, step: Struct, values: StructArray, cells: StructArray, sample: Floats
) -> None:
    """Store a labelled step as the newest example, and keep its fields' scales up to date."""
    slot = window_slot(memory, WINDOW - 1)
    if memory.labels[slot] != VACANT:
        _archive(memory, slot, step.classes)
    memory.labels[slot], memory.keys[slot] = step.label, step.key
    memory.serials[slot] = memory.cursor[0].stored
    memory.cursor[0].stored += 1
    memory.classes[step.label].learned += 1
    memory.classes[step.label].windowed += 1
    for at in range(step.first, step.last):
        cell = cells[at]
        memory.codes[slot // BLOCK, cell.column, slot % BLOCK] = cell.code
        memory.values[slot, cell.column] = values[at].value
        if cell.kind == NUMBER and falls_due(memory.scales[cell.column], cell.code):
            _rescale(memory, cell.column, slot, sample)


@inline
def _archive(memory: Memory, old: int, classes: int) -> None:
    """Move an example out of the window, and leave its slot blank."""
    new = _room(memory, classes)
    label = memory.labels[old]
    if memory.labels[new] != VACANT:
        memory.classes[memory.labels[new]].archived -= 1
    memory.classes[label].windowed -= 1
    memory.classes[label].archived += 1
    memory.labels[new], memory.keys[new] = label, memory.keys[old]
    memory.serials[new] = memory.serials[old]
    values = memory.values
    leaving = memory.codes[old // BLOCK, :, old % BLOCK]
    arriving = memory.codes[new // BLOCK, :, new % BLOCK]
    for column in range(values.shape[1]):
        if not (math.isnan(values[old, column]) and math.isnan(values[new, column])):
            values[new, column], arriving[column] = values[old, column], leaving[column]
            values[old, column], leaving[column] = math.nan, MISSING


@inline
def _room(memory: Memory, classes: int) -> int:
    """The archive's next slot that is vacant, or whose class has at least its share."""
    present = 0
    for label in range(classes):
        present += memory.classes[label].archived > 0
    cursor, slot = memory.cursor[0], 0
    for _ in range(ARCHIVE):
        slot = cursor.hand % ARCHIVE
        cursor.hand = slot + 1
        label = memory.labels[slot]
        if label == VACANT or 5 * present * memory.classes[label].archived >= 4 * ARCHIVE:
            break
    return slot


@inline
def _rescale(memory: Memory, column: int, newest: int, sample: Floats) -> None:
    values, codes, scale = memory.values, memory.codes[:, column], memory.scales[column]
    sample[0], size = values[newest, column], 1
    for turn in range(SLOTS if scale.count else 0):
        # An odd stride visits every slot, and spreads any few visits over the whole memory.
        slot = turn * 2531 % SLOTS
        if codes[slot // BLOCK, slot % BLOCK] != MISSING:
            sample[size] = values[slot, column]
            size += 1
            if size == SAMPLE:
                break
    if refit(scale, sample, size) and size > 1:
        for slot in range(SLOTS):
            if codes[slot // BLOCK, slot % BLOCK] != MISSING:
                codes[slot // BLOCK, slot % BLOCK] = level(scale, values[slot, column])


@inline
def relabel(memory: Memory, step: Struct) -> None:
    """Apply a correction to the class counts and, if it is still here, to the example."""
    before, after = memory.classes[step.previous], memory.classes[step.label]
    before.learned = max(before.learned - 1, 0)
    after.learned += 1
    found, newest = -1, -1
    for slot in range(SLOTS):
        serial = memory.serials[slot]
        if memory.keys[slot] == step.key and memory.labels[slot] != VACANT and serial > newest:
            found, newest = slot, serial
    if found >= 0 and memory.labels[found] == step.previous:
        memory.labels[found] = step.label
        archived = found < ARCHIVE
        before.archived, after.archived = before.archived - archived, after.archived + archived
        before.windowed -= not archived
        after.windowed += not archived
