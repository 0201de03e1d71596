"""Tells ids, row numbers and timestamps from features, by how their values follow each other.

They say when an event came or where it was filed, not what it is. In a file sorted by class they
predict perfectly and teach nothing.

An id is told by its lack of repeats, among the multiples of a stride around its first value. A
timestamp is told by its size, and by moving only one way.
"""

import math

import numpy as np

from streamclf.jit import Struct, inline, routine, struct_dtype

_WATCHED = 4096  # How many multiples of the stride are watched for repeats.

ID_DETECTOR = struct_dtype(
    count=np.int64,  # of the column's values learned
    rises=np.int64,  # how many were above the one before
    falls=np.int64,  # and below it
    first=np.float64,
    latest=np.float64,
    least=np.float64,
    greatest=np.float64,
    stride=np.int64,  # the greatest common divisor of the values' offsets from the first
    distinct=np.int64,  # how many of the watched multiples have come
    repeats=np.int64,  # how many values were one that had come already
    seen=(np.uint8, _WATCHED // 8),  # a bit for each watched multiple
    ruled_out=np.bool_,  # it repeats too often or has fractions, so it will never count as unique
    is_id=np.bool_,  # the verdict: an id, a row number or a timestamp
    direction=np.int8,  # 1 or -1 if it only ever moves that way
)

_EARLIEST_TIME = 1e8  # No smaller number is a plausible Unix time.
_LATEST_TIME = 1.25  # Nor is one that is more than this many times the column's least.
_LEAST_MOVES = 16  # A direction takes so many moves,
_LEAST_MISSED_REPEATS = 6  # and uniqueness so many repeats that chance would have given;
_EXCEPTION_COST = 20  # and each takes this many more for every exception.
_MOST_REPEATS = _WATCHED // 40  # With more, a column is not watched any longer.


@inline
def is_future_time(detector: Struct, value: float) -> bool:
    """Say whether a field that may be a clock has run on past all that was learned."""
    least = detector.least
    timelike = least >= _EARLIEST_TIME and detector.greatest < value < _LATEST_TIME * least
    return bool(timelike or detector.direction * (value - detector.latest) > 0)


@inline
def update_detector(detector: Struct, value: float) -> None:
    """Count a learned value, and revise the verdict."""
    if not detector.count:
        detector.first = detector.latest = detector.least = detector.greatest = value
    detector.count += 1
    detector.rises += value > detector.latest
    detector.falls += value < detector.latest
    detector.latest = value
    detector.least, detector.greatest = min(detector.least, value), max(detector.greatest, value)
    rising = detector.rises >= _LEAST_MOVES + _EXCEPTION_COST * detector.falls
    falling = detector.falls >= _LEAST_MOVES + _EXCEPTION_COST * detector.rises
    detector.direction = np.int8(rising) - np.int8(falling)
    unique = not detector.ruled_out and _stays_unique(detector, value - detector.first)
    detector.is_id = unique or (detector.direction != 0 and abs(value) >= _EARLIEST_TIME)


@routine
def _stays_unique(detector: Struct, offset: float) -> bool:
    """Count a value, and say whether independent draws would have repeated far more often."""
    if not abs(offset) < 2.0**62 or offset != math.floor(offset):
        detector.ruled_out = True
        return False
    stride = math.gcd(detector.stride, int(offset))
    if stride != detector.stride and detector.stride:
        detector.distinct = 0
        for at in range(len(detector.seen)):
            detector.seen[at] = 0
    detector.stride, stride = stride, max(stride, 1)
    place = int(offset) // stride + _WATCHED // 2
    if 0 <= place < _WATCHED:
        seen = (detector.seen[place >> 3] >> (place & 7)) & 1
        detector.seen[place >> 3] |= 1 << (place & 7)
        detector.repeats += seen
        detector.distinct += 1 - seen
    detector.ruled_out = detector.repeats > _MOST_REPEATS
    places = min((detector.greatest - detector.least) / stride + 1, _WATCHED)
    by_chance = detector.distinct * detector.distinct / (2.0 * places)  # The birthday problem.
    return bool(by_chance >= _LEAST_MISSED_REPEATS + _EXCEPTION_COST * detector.repeats)
