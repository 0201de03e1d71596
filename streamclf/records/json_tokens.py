"""Kernel routines that read JSON's strings and numbers (RFC 8259), or say that they will not.

None is told where its record ends: a zero byte follows the record, and no token can hold one.
"""

import math

import numpy as np

from streamclf.jit import Bytes, inline, int64, routine
from streamclf.jit.bits import trailing_zeros
from streamclf.jit.simd_bytes import load_uint64
from streamclf.records.flatten import LITERAL
from streamclf.records.numbers.digits import EXACT, POINT, POWERS, scale_by_power_of_ten

UNUSUAL = -2
"""This is given in place of the end of a token that is wrong, or just rare."""

_SPACE, _TAB, _LF, _CR, _QUOTE, _BACKSLASH = b' \t\n\r"\\'
_ZERO, _PLUS, _MINUS, _E, _U = b"0+-eu"
_EACH_BYTE = np.uint64(0x0101010101010101)
_MOST_DIGITS = 19
"""So many digits always fit in 64 bits."""
_EXACT_DIGITS = 15
"""So many always fit in a float, so that one division gives the nearest (Clinger's fast path)."""
_WHOLE_LIMIT, _MANTISSA_LIMIT = np.uint64(2**63), np.uint64(9 * 10**18)
_MOST_EXPONENT = 200
"""Up to this, no term of `scale_by_power_of_ten` overflows or loses bits."""
_DOUBT = 1e-9
"""A correction is far more exact than this, as a share of itself, wherever it decides a tie."""

