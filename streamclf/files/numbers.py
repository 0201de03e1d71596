"""Plain numbers, read from the cells of a table."""

import math

import numpy as np

from streamclf.jit import Bytes, StructArray, inline, int64, kernel
from streamclf.jit.simd_bytes import word
from streamclf.records.numbers.digits import read_number

UNREAD = np.inf
"""In `CELL.number`: the text may still turn out to be a number or a date."""

_LONGEST = 40
_EACH = np.uint64(0x0101010101010101)
_POWERS = np.array([float(10**decimals) for decimals in range(9)])
_ZERO, _MINUS, _A, _Z = b"0-az"
_FULL_WIDTH = "\N{FULLWIDTH DIGIT ZERO}".encode()[0]


@inline
def _eight_digits(digits: np.uint64) -> np.uint64:
    """The number whose digits are these eight bytes: pairs, then fours, then all."""
    digits = (digits * np.uint64(10) + (digits >> np.uint64(8))) & np.uint64(0x00FF00FF00FF00FF)
    digits = (digits * np.uint64(100) + (digits >> np.uint64(16))) & np.uint64(0x0000FFFF0000FFFF)
    return (digits * np.uint64(10_000) + (digits >> np.uint64(32))) & np.uint64(0xFFFFFFFF)


@inline
def _short_number(text: Bytes, begin: int, end: int, point: int) -> float:
    """`read_number` at a third of the cost, for up to 7 digits and 8 decimals. Otherwise NaN."""
    negative = text[np.uint64(begin)] == _MINUS
    at = first = begin + negative
    whole = 0
    while at < end and _ZERO <= text[np.uint64(at)] <= _ZERO + 9:
        whole, at = whole * 10 + int64(text[np.uint64(at)]) - _ZERO, at + 1
    if at - first != 1 and (not 1 < at - first <= 7 or text[first] == _ZERO):
        return math.nan
    if at == end:
        return float(whole * (1 - 2 * negative))
    decimals = end - at - 1
    if text[np.uint64(at)] != point or not 1 <= decimals <= 8 <= end:
        return math.nan
    unused = np.uint64(64 - 8 * decimals)
    digits = (word(text, end - 8) ^ _EACH * np.uint64(_ZERO)) >> unused << unused
    if (digits | digits + _EACH * np.uint64(0x7F - 9)) & _EACH * np.uint64(0x80):
        return math.nan
    power = _POWERS[np.uint64(decimals)]
    return float((whole * power + np.int64(_eight_digits(digits))) / power * (1 - 2 * negative))


@inline
def _may_be_respelled(text: Bytes, begin: int, end: int) -> bool:
    """Whether it is short and has digits, and is not an ISO date, which needs no help."""
    if end - begin > _LONGEST or (end - begin > 9 and text[begin + 4] == text[begin + 7] == _MINUS):
        return False
    digits = 0
    for at in range(begin, end):
        digits += (_ZERO <= text[at] <= _ZERO + 9) | (text[at] == _FULL_WIDTH)
    # What starts with a letter can only be a date, such as "May 3, 2024".
    return digits >= (5 if _A <= text[begin] | 32 <= _Z else 1)


@kernel
def read_numbers(cells: StructArray, text: Bytes, point: int) -> int:
    """Settle each `UNREAD` cell that is a plain number or plainly text. Returns how many remain."""
    remaining = 0
    for at in range(len(cells)):
        cell = cells[np.uint64(at)]
        if cell.number != UNREAD:
            continue
        begin, end = int64(cell.begin), int64(cell.end)
        number = _short_number(text, begin, end, point)
        if math.isnan(number):
            number = read_number(text, begin, end, True, point)
        if math.isfinite(number):
            cell.number, cell.end = number, cell.begin
        elif _may_be_respelled(text, cell.begin, cell.end):
            remaining += 1
        else:
            cell.number = np.nan
    return remaining
