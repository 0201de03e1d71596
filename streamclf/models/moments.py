"""The running mean and variance of columns, four at a time, guarded against wild values.

One value of 1e30 would otherwise swamp the variance, and so silence the column, for good.
Column `c` is lane `c % 4` of quad `c // 4`. A lane with no value holds NaN.
"""

import numpy as np

from streamclf.jit import Floats, Struct, StructArray, inline, routine, struct_dtype
from streamclf.jit.simd import Lanes, bits, fenced, filled, load, maximum, minimum, store, where

FOUR = (np.float64, (4,))
QUAD = struct_dtype(values=FOUR, at=np.uint64)
"""An event's numbers in the columns of one quad."""
MOMENTS = {
    "count": FOUR,
    "mean": FOUR,
    "spread": FOUR,  # the sum of squared gaps from the mean
    "variance": FOUR,  # of the sample; zero while the column is constant
    "doubt": FOUR,
    "first": FOUR,  # the first two different values
    "second": FOUR,
    "different": FOUR,  # how many there have been, up to three
}
"""Fields for a `struct_dtype`."""

_NEGLIGIBLE = 1e-200  # Dividing by less could overflow.
_WILD = 1e5  # Standard deviations. Real heavy tails reach thousands.
_YOUNG = 32
_DOUBT_EACH = 20.0
_DOUBT_LIMIT = 100.0


def quads_for(columns: int) -> int:
    return -(-columns // 4)


def clear_columns(table: StructArray, columns: list[int]) -> None:
    """Empty these columns in a table whose last axis is quads."""
    quad, lane = np.divmod(np.array(columns, np.int64), 4)
    for name in table.dtype.names or ():
        table[name][..., quad, lane] = 0


@inline
def get(field: Floats) -> Lanes:
    return load(field, (0,), 4)


@inline
def put(field: Floats, values: Lanes, new: Lanes) -> None:
    """Store `new` in the lanes where `values` has a number."""
    # Without the fence this becomes a masked store, which is very slow on AMD processors.
    store(field, (0,), fenced(where(values == values, new, get(field))))


@routine
def gather(values: StructArray, quads: StructArray) -> int:
    """Put a step's numbers in `quads`, and return how many they take."""
    count, at = 0, -1
    for index in range(len(values)):
        entry = values[index]
        if entry.categorical:
            continue
        if entry.column >> 2 != at:
            at = entry.column >> 2
            quads[np.uint64(count)].at = at
            store(quads[np.uint64(count)].values, (0,), filled(np.nan, 4))
            count += 1
        quads[np.uint64(count - 1)].values[np.uint64(entry.column & 3)] = entry.value
    return count


@inline
def admit(columns: Struct, values: Lanes, gaps: Lanes) -> Lanes:
    """The values to learn, of those that lie `gaps` from where they were expected.

    A wild value is passed over, unless more than one in twenty have lately been wild: then the
    column has really moved.
    """
    variance, doubt = get(columns.variance), get(columns.doubt)
    wild = gaps * gaps > where(variance > 0.0, variance * _WILD**2, np.inf)
    if not bits(wild) | bits(doubt > 0.0):
        return values
    doubt = where(wild, minimum(doubt + _DOUBT_EACH, 2 * _DOUBT_LIMIT), maximum(doubt - 1.0, 0.0))
    put(columns.doubt, values, doubt)
    return where(wild, where(doubt > _DOUBT_LIMIT, values, np.nan), values)


@inline
def absorb(columns: Struct, values: Lanes) -> None:
    """One Welford step."""
    before, gaps = get(columns.count), values - get(columns.mean)
    mean = get(columns.mean) + gaps / (before + 1.0)
    spread = get(columns.spread) + gaps * (values - mean)
    put(columns.count, values, before + 1.0)
    put(columns.mean, values, mean)
    put(columns.spread, values, spread)
    put(columns.variance, values, where(spread > _NEGLIGIBLE, spread / before, 0.0))


@inline
def restart_misled(columns: Struct, quad: Struct) -> int:
    """Empty each young column whose value shows that one of its first two was wild.

    Those two had nothing to be judged against. Returns a bit for each lane that was emptied.
    """
    values = get(quad.values)
    young = bits(get(columns.count) < _YOUNG) & bits(values == values)
    emptied = 0
    for lane in range(4 if young else 0):
        if young >> lane & 1 and _misled(columns, lane, quad.values[lane]):
            columns.count[lane] = columns.mean[lane] = 0.0
            columns.spread[lane] = columns.variance[lane] = 0.0
            emptied |= 1 << lane
    return emptied


@inline
def _misled(columns: Struct, lane: int, value: float) -> bool:
    """Can be true only once, at a column's third different value."""
    first, second, different = columns.first[lane], columns.second[lane], columns.different[lane]
    if different == 3 or (different > 0 and value == first) or (different > 1 and value == second):
        return False
    columns.different[lane] += 1
    if different < 2:
        (columns.second if different else columns.first)[lane] = value
        return False
    return bool(abs(first - second) > _WILD * min(abs(value - first), abs(value - second)))
