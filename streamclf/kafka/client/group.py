"""Membership of a consumer group that shares out one topic's partitions, and reads none."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition, errors
from aiokafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)

from streamclf.config.kafka import KafkaConfig
from streamclf.errors import UserError
from streamclf.kafka.client import workarounds
from streamclf.kafka.client.cancellation import gracefully
from streamclf.kafka.client.cluster import RETRY_SECONDS
from streamclf.kafka.client.security import client_options

Assign = Callable[[Mapping[str, bytes]], Mapping[str, list[int]]]
"""It gives each member's partitions, from each member's user data."""

_LEAVE_SECONDS = 2
"""How long a member that leaves waits for the broker to hear of it."""
_HEARTBEAT_MS = 100
"""A member hears of a rebalance only in answer to a heartbeat, so a takeover waits for one."""


class _Assignor(AbstractPartitionAssignor):  # type: ignore[misc]
    name = "streamclf"

    def __init__(self, topic: str, user_data: Callable[[], bytes], assign: Assign) -> None:
        self._topic, self._user_data, self._assign = topic, user_data, assign

    def metadata(self, topics: Iterable[str]) -> Any:
        return ConsumerProtocolMemberMetadata(0, list(topics), self._user_data())

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        shares = self._assign({member: data.user_data for member, data in members.items()})
        return {
            member: ConsumerProtocolMemberAssignment(0, [(self._topic, partitions)], b"")
            for member, partitions in shares.items()
        }

    def on_assignment(self, assignment: Any) -> None:
        """The listener does all that is needed."""


class ConsumerGroup(ConsumerRebalanceListener):  # type: ignore[misc]
    """Only fencing makes a partition's writer unique. The group just says who should fence."""

    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self.assigned: set[int] = set()
        """The numbers of this member's partitions."""
        self.changed = asyncio.Event()
        self._consumer = consumer

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        """Carry on: every rebalance revokes everything, and most of it comes straight back."""

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        """Record the assignment and no more, because heartbeats stop while this runs."""
        for partition in assigned:
            self._consumer.seek(partition, 0)
            self._consumer.pause(partition)
        self.assigned = {partition.partition for partition in assigned}
        self.changed.set()

    async def confirm(self, partition: int) -> None:
        """Wait until the coordinator agrees that the partition is this member's."""
        consumer = self._consumer
        while not (await workarounds.is_current_member(consumer) and partition in self.assigned):
            await asyncio.sleep(RETRY_SECONDS / 4)

    async def keep_alive(self) -> None:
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
async def join_group(
    kafka: KafkaConfig, name: str, topic: str, user_data: Callable[[], bytes], assign: Assign
) -> AsyncIterator[ConsumerGroup]:
    """Be a member of the group, which sends `user_data` to the leader at each rebalance."""
    consumer = AIOKafkaConsumer(
        client_id="streamclf",
        group_id=name,
        enable_auto_commit=False,
        session_timeout_ms=kafka.session_timeout_ms,
        heartbeat_interval_ms=_HEARTBEAT_MS,
        max_poll_interval_ms=2**31 - 1,
        partition_assignment_strategy=[_Assignor(topic, user_data, assign)],
        **client_options(kafka),
    )
    try:
        await gracefully(consumer.start())
        group = ConsumerGroup(consumer)
        consumer.subscribe([topic], listener=group)
        yield group
    finally:
        await workarounds.leave(consumer, _LEAVE_SECONDS)
