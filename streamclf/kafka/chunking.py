"""Messages of any size on the service's own topics, as runs of records below the broker's limit.

The first byte of each record says whether more of its message follows.
"""

from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.cluster import Cluster
from streamclf.kafka.client.fetcher import IDLE_WAIT_MS, Fetcher
from streamclf.kafka.client.record_batches import (
    BATCH_BYTES,
    HEADROOM,
    FetchedRecords,
    RecordBatch,
    pack,
    strings,
)
from streamclf.kafka.topics import Topics

_MORE, _LAST = b"+", b"."
_NO_KEY = strings([b""])


class Reassembled(NamedTuple):
    """A whole message, with the offset and the timestamp of its last record."""

    data: bytes
    offset: int
    time_ms: int


def split(message: bytes, limit: int) -> Iterator[RecordBatch]:
    """Give the record batches of one message, which must all be sent in one transaction."""
    size, view = min(limit, BATCH_BYTES) - HEADROOM - 1, memoryview(message)
    for at in range(0, len(view), size):
        flag = _MORE if at + size < len(view) else _LAST
        yield from pack(_NO_KEY, strings([flag + view[at : at + size]]), limit)


def unsplit(messages: Iterable[bytes], limit: int) -> Iterator[RecordBatch]:
    """Give each message one record, so that others may write between them. One too long is lost."""
    values = [_LAST + each for each in messages if len(each) < min(limit, BATCH_BYTES) - HEADROOM]
    return pack(strings([b""] * len(values)), strings(values), limit)


class Reassembler:
    """It reverses `split`. A foreign record comes out as a message that will not decode."""

    def __init__(self) -> None:
        self._chunks: list[memoryview] = []

    @property
    def unfinished(self) -> bool:
        """Whether it holds part of a message."""
        return bool(self._chunks)

    def feed(self, fetched: FetchedRecords) -> list[Reassembled]:
        """Give the messages that these records complete."""
        messages = []
        places = zip(fetched.positions.tolist(), fetched.times_ms.tolist(), strict=True)
        for value, (offset, time_ms) in zip(fetched.values(), places, strict=True):
            self._chunks.append(memoryview(value)[1:])
            if not value.startswith(_MORE):
                messages.append(Reassembled(b"".join(self._chunks), offset, time_ms))
                self._chunks.clear()
        return messages


async def read_messages(
    cluster: Cluster, topics: Topics, partition: TopicPartition, start: int, end: int | None
) -> AsyncGenerator[list[Reassembled], None]:
    """Give the messages from offset `start` to at least `end`, or for ever, a fetch at a time."""
    reassembler = Reassembler()
    with closing(Fetcher(cluster, topics.refresh)) as fetcher:
        await fetcher.add(partition, start)
        while end is None or fetcher.positions[partition] < end or reassembler.unfinished:
            fetcher.request([partition], IDLE_WAIT_MS)
            await fetcher.wait()
            for _, fetched in fetcher.collect():
                if messages := reassembler.feed(fetched):
                    yield messages
            if reassembler.unfinished and not fetcher.behind(partition):  # It will never end.
                yield [Reassembled(b"", fetcher.positions[partition] - 1, 0)]
                return
