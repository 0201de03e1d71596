"""Kernel routines that read the values which Avro and Protobuf share, and write MessagePack.

A reader gives a position past `end` for bytes that are malformed. A writer takes the first free
place in `out`, and returns the next.
"""

import math

import numpy as np

from streamclf import limits
from streamclf.jit import Bytes, inline, int64, routine, struct_dtype
from streamclf.jit.arrays import extend
from streamclf.records.numbers.digits import POINT, POWERS, read_number, write_whole

SPAN = struct_dtype(
    begin=np.int64,  # the record is source[begin:end]; see `avro_kernel` for a negative one
    end=np.int64,
    root=np.int64,  # the index of its type
    fault=np.int64,
)
"""A span is one record to transcode."""

# These are the faults that a record can have. Zero is none.
MALFORMED, TOO_DEEP, TOO_MANY, TOO_LARGE, LEFT_OVER, AFTER_FAULT, NO_ROOM = range(1, 8)
REASONS = {
    MALFORMED: "does not match its schema",
    TOO_DEEP: f"nested more than {limits.NESTING} deep",
    TOO_MANY: f"more than {limits.RECORD_ITEMS} values, lists and objects",
    TOO_LARGE: f"larger than {limits.RECORD_BYTES >> 20} MiB",
    LEFT_OVER: "is longer than its schema says",
    AFTER_FAULT: "follows a record that cannot be read, in the same block",
}

NIL, _FALSE, _FLOAT, _WHOLE, _NEGATIVE = 0xC0, 0xC2, 0xCB, 0xCF, 0xD3
_BINARY, _STRING, LIST_TAG, MAP_TAG = 0xC6, 0xDB, 0xDD, 0xDF
HEADER_BYTES = 5
"""A list, a map or a long string begins with a tag and a length of four bytes."""
DECIMAL_BYTES = 32
"""This holds 76 digits, which is twice what databases allow."""
SPARE_BYTES = 256
"""No value takes more than this, besides twice the bytes that it was read from."""

_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_ZERO, _MINUS, _E, _T, _Z, _COLON = b"0-eTZ:"
FIRST_DAY, LAST_DAY = -719_162, 2_932_896
"""These are 0001-01-01 and 9999-12-31, in days since 1970."""


@inline
def read_varint(source: Bytes, at: int, end: int) -> tuple[int, int]:
    value, shift = 0, 0
    while at < end and shift < 64:
        byte = int64(source[np.uint64(at)])
        value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
        if byte < 128:
            return value, at
    return 0, end + 1


@inline
def read_little_endian(source: Bytes, at: int, end: int, size: int) -> tuple[int, int]:
    value = 0
    if at + size <= end:
        for place in range(size):
            value |= int64(source[np.uint64(at + place)]) << 8 * place
    return value, at + size


@inline
def unzigzag(value: int) -> int:
    return int64(np.uint64(value) >> np.uint64(1)) ^ -(value & 1)


@inline
def limit_passed(items: int, written: int, room: int) -> int:
    """Give the fault of a record that has come so far, and has so much room to spare."""
    if items > limits.RECORD_ITEMS:
        return TOO_MANY
    if written > limits.RECORD_BYTES:
        return TOO_LARGE
    return NO_ROOM if room < SPARE_BYTES else 0


@inline
def put_tagged(out: Bytes, free: int, tag: int, value: int, size: int) -> int:
    out[np.uint64(free)] = tag
    for place in range(size):
        out[np.uint64(free + size - place)] = value >> 8 * place & 255
    return free + 1 + size


@inline
def put_nil(out: Bytes, free: int) -> int:
    out[free] = NIL
    return free + 1


@inline
def put_boolean(out: Bytes, free: int, value: int) -> int:
    out[free] = _FALSE + (value != 0)
    return free + 1


@inline
def put_whole(out: Bytes, free: int, value: int, signed: bool) -> int:
    return put_tagged(out, free, _NEGATIVE if signed and value < 0 else _WHOLE, value, int64(8))


@inline
def put_double(out: Bytes, free: int, bits: int) -> int:
    return put_tagged(out, free, int64(_FLOAT), bits, int64(8))


@routine
def put_float(out: Bytes, free: int, bits: int) -> int:
    """Write a single as the shortest decimal that gives it back: 0.1, as JSON would have it."""
    single = np.uint32(bits).view(np.float32)
    number = exact = np.float64(single)
    if exact and math.isfinite(exact):
        leading = math.floor(math.log10(abs(exact)))
        for decimals in range(5 - leading, 9 - leading):
            power = POWERS[abs(decimals)]
            if decimals < 0:
                number = np.rint(exact / power) * power
            else:
                number = np.rint(exact * power) / power
            if np.float32(number) == single:
                break
    return put_double(out, free, int64(np.float64(number).view(np.int64)))


@inline
def close_string(out: Bytes, header: int, free: int) -> int:
    """Finish a string that was written after room for its header."""
    put_tagged(out, header, int64(_STRING), free - header - HEADER_BYTES, int64(4))
    return free


