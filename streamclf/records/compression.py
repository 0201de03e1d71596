"""A compressed file is known by its first bytes."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from typing import IO, Any

UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
UNPACKING_ERRORS = (EOFError, OSError, zlib.error, lzma.LZMAError)
"""An unpacker raises one of these on a damaged file."""
