"""Producing ready-made record batches, alone or in a transaction."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager

import numpy as np
from aiokafka import AIOKafkaProducer, TopicPartition, errors

from streamclf.config.kafka import KafkaConfig
from streamclf.jit import Ints
from streamclf.kafka.client import workarounds
from streamclf.kafka.client.cancellation import gracefully
from streamclf.kafka.client.cluster import CommittedOffset
from streamclf.kafka.client.record_batches import RecordBatch, pack, partitions
from streamclf.kafka.client.security import client_options
from streamclf.results import Strings

Acknowledged = dict[TopicPartition, list[range]]
"""For each partition, the offsets that each of its record batches was given."""
_SHORTEST_TIMEOUT_MS = 500
"""Too few transactions would finish in less."""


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
    """It must be closed after any exception, because aiokafka cannot abort reliably.

    Opening another with the same transactional id ends whatever this one left open.
    """

    def __init__(self, producer: AIOKafkaProducer, transactional: bool, seconds: float) -> None:
        self._producer = producer
        self._transactional = transactional
        self._seconds = seconds

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """Begin, and commit if the block ends well. After an exception the outcome is unknown."""
        async with asyncio.timeout(self._seconds):  # aiokafka's commit never gives up.
            await self._producer.begin_transaction()
            yield
            await self._producer.commit_transaction()

    async def send(self, batch: ProduceBatch) -> Acknowledged:
        """Send, and wait for every acknowledgement: aiokafka would commit despite a refusal."""
        now = time.time_ns() // 1_000_000
        sends = [self._send(partition, part, now) for partition, part in batch.batches.items()]
        async with asyncio.timeout(self._seconds):
            return dict(zip(batch.batches, await asyncio.gather(*sends), strict=True))

    async def send_offsets(
        self, group: str, offsets: Mapping[TopicPartition, CommittedOffset]
    ) -> None:
        """Add a consumer group's offsets to the open transaction."""
        if offsets:
            await self._producer.send_offsets_to_transaction(offsets, group)

    async def _send(
        self, partition: TopicPartition, batches: list[RecordBatch], time_ms: int
    ) -> list[range]:
        topic, index = partition
        while index not in await self._producer.partitions_for(topic):
            await self._producer.client.force_metadata_update()
        written = []
        for batch in batches:
            prebuilt = workarounds.PrebuiltBatch(batch, time_ms, self._transactional)
            sent = await self._producer.send_batch(prebuilt, topic, partition=index)
            try:
                receipt = await sent
            except errors.BrokerResponseError as error:
                raise type(error)(f"writing to topic {topic}") from None
            written.append(range(receipt.offset, receipt.offset + batch.records))
        return written


@asynccontextmanager
async def open_producer(
    kafka: KafkaConfig,
    topics: Iterable[str],
    transactional_id: str | None = None,
    seconds: int = 60,
) -> AsyncIterator[Producer]:
    """Open a producer. One with a transactional id fences the last holder of that id."""
    workarounds.install()
    producer = AIOKafkaProducer(
        client_id="streamclf",
        enable_idempotence=True,
        transactional_id=transactional_id,
        transaction_timeout_ms=1000 * seconds,
        retry_backoff_ms=50,
        **client_options(kafka),
    )
    workarounds.wrap_sequences(producer)
    try:
        async with asyncio.timeout(seconds):
            await gracefully(_start(producer))
            await producer.client.set_topics(list(topics))
        yield Producer(producer, transactional_id is not None, seconds)
    finally:
        await gracefully(workarounds.discard(producer))


async def _start(producer: AIOKafkaProducer) -> None:
    """Halve the transactions' timeout until the broker takes it: to ask its limit needs rights."""
    while True:
        try:
            await producer.start()
            return
        except errors.InvalidTransactionTimeout:
            if workarounds.halve_transaction_timeout(producer) < _SHORTEST_TIMEOUT_MS:
                raise