@inline
def _is_utf8(source: Bytes, at: int, end: int) -> bool:
    while at < end:
        lead = source[np.uint64(at)]
        at += 1
        if lead < 0x80:
            continue
        more = 1 + (lead >= 0xE0) + (lead >= 0xF0)
        if lead < 0xC2 or lead > 0xF4 or at + more > end:
            return False
        # The second byte's range rules out long forms, surrogates and what is past Unicode.
        low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
        high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
        for _ in range(more):
            if not low <= source[at] <= high:
                return False
            at, low, high = at + 1, 0x80, 0xBF
    return True


@routine
def put_hex(out: Bytes, header: int, source: Bytes, begin: int, end: int, as_uuid: bool) -> int:
    free = header + HEADER_BYTES
    for place in range(end - begin):
        if as_uuid and 4 <= place <= 10 and place % 2 == 0:
            out[free] = _MINUS
            free += 1
        byte = source[begin + place]
        out[free], out[free + 1] = _HEX[byte >> 4], _HEX[byte & 15]
        free += 2
    return close_string(out, header, free)


@routine
def put_text(out: Bytes, header: int, source: Bytes, begin: int, end: int) -> int:
    """Write bytes as text. Those that are not UTF-8 and could be an id go in hexadecimal."""
    is_utf8 = _is_utf8(source, begin, end)
    if not is_utf8 and end - begin <= limits.ID_BYTES:
        return put_hex(out, header, source, begin, end, False)
    free = put_tagged(out, header, _STRING if is_utf8 else _BINARY, end - begin, int64(4))
    return extend(out, free, source, begin, end)


@routine
def put_decimal(out: Bytes, free: int, source: Bytes, begin: int, end: int, scale: int) -> int:
    """Write a big-endian two's complement number over `10**scale`, by way of its digits."""
    negative = begin < end and source[begin] >= 0x80
    last = free + HEADER_BYTES + 3 * DECIMAL_BYTES
    first, out[last] = last, _ZERO
    for at in range(begin, end):
        carry = int64(source[at])
        carry = 255 - carry + (at == end - 1) if negative else carry
        place = last
        while place >= first or carry:
            carry += (out[place] - _ZERO) * 256 if place >= first else 0
            out[place], carry, place = _ZERO + carry % 10, carry // 10, place - 1
        first = place + 1
    out[first - 1] = _MINUS
    first, stop = first - negative, last + 1
    if scale:
        out[stop] = _E
        stop = write_whole(out, stop + 1, np.uint64(min(abs(scale), 999)), scale > 0, int64(0))
    number = read_number(out, first, stop, scale == 0, int64(POINT))
    if math.isnan(number):  # It is a whole number that no float holds.
        return put_text(out, free, out, first, stop)
    return put_double(out, free, int64(np.float64(number).view(np.int64)))


@routine
def _put_digits(out: Bytes, free: int, value: int, digits: int, then: int) -> int:
    for place in range(free + digits - 1, free - 1, -1):
        out[place], value = _ZERO + value % 10, value // 10
    out[free + digits] = then
    return free + digits + 1


@routine
def _put_day(out: Bytes, free: int, days: int) -> int:
    """Write `2024-01-31T`, by Hinnant's `civil_from_days`, whose years begin in March."""
    era, day = divmod(days + 719_468, 146_097)
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    free = _put_digits(out, free, era * 400 + year + (month >= 10), int64(4), int64(_MINUS))
    free = _put_digits(out, free, (month + 2) % 12 + 1, int64(2), int64(_MINUS))
    return _put_digits(out, free, day - (153 * month + 2) // 5 + 1, int64(2), int64(_T))


@routine
def put_date(out: Bytes, header: int, days: int) -> int:
    """Write a date in ISO 8601, or as its number if its year has no four digits."""
    if not FIRST_DAY <= days <= LAST_DAY:
        return put_whole(out, header, days, True)
    return close_string(out, header, _put_day(out, header + HEADER_BYTES, days) - 1)


@routine
def put_timestamp(out: Bytes, header: int, seconds: int, nanos: int) -> int:
    """Write a time as Protobuf's JSON does: RFC 3339, with 0, 3, 6 or 9 decimals."""
    days, seconds = divmod(seconds, 86_400)
    if not (FIRST_DAY <= days <= LAST_DAY and 0 <= nanos < 10**9):
        return put_nil(out, header)
    free = _put_day(out, header + HEADER_BYTES, days)
    free = _put_digits(out, free, seconds // 3600, int64(2), int64(_COLON))
    free = _put_digits(out, free, seconds // 60 % 60, int64(2), int64(_COLON))
    free = _put_digits(out, free, seconds % 60, int64(2), int64(POINT if nanos else _Z))
    if nanos:
        digits = 9
        while nanos % 1000 == 0:
            nanos, digits = nanos // 1000, digits - 3
        free = _put_digits(out, free, nanos, digits, int64(_Z))
    return close_string(out, header, free)
