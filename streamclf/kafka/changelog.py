"""A shard's state in memory, and its restoration from the snapshot and journal topics."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

import msgspec

from streamclf.config import Config
from streamclf.engine import Engine
from streamclf.errors import UserError
from streamclf.kafka.chunking import Reassembled, read_messages
from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.cluster import Cluster
from streamclf.kafka.client.failures import OutOfRangeError
from streamclf.kafka.progress import Progress, ProgressDelta
from streamclf.kafka.topics import DamagedStateError, Topics
from streamclf.persist import container
from streamclf.persist.journal import DamagedEntryError, JournalEntry
from streamclf.persist.snapshot import Snapshot
from streamclf.persist.state import IncompatibleStateError
from streamclf.persist.versions import NewerReleaseError, refuse_newer
from streamclf.results import Outcome
from streamclf.runtime.backstop import Backstop, PrivateNotes
from streamclf.runtime.replica import Replica, StaleReplicaError

log = logging.getLogger(__name__)

Call = Callable[..., Awaitable[Any]]
"""It runs a function on the thread that owns the engines."""

_ENTRIES_PER_CALL = 64
"""Between two such runs of a replay, requests get their turn on the engines' thread."""
_ENTRIES_PER_NOTE = 256
"""An owner's runs are longer, because each costs it a transaction for the backstop."""
_FOLLOW_SECONDS = 0.01
"""A standby rests this long between fetches, since each costs more than a small entry does.
After a longer rest, replaying what has come would hold up its requests."""
_NO_NOTES = PrivateNotes("").backstop()
"""It suspects nothing, and only turns a record's exception into a `RecordError`."""


@dataclass
class ShardState:
    """A replica, and where it stands in Kafka. Its methods run on the engines' thread."""

    replica: Replica
    progress: Progress
    snapshot_sequence: int = 0
    """The last entry of the snapshot that this state rests on."""

    @property
    def engine(self) -> Engine:
        return self.replica.engine

    def advancing(self, outcomes: Iterable[Outcome], delta: ProgressDelta) -> Iterator[Outcome]:
        """Give the replica's outcomes of an entry, and then move the progress past it."""
        yield from outcomes
        self.progress.advance(delta)

    def snapshot(self) -> tuple[Snapshot, int]:
        """Call `Replica.snapshot`, with the progress as the extras."""
        return self.replica.snapshot(self.progress.to_extra())

    def metrics(self) -> dict[str, Any]:
        """Give the metrics record of all the shards together."""
        return self.engine.metrics(self.progress.peer_scores())

    def charts(self) -> dict[str, Any]:
        return self.engine.charts(self.progress.peer_scores())


