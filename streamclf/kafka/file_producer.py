"""Sending the records of a file to the input topics."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from streamclf.config import Config
from streamclf.errors import UserError
from streamclf.features.reshaper import Reshaper
from streamclf.kafka.client.cluster import TopicInfo, connect_at_start
from streamclf.kafka.client.headers import encode_headers
from streamclf.kafka.client.producer import ProduceBatch, Producer, open_producer
from streamclf.kafka.client.record_batches import HEADROOM, strings, warm_up
from streamclf.kafka.metadata import RELAYED

Record = tuple[int, bytes, bytes, bool]
"""A record's row, key and value, and whether it is feedback."""


class Publisher:
    """The first of its topics takes the events, and the last takes the feedback."""

    def __init__(
        self,
        producer: Producer,
        topics: dict[str, TopicInfo],
        limits: dict[str, int],
        headers: bytes,
    ) -> None:
        self._producer, self._topics, self._limits = producer, topics, limits
        self._headers = headers

    async def send(self, records: Sequence[Record]) -> list[tuple[int, str]]:
        """Send the records that fit, and give the rows of the others, each with the reason."""
        names = list(self._topics)
        refused, by_topic = [], {name: list[tuple[bytes, bytes]]() for name in names}
        for row, key, value, feedback in records:
            name = names[-1 if feedback else 0]
            if len(key) + len(value) + len(self._headers) + HEADROOM > self._limits[name]:
                refused.append((row, f"longer than the {self._limits[name]} bytes that fit {name}"))
            else:
                by_topic[name].append((key, value))
        for name, chosen in by_topic.items():  # Events first, so that their labels are no older.
            if chosen:
                batch, count = ProduceBatch(), self._topics[name].partitions
                keys, values = map(strings, zip(*chosen, strict=True))
                headers = strings([self._headers] * len(chosen)) if self._headers else None
                batch.add_by_key(name, count, self._limits[name], keys, values, headers)
                await self._producer.send(batch)
        return refused


@asynccontextmanager
async def publisher(config: Config, partitions: int) -> AsyncIterator[Publisher]:
    """Open a publisher. An input topic that is missing is created with that many partitions."""
    kafka, headers = config.kafka, encode_headers(RELAYED) if Reshaper(config).metadata else b""
    names = list(dict.fromkeys(map(kafka.topic_for, (False, True))))
    warm_up()  # Or the time that the first record takes would be made up for in a burst.
    async with connect_at_start(kafka) as cluster:
        copies = kafka.replication_factor
        inputs = kafka.events_topics + kafka.labels_topics
        found = {name: await cluster.create(name, partitions, copies) for name in inputs}
        topics = {name: found[name] for name in names}
        limits = {name: await cluster.batch_limit(name) for name in names}
        try:
            async with open_producer(kafka, names) as producer:
                yield Publisher(producer, topics, limits, headers)
        except TimeoutError:
            raise UserError("Kafka stopped answering, so some records were not sent") from None
