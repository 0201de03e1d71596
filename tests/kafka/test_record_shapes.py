"""Keys, headers, envelopes and several topics, on a real broker."""

import asyncio
import json
import struct

from confluent_kafka import Producer

from scripts.rig import until
from streamclf.cli.main import main
from streamclf.engine.retraction.requests import Erase
from tests.envelopes import attributes, change, cloudevent, connect
from tests.kafka.support import events, metrics, offline, predictions
from tests.web.helpers import client_of

TRACEPARENT = b"00-0af7651916cd43dd8448eb211c80319c-b7ad6b716920%04d-01"


def produce(rig, topic, records):
    """Produce records that are each a key, a value and perhaps headers."""
    producer = Producer(rig.client)
    for key, value, *headers in records:
        data = None if value is None else json.dumps(value)
        producer.produce(topic, data, key, headers=headers[0] if headers else None)
    assert not producer.flush(60)


def without(record, *names):
    return {name: value for name, value in record.items() if name not in names}


def in_topic(rig, topic, count):
    def enough():
        found = [m for m in rig.messages(topic) if m.key() != b"metrics"]
        return len(found) >= count and found

    return until(enough)


def test_keys_and_headers_stand_for_fields_and_replay_from_the_journal(rig, workers):
    rig.create(rig.events)
    records = [event | {"@header.plan": "ab"[n % 3 > 0]} for n, event in enumerate(events(0, 60))]
    wire = [
        (
            r["id"],
            without(r, "id", "label", "@header.plan"),
            {"Truth": r["label"], "plan": r["@header.plan"], "user": r["id"][-1], "unnamed": "x"},
        )
        for r in records
    ]
    settings = {
        "fields.id": "@key",
        "fields.label": "@header.truth",
        "fields.ignore": "@header.user",
    }
    settings |= {"fields.categorical": "@header.plan", "results.keep": "@topic,@header.user,x"}
    for half in (30, 60):
        produce(rig, rig.events, wire[half - 30 : half])
        worker = workers.active(settings)
        found = predictions(rig, half)
        if half == 30:
            worker.stop()
    kept = [{"@topic": rig.events, "@header.user": r["id"][-1], "x": r["x"]} for r in records]
    assert [prediction.pop("fields") for prediction in found] == kept
    assert found == offline(rig, records, {"fields.categorical": "@header.plan"})
    erase = Erase.of(worker.service.engine.config.fields, {"@header.user": "7"}, ())
    assert worker.do(worker.service.retract(erase, dry_run=False))["events"] == 6

    async def post(records, feedback):
        payloads = [json.dumps(record).encode() for record in records]
        answers = await worker.service.submit_awaited(payloads, feedback)
        return list(map(json.loads, await asyncio.gather(*answers)))

    named, unnamed = worker.do(post([{"@key": "h1", "x": 1}, {"x": 2}], feedback=False))
    assert (named["id"], unnamed["id"]) == ("h1", f"{rig.events}-0-61")
    (answer,) = worker.do(post([{"id": "h1", "@header.truth": "a"}], feedback=True))
    assert answer["status"] == "learned"


def test_several_topics_chargebacks_and_a_topic_for_metrics(rig, workers):
    web, shop, reviews, scores = (f"{rig.name}-{name}" for name in ("web", "shop", "rev", "scores"))
    for topic in (web, shop, reviews, rig.labels):
        rig.create(topic, 2)
    for topic in (web, shop):
        rig.produce(topic, events(0, 20, labelled=False))
    settings = {"kafka.events_topic": [web, shop], "kafka.labels_topic": [rig.labels, reviews]}
    settings |= {"fields.id": ["@topic", "id"], "kafka.metrics_topic": scores, "kafka.shards": 2}
    workers.active(settings | {"labels.id": ["@header.from", "ref"], "labels.value": "fraud"})
    ids = {prediction["id"] for prediction in predictions(rig, 40)}
    assert ids == {f"{topic}|e{n}" for topic in (web, shop) for n in range(20)}
    produce(rig, rig.labels, [(None, {"id": n, "ref": f"e{n}"}, {"from": web}) for n in range(5)])
    produce(
        rig, reviews, [(None, {"ref": f"e{n}", "label": "ok"}, {"from": shop}) for n in range(7)]
    )
    last = until(lambda: [m for m in rig.read(scores) if m["scored"] == 12])[-1]
    assert {name: of["support"] for name, of in last["classes"].items()} == {"fraud": 5, "ok": 7}
    assert rig.read(rig.results, "metrics") == rig.read(f"{rig.name}-dead-letters") == []


