"""No event gets the default label while its report waits in the service."""

import asyncio
import json
import time

import pytest
from confluent_kafka import Producer

from scripts.rig import until
from streamclf.kafka.merge import read_shards
from tests.kafka.support import configure, metrics, predictions

COUNT, AFTER, EVERY = 4000, 100, 10
"""One event in `EVERY` is reported, well within the `AFTER` seconds."""


def load(rig, reports_topic, reports_last, event_partitions=2):
    """Produce an event a second, with each report on another partition than its event."""
    producer, began = Producer(rig.client), int(1000 * (time.time() - 2 * COUNT))
    partitions = len(rig.partitions(reports_topic))
    for n in range(COUNT):
        event, at = {"id": n, "t": began + 1000 * n, "x": n % EVERY}, began + 1000 * n
        partition = n // EVERY % event_partitions
        producer.produce(rig.events, json.dumps(event), partition=partition, timestamp=at)
        if (reported := n - AFTER // 2) >= 0 and reported % EVERY == 0:
            producer.produce(
                reports_topic,
                json.dumps({"id": reported, "label": "fraud"}),
                partition=(reported // EVERY % event_partitions + 1) % partitions,
                timestamp=at + 1000 * COUNT * reports_last,
            )
    producer.flush()


@pytest.mark.parametrize(
    ("shards", "labels_topic", "reports_last", "event_partitions"),
    [(2, True, False, 2), (2, False, False, 2), (2, True, True, 1), (1, True, True, 2)],
)
def test_a_backlog_is_learned_as_if_the_service_had_kept_up(
    rig, workers, shards, labels_topic, reports_last, event_partitions
):
    rig.settings |= {"kafka.shards": shards, "fields.time": "t", "verdicts.explore": 1}
    rig.settings |= {"labels.default": "ok", "labels.after": f"{AFTER}s", "labels.patience": "1d"}
    rig.settings["kafka.labels_topic"] = rig.labels if labels_topic else None
    rig.create(rig.events, 2)
    rig.create(rig.labels, 2)
    load(rig, rig.labels if labels_topic else rig.events, reports_last, event_partitions)
    worker = workers.active()
    until(lambda: metrics(rig, events=COUNT)["learned"] >= COUNT - AFTER - 2 * EVERY)
    final = metrics(rig)
    assert (final["corrections"], final["labels"]["unmatched"]) == (0, 0)
    assert final["classes"]["fraud"]["learned"] >= (COUNT - AFTER) // EVERY - 2
    if not reports_last:  # Nor is learning put off until the backlog's end.
        assert sum(p["prediction"] is None for p in predictions(rig, COUNT)) < COUNT * 0.6

    def live(shard):
        state = worker.service._shards[shard].state
        return worker.do(worker.service.call(state.engine.snapshot)).encode()

    def replayed():
        return [state.engine.snapshot().encode() for state in asyncio.run(read_shards(config))]

    config = configure(rig)
    until(lambda: replayed() == [live(shard) for shard in range(shards)], 10)


def test_an_idle_shard_releases_the_others_defaults_and_then_all_fall_silent(rig, workers):
    rig.settings |= {"kafka.shards": 2, "labels.default": "ok", "labels.after": 10}
    rig.create(rig.events, 2)
    workers.active()
    rig.produce(rig.events, [{"id": f"e{n}", "x": n} for n in range(50)], partition=1)
    metrics(rig, events=50, learned=40)

    def is_quiet():
        before = rig.bounds(f"{rig.name}-lessons", 0), rig.bounds(f"{rig.name}-lessons", 1)
        time.sleep(0.6)
        return before == (
            rig.bounds(f"{rig.name}-lessons", 0),
            rig.bounds(f"{rig.name}-lessons", 1),
        )

    until(is_quiet, 10)
