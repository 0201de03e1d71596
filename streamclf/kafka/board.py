"""A topic of one partition that every worker reads, and on which any may ask the shards."""

import asyncio
import logging
from abc import ABC, abstractmethod

from streamclf.errors import UserError
from streamclf.kafka.client import TopicPartition
from streamclf.kafka.client.cluster import RETRY_SECONDS, Cluster, connect
from streamclf.kafka.client.failures import KafkaError, is_transient, refusal_of
from streamclf.kafka.on_demand import OnDemandProducer
from streamclf.kafka.topics import Topics

log = logging.getLogger(__name__)

_DENIED_SECONDS = 30  # The pause before asking again for a topic that was refused.


class Board(ABC):
    """It is one worker's view of the topic. `uses` names what cannot be done without it."""

    def __init__(self, topics: Topics, topic: str, uses: str) -> None:
        self._topics, self._uses = topics, uses
        self._partition = TopicPartition(topic, 0)
        self._producer = OnDemandProducer(topics.kafka, [topic])
        self._limit = 0
        """The largest record that the topic takes, once it is known to exist."""
        self._denial: str | None = None
        """Why the topic may not be used, as a whole sentence."""

    async def run(self) -> None:
        """Follow the topic for ever. A service that may not use it does all else as before."""
        while True:
            try:
                async with connect(self._topics.kafka) as cluster:
                    await self._follow(cluster)
            except Exception as error:
                if not isinstance(error, KafkaError | UserError) and not is_transient(error):
                    raise
                reason = f"{self._uses} are unavailable: {refusal_of(error) or error}"
                denial = None if is_transient(error) else reason
                if denial and denial != self._denial:
                    log.warning("%s", denial)
                self._denial = denial
            await asyncio.sleep(_DENIED_SECONDS if self._denial else RETRY_SECONDS)

    async def aclose(self) -> None:
        await self._producer.aclose()

    @abstractmethod
    async def _follow(self, cluster: Cluster) -> None:
        """Create the topic, set `_limit`, clear `_denial`, and read until something fails."""
