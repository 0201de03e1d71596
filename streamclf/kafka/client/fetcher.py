"""Fetching committed records, only when asked, so that a slow consumer holds nothing extra."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

from aiokafka import TopicPartition, errors
from aiokafka.protocol.fetch import FetchRequest

from streamclf.kafka.client import workarounds
from streamclf.kafka.client.cancellation import abandon
from streamclf.kafka.client.cluster import RETRY_SECONDS, Cluster
from streamclf.kafka.client.failures import (
    OutOfRangeError,
    TruncationError,
    raise_for_code,
    refusal_of,
)
from streamclf.kafka.client.fingerprints import Fingerprint
from streamclf.kafka.client.leader_epochs import NO_EPOCH, EpochEntry, LogPosition
from streamclf.kafka.client.record_batches import FetchedRecords, first_epoch, unpack

IDLE_WAIT_MS, BUSY_WAIT_MS = 250, 20
"""How long a broker may hold an empty fetch: with nothing else to do, and with records in hand."""
_REMOTE_WAIT_MS = 10_000
"""How long it may take over records that are known to be there. From its own disk it answers at
once, but Kafka 3.6 and 3.7 cancel a read from tiered storage when the wait is up (KIP-1018)."""
_FETCH_BYTES = 8 << 20
"""What one round of fetches aims to bring, over all the partitions. On a backlog that is one
transaction, and smaller ones cost the broker and the worker a tenth more."""
_BUFFER_BYTES = 64 << 20
"""The most that all the partitions together may ask for, however many they are."""
_READ_COMMITTED = 1
"""The protocol's code for that isolation level."""


