"""The commands topic, on which any worker asks every shard to undo or erase, and hears back.

Every worker reads all of it. Each shard answers the postings in order, at least once. What a
posting does happens exactly once, because it goes through the shard's journal.
"""

import asyncio
import logging
from contextlib import aclosing

import msgspec

from streamclf.engine.retraction.requests import BeyondReachError, Record, Request, Tally, record_of
from streamclf.errors import UserError
from streamclf.kafka.board import Board
from streamclf.kafka.chunking import Reassembled, read_messages, split
from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.cluster import Cluster
from streamclf.kafka.client.producer import ProduceBatch
from streamclf.kafka.topics import KEEP_ALL, Topics
from streamclf.runtime import commands
from streamclf.runtime.service import UnfinishedError

log = logging.getLogger(__name__)

_WAIT_SECONDS = 100
"""A request waits so long for the shards, which is less than its client will."""
_POLL_SECONDS = 0.01
_REMEMBERED = 256  # So many postings' answers are kept for the requests that wait for them.


class Posting(msgspec.Struct, tag=True):
    """A shard takes it up once it has read all that was in its partitions when it saw it."""

    request: Request | None = None
    """Without one, the answer only says that the shard has got so far."""
    dry_run: bool = True


class ShardAnswer(msgspec.Struct, tag=True, omit_defaults=True):
    posting: int
    """That posting's offset."""
    shard: int
    tally: Tally = Tally()
    """For a dry run, the shard's own share. Otherwise that of all the shards."""
    refusal: str = ""
    beyond_reach: bool = False
    consumed: dict[int, int] = {}
    """After an erasure, how far the shard's journal has each other shard's updates."""


class CommandBoard(Board):
    def __init__(self, topics: Topics, model: str) -> None:
        super().__init__(topics, topics.commands, "undo and erasure")
        self._model = model
        self._postings: dict[int, Posting] = {}
        """Those that some shard has yet to answer, by offset."""
        self._answers: dict[int, dict[int, ShardAnswer]] = {}
        self._completed: dict[int, list[ShardAnswer]] = {}

    def next_for(self, shard: int) -> tuple[int, Posting] | None:
        """Give the first posting that a shard has not answered, after its offset."""
        unanswered = (p for p in self._postings.items() if shard not in self._answers.get(p[0], ()))
        return next(unanswered, None)

    async def post(self, message: Posting | ShardAnswer) -> int:
        """Write a message, and give its offset."""
        while not self._limit and not self._denial:
            await asyncio.sleep(_POLL_SECONDS)
        if self._denial:
            raise UserError(self._denial)
        batch = ProduceBatch()
        batch.add(self._partition, split(msgspec.msgpack.encode(message), self._limit))
        if len(batch.batches[self._partition]) > 1:
            raise UserError("the request is too large for Kafka; name fewer events at a time")
        return (await self._producer.send(batch))[self._partition][0].start

    async def retract(self, request: Request, dry_run: bool) -> Record:
        """Have every shard count a request and then, unless one refuses, carry it out.

        With several shards, one round sends each label on to the shard that has its event, and
        the next matches it there. Only after the third has its first shard heard of that.
        """
        sharded, state = self._topics.kafka.shards > 1, "nothing was done"
        try:
            async with asyncio.timeout(_WAIT_SECONDS):
                for _ in range(sharded + (sharded and dry_run)):
                    await self._ask(Posting())
                counted = await self._ask(Posting(request))
                if refused := next((answer for answer in counted if answer.refusal), None):
                    raise (BeyondReachError if refused.beyond_reach else UserError)(refused.refusal)
                if dry_run:
                    return record_of(request, sum((a.tally for a in counted), Tally()), dry_run)
                state = "it will be carried out when they do"
                done = await self._ask(Posting(request, dry_run=False))
                if sharded:  # Each then has the others' new scores.
                    await self._ask(Posting())
                return record_of(request, done[0].tally)
        except TimeoutError:
            cause = "some shards are down or far behind, and did not answer"
            raise UnfinishedError(f"{cause}; {state}") from None

    async def _ask(self, posting: Posting) -> list[ShardAnswer]:
        offset = await self.post(posting)
        while offset not in self._completed:
            await asyncio.sleep(_POLL_SECONDS)
        return self._completed[offset]

    async def _follow(self, cluster: Cluster) -> None:
        topics, name = self._topics, self._partition.topic
        await cluster.create(name, 1, topics.kafka.replication_factor, KEEP_ALL)
        self._limit, self._denial = await cluster.batch_limit(name), None
        self._postings, self._answers = {}, {}
        start = await cluster.start(self._partition)
        async with aclosing(
            read_messages(cluster, topics, self._partition, start, None)
        ) as fetches:
            async for messages in fetches:
                for message in messages:
                    await self._take(cluster, message)

    async def _take(self, cluster: Cluster, record: Reassembled) -> None:
        try:
            message = msgspec.msgpack.decode(record.data, type=Posting | ShardAnswer)
        except msgspec.DecodeError:
            log.warning("passing over a foreign record in topic %s", self._partition.topic)
            return
        if isinstance(message, Posting):
            await asyncio.to_thread(commands.warm_up, self._model)
            self._postings[record.offset] = message
        elif message.posting not in self._completed or message.posting in self._postings:
            answers = self._answers.setdefault(message.posting, {})
            answers[message.shard] = message
            if len(answers) == self._topics.kafka.shards:
                await self._complete(cluster, message.posting, list(answers.values()))

    async def _complete(self, cluster: Cluster, offset: int, answers: list[ShardAnswer]) -> None:
        """Trim the updates that held erased events, and then the posting that named them."""
        for shard in {shard for answer in answers for shard in answer.consumed}:
            slowest = min(a.consumed.get(shard, 0) for a in answers if a.shard != shard)
            await cluster.trim(TopicPartition(self._topics.updates, shard), slowest)
        if (posting := self._postings.get(offset)) and posting.request:
            await cluster.trim(self._partition, offset + 1)
        self._postings.pop(offset, None)
        del self._answers[offset]
        self._completed = dict([*self._completed.items(), (offset, answers)][-_REMEMBERED:])
