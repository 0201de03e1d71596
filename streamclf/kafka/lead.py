"""How far a shard may run ahead of another that has a backlog of labels.

That other shard passes on the labels of our events when it reaches them, and by then we must not
have forgotten those events.
"""

from collections import deque
from collections.abc import Mapping

from streamclf.kafka.progress import Letter
from streamclf.persist.journal import Entry

_EVENT_BYTES = 256  # About what the engine keeps of even the smallest event.
_SHARE_OF_MEMORY = 0.25


class Lead:
    def __init__(self, memory_mb: int, others: int) -> None:
        self.clock_ms = 0
        """The record time that this shard has passed. It never goes back, so that the slowest
        shard is never made to wait."""
        self._allowed = int(memory_mb * 1e6 * _SHARE_OF_MEMORY)
        self._batches: deque[tuple[int, int]] = deque()
        self._bytes = 0
        self._others = others

    @property
    def batch_limit(self) -> int:
        return max(1, self._allowed // _EVENT_BYTES // 2)

    def add(self, entry: Entry) -> None:
        if entry.times_ms is not None:
            self.clock_ms = max(self.clock_ms, int(entry.times_ms.min()))
            size = max(len(entry.data), _EVENT_BYTES * len(entry))
            self._batches.append((self.clock_ms, size))
            self._bytes += size

    def too_far(self, peers: Mapping[int, Letter]) -> bool:
        clocks = [peer.backlog_ms for peer in peers.values() if peer.backlog_ms is not None]
        clocks += [0] * (len(peers) < self._others)  # One has not been heard from yet.
        slowest = min(clocks, default=self.clock_ms)
        while self._batches and self._batches[0][0] <= slowest:
            self._bytes -= self._batches.popleft()[1]
        return self._bytes > self._allowed
