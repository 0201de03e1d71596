import asyncio
import json

import msgspec
import pytest

from scripts.rig import until
from scripts.traces import in_own_topics
from streamclf.engine.retraction.requests import BeyondReachError, Erase, Undo
from streamclf.kafka.command_board import Posting
from streamclf.kafka.merge import read_shards
from tests.kafka.support import configure, events, predictions

SETTINGS = {"fields.labeller": "by", "fields.ignore": "author"}
HONEST = [event | {"author": "ann", "by": "ann"} for event in events(0, 120)]
FALSE = [{"id": f"e{n}", "label": "scam", "by": "eve"} for n in range(30)]
PRIVATE = [
    {"id": f"private{n}", "x": n, "town": "Innsmouth", "author": 4815162342}
    | ({"label": "a", "by": "mallory"} if n < 9 else {})
    for n in range(12)
]


def learned_by_shard(rig):
    states = asyncio.run(read_shards(configure(rig)))
    return [
        {name: scores["learned"] for name, scores in state.engine.metrics()["classes"].items()}
        for state in states
    ]


@pytest.mark.parametrize("shards", [1, 3])
def test_every_shard_undoes_and_erases(rig, workers, shards):
    rig.settings |= SETTINGS | {"kafka.shards": shards, "kafka.labels_topic": rig.labels}
    rig.create(rig.events, shards)
    rig.create(rig.labels, 2)
    rig.produce(rig.events, HONEST + PRIVATE)
    worker = workers.active()
    service, fields = worker.service, worker.service.config.fields
    predictions(rig, len(HONEST + PRIVATE))

    worker.do(service.submit([json.dumps(label).encode() for label in FALSE], feedback=True))
    undone = {"type": "undo", "labels": 30, "events": 30, "dry_run": False}
    assert worker.do(service.retract(Undo.of(fields, by="eve"), True)) == undone | {"dry_run": True}
    assert worker.do(service.stats())["labellers"]["eve"]["labels"] >= 1
    assert worker.do(service.retract(Undo.of(fields, by="eve"), False)) == undone
    stats = worker.do(service.stats())
    assert (stats["learned"], stats["scored"], stats["corrections"]) == (129, 129, 0)
    assert {name: n["labels"] for name, n in stats["labellers"].items()} == {
        "ann": 120,
        "mallory": 9,
    }

    traces = [b"private", b"Innsmouth", b"mallory", b"4815162342"]
    assert all(map(in_own_topics(rig).__contains__, traces))
    erased = {"type": "erase", "labels": 9, "events": 12, "dry_run": False}
    request = Erase.of(fields, {"author": "4815162342"}, ())
    assert worker.do(service.retract(request, False)) == erased
    held = in_own_topics(rig)
    assert [trace for trace in traces if trace in held] == []
    assert b"e119" in held

    worker.stop()
    assert learned_by_shard(rig) == [{"a": 60, "b": 60}] * shards
    assert rig.read(rig.results, "undo") + rig.read(rig.results, "erase") == [undone, erased]


def test_a_request_outlives_its_worker_and_one_beyond_the_log_is_refused(rig, workers):
    rig.settings |= SETTINGS
    workers.run(HONEST)
    worker = workers.active({"labels.history_mb": 0})
    fields = worker.service.config.fields
    with pytest.raises(BeyondReachError):
        worker.do(worker.service.retract(Undo.of(fields, by="ann"), False))
    worker.stop()

    rig.produce(rig.events, FALSE)
    posting = msgspec.msgpack.encode(Posting(Undo.of(fields, by="eve"), dry_run=False))
    rig.produce(f"{rig.name}-commands", [b"junk", b"." + posting, b"." + posting])
    worker = workers.active()
    until(lambda: rig.read(rig.results, "undo"))
    worker.do(worker.service.retract(Undo.of(fields, by="eve"), True))
    assert [record["labels"] for record in rig.read(rig.results, "undo")] == [30]
    assert learned_by_shard(rig) == [{"a": 60, "b": 60}]
