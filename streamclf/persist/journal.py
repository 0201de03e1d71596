"""A journal entry: one batch of raw input, in processing order.

The engine is deterministic, so its state is a snapshot plus the entries since. An entry is stored
as follows, with the same header in every format, so that any release can name a later one.

    "SCLJ"  format (u16)  size when decompressed (u32)  CRC-32 of the rest (u32)
    a MessagePack map, as a Zstandard frame
"""

import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self

import msgspec
import numpy as np

from streamclf.jit import Bytes, Ints
from streamclf.persist.format1.journal import migrate_entry
from streamclf.persist.versions import FORMAT, REVISION, refuse_newer
from streamclf.persist.zstandard import zstd

_COMPRESSION: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.hash_log: 12,
}
"""Records repeat their neighbours most, so a small table loses little and saves a quarter."""
_MAGIC = b"SCLJ"
_HEADER = struct.Struct("<4sHII")
_MAX_BYTES = 1 << 30
"""No checksum covers the header, so a size above this is taken for damage and not allocated."""
_MALFORMED = (
    msgspec.DecodeError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
)
"""What decoding or migrating a body of the wrong shape can raise."""


class DamagedEntryError(ValueError):
    """The bytes are not an entry that `JournalEntry.encode` wrote."""


class _StoredEntry(msgspec.Struct, omit_defaults=True):
    """A `JournalEntry` as it is stored, with its columns of integers delta-encoded."""

    revision: int
    sequence: int
    codec: str
    data: bytes
    lengths: bytes
    sources: list[str]
    received_ms: int = 0
    times_ms: bytes | None = None
    feedback: bytes | None = None
    positions: bytes | None = None
    source: bytes | None = None
    schemas: dict[int, str] = {}
    metadata: dict[str, list[str | None]] = {}
    command: bytes = b""
    skipped: list[int] = []
    embeddings: list[bytes] = []
    fingerprint: str = ""
    replication: list[bytes] = []
    replicates_first: bool = False
    defaults_until: tuple[int, int] | None = None
    settings: dict[str, Any] | None = None
    extra: dict[str, Any] = {}


