"""The settings of the Kafka service."""

from pydantic import PositiveInt

from streamclf.config.section import Section


class KafkaConfig(Section):
    bootstrap_servers: str | None = None
    shards: PositiveInt = 1
    events_topic: str = "events"
    labels_topic: str | None = None
    results_topic: str = "results"
    dead_letter_topic: str | None = None
