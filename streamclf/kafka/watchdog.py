"""A worker's watch on the cluster: for changed topics, outages, refusals and stalls."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable

from streamclf.errors import UserError
from streamclf.kafka.client.cluster import Cluster
from streamclf.kafka.client.failures import KafkaError, OutageError
from streamclf.kafka.client.security import probe
from streamclf.kafka.stall import Stall, StallDetector
from streamclf.kafka.topics import Topics

log = logging.getLogger(__name__)

_WATCH_SECONDS = 2
"""How often the topics are checked, and how long the answer may take."""
_OBSERVE_SECONDS = 5
"""How long the brokers together may take to say where the input stands."""
_STRIKES = 6
"""So many checks in a row may fail although a broker is there."""


class Watchdog:
    """It calls `on_change` whenever `stall` has changed."""

    def __init__(
        self, topics: Topics, owned: Callable[[], Iterable[int]], on_change: Callable[[], None]
    ) -> None:
        self.detector = StallDetector()
        self.stall: Stall | None = None
        self._topics, self._owned, self._on_change = topics, owned, on_change
        self._strikes = 0

    async def run(self, cluster: Cluster) -> None:
        trouble, self._strikes = None, 0
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            cause = await self._check_topics(cluster)
            if cause != trouble:
                log.warning(f"waiting: {cause}" if cause else "Kafka answers again")
            trouble = cause
            stall = await self._check_progress(cluster, trouble)
            if stall and not (self.stall and self.stall.cause == stall.cause):
                log.warning("no progress: %s", stall.cause)
            before, self.stall = self.stall, stall
            if stall != before:
                self._on_change()

    async def _check_topics(self, cluster: Cluster) -> str | None:
        """Notice changed topics, and say why Kafka does not answer when it does not."""
        try:
            async with asyncio.timeout(_WATCH_SECONDS):
                await self._topics.refresh(cluster)
        except TimeoutError:
            return await self._diagnose()
        self._strikes = 0
        return None

    async def _diagnose(self) -> str | None:
        """Wait out an absent broker. With one that is there, the fault is in our own clients.

        New ones read the credentials afresh, and stop the worker if those are refused too.
        """
        try:
            cause = await probe(self._topics.kafka)
            self._strikes = 0 if cause else self._strikes + 1
        except (UserError, OSError) as refusal:
            cause, self._strikes = str(refusal), self._strikes + 1
        if self._strikes >= _STRIKES:
            raise OutageError(cause or "Kafka answers a new client, and not the old ones")
        return cause

    async def _check_progress(self, cluster: Cluster, trouble: str | None) -> Stall | None:
        topics = self._topics
        owned = {shard: topics.input_partitions(shard) for shard in self._owned()}
        if not (trouble and owned):
            try:
                async with asyncio.timeout(_OBSERVE_SECONDS):
                    observation = await self.detector.observe(cluster, topics.group, owned)
                return self.detector.update(observation, time.monotonic())
            except (TimeoutError, KafkaError):
                trouble = "the brokers do not answer in time; check their logs and addresses"
        return self.detector.unanswered(trouble, time.monotonic())
