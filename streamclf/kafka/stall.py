"""Whether a worker gets anywhere with the input that waits for it.

It is judged from outside, as a lag monitor would judge it: by the group's committed offsets and the
ends of the logs. So it holds whatever a shard is stuck in, even a loop of starting over.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.cluster import Cluster

STALL_SECONDS = 15
"""A worker is stalled after this long without progress. An election or a takeover takes less."""


class PartitionOffsets(NamedTuple):
    """Where one input partition stands."""

    committed: int
    last_stable: int
    """The start of the first open transaction, past which nothing can be read."""
    high_watermark: int


Observation = Mapping[int, Mapping[TopicPartition, PartitionOffsets | None]]
"""For each shard that a worker owns, its partitions. One whose leader is away has no offsets."""


class Stall(NamedTuple):
    """It says for how long input has waited with no progress, and why."""

    seconds: float
    cause: str


class StallDetector:
    """It compares each observation with the one before."""

    def __init__(self) -> None:
        self.lag = 0
        """The records that wait on partitions which have stopped."""
        self._committed: dict[TopicPartition, int] = {}
        self._waiting: set[TopicPartition] = set()
        """The partitions that had records left at the last observation."""
        self._since: dict[str, float] = {}
        """When each obstacle that still stands was first seen."""

    async def observe(
        self, cluster: Cluster, group: str, shards: Mapping[int, Sequence[TopicPartition]]
    ) -> Observation:
        partitions = [partition for owned in shards.values() for partition in owned]
        if not partitions:
            return {}
        # The broker expires the offsets of a partition that has been idle for days.
        committed = self._committed | {
            partition: found.offset for partition, found in (await cluster.committed(group)).items()
        }
        stable, ends = await cluster.ends(partitions, True), await cluster.ends(partitions)

        def offsets(key: TopicPartition) -> PartitionOffsets | None:
            known = key in stable and key in ends
            return PartitionOffsets(committed[key], stable[key], ends[key]) if known else None

        return {
            shard: {key: offsets(key) for key in owned if key in committed}
            for shard, owned in shards.items()
        }

    def update(self, observation: Observation, now: float) -> Stall | None:
        """Take in what the cluster says now, and give the longest stall."""
        obstacles, self.lag = [], 0
        for shard, partitions in observation.items():
            obstacles += self._obstacles(shard, partitions)
        self._waiting = {
            partition
            for partitions in observation.values()
            for partition, offsets in partitions.items()
            if offsets and offsets.committed < offsets.high_watermark
        }
        self._since = {obstacle: self._since.get(obstacle, now) for obstacle in obstacles}
        return self._longest(now)

    def unanswered(self, cause: str, now: float) -> Stall | None:
        """Note that the cluster did not answer, which ends no stall and may begin one."""
        self._since.setdefault(cause, now)
        stall = self._longest(now)
        return stall and Stall(stall.seconds, cause)

    def _obstacles(
        self, shard: int, partitions: Mapping[TopicPartition, PartitionOffsets | None]
    ) -> list[str]:
        obstacles, moved, readable = [], False, False
        for partition, offsets in partitions.items():
            name = f"{partition.topic}[{partition.partition}]"
            if offsets is None:
                obstacles.append(f"{name} has no leader that answers; check the brokers")
            elif offsets.committed != self._committed.get(partition):
                self._committed[partition], moved = offsets.committed, True
            elif partition in self._waiting and offsets.committed < offsets.high_watermark:
                self.lag += offsets.high_watermark - offsets.committed
                if offsets.committed < offsets.last_stable:
                    readable = True
                else:
                    obstacles.append(
                        f"a transaction is open in {name} at offset {offsets.last_stable}; "
                        "have its producer end it, or abort it with kafka-transactions.sh"
                    )
        # Partitions are merged by time, so one may well wait while another moves.
        if readable and not moved:
            obstacles.append(f"shard {shard} commits none of its waiting input; see the log")
        return obstacles

    def _longest(self, now: float) -> Stall | None:
        if not self._since:
            return None
        cause = min(self._since, key=self._since.__getitem__)
        seconds = now - self._since[cause]
        return Stall(seconds, cause) if seconds >= STALL_SECONDS else None
