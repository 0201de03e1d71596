"""Crashes, zombies, standbys and outages."""

import asyncio
import threading

import confluent_kafka
import pytest
from aiokafka.errors import KafkaError
from msgspec.json import encode

from scripts.benchmarks.kafka_common import fill
from scripts.rig import until
from streamclf.kafka import stream_task
from streamclf.kafka.client.producer import Producer
from streamclf.kafka.client.transactions import TransactionManager
from streamclf.runtime.replica import Replica
from tests.config.support import changed_defaults
from tests.kafka.support import events, metrics, offline, predictions

SMALL = {"max.message.bytes": "4000", "retention.ms": "-1"}


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize(
    ("owner", "step"),
    [
        (TransactionManager, "add_partitions"),
        (Producer, "_deliver"),
        (TransactionManager, "add_offsets"),
        (TransactionManager, "commit"),
    ],
)
def test_a_failure_at_each_step_of_a_commit(rig, workers, monkeypatch, owner, step, after):
    rig.create(rig.events)
    workers.active()
    real = getattr(owner, step)

    async def fail_once(*args, **kwargs):
        monkeypatch.undo()
        if after:
            await real(*args, **kwargs)
        raise KafkaError("injected")

    monkeypatch.setattr(owner, step, fail_once)
    rig.produce(rig.events, events(0, 300))
    metrics(rig, events=300, duplicates=0)
    assert getattr(owner, step) is real
    assert predictions(rig, 300) == offline(rig, events(0, 300))


def test_no_entry_of_a_backlog_is_committed_after_one_that_failed(rig, workers, monkeypatch):
    rig.create(rig.events)
    monkeypatch.setattr(stream_task, "_FIRST_RECORDS", 300)
    worker, records = workers.active(), events(0, 1500)
    task = worker.service._shards[0].stream_task
    monkeypatch.setattr(task, "_adapt_batch_size", lambda *_: None)

    async def fail_once_others_wait(batch):
        monkeypatch.undo()
        while len(task._commits) < 2:
            await asyncio.sleep(0.01)
        await task._producer.send(batch)
        raise KafkaError("injected")

    monkeypatch.setattr(task._producer, "send", fail_once_others_wait)
    fill(rig, [record["id"].encode() for record in records], list(map(encode, records)))
    assert predictions(rig, 1500) == offline(rig, records)
    assert worker.service._shards[0].stream_task is not task


def test_a_stop_in_a_backlog_skips_nothing_that_was_read_ahead(rig, workers, monkeypatch):
    rig.create(rig.events)
    monkeypatch.setattr(stream_task, "_FIRST_RECORDS", 300)
    worker, records = workers.active(), events(0, 1500)
    task, real = worker.service._shards[0].stream_task, Replica.decode_ahead
    monkeypatch.setattr(task, "_adapt_batch_size", lambda *_: None)

    def stop_meanwhile(replica, entry):
        task.stopping = True
        real(replica, entry)
        assert len(entry.decoded) == len(entry)

    monkeypatch.setattr(Replica, "decode_ahead", stop_meanwhile)
    fill(rig, [record["id"].encode() for record in records], list(map(encode, records)))
    until(lambda: task.stopping)
    worker.stop()
    assert rig.committed() == len(predictions(rig, 600)) == 600
    monkeypatch.undo()
    workers.active()
    assert predictions(rig, 1500) == offline(rig, records)


def test_a_worker_frozen_before_its_commit_commits_nothing(rig, workers, monkeypatch):
    rig.create(rig.events)
    zombie = workers.active()
    standby = workers.start().becomes("standby")
    real, thaw, verdicts = TransactionManager.commit, threading.Event(), []

    async def freeze(producer):
        monkeypatch.undo()
        thaw.wait(120)  # Blocks its event loop, heartbeats and all.
        try:
            await real(producer)
        except KafkaError as error:
            verdicts.append(error)
            raise

    monkeypatch.setattr(TransactionManager, "commit", freeze)
    rig.produce(rig.events, events(0, 100))
    standby.becomes("active")
    rig.produce(rig.events, events(100, 200))
    predictions(rig, 200)
    thaw.set()
    zombie.becomes("standby")
    rig.produce(rig.events, events(200, 300))
    assert predictions(rig, 300) == offline(rig, events(0, 300))
    assert verdicts


