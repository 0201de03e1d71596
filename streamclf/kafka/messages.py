"""Messages of any size on the service's own topics, as runs of records below the broker's limit."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import closing
from typing import NamedTuple

from aiokafka import TopicPartition

from streamclf.kafka.batches import BATCH_BYTES, HEADROOM, Fetched, Packed, pack, strings
from streamclf.kafka.cluster import Cluster
from streamclf.kafka.layout import Layout
from streamclf.kafka.reader import Reader

_MORE, _LAST = b"+", b"."
_NO_KEY = strings([b""])


class Message(NamedTuple):
    data: bytes
    offset: int
    """Of its last record."""
    time_ms: int


Fetches = AsyncGenerator[list[Message], None]


def split(message: bytes, limit: int) -> Iterator[Packed]:
    """The batches of one message, which must all be sent in one transaction."""
    step, view = min(limit, BATCH_BYTES) - HEADROOM - 1, memoryview(message)
    for at in range(0, len(view), step):
        flag = _MORE if at + step < len(view) else _LAST
        yield from pack(_NO_KEY, strings([flag + view[at : at + step]]), limit)


class Joiner:
    """The reverse of `split`. A stray record comes out as a message that will not decode."""

    def __init__(self) -> None:
        self._parts: list[memoryview] = []

    def __bool__(self) -> bool:
        """Whether it holds part of a message."""
        return bool(self._parts)

    def feed(self, fetched: Fetched) -> list[Message]:
        messages = []
        places = zip(fetched.positions.tolist(), fetched.times_ms.tolist(), strict=True)
        for value, (offset, time_ms) in zip(fetched.values(), places, strict=True):
            self._parts.append(memoryview(value)[1:])
            if not value.startswith(_MORE):
                messages.append(Message(b"".join(self._parts), offset, time_ms))
                self._parts.clear()
        return messages


async def read(
    cluster: Cluster, layout: Layout, partition: TopicPartition, start: int, end: int | None
) -> Fetches:
    """The messages from offset `start` up to at least `end`, or for ever, a fetch at a time."""
    joiner = Joiner()
    with closing(Reader(cluster, layout.refresh)) as reader:
        await reader.add(partition, start)
        while end is None or reader.positions[partition] < end or joiner:
            reader.request([partition], 250)
            await reader.wait()
            for _, fetched in reader.collect():
                if messages := joiner.feed(fetched):
                    yield messages
            if joiner and not reader.behind(partition):  # It will never be finished.
                yield [Message(b"", reader.positions[partition] - 1, 0)]
                return
