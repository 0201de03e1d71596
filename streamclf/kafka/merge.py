"""The state of a whole service as one model, read without disturbing its workers."""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from streamclf.config import Config
from streamclf.errors import UserError
from streamclf.kafka.changelog import Changelog, ShardState
from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.cluster import Cluster, connect_at_start
from streamclf.kafka.client.failures import OutOfRangeError
from streamclf.kafka.progress import Progress, ShardUpdate
from streamclf.kafka.topics import DamagedStateError, Topics
from streamclf.runtime.backstop import PrivateNotes, RecordError

_ATTEMPTS = 3
"""A trim can overtake a reader, which then sees damage, but hardly so many times in a row."""


async def merge_shards(config: Config) -> ShardState:
    """Give one engine with every shard's pending events and scores, and the offsets to match."""
    states, updates = await read_shards(config), Topics(config).updates
    whole = ShardState(states[0].replica, Progress())
    for shard, state in enumerate(states):
        if shard:
            whole.engine.merge(state.engine)
        for topic, offsets in state.progress.offsets.items():
            if topic != updates:
                whole.progress.topic_ids[topic] = state.progress.topic_ids[topic]
                for index in offsets:
                    if index % len(states) == shard:
                        whole.progress.take_over(state.progress, TopicPartition(topic, index))
    return whole


async def read_shards(config: Config) -> list[ShardState]:
    """Give every shard's state, each having learned exactly the labels that any of them has."""
    async with connect_at_start(config.kafka) as cluster:
        changelogs = await _changelogs(config, cluster)
        for _ in range(_ATTEMPTS):
            try:
                states = [await _read(changelog) for changelog in changelogs]
                await _advance_to_consistent_cut(changelogs, states)
                await _deliver_updates_in_flight(changelogs, states)
            except (DamagedStateError, OutOfRangeError) as error:
                failure = error
            else:
                return states
        raise UserError(str(failure))


async def _changelogs(config: Config, cluster: Cluster) -> list[Changelog]:
    """Give a changelog for each shard that the service has, whatever `kafka.shards` says."""
    journal = Topics(config).journal
    found = await cluster.describe([journal])
    if not found:
        raise UserError(f"there is no service named {config.name} on this cluster; check `name`")
    shards = found[journal].partitions
    config = config.model_copy(update={"kafka": config.kafka.model_copy(update={"shards": shards})})
    topics = Topics(config)
    topics.info = await cluster.describe(topics.internal)
    if lost := set(topics.internal) - set(topics.info):
        raise DamagedStateError(f"topic {min(lost)} was deleted")
    return [Changelog(config, topics, cluster, asyncio.to_thread, shard) for shard in range(shards)]


async def _read(changelog: Changelog) -> ShardState:
    notes = PrivateNotes(await changelog.notes())
    while state := await changelog.load(adopt=True):
        with suppress(RecordError):
            await changelog.catch_up(state, backstop=notes.backstop())
            return state
    raise UserError(f"service {changelog.topics.group} has no model yet; start it first")


async def _advance_to_consistent_cut(
    changelogs: Sequence[Changelog], states: Sequence[ShardState]
) -> None:
    """Advance each shard until none has consumed an update that another has yet to send."""
    while unsent := [
        update
        for state in states
        for update in state.progress.peers.values()
        if update.sequence > states[update.shard].progress.sequence
    ]:
        sender = unsent[0].shard
        await changelogs[sender].replay(states[sender], sequence=unsent[0].sequence)


async def _deliver_updates_in_flight(
    changelogs: Sequence[Changelog], states: Sequence[ShardState]
) -> None:
    """Apply the updates that were sent and not consumed, and those that they give rise to."""
    replies: deque[tuple[int, bytes]] = deque()

    def deliver(shard: int, examples: bytes) -> None:
        outcomes = states[shard].engine.replicate(examples)
        replies.extend((shard, outcome.replication) for outcome in outcomes if outcome.replication)

    for changelog, state in zip(changelogs, states, strict=True):
        for partition in changelog.topics.peer_partitions(changelog.shard):
            last_sent = states[partition.partition].progress.sequence
            for examples in await _unconsumed(changelog, state, partition, last_sent):
                deliver(changelog.shard, examples)
    while replies:
        sender, examples = replies.popleft()
        for shard in set(range(len(states))) - {sender}:
            deliver(shard, examples)


async def _unconsumed(
    changelog: Changelog, state: ShardState, partition: TopicPartition, last_sent: int
) -> list[bytes]:
    """Give the examples that a peer sent up to its entry `last_sent`, and `state` lacks."""
    start, end = state.progress.offset(partition) or 0, await changelog.cluster.end(partition)
    return [
        examples
        async for messages in changelog.read(partition, start, end)
        for update in (ShardUpdate.decode(message.data) for message in messages)
        if update.sequence <= last_sent
        for examples in update.replication
    ]
