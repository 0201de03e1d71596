"""The loop of a shard's owner: poll a batch, apply it, and commit all that comes of it.

On a backlog the entries overlap: one is decoded, one in the engine, one serialised and one sent.
`StreamTask._process` and `StreamTask._commit` hold the whole commit order, step by step.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Iterator
from functools import partial

import msgspec

from streamclf.kafka import metadata
from streamclf.kafka.changelog import Changelog, ShardState
from streamclf.kafka.checkpoints import Checkpointer
from streamclf.kafka.chunking import split
from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.cancellation import abandon
from streamclf.kafka.client.cluster import CommittedOffset
from streamclf.kafka.client.leader_epochs import LogPosition
from streamclf.kafka.client.producer import ProduceBatch, Producer
from streamclf.kafka.command_desk import CommandDesk
from streamclf.kafka.default_hold import DefaultHold
from streamclf.kafka.output_builder import OutputBuilder, OutputPart
from streamclf.kafka.partition_group import PartitionGroup, Polled
from streamclf.kafka.progress import Commit, OnCommit, ProgressDelta, ShardUpdate, by_topic
from streamclf.kafka.registry_client import RegistryClient
from streamclf.kafka.resume import own_offset
from streamclf.kafka.schema_resolver import SchemaResolver
from streamclf.kafka.skew import SkewLimit
from streamclf.persist.journal import JournalEntry
from streamclf.records.framing import schema_ids
from streamclf.results import Outcome
from streamclf.runtime import commands
from streamclf.runtime.backstop import PIECES, Backstop

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.5
"""The input counts as idle after this long without a record."""
_BATCH_SECONDS = 0.15
"""The engine's time for one batch of a backlog, and so the longest that a request waits for it."""
_ENCODING_SECONDS = 1.5
"""The same with a sentence encoder, which needs many texts at a time to be at its fastest."""
_FEWEST_RECORDS, _FIRST_RECORDS, _MOST_RECORDS = 16, 1024, 1 << 16
"""The bounds and the first value of the batch size, which adapts to `_BATCH_SECONDS`."""
_COMMITS = 2
"""So many entries may be on their way to Kafka while the engine takes the next."""
_WATCHED_RECORDS = (_COMMITS + 2) * _MOST_RECORDS
"""The last owner may have died of any record in the batches that it had not committed."""
_BACKLOG_RECORDS = 256
"""From this many records on, throughput matters more than latency."""
_UPDATE_SECONDS = 0.1
"""Updates alone are gathered this long, or each would cost every other shard a transaction."""
_GROUP_OFFSETS_SECONDS = 1.0
"""The group's copy of the offsets costs two round trips, so it is sent this rarely, and when the
input has been caught up with."""
_INLINE_BYTES = 100_000
"""Fewer bytes are serialised sooner than a thread could start on them."""


