"""Producing ready-made record batches, alone or in a transaction.

aiokafka's own producer is not used. It commits although a batch was refused, cannot abort or stop
reliably, lets sequence numbers go negative, and passes each request through several tasks.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import numpy as np
from aiokafka import TopicPartition, errors
from aiokafka.client import AIOKafkaClient

from streamclf.config.kafka import KafkaConfig
from streamclf.jit import Ints
from streamclf.kafka.client.cluster import CommittedOffset, connect
from streamclf.kafka.client.failures import producer_error
from streamclf.kafka.client.protocol import RecordsRequest
from streamclf.kafka.client.record_batches import RecordBatch, pack, partitions
from streamclf.kafka.client.transactions import TransactionManager, back_off, by_name
from streamclf.results import Strings

Acknowledged = dict[TopicPartition, list[range]]
"""For each partition, the offsets that each of its record batches was given."""
_Unsent = dict[TopicPartition, deque[tuple[int, memoryview]]]
"""For each partition, the number of records and the bytes of each batch."""


class ProduceBatch:
    """It gathers record batches to be sent together, in order within each partition."""

    def __init__(self) -> None:
        self.batches: dict[TopicPartition, list[RecordBatch]] = defaultdict(list)

    def add(self, partition: TopicPartition, batches: Iterable[RecordBatch]) -> None:
        self.batches[partition] += batches

    def add_by_key(
        self,
        topic: str,
        count: int,
        limit: int,
        keys: Strings,
        values: Strings,
        headers: Strings | None = None,
    ) -> None:
        """Add records to a topic of `count` partitions, each to the partition of its key."""
        if count == 1:
            self.add(TopicPartition(topic, 0), pack(keys, values, limit, None, headers))
        else:
            self.add_to(topic, partitions(keys, count), limit, keys, values, headers)

    def add_to(
        self,
        topic: str,
        chosen: Ints,
        limit: int,
        keys: Strings,
        values: Strings,
        headers: Strings | None = None,
    ) -> None:
        """Add records to the `chosen` partitions, in record batches of up to `limit` bytes."""
        for index in np.flatnonzero(np.bincount(chosen)).tolist():
            rows = np.flatnonzero(chosen == index)
            self.add(TopicPartition(topic, index), pack(keys, values, limit, rows, headers))


class Producer:
    """It must be closed after any exception, and then nothing is known of what was in flight.

    Opening another with the same transactional id ends whatever this one left open.
    """

    def __init__(self, client: AIOKafkaClient, manager: TransactionManager, seconds: float) -> None:
        self.failed = False
        self._client, self._manager, self._seconds = client, manager, seconds
        self._sending, self._in_transaction = asyncio.Lock(), False

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """Commit what the block sends, if it ends well."""
        if self._in_transaction:
            raise errors.KafkaError("the last transaction was not committed")
        self._in_transaction = True
        async with asyncio.timeout(self._seconds):
            yield
            await self._manager.commit()
        self._in_transaction = False

    async def send(self, batch: ProduceBatch) -> Acknowledged:
        """Send, and wait for every acknowledgement."""
        async with asyncio.timeout(self._seconds), self._sending:
            if self.failed:
                raise errors.KafkaError("an earlier send has failed")
            try:
                await self._manager.add_partitions(batch.batches)
                return await self._deliver(batch)
            except BaseException:
                self.failed = True  # The broker may lack a sequence number that has been used.
                raise

    async def send_offsets(
        self, group: str, offsets: Mapping[TopicPartition, CommittedOffset]
    ) -> None:
        """Add a consumer group's offsets to the open transaction."""
        if offsets:
            await self._manager.add_offsets(group, offsets)

    def _numbered(self, batch: ProduceBatch) -> _Unsent:
        now, manager = time.time_ns() // 1_000_000, self._manager
        unsent: _Unsent = {partition: deque() for partition in batch.batches}
        for partition, batches in batch.batches.items():
            for one in batches:
                numbers = manager.number(partition, one.records)
                data = one.with_header(now, bool(manager.transactional_id), numbers)
                unsent[partition].append((one.records, data))
        return unsent

    async def _deliver(self, batch: ProduceBatch) -> Acknowledged:
        unsent, since = self._numbered(batch), time.monotonic()
        written: Acknowledged = {partition: [] for partition in unsent}
        while True:
            led: dict[int | None, _Unsent] = defaultdict(dict)
            for partition, queue in unsent.items():
                led[self._client.cluster.leader_for_partition(partition)][partition] = queue
            sends = [self._send_to(leader, queues, written) for leader, queues in led.items()]
            await (sends[0] if len(sends) == 1 else asyncio.gather(*sends))
            if not (unsent := {partition: queue for partition, queue in unsent.items() if queue}):
                return written
            await back_off(since)
            await self._find_leaders({partition.topic for partition in unsent})

    async def _send_to(self, leader: int | None, queues: _Unsent, written: Acknowledged) -> None:
        """Send a leader its batches, one a partition at a time, until an error that may pass."""
        try:
            while leader not in (None, -1) and any(queues.values()):
                heads = ((t, (n, q[0][1])) for (t, n), q in queues.items() if q)
                request = RecordsRequest(self._manager.transactional_id, by_name(heads))
                _acknowledge(await self._client.send(leader, request), queues, written)
        except errors.KafkaError as error:
            if not error.retriable:
                raise

    async def _find_leaders(self, topics: set[str]) -> None:
        for topic in topics:
            await self._client.add_topic(topic)
        await self._client.force_metadata_update()
        if denied := topics & self._client.cluster.unauthorized_topics:
            raise errors.TopicAuthorizationFailedError(min(denied))


def _acknowledge(reply: Any, queues: _Unsent, written: Acknowledged) -> None:
    """Take the batches that were written off their queues, and raise the others' worst error."""
    refusals = []
    for topic, answers in reply.topics:
        for index, code, offset, *_ in answers:
            partition = TopicPartition(topic, index)
            if code:
                refusals.append(producer_error(code, f"writing to topic {topic}"))
            else:
                records, _ = queues[partition].popleft()
                written[partition].append(range(offset, offset + records))
    if refusals:
        raise min(refusals, key=lambda error: error.retriable)


@asynccontextmanager
async def open_producer(
    kafka: KafkaConfig,
    topics: Iterable[str],
    transactional_id: str | None = None,
    seconds: int = 60,
) -> AsyncIterator[Producer]:
    """Open a producer. One with a transactional id fences the last holder of that id."""
    async with AsyncExitStack() as stack:
        async with asyncio.timeout(seconds):
            client = (await stack.enter_async_context(connect(kafka))).client
            manager = TransactionManager(client, transactional_id)
            await manager.start(1000 * seconds)
            await client.set_topics(list(topics))
        yield Producer(client, manager, seconds)
