"""How far a shard's watermark may run ahead of a shard that has a backlog of labels.

That other shard forwards the labels of our events when it reaches them, and by then we must not
have evicted those events. Flink calls this watermark alignment.
"""

from collections import deque
from collections.abc import Mapping

from streamclf.kafka.progress import ShardUpdate
from streamclf.persist.journal import JournalEntry

_EVENT_BYTES = 256
"""The engine keeps about this much of even the smallest event."""
_SHARE_OF_MEMORY = 0.25
"""The share of `labels.memory_mb` that the events beyond the slowest watermark may fill."""


class SkewLimit:
    """It measures the skew in bytes of events, since those decide when an event is evicted."""

    def __init__(self, memory_mb: int, peers: int) -> None:
        self.watermark_ms = 0
        """The record time that this shard has passed. It never goes back, so that the slowest
        shard is never made to wait."""
        self._allowed_bytes = int(memory_mb * 1e6 * _SHARE_OF_MEMORY)
        self._ahead: deque[tuple[int, int]] = deque()
        """The watermark and the size of each entry that the slowest shard has yet to reach."""
        self._ahead_bytes = 0
        self._peers = peers

    @property
    def max_records(self) -> int:
        """The most records for one entry, which must not use up the allowance by itself."""
        return max(1, self._allowed_bytes // _EVENT_BYTES // 2)

    def add(self, entry: JournalEntry) -> None:
        if entry.times_ms is not None:
            self.watermark_ms = max(self.watermark_ms, int(entry.times_ms.min()))
            size = max(len(entry.data), _EVENT_BYTES * len(entry))
            self._ahead.append((self.watermark_ms, size))
            self._ahead_bytes += size

    def is_exceeded(self, peers: Mapping[int, ShardUpdate]) -> bool:
        watermarks = [peer.watermark_ms for peer in peers.values() if peer.watermark_ms is not None]
        if len(peers) < self._peers:  # One has not been heard from yet.
            watermarks.append(0)
        slowest = min(watermarks, default=self.watermark_ms)
        while self._ahead and self._ahead[0][0] <= slowest:
            self._ahead_bytes -= self._ahead.popleft()[1]
        return self._ahead_bytes > self._allowed_bytes
