"""When a snapshot is worth its cost. A restart replays the journal since the last one."""

import math
from dataclasses import dataclass
from typing import Self

from streamclf.config import Config
from streamclf.config.section import milliseconds

BUSY_RATIO, IDLE_RATIO = 4, 0.25
"""How large a Kafka journal may grow, as a multiple of the state that a snapshot sends."""


@dataclass(frozen=True)
class CheckpointPolicy:
    min_bytes: float
    """A smaller journal is left alone, unless `max_seconds` have passed."""
    entry_bytes: int
    """Replaying even an empty entry takes about as long as replaying this many bytes of records."""
    max_seconds: float = math.inf
    busy_ratio: float = 0
    """The journal must also have reached this multiple of the state's size."""
    idle_ratio: float = 0
    """It stands in for `busy_ratio` while there is no input to hold up."""

    @classmethod
    def of(cls, config: Config) -> Self:
        """Give the policy of a Kafka service if there is a broker, or else of a local one."""
        kafka = config.kafka
        if not kafka.bootstrap_servers:
            return cls(min_bytes=config.state.journal_mb << 20, entry_bytes=2048)
        return cls(
            min_bytes=kafka.snapshot_mb * 1e6,
            entry_bytes=8192,
            max_seconds=milliseconds(kafka.snapshot_every) / 1000,
            busy_ratio=BUSY_RATIO,
            idle_ratio=IDLE_RATIO,
        )

    def is_due(
        self, backlog_bytes: int, state_bytes: int = 0, seconds: float = 0, idle: bool = False
    ) -> bool:
        """Tell whether to take a snapshot, `seconds` after the last one."""
        if seconds > self.max_seconds:
            return backlog_bytes > 0
        ratio = self.idle_ratio if idle else self.busy_ratio
        return backlog_bytes >= max(self.min_bytes, ratio * state_bytes)
