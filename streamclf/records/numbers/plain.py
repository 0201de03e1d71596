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
_LAST_BYTES = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(9)], np.uint64)
_POWERS = 10 ** np.arange(9)
_DIVISORS = np.outer(_POWERS, [1.0, -1.0])
"""By decimals and sign. Multiplying by a sign would compile to a branch, and signs are random."""
_ZERO, _MINUS, _A, _Z = b"0-az"
_FULL_WIDTH = "\N{FULLWIDTH DIGIT ZERO}".encode()[0]
"""Every full-width digit starts with this byte in UTF-8."""


@inline
def _eight_digits(digits: np.uint64) -> int:
    """Combine eight digits, one a byte, within the register (SWAR): pairs, fours, then all."""
    pairs = digits * np.uint64(10 << 8 | 1) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
    fours = pairs * np.uint64(100 << 16 | 1) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
    return int64(fours * np.uint64(10_000 << 32 | 1) >> np.uint64(32))


@inline
def read_short_number(text: Bytes, begin: int, end: int, point: int) -> tuple[bool, float]:
    """Parse up to 7 digits and 8 decimals, at a third of `read_number`'s cost.

    Say first whether the text is such a number: a test for NaN would wait for the division.
    """
    negative = text[np.uint64(begin)] == _MINUS
    at = begin + negative + 1
    if at > end or not _ZERO <= text[np.uint64(at - 1)] <= _ZERO + 9:
        return False, 0.0
    whole = int64(text[np.uint64(at - 1)]) - _ZERO
    while at < end and text[np.uint64(at)] != point:
        digit = int64(text[np.uint64(at)]) - _ZERO
        if not (0 <= digit <= 9 and 0 < whole < 10**6):  # "007" is a code.
            return False, 0.0
        whole, at = whole * 10 + digit, at + 1
    if at == end:
        return True, float(-whole if negative else whole)
    decimals = np.uint64(end - at - 1)
    if decimals > np.uint64(8) or end < 8:
        return False, 0.0
    # The last eight bytes hold every decimal. Make them digits, and zero those before the mark.
    digits = (load_uint64(text, end - 8) ^ _EACH_BYTE * np.uint64(_ZERO)) & _LAST_BYTES[decimals]
    # Adding 0x7F - 9 carries into a byte's top bit exactly if the byte is over 9.
    if (digits | digits + _EACH_BYTE * np.uint64(0x7F - 9)) & _EACH_BYTE * np.uint64(0x80):
        return False, 0.0
    scaled = whole * _POWERS[decimals] + _eight_digits(digits)
    return True, float(scaled / _DIVISORS[decimals, np.uint64(negative)])


@inline
def read_plain_number(text: Bytes, begin: int, end: int, codes: bool, point: int) -> float:
    """Do what `read_number` does, by the fast path if that will do."""
    is_short, number = read_short_number(text, begin, end, point) if begin < end else (False, 0.0)
    return number if is_short else read_number(text, begin, end, codes, point)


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
        number = read_plain_number(text, int64(cell.begin), int64(cell.end), True, point)
        if math.isfinite(number):
            cell.number, cell.end = number, cell.begin
        elif _may_be_localized(text, cell.begin, cell.end):
            remaining += 1
        else:
            cell.number = np.nan
    return remaining
