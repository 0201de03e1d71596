"""Tells ids, row numbers and timestamps from features, by how their values follow each other.

They say when an event came or where it was filed, not what it is. In a file sorted by class they
predict perfectly and teach nothing.
"""

import math

import numpy as np

from streamclf.jit import Struct, inline, routine, struct_dtype

_WATCHED = 4096
HABIT = struct_dtype(
    count=np.int64,
    rises=np.int64,
    falls=np.int64,
    first=np.float64,
    latest=np.float64,
    least=np.float64,
    greatest=np.float64,
    # An id is told by its lack of repeats, among the multiples of `stride` around its first value.
    stride=np.int64,
    distinct=np.int64,
    repeats=np.int64,
    taken=(np.uint8, _WATCHED // 8),
    repeating=np.bool_,  # or fractional: it is no id, whatever comes
    serial=np.bool_,  # an id, a row number or a timestamp
    direction=np.int8,  # 1 or -1 if it only ever moves that way
)

_EPOCH = 1e8  # No smaller number is a plausible Unix time.


@inline
def is_ahead(habit: Struct, value: float) -> bool:
    """Whether a field that may be a clock has run on past all that was learned."""
    timelike = habit.least >= _EPOCH and habit.greatest < value < 1.25 * habit.least
    return bool(timelike or habit.direction * (value - habit.latest) > 0)


@inline
def note(habit: Struct, value: float) -> None:
    if not habit.count:
        habit.first = habit.latest = habit.least = habit.greatest = value
    habit.count += 1
    habit.rises += value > habit.latest
    habit.falls += value < habit.latest
    habit.latest = value
    habit.least, habit.greatest = min(habit.least, value), max(habit.greatest, value)
    rising, falling = habit.rises >= 16 + 20 * habit.falls, habit.falls >= 16 + 20 * habit.rises
    habit.direction = np.int8(rising) - np.int8(falling)
    unique = not habit.repeating and _stays_unique(habit, value - habit.first)
    habit.serial = unique or (habit.direction != 0 and abs(value) >= _EPOCH)


@routine
def _stays_unique(habit: Struct, offset: float) -> bool:
    """Count a value, and say whether independent draws would have repeated far more often."""
    if not abs(offset) < 2.0**62 or offset != math.floor(offset):
        habit.repeating = True
        return False
    stride = math.gcd(habit.stride, int(offset))
    if stride != habit.stride and habit.stride:
        habit.distinct = 0
        for at in range(len(habit.taken)):
            habit.taken[at] = 0
    habit.stride, stride = stride, max(stride, 1)
    place = int(offset) // stride + _WATCHED // 2
    if 0 <= place < _WATCHED:
        seen = (habit.taken[place >> 3] >> (place & 7)) & 1
        habit.taken[place >> 3] |= 1 << (place & 7)
        habit.repeats += seen
        habit.distinct += 1 - seen
    habit.repeating = 40 * habit.repeats > _WATCHED
    places = min((habit.greatest - habit.least) / stride + 1, _WATCHED)
    return bool(habit.distinct * habit.distinct / (2.0 * places) >= 6 + 20 * habit.repeats)
