"""The running mean and variance of columns, guarded against outliers.

The update is Welford's (1962), on a SIMD *pack* of four columns at a time: column `c` is lane
`c % 4` of pack `c // 4`, and a lane with no value holds NaN. Without the guard, one value of 1e30
would swamp the variance, and so silence the column, for good.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from streamclf.jit import Floats, Struct, StructArray, inline, routine, struct_dtype
from streamclf.jit.simd import Lanes, bits, fenced, filled, load, maximum, minimum, store, where

PER_LANE = (np.float64, (4,))
"""The type of a field that has a value for each column of a pack."""
PACKED_NUMBERS = struct_dtype(
    values=PER_LANE,  # an event's numbers in the columns of one pack
    at=np.uint64,  # which pack that is
)
MOMENTS = {
    "count": PER_LANE,  # how many values have been learned
    "mean": PER_LANE,
    "m2": PER_LANE,  # the sum of squared differences from the mean
    "variance": PER_LANE,  # of the sample, and zero for a constant; derived from the above
    "outlier_score": PER_LANE,  # rises with each outlier, and falls by one with each other value
    "first": PER_LANE,  # the first value
    "second": PER_LANE,  # the first value that differed from it
    "distinct": PER_LANE,  # how many distinct values there have been, up to three
}
"""The fields that the functions here need in the `struct_dtype` of a pack."""

_NEGLIGIBLE_M2 = 1e-200  # A column with less counts as constant: dividing by it could overflow.
_OUTLIER_DEVIATIONS = 1e5  # Real heavy tails reach thousands of standard deviations.
_YOUNG_COUNT = 32  # A column with fewer values loses little by starting again.
_SCORE_PER_OUTLIER = 20.0  # The score climbs when more than about one value in so many is one.
_SHIFT_SCORE = 100.0  # Above this score the column has really moved, and outliers are learned.


def packs_for(columns: int) -> int:
    """Count the packs that hold so many columns."""
    return -(-columns // 4)


def clear_columns(table: StructArray, columns: Sequence[int]) -> None:
    """Empty these columns in a table whose last axis is packs."""
    pack, lane = np.divmod(np.array(columns, np.int64), 4)
    for name in table.dtype.names or ():
        table[name][..., pack, lane] = 0


def unpacked_dtype(packed: np.dtype[Any], derived: Collection[str] = ()) -> np.dtype[Any]:
    """Give the struct that one column is saved as: a pack's fields, less the `derived` ones."""
    return np.dtype([(name, np.float64) for name in packed.names or () if name not in derived])


def unpack(table: StructArray, dtype: np.dtype[Any], columns: int) -> StructArray:
    """Turn a table of [..., pack] into one of [..., column], with the fields of `dtype`."""
    *outer, packs = table.shape
    by_column = np.empty((*outer, columns), dtype)
    for name in dtype.names or ():
        by_column[name] = table[name].reshape(*outer, 4 * packs)[..., :columns]
    return by_column


def pack_into(table: StructArray, by_column: StructArray) -> None:
    """Reverse `unpack` into an empty table with enough room, and derive any `variance`."""
    pack, lane = np.divmod(np.arange(by_column.shape[-1]), 4)
    for name in by_column.dtype.names or ():
        if not np.isfinite(by_column[name]).all():
            raise ValueError(f"a column's {name} is out of range")
        table[name][..., pack, lane] = by_column[name]
    if "variance" in (table.dtype.names or ()):
        varies = (table["m2"] > _NEGLIGIBLE_M2) & (table["count"] > 1)
        np.divide(table["m2"], table["count"] - 1.0, out=table["variance"], where=varies)


@inline
def get(field: Floats) -> Lanes:
    """Load a `PER_LANE` field."""
    return load(field, (0,), 4)


@inline
def put_present(field: Floats, values: Lanes, new: Lanes) -> None:
    """Store `new` in the lanes where `values` has a number."""
    # Without the fence this becomes a masked store, which is very slow on AMD processors.
    store(field, (0,), fenced(where(values == values, new, get(field))))


