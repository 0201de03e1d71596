"""The state of a whole service as one model, read without disturbing its workers."""

import asyncio
from collections import deque
from collections.abc import Sequence

from aiokafka import TopicPartition

from streamclf.config import Config
from streamclf.errors import UserError
from streamclf.kafka.cluster import Cluster, reach
from streamclf.kafka.layout import DamagedStateError, Layout
from streamclf.kafka.pipeline import open_letter
from streamclf.kafka.progress import Progress
from streamclf.kafka.reader import OutOfRangeError
from streamclf.kafka.replica import Archive, Replica

_ATTEMPTS = 3


async def export(config: Config) -> Replica:
    """One engine with every shard's waiting events and scores, and the offsets that go with it."""
    replicas = await read_shards(config)
    whole = Replica(replicas[0].engine, Progress(""))
    for shard, replica in enumerate(replicas):
        if shard:
            whole.engine.merge(replica.engine)
        for topic, offsets in replica.progress.offsets.items():
            if topic != Layout(config).lessons:
                own = {p: offset for p, offset in offsets.items() if p % len(replicas) == shard}
                whole.progress.topic_ids[topic] = replica.progress.topic_ids[topic]
                whole.progress.offsets.setdefault(topic, {}).update(own)
    return whole


async def read_shards(config: Config) -> list[Replica]:
    """Every shard's state, each having learned exactly what all of them have been taught."""
    async with reach(config.kafka) as cluster:
        archives = await _archives(config, cluster)
        for _ in range(_ATTEMPTS):
            try:
                return await _gather(archives)
            except (DamagedStateError, OutOfRangeError) as error:  # A trim can overtake a reader.
                failure = error
        raise UserError(str(failure))


async def _archives(config: Config, cluster: Cluster) -> list[Archive]:
    journal = Layout(config).journal
    found = await cluster.describe([journal])
    if not found:
        raise UserError(f"there is no service named {config.name} on this cluster; check `name`")
    shards = found[journal].partitions
    config = config.model_copy(update={"kafka": config.kafka.model_copy(update={"shards": shards})})
    layout = Layout(config)
    layout.topics = await cluster.describe(layout.internal)
    if lost := set(layout.internal) - set(layout.topics):
        raise DamagedStateError(f"topic {min(lost)} was deleted")
    return [Archive(config, layout, cluster, asyncio.to_thread, shard) for shard in range(shards)]


async def _gather(archives: Sequence[Archive]) -> list[Replica]:
    replicas = []
    for archive in archives:
        if not (replica := await archive.load(adopt=True)):
            raise UserError(f"service {archive.layout.group} has no model yet; start it first")
        await archive.catch_up(replica, await archive.cluster.end(archive.journal))
        replicas.append(replica)
    await _agree(archives, replicas)
    await _deliver(archives, replicas)
    return replicas


async def _agree(archives: Sequence[Archive], replicas: Sequence[Replica]) -> None:
    """Advance each shard until none has learned what another, as read here, has yet to teach."""
    while behind := [
        letter
        for replica in replicas
        for letter in replica.progress.peers.values()
        if letter.sequence > replicas[letter.shard].progress.sequence
    ]:
        shard = behind[0].shard
        await archives[shard].catch_up(replicas[shard], None, behind[0].sequence)


async def _deliver(archives: Sequence[Archive], replicas: Sequence[Replica]) -> None:
    """Absorb the lessons that are on their way, and those that they give rise to."""
    replies: deque[tuple[int, bytes]] = deque()

    def absorb(shard: int, lessons: bytes) -> None:
        outcomes = replicas[shard].engine.replicate(lessons)
        replies.extend((shard, outcome.replication) for outcome in outcomes if outcome.replication)

    for archive, replica in zip(archives, replicas, strict=True):
        for partition in archive.layout.peers(archive.shard):
            written = replicas[partition.partition].progress.sequence
            for lessons in await _unread(archive, replica, partition, written):
                absorb(archive.shard, lessons)
    while replies:
        sender, lessons = replies.popleft()
        for shard in set(range(len(replicas))) - {sender}:
            absorb(shard, lessons)


async def _unread(
    archive: Archive, replica: Replica, partition: TopicPartition, written: int
) -> list[bytes]:
    start, end = replica.progress.offset(partition) or 0, await archive.cluster.end(partition)
    return [
        lessons
        async for found in archive.read(partition, start, end)
        for letter in (open_letter(message.data) for message in found)
        if letter.sequence <= written
        for lessons in letter.lessons
    ]
