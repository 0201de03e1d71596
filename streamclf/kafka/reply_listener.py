"""Following every shard's journal for the replies that this worker's requests wait for."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from typing import NamedTuple

from streamclf.kafka.chunking import Reassembled, Reassembler
from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.cancellation import abandon
from streamclf.kafka.client.cluster import RETRY_SECONDS, Cluster, connect
from streamclf.kafka.client.failures import cause_of
from streamclf.kafka.client.fetcher import IDLE_WAIT_MS, Fetcher
from streamclf.kafka.progress import Commit, ProgressDelta, Reply
from streamclf.kafka.topics import Topics
from streamclf.persist.journal import JournalEntry
from streamclf.results.feedback import LabelStatus
from streamclf.runtime.service import Answer, Rejected, feedback_answer

log = logging.getLogger(__name__)

_LINGER_SECONDS = 120
"""The journals are followed for this long after the last request, which is longer than it waits."""
_TOLD_SECONDS = 0.1
"""A journal is not fetched for this long after its owner, in this process, has told of an entry."""
_CLAIMS = 100_000
"""So many claims are kept for the replies that they belong to, which may be read after them."""


class _Entry(NamedTuple):
    shard: int
    sequence: int


class _Waiter(NamedTuple):
    id: str
    answer: "asyncio.Future[Answer]"


class ReplyListener:
    """A label that a shard forwards is answered once every other has looked for its event."""

    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._following: asyncio.Task[None] | None = None
        self._positions: dict[TopicPartition, int] = {}
        self._sequences: dict[TopicPartition, int] = {}
        """The last entry that was read from each journal."""
        self._told_at: dict[TopicPartition, float] = {}
        self._has_positions = asyncio.Event()
        self._used_at = 0.0
        self._waiters: dict[str, _Waiter] = {}
        self._sends: list[dict[str, tuple[_Entry, Reply]]] = []
        """For each send in progress, the replies that have come before its acknowledgement."""
        self._forwarded: dict[_Entry, list[_Waiter]] = {}
        self._claims: dict[tuple[_Entry, str], deque[LabelStatus]] = {}
        self._consumed: dict[tuple[int, int], int] = {}
        """By reader and sender, the last entry whose update the one has taken from the other."""

    @asynccontextmanager
    async def sending(
        self, seconds: float
    ) -> AsyncIterator[Callable[[str, str], "asyncio.Future[Answer]"]]:
        """Produce records in this block, and then ask for each one's answer by its name and id.

        It raises TimeoutError if the journals' ends are not found in that many seconds.
        """
        early: dict[str, tuple[_Entry, Reply]] = {}

        def expect(name: str, id_: str) -> "asyncio.Future[Answer]":
            waiter = self._waiters[name] = _Waiter(id_, asyncio.get_running_loop().create_future())
            waiter.answer.add_done_callback(lambda _: self._waiters.pop(name, None))
            if name in early:
                self._deliver(*early[name])
            return waiter.answer

        self._used_at = time.monotonic()
        self._following = self._following or asyncio.create_task(self._follow_while_used())
        async with asyncio.timeout(seconds):
            await self._has_positions.wait()
        self._sends.append(early)
        try:
            yield expect
            self._settle_forwarded()
        finally:
            self._sends = [other for other in self._sends if other is not early]

    def take_commit(self, journal: TopicPartition, commit: Commit) -> None:
        """Take an entry that this process has committed, unless others are to be read before it."""
        if self._sequences.get(journal) == commit.sequence - 1:
            self._told_at[journal] = time.monotonic()
            self._read(journal, commit)

    def close(self) -> None:
        abandon(self._following)

    def _is_used(self) -> bool:
        return time.monotonic() - self._used_at < _LINGER_SECONDS

    async def _follow_while_used(self) -> None:
        while self._is_used():
            try:
                async with connect(self._topics.kafka) as cluster:
                    await self._follow(cluster)
            except Exception as error:  # The shards meet any lasting cause too, and report it.
                log.debug("following the journals again: %s", cause_of(error))
                await asyncio.sleep(5 * RETRY_SECONDS)
        self._following, self._positions, self._sequences = None, {}, {}
        self._forwarded, self._claims = {}, {}
        self._has_positions.clear()

    async def _follow(self, cluster: Cluster) -> None:
        topics, reassemblers = self._topics, {}
        with closing(Fetcher(cluster, topics.refresh)) as fetcher:
            for shard in range(topics.kafka.shards):
                journal = TopicPartition(topics.journal, shard)
                if journal in self._positions:  # A trim may have overtaken it.
                    offset = await cluster.start(journal)
                else:
                    offset = await cluster.end(journal, committed=True)
                self._positions[journal] = max(self._positions.get(journal, 0), offset)
            self._has_positions.set()
            while self._is_used():
                for journal, offset in self._positions.items():
                    if fetcher.positions.get(journal, -1) < offset:
                        await fetcher.add(journal, offset)
                        reassemblers[journal] = Reassembler()
                since = time.monotonic() - _TOLD_SECONDS
                untold = (key for key in reassemblers if self._told_at.get(key, 0) < since)
                fetcher.request(untold, IDLE_WAIT_MS)
                await fetcher.wait(_TOLD_SECONDS)
                for journal, fetched in fetcher.collect():
                    for message in reassemblers[journal].feed(fetched):
                        if message.offset >= self._positions[journal]:
                            self._read(journal, _decoded(message))

    def _read(self, journal: TopicPartition, commit: Commit) -> None:
        self._sequences[journal], self._positions[journal] = commit.sequence, commit.journal_offset
        shard, delta = journal.partition, commit.delta
        origin = _Entry(shard, commit.sequence)
        for reply in delta.replies:
            if reply.name in self._waiters:
                self._deliver(origin, reply)
            else:
                for early in self._sends:
                    early[reply.name] = origin, reply
        for update in delta.updates:
            self._consumed[shard, update.shard] = update.sequence
            for id_, status in delta.claims if update.awaited else ():
                key = _Entry(update.shard, update.sequence), id_
                self._claims.setdefault(key, deque()).append(status)
        self._settle_forwarded()
        while len(self._claims) > _CLAIMS:
            del self._claims[next(iter(self._claims))]

    def _deliver(self, origin: _Entry, reply: Reply) -> None:
        waiter = self._waiters[reply.name]
        if reply.is_waiting and self._topics.kafka.shards > 1:
            self._forwarded.setdefault(origin, []).append(waiter)
        elif not waiter.answer.done():
            text = reply.answer
            waiter.answer.set_result(Rejected(text.decode()) if reply.is_rejected else text)

    def _settle_forwarded(self) -> None:
        for origin in list(filter(self._has_reached_all, self._forwarded)):
            for id_, answer in self._forwarded.pop(origin):
                claims = self._claims.get((origin, id_))
                if not answer.done():
                    answer.set_result(feedback_answer(claims.popleft() if claims else "waiting"))

    def _has_reached_all(self, origin: _Entry) -> bool:
        return all(
            self._consumed.get((reader, origin.shard), 0) >= origin.sequence
            for reader in range(self._topics.kafka.shards)
            if reader != origin.shard
        )


def _decoded(message: Reassembled) -> Commit:
    entry = JournalEntry.decode(message.data)
    return Commit(entry.sequence, ProgressDelta.from_extra(entry.extra), message.offset + 1)
