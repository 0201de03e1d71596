"""The inquiries topic, on which a worker asks about the events of shards that it does not own.

Every worker reads it from its end, and answers for its own shards. Nothing on it has to last: a
question that gets no answer is asked again. Answers hold events' content, so an erasure empties it.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Collection
from contextlib import aclosing, suppress

import msgspec

from streamclf.kafka.board import Board
from streamclf.kafka.chunking import read_messages, unsplit
from streamclf.kafka.client.cluster import Cluster, connect
from streamclf.kafka.client.failures import KafkaError
from streamclf.kafka.client.producer import ProduceBatch
from streamclf.kafka.topics import Topics
from streamclf.runtime.review.inquiries import Finding, Inquiry
from streamclf.runtime.service import UnavailableError, UnfinishedError

Answers = dict[int, list[Finding]]
"""The findings of some shards, by shard."""

_PATIENCE_SECONDS = (2, 4, 14)
"""How long each asking waits. Together they outlast a takeover."""
_REQUIRED = {"cleanup.policy": "delete"}
_SHORT_LIVED = {"retention.ms": "60000", "segment.ms": "600000"}


class Question(msgspec.Struct, tag=True):
    id: str
    inquiry: Inquiry
    shards: list[int]


class AnswerPart(msgspec.Struct, tag=True):
    """A shard sends each finding in a record of its own, and last a part without one."""

    question: str
    sender: str
    """It sets this answer apart from another to the same question."""
    shard: int
    finding: Finding | None = None


class _Asked:
    def __init__(self, shards: Collection[int]) -> None:
        self.missing = set(shards)
        self.answers: Answers = {}
        self.parts: dict[tuple[str, int], list[Finding]] = {}
        self.complete = asyncio.Event()

    def take(self, part: AnswerPart) -> None:
        found = self.parts.setdefault((part.sender, part.shard), [])
        if part.finding:
            found.append(part.finding)
            return
        self.answers[part.shard] = found
        self.missing.discard(part.shard)
        if not self.missing:
            self.complete.set()


class InquiryBoard(Board):
    """`answer` speaks for those, among some shards, that this worker owns."""

    def __init__(
        self, topics: Topics, answer: Callable[[Inquiry, Collection[int]], Awaitable[Answers]]
    ) -> None:
        super().__init__(topics, topics.inquiries, "the events of other workers")
        self._answer = answer
        self._asked: dict[str, _Asked] = {}

    async def ask(self, inquiry: Inquiry, shards: Collection[int]) -> Answers:
        """Give the answer of each of these shards, or raise `UnavailableError`."""
        name, asked = secrets.token_hex(8), _Asked(shards)
        self._asked[name] = asked
        try:
            for seconds in _PATIENCE_SECONDS:
                if self._denial:
                    raise UnavailableError(self._denial)
                if self._limit:
                    await self._post([Question(name, inquiry, sorted(asked.missing))])
                with suppress(TimeoutError):
                    await asyncio.wait_for(asked.complete.wait(), seconds)
                    return asked.answers
        finally:
            del self._asked[name]
        raise UnavailableError("some shards are down or restoring, and did not answer; try again")

    async def clear(self) -> None:
        """Make all that is on the topic unreadable."""
        if not self._limit:
            return
        try:
            async with connect(self._topics.kafka) as cluster:
                await cluster.trim(self._partition, await cluster.end(self._partition, True))
        except (KafkaError, TimeoutError, ConnectionError):
            topic = self._partition.topic
            raise UnfinishedError(f"topic {topic} may still hold events; erase again") from None

    async def _follow(self, cluster: Cluster) -> None:
        topics, name = self._topics, self._partition.topic
        await cluster.create(name, 1, topics.kafka.replication_factor, _REQUIRED, _SHORT_LIVED)
        end = await cluster.end(self._partition, True)
        self._limit, self._denial = await cluster.batch_limit(name), None
        async with aclosing(read_messages(cluster, topics, self._partition, end, None)) as fetches:
            async for messages in fetches:
                for message in messages:
                    with suppress(msgspec.DecodeError, UnavailableError):
                        await self._take(message.data)

    async def _take(self, data: bytes) -> None:
        message = msgspec.msgpack.decode(data, type=Question | AnswerPart)
        if isinstance(message, Question):
            sender = secrets.token_hex(4)
            for shard, found in (await self._answer(message.inquiry, message.shards)).items():
                await self._post([AnswerPart(message.id, sender, shard, f) for f in [*found, None]])
        elif asked := self._asked.get(message.question):
            asked.take(message)

    async def _post(self, messages: list[Question] | list[AnswerPart]) -> None:
        batch = ProduceBatch()
        batch.add(self._partition, unsplit(map(msgspec.msgpack.encode, messages), self._limit))
        await self._producer.send(batch)
