"""A file or standard input as bytes: unpacked, and with a note of how far reading has come."""

import bz2
import gzip
import io
import lzma
import os
import select
import shutil
import stat
import sys
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import PurePath
from typing import IO, Any, Self

from streamclf.errors import UserError

BLOCK_BYTES = 1 << 20
STDIN = "-"
_PATIENCE_SECONDS = 0.1
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_ZIP, _OLD_EXCEL, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1\x15"


class _File(io.FileIO):
    """Counts what is read. From a pipe, it gathers whatever arrives within a moment."""

    taken = 0

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)
        size = got = super().readinto(view) or 0
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while got and size < len(view) and not self.seekable() and self._ready_by(deadline):
            got = super().readinto(view[size:]) or 0
            size += got
        self.taken += size
        return size

    def _ready_by(self, deadline: float) -> bool:
        left = deadline - time.monotonic()
        return left > 0 and bool(select.select([self], [], [], left)[0])


class Source(ExitStack):
    """One open input. Its content, not its name, tells how it is packed and what it holds."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self.path = path
        self.name = "standard input" if path == STDIN else path
        self.suffixes = [suffix.lower() for suffix in PurePath(path).suffixes]
        self.kind = "text"
        self._direct = False
        """Whether the stream is a plain file, in which it is cheap to seek."""

    def __enter__(self) -> Self:
        piped = self.path == STDIN
        self._file = _File(sys.stdin.fileno() if piped else self.path, closefd=not piped)
        self._stream: Any = self.enter_context(io.BufferedReader(self._file, BLOCK_BYTES))
        self._read: Callable[[int], bytes] = self._stream.read1
        try:
            self._unpack()
        except (*_DAMAGE, RuntimeError) as error:  # The last is a zip file's password.
            self.close()
            raise self.damaged(error) from None
        return self

    @property
    def taken(self) -> int:
        """How many bytes of the file, as stored, have been read."""
        return self._file.taken

    def damaged(self, error: Exception) -> UserError:
        cause = " ".join(str(error).split())[:200] or "it ends too soon"
        return UserError(f"{self.name} cannot be read ({cause}); save or copy it again")

    def blocks(self) -> Iterator[bytes]:
        try:
            while block := self._read(BLOCK_BYTES):
                yield block
        except _DAMAGE as error:
            raise self.damaged(error) from None

    def seekable(self) -> IO[bytes]:
        """The content as a real file, for the formats that keep their index at the end."""
        if not self._direct:
            copy = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(self._stream, copy)
            self._stream, self._direct = copy, True
        file: IO[bytes] = self._stream
        file.seek(0)
        return file

    def _unpack(self) -> None:
        self._direct = self._file.seekable()
        for magic, unpacker in _UNPACKERS.items():
            if self.starts_with(magic):
                self._read_from(unpacker(self._stream))
        if self.starts_with(_ZIP):
            self._open_zip(self.enter_context(zipfile.ZipFile(self.seekable())))
        elif self.starts_with(_OLD_EXCEL):
            self.kind = "workbook"
        if self.kind == "text" and self.starts_with(_PARQUET):
            self.kind = "parquet"
        if self.kind != "text":
            self.seekable()

    def _open_zip(self, archive: zipfile.ZipFile) -> None:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        names = [name for name in names if not name.endswith("/")]
        if "[Content_Types].xml" in names or "mimetype" in names:
            self.kind = "workbook"
        elif len(names) == 1:
            self._read_from(archive.open(names[0]))
        else:
            self.close()
            raise UserError(f"{self.name} holds {len(names)} files; unpack it and name them")

    def _read_from(self, stream: Any) -> None:
        self._stream, self._read, self._direct = self.enter_context(stream), stream.read, False

    def starts_with(self, magic: bytes) -> bool:
        return bool(self._stream.peek(len(magic)).startswith(magic))


def stored_size(path: str) -> int | None:
    """The size of a regular file, which can be read twice; None for a pipe or a folder."""
    if path == STDIN:
        return None
    status = os.stat(path)
    return status.st_size if stat.S_ISREG(status.st_mode) else None
