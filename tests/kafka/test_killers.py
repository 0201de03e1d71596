"""Records that kill the worker, in the input and in the journal."""

import asyncio

import pytest

from scripts.rig import until
from streamclf.kafka.merge import merge_shards
from streamclf.records import codecs
from streamclf.runtime.replica import KILLER
from tests.kafka.support import events, metrics, offline, predictions
from tests.runtime import killers


def outlive(workers):
    """Start a worker after each death, until one has read all its input. Count the deaths."""
    for deaths in range(8):
        worker = workers.start()

        def has_died(worker=worker):
            shard = worker.service._shards.get(0)
            return shard and shard._role and shard._role.done() and shard._role.exception()

        def has_finished(worker=worker):
            return worker.service.status == "active" and workers._rig.committed() >= 21

        until(lambda: has_died() or has_finished(), pause=0.02)
        if not has_died():
            return deaths
        worker.halt()
    raise AssertionError("it never recovers")


def dead_letters(rig):
    return [(d["reason"], d["offset"]) for d in rig.read(f"{rig.name}-dead-letters")]


@pytest.mark.parametrize(("fault", "deaths"), [("die", 5), ("raise", 0)])
def test_a_killer_in_the_input_becomes_one_dead_letter(rig, workers, monkeypatch, fault, deaths):
    killers.install(monkeypatch)
    rig.create(rig.events)
    rig.produce(rig.events, [*events(0, 10), {fault: 1}, *events(10, 20)])
    assert outlive(workers) == deaths
    assert predictions(rig, 20) == offline(rig, events(0, 20))
    assert dead_letters(rig) == [(KILLER, 10)]


def test_a_killer_in_the_journal_is_skipped_by_the_standby_too(rig, workers, monkeypatch):
    workers.run([*events(0, 10), {"raise": 1, "label": "a"}, *events(10, 20)])
    owner = workers.active()
    standby = workers.start().becomes("standby")
    assert standby.do(standby.service.stats())["events"] == 21
    killers.install(monkeypatch)
    task = owner.service._shards[0].stream_task
    monkeypatch.setattr(task, "_add_new_partitions", fail)  # The owner restores once more.
    metrics(rig, events=20, rejected=1)
    until(lambda: standby.service.engine and standby.do(standby.service.stats())["events"] == 20)
    assert dead_letters(rig) == [(KILLER, 10)]
    owner.stop()
    standby.stop()
    monkeypatch.setitem(codecs.CODECS, "json", "streamclf.records.decode:from_json")
    workers.run(events(20, 21))
    metrics(rig, events=21, rejected=1)


def test_an_export_passes_over_a_killer_in_the_journal(rig, workers, monkeypatch):
    workers.run([*events(0, 10), {"raise": 1, "label": "a"}, *events(10, 20)])
    config = workers.active().service.config
    killers.install(monkeypatch)
    assert asyncio.run(merge_shards(config)).engine.metrics()["events"] == 20


def test_a_standby_waits_while_the_owner_looks_for_a_killer(rig, workers, monkeypatch):
    workers.run(events(0, 5))
    workers.active()
    asked = []

    async def notes(_):
        asked.append(standby.service.status if asked else "")
        return '{"replaying": [1, 9]}' if len(asked) < 3 else ""

    monkeypatch.setattr("streamclf.kafka.changelog.Changelog.notes", notes)
    standby = workers.start()
    standby.becomes("standby")
    assert len(asked) >= 3
    assert "standby" not in asked[:3]


async def fail():
    raise ConnectionError
