"""Where a shard keeps the notes of its `Backstop`, since a worker has no disk.

They are the metadata of the group's offset for the shard's journal partition. That offset is -1,
which means none, so lag monitors pass over it. Only the shard's owner can commit it.
"""

import asyncio
from concurrent.futures import Future

from streamclf.kafka.changelog import Changelog
from streamclf.kafka.client.cluster import CommittedOffset
from streamclf.kafka.client.producer import ProduceBatch, Producer
from streamclf.kafka.output_builder import add_rejection
from streamclf.persist.journal import JournalEntry
from streamclf.runtime.replica import KILLER


class GroupNotes:
    """It borrows the producer of entries, which must have no transaction open meanwhile."""

    def __init__(self, changelog: Changelog, producer: Producer) -> None:
        self._changelog, self._producer = changelog, producer
        self._loop = asyncio.get_running_loop()
        self._closed = False
        self._saving: Future[None] = Future()

    def save(self, notes: str, dead_letter: tuple[JournalEntry, int] | None) -> None:
        """Commit the notes, and hold up the engines' thread until then.

        That is on purpose: no other shard's record may run while a note names one of ours.
        """
        self._saving = asyncio.run_coroutine_threadsafe(
            self._commit(notes, dead_letter), self._loop
        )
        if self._closed:
            self._saving.cancel()
        self._saving.result()

    def close(self) -> None:
        self._closed = True
        self._saving.cancel()

    async def _commit(self, notes: str, dead_letter: tuple[JournalEntry, int] | None) -> None:
        topics, journal = self._changelog.topics, self._changelog.journal
        async with self._producer.transaction():
            if dead_letter:
                add_rejection(batch := ProduceBatch(), topics, *dead_letter, KILLER)
                await self._producer.send(batch)
            await self._producer.send_offsets(topics.group, {journal: CommittedOffset(-1, notes)})
