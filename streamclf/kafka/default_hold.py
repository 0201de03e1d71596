"""Holding default labels back while the reports that would forestall them wait in the service.

After each entry a shard marks how far its stream has got. The events that were due at a mark get
their default labels once every shard has read past the mark, in one of two ways:

- It has been asked, and has since read its partitions to where they ended then. An idle shard
  answers at once, and nobody asks while nothing comes.
- On a backlog, it has read past the mark's record time. A later report would have been late for a
  service that kept up, too. This does not count if the backlog of the labels topic begins after the
  mark, as when events are loaded first and reports next: those times tell nothing.

A shard says so in its updates, behind the labels that it has forwarded. What is decided here goes
into the journal, so a replay needs none of it.
"""

import asyncio
import time
from typing import NamedTuple

from msgspec.structs import replace

from streamclf.join import Watermark
from streamclf.kafka.changelog import Changelog, ShardState
from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.cancellation import abandon
from streamclf.kafka.partition_group import PartitionGroup
from streamclf.kafka.progress import ReadProgress
from streamclf.persist.journal import JournalEntry

_NEVER_MS = 1 << 62
_MOST_MARKS = 256
"""While a shard is away, further marks replace the latest."""
_LAST_RECORDS = 16
"""A shard has read to the earliest time among so many records, in case some clocks are wrong."""
_ANSWER_SECONDS = 0.1
"""The ends of the partitions are looked up no more often than this."""
_LOOK_UP_SECONDS = 0.02
"""A shard with no input waits so long for them, rather than for a fetch."""
_FEWEST_AHEAD, _SHARE_AHEAD = 256, 0.25
"""On a backlog, a shard predicts so many events, or this share of all, beyond those released."""
_SILENT_SECONDS = 2
"""It stops waiting for a shard that stays silent for this long."""


class _Mark(NamedTuple):
    sequence: int
    watermark: Watermark
    """How far the stream had got after that entry."""
    first_event_ms: int
    last_ms: int
    """These two are times of the entry's records."""


class _Question(NamedTuple):
    """What the other shards had asked, and where this one's partitions ended after that."""

    asks: dict[int, int]
    ends: "asyncio.Task[dict[TopicPartition, int]]"


