"""Membership of the consumer group that shares out the shards, one journal partition each."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition, errors
from aiokafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)

from streamclf.errors import UserError
from streamclf.kafka import workarounds
from streamclf.kafka.cluster import RETRY_SECONDS
from streamclf.kafka.layout import Layout
from streamclf.kafka.security import client_options
from streamclf.kafka.tasks import gracefully

Claims = dict[int, tuple[bool, int]]
"""For each shard that a worker has in memory: whether it owns it, and up to which entry."""


def share_out(shards: int, claims: Mapping[str, Claims]) -> dict[str, list[int]]:
    """An even spread that leaves each shard, if it can, with the worker best prepared for it."""
    least, spare = divmod(shards, len(claims))
    shares: dict[str, list[int]] = {member: [] for member in claims}
    bids = [
        (claims[member].get(shard, (False, -1)), member, shard)
        for member in claims
        for shard in range(shards)
    ]
    free = set(range(shards))
    for _, member, shard in sorted(bids, reverse=True):
        held = len(shares[member])
        if shard in free and (held < least or (held == least and spare)):
            spare -= held == least
            shares[member].append(shard)
            free.remove(shard)
    return shares


class _Assignor(AbstractPartitionAssignor):  # type: ignore[misc]
    name = "streamclf"

    def __init__(self, layout: Layout, claims: Callable[[], Claims]) -> None:
        self._layout, self._claims = layout, claims

    def metadata(self, topics: Iterable[str]) -> Any:
        return ConsumerProtocolMemberMetadata(0, list(topics), msgspec.json.encode(self._claims()))

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        claims = {
            m: msgspec.json.decode(data.user_data, type=Claims) for m, data in members.items()
        }
        return {
            member: ConsumerProtocolMemberAssignment(0, [(self._layout.journal, shards)], b"")
            for member, shards in share_out(self._layout.kafka.shards, claims).items()
        }

    def on_assignment(self, assignment: Any) -> None:
        """The listener does all that is needed."""


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    """Only fencing makes a shard's writer unique. The group just says who should fence."""

    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self.shards: set[int] = set()
        self.changed = asyncio.Event()
        self._consumer = consumer

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        """Every rebalance revokes everything, and most of it comes straight back: carry on."""

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        """Heartbeats stop while this runs, so it only takes note."""
        for partition in assigned:
            self._consumer.seek(partition, 0)
            self._consumer.pause(partition)
        self.shards = {partition.partition for partition in assigned}
        self.changed.set()

    async def confirm(self, shard: int) -> None:
        """Wait until the coordinator agrees that this worker owns the shard."""
        while not (await workarounds.is_current_member(self._consumer) and shard in self.shards):
            await asyncio.sleep(RETRY_SECONDS / 4)

    async def watch(self) -> None:
        """Stay in the group, and raise what makes that impossible."""
        while True:
            try:
                await self._consumer.getmany(timeout_ms=1000)
            except errors.InvalidSessionTimeoutError:
                raise UserError(
                    "the broker refuses kafka.session_timeout_ms; keep it within its "
                    "group.min.session.timeout.ms and group.max.session.timeout.ms"
                ) from None
            except errors.InconsistentGroupProtocolError:
                raise UserError(
                    "another program uses this service's consumer group; choose another `name`"
                ) from None


@asynccontextmanager
async def join(layout: Layout, claims: Callable[[], Claims]) -> AsyncIterator[Group]:
    session_ms = layout.kafka.session_timeout_ms
    consumer = AIOKafkaConsumer(
        client_id="streamclf",
        group_id=layout.group,
        enable_auto_commit=False,
        session_timeout_ms=session_ms,
        heartbeat_interval_ms=min(500, session_ms // 4),
        max_poll_interval_ms=2**31 - 1,
        partition_assignment_strategy=[_Assignor(layout, claims)],
        **client_options(layout.kafka),
    )
    try:
        await gracefully(consumer.start())
        group = Group(consumer)
        consumer.subscribe([layout.journal], listener=group)
        yield group
    finally:
        await workarounds.leave(consumer, 2)
