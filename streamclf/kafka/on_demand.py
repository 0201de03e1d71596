"""A producer for what comes by HTTP, which must not wait long and may never come at all."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack

from streamclf.config.kafka import KafkaConfig
from streamclf.kafka.client.failures import KafkaError, refusal_of
from streamclf.kafka.client.producer import Acknowledged, ProduceBatch, Producer, open_producer
from streamclf.runtime.service import UnavailableError

SEND_SECONDS = 20
"""How long a request waits for the broker's acknowledgement."""


class OnDemandProducer:
    """It is opened when it is first needed, and again after a failure."""

    def __init__(self, kafka: KafkaConfig, topics: Sequence[str]) -> None:
        self._kafka, self._topics = kafka, topics
        self._producer: Producer | None = None
        self._stack = AsyncExitStack()
        self._opening = asyncio.Lock()

    async def send(self, batch: ProduceBatch) -> Acknowledged:
        try:
            async with asyncio.timeout(SEND_SECONDS):
                async with self._opening:
                    if self._producer is None or self._producer.failed:
                        await self.aclose()
                        opening = open_producer(self._kafka, self._topics)
                        self._producer = await self._stack.enter_async_context(opening)
                    used = self._producer
                return await used.send(batch)
        except (KafkaError, TimeoutError) as error:
            cause = refusal_of(error) or "Kafka did not confirm the records"
            raise UnavailableError(str(cause)) from None

    async def aclose(self) -> None:
        self._producer = None
        await self._stack.pop_all().aclose()