@dataclass
class Changelog:
    """It reads one shard's partitions of the snapshot and journal topics."""

    config: Config
    topics: Topics
    cluster: Cluster
    call: Call
    shard: int

    @property
    def journal(self) -> TopicPartition:
        return TopicPartition(self.topics.journal, self.shard)

    @property
    def snapshots(self) -> TopicPartition:
        return TopicPartition(self.topics.snapshots, self.shard)

    async def load(self, adopt: bool = False) -> ShardState | None:
        """Give the state in the latest snapshot, or None if the shard has no history.

        With `adopt`, the settings that are left unset are the snapshot's, as in a seeded service.
        """
        used = await self.cluster.end(self.journal) or await self.cluster.start(self.snapshots)
        latest = await self._latest(committed=True) or await self._await_open_snapshot()
        if latest:
            state: ShardState = await self.call(self._restore, latest.data, adopt)
            return state
        if used:
            raise DamagedStateError(f"topic {self.snapshots.topic} has lost the journal's snapshot")
        return None

    async def notes(self) -> str:
        """Give the owner's latest `GroupNotes`."""
        found = (await self.cluster.committed(self.topics.group)).get(self.journal)
        return found.metadata if found else ""

    async def catch_up(
        self, state: ShardState, committed: bool = False, backstop: Backstop | None = None
    ) -> None:
        """Replay the journal to its end or, if `committed`, to its first open transaction."""
        await self.replay(state, await self.cluster.end(self.journal, committed), None, backstop)

    async def replay(
        self,
        state: ShardState,
        end: int | None = None,
        sequence: int | None = None,
        backstop: Backstop | None = None,
    ) -> None:
        """Replay the journal up to offset `end` or entry `sequence`; with neither, for ever."""
        progress, run = state.progress, _ENTRIES_PER_NOTE if backstop else _ENTRIES_PER_CALL

        def apply(messages: Sequence[Reassembled]) -> None:
            if backstop:
                first = progress.sequence + 1
                backstop.replaying(range(first, first + len(messages)))
            for message in messages:
                if progress.sequence != sequence:
                    self._apply(state, message, backstop)

        # Through the engines' thread, where a cancelled replay may still be finishing.
        start = await self.call(lambda: progress.journal_offset)
        if end is not None and end < start:
            raise DamagedStateError(f"the journal in topic {self.journal.topic} has lost its end")
        try:
            async with aclosing(self.read(self.journal, start, end)) as fetches:
                async for messages in fetches:
                    for first in range(0, len(messages), run):
                        await self.call(apply, messages[first : first + run])
                    if progress.sequence == sequence:
                        return
                    if end is None and sequence is None:
                        await asyncio.sleep(_FOLLOW_SECONDS)
        except OutOfRangeError as error:
            raise DamagedStateError(f"the journal has lost entries: {error}") from None
        except StaleReplicaError as error:
            # Like a trim that overtakes a reader, this is mended by loading the latest snapshot.
            raise DamagedStateError(str(error)) from None

    def read(
        self, partition: TopicPartition, start: int, end: int | None
    ) -> AsyncGenerator[list[Reassembled], None]:
        return read_messages(self.cluster, self.topics, partition, start, end)

    async def _await_open_snapshot(self) -> Reassembled | None:
        """Wait for a snapshot that is being written. A broker's crash can leave it hanging."""
        if await self.cluster.end(self.snapshots) > await self.cluster.end(self.snapshots, True):
            log.info(
                "waiting for an open transaction on topic %s; if that lasts, "
                "look for it with `kafka-transactions.sh find-hanging`",
                self.snapshots.topic,
            )
        return await self._latest(committed=False)

    async def _latest(self, committed: bool) -> Reassembled | None:
        start = await self.cluster.start(self.snapshots)
        end = await self.cluster.end(self.snapshots, committed)
        latest = None
        async for messages in self.read(self.snapshots, start, end):
            latest = messages[-1]
        return latest

    def _restore(self, data: bytes, adopt: bool) -> ShardState:
        try:
            refuse_newer("the service's snapshot", container.format_of(data) or 0)
            snapshot = Snapshot.decode(data, "the snapshot")
            progress = Progress.of(snapshot)
        except (NewerReleaseError, IncompatibleStateError):
            raise
        except (UserError, KeyError, msgspec.ValidationError) as error:
            cause = str(error).partition(";")[0]
            raise DamagedStateError(
                f"topic {self.snapshots.topic} is unreadable: {cause}"
            ) from None
        if self.topics.info[self.journal.topic].differs_from(progress.journal_id):
            raise DamagedStateError(f"the journal in topic {self.journal.topic} was re-created")
        replica = Replica.restore(snapshot, self.config, adopt or progress.seeded)
        return ShardState(replica, progress, progress.sequence)

    def _apply(self, state: ShardState, message: Reassembled, backstop: Backstop | None) -> None:
        where = f"topic {self.journal.topic} at offset {message.offset}"
        try:
            entry = JournalEntry.decode(message.data)
            delta = ProgressDelta.from_extra(entry.extra)
        except (DamagedEntryError, msgspec.ValidationError) as error:
            raise DamagedStateError(f"the journal is damaged in {where}: {error}") from None
        if entry.sequence != (expected := state.progress.sequence + 1):
            raise DamagedStateError(
                f"the journal has a gap: {where} holds entry {entry.sequence}, not {expected}"
            )
        if delta.amended > state.snapshot_sequence:  # Loading the latest snapshot mends this.
            raise DamagedStateError(f"the owner has skipped a record of entry {delta.amended}")
        if delta.backlog_bytes is not None:
            state.replica.cap_backlog(delta.backlog_bytes)
        backstop = backstop or _NO_NOTES
        outcomes = backstop.outcomes(state.replica, entry, watch=backstop.is_suspect(entry))
        deque(state.advancing(outcomes, delta), maxlen=0)
        state.progress.journal_offset = message.offset + 1