class Fetcher:
    """After a failure it waits for `verify`, since a topic may have been replaced meanwhile."""

    def __init__(self, cluster: Cluster, verify: Callable[[Cluster], Awaitable[bool]]) -> None:
        self.positions: dict[TopicPartition, int] = {}
        """The offset to fetch next."""
        self.ends: dict[TopicPartition, int] = {}
        """Where the committed records ended at the last fetch."""
        self.with_keys = False
        """Whether the key of every record is kept."""
        self._epochs: dict[TopicPartition, list[EpochEntry]] = {}
        """The leader epochs of what has been fetched, in order."""
        self._last: dict[TopicPartition, Fingerprint | None] = {}
        self._connections: dict[TopicPartition, object] = {}
        """Over which the last records came."""
        self._cluster = cluster
        self._verify = verify
        self._fetches: dict[int, tuple[list[TopicPartition], asyncio.Task[list[Any]]]] = {}

    async def add(
        self,
        partition: TopicPartition,
        offset: int,
        epoch: EpochEntry = NO_EPOCH,
        last: Fingerprint | None = None,
    ) -> None:
        """Read a partition from a `LogPosition` on."""
        await self._cluster.client.add_topic(partition.topic)
        self.positions[partition], self._epochs[partition] = offset, [epoch]
        self._last[partition] = last

    def epoch_before(self, partition: TopicPartition, offset: int) -> EpochEntry:
        """Give the epoch of the record before an offset up to which it has fetched."""
        entries = reversed(self._epochs[partition])
        return next((entry for entry in entries if entry.start < offset), NO_EPOCH)

    @property
    def partition_bytes(self) -> int:
        """The bytes to fetch from one partition."""
        count = max(len(self.positions), 1)
        # If memory allows, enough for a producer's largest usual batch.
        return max(_FETCH_BYTES // count, min(1 << 20, _BUFFER_BYTES // count))

    def behind(self, partition: TopicPartition) -> bool:
        """Tell whether the partition may have records that have not been fetched."""
        return partition not in self.ends or self.positions[partition] < self.ends[partition]

    def request(self, partitions: Iterable[TopicPartition], wait_ms: int) -> None:
        """Start a fetch on each broker that leads one of the partitions and has none running."""
        busy = {partition for asked, _ in self._fetches.values() for partition in asked}
        by_leader = defaultdict(list)
        for partition in partitions:
            leader = self._cluster.client.cluster.leader_for_partition(partition)
            if partition not in busy:
                by_leader[-1 if leader is None else leader].append(partition)
        for leader, led in by_leader.items():
            if leader not in self._fetches:
                # Only the first partition may return a batch that is larger than its share.
                random.shuffle(led)
                self._fetches[leader] = led, asyncio.create_task(self._fetch(leader, led, wait_ms))

    async def wait(self, seconds: float = RETRY_SECONDS * 2) -> None:
        """Wait until a fetch ends, or that many seconds have passed."""
        if tasks := [task for _, task in self._fetches.values()]:
            await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        else:
            await asyncio.sleep(seconds)

    def collect(self) -> Iterator[tuple[TopicPartition, FetchedRecords]]:
        """Give what the finished fetches brought, and move the positions past it."""
        for leader in [leader for leader, (_, task) in self._fetches.items() if task.done()]:
            for partition, end, aborted, data in self._fetches.pop(leader)[1].result():
                self.ends[partition] = end
                if data:
                    yield partition, self._advance(partition, data, aborted or ())

    def close(self) -> None:
        for _, task in self._fetches.values():
            abandon(task)
        self._fetches.clear()

    def _advance(self, partition: TopicPartition, data: bytes, aborted: Any) -> FetchedRecords:
        start, known = self.positions[partition], self._epochs[partition]
        try:
            unpacked = unpack(data, start, aborted, self.partition_bytes, self.with_keys)
        except errors.CorruptRecordException:
            where = f"{partition.topic}[{partition.partition}] after offset {start}"
            raise errors.CorruptRecordException(where) from None
        self.positions[partition] = unpacked.following
        known += [entry for entry in unpacked.epochs if entry.epoch != known[-1].epoch]
        if count := len(unpacked.records):
            self._last[partition] = unpacked.records.fingerprint(count - 1)
        return unpacked.records

    async def _fetch(
        self, leader: int, partitions: list[TopicPartition], wait_ms: int
    ) -> list[Any]:
        topics = defaultdict(list)
        for partition in partitions:
            wanted = (partition.partition, self.positions[partition], self.partition_bytes)
            topics[partition.topic].append(wanted)
            if self.positions[partition] < self.ends.get(partition, 0):
                wait_ms = _REMOTE_WAIT_MS
        request = FetchRequest(wait_ms, 1, 4 * _FETCH_BYTES, _READ_COMMITTED, list(topics.items()))
        try:
            if leader < 0:
                raise errors.LeaderNotAvailableError
            answers = list(self._answers(await self._cluster.client.send(leader, request)))
        except errors.KafkaError as error:
            if refusal_of(error):
                raise
            await self._recover()
            return []
        connection = workarounds.connection_to(self._cluster.client, leader)
        for partition, *_, data in answers:
            if (epoch := first_epoch(data or b"")) is not None:
                await self._validate(partition, epoch, connection)
        return answers

    async def _validate(self, partition: TopicPartition, epoch: int, connection: object) -> None:
        """Make sure that records of another epoch or connection follow those that were read."""
        position = LogPosition(self.positions[partition], self._epochs[partition][-1])
        if epoch != position.epoch.epoch:
            offset = await self._cluster.divergence(partition, position)
            if offset is not None:
                raise TruncationError(partition.topic, partition.partition, offset)
        last, reconnected = self._last[partition], connection != self._connections.get(partition)
        if last and reconnected and await self._cluster.has_replaced(partition, last):
            raise TruncationError(partition.topic, partition.partition, last.offset)
        self._connections[partition] = connection

    def _answers(self, reply: Any) -> Iterator[tuple[TopicPartition, int, Any, bytes]]:
        for name, answers in reply.topics:
            for index, code, _, end, _, aborted, *_, data in answers:
                partition = TopicPartition(name, index)
                if code == errors.OffsetOutOfRangeError.errno:
                    raise OutOfRangeError(name, index, self.positions[partition])
                raise_for_code(code, name)
                yield partition, end, aborted, data

    async def _recover(self) -> None:
        await asyncio.sleep(RETRY_SECONDS)
        while not await self._verify(self._cluster):
            await asyncio.sleep(5 * RETRY_SECONDS)
        await self._cluster.client.force_metadata_update()
