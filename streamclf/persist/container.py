"""The bytes of a model file or a snapshot, in every format.

    "streamclf\\n"  format (u32)  CRC-32 of the rest (u32)  length of the header (u64)
    the header, as a JSON list, whose last item has each array's name, type, shape and length
    each array's bytes, as one or more Zstandard frames

Numbers are little-endian. Nothing in a file is ever executed.
"""

import ast
import io
import struct
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, BinaryIO, NamedTuple

import cramjam
import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray

MAGIC = b"streamclf\n"
PREAMBLE = struct.Struct("<10sII")
_LENGTH = struct.Struct("<Q")
_FRAME_BYTES = 2 << 20
"""Frames of this size share out evenly among threads, and fit in memory that batches have freed."""
_FRAME_OVERHEAD = 64
_Table = list[tuple[str, str, list[int], int]]

Mapper = Callable[..., Iterable[Any]]
"""The `map` through which arrays are compressed, such as that of a pool of threads."""


class Contents(NamedTuple):
    header: list[Any]
    arrays: dict[str, NDArray[Any]]


def write(
    file: BinaryIO,
    format_: int,
    header: list[Any],
    arrays: Mapping[str, NDArray[Any]],
    mapper: Mapper = map,
) -> None:
    """Fill an empty file that is open for reading too, holding only a few frames at a time."""

    def encoded(lengths: Iterable[int]) -> bytes:
        described = zip(arrays.items(), lengths, strict=True)
        table = [[name, describe_dtype(a.dtype), a.shape, n] for (name, a), n in described]
        return msgspec.json.encode([*header, table])

    # The frames' lengths are not known yet, so the header gets room for any, and ends in spaces.
    room = len(encoded(2 * array.nbytes + _FRAME_OVERHEAD for array in arrays.values()))
    file.seek(PREAMBLE.size + _LENGTH.size + room)
    pending = [mapper(_frame, _slices(array)) for array in arrays.values()]
    lengths = [sum(map(file.write, frames)) for frames in pending]
    file.seek(PREAMBLE.size)
    file.write(_LENGTH.pack(room) + encoded(lengths).ljust(room))
    file.seek(PREAMBLE.size)
    checksum = 0
    while block := file.read(_FRAME_BYTES):
        checksum = zlib.crc32(block, checksum)
    file.seek(0)
    file.write(PREAMBLE.pack(MAGIC, format_, checksum))


def pack(format_: int, header: list[Any], arrays: Mapping[str, NDArray[Any]]) -> bytes:
    write(file := io.BytesIO(), format_, header, arrays)
    return file.getvalue()


def _slices(array: NDArray[Any]) -> list[NDArray[Any]]:
    items = array.reshape(-1)
    return np.array_split(items, items.nbytes // _FRAME_BYTES + 1)


def _frame(array: NDArray[Any]) -> Any:
    return cramjam.zstd.compress(scrubbed_bytes(array), level=1)


def format_of(data: bytes) -> int | None:
    """Give the format of a container, or None if `data` does not begin as one."""
    begins_well = len(data) >= PREAMBLE.size and data.startswith(MAGIC)
    return PREAMBLE.unpack_from(data)[1] if begins_well else None


def unpack(data: bytes) -> Contents:
    """Read a container. Raises ValueError if it is damaged."""
    body = memoryview(data)[PREAMBLE.size :]
    if zlib.crc32(body) != PREAMBLE.unpack_from(data)[2]:
        raise ValueError("its checksum is wrong")
    try:
        at = _LENGTH.size + _LENGTH.unpack_from(body)[0]
        *header, table = msgspec.json.decode(body[_LENGTH.size : at], type=list)
        arrays = {}
        for name, description, shape, length in msgspec.convert(table, _Table):
            array = arrays[name] = np.empty(shape, read_dtype(description))
            frame = body[at : at + length]
            if array.nbytes and cramjam.zstd.decompress_into(frame, _bytes(array)) != array.nbytes:
                raise ValueError(f"{name} is cut short")
            at += length
    except (MemoryError, struct.error, msgspec.MsgspecError, cramjam.DecompressionError) as error:
        raise ValueError(str(error)) from None
    return Contents(header, arrays)


def describe_dtype(dtype: np.dtype[Any]) -> str:
    """Spell a type as the .npy format does, with the name and offset of each field."""
    return repr(dtype_to_descr(dtype))


def read_dtype(description: str) -> np.dtype[Any]:
    """Reverse `describe_dtype`. Raises ValueError unless the type is plain data."""
    try:
        dtype: np.dtype[Any] = descr_to_dtype(ast.literal_eval(description))
    except (TypeError, SyntaxError, IndexError, RecursionError, OverflowError) as error:
        raise ValueError(f"a type is unreadable: {error}") from None
    if dtype.hasobject or not dtype.itemsize:
        raise ValueError("a type is not plain data")
    return dtype


def scrubbed_bytes(array: NDArray[Any]) -> Any:
    """Give an array's bytes, having zeroed the padding of structs, where leftovers may lie."""
    raw, padding = _bytes(array), np.ones(array.itemsize, np.bool_)
    for dtype, offset, *_ in (array.dtype.fields or {"": (array.dtype, 0)}).values():
        padding[offset : offset + dtype.itemsize] = False
    for byte in np.flatnonzero(padding):
        raw[byte :: array.itemsize] = 0
    return raw


def _bytes(array: NDArray[Any]) -> Any:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