class DefaultHold:
    """The owner calls `admit` before it applies each entry, and `mark` after."""

    def __init__(self, changelog: Changelog, state: ShardState, inputs: PartitionGroup) -> None:
        self._changelog, self._state, self._inputs = changelog, state, inputs
        self._peers = [part.partition for part in changelog.topics.peer_partitions(changelog.shard)]
        self._released = Watermark(0, 0)
        self._marks = [
            _Mark(state.progress.sequence + 1, state.engine.join.watermark, 0, _NEVER_MS)
        ]
        self.progress = self._announced = ReadProgress(asks=self._marks[0].sequence)
        """This is for the update of the entry that was admitted last."""
        self._first_event_ms = 0
        self._question: _Question | None = None
        self._questioned_at = 0.0
        self._awaited: dict[int, tuple[int, float]] = {}
        """For each other shard, its latest update, and since when the next has been waited for."""

    def close(self) -> None:
        abandon(self._question.ends if self._question else None)

    async def is_due(self) -> bool:
        """Tell whether an entry with no records would release events, or tell the others news."""
        self._follow_labels()
        await self._answer_peers()
        return bool(self._passed_marks() or (self._peers and self.progress != self._announced))

    def admit(self, entry: JournalEntry) -> None:
        """Decide how far the entry may give default labels, and take note of its records."""
        if passed := self._passed_marks():
            self._released = self._marks[passed - 1].watermark
            del self._marks[:passed]
        if len(entry):
            self._read(entry)
        # A lone shard merges its own partitions by time, so it seldom needs to hold anything.
        free = (
            len(entry) and not self._peers and _is_interleaved(self.progress, self._first_event_ms)
        )
        entry.defaults_until = None if free else self._released
        self._follow_labels()
        self._announced = self.progress

    def mark(self, entry: JournalEntry) -> None:
        watermark = self._state.engine.join.watermark
        if entry.defaults_until is None:
            self._released, self._marks = watermark, []
        elif entry.times_ms is not None:
            mark = _Mark(entry.sequence, watermark, self._first_event_ms, int(entry.times_ms.max()))
            self._marks[_MOST_MARKS - 1 :] = [mark]

    def limit(self, records: int) -> int:
        """Cut a batch size down, since the events of one batch do not learn from each other."""
        return min(records, self._most_ahead()) if self._peers else records

    def _most_ahead(self) -> int:
        return max(_FEWEST_AHEAD, int(_SHARE_AHEAD * self._state.engine.join.events))

    def is_ahead(self) -> bool:
        """Tell whether to take no records until a slower shard lets this one learn some."""
        held = self._state.engine.join.events - self._released.events
        if held < self._most_ahead() or not self._marks or self._passed_marks():
            return False
        return any(self._is_behind(peer) and not self._is_silent(peer) for peer in self._peers)

    # This shard's reading.

    def _read(self, entry: JournalEntry) -> None:
        assert entry.times_ms is not None
        times_ms, from_ms = entry.times_ms, self.progress.reports_from_ms
        events_ms = times_ms if entry.feedback is None else times_ms[~entry.feedback]
        if len(events_ms):
            self._first_event_ms = int(events_ms[0])
        if from_ms in (None, _NEVER_MS):
            from_ms = _NEVER_MS if self._inputs.has_labels_to_read() else None
            if len(events_ms) < len(times_ms):
                from_ms = int(times_ms[entry.feedback][0])
        read_to_ms = int(times_ms[-_LAST_RECORDS:].min()) if self._inputs.lag() else None
        self.progress = ReadProgress(entry.sequence, self.progress.answered, read_to_ms, from_ms)

    def _follow_labels(self) -> None:
        if not self._inputs.has_labels_to_read():
            self.progress = replace(self.progress, reports_from_ms=None)
        elif self.progress.reports_from_ms is None:
            self.progress = replace(self.progress, reports_from_ms=_NEVER_MS)

    async def _answer_peers(self) -> None:
        asks = {peer: self._progress_of(peer).asks for peer in self._peers}
        rested = time.monotonic() - self._questioned_at > _ANSWER_SECONDS
        if not self._question and asks != self.progress.answered and rested:
            self._question = _Question(asks, asyncio.create_task(self._ends()))
            self._questioned_at = time.monotonic()
            if not self._inputs.lag():
                await asyncio.wait([self._question.ends], timeout=_LOOK_UP_SECONDS)
        if self._question and self._question.ends.done():
            ends, positions = self._question.ends.result(), self._inputs.positions()
            if all(positions.get(partition, 0) >= end for partition, end in ends.items()):
                self.progress = replace(self.progress, answered=self._question.asks)
                self._question = None

    async def _ends(self) -> dict[TopicPartition, int]:
        changelog = self._changelog
        partitions = changelog.topics.input_partitions(changelog.shard)
        ends = (changelog.cluster.end(partition, committed=True) for partition in partitions)
        return dict(zip(partitions, await asyncio.gather(*ends), strict=True))

    # Every shard's.

    def _passed_marks(self) -> int:
        """Count the marks that every shard has read past."""
        passed = [[_is_interleaved(self.progress, mark.first_event_ms) for mark in self._marks]]
        passed += ([self._has_passed(peer, mark) for mark in self._marks] for peer in self._peers)
        return min(max((n for n, so in enumerate(marks, 1) if so), default=0) for marks in passed)

    def _has_passed(self, peer: int, mark: _Mark) -> bool:
        progress = self._progress_of(peer)
        if progress.answered.get(self._changelog.shard, 0) >= mark.sequence:
            return True
        later = progress.read_to_ms is not None and progress.read_to_ms > mark.last_ms
        return later and _is_interleaved(progress, mark.first_event_ms)

    def _is_behind(self, peer: int) -> bool:
        """Two shards are never behind each other, so they cannot both wait."""
        theirs, ours = self._progress_of(peer).read_to_ms, self.progress.read_to_ms
        slower = ours is not None and (theirs is None or theirs < ours)
        return slower and not self._has_passed(peer, self._marks[-1])

    def _is_silent(self, peer: int) -> bool:
        update = self._state.progress.peers.get(peer)
        sequence, now = update.sequence if update else 0, time.monotonic()
        if peer not in self._awaited or self._awaited[peer][0] != sequence:
            self._awaited[peer] = sequence, now
        return now - self._awaited[peer][1] > _SILENT_SECONDS

    def _progress_of(self, peer: int) -> ReadProgress:
        update = self._state.progress.peers.get(peer)
        return (update and update.read) or ReadProgress()


def _is_interleaved(progress: ReadProgress, event_ms: int) -> bool:
    """Tell whether a shard's unread reports, if it has any, began to come before an event did."""
    return progress.reports_from_ms is None or progress.reports_from_ms < event_ms
