"""An entry whose results are too large to hold at once."""

from aiokafka.errors import KafkaError

from streamclf.kafka import output_builder
from streamclf.kafka.client.producer import Producer
from tests.kafka.support import events, metrics, offline, predictions


def test_results_sent_in_parts_are_committed_together_or_not_at_all(rig, workers, monkeypatch):
    rig.settings["metrics.every"] = 100  # Each ends an outcome.
    monkeypatch.setattr(output_builder, "_PART_BYTES", 1)
    send, parts = Producer.send, []

    async def fail_at_the_third_part(producer, batch):
        if {partition.topic for partition in batch.batches} == {rig.results}:
            parts.append(batch)
            if len(parts) == 3:
                raise KafkaError("injected")
        return await send(producer, batch)

    monkeypatch.setattr(Producer, "send", fail_at_the_third_part)
    rig.create(rig.events)
    rig.produce(rig.events, events(0, 600))
    workers.active()
    metrics(rig, events=600)
    assert predictions(rig, 600) == offline(rig, events(0, 600))
    assert len(parts) >= 9
