"""A compressed file is known by its first bytes."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable
from typing import IO, Any

_XZ_MEMORY = 256 << 20  # Its strongest preset takes a quarter of this; a file can ask for 4 GB.
_READ_BYTES = 1 << 16


def xz_decompressor() -> lzma.LZMADecompressor:
    return lzma.LZMADecompressor(lzma.FORMAT_AUTO, _XZ_MEMORY)


class _XzReader(io.RawIOBase):
    """It reads as `lzma.open` does, which takes no limit on memory."""

    def __init__(self, packed: IO[bytes], header: bytes) -> None:
        self._packed, self._stream = packed, xz_decompressor()
        self._stream.decompress(header)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            if self._stream.eof:  # Padding may follow, and then another stream.
                given = self._stream.unused_data.lstrip(b"\0")
                while not given and (more := self._packed.read(_READ_BYTES)):
                    given = more.lstrip(b"\0")
                if not given:
                    break
                self._stream = xz_decompressor()
            else:
                given = self._packed.read(_READ_BYTES) if self._stream.needs_input else b""
                if self._stream.needs_input and not given:
                    raise EOFError
            data = self._stream.decompress(given, len(buffer))
        buffer[: len(data)] = data
        return len(data)


def lzma_reader(packed: IO[bytes], header: bytes = b"") -> IO[bytes]:
    """Unpack an xz file, or a `.lzma` one whose `header` is given apart."""
    return io.BufferedReader(_XzReader(packed, header))


UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ\0": lzma_reader,
}
UNPACKING_ERRORS = (EOFError, OSError, zlib.error, lzma.LZMAError)
"""An unpacker raises one of these on a damaged file."""
