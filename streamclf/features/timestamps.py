"""This kernel reads the usual timestamps: Unix times in any unit, and those of RFC 3339."""

import math

import numpy as np

from streamclf.jit import Bytes, StructArray, inline, int64, kernel, routine, struct_dtype
from streamclf.jit.dispatch import monomorphic
from streamclf.records.batch import trim
from streamclf.records.numbers.digits import POINT, read_digits, read_number

TIMESTAMP = struct_dtype(
    ms=np.float64,  # whole milliseconds of Unix time, or NaN
    ahead=np.int64,  # by how many minutes its zone is ahead of UTC
    blank=np.bool_,  # nothing was written
)

_LATEST_SECONDS = 1e11
"""A larger Unix time would be past the year 5000, so it must be in a finer unit."""
_FORM = np.frombuffer(b"0000-00-00T00:00:00", np.uint8)
_ZERO, _T, _Z, _SPACE, _PLUS, _MINUS, _COLON = b"0TZ +-:"
_FIRST_YEAR, _LAST_YEAR = 1901, 2099  # Between these, every fourth year is a leap year.
_DAYS_BEFORE = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])  # [month - 1]
_UNREADABLE = 1 << 20  # No part of a time is so large.


@monomorphic
@kernel
def read_timestamps(cells: StructArray, text: Bytes, times: StructArray) -> None:
    """Fill a `TIMESTAMP` for each cell."""
    for at in range(len(cells)):
        number, time = cells[at].number, times[at]
        if math.isnan(number):
            begin, end = trim(text, int64(cells[at].begin), int64(cells[at].end))
            time.blank = begin == end
            time.ms, time.ahead = _read_date_time(text[begin:end])
            if not math.isnan(time.ms):
                continue
            number = read_number(text, begin, end, False, POINT)
        while _LATEST_SECONDS < abs(number) < math.inf:
            number /= 1000
        time.ms = np.rint(number * 1000) if math.isfinite(number) else math.nan


@routine
def _digits(text: Bytes, begin: int, end: int) -> int:
    """Give the number that these digits spell, or a large one if any is no digit."""
    number = read_digits(text, begin, end)
    return _UNREADABLE if number < 0 else number


@inline
def _read_date_time(text: Bytes) -> tuple[float, int]:
    """Give the `ms` and `ahead` of the likes of 2026-01-31T12:00:00.25+01:00, or else NaN."""
    if len(text) < len(_FORM):
        return math.nan, 0
    for at in range(4, len(_FORM), 3):
        if text[at] != _FORM[at] and not (_FORM[at] == _T and text[at] == _SPACE):
            return math.nan, 0
    days = _days_since_epoch(_digits(text, 0, 4), _digits(text, 5, 7), _digits(text, 8, 10))
    hour, minute, second = _digits(text, 11, 13), _digits(text, 14, 16), _digits(text, 17, 19)
    microseconds, at = _read_fraction(text, len(_FORM))
    ahead = _read_zone(text[at:])
    if math.isnan(days) or hour > 23 or minute > 59 or second > 59 or ahead == _UNREADABLE:
        return math.nan, 0
    seconds = ((days * 24 + hour) * 60 + minute - ahead) * 60 + second
    return np.rint((seconds * 1e6 + microseconds) / 1e6 * 1000), ahead


@inline
def _days_since_epoch(year: int, month: int, day: int) -> float:
    if not (_FIRST_YEAR <= year <= _LAST_YEAR and 1 <= month <= 12):
        return math.nan
    is_leap = year % 4 == 0
    before = _DAYS_BEFORE[month - 1] + (is_leap and month > 2)
    if not 1 <= day <= _DAYS_BEFORE[month] + (is_leap and month >= 2) - before:
        return math.nan
    return float(365 * (year - 1970) + (year - 1969) // 4 + before + day - 1)


@inline
def _read_fraction(text: Bytes, at: int) -> tuple[int, int]:
    """Give the microseconds of any fraction of a second at `at`, and where it ends."""
    microseconds, unit, end = 0, 100_000, at + 1
    while end < len(text) and text[at] == POINT and _ZERO <= text[end] <= _ZERO + 9:
        microseconds, unit, end = microseconds + (text[end] - _ZERO) * unit, unit // 10, end + 1
    return microseconds, end if end > at + 1 else at


@inline
def _read_zone(text: Bytes) -> int:
    """Give the minutes ahead of UTC. A time with no zone is in UTC."""
    if not len(text) or (len(text) == 1 and text[0] == _Z):
        return 0
    if len(text) != len("+00:00") or text[0] not in (_PLUS, _MINUS) or text[3] != _COLON:
        return _UNREADABLE
    hours, minutes = _digits(text, 1, 3), _digits(text, 4, 6)
    ahead = (hours * 60 + minutes) * (1 if text[0] == _PLUS else -1)
    return ahead if hours < 24 and minutes < 60 else _UNREADABLE