def test_a_warm_standby_answers_and_takes_over_without_reloading(rig, workers):
    rig.create(rig.events)
    active = workers.active()
    standby = workers.start().becomes("standby")
    assert active.service.status == "active"
    rig.produce(rig.events, events(0, 100))
    until(lambda: standby.do(standby.service.stats())["events"] == 100)
    engine = standby.service.engine
    active.stop()
    standby.becomes("active")
    rig.produce(rig.events, events(100, 200))
    assert predictions(rig, 200) == offline(rig, events(0, 200))
    assert standby.service.engine is engine


def test_snapshots_far_above_the_message_limit_keep_the_journal_short(rig, workers, caplog):
    caplog.set_level("INFO", "streamclf")
    journal, snapshots = f"{rig.name}-journal", f"{rig.name}-snapshots"
    for topic in (journal, snapshots, rig.results):
        rig.create(topic, settings=SMALL)
    rig.create(rig.events)
    for turn in range(2):
        worker = workers.active({"kafka.snapshot_every": "100ms"})
        rig.produce(rig.events, events(4000 * turn, 4000 * (turn + 1)))
        metrics(rig, events=4000 * (turn + 1))
        until(lambda: not list(rig.messages(journal)))
        worker.stop()
    assert predictions(rig, 8000) == offline(rig, events(0, 8000))
    size = [record.bytes for record in caplog.records if record.msg == "snapshot saved"][-1]
    assert size > 20 * 4000
    assert sum(len(message.value()) for message in rig.messages(snapshots)) < 1.1 * size


def test_a_replay_changes_a_setting_where_the_service_did(rig, workers):
    rig.settings["labels.default"] = "a"
    workers.run(events(0, 50, labelled=False), {"labels.after": 1000})
    workers.run(events(50, 60, labelled=False), {"labels.after": 20})
    assert (defaulted := metrics(rig, events=60)["labels"]["defaulted"]) > 30
    worker = workers.active({"labels.after": 1000})
    assert worker.do(worker.service.stats())["labels"]["defaulted"] == defaulted


def test_a_service_keeps_its_settings_when_the_defaults_change(rig, workers):
    rig.settings["model"] = "knn"
    expected = offline(rig, events(0, 200))
    workers.run(events(0, 100))
    with changed_defaults("knn", k=9, window=50):
        workers.run(events(100, 150))
        workers.run(events(150, 200))
    assert predictions(rig, 200) == expected


def test_a_restart_with_no_traffic_after_one_entry_and_after_an_abort(rig, workers):
    rig.create(rig.events)
    workers.active().stop()
    journal = f"{rig.name}-journal"
    assert [message.offset() for message in rig.messages(journal)] == [0]
    workers.active().stop()
    crashed = confluent_kafka.Producer(rig.client | {"transactional.id": f"{rig.name}-0"})
    crashed.init_transactions(60)
    crashed.begin_transaction()
    crashed.produce(journal, b"never committed")
    crashed.flush()
    workers.run(events(0, 10))
    assert predictions(rig, 10) == offline(rig, events(0, 10))


def test_a_broker_outage_is_waited_out_and_does_not_hold_up_a_stop(rig, workers, broker, caplog):
    rig.create(rig.events)
    active = workers.active()
    standby = workers.start().becomes("standby")
    rig.produce(rig.events, events(0, 100))
    predictions(rig, 100)
    broker.kill()
    try:
        until(lambda: "cannot reach Kafka" in caplog.text)
        standby.stop()
    finally:
        broker.start()
    rig.produce(rig.events, events(100, 200))
    assert predictions(rig, 200) == offline(rig, events(0, 200))
    active.stop()


def test_a_stalled_commit_stops_the_fetching(rig, workers, monkeypatch):
    rig.create(rig.events)
    worker = workers.active()
    real, release = Producer.send, threading.Event()

    async def stall(*args):
        await asyncio.to_thread(release.wait, 120)
        return await real(*args)

    monkeypatch.setattr(Producer, "send", stall)
    rig.produce(rig.events, [b'{"x": 1, "pad": "%s"}' % (b"p" * 2000)] * 20_000)
    try:
        until(lambda: worker.do(worker.service.stats())["events"])
        assert sum(1 for _ in rig.messages(rig.events)) == 20_000  # Time enough to read them all.
        assert worker.do(worker.service.stats())["events"] < 8000
    finally:
        release.set()
    metrics(rig, events=20_000)
