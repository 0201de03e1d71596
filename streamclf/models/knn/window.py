"""The latest examples, in a ring of slots, and what is known of each column."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.kernels import Floats, Ints, Table, inline, layout
from streamclf.models.moments import MOMENTS, absorb, admit, restart_if_misled

BLOCK = 32
SCALES = ("standard", "minmax", "none")
STANDARD, MINMAX, UNSCALED = range(3)
GONE = -1
"""The label of an example whose class has been forgotten."""

Singles = NDArray[np.float32]
COLUMN = layout(**MOMENTS, low=np.float64, high=np.float64, categorical=np.bool_)
GAUGE = layout(
    weight=np.float64,
    origin=np.float64,  # subtracted from rough values, so that a large offset costs no precision
    present=np.int64,  # how many examples in the window have a value
)


class Window(NamedTuple):
    """Example number `n` is in slot `n % size`. A missing value is NaN."""

    size: int
    learned: Ints  # [1]
    columns: Table
    labels: NDArray[np.int32]  # [slot]
    keys: NDArray[np.uint64]  # [slot]
    values: Floats  # [slot, column]
    gauges: Table  # [column]
    rough: Singles  # [block of slots, column, slot in the block]


@inline
def scale_of(column: Any, scale: int) -> float:
    """What a difference in a column of numbers is multiplied by; zero if it has never varied."""
    if scale == UNSCALED:
        return 1.0
    if column.variance == 0:
        return 0.0
    return 1.0 / float(
        math.sqrt(column.variance) if scale == STANDARD else column.high - column.low
    )


@inline
def insert(window: Window, slot: int, step: Any, values: Table) -> None:
    """Put a step's example in a slot, in place of the oldest."""
    block, lane = np.uint64(slot // BLOCK), np.uint64(slot % BLOCK)
    row = window.values[slot]
    for at in range(len(row)):
        if not math.isnan(row[at]):
            window.gauges[at].present -= 1
            row[at] = window.rough[block, at, lane] = np.nan
    for index in range(step.first, step.last):
        entry = values[np.uint64(index)]
        column, value = np.uint64(entry.column), entry.value
        gauge = window.gauges[column]
        if gauge.present == 0:
            gauge.origin = value
        gauge.present += 1
        row[column] = value
        window.rough[block, column, lane] = value - gauge.origin
        _observe(window.columns[column], value, entry.categorical)
    window.labels[slot] = step.label
    window.keys[slot] = step.key
    window.learned[0] += 1


@inline
def _observe(column: Any, value: float, categorical: bool) -> None:
    column.categorical = categorical
    if categorical:
        column.count += 1.0
        return
    restart_if_misled(column, value)
    if admit(column, value - column.mean):
        column.low = min(column.low, value) if column.count else value
        column.high = max(column.high, value) if column.count else value
        absorb(column, value)


@inline
def relabel(window: Window, step: Any) -> None:
    """Give the step's label to the newest example with its key, if that is still here."""
    slot = window.learned[0] % window.size
    for _ in range(min(window.learned[0], window.size)):
        slot = (slot if slot else window.size) - 1
        if window.keys[slot] == step.key:
            window.labels[slot] = step.label
            return


def in_blocks(rows: NDArray[Any]) -> Singles:
    """Turn [row, column] into [block, column, row in the block]."""
    blocks = empty_blocks(len(rows) // BLOCK, rows.shape[1])
    blocks[:] = rows.reshape(-1, BLOCK, rows.shape[1]).transpose(0, 2, 1)
    return blocks


def empty_blocks(blocks: int, columns: int) -> Singles:
    """They start on a cache line, or every other load would straddle two."""
    size = blocks * columns * BLOCK
    memory = np.empty(size + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + size].reshape(blocks, columns, BLOCK)
