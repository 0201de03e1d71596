"""Kafka's record batches (magic 2, from KIP-98), to and from columns."""

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import cramjam
import numpy as np
from aiokafka.codec import snappy_decode
from aiokafka.errors import CorruptRecordException
from google_crc32c import value as crc32c

from streamclf.errors import UserError
from streamclf.jit import Bytes, Ints
from streamclf.kafka.client import wire
from streamclf.kafka.client.fingerprints import Fingerprint
from streamclf.kafka.client.leader_epochs import EpochEntry
from streamclf.results import Strings

_HEADER = struct.Struct(">qiibIhiqqqhii")
_LENGTH_END, _MAGIC_AT, _CRC_END = 12, 16, 21
"""Places in the header. The length and the checksum each cover all that follows them."""
_CODEC, _LOG_APPEND_TIME, _TRANSACTIONAL, _CONTROL = 7, 8, 16, 32
"""The masks of the header's attributes."""
_SNAPPY = 2
_STREAMS: dict[int, Callable[[Any, Any], int]] = {
    1: cramjam.gzip.decompress_into,
    3: cramjam.lz4.decompress_into,
    4: cramjam.zstd.decompress_into,
}
"""The other codecs, by their numbers in the attributes."""
_FRAME_BYTES = 64
"""The most that any codec's header and trailer take."""
BATCH_BYTES = 1_000_000
"""The largest batch that is built, which a broker takes by default."""
INFLATED_BYTES = 128 << 20
"""The most that one compressed batch may expand to."""
HEADROOM = _HEADER.size + wire.OVERHEAD
"""What a batch of one record adds to its key and value."""


class _BatchHeader(NamedTuple):
    """The fields of `_HEADER`, in the protocol's order. The last four are the producer's id and
    epoch, the first record's sequence number, and the number of records."""

    first_offset: int
    length: int
    leader_epoch: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    first_time: int
    last_time: int
    producer: int
    epoch: int
    sequence: int
    records: int


@dataclass(frozen=True)
class FetchedRecords:
    """It holds records of one partition. Value `r` is `data[offsets[r]:offsets[r + 1]]`."""

    data: Bytes
    offsets: Ints
    positions: Ints
    """Each record's offset in its partition."""
    times_ms: Ints
    metadata: Strings | None = None
    """The records' keys and headers, which `headers` reads, if any was kept."""

    @classmethod
    def of(cls, values: Sequence[bytes], positions: Sequence[int], times: Sequence[int]) -> Self:
        return cls(*strings(values), np.array(positions, np.int64), np.array(times, np.int64))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        return cls(
            *joined([Strings(part.data, part.offsets) for part in parts]),
            np.concatenate([part.positions for part in parts]),
            np.concatenate([part.times_ms for part in parts]),
            joined([part.metadata or blanks(len(part)) for part in parts])
            if any(part.metadata for part in parts)
            else None,
        )

    def __len__(self) -> int:
        return len(self.positions)

    def values(self) -> list[bytes]:
        return Strings(self.data, self.offsets).tolist()

    def fingerprint(self, row: int) -> Fingerprint:
        value = self.data[self.offsets[row] : self.offsets[row + 1]]
        return Fingerprint(int(self.positions[row]), crc32c(value.data) ^ int(self.times_ms[row]))

    def between(self, begin: int, end: int) -> "FetchedRecords":
        return FetchedRecords(
            *_between(Strings(self.data, self.offsets), begin, end),
            self.positions[begin:end],
            self.times_ms[begin:end],
            _between(self.metadata, begin, end) if self.metadata else None,
        )

    def reordered(self, rows: Ints) -> "FetchedRecords":
        """Give the same records in the order of `rows`."""
        return FetchedRecords(
            *gathered(Strings(self.data, self.offsets), rows),
            self.positions[rows],
            self.times_ms[rows],
            gathered(self.metadata, rows) if self.metadata else None,
        )


def _between(items: Strings, begin: int, end: int) -> Strings:
    offsets = items.offsets[begin : end + 1]
    return Strings(items.data[offsets[0] : offsets[-1]], offsets - offsets[0])


def gathered(items: Strings, rows: Ints) -> Strings:
    """Give the strings at `rows`, of which none is named twice."""
    data, offsets = np.empty_like(items.data), np.empty(len(rows) + 1, np.int64)
    wire.gather(*items, rows, data, offsets)
    return Strings(data[: offsets[-1]], offsets)


