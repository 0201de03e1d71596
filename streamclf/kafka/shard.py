"""One shard on one worker, which either owns it or follows its journal as a standby."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from streamclf.config import Config
from streamclf.kafka.changelog import Call, Changelog, ShardState
from streamclf.kafka.checkpoints import Checkpointer, bootstrap
from streamclf.kafka.client.cluster import RETRY_SECONDS, connect
from streamclf.kafka.client.failures import cause_of, is_transient, refusal_of
from streamclf.kafka.client.fetcher import Fetcher
from streamclf.kafka.client.group import ConsumerGroup
from streamclf.kafka.client.producer import Producer, open_producer
from streamclf.kafka.command_board import CommandBoard
from streamclf.kafka.command_desk import CommandDesk
from streamclf.kafka.group_notes import GroupNotes
from streamclf.kafka.output_builder import OutputBuilder
from streamclf.kafka.partition_group import PartitionGroup
from streamclf.kafka.progress import OnCommit
from streamclf.kafka.registry_client import RegistryClient
from streamclf.kafka.resume import check_events_topic, start_positions
from streamclf.kafka.schema_resolver import SchemaResolver
from streamclf.kafka.stream_task import StreamTask
from streamclf.kafka.topics import DamagedStateError, Topics
from streamclf.runtime.backstop import Backstop, PrivateNotes, RecordError

log = logging.getLogger(__name__)

_STOP_SECONDS = 2
"""How long an owner that is told to stop may take to commit what is in hand."""
_MAX_BACKOFF_SECONDS = 5
"""The longest pause before starting over. A role that lasted longer resets the back-off."""
_SNAPSHOT_SECONDS = 600
"""The timeout of a snapshot's transaction, which may hold gigabytes."""
_REFUSALS = 3
"""So many of one refusal in a row stop the worker. One alone may pass: a topic's limit that has
just been lowered is read again, and a batch that was stamped before a long pause is made again."""


@dataclass(frozen=True)
class WorkerContext:
    """It holds what the shards of one process share."""

    config: Config
    topics: Topics
    group: ConsumerGroup
    board: CommandBoard
    call: Call
    seed: Path | None
    on_commit: OnCommit
    on_ready_changed: Callable[[], None]
    on_failure: Callable[[BaseException], None]


