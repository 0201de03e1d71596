"""Kernels over the records inside Kafka's record batches, so that no record costs Python time.

A record is: length, attributes (one byte), time delta, offset delta, key, value, headers. Numbers
are zigzag varints; a key or value is its length, or -1 for null, and then its bytes.
"""

import numpy as np

from streamclf.jit import Bytes, Ints, inline, int64, kernel
from streamclf.jit.memcpy import copy_bytes
from streamclf.results import Strings

OVERHEAD = 24
"""The most that `pack` adds to a key, a value and headers."""
BEGIN, END, FIRST_OFFSET, FIRST_TIME, OWN_TIMES = range(5)
"""The columns that describe one batch to `unpack`: where its records lie in the data, what their
deltas count from, and 1 if they have times of their own or 0 if the broker set the time."""
_BAD = -(1 << 62)
"""What a varint that is cut short reads as. No length can be this."""


@inline
def read_varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Give the varint at `at`, and where it ends."""
    value, shift = np.uint64(0), 0
    while at < end and shift < 64:
        byte = data[at]
        value |= np.uint64(byte & 127) << np.uint64(shift)
        at += 1
        if byte < 128:
            return int64(value >> np.uint64(1)) ^ -int64(value & np.uint64(1)), at
        shift += 7
    return _BAD, end


@inline
def write_varint(out: Bytes, at: int, natural: int) -> int:
    value = natural << 1
    while value >= 128:
        out[at] = value & 127 | 128
        value >>= 7
        at += 1
    out[at] = value
    return at + 1


@inline
def _varint_size(natural: int) -> int:
    width = 1
    while natural >> (7 * width - 1):
        width += 1
    return width


@kernel
def unpack(
    data: Bytes,
    batches: Ints,
    start: int,
    with_keys: bool,
    values: Strings,
    metadata: Strings,
    positions: Ints,
    times: Ints,
) -> int:
    """Copy out each value from Kafka offset `start` on. Returns how many, or -1 if malformed.

    A tombstone, which is a key with a null value, is left out. A record's key and headers go to
    `metadata` as they are, but only if it has headers, or `with_keys`.
    """
    out, offsets = values
    count = offsets[0] = metadata.offsets[0] = 0
    for b in range(len(batches)):
        at, end = batches[b, BEGIN], batches[b, END]
        while at < end:
            length, at = read_varint(data, at, end)
            if length < 6 or length > end - at or count == len(positions):
                return -1
            after = at + length
            time_delta, at = read_varint(data, at + 1, after)
            offset_delta, at = read_varint(data, at, after)
            key_at = at
            key, at = read_varint(data, at, after)
            if key < -1 or key > after - at:
                return -1
            value_at = at + max(key, 0)
            value, at = read_varint(data, value_at, after)
            if value < -1 or value > after - at:
                return -1
            tombstone = key >= 0 and value < 0
            if batches[b, FIRST_OFFSET] + offset_delta >= start and not tombstone:
                positions[count] = batches[b, FIRST_OFFSET] + offset_delta
                times[count] = batches[b, FIRST_TIME] + batches[b, OWN_TIMES] * time_delta
                headers_at, free = at + max(value, 0), metadata.offsets[count]
                offsets[count + 1] = copy_bytes(out, offsets[count], data, at, headers_at)
                if with_keys or after - headers_at > 1:
                    free = copy_bytes(metadata.data, free, data, key_at, value_at)
                    free = copy_bytes(metadata.data, free, data, headers_at, after)
                metadata.offsets[count + 1] = free
                count += 1
            at = after
    return count


@kernel
def pack(
    keys: Strings, values: Strings, headers: Strings, rows: Ints, out: Bytes, at: int
) -> tuple[int, int]:
    """Write as many of `rows` as fit in `out[at:]`. Returns how many, and where they end.

    A record's `headers` are as on the wire, with their count, or empty. There may be none at all.
    """
    for n, row in enumerate(rows):
        key = keys.offsets[row + 1] - keys.offsets[row]
        value = values.offsets[row + 1] - values.offsets[row]
        header = headers.offsets[row + 1] - headers.offsets[row] if len(headers.data) else 0
        if at + key + value + header + OVERHEAD > len(out):
            return n, at
        lengths = _varint_size(n) + _varint_size(key) + _varint_size(value)
        at = write_varint(out, at, 2 + lengths + key + value + max(header, 1))
        out[at] = out[at + 1] = 0
        at = write_varint(out, write_varint(out, at + 2, n), key)
        if key == 0:
            out[at - 1] = 1  # Null.
        at = copy_bytes(out, at, keys.data, keys.offsets[row], keys.offsets[row + 1])
        at = write_varint(out, at, value)
        at = copy_bytes(out, at, values.data, values.offsets[row], values.offsets[row + 1])
        if header:
            at = copy_bytes(out, at, headers.data, headers.offsets[row], headers.offsets[row + 1])
        else:
            at = write_varint(out, at, 0)
    return len(rows), at


@kernel
def gather(data: Bytes, offsets: Ints, rows: Ints, out: Bytes, out_offsets: Ints) -> None:
    """Copy the strings at `rows` to `out`, in that order."""
    out_offsets[0] = 0
    for n, row in enumerate(rows):
        out_offsets[n + 1] = copy_bytes(out, out_offsets[n], data, offsets[row], offsets[row + 1])


@kernel
def murmur2(keys: Bytes, offsets: Ints, out: Ints) -> None:
    """Write each key's MurmurHash2 to `out`. The Java client chooses partitions by it."""
    mix, mask = 0x5BD1E995, 0xFFFFFFFF
    for row in range(len(out)):
        at, end = offsets[row], offsets[row + 1]
        state = 0x9747B28C ^ (end - at)
        while at < end:
            word, size = 0, min(4, end - at)
            for i in range(size):
                word |= int64(keys[at + i]) << (8 * i)
            if size == 4:
                word = word * mix & mask
                state = (state * mix ^ (word ^ word >> 24) * mix) & mask
            else:
                state = (state ^ word) * mix & mask
            at += size
        state = (state ^ state >> 13) * mix & mask
        out[row] = (state ^ state >> 15) & 0x7FFFFFFF