class StreamTask:
    """After an exception its state may be ahead of the journal, and must be thrown away."""

    def __init__(
        self,
        changelog: Changelog,
        state: ShardState,
        inputs: PartitionGroup,
        outputs: OutputBuilder,
        producer: Producer,
        checkpointer: Checkpointer,
        backstop: Backstop,
        desk: CommandDesk,
        resolver: SchemaResolver | None,
        on_commit: OnCommit,
    ) -> None:
        self.stopping = False
        self.inputs = inputs
        self._changelog, self._topics, self._state = changelog, changelog.topics, state
        self._outputs, self._producer, self._checkpointer = outputs, producer, checkpointer
        self._backstop, self._desk, self._resolver = backstop, desk, resolver
        self._on_commit = on_commit
        self._to_watch = _WATCHED_RECORDS if state.progress.sequence else 0
        """How many more records the backstop watches, unless they run out first."""
        self._commits: deque[asyncio.Task[None]] = deque()
        self._skew: SkewLimit | None = None
        self._hold: DefaultHold | None = None
        self._metadata: list[str] = []
        """The fields such as `@key` that the settings name."""
        self._max_records = _FIRST_RECORDS
        self._state_bytes = 0
        self._unsent_offsets: dict[TopicPartition, CommittedOffset] = {}
        self._last_input = self._last_entry = self._last_offsets = time.monotonic()

    async def begin(self) -> None:
        """Record where the inputs start, in which topics, and under which settings."""
        replica, kafka = self._state.replica, self._topics.kafka
        if replica.outdated:
            log.info("upgrading the saved state", extra={"shard": self._changelog.shard})
        if replica.outdated or self._backstop.needs_checkpoint:
            await self._checkpointer.start()
            await self._checkpointer.finish()
            self._state.snapshot_sequence = self._state.progress.sequence
        if self._backstop.needs_checkpoint:
            await self._changelog.call(self._backstop.checkpointed)
        positions = self.inputs.positions()
        names = {*self._topics.inputs, *(partition.topic for partition in positions)}
        ids = {name: self._topics.info[name].id for name in names}
        settings = replica.configured_settings()
        entry, labels = JournalEntry(settings=settings), settings["all"]["labels"]
        if kafka.shards > 1 and kafka.labels_topic:
            self._skew = SkewLimit(labels["memory_mb"], kafka.shards - 1)
        if labels.get("default") is not None and (kafka.shards > 1 or kafka.labels_topic):
            self._hold = DefaultHold(self._changelog, self._state, self.inputs)
        if self._resolver and kafka.results_format == "avro":
            await self._register_results(self._resolver.client, entry)
        delta = ProgressDelta(by_topic(positions), ids, epochs=by_topic(self.inputs.epochs()))
        delta.amended = self._backstop.amended
        await self._process(entry, delta, idle=False)
        await self._committed()
        self._metadata = self._state.engine.reshaper.metadata
        if any(name.startswith("@key") for name in self._metadata):
            self.inputs.keep_keys()

    async def run(self) -> None:
        """Work until `stopping` is set, and then commit what is in hand."""
        while not self.stopping:
            # A backlog is computed during the last commit. Otherwise waiting gives a fresher batch.
            # The backstop's notes need the producer to themselves.
            if self.inputs.lag() < _BACKLOG_RECORDS or self._to_watch > 0:
                await self._committed()
            await self._add_new_partitions()
            due = self._hold is not None and await self._hold.is_due()
            polled = await self._poll() if self.inputs.lag() or not due else None
            idle = not polled and time.monotonic() - self._last_input > _IDLE_SECONDS
            while polled and self._may_read_ahead():
                polled = await self._process_and_read_ahead(polled)
            if polled or due or (idle and self._has_unsent()):
                await self._process(*self._next_entry(polled), idle)
            if self._desk.has_work:
                await self._follow_commands()
            if self._checkpointer.is_due(self._state_bytes, idle):
                await self._committed()  # A snapshot must hold nothing that the journal lacks.
                await self._checkpointer.start()
        if self._has_unsent():
            await self._process(*self._next_entry(None), idle=True)
        await self._committed()

    def close(self) -> None:
        self._checkpointer.close()
        for commit in self._commits:
            abandon(commit)
        if self._hold:
            self._hold.close()

    async def _register_results(self, client: RegistryClient, entry: JournalEntry) -> None:
        from streamclf.kafka.avro_results import as_avro, register_results  # It needs an extra.

        topic, journaled = self._topics.kafka.results_topic, self._state.replica.schemas
        entry.schemas |= await register_results(client, topic, journaled)
        (schema_id,) = entry.schemas
        self._outputs.serialise = partial(as_avro, schema_id)

    async def _follow_commands(self) -> None:
        """Take the steps of an undo or an erasure that are due, each in an entry of its own."""
        await self._committed()
        while command := await self._desk.work():
            entry, delta = self._next_entry(None)
            entry.command = commands.encode(command)
            await self._process(entry, delta, idle=False)
            await self._committed()

    def _may_read_ahead(self) -> bool:
        """Tell whether there is a backlog, and nothing to do or decide between two entries."""
        if self.stopping or self._hold or self._skew or self._to_watch > 0 or self._desk.has_work:
            return False
        has_backlog = self.inputs.lag() >= _BACKLOG_RECORDS
        return has_backlog and not self._checkpointer.is_due(self._state_bytes, idle=False)

    async def _process_and_read_ahead(self, polled: Polled) -> Polled | None:
        """Process some input, and give the next. No other entry may be made before that one."""

        async def read() -> Polled | None:
            await self._add_new_partitions()
            if following := await self._poll():
                await asyncio.to_thread(self._state.replica.decode_ahead, following.entry)
            return following

        entry, delta = self._next_entry(polled)
        reading = asyncio.create_task(read())
        try:
            await self._process(entry, delta, idle=False)
            return await reading
        finally:
            abandon(reading)

    async def _process(self, entry: JournalEntry, delta: ProgressDelta, idle: bool) -> None:
        """Take one entry through the commit order. It is committed while the next is computed."""
        # 1. Apply the entry, and draft its results, dead letters and shard update. From here on the
        #    state is ahead of the journal.
        entry.sequence = self._state.progress.sequence + 1
        if self._hold:
            self._hold.admit(entry)
        parts = self._apply(entry, delta, idle, self._watermark_ms())
        first = await self._changelog.call(next, parts, urgent=0 < len(entry) < _BACKLOG_RECORDS)
        if first.is_last:
            parts = iter(())  # The generator still holds the batch.
        await self._committed(leaving=_COMMITS - 1)
        self._last_entry = time.monotonic()
        if len(entry) or entry.replication:
            self._last_input = self._last_entry
        commit = self._commit(entry, delta, first, parts, list(self._commits))
        self._commits.append(asyncio.create_task(commit))
        if not first.is_last:  # The engine has not finished with this entry.
            await self._committed()
        if self._hold:
            self._hold.mark(entry)
        if len(entry):
            self._to_watch = self._to_watch - len(entry) if self.inputs.lag() else 0

    async def _complete(self, entry: JournalEntry) -> None:
        """Add to an entry what a replay could not find out."""
        if self._resolver:
            resolve = partial(self._resolver.resolve, journaled=self._state.replica.schemas)
            entry.schemas |= await resolve(schema_ids(entry.data, entry.offsets))
            if self._metadata:
                ids = await self._changelog.call(metadata.key_schema_ids, entry, self._metadata)
                entry.schemas |= await resolve(ids)
        if self._metadata and len(entry):
            entry.metadata = await self._changelog.call(metadata.read_fields, entry, self._metadata)

    async def _commit(
        self,
        entry: JournalEntry,
        delta: ProgressDelta,
        part: OutputPart,
        later: Iterator[OutputPart],
        earlier: list["asyncio.Task[None]"],
    ) -> None:
        # 2. Serialise the output, and then wait for the entries before this one, so that none is
        #    committed after one has failed.
        batch = await self._serialised(entry, delta, part)
        for commit in earlier:
            await commit
        # 3. Begin a transaction. An output too large to hold is computed and sent part by part.
        async with self._producer.transaction():
            while not part.is_last:
                await self._producer.send(batch)
                part = await self._changelog.call(next, later)
                batch = await self._serialised(entry, delta, part)
            # 4. Send the last part with the entry itself, and wait until all is acknowledged.
            written = await self._producer.send(batch)
            # 5. Copy the input offsets to the consumer group, for lag monitors.
            await self._producer.send_offsets(self._topics.group, self._group_offsets(entry, delta))
            # 6. Commit, on leaving the block. Everything becomes visible at once, or nothing does.
        # 7. Move past the entry, so that a snapshot may cover it, and answer those who wait for it.
        journal = self._changelog.journal
        self._state.progress.journal_offset = offset = written[journal][-1].stop
        self._on_commit(journal, Commit(entry.sequence, delta, offset))

    async def _serialised(
        self, entry: JournalEntry, delta: ProgressDelta, part: OutputPart
    ) -> ProduceBatch:
        """Give the records of a part. The last has the entry too, with its input offsets."""

        def serialise() -> ProduceBatch:
            batch, journal = part.render(), self._changelog.journal
            if part.is_last:
                entry.extra = delta.to_extra()
                batch.add(journal, split(entry.encode(), self._topics.limits[journal.topic]))
            return batch

        small = entry.nbytes + part.nbytes < _INLINE_BYTES
        return serialise() if small else await asyncio.to_thread(serialise)

    async def _committed(self, leaving: int = 0) -> None:
        """Wait for every commit but the last few, and raise what any has raised."""
        while len(self._commits) > leaving:
            await self._commits[0]
            self._commits.popleft()

    def _apply(
        self, entry: JournalEntry, delta: ProgressDelta, idle: bool, watermark_ms: int | None
    ) -> Iterator[OutputPart]:
        began, state, watch = time.thread_time(), self._state, self._to_watch > 0
        outcomes = self._backstop.outcomes(state.replica, entry, watch, journaled=False)
        read = self._hold.progress if self._hold else None
        outcomes = state.advancing(map(_written, outcomes) if watch else outcomes, delta)
        parts = self._outputs.build(entry, delta, outcomes, idle, watermark_ms, read)
        for part in list(parts) if watch else parts:
            if part.is_last:
                self._adapt_batch_size(len(entry), time.thread_time() - began)
                if state.replica.backlog_bytes >= state.replica.policy.min_bytes:
                    self._state_bytes = state.engine.nbytes
            yield part

    def _adapt_batch_size(self, records: int, seconds: float) -> None:
        """Aim at `_BATCH_SECONDS`, growing at most fourfold. A small batch tells too little."""
        if records >= min(self._max_records, _BACKLOG_RECORDS):
            encodes = self._state.engine.config.text.encoder
            allowed = _ENCODING_SECONDS if encodes else _BATCH_SECONDS
            fitting = max(records * allowed / max(seconds, 1e-4), _FEWEST_RECORDS)
            self._max_records = int(min(fitting, 4 * self._max_records, _MOST_RECORDS))

    async def _poll(self) -> Polled | None:
        hold_updates = time.monotonic() - self._last_entry < _UPDATE_SECONDS
        hold, skew = self._hold, self._skew
        if (hold and hold.is_ahead()) or (skew and skew.is_exceeded(self._state.progress.peers)):
            return await self.inputs.poll_updates()
        limit = min(self._max_records, skew.max_records) if skew else self._max_records
        limit = min(limit, PIECES) if self._to_watch > 0 else limit
        polled = await self.inputs.poll(hold.limit(limit) if hold else limit, hold_updates)
        if polled and skew:
            skew.add(polled.entry)
        if polled:
            await self._complete(polled.entry)
        return polled

    def _next_entry(self, polled: Polled | None) -> tuple[JournalEntry, ProgressDelta]:
        entry, encoded, fingerprints = polled or Polled(JournalEntry(), [])
        entry.received_ms = time.time_ns() // 1_000_000
        updates = [ShardUpdate.decode(data) for data in encoded]
        entry.replication = [examples for update in updates for examples in update.replication]
        # Live events gain from the others' latest examples. But on a backlog those are from later
        # in the stream, and a label that a request waits for must find its event.
        is_live = len(entry) + self.inputs.lag() < _BACKLOG_RECORDS
        entry.replicates_first = is_live and any(entry.replication)
        entry.replicates_first &= not any(update.awaited for update in updates)
        return entry, ProgressDelta(
            offsets=self._state.progress.moved(self.inputs.positions()),
            epochs=self._state.progress.changed(self.inputs.epochs()),
            fingerprints=by_topic(fingerprints),
            updates=[msgspec.structs.replace(update, replication=[]) for update in updates],
            backlog_bytes=self._state.replica.backlog_bytes,
        )

    def _group_offsets(
        self, entry: JournalEntry, delta: ProgressDelta
    ) -> dict[TopicPartition, CommittedOffset]:
        for topic in self._topics.inputs:
            for index, offset in delta.offsets.get(topic, {}).items():
                partition = TopicPartition(topic, index)
                self._unsent_offsets[partition] = own_offset(offset, entry.sequence)
        recent = time.monotonic() - self._last_offsets < _GROUP_OFFSETS_SECONDS
        ends_backlog = len(entry) >= _BACKLOG_RECORDS > self.inputs.lag()
        if recent and len(entry) and not ends_backlog:
            return {}
        offsets, self._unsent_offsets = self._unsent_offsets, {}
        self._last_offsets = time.monotonic()
        return offsets

    def _watermark_ms(self) -> int | None:
        return self._skew.watermark_ms if self._skew and self.inputs.has_labels_to_read() else None

    def _has_unsent(self) -> bool:
        """Tell whether an entry with no records would still commit something."""
        moved = self._state.progress.moved(self.inputs.positions())
        offsets = any(topic in moved for topic in self._topics.inputs) or self._unsent_offsets
        return bool(offsets) or self._outputs.has_unsent(self._watermark_ms())

    async def _add_new_partitions(self) -> None:
        for partition in self._topics.input_partitions(self._changelog.shard):
            if partition not in self.inputs:
                log.info("reading new partition %s[%d]", *partition)
                start = await self._changelog.cluster.start(partition)
                await self.inputs.add(partition, LogPosition(start))


def _written(outcome: Outcome) -> Outcome:
    """Serialise the predictions now, while the backstop's note names their records."""
    _ = outcome.messages
    return outcome
