"""A shard's input partitions, merged by record time.

On a backlog a partition that runs ahead waits for the others. Otherwise labels would come long
before their events, or long after, and one of the two would have expired.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from aiokafka import TopicPartition

from streamclf.jit import Ints
from streamclf.kafka.batches import Fetched
from streamclf.kafka.layout import Layout
from streamclf.kafka.messages import Joiner
from streamclf.kafka.reader import Reader
from streamclf.persist.journal import Entry

_IDLE_WAIT_MS, _BUSY_WAIT_MS = 250, 20


@dataclass
class _Lane:
    partition: TopicPartition
    position: int
    """The offset after what has been taken."""
    joiner: Joiner | None
    held: Fetched = field(default_factory=lambda: Fetched.of([], [], []))

    def receive(self, fetched: Fetched) -> None:
        if self.joiner is not None:
            whole = self.joiner.feed(fetched)
            places = [message.offset for message in whole], [message.time_ms for message in whole]
            fetched = Fetched.of([message.data for message in whole], *places)
        self.held = Fetched.joined([self.held, fetched])

    def take(self, count: int) -> Fetched:
        taken, self.held = self.held.between(0, count), self.held.between(count, len(self.held))
        self.position = int(taken.positions[-1]) + 1
        return taken


class Taken(NamedTuple):
    entry: Entry
    """The events and labels. Its sequence number is still to be set."""
    letters: list[bytes]
    """The messages of other shards."""


class Inputs:
    def __init__(self, reader: Reader, layout: Layout) -> None:
        self._reader = reader
        self._layout = layout
        self._lanes: dict[TopicPartition, _Lane] = {}

    async def add(self, partition: TopicPartition, offset: int) -> None:
        await self._reader.add(partition, offset)
        joiner = Joiner() if partition.topic == self._layout.lessons else None
        self._lanes[partition] = _Lane(partition, offset, joiner)
        self._lanes = dict(sorted(self._lanes.items(), key=lambda item: self._rank(item[0])))

    def __contains__(self, partition: TopicPartition) -> bool:
        return partition in self._lanes

    def positions(self) -> dict[TopicPartition, int]:
        """Where to resume, given all that has been taken."""
        for partition, lane in self._lanes.items():
            if not (len(lane.held) or lane.joiner):  # Step over markers and aborted records.
                lane.position = self._reader.positions[partition]
        return {partition: lane.position for partition, lane in self._lanes.items()}

    def lag(self) -> int:
        ends = self._reader.ends
        return sum(
            max(0, ends.get(partition, 0) - lane.position)
            for partition, lane in self._lanes.items()
            if lane.joiner is None
        )

    def has_labels_to_read(self) -> bool:
        return any(
            len(lane.held) or self._reader.behind(partition)
            for partition, lane in self._lanes.items()
            if partition.topic == self._layout.kafka.labels_topic
        )

    async def take_letters(self) -> Taken | None:
        """The other shards' messages alone, after one fetch."""
        lanes = [lane for lane in self._lanes.values() if lane.joiner is not None]
        self._reader.request((lane.partition for lane in lanes), _BUSY_WAIT_MS)
        await self._reader.wait()
        self._receive()
        letters = [
            x for lane in lanes if len(lane.held) for x in lane.take(len(lane.held)).values()
        ]
        return Taken(Entry(0), letters) if letters else None

    async def take(self, limit: int, hold_lessons: bool) -> Taken | None:
        """Up to `limit` records, after one fetch if none is at hand.

        With `hold_lessons`, lessons are taken only along with events or labels.
        """
        if not self._ready(hold_lessons):
            holding = any(len(lane.held) for lane in self._lanes.values())
            self._request(_BUSY_WAIT_MS if holding else _IDLE_WAIT_MS)
            await self._reader.wait()
            if not self._ready(hold_lessons):
                return None
        taken = self._merge(limit)
        if any(map(self._reader.behind, self._lanes)):
            self._request(0)  # Read ahead while the engine works.
        return taken

    def _request(self, wait_ms: int) -> None:
        room = self._reader.share
        hungry = (key for key, lane in self._lanes.items() if len(lane.held.data) < room)
        self._reader.request(hungry, wait_ms)

    def _receive(self) -> None:
        for partition, fetched in self._reader.collect():
            self._lanes[partition].receive(fetched)

    def _ready(self, hold_lessons: bool) -> bool:
        self._receive()
        lanes = self._lanes.values()
        if any(self._reader.behind(lane.partition) and not len(lane.held) for lane in lanes):
            return False
        return any(len(lane.held) and (lane.joiner is None or not hold_lessons) for lane in lanes)

    def _merge(self, limit: int) -> Taken:
        lanes = [lane for lane in self._lanes.values() if len(lane.held)]
        order = self._order(lanes, limit)
        counts = np.bincount(order, minlength=len(lanes)).tolist()
        parts, letters = {}, []
        for index, (lane, count) in enumerate(zip(lanes, counts, strict=True)):
            if count and lane.joiner is None:
                parts[lane.partition] = lane.take(count)
            elif count:
                letters += lane.take(count).values()
                order = order[order != index]
        source = np.cumsum(np.array(counts) > 0)[order] - 1
        return Taken(self._entry(parts, source), letters)

    def _order(self, lanes: list[_Lane], limit: int) -> Ints:
        """The lane of each record to take, in turn."""
        if len(lanes) == 1:
            return np.zeros(min(limit, len(lanes[0].held)), np.int64)
        # A partition keeps its own order, even where its timestamps go back.
        clocks = [np.maximum.accumulate(lane.held.times_ms[:limit]) for lane in lanes]
        ranks = [self._rank(lane.partition) for lane in lanes]
        # What a lane has still to fetch may come right after the last record that it holds.
        horizons = [
            (clock[-1], rank)
            for lane, clock, rank in zip(lanes, clocks, ranks, strict=True)
            if len(lane.held) <= limit and self._reader.behind(lane.partition)
        ]
        if horizons:
            time_ms, last_rank = min(horizons)
            clocks = [
                clock[: clock.searchsorted(time_ms, "right" if rank <= last_rank else "left")]
                for clock, rank in zip(clocks, ranks, strict=True)
            ]
        owner = np.repeat(np.arange(len(lanes)), [len(clock) for clock in clocks])
        return owner[np.argsort(np.concatenate(clocks), kind="stable")[:limit]]

    def _rank(self, partition: TopicPartition) -> int:
        """Of records with one timestamp, events go first, then labels, then lessons."""
        return [*self._layout.inputs, self._layout.lessons].index(partition.topic)

    def _entry(self, parts: dict[TopicPartition, Fetched], source: Ints) -> Entry:
        if not parts:
            return Entry(0)
        merged = Fetched.joined(list(parts.values()))
        if (source[1:] < source[:-1]).any():
            merged = merged.at(np.argsort(np.argsort(source, kind="stable")))
        labels = np.array([part.topic == self._layout.kafka.labels_topic for part in parts])
        return Entry(
            0,
            merged.data.tobytes(),
            merged.offsets,
            times_ms=merged.times_ms,
            feedback=labels[source] if labels.any() else None,
            positions=merged.positions,
            source=source,
            sources=[id_prefix(partition) for partition in parts],
        )


def id_prefix(partition: TopicPartition) -> str:
    """An event without an id is called this, followed by its offset."""
    return f"{partition.topic}-{partition.partition}-"
