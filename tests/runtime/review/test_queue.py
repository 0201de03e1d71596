import json

import numpy as np

from streamclf.features.tenants import tenant_code
from streamclf.persist.journal import JournalEntry
from streamclf.persist.snapshot import Snapshot
from streamclf.runtime.replica import Replica
from streamclf.runtime.review import content, queue
from streamclf.runtime.review.inquiries import Shortlist
from tests.support import configured


def config(settings=None):
    return configured({"model": "nb"} | (settings or {}))


def points(start, stop, labelled=False, **more):
    values = np.random.default_rng(start).normal(0, 1, (stop - start, 4)).tolist()
    return [
        {"id": n, "x": x + 2 * (n % 2), "y": y, "z": z, "w": w, **more}
        | ({"label": n % 2} if labelled else {})
        for n, (x, y, z, w) in enumerate(values, start)
    ]


def send(replica, records, size=250):
    for at in range(0, len(records), size):
        payloads = [json.dumps(record).encode() for record in records[at : at + size]]
        replica.apply(JournalEntry.of(1, payloads, received_ms=1_700_000_000_000 + 2 * at))


def best(replica, limit=500, tenant=None):
    inquiry = Shortlist(limit, tenant and tenant_code(tenant))
    return [json.loads(found.json) for found in replica.answer(inquiry)]


def test_a_long_stream_leaves_a_bounded_queue_of_its_most_uncertain():
    replica = Replica.start(config())
    send(replica, points(0, 200, labelled=True) + points(200, 20_000))
    assert len(list(replica.review)) <= 2 * queue.SHARE + 1
    items = best(replica, 100)
    assert max(abs(item["proba"]["0"] - 0.5) for item in items) < 0.02
    assert max(int(item["id"]) for item in items) > 19_000


def test_a_queue_that_filled_before_any_label_opens_again():
    replica = Replica.start(config())
    send(replica, points(0, 3000) + points(3000, 3100, labelled=True))
    send(replica, points(4000, 7000))
    assert sum(int(item["id"]) >= 4000 for item in best(replica, 20)) >= 10


def test_a_queue_that_filled_while_one_class_was_known_opens_at_the_next_label():
    replica = Replica.start(config())
    send(replica, points(0, 50, label="usual") + points(50, 1500))
    send(replica, [{"id": 60, "label": "usual"}])
    send(replica, points(2000, 2010))
    assert any(int(item["id"]) >= 2000 for item in best(replica, 3))


def test_the_first_few_speak_for_different_kinds_of_event(rng):
    replica, kinds = Replica.start(config()), rng.integers(4, size=100)
    table = (8 * np.eye(4)[kinds] + rng.normal(size=(100, 4))).tolist()
    send(replica, [{"id": n} | dict(zip("xyzw", row, strict=True)) for n, row in enumerate(table)])
    assert {kinds[int(item["id"])] for item in best(replica, 5)} == {0, 1, 2, 3}


def test_a_model_that_knows_one_class_is_offered_the_odd_ones_first():
    replica = Replica.start(config())
    send(replica, points(0, 10, label="usual"))
    send(replica, [*points(10, 200), {"id": "odd", "x": 0, "y": 9, "z": 0, "w": 0}])
    assert best(replica, 1)[0]["id"] == "odd"


def test_a_restored_replica_and_one_that_is_asked_keep_the_same_queue():
    asked, first = Replica.start(config()), points(0, 50, labelled=True) + points(50, 1500)
    send(asked, first)
    snapshot = Snapshot.decode(asked.snapshot({})[0].encode())
    restored = Replica.restore(snapshot, config(), seeded=False)
    best(asked)
    for replica in (asked, restored):
        send(replica, points(1500, 1600, labelled=True) + points(1600, 4000))
    assert best(asked) == best(restored) != []
    assert asked.snapshot({})[0].encode() == restored.snapshot({})[0].encode()


def test_a_flood_takes_nothing_from_a_quiet_tenant(monkeypatch):
    monkeypatch.setattr(queue, "_MOST_CANDIDATES", 300)
    replica = Replica.start(config({"fields.tenant": "forum"}))
    send(replica, points(0, 10, forum="quiet") + points(10, 20_000, forum="loud"))
    send(replica, points(10, 20, forum="quiet"))
    assert len(best(replica, tenant="quiet")) == 20
    assert len(list(replica.review)) <= 2 * 300 + 1


def test_numbers_that_barely_differ_are_near_copies(rng):
    replica = Replica.start(config())
    jitter = rng.normal(0, 1e-3, (300, 4)).tolist()
    copies = [
        {"id": f"c{n}", "x": 1 + x, "y": y, "z": z, "w": w} for n, (x, y, z, w) in enumerate(jitter)
    ]
    send(replica, points(0, 200, labelled=True) + copies + points(200, 400))
    assert [item["id"][0] for item in best(replica)].count("c") == 1


def test_a_held_label_an_expired_event_and_a_reused_id_are_not_offered():
    replica = Replica.start(config({"labels.default": "0", "labels.after": 5}))
    send(replica, [*points(0, 20), *points(20, 21, labelled=True), {"id": 19, "x": 9.5}])
    assert {item["id"] for item in best(replica)} <= {"16", "17", "18", "19"}
    assert [item["event"] for item in best(replica) if item["id"] == "19"] == [{"id": 19, "x": 9.5}]


def test_a_large_or_lenient_or_wrapped_record_is_shown_by_its_fields():
    replica = Replica.start(config())
    send(replica, [{"id": 1, "user": {"age": 3}, "text": "é word " * 9000, "odd": float("nan")}])
    ((event,),) = [[item["event"] for item in best(replica)]]
    assert (event["user.age"], event["text"][:6], event["text"][-1]) == (3, "é word", "…")
    assert len(event["text"].encode()) < content.MOST_BYTES + 10
    replica = Replica.start(config({"records.envelope": "debezium"}))
    send(replica, [{"op": "c", "before": None, "after": {"id": 1, "x": 2.5}, "source": {}}])
    assert [item["event"] for item in best(replica)] == [{"id": 1, "x": 2.5}]
