"""One member of a zip file, unpacked no faster than it is read.

`zipfile` does that for deflate alone. With another method it unpacks all that it has read, and a
kilobyte can be a gigabyte.
"""

import bz2
import copy
import zipfile
from typing import IO, Any

from streamclf.records.compression import lzma_reader

_LZMA_PREFIX_BYTES, _LZMA_PROPERTY_BYTES = 4, 5
_HAS_END_MARKER = 2  # A flag of the member.
_UNKNOWN_SIZE = b"\xff" * 8


def open_member(archive: zipfile.ZipFile, name: str) -> Any:
    member = archive.getinfo(name)
    if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return archive.open(member)
    if member.compress_type not in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        raise zipfile.BadZipFile("its compression method is not supported")
    as_packed = _as_stored(member, member.compress_size)
    del as_packed.CRC  # That is of the unpacked bytes, and is checked on those.
    packed = archive.open(as_packed)
    is_bzip2 = member.compress_type == zipfile.ZIP_BZIP2
    unpacked: Any = bz2.open(packed) if is_bzip2 else _open_lzma(packed, member)  # noqa: SIM115
    whole = _as_stored(member, member.file_size)
    return zipfile.ZipExtFile(unpacked, "r", whole, close_fileobj=True)


def _as_stored(member: zipfile.ZipInfo, size: int) -> zipfile.ZipInfo:
    stored = copy.copy(member)
    stored.compress_type, stored.compress_size, stored.file_size = zipfile.ZIP_STORED, size, size
    return stored


def _open_lzma(packed: IO[bytes], member: zipfile.ZipInfo) -> IO[bytes]:
    """The data is that of a `.lzma` file, whose header has the same properties and then a size."""
    properties = packed.read(_LZMA_PREFIX_BYTES + _LZMA_PROPERTY_BYTES)[_LZMA_PREFIX_BYTES:]
    has_marker = member.flag_bits & _HAS_END_MARKER
    size = _UNKNOWN_SIZE if has_marker else member.file_size.to_bytes(8, "little")
    return lzma_reader(packed, header=properties + size)