class Shard:
    """It starts its role over after any failure that may pass, and reports any other."""

    def __init__(self, context: WorkerContext, index: int) -> None:
        self.index = index
        self.owned = False
        self.ready = False
        """Whether it is serving, if owned, or else has caught up with the journal."""
        self.state: ShardState | None = None
        """It outlives a change of role, so that a standby takes over without loading."""
        self.stream_task: StreamTask | None = None
        self._context = context
        kafka = context.config.kafka
        self._resolver = (
            SchemaResolver(RegistryClient(kafka)) if kafka.schema_registry_url else None
        )
        self._role: asyncio.Task[None] | None = None
        self._owner_saw_damage = False
        self._causes: deque[str] = deque(maxlen=_REFUSALS)
        """Why it last started over."""

    async def become(self, owned: bool) -> None:
        if self._role is None or owned != self.owned:
            await self.stop()
            self.owned = owned
            self._role = asyncio.create_task(self._retrying(self._own if owned else self._follow))

    async def stop(self) -> None:
        """Commit what is in hand, if the broker allows that promptly, and stop."""
        role, self._role = self._role, None
        if role:
            if self.stream_task:
                self.stream_task.stopping = True
                await asyncio.wait([role], timeout=_STOP_SECONDS)
            role.cancel()
            await asyncio.wait([role])

    async def _own(self, stack: AsyncExitStack) -> None:
        """Fence the last owner, read the journal to its end, and go on from the offsets in it."""
        began, topics = time.monotonic(), self._context.topics
        await self._context.group.confirm(self.index)
        changelog = await self._open_changelog(stack)
        producer, snapshot_producer = await self._fence(stack)
        await topics.read_limits(changelog.cluster)
        notes = stack.enter_context(closing(GroupNotes(changelog, producer)))
        backstop = Backstop(await changelog.notes(), notes.save)
        state = await self._restore_as_owner(changelog, snapshot_producer, backstop)
        fetcher = stack.enter_context(closing(Fetcher(changelog.cluster, topics.refresh)))
        inputs = PartitionGroup(fetcher, topics)
        for partition, position in (await start_positions(changelog, state.progress)).items():
            await inputs.add(partition, position)
        outputs = OutputBuilder(topics, self.index, state)
        checkpointer = Checkpointer(changelog, state, snapshot_producer)
        desk = CommandDesk(self._context.board, changelog, state, inputs, checkpointer)
        task = StreamTask(
            changelog,
            state,
            inputs,
            outputs,
            producer,
            checkpointer,
            backstop,
            desk,
            self._resolver,
            self._context.on_commit,
        )
        await self._run(task, began)

    async def _follow(self, stack: AsyncExitStack) -> None:
        changelog = await self._open_changelog(stack)
        # A record that has killed the owner would kill this worker too, with the shards it owns.
        while PrivateNotes(await changelog.notes()).backstop().is_searching:
            await asyncio.sleep(RETRY_SECONDS)
        self.state = state = self.state or await _await_snapshot(changelog)
        await changelog.catch_up(state, committed=True)
        check_events_topic(changelog.topics, state.progress)
        if state.replica.outdated:
            log.warning(
                "following an earlier release; until this one owns the shard, "
                "its answers may differ from the owner's",
                extra={"shard": self.index},
            )
        self._set_ready(True)
        await changelog.replay(state)

    async def _open_changelog(self, stack: AsyncExitStack) -> Changelog:
        context = self._context
        cluster = await stack.enter_async_context(connect(context.config.kafka))
        return Changelog(context.config, context.topics, cluster, context.call, self.index)

    async def _fence(self, stack: AsyncExitStack) -> tuple[Producer, Producer]:
        """Take over the shard's two transactional ids: for entries, and for snapshots."""
        topics = self._context.topics
        kafka, name = topics.kafka, f"{topics.group}-{self.index}"
        entries = open_producer(kafka, topics.outputs + topics.internal, name)
        snapshots = open_producer(kafka, [topics.snapshots], f"{name}-snapshots", _SNAPSHOT_SECONDS)
        return await stack.enter_async_context(entries), await stack.enter_async_context(snapshots)

    async def _restore_as_owner(
        self, changelog: Changelog, producer: Producer, backstop: Backstop
    ) -> ShardState:
        """Give the state at the journal's end, from a standby's if there is one.

        An outdated standby's will not do. The last owner may have committed the snapshot of an
        upgrade, which other standbys now hold and which this state need not equal. The same goes
        for one that has replayed a record which an owner then had to skip.
        """
        if self.state and self.state.snapshot_sequence < backstop.amended:
            self.state = None
        if self.state and not self.state.replica.outdated:
            await changelog.catch_up(self.state)
        if not self.state or self.state.replica.outdated:
            self.state = None
            state = await self._load_or_bootstrap(changelog, producer)
            await changelog.catch_up(state, backstop=backstop)
            if state.progress.sequence > state.snapshot_sequence:
                await changelog.call(backstop.replaying, range(0))
            self.state = (
                state  # Only now, because a failure may leave it half way through an entry.
            )
        if backstop.is_searching:  # Standbys wait for as long as an earlier owner's note stands.
            await changelog.call(backstop.replaying, range(0))
        return self.state

    async def _load_or_bootstrap(self, changelog: Changelog, producer: Producer) -> ShardState:
        if state := await changelog.load():
            if self._context.seed:
                log.info("the service already has a model, so --load is ignored")
            return state
        if self.index == 0:
            await bootstrap(changelog, producer, self._context.seed)
        return await _await_snapshot(changelog)

    async def _run(self, task: StreamTask, began: float) -> None:
        try:
            await task.begin()
            self.stream_task, self._owner_saw_damage = task, False
            seconds = round(time.monotonic() - began, 3)
            log.info("shard active", extra={"shard": self.index, "seconds": seconds})
            self._set_ready(True)
            await task.run()
        except BaseException:
            self.state = None  # It may have seen entries that were never committed.
            raise
        finally:
            self.stream_task = None
            task.close()

    async def _retrying(self, role: Callable[[AsyncExitStack], Awaitable[None]]) -> None:
        pause = RETRY_SECONDS
        while True:
            began = time.monotonic()
            try:
                async with AsyncExitStack() as stack:
                    return await role(stack)
            except Exception as error:
                cause = error.cause if isinstance(error, DamagedStateError) else cause_of(error)
                self._causes.append(cause)
                if not self._prepare_retry(error):
                    return self._context.on_failure(refusal_of(error) or error)
                log.warning("starting over: %s", cause, extra={"shard": self.index})
            finally:
                self._set_ready(False)
            recent = time.monotonic() - began < _MAX_BACKOFF_SECONDS
            pause = min(2 * pause, _MAX_BACKOFF_SECONDS) if recent else RETRY_SECONDS
            await asyncio.sleep(pause)

    def _prepare_retry(self, error: Exception) -> bool:
        """Drop a state that cannot go on, and tell whether starting over may help."""
        if refusal_of(error):
            return self._causes.count(self._causes[-1]) < _REFUSALS
        if isinstance(error, RecordError):
            self.state = None  # It is half way through an entry.
            return True
        if not isinstance(error, DamagedStateError):
            return is_transient(error)
        # A reader that a trim or an upgrade overtakes sees damage too, but not twice as the owner.
        twice = self._owner_saw_damage and self.owned
        self._owner_saw_damage, self.state = self.owned, None
        return not twice

    def _set_ready(self, ready: bool) -> None:
        self.ready = ready
        self._context.on_ready_changed()


async def _await_snapshot(changelog: Changelog) -> ShardState:
    """Load the latest snapshot, after waiting for shard 0 to write a new service's first."""
    while not (state := await changelog.load()):
        await asyncio.sleep(RETRY_SECONDS)
    return state
