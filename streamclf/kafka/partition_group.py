"""A shard's input partitions, merged by record time as in Kafka Streams' `PartitionGroup`.

On a backlog a partition that runs ahead waits for the others. Otherwise labels would come long
before their events, or long after, and one of the two would have expired.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamclf.jit import Ints
from streamclf.kafka.chunking import Reassembler
from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.fetcher import BUSY_WAIT_MS, IDLE_WAIT_MS, Fetcher
from streamclf.kafka.client.fingerprints import Fingerprint
from streamclf.kafka.client.leader_epochs import EpochEntry, LogPosition
from streamclf.kafka.client.record_batches import FetchedRecords
from streamclf.kafka.progress import update_time_ms
from streamclf.kafka.topics import Topics
from streamclf.persist.journal import JournalEntry


class Polled(NamedTuple):
    """The input for one journal entry."""

    entry: JournalEntry
    """The events and labels. Its sequence number is still to be set."""
    updates: list[bytes]
    """The other shards' encoded updates."""
    fingerprints: Mapping[TopicPartition, Fingerprint] = {}
    """That of each partition's last record in the entry."""


@dataclass
class _RecordQueue:
    """It buffers what has been fetched from one partition and not yet polled."""

    partition: TopicPartition
    position: int
    """The offset after what has been polled."""
    reassembler: Reassembler | None
    """Only a queue of shard updates has one, and then holds whole messages."""
    records: FetchedRecords = field(default_factory=lambda: FetchedRecords.of([], [], []))

    @property
    def holds_updates(self) -> bool:
        return self.reassembler is not None

    def push(self, fetched: FetchedRecords) -> None:
        if self.reassembler:
            whole = self.reassembler.feed(fetched)
            fetched = FetchedRecords.of(
                [message.data for message in whole],
                [message.offset for message in whole],
                [update_time_ms(message.data, message.time_ms) for message in whole],
            )
        self.records = FetchedRecords.joined([self.records, fetched])

    def pop(self, count: int) -> FetchedRecords:
        head = self.records.between(0, count)
        self.records = self.records.between(count, len(self.records))
        self.position = int(head.positions[-1]) + 1
        return head

    def is_drained(self) -> bool:
        return not (len(self.records) or (self.reassembler and self.reassembler.unfinished))


