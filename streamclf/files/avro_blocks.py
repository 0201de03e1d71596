"""The blocks of an Avro object container file, each unpacked up to a limit."""

import bz2
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

import cramjam

from streamclf import limits
from streamclf.persist.zstandard import zstd
from streamclf.records.compression import xz_decompressor

_MOST_BYTES = limits.RECORD_BYTES
_MOST_RECORDS = 1 << 20
_SYNC_BYTES, _CHECKSUM_BYTES = 16, 4
TOO_LARGE = "one of its blocks is too large"


class AvroBlock(NamedTuple):
    records: int
    data: bytes


def _streamed(new_decompressor: Callable[[], Any], data: bytes) -> bytes:
    return bytes(new_decompressor().decompress(data, _MOST_BYTES + 1))


def _snappy(data: bytes) -> bytes:
    if cramjam.snappy.decompress_raw_len(data) > _MOST_BYTES:
        raise ValueError(TOO_LARGE)
    return bytes(cramjam.snappy.decompress_raw(data[:-_CHECKSUM_BYTES]))


_CODECS: dict[str, Callable[[bytes], bytes]] = {
    "null": bytes,
    "deflate": partial(_streamed, partial(zlib.decompressobj, -zlib.MAX_WBITS)),
    "bzip2": partial(_streamed, bz2.BZ2Decompressor),
    "xz": partial(_streamed, xz_decompressor),
    "zstandard": partial(_streamed, zstd.ZstdDecompressor),
    "snappy": _snappy,
}


def read_blocks(file: IO[bytes], codec: str) -> Iterator[AvroBlock]:
    """Yield the blocks that have records, from a file that has been read to its header's end."""
    if codec not in _CODECS:
        raise ValueError(f"its codec {codec} is unknown")
    file.seek(-_SYNC_BYTES, 1)
    sync = file.read(_SYNC_BYTES)
    while first := file.read(1):
        records, size = _read_long(first, file), _read_long(file.read(1), file)
        if size > _MOST_BYTES or records > _MOST_RECORDS:
            raise ValueError(TOO_LARGE)
        packed = file.read(max(size, 0))
        if file.read(_SYNC_BYTES) != sync:
            raise ValueError("a block does not end where it should")
        if len(data := _CODECS[codec](packed)) > _MOST_BYTES:
            raise ValueError(TOO_LARGE)
        if not 0 <= records <= len(data):
            raise ValueError("a block has more records than bytes")
        if records:
            yield AvroBlock(records, data)


def _read_long(byte: bytes, file: IO[bytes]) -> int:
    """Read a zigzag varint, whose first `byte` is given."""
    value = 0
    for shift in range(0, 70, 7):
        if not byte:
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value >> 1 ^ -(value & 1)
        byte = file.read(1)
    raise ValueError("it ends too soon")