@dataclass
class JournalEntry:
    """Record `r` is `data[offsets[r]:offsets[r + 1]]`. The other columns are those of `Batch`."""

    sequence: int = 0
    """The entry's number, which is one more than that of the entry before it."""
    data: bytes = b""
    offsets: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    times_ms: Ints | None = None
    feedback: np.ndarray | None = None
    positions: Ints | None = None
    source: Ints | None = None
    sources: Sequence[str] = ("",)
    metadata: dict[str, list[str | None]] = field(default_factory=dict)
    """Each record's `@key` and the like, for those of them that the settings name."""
    keys_and_headers: tuple[Bytes, Ints] | None = None
    """These are the records' own, as they were fetched from Kafka. They are not stored."""
    decoded: Any = None
    """The records as a `Batch`, if they were decoded ahead of their turn. It is not stored."""
    received_ms: int = 0
    """When the service took the records in, so that a replay sees the same time pass; or zero."""
    codec: str = "json"
    """The name of the codec that decodes the records."""
    schemas: dict[int, str] = field(default_factory=dict)
    """The layouts that framed records need, by their ids, so that no replay asks the registry."""
    command: bytes = b""
    """A step of an undo or an erasure (see `runtime.commands`), which is taken last."""
    skipped: Sequence[int] = ()
    """The rows that are refused unread, because they are known to kill the worker."""
    embeddings: list[bytes] = field(default_factory=list)
    """Each row's vector from the sentence encoder, if it has one, so that no replay encodes."""
    fingerprint: str = ""
    """That of the sentence encoder."""
    replication: Sequence[bytes] = ()
    """Other shards' replicated examples, which are learned after the records."""
    replicates_first: bool = False
    """Whether they are learned before the records instead."""
    defaults_until: tuple[int, int] | None = None
    """The `Watermark` up to which this entry gives default labels, if they are being held back."""
    settings: dict[str, Any] | None = None
    """The settings that hold from this entry on, so that a replay changes them here too."""
    extra: dict[str, Any] = field(default_factory=dict)
    """Whatever else the journal's owner needs to resume, such as its input offsets."""
    revision: int = REVISION
    """The revision of the engine that first applied the entry."""

    @classmethod
    def of(cls, sequence: int, payloads: Sequence[bytes], **columns: Any) -> Self:
        return cls(sequence, b"".join(payloads), np.cumsum([0, *map(len, payloads)]), **columns)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def nbytes(self) -> int:
        """The size of the records, all that goes with them, and the replicated examples."""
        metadata = (filter(None, column) for column in self.metadata.values())
        parts = (self.schemas.values(), self.embeddings, self.replication, *metadata)
        return len(self.data) + sum(sum(map(len, part)) for part in parts)

    def payload(self, row: int) -> bytes:
        return self.data[self.offsets[row] : self.offsets[row + 1]]

    def payloads(self, rows: range | None = None) -> list[bytes]:
        offsets = self.offsets if rows is None else self.offsets[rows.start : rows.stop + 1]
        return [self.data[begin:end] for begin, end in pairwise(offsets.tolist())]

    def name_of(self, row: int) -> str:
        """Name a record by its place in its source or, if it has none, in the journal."""
        if self.source is None or self.positions is None:
            return f"entry-{self.sequence}-{row}"
        return f"{self.sources[self.source[row]]}{self.positions[row]}"

    def encode(self) -> bytes:
        stored = _StoredEntry(
            revision=self.revision,
            sequence=self.sequence,
            codec=self.codec,
            schemas=self.schemas,
            data=self.data,
            lengths=_deltas(self.offsets[1:]),
            sources=list(self.sources),
            received_ms=self.received_ms,
            times_ms=None if self.times_ms is None else _deltas(self.times_ms),
            feedback=None if self.feedback is None else self.feedback.astype(np.bool_).tobytes(),
            positions=None if self.positions is None else _deltas(self.positions),
            source=None if self.source is None else _deltas(self.source),
            metadata=self.metadata,
            command=self.command,
            skipped=list(self.skipped),
            embeddings=self.embeddings,
            fingerprint=self.fingerprint,
            replication=list(self.replication),
            replicates_first=self.replicates_first,
            defaults_until=self.defaults_until,
            settings=self.settings,
            extra=self.extra,
        )
        plain = msgspec.msgpack.encode(stored)
        body = zstd.compress(plain, options=_COMPRESSION)
        return _HEADER.pack(_MAGIC, FORMAT, len(plain), zlib.crc32(body)) + body

    @classmethod
    def decode(cls, encoded: bytes) -> Self:
        """Read an entry, or raise `DamagedEntryError` or `NewerReleaseError`."""
        format_, plain = _unwrap(encoded)
        try:
            fields = msgspec.msgpack.decode(plain)
            fields = migrate_entry(fields) if format_ == 1 else fields
            refuse_newer("the journal", revision=fields["revision"])
            entry = cls._from_stored(msgspec.convert(fields, _StoredEntry))
        except _MALFORMED as error:
            raise DamagedEntryError("its contents are malformed") from error
        if not entry._is_consistent():
            raise DamagedEntryError("its columns disagree")
        return entry

    @classmethod
    def _from_stored(cls, stored: _StoredEntry) -> Self:
        flags = stored.feedback
        return cls(
            revision=stored.revision,
            sequence=stored.sequence,
            codec=stored.codec,
            schemas=stored.schemas,
            data=stored.data,
            offsets=_running_sums(bytes(8) + stored.lengths),
            sources=stored.sources,
            received_ms=stored.received_ms,
            times_ms=None if stored.times_ms is None else _running_sums(stored.times_ms),
            feedback=None if flags is None else np.frombuffer(flags, np.uint8) > 0,
            positions=None if stored.positions is None else _running_sums(stored.positions),
            source=None if stored.source is None else _running_sums(stored.source),
            metadata=stored.metadata,
            command=stored.command,
            skipped=stored.skipped,
            embeddings=stored.embeddings,
            fingerprint=stored.fingerprint,
            replication=stored.replication,
            replicates_first=stored.replicates_first,
            defaults_until=stored.defaults_until,
            settings=stored.settings,
            extra=stored.extra,
        )

    def _is_consistent(self) -> bool:
        """Check everything that will index an array, because kernels check no bounds."""
        columns = [self.times_ms, self.feedback, self.positions, self.source]
        source = np.zeros(len(self), np.int64) if self.source is None else self.source
        return bool(
            all(column is None or len(column) == len(self) for column in columns)
            and all(len(column) == len(self) for column in self.metadata.values())
            and len(self.embeddings) in (0, len(self))
            and self.offsets[-1] == len(self.data)
            and (self.offsets[1:] >= self.offsets[:-1]).all()
            and ((source >= 0) & (source < len(self.sources))).all()
        )


def _deltas(values: Ints) -> bytes:
    """Give the differences between neighbours, which compress to almost nothing."""
    deltas = np.array(values, "<i8")
    deltas[1:] -= values[:-1]
    return deltas.tobytes()


def _running_sums(deltas: bytes) -> Ints:
    return np.frombuffer(deltas, "<i8").cumsum()


def _unwrap(encoded: bytes) -> tuple[int, bytes]:
    """Check the header, and give the format and the decompressed body."""
    if len(encoded) < _HEADER.size or not encoded.startswith(_MAGIC):
        raise DamagedEntryError("it is not a journal entry")
    _, format_, size, checksum = _HEADER.unpack_from(encoded)
    body = encoded[_HEADER.size :]
    if zlib.crc32(body) != checksum or size > _MAX_BYTES or not format_:
        raise DamagedEntryError("its checksum is wrong")
    refuse_newer("the journal", format_)
    try:
        plain = zstd.ZstdDecompressor().decompress(body, max_length=size + 1)
    except zstd.ZstdError as error:
        raise DamagedEntryError("it does not decompress") from error
    if len(plain) != size:
        raise DamagedEntryError("its length is wrong")
    return format_, plain