class PartitionGroup:
    def __init__(self, fetcher: Fetcher, topics: Topics) -> None:
        self._fetcher = fetcher
        self._topics = topics
        self._queues: dict[TopicPartition, _RecordQueue] = {}

    async def add(self, partition: TopicPartition, position: LogPosition) -> None:
        await self._fetcher.add(partition, *position)
        reassembler = Reassembler() if partition.topic == self._topics.updates else None
        self._queues[partition] = _RecordQueue(partition, position.offset, reassembler)
        self._queues = dict(sorted(self._queues.items(), key=lambda item: self._rank(item[0])))

    def keep_keys(self) -> None:
        """Give the entries the records' keys. This must come before the first poll."""
        self._fetcher.with_keys = True

    def __contains__(self, partition: TopicPartition) -> bool:
        return partition in self._queues

    def positions(self) -> dict[TopicPartition, int]:
        """Give the offsets at which to resume, after all that has been polled."""
        for partition, queue in self._queues.items():
            if queue.is_drained():  # Step over markers and aborted records.
                queue.position = self._fetcher.positions[partition]
        return {partition: queue.position for partition, queue in self._queues.items()}

    def epochs(self) -> dict[TopicPartition, EpochEntry]:
        """Give the leader epoch of the record before each of the `positions`."""
        return {key: self._fetcher.epoch_before(key, at) for key, at in self.positions().items()}

    def lag(self) -> int:
        """Count the offsets of the input topics that can be read, and are still to be polled."""
        ends = self._fetcher.ends
        return sum(
            max(0, ends.get(partition, 0) - queue.position)
            for partition, queue in self._queues.items()
            if not queue.holds_updates
        )

    def has_labels_to_read(self) -> bool:
        return any(
            len(queue.records) or self._fetcher.behind(partition)
            for partition, queue in self._queues.items()
            if partition.topic in self._topics.labels
        )

    async def poll(self, limit: int, hold_updates: bool) -> Polled | None:
        """Give up to `limit` records, after one fetch if none is at hand.

        With `hold_updates`, shard updates come only along with events or labels.
        """
        if not self._is_ready(hold_updates):
            holding = any(len(queue.records) for queue in self._queues.values())
            self._request(BUSY_WAIT_MS if holding else IDLE_WAIT_MS)
            await self._fetcher.wait()
            if not self._is_ready(hold_updates):
                return None
        polled = self._merge(limit)
        if any(map(self._fetcher.behind, self._queues)):
            self._request(0)  # Read ahead while the engine works.
        return polled

    async def poll_updates(self) -> Polled | None:
        """Give the other shards' updates alone, after one fetch."""
        queues = [queue for queue in self._queues.values() if queue.holds_updates]
        self._fetcher.request((queue.partition for queue in queues), BUSY_WAIT_MS)
        await self._fetcher.wait()
        self._receive()
        popped = [queue.pop(len(queue.records)) for queue in queues if len(queue.records)]
        updates = [update for records in popped for update in records.values()]
        return Polled(JournalEntry(), updates) if updates else None

    def _request(self, wait_ms: int) -> None:
        room = self._fetcher.partition_bytes
        with_room = (key for key, queue in self._queues.items() if len(queue.records.data) < room)
        self._fetcher.request(with_room, wait_ms)

    def _receive(self) -> None:
        for partition, fetched in self._fetcher.collect():
            self._queues[partition].push(fetched)

    def _is_ready(self, hold_updates: bool) -> bool:
        """Tell whether there is something to poll, and no earlier record may still be unfetched."""
        self._receive()
        queues = self._queues.values()
        if any(self._fetcher.behind(q.partition) and not len(q.records) for q in queues):
            return False
        return any(len(q.records) and not (q.holds_updates and hold_updates) for q in queues)

    def _merge(self, limit: int) -> Polled:
        queues = [queue for queue in self._queues.values() if len(queue.records)]
        if len(queues) == 1 and not (queue := queues[0]).holds_updates:
            part = queue.pop(min(limit, len(queue.records)))
            return self._polled({queue.partition: part}, np.zeros(len(part), np.int64), [])
        order = self._order(queues, limit)
        counts = np.bincount(order, minlength=len(queues)).tolist()
        parts, updates = {}, []
        for index, (queue, count) in enumerate(zip(queues, counts, strict=True)):
            if count and queue.holds_updates:
                updates += queue.pop(count).values()
                order = order[order != index]
            elif count:
                parts[queue.partition] = queue.pop(count)
        return self._polled(parts, np.cumsum(np.array(counts) > 0)[order] - 1, updates)

    def _polled(
        self, parts: dict[TopicPartition, FetchedRecords], source: Ints, updates: list[bytes]
    ) -> Polled:
        last = {key: part.fingerprint(len(part) - 1) for key, part in parts.items()}
        return Polled(self._entry(parts, source), updates, last)

    def _order(self, queues: list[_RecordQueue], limit: int) -> Ints:
        """Give, for each record in turn, the index of the queue that it comes from."""
        # A partition keeps its own order, even where its timestamps go back.
        clocks = [np.maximum.accumulate(queue.records.times_ms[:limit]) for queue in queues]
        ranks = [self._rank(queue.partition) for queue in queues]
        # What a queue has still to fetch may come right after the last record that it holds.
        horizons = [
            (clock[-1], rank)
            for queue, clock, rank in zip(queues, clocks, ranks, strict=True)
            if len(queue.records) <= limit and self._fetcher.behind(queue.partition)
        ]
        if horizons:
            time_ms, last_rank = min(horizons)
            clocks = [
                clock[: clock.searchsorted(time_ms, "right" if rank <= last_rank else "left")]
                for clock, rank in zip(clocks, ranks, strict=True)
            ]
        owner = np.repeat(np.arange(len(queues)), [len(clock) for clock in clocks])
        return owner[np.argsort(np.concatenate(clocks), kind="stable")[:limit]]

    def _rank(self, partition: TopicPartition) -> int:
        """Break ties of time: events go first, then labels, then shard updates."""
        return [*self._topics.inputs, self._topics.updates].index(partition.topic)

    def _entry(self, parts: dict[TopicPartition, FetchedRecords], source: Ints) -> JournalEntry:
        """Interleave the parts, so that record `r` comes from the part numbered `source[r]`."""
        if not parts:
            return JournalEntry()
        merged = FetchedRecords.joined(list(parts.values()))
        if len(parts) > 1 and (source[1:] < source[:-1]).any():
            merged = merged.reordered(np.argsort(np.argsort(source, kind="stable")))
        labels = np.array([part.topic in self._topics.labels for part in parts])
        return JournalEntry(
            data=merged.data.tobytes(),
            offsets=merged.offsets,
            times_ms=merged.times_ms,
            feedback=labels[source] if labels.any() else None,
            positions=merged.positions,
            source=source,
            sources=[id_prefix(partition) for partition in parts],
            keys_and_headers=merged.metadata,
        )


def id_prefix(partition: TopicPartition) -> str:
    """Give the start of the id of an event that has none. Its offset follows."""
    return f"{partition.topic}-{partition.partition}-"
