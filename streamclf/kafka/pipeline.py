"""The loop of a shard's owner: take a batch, run it, commit all that comes of it."""

import asyncio
import logging
import time

import msgspec
from aiokafka import TopicPartition

from streamclf.kafka.cluster import Committed
from streamclf.kafka.inputs import Inputs, Taken
from streamclf.kafka.layout import DamagedStateError
from streamclf.kafka.lead import Lead
from streamclf.kafka.messages import split
from streamclf.kafka.outbox import Outbox
from streamclf.kafka.progress import Letter, Step, nested
from streamclf.kafka.replica import Archive, Replica
from streamclf.kafka.resume import noted
from streamclf.kafka.snapshots import Snapshotter
from streamclf.kafka.tasks import drop
from streamclf.kafka.writer import Parcel, Writer
from streamclf.persist.journal import Entry

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.5
_BATCH_SECONDS = 0.15
"""The engine's time for one batch of a backlog, and so the longest that a request waits for it."""
_LESSON_SECONDS = 0.1
"""Lessons alone are gathered this long, or each would cost every other shard a transaction."""
_COPY_SECONDS = 1.0
_BACKLOG = 256
_INLINE_BYTES = 100_000  # Less is compressed sooner than a thread could start on it.


class Pipeline:
    def __init__(
        self,
        archive: Archive,
        replica: Replica,
        inputs: Inputs,
        outbox: Outbox,
        writer: Writer,
        snapshotter: Snapshotter,
    ) -> None:
        self.stopping = False
        self.inputs = inputs
        self._archive, self._replica, self._outbox = archive, replica, outbox
        self._writer, self._snapshotter = writer, snapshotter
        self._committing: asyncio.Task[None] | None = None
        kafka, self._lead = archive.config.kafka, None
        if kafka.shards > 1 and kafka.labels_topic:
            self._lead = Lead(replica.settings["all"]["labels"]["memory_mb"], kafka.shards - 1)
        self._limit = 1024
        self._state_bytes = 0
        self._uncopied: dict[TopicPartition, Committed] = {}
        self._last_input = self._last_step = self._last_copy = time.monotonic()

    async def begin(self) -> None:
        """Record where the inputs start, in which topics, and under which settings."""
        positions, layout = self.inputs.positions(), self._archive.layout
        names = {*layout.inputs, *(partition.topic for partition in positions)}
        ids = {name: layout.topics[name].id for name in names}
        step = Step(nested(positions), ids, settings=self._replica.settings)
        await self._run(Entry(0), step, idle=False)
        await self._committed()

    async def run(self) -> None:
        """Until `stopping` is set. After an exception the engine may be ahead of the journal."""
        while not self.stopping:
            # A backlog is computed during the last commit. Otherwise waiting gives a fresher batch.
            if self.inputs.lag() < _BACKLOG:
                await self._committed()
            await self._find_new_partitions()
            taken = await self._take()
            idle = not taken and time.monotonic() - self._last_input > _IDLE_SECONDS
            if taken or (idle and self._owes()):
                await self._step(taken, idle)
            if self._snapshotter.due(self._state_bytes, idle):
                await self._committed()
                await self._snapshotter.start()
        if self._owes():
            await self._step(None, idle=True)
        await self._committed()

    def close(self) -> None:
        self._snapshotter.close()
        drop(self._committing)

    async def _take(self) -> Taken | None:
        hold_lessons = time.monotonic() - self._last_step < _LESSON_SECONDS
        if not self._lead:
            return await self.inputs.take(self._limit, hold_lessons)
        if self._lead.too_far(self._replica.progress.peers):
            return await self.inputs.take_letters()
        if taken := await self.inputs.take(min(self._limit, self._lead.batch_limit), hold_lessons):
            self._lead.add(taken.entry)
        return taken

    def _backlog_ms(self) -> int | None:
        return self._lead.clock_ms if self._lead and self.inputs.has_labels_to_read() else None

    def _owes(self) -> bool:
        moved = self._replica.progress.moved(self.inputs.positions())
        inputs_moved = any(topic in moved for topic in self._archive.layout.inputs)
        return inputs_moved or bool(self._uncopied) or self._outbox.owes(self._backlog_ms())

    async def _find_new_partitions(self) -> None:
        for partition in self._archive.layout.share(self._archive.shard):
            if partition not in self.inputs:
                log.info("reading new partition %s[%d]", *partition)
                await self.inputs.add(partition, await self._archive.cluster.start(partition))

    async def _step(self, taken: Taken | None, idle: bool) -> None:
        entry, letters = taken or (Entry(0), [])
        moved = self._replica.progress.moved(self.inputs.positions())
        step = Step(moved, saved=self._snapshotter.saved)
        lessons = []
        for letter in map(open_letter, letters):
            lessons += letter.lessons
            step.letters.append(msgspec.structs.replace(letter, lessons=[]))
        entry.lessons = lessons
        await self._run(entry, step, idle)
        self._last_step = time.monotonic()
        if len(entry) or lessons:
            self._last_input = self._last_step

    async def _run(self, entry: Entry, step: Step, idle: bool) -> None:
        entry.sequence = self._replica.progress.sequence + 1
        parcel = await self._archive.call(self._compute, entry, step, idle, self._backlog_ms())
        await self._committed()
        self._committing = asyncio.create_task(self._commit(entry, step, parcel))

    def _compute(self, entry: Entry, step: Step, idle: bool, backlog_ms: int | None) -> Parcel:
        began = time.thread_time()
        parcel = self._outbox.process(entry, step, idle, backlog_ms)
        if len(entry) >= min(self._limit, _BACKLOG):
            fitting = len(entry) * _BATCH_SECONDS / max(time.thread_time() - began, 1e-4)
            self._limit = int(min(max(fitting, 16), 4 * self._limit, 1 << 16))
        self._state_bytes = self._replica.engine.nbytes
        return parcel

    async def _commit(self, entry: Entry, step: Step, parcel: Parcel) -> None:
        """One transaction for the entry, all that came of it, and its offsets."""
        layout, journal = self._archive.layout, self._archive.journal
        entry.extra = msgspec.to_builtins(step, builtin_types=(bytes,))
        small = len(entry.data) + sum(map(len, entry.lessons)) < _INLINE_BYTES
        data = entry.encode() if small else await asyncio.to_thread(entry.encode)
        parcel.add(journal, split(data, layout.limits[layout.journal]))
        written = await self._writer.commit(parcel, layout.group, self._group_offsets(entry, step))
        self._replica.progress.journal_offset = written[journal][-1].stop

    def _group_offsets(self, entry: Entry, step: Step) -> dict[TopicPartition, Committed]:
        """The group's copy of the offsets costs two round trips, so most small batches skip it."""
        for topic in self._archive.layout.inputs:
            for partition, offset in step.offsets.get(topic, {}).items():
                self._uncopied[TopicPartition(topic, partition)] = noted(offset, entry.sequence)
        if 0 < len(entry) < _BACKLOG and time.monotonic() - self._last_copy < _COPY_SECONDS:
            return {}
        offsets, self._uncopied, self._last_copy = self._uncopied, {}, time.monotonic()
        return offsets

    async def _committed(self) -> None:
        if self._committing:
            await self._committing


def open_letter(data: bytes) -> Letter:
    try:
        return msgspec.msgpack.decode(data, type=Letter)
    except msgspec.DecodeError:
        raise DamagedStateError("the lessons topic holds a record that no shard wrote") from None