def blanks(count: int) -> Strings:
    return Strings(np.empty(0, np.uint8), np.zeros(count + 1, np.int64))


def strings(items: Sequence[bytes]) -> Strings:
    data = np.frombuffer(bytearray().join(items), np.uint8)
    return Strings(data, np.cumsum([0, *map(len, items)]))


def joined(parts: Sequence[Strings]) -> Strings:
    if len(parts) == 1:
        return parts[0]
    data = np.concatenate([part.data[: part.offsets[-1]] for part in parts])
    return Strings(data, np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]).cumsum())


class Unpacked(NamedTuple):
    """What one fetch brought from one partition."""

    records: FetchedRecords
    following: int
    """The offset to fetch next."""
    epochs: list[EpochEntry]
    """The leader epochs of the batches that were read."""


def unpack(
    data: bytes,
    start: int,
    aborted: Iterable[tuple[int, int]],
    budget: int,
    with_keys: bool = False,
) -> Unpacked:
    """Give the committed records of a fetch from offset `start` on.

    `aborted` has the producer and the first offset of each aborted transaction. Reading stops
    after the batch that takes the decompressed size past `budget`.
    """
    sources: list[bytes | memoryview] = [data]  # Only compressed batches are copied, to follow it.
    epochs: list[EpochEntry] = []
    table, size, count, following, read, joined_size = [], 0, 0, start, 0, len(data)
    for header, body, wanted in _committed(_split(data), aborted):
        end = read = read + _LENGTH_END + header.length
        following = max(following, header.first_offset + header.last_offset_delta + 1)
        if not epochs or epochs[-1].epoch != header.leader_epoch:
            epochs.append(EpochEntry(header.leader_epoch, header.first_offset))
        if wanted and header.records > 0:
            if codec := header.attributes & _CODEC:
                sources.append(body := _inflate(body, codec))
                end = joined_size = joined_size + len(body)
            own_times = not header.attributes & _LOG_APPEND_TIME
            time = header.first_time if own_times else header.last_time
            table.append((end - len(body), end, header.first_offset, time, own_times))
            size += len(body)
            count += min(header.records, len(body))
        if size > budget:
            break
    records = _records(b"".join(sources), table, size, count, start, with_keys)
    return Unpacked(records, following, epochs)


def first_epoch(data: bytes) -> int | None:
    """Give the leader epoch of a fetch's first batch, if it has one."""
    if len(data) < _HEADER.size:
        return None
    return _BatchHeader._make(_HEADER.unpack_from(data)).leader_epoch


def batch_limit(settings: Mapping[str, str]) -> int:
    """Give the size of the largest uncompressed batch that a topic with these settings takes.

    A topic with a codec of its own compresses each batch and then checks its size again, and bytes
    that do not compress grow: by a sixth at worst with Snappy, and far less with the others.
    """
    limit = int(settings.get("max.message.bytes", BATCH_BYTES))
    codec = settings.get("compression.type", "producer")
    if codec in ("producer", "uncompressed"):
        return limit
    return limit - limit // (7 if codec == "snappy" else 128) - _FRAME_BYTES


def _split(data: bytes) -> Iterator[tuple[_BatchHeader, memoryview]]:
    view, at = memoryview(data), 0
    while at + _HEADER.size <= len(view):
        header = _BatchHeader._make(_HEADER.unpack_from(view, at))
        end = at + _LENGTH_END + header.length
        if header.magic != 2:
            raise UserError("a topic holds records from before Kafka 0.11; copy them to a new one")
        if end > len(view):  # The broker cuts the last batch short.
            return
        if end < at + _HEADER.size or crc32c(view[at + _CRC_END : end]) != header.crc:
            raise CorruptRecordException
        yield header, view[at + _HEADER.size : end]
        at = end


def _committed(
    batches: Iterable[tuple[_BatchHeader, memoryview]], aborted: Iterable[tuple[int, int]]
) -> Iterator[tuple[_BatchHeader, memoryview, bool]]:
    """Give each batch, and whether it holds data that was not aborted."""
    upcoming = sorted(aborted, key=lambda transaction: -transaction[1])
    aborting = set()
    for header, body in batches:
        while upcoming and upcoming[-1][1] <= header.first_offset:
            aborting.add(upcoming.pop()[0])
        control = header.attributes & _CONTROL
        # A marker's key ends in 0 for an abort. The log cleaner can leave a marker empty.
        if control and bytes(body[8:9]) == b"\0":
            aborting.discard(header.producer)
        undone = header.attributes & _TRANSACTIONAL and header.producer in aborting
        yield header, body, not (control or undone)


