"""Writing snapshots, a new service's first ones included, and trimming the topics behind them."""

import asyncio
import logging
import time
from pathlib import Path

from streamclf.kafka.changelog import Changelog, ShardState
from streamclf.kafka.chunking import split
from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.cancellation import abandon
from streamclf.kafka.client.producer import ProduceBatch, Producer
from streamclf.kafka.progress import Progress
from streamclf.kafka.resume import sequence_of
from streamclf.kafka.topics import DamagedStateError, Topics
from streamclf.persist.snapshot import Snapshot
from streamclf.runtime.replica import Replica

log = logging.getLogger(__name__)


class Checkpointer:
    """It saves in the background, in transactions of its own, so that results keep flowing."""

    def __init__(self, changelog: Changelog, state: ShardState, producer: Producer) -> None:
        self._changelog, self._state, self._producer = changelog, state, producer
        self._saving: asyncio.Task[None] | None = None
        self._began = time.monotonic()

    def is_saving(self) -> bool:
        """Tell whether a checkpoint is under way. This raises what the last one raised."""
        if self._saving and self._saving.done():
            self._saving.result()
        return bool(self._saving and not self._saving.done())

    def is_due(self, state_bytes: int, idle: bool) -> bool:
        """Tell whether to `start` a checkpoint."""
        if self.is_saving():
            return False
        replica, seconds = self._state.replica, time.monotonic() - self._began
        return replica.policy.is_due(replica.backlog_bytes, state_bytes, seconds, idle)

    async def start(self) -> None:
        """Copy the state, and begin to save it. Every entry that it has seen must be committed."""
        self._began = time.monotonic()
        snapshot, covered = await self._changelog.call(self._state.snapshot)
        self._saving = asyncio.create_task(self._save(snapshot, covered))

    async def finish(self) -> None:
        """Wait until the last checkpoint is committed."""
        if self._saving:
            await self._saving

    def close(self) -> None:
        abandon(self._saving)

    async def _save(self, snapshot: Snapshot, covered: int) -> None:
        changelog, batch, progress = self._changelog, ProduceBatch(), Progress.of(snapshot)
        size = await asyncio.to_thread(_add, batch, changelog.topics, changelog.shard, snapshot)
        facts = {"shard": changelog.shard, "bytes": size, "state_bytes": snapshot.state.nbytes}
        del snapshot
        async with self._producer.transaction():
            written = await self._producer.send(batch)
        self._state.replica.checkpointed(covered)
        await self._trim(written[changelog.snapshots][0].start, progress)
        seconds = round(time.monotonic() - self._began, 3)
        log.info("snapshot saved", extra=facts | {"seconds": seconds})

    async def _trim(self, snapshot_offset: int, progress: Progress) -> None:
        changelog, cluster, shard = self._changelog, self._changelog.cluster, self._changelog.shard
        await cluster.trim(changelog.snapshots, snapshot_offset)
        await cluster.trim(changelog.journal, progress.journal_offset)
        if progress.peers and len(progress.peers) == changelog.config.kafka.shards - 1:
            # What a shard has consumed is safe in its own journal.
            slowest = min(peer.consumed.get(shard, 0) for peer in progress.peers.values())
            await cluster.trim(TopicPartition(changelog.topics.updates, shard), slowest)


async def bootstrap(changelog: Changelog, producer: Producer, seed: Path | None) -> None:
    """Write every shard's first snapshot, in one transaction so that they all start alike."""
    topics = changelog.topics
    if any(map(sequence_of, (await changelog.cluster.committed(topics.group)).values())):
        raise DamagedStateError(f"service {topics.group} has run before, but its journal is empty")
    batch = ProduceBatch()

    def fill() -> None:
        for shard in range(topics.kafka.shards):
            snapshot, _ = _first_state(changelog, shard, seed).snapshot()
            _add(batch, topics, shard, snapshot)

    await changelog.call(fill)
    async with producer.transaction():
        await producer.send(batch)
    log.info("new service started", extra={"seeded": seed is not None})


def _first_state(changelog: Changelog, shard: int, seed: Path | None) -> ShardState:
    topics, model = changelog.topics, Snapshot.load(seed) if seed else None
    # Shard 0 gets the pending events and the scores. Labels are forwarded to it.
    replica = Replica.start(changelog.config, model, fresh=shard > 0)
    progress = Progress(topics.info[topics.journal].id, replica.seeded)
    exported = Progress.of(model) if model else Progress()
    for topic in topics.inputs:
        topic_id = exported.topic_ids.get(topic)
        if topic_id is not None and not topics.info[topic].differs_from(topic_id):
            progress.topic_ids[topic] = topics.info[topic].id
            for index in exported.offsets.get(topic, ()):
                progress.take_over(exported, TopicPartition(topic, index))
        elif exported.topic_ids and not shard:
            log.warning("the model was not exported from this topic %s: reading all of it", topic)
    return ShardState(replica, progress)


def _add(batch: ProduceBatch, topics: Topics, shard: int, snapshot: Snapshot) -> int:
    """Add a shard's snapshot to `batch`, and give its size."""
    data = snapshot.encode()
    batch.add(TopicPartition(topics.snapshots, shard), split(data, topics.limits[topics.snapshots]))
    return len(data)
