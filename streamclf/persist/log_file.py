"""A file of checksummed frames that only grows, each on disk before `append` returns."""

import os
import struct
import zlib
from contextlib import suppress
from pathlib import Path

from streamclf.persist.atomic import sync_directory

_MARK = b"\0SCF"
_HEADER = struct.Struct("<4sII")  # Mark, length, CRC-32.


class DamagedLogError(ValueError):
    """A frame is bad although a later one was written, so it was once whole."""


def read_frames(data: bytes) -> tuple[list[bytes], int]:
    """Give a file's frames and their end. Anything after that is a torn last write."""
    frames, end = [], 0
    while (frame := _frame_at(data, end)) is not None:
        frames.append(frame)
        end += _HEADER.size + len(frame)
    later = end
    while (later := data.find(_MARK, later + 1)) != -1:
        if _frame_at(data, later) is not None:
            raise DamagedLogError(f"the entry at byte {end} fails its checksum")
    return frames, end


def _frame_at(data: bytes, start: int) -> bytes | None:
    if len(data) - start < _HEADER.size:
        return None
    mark, length, checksum = _HEADER.unpack_from(data, start)
    start += _HEADER.size
    if mark != _MARK or length > len(data) - start:
        return None
    frame = data[start : start + length]
    return frame if frame and zlib.crc32(frame) == checksum else None


class LogFile:
    """It appends to `path` after its first `size` bytes, and drops whatever else is there."""

    def __init__(self, path: Path, size: int = 0) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        self.size = size
        self._clean = False
        try:
            self.truncate(size)
            sync_directory(path.parent)
        except OSError:
            self.close()
            raise

    def append(self, frame: bytes) -> None:
        """Store a frame durably, or raise OSError and leave none of it."""
        self.finish_truncating()
        data = memoryview(_HEADER.pack(_MARK, len(frame), zlib.crc32(frame)) + frame)
        try:
            written = 0
            while written < len(data):
                written += os.pwrite(self._file, data[written:], self.size + written)
            os.fsync(self._file)
        except OSError:
            with suppress(OSError):
                self.truncate(self.size)
            raise
        self.size += len(data)

    def truncate(self, size: int) -> None:
        self.size, self._clean = size, False
        os.ftruncate(self._file, size)
        os.fsync(self._file)
        self._clean = True

    def finish_truncating(self) -> None:
        """Repeat the last `truncate` if it failed."""
        if not self._clean:
            self.truncate(self.size)

    def close(self) -> None:
        os.close(self._file)