def test_debezium_is_named_in_a_warning_and_then_opened(rig, workers):
    rig.create(rig.events)
    keyed = [(json.dumps(connect({"pk": e["id"]})), without(e, "id")) for e in events(0, 30)]
    produce(rig, rig.events, [(key, connect(change(row))) for key, row in keyed[:1]])
    worker = workers.active({"fields.id": "@key"})
    assert "set records.envelope to debezium" in metrics(rig, events=1)["warnings"][0]
    worker.stop()
    records = [(key, connect(change(row, "r"))) for key, row in keyed[1:]]
    records[10:10] = [(keyed[1][0], connect(change(keyed[1][1], "d"))), (keyed[1][0], None)]
    produce(rig, rig.events, records)
    workers.active({"fields.id": "@key", "records.envelope": "debezium"})
    assert predictions(rig, 30)[1:] == offline(rig, events(1, 30))
    assert metrics(rig, events=30, rejected=0)["warnings"] == []
    assert rig.read(f"{rig.name}-dead-letters") == []


def test_cloudevents_come_in_binary_and_in_structured_mode(rig, workers):
    rig.create(rig.events)

    def binary(event):
        headers = {f"ce_{name}": value for name, value in attributes(event["id"]).items()}
        return None, without(event, "id"), headers | {"content-type": "application/json"}

    produce(rig, rig.events, map(binary, events(0, 1, labelled=False)))
    worker = workers.active()
    assert "set records.envelope to cloudevents" in metrics(rig, events=1)["warnings"][0]
    worker.stop()
    mixed = [binary(e) if n % 3 else (None, cloudevent(e)) for n, e in enumerate(events(1, 30))]
    produce(rig, rig.events, mixed)
    workers.active({"records.envelope": "cloudevents", "results.keep": "type"})
    found = predictions(rig, 30)[1:]
    assert [prediction.pop("fields") for prediction in found] == [{"type": "com.example.paid"}] * 29
    assert found == offline(rig, events(1, 30))


def test_trace_headers_pass_to_predictions_and_nothing_makes_one_too_large(rig, workers):
    rig.create(rig.events, 2)
    rig.create(rig.results, 1, {"max.message.bytes": "20000"})
    traces = {f"e{n}": [("traceparent", TRACEPARENT % n), ("tracestate", b"a=1")] for n in range(9)}
    traces |= {"e9": [("X-B3-TraceId", b"80f1"), ("X-B3-Sampled", b"1")], "e10": [("b3", b"0")]}
    others = [("authorization", b"secret"), ("empty", None)]
    records = [(e["id"], e, others + traces.get(e["id"], [])) for e in events(0, 12)]
    records[3:3] = [(None, [], traces["e1"]), ("e0", {"id": "e0", "label": "b"}, traces["e2"])]
    records.append(("wide", {"id": "wide", "note": "x"}, {"baggage": "x" * 30_000}))
    records.append(("long", {"id": "long", "note": "x" * 30_000}))
    produce(rig, rig.events, records)
    worker = workers.active({"results.keep": "note"})

    async def post():
        async with client_of(worker.service) as client:
            headers = {"TraceParent": TRACEPARENT % 99, "baggage": "x" * 600}
            await client.post("/events", json=[{"id": "http", "x": 1}], headers=headers)

    worker.do(post())
    traces["http"] = [("traceparent", TRACEPARENT % 99)]
    found = {message.key().decode(): message for message in in_topic(rig, rig.results, 15)}
    assert {key: m.headers() for key, m in found.items() if m.headers()} == traces
    kept = [json.loads(found[key].value())["fields"] for key in ("wide", "long")]
    assert kept == [{"note": "x"}, None]


KEYS = [
    (" e1 ", "e1"),
    ('"e2"', "e2"),
    ('{"id": 3}', "3"),
    ('{"shop": "a", "n": 4}', "a|4"),
    ("{no json", "{no json"),
    (struct.pack(">q", 1042), "1042"),
    (struct.pack(">i", -7), "-7"),
    (bytes(range(16)), "00010203-0405-0607-0809-0a0b0c0d0e0f"),
    (b"\xff\x01", "ff01"),
]


def test_a_key_is_read_as_its_serialiser_wrote_it(rig, workers):
    rig.create(rig.events)
    produce(rig, rig.events, [(key, {"x": 1}) for key in [*dict(KEYS), None]])
    workers.active({"fields.id": "@key", "results.keep": "@key.shop"})
    found = predictions(rig, len(KEYS) + 1)
    assert [p["id"] for p in found] == [*dict(KEYS).values(), f"{rig.events}-0-{len(KEYS)}"]
    assert [p["fields"] for p in found if p["fields"]] == [{"@key.shop": "a"}]


def test_publish_holds_back_the_labels_inside_envelopes(rig, workers, tmp_path):
    lines = [json.dumps(change(event | {"@key": "user"})) for event in events(0, 10)]
    (tmp_path / "cdc.jsonl").write_text("\n".join(lines))
    settings = {"records.envelope": "debezium", "results.keep": "@key,label"}
    settings |= {"kafka.labels_topic": f"{rig.labels},{rig.name}-more"}
    options = [f"--set={key}={value}" for key, value in (rig.settings | settings).items()]
    assert main(["publish", str(tmp_path / "cdc.jsonl"), "--delay=2", *options]) == 0
    workers.active(settings)
    assert [p["fields"] for p in predictions(rig, 10)] == [{"@key": "user"}] * 10
    metrics(rig, events=10, scored=10)
