"""The one file format for models and for a service's state.

    "streamclf\\n"  format (u32)  CRC-32 of the rest (u32)  length of the header (u64)
    the header, as JSON: settings, other facts, and each array's name, type, shape and length
    each array's bytes, as a Zstandard frame

Numbers are little-endian. Nothing in a file is ever executed.
"""

import ast
import os
import struct
import tempfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import cramjam
import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from streamclf.arrays import State
from streamclf.errors import UserError

FORMAT = 1
SHUFFLED = "shuffled"
"""In a model file's extras: its scores are not those of a stream, so no stream continues them."""
_MAGIC = b"streamclf\n"
_PREAMBLE = struct.Struct("<10sII")
_LENGTH = struct.Struct("<Q")


@dataclass
class Snapshot:
    settings: dict[str, Any]
    """The configuration that the engine ran with, less anything about where it ran."""
    facts: dict[str, Any]
    arrays: State
    extra: dict[str, Any] = field(default_factory=dict)
    """The caller's own, such as input offsets."""

    def encode(self) -> bytes:
        return b"".join(self._parts())

    def _parts(self) -> list[Any]:
        frames = [
            cramjam.zstd.compress(_scrubbed(array), level=1) for array in self.arrays.values()
        ]
        table = [
            [name, repr(dtype_to_descr(array.dtype)), array.shape, len(frame)]
            for (name, array), frame in zip(self.arrays.items(), frames, strict=True)
        ]
        header = msgspec.json.encode([self.settings, self.facts, self.extra, table])
        body: list[Any] = [_LENGTH.pack(len(header)), header, *frames]
        checksum = 0
        for part in body:
            checksum = zlib.crc32(part, checksum)
        return [_PREAMBLE.pack(_MAGIC, FORMAT, checksum), *body]

    @classmethod
    def decode(cls, data: bytes, name: str = "the snapshot") -> Self:
        if len(data) < _PREAMBLE.size or not data.startswith(_MAGIC):
            raise UserError(f"{name} is not a streamclf model; make one with `train` or `--save`")
        _, version, checksum = _PREAMBLE.unpack_from(data)
        if version != FORMAT:
            raise UserError(f"{name} has format {version}, which needs a newer streamclf")
        body = memoryview(data)[_PREAMBLE.size :]
        try:
            if zlib.crc32(body) != checksum:
                raise ValueError("its checksum is wrong")
            return cls(*_read(body))
        except (ValueError, TypeError, SyntaxError, MemoryError, struct.error,
                msgspec.MsgspecError, cramjam.DecompressionError) as error:  # fmt: skip
            raise UserError(f"{name} is damaged ({error}); restore it from a copy") from None

    def save(self, path: Path | str) -> None:
        """Replace `path` in one step, durably. A new file is for its owner's eyes only."""
        path = Path(path).resolve()
        parts = self._parts()
        try:
            handle, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        try:
            with open(handle, "wb") as file:
                if path.exists():
                    os.chmod(draft, path.stat().st_mode)
                file.writelines(parts)
                file.flush()
                os.fsync(handle)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
        sync_directory(path.parent)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        with open(path, "rb") as file:
            start = file.read(_PREAMBLE.size)
            return cls.decode(start + file.read() if start.startswith(_MAGIC) else start, str(path))


def sync_directory(path: Path) -> None:
    """Make the creation or renaming of a file in `path` survive a power cut."""
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def _raw(array: np.ndarray) -> Any:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _scrubbed(array: np.ndarray) -> Any:
    """With zeros between the fields of records, where any leftover bytes may lie."""
    raw, gaps = _raw(array), np.ones(array.itemsize, np.bool_)
    for dtype, offset, *_ in (array.dtype.fields or {"": (array.dtype, 0)}).values():
        gaps[offset : offset + dtype.itemsize] = False
    for byte in np.flatnonzero(gaps):
        raw[byte :: array.itemsize] = 0
    return raw


def _read(body: memoryview) -> tuple[dict[str, Any], dict[str, Any], State, dict[str, Any]]:
    at = _LENGTH.size + _LENGTH.unpack_from(body)[0]
    shape_of_header = tuple[dict, dict, dict, list[tuple[str, str, list[int], int]]]  # type: ignore[type-arg]
    settings, facts, extra, table = msgspec.json.decode(
        body[_LENGTH.size : at], type=shape_of_header
    )
    arrays = {}
    for name, description, shape, length in table:
        dtype = descr_to_dtype(ast.literal_eval(description))
        if dtype.hasobject:
            raise ValueError(f"{name} is not plain data")
        array = arrays[name] = np.empty(shape, dtype)
        frame = body[at : at + length]
        if array.nbytes and cramjam.zstd.decompress_into(frame, _raw(array)) != array.nbytes:
            raise ValueError(f"{name} is cut short")
        at += length
    return settings, facts, arrays, extra
