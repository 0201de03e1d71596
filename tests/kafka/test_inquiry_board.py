import json

from scripts.rig import until
from scripts.traces import in_own_topics
from streamclf.engine.retraction.requests import Erase
from streamclf.records.ids import key_of
from streamclf.runtime.review.inquiries import Lookup, Shortlist
from tests.kafka.support import events, predictions

WAITING = events(60, 100, labelled=False)
COPIES = [{"id": f"copy{n}", "x": 0.5, "y": 0.5} for n in range(9)]
PRIVATE = {"id": "private", "x": 0.1, "y": 0.9, "author": "mallory", "note": "Innsmouth"}


def ask(worker, inquiry):
    return [json.loads(found.json) for found in worker.do(worker.service.inquire(inquiry))]


def queued(worker):
    return {item["id"] for item in ask(worker, Shortlist(99))}


def test_any_worker_answers_for_every_shard_through_a_takeover(rig, workers):
    rig.settings |= {"kafka.shards": 2, "fields.ignore": ["author", "note"]}
    rig.create(rig.events, 2)
    rig.produce(rig.events, records := [*events(0, 60), *WAITING, *COPIES, PRIVATE])
    first, second = workers.start(), workers.start()
    until(lambda: [len(worker.service._owned()) for worker in (first, second)] == [1, 1])
    recorded = {record["id"]: record for record in predictions(rig, len(records))}

    for worker in (first, second):
        names = queued(worker)
        assert sum(name.startswith("copy") for name in names) == 1
        assert names >= {"private", *(event["id"] for event in WAITING)}
        for name in ("e58", "e59", "e60", "e61", "e62"):
            (found,) = ask(worker, Lookup(key_of(name)))
            assert found["proba"] == recorded[name]["proba"]
    assert ask(first, Lookup(key_of("never"))) == []

    first.do(first.service.submit([b'{"id": "e60", "label": "a"}'], feedback=True))
    until(lambda: "e60" not in queued(second))
    erasure = Erase.of(first.service.config.fields, {"author": "mallory"}, ())
    assert first.do(first.service.retract(erasure, False))["events"] == 1
    assert b"Innsmouth" not in in_own_topics(rig)
    left = {event["id"] for event in WAITING[1:]}
    assert {name for name in queued(second) if "copy" not in name} == left
    first.stop()
    assert {name for name in queued(second) if "copy" not in name} == left
