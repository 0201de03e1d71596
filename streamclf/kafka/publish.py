"""Sending records to the input topics."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from streamclf.config.kafka import KafkaConfig
from streamclf.errors import UserError
from streamclf.kafka.batches import HEADROOM, strings
from streamclf.kafka.cluster import Topic, reach
from streamclf.kafka.layout import batch_limit
from streamclf.kafka.writer import Parcel, Writer, writer

Record = tuple[int, bytes, bytes, bool]
"""Its row, key and value, and whether it is feedback."""


class Publisher:
    def __init__(self, writer: Writer, topics: dict[str, Topic], limits: dict[str, int]) -> None:
        """The events topic is the first of `topics`, and the one for feedback the last."""
        self._writer, self._topics, self._limits = writer, topics, limits

    async def send(self, records: Sequence[Record]) -> list[tuple[int, str]]:
        """Returns the rows that were too long, each with the reason."""
        names = list(self._topics)
        refused, by_topic = [], {name: list[Record]() for name in names}
        for record in records:
            row, key, value, feedback = record
            name = names[-feedback]
            if len(key) + len(value) + HEADROOM > self._limits[name]:
                refused.append((row, f"longer than the {self._limits[name]} bytes that fit {name}"))
            else:
                by_topic[name].append(record)
        for name, chosen in by_topic.items():  # Events first, so that their labels are no older.
            if chosen:
                parcel, count = Parcel(), self._topics[name].partitions
                keys, values = strings([r[1] for r in chosen]), strings([r[2] for r in chosen])
                parcel.spread(name, count, self._limits[name], keys, values)
                await self._writer.send(parcel)
        return refused


@asynccontextmanager
async def publisher(kafka: KafkaConfig, partitions: int) -> AsyncIterator[Publisher]:
    """Creates an input topic that is missing, with that many partitions."""
    names = [kafka.events_topic, *filter(None, [kafka.labels_topic])]
    async with reach(kafka) as cluster:
        copies = kafka.replication_factor
        topics = {name: await cluster.create(name, partitions, copies, {}) for name in names}
        limits = {name: await batch_limit(cluster, name) for name in names}
        try:
            async with writer(kafka, names) as opened:
                yield Publisher(opened, topics, limits)
        except TimeoutError:
            raise UserError("Kafka stopped answering, so some records were not sent") from None
