"""The latest examples, in a ring of slots, and what is known of each column."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints, Struct, StructArray, inline, struct_dtype
from streamclf.jit.simd import maximum, minimum, root, where
from streamclf.models.moments import FOUR, MOMENTS, absorb, admit, gather, get, put, restart_misled

BLOCK = 32
SCALES = ("standard", "minmax", "none")
STANDARD, MINMAX, UNSCALED = range(3)
GONE = -1
"""The label of an example whose class has been forgotten."""

Singles = NDArray[np.float32]
COLUMNS = struct_dtype(**MOMENTS, low=FOUR, high=FOUR, per_deviation=FOUR, per_range=FOUR)
UNUSED, NUMERIC, CATEGORICAL = range(3)
GAUGE = struct_dtype(
    weight=np.float64,
    origin=np.float64,  # subtracted from rough values, so that a large offset costs no precision
    present=np.int64,  # how many examples in the window have a value
)


class Window(NamedTuple):
    """Example number `n` is in slot `n % size`. A missing value is NaN."""

    size: int
    learned: Ints  # [1]
    kinds: NDArray[np.uint8]  # [column]
    columns: StructArray  # [quad]
    labels: NDArray[np.int32]  # [slot]
    keys: NDArray[np.uint64]  # [slot]
    values: Floats  # [slot, column]
    gauges: StructArray  # [column]
    rough: Singles  # [block of slots, column, slot in the block]
    quads: StructArray  # scratch


@inline
def scale_of(window: Window, column: np.uint64, scale: int) -> float:
    """What a difference in a column of numbers is multiplied by; zero if it has never varied."""
    if scale == UNSCALED:
        return 1.0
    columns, lane = window.columns[column >> np.uint64(2)], column & np.uint64(3)
    return float(columns.per_deviation[lane] if scale == STANDARD else columns.per_range[lane])


@inline
def insert(window: Window, slot: int, step: Struct, values: StructArray) -> None:
    """Put a step's example, which has `values`, in a slot, in place of the oldest."""
    row, rough = window.values[slot], window.rough[slot // BLOCK, :, slot % BLOCK]
    if len(values) < len(row):
        _vacate(window.gauges, row, rough)
    for index in range(len(values)):
        entry = values[index]
        column, value = np.uint64(entry.column), entry.value
        gauge = window.gauges[column]
        if math.isnan(row[column]):
            gauge.origin = gauge.origin if gauge.present else value
            gauge.present += 1
            window.kinds[column] = CATEGORICAL if entry.categorical else NUMERIC
        row[column], rough[column] = value, value - gauge.origin
    for index in range(gather(values, window.quads)):
        _observe(window.columns[window.quads[index].at], window.quads[index])
    window.labels[slot] = step.label
    window.keys[slot] = step.key
    window.learned[0] += 1


@inline
def _vacate(gauges: StructArray, row: Floats, rough: Singles) -> None:
    for column in range(len(row)):
        if not math.isnan(row[column]):
            gauges[column].present -= 1
            row[column] = rough[column] = np.nan


@inline
def _observe(columns: Struct, quad: Struct) -> None:
    restart_misled(columns, quad)
    values = admit(columns, get(quad.values), get(quad.values) - get(columns.mean))
    low = where(get(columns.count) > 0.0, minimum(get(columns.low), values), values)
    high = where(get(columns.count) > 0.0, maximum(get(columns.high), values), values)
    absorb(columns, values)
    variance = get(columns.variance)
    put(columns.low, values, low)
    put(columns.high, values, high)
    put(columns.per_deviation, values, where(variance > 0.0, 1.0 / root(variance), 0.0))
    put(columns.per_range, values, where(variance > 0.0, 1.0 / (high - low), 0.0))


@inline
def relabel(window: Window, step: Struct) -> None:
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