@inline
def _fills_a_pack(values: StructArray, first: np.uint64) -> bool:
    """Say whether the four values from `first` on are the numbers of one whole pack."""
    if first + np.uint64(4) > len(values) or values[first].column & 3:
        return False
    categorical = False
    for lane in range(np.uint64(4)):
        categorical |= values[first + lane].categorical
    return not categorical and values[first + np.uint64(3)].column == values[first].column + 3


@routine
def pack_numbers(values: StructArray, packs: StructArray) -> tuple[int, bool]:
    """Put a step's numbers in `packs`. Give how many they take, and whether any value is left."""
    count, at, index, has_categories = 0, -1, np.uint64(0), False
    while _fills_a_pack(values, index):  # Most tables of numbers have no gaps.
        pack, count = packs[np.uint64(count)], count + 1
        pack.at = values[index].column >> 2
        for lane in range(np.uint64(4)):
            pack.values[lane] = values[index + lane].value
        index += np.uint64(4)
    for rest in range(index, np.uint64(len(values))):
        entry = values[rest]
        if entry.categorical:
            has_categories = True
            continue
        if entry.column >> 2 != at:
            at = entry.column >> 2
            packs[np.uint64(count)].at = at
            store(packs[np.uint64(count)].values, (0,), filled(np.nan, 4))
            count += 1
        packs[np.uint64(count - 1)].values[np.uint64(entry.column & 3)] = entry.value
    return count, has_categories


@inline
def reject_outliers(columns: Struct, values: Lanes, gaps: Lanes) -> Lanes:
    """Give `values` with NaN for each outlier. They lie `gaps` from where they were expected.

    If more than one value in twenty has lately been an outlier, the column has moved and none is
    rejected.
    """
    variance, outlier_score = get(columns.variance), get(columns.outlier_score)
    outlier = gaps * gaps > where(variance > 0.0, variance * _OUTLIER_DEVIATIONS**2, np.inf)
    if not bits(outlier) | bits(outlier_score > 0.0):
        return values
    raised = minimum(outlier_score + _SCORE_PER_OUTLIER, 2 * _SHIFT_SCORE)
    outlier_score = where(outlier, raised, maximum(outlier_score - 1.0, 0.0))
    put_present(columns.outlier_score, values, outlier_score)
    return where(outlier, where(outlier_score > _SHIFT_SCORE, values, np.nan), values)


@inline
def welford_update(columns: Struct, values: Lanes) -> None:
    """Add `values` to their columns' moments."""
    before, gaps = get(columns.count), values - get(columns.mean)
    mean = get(columns.mean) + gaps / (before + 1.0)
    m2 = get(columns.m2) + gaps * (values - mean)
    put_present(columns.count, values, before + 1.0)
    put_present(columns.mean, values, mean)
    put_present(columns.m2, values, m2)
    put_present(columns.variance, values, where(m2 > _NEGLIGIBLE_M2, m2 / before, 0.0))


@inline
def restart_after_outlier(columns: Struct, pack: Struct) -> int:
    """Empty each young column whose value shows that one of its first two was an outlier.

    Those two had nothing to be judged against. Returns a bit for each lane that was emptied.
    """
    values = get(pack.values)
    young = bits(get(columns.count) < _YOUNG_COUNT) & bits(values == values)
    emptied = 0
    for lane in range(4 if young else 0):
        if young >> lane & 1 and _began_with_outlier(columns, lane, pack.values[lane]):
            columns.count[lane] = columns.mean[lane] = 0.0
            columns.m2[lane] = columns.variance[lane] = 0.0
            emptied |= 1 << lane
    return emptied


@inline
def _began_with_outlier(columns: Struct, lane: int, value: float) -> bool:
    """Track a column's first distinct values, and at the third judge the two before it."""
    first, second, distinct = columns.first[lane], columns.second[lane], columns.distinct[lane]
    if distinct == 3 or (distinct > 0 and value == first) or (distinct > 1 and value == second):
        return False
    columns.distinct[lane] += 1
    if distinct < 2:
        (columns.second if distinct else columns.first)[lane] = value
        return False
    return bool(
        abs(first - second) > _OUTLIER_DEVIATIONS * min(abs(value - first), abs(value - second))
    )
