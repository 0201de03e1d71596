"""Topics and producers that are not set up the default way. See also `scripts/clusters.py`."""

import asyncio
import json
import time
from types import SimpleNamespace

import pytest
from aiokafka.conn import AIOKafkaConnection
from confluent_kafka import Producer
from confluent_kafka.admin import ConfigResource

from scripts.rig import until
from streamclf.kafka import stall, topics, watchdog
from streamclf.kafka.client import TopicPartition, producer
from streamclf.kafka.client.cluster import Cluster, TopicInfo
from streamclf.kafka.client.leader_epochs import EpochEntry
from streamclf.kafka.merge import merge_shards
from streamclf.kafka.progress import ShardUpdate
from tests.kafka.support import configure, events, metrics, offline, predictions


def settings_of(rig, topic):
    (found,) = rig.admin.describe_configs([ConfigResource("topic", topic)]).values()
    return {key: entry.value for key, entry in found.result().items() if not entry.is_default}


def test_a_saved_epoch_that_the_log_has_lost_stops_the_service(rig, workers, monkeypatch):
    workers.run(events(0, 10))
    exported = asyncio.run(merge_shards(configure(rig))).progress
    assert exported.position(TopicPartition(rig.events, 0))[:2] == (10, EpochEntry(0, 0))
    rig.produce(rig.events, events(10, 20))

    async def ended_at_6(cluster, partition, position):
        return (
            position.epoch.divergence(position.offset, 0, 6) if position.epoch == (0, 0) else None
        )

    monkeypatch.setattr(Cluster, "divergence", ended_at_6)
    workers.start().fails("truncated: offsets 6 to 9 were read.*from offset 6.*accept_offsets")
    workers.active({"kafka.accept_offsets": True})
    metrics(rig, events=20, duplicates=4)


def test_other_records_at_the_same_offsets_and_epoch_stop_the_service(rig, workers, monkeypatch):
    rig.create(rig.events)
    worker = workers.active()
    for start, stop in ((0, 6), (6, 10)):
        rig.produce(rig.events, events(start, stop))
        predictions(rig, stop)
    worker.stop()
    monkeypatch.setattr(TopicInfo, "differs_from", lambda *_: False)
    kept = list(rig.messages(rig.events))[:6]
    rig.delete(rig.events)
    rig.create(rig.events)
    for message in kept:
        rig.produce(rig.events, [message.value()], timestamp=message.timestamp()[1])
    rig.produce(rig.events, events(10, 20))
    workers.start().fails("truncated: offsets 6 to 9 were read.*from offset 6")
    workers.active({"kafka.accept_offsets": True})
    assert predictions(rig, 20) == offline(rig, events(0, 20))


def test_shards_carry_record_time_in_their_updates_and_not_in_timestamps(rig, workers):
    lessons = f"{rig.name}-lessons"
    rig.create(lessons, 2, {"retention.ms": "-1", "message.timestamp.before.max.ms": "600000"})
    rig.create(rig.events, 2, {"retention.ms": "-1"})
    rig.produce(rig.events, events(0, 20), partition=0, timestamp=12345)
    workers.active({"kafka.shards": 2})
    metrics(rig, events=20)
    sent = [ShardUpdate.decode(message.value()[1:]) for message in rig.messages(lessons)]
    assert {update.time_ms for update in sent if update.replication} == {12345}


def test_a_compacted_input_has_tombstones_and_needs_keys(rig, workers):
    rig.create(rig.events, settings={"cleanup.policy": "compact"})
    rig.produce(rig.events, events(0, 5))
    rig.produce(rig.events, [None], key="e0")
    active = workers.active()
    until(lambda: rig.committed() == 6)
    ids = active.do(active.service.submit([b'{"x": 1}', b'{"x": 2}'], False))
    assert ids == [f"{rig.events}-0-6", f"{rig.events}-0-7"]
    assert [prediction["id"] for prediction in predictions(rig, 7)[5:]] == ids
    assert len({message.key() for message in rig.messages(rig.events)}) == 7
    metrics(rig, events=7, rejected=0)


def test_an_open_transaction_upstream_shows_as_lag_and_as_a_stall(rig, workers, monkeypatch):
    monkeypatch.setattr(watchdog, "_WATCH_SECONDS", 0.2)
    monkeypatch.setattr(stall, "STALL_SECONDS", 0.3)
    rig.create(rig.events)
    upstream = Producer(rig.client | {"transactional.id": rig.events})
    upstream.init_transactions(60)
    upstream.begin_transaction()
    upstream.produce(rig.events, json.dumps(events(0, 1)[0]))
    upstream.flush()
    rig.produce(rig.events, events(1, 10))
    stalled = workers.start().becomes("stalled")
    until(lambda: stalled.service.lag == 10)
    assert stalled.service.stalled_seconds > 0
    warning = stalled.do(stalled.service.stats())["warnings"][0]
    assert f"a transaction is open in {rig.events}[0] at offset 0" in warning
    upstream.commit_transaction(60)
    assert predictions(rig, 10) == offline(rig, events(0, 10))
    stalled.becomes("active")
    until(lambda: stalled.service.lag == stalled.service.stalled_seconds == 0)


def test_a_refusal_that_repeats_stops_the_worker(rig, workers, monkeypatch):
    rig.create(rig.events)
    rig.create(rig.results, settings={"message.timestamp.before.max.ms": "60000"})
    rig.produce(rig.events, events(0, 10))
    slow_clock = vars(time) | {"time_ns": lambda: time.time_ns() - 3600 * 10**9}
    monkeypatch.setattr(producer, "time", SimpleNamespace(**slow_clock))
    workers.start().fails(f"InvalidTimestamp.*topic {rig.results}.*set this machine's clock")


@pytest.fixture
def no_topic_ids(monkeypatch):
    """The broker seems to offer Metadata only up to version 9, and no OffsetForLeaderEpoch."""
    real = AIOKafkaConnection._do_version_lookup

    async def look_up(connection):
        await real(connection)
        connection._versions[3] = (0, 9)
        del connection._versions[23]

    monkeypatch.setattr(AIOKafkaConnection, "_do_version_lookup", look_up)


@pytest.mark.usefixtures("no_topic_ids")
def test_a_service_with_no_topic_ids_that_refuses_a_setting(rig, workers, monkeypatch):
    monkeypatch.setitem(topics._SMALL_SEGMENTS, "segment.bytes", "1")
    workers.run(events(0, 10))
    taken = settings_of(rig, f"{rig.name}-journal")
    assert (taken["segment.ms"], taken["unclean.leader.election.enable"]) == ("3600000", "false")
    assert "segment.bytes" not in taken
    monkeypatch.undo()  # The broker is upgraded, and the topics get ids.
    workers.run(events(10, 20))
    assert predictions(rig, 20) == offline(rig, events(0, 20))
