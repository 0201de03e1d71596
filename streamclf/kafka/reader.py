"""Fetching committed records, only when asked, so that a slow consumer holds nothing extra."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

from aiokafka import TopicPartition, errors
from aiokafka.protocol.fetch import FetchRequest

from streamclf.kafka.batches import Fetched, unpack
from streamclf.kafka.cluster import RETRY_SECONDS, Cluster, check
from streamclf.kafka.tasks import drop

FETCH_BYTES = 4 << 20
_BUFFER_BYTES = 64 << 20
_READ_COMMITTED = 1


class OutOfRangeError(Exception):
    """A partition no longer holds, or has never held, the offset to be read."""

    def __init__(self, partition: TopicPartition, offset: int) -> None:
        super().__init__(f"{partition.topic}[{partition.partition}] lacks offset {offset}")


class Reader:
    """`verify` is asked after a failure, since the topic may have been replaced meanwhile."""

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
    def share(self) -> int:
        """The bytes to fetch from one partition."""
        count = max(len(self.positions), 1)
        # If memory allows, enough for a producer's largest usual batch.
        return max(FETCH_BYTES // count, min(1 << 20, _BUFFER_BYTES // count))

    def behind(self, partition: TopicPartition) -> bool:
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
        """Until a fetch ends."""
        if tasks := [task for _, task in self._fetches.values()]:
            await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        else:
            await asyncio.sleep(seconds)

    def collect(self) -> Iterator[tuple[TopicPartition, Fetched]]:
        """What the finished fetches brought."""
        for leader in [leader for leader, (_, task) in self._fetches.items() if task.done()]:
            for partition, end, aborted, data in self._fetches.pop(leader)[1].result():
                self.ends[partition] = end
                if data:
                    fetched, self.positions[partition] = unpack(
                        data, self.positions[partition], aborted or (), self.share
                    )
                    yield partition, fetched

    def close(self) -> None:
        for _, task in self._fetches.values():
            drop(task)
        self._fetches.clear()

    async def _fetch(
        self, leader: int, partitions: list[TopicPartition], wait_ms: int
    ) -> list[Any]:
        topics = defaultdict(list)
        for partition in partitions:
            wanted = (partition.partition, self.positions[partition], self.share)
            topics[partition.topic].append(wanted)
        request = FetchRequest(wait_ms, 1, 8 * FETCH_BYTES, _READ_COMMITTED, list(topics.items()))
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
                    raise OutOfRangeError(partition, self.positions[partition])
                check(code, name)
                yield partition, end, aborted, data

    async def _recover(self) -> None:
        await asyncio.sleep(RETRY_SECONDS)
        while not await self._verify(self._cluster):
            await asyncio.sleep(5 * RETRY_SECONDS)
        await self._cluster.client.force_metadata_update()