_UNESCAPED = np.zeros(256, np.uint8)
_UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX_VALUES = np.full(256, -1)
_HEX_VALUES[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_HIGH_SURROGATES, _LOW_SURROGATES, _PAST_SURROGATES = 0xD800, 0xDC00, 0xE000
_PAST_CODE_POINTS = 0x110000


@inline
def byte_at(text: Bytes, at: int) -> int:
    """Index without numba's check for a negative index."""
    return int64(text[np.uint64(at)])


@inline
def skip_space(text: Bytes, at: int) -> int:
    while byte_at(text, at) <= _SPACE and _is_space(byte_at(text, at)):
        at += 1
    return at


@inline
def _is_space(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB) | (byte == _LF) | (byte == _CR)


@inline
def read_string(text: Bytes, at: int) -> tuple[int, int]:
    """Unescape in place the string whose content starts at `at`.

    Return where that content now ends, and where the token does.
    """
    at = _skip_plain(text, at)
    if byte_at(text, at) == _QUOTE:
        return at, at + 1
    return _read_rest(text, at)


@inline
def _skip_plain(text: Bytes, at: int) -> int:
    """Find the next quote, backslash, control character or byte past ASCII, eight at a time."""
    while True:
        word = load_uint64(text, at)
        # Each subtraction borrows from a byte's top bit if the byte is one of those sought.
        quotes = (word ^ _EACH_BYTE * np.uint64(_QUOTE)) - _EACH_BYTE
        backslashes = (word ^ _EACH_BYTE * np.uint64(_BACKSLASH)) - _EACH_BYTE
        controls = word - _EACH_BYTE * np.uint64(_SPACE)
        found = (word | quotes | backslashes | controls) & _EACH_BYTE * np.uint64(0x80)
        if found:
            return at + (int64(trailing_zeros(found)) >> 3)
        at += 8


@routine
def _read_rest(text: Bytes, at: int) -> tuple[int, int]:
    end = at
    while byte_at(text, at) != _QUOTE:
        byte = byte_at(text, at)
        if byte == _BACKSLASH:
            code, at = _read_escape(text, at + 1)
        elif byte >= 0x80:
            code, at = _read_utf8(text, at)
        elif byte >= _SPACE:
            text[np.uint64(end)] = byte
            at, end = at + 1, end + 1
            continue
        else:
            code = -1
        if not 0 <= code < _PAST_CODE_POINTS or _HIGH_SURROGATES <= code < _PAST_SURROGATES:
            return end, UNUSUAL
        end = _write_utf8(text, end, code)
    return end, at + 1


@inline
def _read_escape(text: Bytes, at: int) -> tuple[int, int]:
    """Give the code point of what follows a backslash, or a negative number, and its end."""
    if byte_at(text, at) != _U:
        code = int64(_UNESCAPED[byte_at(text, at)])
        return (code if code else -1), at + 1
    code = _read_hex(text, at + 1)
    is_high = _HIGH_SURROGATES <= code < _LOW_SURROGATES
    if is_high and byte_at(text, at + 5) == _BACKSLASH and byte_at(text, at + 6) == _U:
        low = _read_hex(text, at + 7)
        if _LOW_SURROGATES <= low < _PAST_SURROGATES:
            return 0x10000 + ((code - _HIGH_SURROGATES) << 10) + low - _LOW_SURROGATES, at + 11
    return code, at + 5


@inline
def _read_hex(text: Bytes, at: int) -> int:
    code = 0
    for place in range(at, at + 4):
        code = code << 4 | _HEX_VALUES[byte_at(text, place)]
    return code


@inline
def _continuations(code: int) -> int:
    """Count the bytes that follow the first in a code point's UTF-8."""
    return int64(code >= 0x80) + int64(code >= 0x800) + int64(code >= 0x10000)


@inline
def _read_utf8(text: Bytes, at: int) -> tuple[int, int]:
    """Give the code point of a sequence of several bytes, or -1, and its end."""
    first = byte_at(text, at)
    count = 1 + int64(first >= 0xE0) + int64(first >= 0xF0)
    code, is_valid = first & (0x3F >> count), 0xC0 <= first < 0xF8
    for place in range(at + 1, at + 1 + count):
        is_valid &= byte_at(text, place) & 0xC0 == 0x80
        code = code << 6 | byte_at(text, place) & 0x3F
    return (code if is_valid and _continuations(code) == count else -1), at + 1 + count


@inline
def _write_utf8(text: Bytes, at: int, code: int) -> int:
    count = _continuations(code)
    for place in range(at + count, at, -1):
        text[np.uint64(place)], code = 0x80 | code & 0x3F, code >> 6
    text[np.uint64(at)] = code | (0xFF80 >> count & 0xFF if count else 0)
    return at + 1 + count


@inline
def _read_digits(text: Bytes, at: int, value: np.uint64) -> tuple[np.uint64, int]:
    """Append a run of digits to `value`, which may wrap around, and give the end of the run."""
    while _ZERO <= byte_at(text, at) <= _ZERO + 9:
        value, at = value * np.uint64(10) + np.uint64(byte_at(text, at) - _ZERO), at + 1
    return value, at


@inline
def read_number(text: Bytes, at: int) -> tuple[float, int]:
    """Give the nearest float and the token's end. A whole number past `EXACT` is `LITERAL`."""
    negative = byte_at(text, at) == _MINUS
    sign, first = 1 - 2 * int64(negative), at + negative
    mantissa, point = _read_digits(text, first, np.uint64(0))
    if point == first or (point > first + 1 and byte_at(text, first) == _ZERO):
        return math.nan, UNUSUAL
    at, exponent, digits = point, 0, point - first
    if byte_at(text, at) == POINT:
        mantissa, at = _read_digits(text, point + 1, mantissa)
        exponent = point + 1 - at
        if not exponent:
            return math.nan, UNUSUAL
        digits -= exponent
        if digits <= _EXACT_DIGITS and byte_at(text, at) | 32 != _E:  # As nearly all are.
            return float(int64(mantissa)) / POWERS[np.uint64(-exponent)] * sign, at
    while digits > _MOST_DIGITS and byte_at(text, first) in (_ZERO, POINT):
        digits, first = digits - int64(byte_at(text, first) == _ZERO), first + 1
    if byte_at(text, at) | 32 == _E:
        power, at = _read_exponent(text, at + 1)
        exponent += power
    if digits > _MOST_DIGITS or mantissa >= (_WHOLE_LIMIT if at == point else _MANTISSA_LIMIT):
        return math.nan, UNUSUAL
    if at == point:
        return (float(sign * int64(mantissa)) if int64(mantissa) <= EXACT else LITERAL), at
    estimate, correction = scale_by_power_of_ten(int64(mantissa), exponent)
    number = estimate + correction * (1 - _DOUBT)
    if abs(exponent) > _MOST_EXPONENT or number != estimate + correction * (1 + _DOUBT):
        return math.nan, UNUSUAL
    return sign * number, at


@inline
def _read_exponent(text: Bytes, at: int) -> tuple[int, int]:
    sign = byte_at(text, at)
    first = at + int64(sign in (_PLUS, _MINUS))
    power, end = _read_digits(text, first, np.uint64(0))
    if not 0 < end - first <= 3:
        return 0, UNUSUAL
    return (-int64(power) if sign == _MINUS else int64(power)), end
