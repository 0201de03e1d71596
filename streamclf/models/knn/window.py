"""The latest examples, in a ring of slots, and what is known of each column."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Floats, Ints, Struct, StructArray, inline, struct_dtype
from streamclf.jit.arrays import aligned
from streamclf.jit.simd import maximum, minimum, root, where
from streamclf.models.moments import (
    MOMENTS,
    PER_LANE,
    get,
    pack_numbers,
    put_present,
    reject_outliers,
    restart_after_outlier,
    welford_update,
)

BLOCK = 32
"""So many examples are compared with an event at once, in SIMD lanes."""
SCALES = ("standard", "minmax", "none")
STANDARD, MINMAX, UNSCALED = range(3)
FORGOTTEN = -1
"""The label of an example whose class has been forgotten."""
UNUSED, NUMERIC, CATEGORICAL = range(3)
"""The kinds of column."""

Float32s = NDArray[np.float32]
SCALE_MOMENTS = struct_dtype(
    **MOMENTS,  # of all examples so far, whether or not they are still in the window
    low=PER_LANE,  # the least value that was no outlier
    high=PER_LANE,  # the greatest
    per_deviation=PER_LANE,  # 1 / standard deviation, or zero for a constant; derived
    per_range=PER_LANE,  # 1 / (high - low), likewise
)
WINDOW_COLUMN = struct_dtype(
    weight=np.float64,  # from the settings
    origin=np.float64,  # subtracted in `approx`, so that a large offset costs no precision
    present=np.int64,  # how many examples in the window have a value
)


class SlidingWindow(NamedTuple):
    """The latest examples. Example number `n` is in slot `n % size`; a missing value is NaN."""

    size: int  # how many it holds when full; the arrays have fewer slots until they are needed
    learned: Ints  # [1]: the number of the next example
    kinds: NDArray[np.uint8]  # [column]
    moments: StructArray  # [pack], of `SCALE_MOMENTS`
    labels: NDArray[np.int32]  # [slot]
    keys: NDArray[np.uint64]  # [slot]: the hash of the example's id
    weights: Floats  # [slot]: what the example's vote is multiplied by
    values: Floats  # [slot, column]
    columns: StructArray  # [column], of `WINDOW_COLUMN`
    approx: Float32s  # [block, column, slot in the block]: `values` in single precision
    packs: StructArray  # a buffer for a step's `PACKED_NUMBERS`


@inline
def scale_of(window: SlidingWindow, column: np.uint64, scale: int) -> float:
    """Give what a difference in a column of numbers is multiplied by; zero if it never varied."""
    if scale == UNSCALED:
        return 1.0
    moments, lane = window.moments[column >> np.uint64(2)], column & np.uint64(3)
    return float(moments.per_deviation[lane] if scale == STANDARD else moments.per_range[lane])


@inline
def insert(window: SlidingWindow, slot: int, step: Struct, values: StructArray) -> None:
    """Put a step's example, which has `values`, in a slot, in place of the oldest."""
    row, approx = window.values[slot], window.approx[slot // BLOCK, :, slot % BLOCK]
    if len(values) < len(row):
        _clear_slot(window.columns, row, approx)
    for index in range(len(values)):
        entry = values[index]
        column, value = np.uint64(entry.column), entry.value
        info = window.columns[column]
        if math.isnan(row[column]):
            info.origin = info.origin if info.present else value
            info.present += 1
            window.kinds[column] = CATEGORICAL if entry.categorical else NUMERIC
        row[column], approx[column] = value, value - info.origin
    for index in range(pack_numbers(values, window.packs)[0]):
        _update_moments(window.moments[window.packs[index].at], window.packs[index])
    window.labels[slot], window.weights[slot] = step.label, step.weight
    window.keys[slot] = step.key
    window.learned[0] += 1


@inline
def _clear_slot(columns: StructArray, row: Floats, approx: Float32s) -> None:
    """Remove the values of the example that is being replaced."""
    for column in range(len(row)):
        if not math.isnan(row[column]):
            columns[column].present -= 1
            row[column] = approx[column] = np.nan


@inline
def _update_moments(moments: Struct, pack: Struct) -> None:
    """Add a pack of numbers to their columns' moments and ranges."""
    restart_after_outlier(moments, pack)
    values = reject_outliers(moments, get(pack.values), get(pack.values) - get(moments.mean))
    low = where(get(moments.count) > 0.0, minimum(get(moments.low), values), values)
    high = where(get(moments.count) > 0.0, maximum(get(moments.high), values), values)
    welford_update(moments, values)
    variance = get(moments.variance)
    put_present(moments.low, values, low)
    put_present(moments.high, values, high)
    put_present(moments.per_deviation, values, where(variance > 0.0, 1.0 / root(variance), 0.0))
    put_present(moments.per_range, values, where(variance > 0.0, 1.0 / (high - low), 0.0))


def derive_scales(moments: StructArray) -> None:
    """Fill in the derived fields as `_update_moments` would have, in a restored table."""
    varies = moments["variance"] > 0
    np.divide(1.0, np.sqrt(moments["variance"]), out=moments["per_deviation"], where=varies)
    np.divide(1.0, moments["high"] - moments["low"], out=moments["per_range"], where=varies)


@inline
def relabel(window: SlidingWindow, step: Struct) -> None:
    """Give the step's label to the newest example with its key, if that is still here."""
    slot = window.learned[0] % window.size
    for _ in range(min(window.learned[0], window.size)):
        slot = (slot if slot else window.size) - 1
        if window.keys[slot] == step.key:
            window.labels[slot], window.weights[slot] = step.label, step.weight
            return


def oldest_first(learned: int, size: int) -> Ints:
    """List the slots in use of a window of this `size`, from the oldest example's on."""
    return np.arange(max(learned - size, 0), learned) % max(size, 1)


def in_blocks(rows: NDArray[Any]) -> Float32s:
    """Turn [row, column] into [block, column, row in the block]."""
    blocks = empty_blocks(len(rows) // BLOCK, rows.shape[1])
    blocks[:] = rows.reshape(-1, BLOCK, rows.shape[1]).transpose(0, 2, 1)
    return blocks


def empty_blocks(blocks: int, columns: int) -> Float32s:
    return aligned((blocks, columns, BLOCK), np.float32)
