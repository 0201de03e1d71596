"""Writing snapshots, the first ones included, and trimming the topics behind them."""

import asyncio
import logging
import time
from pathlib import Path

from aiokafka import TopicPartition

from streamclf.config.section import milliseconds
from streamclf.engine import Engine
from streamclf.kafka.layout import DamagedStateError
from streamclf.kafka.messages import split
from streamclf.kafka.progress import Progress
from streamclf.kafka.replica import EXTRA, Archive, Replica, progress_of
from streamclf.kafka.resume import sequence_of
from streamclf.kafka.tasks import drop
from streamclf.kafka.writer import Parcel, Writer
from streamclf.persist.snapshot import SHUFFLED, Snapshot

log = logging.getLogger(__name__)

BUSY_RATIO, IDLE_RATIO = 4, 0.25
"""How large the journal grows, against the state, before a snapshot is worth its cost."""


class Snapshotter:
    """Saves in the background, in transactions of its own, so that results keep flowing."""

    def __init__(self, archive: Archive, replica: Replica, writer: Writer) -> None:
        self.saved = replica.progress.saved
        self._archive, self._replica, self._writer = archive, replica, writer
        self._task: asyncio.Task[None] | None = None
        self._last = time.monotonic()

    def due(self, state_bytes: int, idle: bool) -> bool:
        if self._task:
            if not self._task.done():
                return False
            self._task.result()
        kafka, unsaved = self._archive.config.kafka, self._replica.progress.weight - self.saved
        if time.monotonic() - self._last > milliseconds(kafka.snapshot_every) / 1000:
            return unsaved > 0
        ratio = IDLE_RATIO if idle else BUSY_RATIO
        return unsaved > max(kafka.snapshot_mb * 1e6, ratio * state_bytes)

    async def start(self) -> None:
        """Every entry that the engine has seen must be committed."""
        self._last = time.monotonic()
        snapshot = await self._archive.call(self._replica.snapshot)
        self._task = asyncio.create_task(self._save(snapshot))

    def close(self) -> None:
        drop(self._task)

    async def _save(self, snapshot: Snapshot) -> None:
        archive, parcel, progress = self._archive, Parcel(), progress_of(snapshot)
        size = await asyncio.to_thread(_add, parcel, archive, archive.shard, snapshot)
        state_bytes = snapshot.state.nbytes
        del snapshot
        written = await self._writer.commit(parcel)
        self.saved = progress.weight
        await archive.cluster.trim(archive.snapshots, written[archive.snapshots][0].start)
        await archive.cluster.trim(archive.journal, progress.journal_offset)
        if progress.peers and len(progress.peers) == archive.config.kafka.shards - 1:
            # What a shard has taken is safe in its own journal.
            slowest = min(peer.taken.get(archive.shard, 0) for peer in progress.peers.values())
            await archive.cluster.trim(
                TopicPartition(archive.layout.lessons, archive.shard), slowest
            )
        facts = {"shard": archive.shard, "bytes": size, "state_bytes": state_bytes}
        log.info(
            "snapshot saved", extra=facts | {"seconds": round(time.monotonic() - self._last, 3)}
        )


async def found_service(archive: Archive, writer: Writer, seed: Path | None) -> None:
    """Write every shard's first snapshot, in one transaction so that they all start alike."""
    layout, cluster = archive.layout, archive.cluster
    if any(map(sequence_of, (await cluster.committed(layout.group)).values())):
        raise DamagedStateError(f"service {layout.group} has run before, but its journal is empty")
    parcel = Parcel()

    def fill() -> None:
        for shard in range(archive.config.kafka.shards):
            model = Snapshot.load(seed) if seed else None
            _add(parcel, archive, shard, _first_state(archive, shard, model).snapshot())

    await archive.call(fill)
    await writer.commit(parcel)
    log.info("new service started", extra={"seeded": seed is not None})


def _first_state(archive: Archive, shard: int, model: Snapshot | None) -> Replica:
    layout = archive.layout
    progress = Progress(layout.topics[layout.journal].id, seeded=model is not None)
    if model is None:
        return Replica(Engine(archive.config), progress)
    # Shard 0 gets the waiting events and the scores. Labels find their way to it.
    scores = shard == 0 and not model.extra.get(SHUFFLED)
    engine = Engine.restore(model, archive.config, adopt=True, scores=scores)
    exported = progress_of(model) if EXTRA in model.extra else Progress("")
    for topic in layout.inputs:
        if exported.topic_ids.get(topic) == layout.topics[topic].id:
            progress.topic_ids[topic] = layout.topics[topic].id
            progress.offsets[topic] = exported.offsets[topic]
        elif exported.topic_ids and not shard:
            log.warning("the model was not exported from this topic %s: reading all of it", topic)
    return Replica(engine, progress)


def _add(parcel: Parcel, archive: Archive, shard: int, snapshot: Snapshot) -> int:
    topic, data = archive.layout.snapshots, snapshot.encode()
    parcel.add(TopicPartition(topic, shard), split(data, archive.layout.limits[topic]))
    return len(data)