def _inflate(body: memoryview, codec: int) -> memoryview:
    if codec == _SNAPPY:  # It cannot expand more than about twentyfold.
        with suppress(cramjam.DecompressionError, struct.error):
            return memoryview(snappy_decode(body))
    elif codec in _STREAMS:
        for room in (min(16 * len(body), INFLATED_BYTES), INFLATED_BYTES):
            out = np.empty(room, np.uint8)
            with suppress(cramjam.DecompressionError):
                return out[: _STREAMS[codec](body, out)].data
    # One record that is not JSON stands for the batch, and becomes its dead letter.
    notice = b"a compressed batch that does not expand within %d MiB" % (INFLATED_BYTES >> 20)
    return next(pack(strings([b""]), strings([notice]), 1024)).data[_HEADER.size :].data


def _records(
    body: bytes, table: list[Any], size: int, count: int, start: int, with_keys: bool
) -> FetchedRecords:
    if not count:
        return FetchedRecords.of([], [], [])
    values, metadata = (
        Strings(np.empty(size, np.uint8), np.empty(count + 1, np.int64)) for _ in range(2)
    )
    positions, times = np.empty(count, np.int64), np.empty(count, np.int64)
    source, batches = np.frombuffer(body, np.uint8), np.array(table, np.int64)
    count = wire.unpack(source, batches, start, with_keys, values, metadata, positions, times)
    if count < 0:
        raise CorruptRecordException
    return FetchedRecords(
        *_between(values, 0, count),
        positions[:count],
        times[:count],
        _between(metadata, 0, count) if metadata.offsets[count] else None,
    )


class RecordBatch(NamedTuple):
    """A batch to be produced, with room at the start of `data` for the header."""

    data: Bytes
    records: int

    def with_header(
        self, time_ms: int, transactional: bool, producer: tuple[int, int, int]
    ) -> memoryview:
        """Give the bytes to send. `producer` is an id, an epoch and a sequence number."""
        length, attributes = len(self.data) - _LENGTH_END, _TRANSACTIONAL * transactional
        fields = (attributes, self.records - 1, time_ms, time_ms, *producer, self.records)
        _HEADER.pack_into(self.data.data, 0, 0, length, -1, 2, 0, *fields)
        crc = crc32c(self.data[_CRC_END:].data)
        struct.pack_into(">I", self.data.data, _MAGIC_AT + 1, crc)
        return self.data.data


def pack(
    keys: Strings,
    values: Strings,
    limit: int,
    rows: Ints | None = None,
    headers: Strings | None = None,
) -> Iterator[RecordBatch]:
    """Give batches of at most `limit` bytes. A record too long for one gets a batch of its own."""
    rows = np.arange(len(values.offsets) - 1) if rows is None else rows
    headers = headers or blanks(0)
    content = int(keys.offsets[-1] + values.offsets[-1] + headers.offsets[-1])
    whole = content + HEADROOM + wire.OVERHEAD * len(rows)
    room = limit = min(limit, BATCH_BYTES, whole)
    while len(rows):
        out = np.empty(room, np.uint8)
        count, end = wire.pack(
            keys, values, headers, rows if room <= limit else rows[:1], out, _HEADER.size
        )
        if count:
            yield RecordBatch(out[:end], count)
        rows, room = rows[count:], limit if count else whole


def partitions(keys: Strings, count: int) -> Ints:
    """Give the partition to which the Java client would send each key."""
    hashes = np.zeros(len(keys.offsets) - 1, np.int64)
    if count > 1:
        wire.murmur2(*keys, hashes)
    return hashes % count


def warm_up() -> None:
    """Compile or load every kernel, which must not happen on the event loop."""
    one = strings([b"x"])
    partitions(one, 2)
    batch = next(pack(one, one, 1024)).with_header(0, False, (-1, -1, -1))
    unpack(bytes(batch), 0, [], 1024).records.reordered(np.zeros(1, np.int64))
