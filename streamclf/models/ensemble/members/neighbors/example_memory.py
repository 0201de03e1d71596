"""The examples that the neighbour search looks through.

The newest are in a sliding *window*. From there they pass to an *archive*, which makes room at the
expense of its larger classes, so a class that is rare, or that ended long ago, keeps its examples.
The pairing of a short and a long memory follows Losing, Hammer and Wersing (2016), "KNN classifier
with self adjusting memory for heterogeneous concept drift".
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Struct, StructArray, inline, kernel, routine, struct_dtype
from streamclf.models.ensemble.members.encoded_values import NUMBER
from streamclf.models.ensemble.members.neighbors.category_table import category_code
from streamclf.models.ensemble.members.neighbors.quantiles import (
    SAMPLE_SIZE,
    count_towards_refit,
    quantile_code,
    refit,
)

ARCHIVE, WINDOW = 3072, 1024
SLOTS = ARCHIVE + WINDOW
"""How many examples are remembered. Like `WINDOW`, a power of two; at most `2**PLACE_BITS`."""

BLOCK = 64
"""The codes of so many slots lie together, field after field, in the order of a scan."""

MISSING = -32768
"""The code of a missing value. Its difference from any other wraps round to a large one."""

VACANT = -1
"""The label of a slot that has no example."""

CLASS_HOLDING = struct_dtype(
    learned=np.int64,  # how many examples the class has had
    windowed=np.int64,  # how many of them are in the window
    archived=np.int64,  # and in the archive
)
MEMORY_POSITION = struct_dtype(
    stored=np.int64,  # how many examples have ever been stored
    hand=np.int64,  # the archive's next candidate for eviction, as in CLOCK
)

_SAMPLING_STRIDE = 2531  # Being odd, it visits every slot; and any few visits are spread widely.


class ExampleMemory(NamedTuple):
    """The archive's slots come first. The window's are a ring that is written backwards."""

    codes: NDArray[np.int16]  # [slot // BLOCK, column, slot % BLOCK]
    values: Floats  # [slot, column], or NaN: kept so that the codes can follow their transform
    labels: NDArray[np.int16]  # [slot]
    keys: NDArray[np.uint64]  # [slot]: the hash of the example's id
    weights: NDArray[np.float32]  # [slot]: what the example's vote is multiplied by
    serials: NDArray[np.int64]  # [slot]: how many examples came before
    transforms: StructArray  # [column] of QUANTILE_TRANSFORM
    categories: StructArray  # [category slot] of CACHED_CATEGORY
    classes: StructArray  # [class] of CLASS_HOLDING
    position: StructArray  # [1] of MEMORY_POSITION


@kernel
def rebuild_codes(memory: ExampleMemory) -> None:
    """Fill `codes` from the values. Only a column of numbers has a fitted transform."""
    for slot in range(SLOTS):
        for column in range(memory.values.shape[1]):
            value, transform = memory.values[slot, column], memory.transforms[column]
            if not math.isnan(value):
                code = quantile_code(transform, value) if transform.count else category_code(value)
                memory.codes[slot // BLOCK, column, slot % BLOCK] = code


@inline
def window_slot(memory: ExampleMemory, age: int) -> int:
    """Give the slot of the example that has `age` newer ones."""
    return int(ARCHIVE + ((age - memory.position[0].stored) & (WINDOW - 1)))


@routine
def store_example(
    memory: ExampleMemory, step: Struct, values: StructArray, encoded: StructArray, sample: Floats
) -> None:
    """Store a labelled step as the newest example, and keep its fields' transforms up to date."""
    slot = window_slot(memory, WINDOW - 1)
    if memory.labels[slot] != VACANT:
        _move_to_archive(memory, slot, step.classes)
    memory.labels[slot], memory.keys[slot] = step.label, step.key
    memory.serials[slot], memory.weights[slot] = memory.position[0].stored, step.weight
    memory.position[0].stored += 1
    memory.classes[step.label].learned += 1
    memory.classes[step.label].windowed += 1
    for at in range(step.first, step.last):
        column, code = encoded[at].column, encoded[at].code
        memory.codes[slot // BLOCK, column, slot % BLOCK] = code
        memory.values[slot, column] = values[at].value
        if encoded[at].kind == NUMBER and count_towards_refit(memory.transforms[column], code):
            _refit_column(memory, column, slot, sample)


@inline
def _move_to_archive(memory: ExampleMemory, source: int, classes: int) -> None:
    """Move an example out of the window, and leave its slot blank."""
    target = _next_archive_slot(memory, classes)
    label = memory.labels[source]
    if memory.labels[target] != VACANT:
        memory.classes[memory.labels[target]].archived -= 1
    memory.classes[label].windowed -= 1
    memory.classes[label].archived += 1
    memory.labels[target], memory.keys[target] = label, memory.keys[source]
    memory.serials[target], memory.weights[target] = memory.serials[source], memory.weights[source]
    values = memory.values
    leaving = memory.codes[source // BLOCK, :, source % BLOCK]
    arriving = memory.codes[target // BLOCK, :, target % BLOCK]
    for column in range(values.shape[1]):
        if not (math.isnan(values[source, column]) and math.isnan(values[target, column])):
            values[target, column], arriving[column] = values[source, column], leaving[column]
            values[source, column], leaving[column] = math.nan, MISSING


@inline
def _next_archive_slot(memory: ExampleMemory, classes: int) -> int:
    """Move the hand to a slot that is vacant, or whose class has 4/5 of an even share or more."""
    present = 0
    for label in range(classes):
        present += memory.classes[label].archived > 0
    position, slot = memory.position[0], 0
    for _ in range(ARCHIVE):
        slot = position.hand % ARCHIVE
        position.hand = slot + 1
        label = memory.labels[slot]
        if label == VACANT or 5 * present * memory.classes[label].archived >= 4 * ARCHIVE:
            break
    return slot


@inline
def _refit_column(memory: ExampleMemory, column: int, newest: int, sample: Floats) -> None:
    """Fit the column's transform to a sample of the memory, and recode it if the knots moved."""
    values, codes, transform = memory.values, memory.codes[:, column], memory.transforms[column]
    sample[0], size = values[newest, column], 1
    for turn in range(SLOTS if transform.count else 0):
        slot = turn * _SAMPLING_STRIDE % SLOTS
        if codes[slot // BLOCK, slot % BLOCK] != MISSING:
            sample[size] = values[slot, column]
            size += 1
            if size == SAMPLE_SIZE:
                break
    if refit(transform, sample, size) and size > 1:
        for slot in range(SLOTS):
            if codes[slot // BLOCK, slot % BLOCK] != MISSING:
                codes[slot // BLOCK, slot % BLOCK] = quantile_code(transform, values[slot, column])


@inline
def relabel(memory: ExampleMemory, step: Struct) -> None:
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
        memory.labels[found], memory.weights[found] = step.label, step.weight
        archived = found < ARCHIVE
        before.archived -= archived
        after.archived += archived
        before.windowed -= not archived
        after.windowed += not archived
