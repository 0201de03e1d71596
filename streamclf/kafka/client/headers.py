"""Reading the keys and the headers of fetched records.

`FetchedRecords.metadata` has a record's key and then its headers, both as they are on the wire.
The broker has checked their structure; if it is wrong all the same, the rest reads as absent.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from aiokafka.record.util import encode_varint

from streamclf.jit import Bytes, Ints, inline, int64, kernel
from streamclf.jit.arrays import extend
from streamclf.kafka.client.wire import read_varint, write_varint
from streamclf.results import Strings

_KEY, _LAST_VALUE, _WHOLE_HEADERS = range(3)
"""These are what `_copy` can copy from each record."""
_MOST_HEADERS = 63
"""Their count then takes one byte."""
_UPPER_A, _UPPER_Z, _TO_LOWER = ord("A"), ord("Z"), ord("a") - ord("A")


def keys_of(metadata: Strings) -> Strings:
    """Give each record's key, which is empty if it is null."""
    return _copied(metadata, (), _KEY)


def header_values(metadata: Strings, name: str) -> Strings:
    """Give each record's last value of a header, in any case of its name, or an empty one."""
    return _copied(metadata, [name], _LAST_VALUE)


def select_headers(metadata: Strings, names: Sequence[str]) -> Strings:
    """Give those of each record's headers that have these names, in the form that `pack` takes."""
    return _copied(metadata, names, _WHOLE_HEADERS)


@lru_cache(maxsize=64)
def encode_headers(headers: tuple[tuple[str, bytes], ...]) -> bytes:
    """Give one record's headers in the form that `pack` takes."""
    out = bytearray()
    encode_varint(len(headers), out.append)
    for name, value in headers:
        for part in (name.encode(), value):
            encode_varint(len(part), out.append)
            out += part
    return bytes(out)


def _copied(metadata: Strings, names: Sequence[str], what: int) -> Strings:
    out = Strings(np.empty(len(metadata.data) + 1, np.uint8), np.empty_like(metadata.offsets))
    _copy(metadata, Strings.of([name.encode().lower() for name in names]), what, out)
    return Strings(out.data[: out.offsets[-1]], out.offsets)


@inline
def _read_bytes(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Give where the bytes behind a length begin and end. Null ones are empty."""
    length, at = read_varint(data, at, end)
    return at, at + min(max(length, 0), end - at)


@inline
def _is_among(data: Bytes, begin: int, end: int, names: Bytes, bounds: Ints) -> bool:
    for index in range(len(bounds) - 1):
        same = bounds[index + 1] - bounds[index] == end - begin
        for place in range(end - begin if same else 0):
            byte = int64(data[begin + place])
            byte += _TO_LOWER if _UPPER_A <= byte <= _UPPER_Z else 0
            same &= byte == names[bounds[index] + place]
        if same:
            return True
    return False


@kernel
def _copy(metadata: Strings, names: Strings, what: int, out: Strings) -> None:
    data = metadata.data
    out.offsets[0] = 0
    for row in range(len(out.offsets) - 1):
        start = free = out.offsets[row]
        end, count = metadata.offsets[row + 1], 0
        key, at = _read_bytes(data, metadata.offsets[row], end)
        if what == _KEY:
            free, at = extend(out.data, free, data, key, at), end
        at = read_varint(data, at, end)[1]  # The number of headers.
        while at < end:
            name, name_end = _read_bytes(data, at, end)
            value, after = _read_bytes(data, name_end, end)
            if _is_among(data, name, name_end, names.data, names.offsets):
                if what == _LAST_VALUE:
                    free = extend(out.data, start, data, value, after)
                elif count < _MOST_HEADERS:
                    free, count = extend(out.data, max(free, start + 1), data, at, after), count + 1
                    write_varint(out.data, start, count)
            at = after
        out.offsets[row + 1] = free
