"""A source gives a file or standard input as unpacked bytes, and knows how far it has read."""

import io
import os
import select
import shutil
import stat
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import PurePath
from typing import IO, Any, Literal, Self

from streamclf.errors import UserError
from streamclf.files.zip_member import open_member
from streamclf.records.compression import UNPACKERS, UNPACKING_ERRORS

BLOCK_BYTES = 1 << 20
"""Text is read this much at a time."""
STDIN = "-"
_LINGER_SECONDS = 0.1
"""A read from a pipe waits this long for more, so that a trickle still makes batches."""
_DAMAGE_ERRORS = (*UNPACKING_ERRORS, zipfile.BadZipFile)
_ZIP, _XLS, _PARQUET, _AVRO = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1\x15", b"Obj\x01"


class _CountingFile(io.FileIO):
    """This file counts what is read. From a pipe, it gathers what arrives within a moment."""

    bytes_read = 0

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)
        size = got = super().readinto(view) or 0
        deadline = time.monotonic() + _LINGER_SECONDS
        while got and size < len(view) and not self.seekable() and self._ready_by(deadline):
            got = super().readinto(view[size:]) or 0
            size += got
        self.bytes_read += size
        return size

    def _ready_by(self, deadline: float) -> bool:
        left = deadline - time.monotonic()
        return left > 0 and bool(select.select([self], [], [], left)[0])


class Source(ExitStack):
    """A source is one open input. Its content, not its name, tells its packing and its format."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self.path = path
        self.name = "standard input" if path == STDIN else path
        self.suffixes = [suffix.lower() for suffix in PurePath(path).suffixes]
        self.kind: Literal["text", "parquet", "avro", "workbook"] = "text"
        self._direct = False
        """The stream is a plain file, in which it is cheap to seek."""

    def __enter__(self) -> Self:
        piped = self.path == STDIN
        self._file = _CountingFile(sys.stdin.fileno() if piped else self.path, closefd=not piped)
        self._stream: Any = self.enter_context(io.BufferedReader(self._file, BLOCK_BYTES))
        self._read: Callable[[int], bytes] = self._stream.read1
        try:
            self._unpack()
        except (*_DAMAGE_ERRORS, RuntimeError) as error:  # The last is a zip file's password.
            self.close()
            raise self.damaged(error) from None
        return self

    @property
    def bytes_read(self) -> int:
        """Count the bytes that have been read of the file as it is stored."""
        return self._file.bytes_read

    def damaged(self, error: Exception) -> UserError:
        """Make the error to show for a library's failure to read the file."""
        cause = " ".join(str(error).split())[:200] or "it ends too soon"
        return UserError(f"{self.name} cannot be read ({cause}); save or copy it again")

    def blocks(self) -> Iterator[bytes]:
        """Yield the unpacked content, in blocks that may end anywhere."""
        try:
            while block := self._read(BLOCK_BYTES):
                yield block
        except _DAMAGE_ERRORS as error:
            raise self.damaged(error) from None

    def seekable(self) -> IO[bytes]:
        """Give the content as a real file, for the formats that keep their index at the end."""
        if not self._direct:
            copy = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(self._stream, copy)
            self._stream, self._direct = copy, True
        file: IO[bytes] = self._stream
        file.seek(0)
        return file

    def _unpack(self) -> None:
        self._direct = self._file.seekable()
        for magic, unpacker in UNPACKERS.items():
            if self.starts_with(magic):
                self._read_from(unpacker(self._stream))
        if self.starts_with(_ZIP):
            self._open_zip(self.enter_context(zipfile.ZipFile(self.seekable())))
        elif self.starts_with(_XLS):
            self.kind = "workbook"
        if self.kind == "text" and self.starts_with(_PARQUET):
            self.kind = "parquet"
        if self.kind == "text" and self.starts_with(_AVRO):
            self.kind = "avro"
        if self.kind != "text":
            self.seekable()

    def _open_zip(self, archive: zipfile.ZipFile) -> None:
        """Tell a workbook, which is a zip file too, from a table that was zipped."""
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        names = [name for name in names if not name.endswith("/")]
        if "[Content_Types].xml" in names or "mimetype" in names:
            self.kind = "workbook"
        elif len(names) == 1:
            self._read_from(open_member(archive, names[0]))
        else:
            self.close()
            raise UserError(f"{self.name} holds {len(names)} files; unpack it and name them")

    def _read_from(self, stream: Any) -> None:
        self._stream, self._read, self._direct = self.enter_context(stream), stream.read, False

    def starts_with(self, magic: bytes) -> bool:
        """Say whether the unread content starts with these bytes."""
        return bool(self._stream.peek(len(magic)).startswith(magic))


def stored_size(path: str) -> int | None:
    """Give the size of a regular file, which can be read twice, or None for anything else."""
    if path == STDIN:
        return None
    status = os.stat(path)
    return status.st_size if stat.S_ISREG(status.st_mode) else None
