"""A shard's state in memory, and how it is rebuilt from the snapshot and journal topics."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

import msgspec
from aiokafka import TopicPartition

from streamclf.config import Config
from streamclf.config import saved as saved_settings
from streamclf.config.sources import validate
from streamclf.engine import Engine
from streamclf.errors import UserError
from streamclf.kafka import messages
from streamclf.kafka.cluster import Cluster
from streamclf.kafka.layout import DamagedStateError, Layout
from streamclf.kafka.messages import Message
from streamclf.kafka.progress import Progress, Step
from streamclf.kafka.reader import OutOfRangeError
from streamclf.persist import journal
from streamclf.persist.journal import DamagedEntryError, Entry
from streamclf.persist.snapshot import Snapshot
from streamclf.results import Outcome

Call = Callable[..., Awaitable[Any]]
"""Runs a function on the thread that owns the engines."""
EXTRA = "kafka"
"""Where in a snapshot's extras its `Progress` is."""
_ENTRY_WEIGHT = 8192  # Even an empty entry takes as long to replay as this many bytes.


class Replica:
    """Its methods run on the engine's thread."""

    def __init__(self, engine: Engine, progress: Progress, wanted: Config | None = None) -> None:
        self.engine = engine
        self.progress = progress
        self.settings = saved_settings.saved(wanted or engine.config)
        """What this worker would run with. The engine has those of the last owner."""

    def apply(self, entry: Entry, step: Step) -> list[Outcome]:
        engine = self.engine
        if step.settings and step.settings["all"] != saved_settings.saved(engine.config)["all"]:
            config = _with(engine.config, step.settings)
            self.engine = Engine.restore(engine.snapshot(), config)
        outcomes = journal.apply(self.engine, entry)
        size = len(entry.data) + sum(map(len, entry.lessons))
        self.progress.advance(step, max(size, _ENTRY_WEIGHT))
        return outcomes

    def replay(self, message: Message, topic: str) -> None:
        where = f"topic {topic} at offset {message.offset}"
        try:
            entry = Entry.decode(message.data)
            step = msgspec.convert(entry.extra, Step)
        except (DamagedEntryError, msgspec.ValidationError) as error:
            raise DamagedStateError(f"the journal is damaged in {where}: {error}") from None
        if entry.sequence != (expected := self.progress.sequence + 1):
            raise DamagedStateError(
                f"the journal has a gap: {where} holds entry {entry.sequence}, not {expected}"
            )
        self.apply(entry, step)
        self.progress.journal_offset = message.offset + 1

    def snapshot(self) -> Snapshot:
        return self.engine.snapshot({EXTRA: msgspec.to_builtins(self.progress, str_keys=True)})

    def metrics(self) -> dict[str, Any]:
        """Of all shards."""
        return self.engine.metrics(self.progress.tallies())


def _with(config: Config, saved: dict[str, Any]) -> Config:
    given = validate(saved["given"])
    return config.model_copy(update={name: getattr(given, name) for name in saved["all"]})


def progress_of(snapshot: Snapshot) -> Progress:
    return msgspec.convert(snapshot.extra[EXTRA], Progress, str_keys=True)


@dataclass
class Archive:
    """One shard's partitions of the snapshot and journal topics."""

    config: Config
    layout: Layout
    cluster: Cluster
    call: Call
    shard: int

    @property
    def journal(self) -> TopicPartition:
        return TopicPartition(self.layout.journal, self.shard)

    @property
    def snapshots(self) -> TopicPartition:
        return TopicPartition(self.layout.snapshots, self.shard)

    async def load(self, adopt: bool = False) -> Replica | None:
        """The state in the latest snapshot, or None if the shard has no history."""
        used = await self.cluster.end(self.journal) or await self.cluster.start(self.snapshots)
        latest = await self._latest(committed=True) or await self._latest(committed=False)
        if latest:
            replica: Replica = await self.call(self._restore, latest.data, adopt)
            return replica
        if used:
            raise DamagedStateError(f"topic {self.snapshots.topic} has lost the journal's snapshot")
        return None

    async def catch_up(
        self, replica: Replica, end: int | None, sequence: int | None = None
    ) -> None:
        """Replay the journal up to offset `end` or entry `sequence`; with neither, for ever."""
        progress = replica.progress

        def replay(found: Sequence[Message]) -> None:
            for message in found:
                if progress.sequence != sequence:
                    replica.replay(message, self.journal.topic)

        # Through the engine's thread, where a cancelled catch-up may still be finishing.
        start = await self.call(lambda: progress.journal_offset)
        if end is not None and end < start:
            raise DamagedStateError(f"the journal in topic {self.journal.topic} has lost its end")
        try:
            async with aclosing(self.read(self.journal, start, end)) as fetches:
                async for found in fetches:
                    for first in range(0, len(found), 64):
                        await self.call(replay, found[first : first + 64])
                    if progress.sequence == sequence:
                        return
        except OutOfRangeError as error:
            raise DamagedStateError(f"the journal has lost entries: {error}") from None

    def read(self, partition: TopicPartition, start: int, end: int | None) -> messages.Fetches:
        return messages.read(self.cluster, self.layout, partition, start, end)

    async def _latest(self, committed: bool) -> Message | None:
        start = await self.cluster.start(self.snapshots)
        latest = None
        async for found in self.read(
            self.snapshots, start, await self.cluster.end(self.snapshots, committed)
        ):
            latest = found[-1]
        return latest

    def _restore(self, data: bytes, adopt: bool) -> Replica:
        try:
            snapshot = Snapshot.decode(data, "the snapshot")
            progress = progress_of(snapshot)
        except (UserError, KeyError, msgspec.ValidationError) as error:
            cause = str(error).partition(";")[0]
            raise DamagedStateError(
                f"topic {self.snapshots.topic} is unreadable: {cause}"
            ) from None
        if progress.journal_id != self.layout.topics[self.layout.journal].id:
            raise DamagedStateError(f"the journal in topic {self.journal.topic} was re-created")
        progress.saved = progress.weight
        wanted = self.config
        if adopt or progress.seeded:
            wanted = saved_settings.adopted(snapshot.settings, wanted)
        saved_settings.check(snapshot.settings, wanted, from_file=False)
        engine = Engine.restore(snapshot, _with(wanted, snapshot.settings))
        return Replica(engine, progress, wanted)
