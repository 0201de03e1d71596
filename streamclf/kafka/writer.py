"""Producing ready-made batches, alone or in a transaction."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager

import numpy as np
from aiokafka import AIOKafkaProducer, TopicPartition

from streamclf.config.kafka import KafkaConfig
from streamclf.jit import Ints
from streamclf.kafka import workarounds
from streamclf.kafka.batches import Packed, pack, partitions
from streamclf.kafka.security import client_options
from streamclf.kafka.tasks import gracefully
from streamclf.results import Strings


class Parcel:
    """Batches to be sent together, in order within each partition."""

    def __init__(self) -> None:
        self.batches: dict[TopicPartition, list[Packed]] = defaultdict(list)
        self.times_ms: dict[TopicPartition, int] = {}
        """For partitions whose records are not stamped with the time of sending."""

    def add(self, partition: TopicPartition, batches: Iterable[Packed]) -> None:
        self.batches[partition] += batches

    def spread(self, topic: str, count: int, limit: int, keys: Strings, values: Strings) -> None:
        """Add records to a topic of `count` partitions, each to the partition of its key."""
        self.place(topic, partitions(keys, count), limit, keys, values)

    def place(self, topic: str, chosen: Ints, limit: int, keys: Strings, values: Strings) -> None:
        for index in np.flatnonzero(np.bincount(chosen)).tolist():
            rows = np.flatnonzero(chosen == index)
            self.add(TopicPartition(topic, index), pack(keys, values, limit, rows))


class Writer:
    """After any exception it must be closed: the client cannot abort reliably. Opening another
    with the same transactional id settles whatever this one left open."""

    def __init__(self, producer: AIOKafkaProducer, transactional: bool, seconds: float) -> None:
        self._producer = producer
        self._transactional = transactional
        self._seconds = seconds

    async def send(self, parcel: Parcel) -> dict[TopicPartition, list[range]]:
        """The offsets of each batch, once the broker has acknowledged them all."""
        now = time.time_ns() // 1_000_000
        sends = [
            self._send(partition, batches, min(now, parcel.times_ms.get(partition, now)))
            for partition, batches in parcel.batches.items()
        ]
        async with asyncio.timeout(self._seconds):
            return dict(zip(parcel.batches, await asyncio.gather(*sends), strict=True))

    async def commit(
        self,
        parcel: Parcel,
        group: str = "",
        offsets: Mapping[TopicPartition, tuple[int, str]] = {},
    ) -> dict[TopicPartition, list[range]]:
        """One transaction. After an exception, nobody knows whether it happened."""
        async with asyncio.timeout(self._seconds):  # The client's commit never gives up.
            await self._producer.begin_transaction()
            # The client would commit even if a batch had been refused.
            written = await self.send(parcel)
            if offsets:
                await self._producer.send_offsets_to_transaction(offsets, group)
            await self._producer.commit_transaction()
        return written

    async def _send(
        self, partition: TopicPartition, batches: list[Packed], time_ms: int
    ) -> list[range]:
        topic, index = partition
        while index not in await self._producer.partitions_for(topic):
            await self._producer.client.force_metadata_update()
        written = []
        for packed in batches:
            batch = workarounds.Prebuilt(packed, time_ms, self._transactional)
            receipt = await (await self._producer.send_batch(batch, topic, partition=index))
            written.append(range(receipt.offset, receipt.offset + packed.records))
        return written


@asynccontextmanager
async def writer(
    kafka: KafkaConfig,
    topics: Iterable[str],
    transactional_id: str | None = None,
    seconds: int = 60,
) -> AsyncIterator[Writer]:
    """Opening one with a transactional id fences the last holder of that id."""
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
            await gracefully(producer.start())
            await producer.client.set_topics(list(topics))
        yield Writer(producer, transactional_id is not None, seconds)
    finally:
        await gracefully(workarounds.discard(producer))
