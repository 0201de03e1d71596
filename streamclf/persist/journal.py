"""A journal entry: one batch of raw input, in processing order.

The engine is deterministic, so its state is a snapshot plus the entries since. Live processing and
recovery both go through `apply`, which keeps them alike.
"""

import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import cramjam
import msgspec
import numpy as np

from streamclf.errors import UserError
from streamclf.jit import Ints

if TYPE_CHECKING:
    from streamclf.engine import Engine
    from streamclf.results import Outcome

FORMAT = 1
_MAGIC = b"SCLJ"
_HEADER = struct.Struct("<4sHII")  # Magic, format, decompressed size, CRC-32 of the body.
_MAX_BYTES = 1 << 30


class DamagedEntryError(ValueError):
    """The bytes are not an entry that `Entry.encode` wrote."""


class _Stored(msgspec.Struct, array_like=True):
    sequence: int
    data: bytes
    lengths: bytes
    times_ms: bytes | None
    feedback: bytes | None
    positions: bytes | None
    source: bytes | None
    sources: list[str]
    lessons: list[bytes]
    extra: dict[str, Any]


@dataclass
class Entry:
    """Record `r` is the JSON in `data[offsets[r]:offsets[r + 1]]`. Columns are as in `Batch`."""

    sequence: int
    data: bytes = b""
    offsets: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    times_ms: Ints | None = None
    feedback: np.ndarray | None = None
    positions: Ints | None = None
    source: Ints | None = None
    sources: Sequence[str] = ("",)
    lessons: Sequence[bytes] = ()
    """What other shards learned. They are absorbed after the records."""
    extra: dict[str, Any] = field(default_factory=dict)
    """Whatever else the journal's owner needs to resume, such as its input offsets."""

    @classmethod
    def of(cls, sequence: int, payloads: Sequence[bytes], **columns: Any) -> Self:
        return cls(sequence, b"".join(payloads), np.cumsum([0, *map(len, payloads)]), **columns)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def payload(self, row: int) -> bytes:
        return self.data[self.offsets[row] : self.offsets[row + 1]]

    def encode(self) -> bytes:
        stored = _Stored(
            self.sequence,
            self.data,
            _steps(self.offsets[1:]),
            None if self.times_ms is None else _steps(self.times_ms),
            None if self.feedback is None else np.asarray(self.feedback, np.bool_).tobytes(),
            None if self.positions is None else _steps(self.positions),
            None if self.source is None else _steps(self.source),
            list(self.sources),
            list(self.lessons),
            self.extra,
        )
        plain = msgspec.msgpack.encode(stored)
        body = bytes(cramjam.zstd.compress(plain, level=1))
        return _HEADER.pack(_MAGIC, FORMAT, len(plain), zlib.crc32(body)) + body

    @classmethod
    def decode(cls, encoded: bytes) -> Self:
        """Raises `DamagedEntryError`, or `UserError` for an entry of a later format."""
        plain = _unwrap(encoded)
        try:
            stored = msgspec.msgpack.decode(plain, type=_Stored)
            entry = cls(
                stored.sequence,
                stored.data,
                _totals(bytes(8) + stored.lengths),
                None if stored.times_ms is None else _totals(stored.times_ms),
                None if stored.feedback is None else np.frombuffer(stored.feedback, np.uint8) > 0,
                None if stored.positions is None else _totals(stored.positions),
                None if stored.source is None else _totals(stored.source),
                stored.sources,
                stored.lessons,
                stored.extra,
            )
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise DamagedEntryError("its contents are malformed") from error
        if not entry._consistent():
            raise DamagedEntryError("its columns disagree")
        return entry

    def _consistent(self) -> bool:
        """Kernels check no bounds, so nothing that indexes may be taken on trust."""
        columns = (self.times_ms, self.feedback, self.positions, self.source)
        source = np.zeros(len(self), np.int64) if self.source is None else self.source
        return bool(
            all(column is None or len(column) == len(self) for column in columns)
            and self.offsets[-1] == len(self.data)
            and (self.offsets[1:] >= self.offsets[:-1]).all()
            and ((source >= 0) & (source < len(self.sources))).all()
        )


def apply(engine: "Engine", entry: Entry) -> list["Outcome"]:
    """Run an entry. Rows in the outcomes are the entry's."""
    from streamclf.records.decode import from_json

    outcomes = []
    if len(entry):
        batch = from_json([entry.data[a:b] for a, b in pairwise(entry.offsets.tolist())])
        batch.times_ms, batch.feedback = entry.times_ms, entry.feedback
        batch.positions, batch.source, batch.sources = entry.positions, entry.source, entry.sources
        outcomes += engine.process(batch)
    for lessons in entry.lessons:
        outcomes += engine.replicate(lessons)
    return outcomes


def _steps(values: Ints) -> bytes:
    """Differences between neighbours, which compress to almost nothing."""
    steps = np.array(values, "<i8")
    steps[1:] -= values[:-1]
    return steps.tobytes()


def _totals(steps: bytes) -> Ints:
    return np.frombuffer(steps, "<i8").cumsum()


def _unwrap(encoded: bytes) -> memoryview:
    if len(encoded) < _HEADER.size or not encoded.startswith(_MAGIC):
        raise DamagedEntryError("it is not a journal entry")
    _, version, size, checksum = _HEADER.unpack_from(encoded)
    body = encoded[_HEADER.size :]
    if zlib.crc32(body) != checksum or size > _MAX_BYTES:
        raise DamagedEntryError("its checksum is wrong")
    if version != FORMAT:
        raise UserError(
            f"the journal has format {version} and this release reads {FORMAT}; upgrade streamclf"
        )
    plain = np.empty(size, np.uint8).data
    try:
        written = cramjam.zstd.decompress_into(body, plain)
    except cramjam.DecompressionError as error:
        raise DamagedEntryError("it does not decompress") from error
    if written != size:
        raise DamagedEntryError("its length is wrong")
    return plain
