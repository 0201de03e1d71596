"""The kernel that turns a table's cells into numbers, with a fast path for short decimals."""

import math

import numpy as np

from streamclf.jit import Bytes, StructArray, inline, int64, kernel
from streamclf.jit.simd_bytes import load_uint64
from streamclf.records.numbers.digits import read_number

UNREAD = np.inf
"""A cell with this `number` has a text that may still turn out to be a number or a date."""

_LONGEST_LOCALIZED = 40
"""No amount or date is written with more bytes than this."""
_EACH_BYTE = np.uint64(0x0101010101010101)
"""Multiplying a byte by this repeats it eight times."""
_POWERS = np.outer([1.0, -1.0], [10**decimals for decimals in range(9)])
"""By sign and decimals. Multiplying by a sign would compile to a branch, and signs are random."""
_ZERO, _MINUS, _A, _Z = b"0-az"
_FULL_WIDTH = "\N{FULLWIDTH DIGIT ZERO}".encode()[0]
"""Every full-width digit starts with this byte in UTF-8."""


@inline
def _eight_digits(digits: np.uint64) -> np.uint64:
    """Combine eight digits, one a byte, within the register (SWAR): pairs, fours, then all."""
    digits = (digits * np.uint64(10) + (digits >> np.uint64(8))) & np.uint64(0x00FF00FF00FF00FF)
    digits = (digits * np.uint64(100) + (digits >> np.uint64(16))) & np.uint64(0x0000FFFF0000FFFF)
    return (digits * np.uint64(10_000) + (digits >> np.uint64(32))) & np.uint64(0xFFFFFFFF)


@inline
def read_short_number(text: Bytes, begin: int, end: int, point: int) -> float:
    """Parse up to 7 digits and 8 decimals, at a third of `read_number`'s cost; else give NaN."""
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
    # The last eight bytes hold every decimal. Make them digits, and zero those before the mark.
    unused = np.uint64(64 - 8 * decimals)
    digits = (load_uint64(text, end - 8) ^ _EACH_BYTE * np.uint64(_ZERO)) >> unused << unused
    # Adding 0x7F - 9 carries into a byte's top bit exactly if the byte is over 9.
    if (digits | digits + _EACH_BYTE * np.uint64(0x7F - 9)) & _EACH_BYTE * np.uint64(0x80):
        return math.nan
    scaled = whole * _POWERS[0, np.uint64(decimals)] + np.int64(_eight_digits(digits))
    return float(scaled / _POWERS[np.uint64(negative), np.uint64(decimals)])


@inline
def _may_be_localized(text: Bytes, begin: int, end: int) -> bool:
    """Say whether a text is short and has digits. An ISO date needs no parsing, so is not."""
    if end - begin > _LONGEST_LOCALIZED or (
        end - begin > 9 and text[begin + 4] == text[begin + 7] == _MINUS
    ):
        return False
    digits = 0
    for at in range(begin, end):
        digits += (_ZERO <= text[at] <= _ZERO + 9) | (text[at] == _FULL_WIDTH)
    # What starts with a letter can only be a date, such as "May 3, 2024".
    return digits >= (5 if _A <= text[begin] | 32 <= _Z else 1)


@kernel
def read_plain_numbers(cells: StructArray, text: Bytes, point: int) -> int:
    """Resolve, in place, each `UNREAD` cell that is a plain number or plainly text.

    Return how many cells stay `UNREAD`, because they may be localized numbers or dates.
    """
    remaining = 0
    for at in range(len(cells)):
        cell = cells[np.uint64(at)]
        if cell.number != UNREAD:
            continue
        begin, end = int64(cell.begin), int64(cell.end)
        number = read_short_number(text, begin, end, point)
        if math.isnan(number):
            number = read_number(text, begin, end, True, point)
        if math.isfinite(number):
            cell.number, cell.end = number, cell.begin
        elif _may_be_localized(text, cell.begin, cell.end):
            remaining += 1
        else:
            cell.number = np.nan
    return remaining
