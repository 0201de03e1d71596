"""Fetching committed records, only when asked, so that a slow consumer holds nothing extra."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

from aiokafka import TopicPartition, errors
from aiokafka.protocol.fetch import FetchRequest

from streamclf.kafka.client.cancellation import abandon
from streamclf.kafka.client.cluster import RETRY_SECONDS, Cluster
from streamclf.kafka.client.failures import OutOfRangeError, raise_for_code
from streamclf.kafka.client.record_batches import FetchedRecords, unpack

IDLE_WAIT_MS, BUSY_WAIT_MS = 250, 20
"""How long a broker may hold an empty fetch: with nothing else to do, and with records in hand."""
_FETCH_BYTES = 4 << 20
"""What one round of fetches aims to bring, over all the partitions."""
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
        self._cluster = cluster
        self._verify = verify
        self._fetches: dict[int, tuple[list[TopicPartition], asyncio.Task[list[Any]]]] = {}

    async def add(self, partition: TopicPartition, offset: int) -> None:
        await self._cluster.client.add_topic(partition.topic)
        self.positions[partition] = offset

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
                    fetched, self.positions[partition] = unpack(
                        data, self.positions[partition], aborted or (), self.partition_bytes
                    )
                    yield partition, fetched

    def close(self) -> None:
        for _, task in self._fetches.values():
            abandon(task)
        self._fetches.clear()

    async def _fetch(
        self, leader: int, partitions: list[TopicPartition], wait_ms: int
    ) -> list[Any]:
        topics = defaultdict(list)
        for partition in partitions:
            wanted = (partition.partition, self.positions[partition], self.partition_bytes)
            topics[partition.topic].append(wanted)
        request = FetchRequest(wait_ms, 1, 8 * _FETCH_BYTES, _READ_COMMITTED, list(topics.items()))
        try:
            if leader < 0:
                raise errors.LeaderNotAvailableError
            return list(self._answers(await self._cluster.client.send(leader, request)))
        except errors.KafkaError:
            await self._recover()
            return []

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
