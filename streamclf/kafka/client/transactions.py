"""A producer's dealings with its coordinators (KIP-98): its id, and the steps of a transaction."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from aiokafka import TopicPartition, errors
from aiokafka.client import AIOKafkaClient, ConnectionGroup, CoordinationType
from aiokafka.protocol import transaction as requests

from streamclf.kafka.client.cluster import CommittedOffset
from streamclf.kafka.client.failures import producer_error

_SHORTEST_TIMEOUT_MS = 500
"""Too few transactions would finish in less."""
_SEQUENCES = 2**31
"""Sequence numbers wrap to 0 here."""


async def back_off(since: float) -> None:
    """Pause before another try. The last commit's markers, the usual cause, take a millisecond."""
    await asyncio.sleep(min(0.001 + (time.monotonic() - since) / 4, 0.05))


class TransactionManager:
    """Without a `transactional_id` it only numbers the batches, which makes retries harmless."""

    def __init__(self, client: AIOKafkaClient, transactional_id: str | None) -> None:
        self.transactional_id = transactional_id
        self._client = client
        self._producer = -1, -1
        """Its id and epoch."""
        self._sequences: dict[TopicPartition, int] = defaultdict(int)
        self._coordinators: dict[str, int] = {}
        self._enlisted: set[TopicPartition | str] = set()
        """The partitions and groups of the open transaction."""

    async def start(self, timeout_ms: int) -> None:
        """Get an id, which fences its last holder and ends what that one left open.

        The timeout is halved until the broker takes it, since to ask its limit needs rights.
        """
        while self._producer[0] < 0:
            try:
                request = requests.InitProducerIdRequest(self.transactional_id, timeout_ms)
                reply = await self._ask(request)
                self._producer = reply.producer_id, reply.producer_epoch
            except errors.InvalidTransactionTimeout:
                if (timeout_ms := timeout_ms // 2) < _SHORTEST_TIMEOUT_MS:
                    raise

    def number(self, partition: TopicPartition, records: int) -> tuple[int, int, int]:
        """Give the producer's id and epoch, and the sequence number, for the next batch."""
        sequence = self._sequences[partition]
        self._sequences[partition] = (sequence + records) % _SEQUENCES
        return *self._producer, sequence

    async def add_partitions(self, partitions: Iterable[TopicPartition]) -> None:
        """Enlist partitions in the transaction, as must be done before they are written."""
        if self.transactional_id and (new := set(partitions) - self._enlisted):
            topics = by_name((partition.topic, partition.partition) for partition in new)
            await self._ask(
                requests.AddPartitionsToTxnRequest(self.transactional_id, *self._producer, topics)
            )
            self._enlisted |= new

    async def add_offsets(
        self, group: str, offsets: Mapping[TopicPartition, CommittedOffset]
    ) -> None:
        name, producer = self.transactional_id, self._producer
        await self._ask(requests.AddOffsetsToTxnRequest(name, *producer, group))
        self._enlisted.add(group)
        topics = by_name((topic, (index, *offset)) for (topic, index), offset in offsets.items())
        await self._ask(requests.TxnOffsetCommitRequest(name, group, *producer, topics), group)

    async def commit(self) -> None:
        if self._enlisted:
            await self._ask(requests.EndTxnRequest(self.transactional_id, *self._producer, True))
            self._enlisted = set()

    async def _ask(self, request: Any, group: str | None = None) -> Any:
        """Ask the transaction's coordinator, or a group's, until the answer is a lasting one."""
        since = time.monotonic()
        while True:
            try:
                node = await self._coordinator(group)
                reply = await self._client.send(node, request, group=ConnectionGroup.COORDINATION)
                _check(reply, group or self.transactional_id)
                return reply
            except errors.ConcurrentTransactions:
                pass
            except errors.KafkaError as error:
                if not error.retriable:
                    raise
                self._coordinators.clear()
            await back_off(since)

    async def _coordinator(self, group: str | None) -> int:
        if not self.transactional_id:
            return int(self._client.get_random_node())
        role = "group" if group else "transaction"
        if role not in self._coordinators:
            kind, key = CoordinationType[role.upper()], group or self.transactional_id
            self._coordinators[role] = await self._client.coordinator_lookup(kind, key)
        return self._coordinators[role]


def by_name(pairs: Iterable[tuple[str, Any]]) -> list[tuple[str, list[Any]]]:
    """Group what is asked of each partition by its topic, as every request does."""
    topics = defaultdict(list)
    for name, asked in pairs:
        topics[name].append(asked)
    return list(topics.items())


def _check(reply: Any, subject: str | None) -> None:
    """Raise a reply's error. One bad partition makes the others say that they were not tried."""
    if not hasattr(reply, "errors"):
        found = [(reply.error_code, subject)]
    else:
        found = [(code, topic) for topic, codes in reply.errors for _, code in codes]
    for code, about in sorted(found, key=lambda one: one[0] == errors.OperationNotAttempted.errno):
        if code:
            raise producer_error(code, about)
