"""The topics of one service: their names, their creation and the checks on them."""

import logging
import time

from streamclf.config import Config
from streamclf.errors import UserError
from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.cluster import Cluster, TopicInfo, wait_at_start

log = logging.getLogger(__name__)

_GONE_SECONDS = 2
"""One broker can hear of a new topic after another, so a shorter absence proves nothing."""
KEEP_ALL = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_UNCLEAN_ELECTION = "unclean.leader.election.enable"
_NO_TRUNCATION = {_UNCLEAN_ELECTION: "false"}
_SMALL_SEGMENTS = {"segment.bytes": str(64 << 20), "segment.ms": "3600000"}
"""Trimming frees whole segments only. Some hosted services refuse these settings."""


class DamagedStateError(UserError):
    """What the service keeps in Kafka cannot be restored."""

    def __init__(self, cause: str) -> None:
        self.cause = cause
        super().__init__(
            f"{cause}, so the model cannot be restored; start a service with a new `name`, "
            "and with --load FILE if you have an export"
        )


class Topics:
    """It names a service's topics, and holds what the cluster last said about them."""

    def __init__(self, config: Config) -> None:
        self.kafka = kafka = config.kafka
        self.group = name = config.name
        self.journal = f"{name}-journal"
        self.snapshots = f"{name}-snapshots"
        self.updates = f"{name}-lessons"
        """Each shard sends its `ShardUpdate`s to the others through its partition of this."""
        self.commands = f"{name}-commands"
        """Requests to undo or erase go through this. The service can do without it."""
        self.inquiries = f"{name}-inquiries"
        """Workers ask each other about their shards' events through this, if there are several."""
        self.dead_letters = kafka.dead_letter_topic or f"{name}-dead-letters"
        self.events, self.labels = kafka.events_topics, kafka.labels_topics
        self.inputs = self.events + self.labels
        self.metrics = kafka.metrics_topic or kafka.results_topic
        self.outputs = [*dict.fromkeys([kafka.results_topic, self.metrics]), self.dead_letters]
        self.internal = [self.journal, self.snapshots] + [self.updates] * (kafka.shards > 1)
        self.info: dict[str, TopicInfo] = {}
        self.limits: dict[str, int] = {}
        """The largest record batch that each topic takes, in bytes."""
        self._missing_since: dict[str, float] = {}
        names = self.inputs + self.outputs + self.internal + [self.commands, self.inquiries]
        if twice := [name for name in names if names.count(name) > 1]:
            raise UserError(f"topic {twice[0]} is given two jobs; name another for one of them")

    def input_partitions(self, shard: int) -> list[TopicPartition]:
        """Give the partitions of the input topics that a shard reads."""
        return [
            TopicPartition(name, partition)
            for name in self.inputs
            for partition in range(shard, self.info[name].partitions, self.kafka.shards)
        ]

    def peer_partitions(self, shard: int) -> list[TopicPartition]:
        """Give the partitions to which the other shards write their updates."""
        others = (other for other in range(self.kafka.shards) if other != shard)
        return [TopicPartition(self.updates, other) for other in others]

    async def prepare(self, cluster: Cluster) -> None:
        """Wait for the input topics, create the others, and check them all."""
        kafka = self.kafka
        await wait_at_start(kafka, lambda: self._absent_input(cluster))
        for name in self.internal + self.outputs:
            required, small = (KEEP_ALL, _SMALL_SEGMENTS) if name in self.internal else ({}, {})
            partitions = kafka.shards if name in (*self.internal, kafka.results_topic) else 1
            self.info[name] = await cluster.create(
                name, partitions, kafka.replication_factor, required, _NO_TRUNCATION | small
            )
            settings = await cluster.settings(name)
            self._check_replicas(name, settings)
            if name in self.internal:
                self._check_internal(name, settings)
        await self.read_limits(cluster)
        partitions, widest = max((self.info[name].partitions, name) for name in self.events)
        if partitions < kafka.shards:
            log.warning(
                "only %d of %d shards have events to read; add partitions to topic %s",
                *(partitions, kafka.shards, widest),
            )

    async def read_limits(self, cluster: Cluster) -> None:
        for name in self.info:
            self.limits[name] = await cluster.batch_limit(name)

    async def refresh(self, cluster: Cluster) -> bool:
        """Find added partitions, and tell whether every topic is there. Raise if one is gone."""
        found = await cluster.describe(self.info)
        now, missing = time.monotonic(), self.info.keys() - found.keys()
        self._missing_since = {name: self._missing_since.get(name, now) for name in missing}
        for name, known in self.info.items():
            gone = now - self._missing_since.get(name, now) > _GONE_SECONDS
            if gone or found.get(name, known).differs_from(known.id):
                raise self._deleted(name)
            self.info[name] = max(found.get(name, known), known, key=lambda info: info.partitions)
        return not missing

    def _deleted(self, name: str) -> UserError:
        if name in self.internal:
            return DamagedStateError(f"topic {name} was deleted")
        cure = "restart the service"
        if name in self.inputs:
            cure = "to read a new topic of that name, restart with --set kafka.accept_offsets=true"
        return UserError(f"topic {name} was deleted or re-created; {cure}")

    async def _absent_input(self, cluster: Cluster) -> str | None:
        self.info = await cluster.describe(self.inputs)
        for name in self.inputs:
            if name not in self.info:
                key = "events_topic" if name in self.events else "labels_topic"
                return (
                    f"topic {name} does not exist; create it, as `streamclf publish` does, "
                    f"or correct kafka.{key}"
                )
        return None

    def _check_replicas(self, name: str, settings: dict[str, str]) -> None:
        copies, in_sync = self.info[name].copies, int(settings.get("min.insync.replicas", 1))
        if copies < in_sync:
            log.warning(
                "topic %s has %d replicas and min.insync.replicas=%d, so Kafka before 3.7 takes no "
                "writes to it; lower the one or raise the other",
                *(name, copies, in_sync),
            )

    def _check_internal(self, name: str, settings: dict[str, str]) -> None:
        if (shards := self.info[name].partitions) != self.kafka.shards:
            raise UserError(
                f"kafka.shards is {self.kafka.shards}, but service {self.group} has {shards}; set "
                "it back, or `streamclf export` the model and --load it under a new `name`"
            )
        for key, wanted in KEEP_ALL.items():
            if settings.get(key, wanted) != wanted:
                raise UserError(
                    f"topic {name} has {key}={settings[key]}, which would lose the model; "
                    f"set it to {wanted}"
                )
        if settings.get(_UNCLEAN_ELECTION) == "true":
            log.warning("topic %s may lose its end; set its %s to false", name, _UNCLEAN_ELECTION)
