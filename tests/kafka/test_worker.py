"""One shard on a real broker."""

import base64
import json
import subprocess
import time
from contextlib import closing

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from scripts.rig import Rig, until
from streamclf.runtime.service import Rejected
from tests.kafka.support import Workers, events, feedback, metrics, offline, predictions
from tests.support import need


def test_publish_and_serve_equal_replay_with_a_restart(rig, tmp_path):
    need("kcat", "apt install kcat")
    table = tmp_path / "events.csv"
    rows = (f"{event['x']},{event['y']},{event['label']}\n" for event in events(0, 3000))
    table.write_text("x,y,label\n" + "".join(rows))
    rig.start("replay", table, "--delay=20", "--out", tmp_path / "replay.jsonl").finish()
    rig.create(rig.events)
    first = rig.start("serve")
    first.await_log("shard active")
    publish = rig.start("publish", table, "--delay=20", "--rate=1500")
    predictions(rig, 300)
    first.stop()
    rig.start("serve")
    publish.finish()
    metrics(rig, events=3000, scored=3000)
    command = ["kcat", "-Ceq", "-b", rig.client["bootstrap.servers"], "-t", rig.results]
    served = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    replayed = (tmp_path / "replay.jsonl").read_bytes().splitlines()
    served, replayed = ([x for x in lines if b'"proba"' in x] for lines in (served, replayed))
    assert len(served) == 3000
    assert served == replayed


def test_results_are_keyed_and_metrics_come_on_time(rig, workers):
    rig.create(rig.events)
    rig.produce(rig.events, [*events(0, 25), b'{"x": 1}'])
    workers.active({"metrics.every": 10})
    metrics(rig, events=26)
    keys = [message.key().decode() for message in rig.messages(rig.results)]
    assert keys[:12] == [*(f"e{n}" for n in range(10)), "metrics", "e10"]
    assert keys[-2] == f"{rig.events}-0-25"
    assert [record["events"] for record in rig.read(rig.results, "metrics")] == [10, 20, 26]
    with closing(rig.consumer(**{"group.id": rig.name})) as consumer:
        assert consumer.committed([TopicPartition(rig.events, 0)], 30)[0].offset == 26


def test_bad_records_are_dead_lettered_and_stop_nothing(rig, workers):
    rig.create(rig.events)
    good = events(0, 20)
    rig.produce(rig.events, [*good[:10], b"{broken", b"\xff\xfe", None, b"\1" * 900_000])
    rig.produce(rig.events, good[10:])
    workers.active()
    assert predictions(rig, 20) == offline(rig, good)
    dead_letters = rig.read(f"{rig.name}-dead-letters")
    assert [(x["topic"], x["offset"]) for x in dead_letters] == [
        (rig.events, n) for n in range(10, 14)
    ]
    assert all(dead["reason"] for dead in dead_letters)
    assert dead_letters[0]["value"] == "{broken"
    assert base64.b64decode(dead_letters[1]["value_base64"]) == b"\xff\xfe"
    assert dead_letters[3]["truncated"]


def test_metrics_too_large_for_the_topic_lose_their_tables(rig, workers):
    rig.create(rig.events)
    rig.create(rig.results, settings={"max.message.bytes": "4000"})
    rig.produce(rig.events, [{"x": n, "label": f"c{n % 40}"} for n in range(200)])
    workers.active()
    assert "confusion" not in metrics(rig, events=200)


def test_a_header_key_that_is_not_utf8_is_no_obstacle(rig, workers):
    need("kcat", "apt install kcat")
    rig.create(rig.events)
    command = ["kcat", "-Pb", rig.client["bootstrap.servers"], "-t", rig.events, "-H", b"\xff=1"]
    subprocess.run(command, input=b'{"id": "odd", "x": 1}\n', check=True)
    workers.active()
    assert predictions(rig, 1)[0]["id"] == "odd"


def test_all_four_codecs_and_transactional_input(rig, workers):
    rig.create(rig.events)
    records = events(0, 400)
    for n, codec in enumerate(("gzip", "snappy", "lz4", "zstd")):
        producer = Producer(rig.client | {"compression.type": codec, "transactional.id": codec})
        producer.init_transactions(60)
        for end, chosen in (
            (producer.abort_transaction, events(1000, 1100)),
            (producer.commit_transaction, records[100 * n :][:100]),
        ):
            producer.begin_transaction()
            for record in chosen:
                producer.produce(rig.events, json.dumps(record))
            producer.flush()
            end()
    worker = workers.active()
    assert predictions(rig, 400) == offline(rig, records)
    until(lambda: worker.service.lag == 0)


def test_a_backlog_of_labels_is_merged_with_its_events_by_time(rig, workers):
    """Neither topic fits in one fetch, and a label waits for only a second of record time."""
    rig.create(rig.events, 2)
    rig.create(rig.labels, 3)
    producer, count = Producer(rig.client), 12_000
    for n in range(count):
        event = {"id": f"e{n}", "x": n % 2, "note": "n" * 800}
        label = {"id": f"e{n}", "label": "ab"[n % 2], "reviewer": "r" * 500}
        producer.produce(rig.events, json.dumps(event), partition=n % 2, timestamp=1 + 1000 * n)
        producer.produce(rig.labels, json.dumps(label), partition=n % 3, timestamp=5000 + 1000 * n)
    producer.flush()
    rig.settings |= {"labels.patience": "1s", "labels.memory_mb": 1}
    workers.active({"kafka.labels_topic": rig.labels})
    final = metrics(rig, events=count, scored=count)
    assert final["labels"]["early"] == final["labels"]["unmatched"] == 0
    assert [p["id"] for p in predictions(rig, count)] == [f"e{n}" for n in range(count)]


def test_waiting_events_survive_a_restart_and_a_stray_label_is_dead_lettered(rig, workers):
    rig.settings["labels.patience"] = "1s"
    workers.run(events(0, 50, labelled=False))
    workers.active()
    rig.produce(rig.events, [{"id": "nobody", "label": "a"}, *feedback(0, 50)])
    metrics(rig, events=50, scored=50)
    rig.produce(rig.events, events(50, 52), timestamp=int(1000 * time.time()) + 5000)
    (dead,) = until(lambda: rig.read(f"{rig.name}-dead-letters"))
    assert (dead["type"], dead["id"], dead["label"]) == ("unmatched_label", "nobody", "a")


def test_an_added_partition_is_read_from_its_start(rig, workers):
    rig.create(rig.events)
    workers.active()
    rig.admin.create_partitions([NewPartitions(rig.events, 2)])[rig.events].result()
    until(lambda: len(rig.partitions(rig.events)) == 2)
    rig.produce(rig.events, events(0, 10), partition=1)
    assert predictions(rig, 10) == offline(rig, events(0, 10))


def test_two_services_share_a_cluster_and_a_topic(rig, workers, broker, tmp_path):
    rig.create(rig.events)
    rig.produce(rig.events, events(0, 30))
    settings = {"model": "nb", "kafka.events_topic": rig.events}
    with closing(Rig(broker.address, tmp_path, settings)) as other, closing(Workers(other)) as more:
        workers.active()
        more.active()
        assert predictions(rig, 30) == predictions(other, 30) == offline(rig, events(0, 30))


@pytest.mark.parametrize("labels_topic", [False, True])
def test_records_by_http_are_queued_and_answered_with_their_ids(rig, workers, labels_topic):
    rig.create(rig.events, 3)
    rig.create(rig.labels, 2)
    settings = {"fields.id": "meta.id", "kafka.labels_topic": rig.labels if labels_topic else None}
    worker = workers.active(settings)
    bodies = [b'{"meta": {"id": 7}, "x": 1}', b"[]", b'{"x": 2}', b'{"x": "%s"}' % (b"x" * 2**21)]
    seven, not_object, generated, too_long = worker.do(worker.service.submit(bodies, False))
    assert {seven, generated} == {prediction["id"] for prediction in predictions(rig, 2)}
    assert isinstance(not_object, Rejected)
    assert isinstance(too_long, Rejected)
    labels = [b'{"meta.id": "7", "label": "a", "x": 5, "by": "me"}', b'{"meta.id": "7"}']
    seven, unlabelled = worker.do(worker.service.submit(labels, True))
    assert seven == "7"
    assert isinstance(unlabelled, Rejected)
    metrics(rig, events=2, scored=1)
    assert worker.do(worker.service.stats())["scored"] == 1


def test_every_spelling_of_an_id_is_receipted_and_keyed_as_the_engine_names_it(rig, workers):
    rig.create(rig.events, 5)
    worker = workers.active()
    bodies = [b'{"id": %s, "x": 1}' % id_ for id_ in (b"7", b"7.0", b'" 7 "', b"0.7e1")]
    assert worker.do(worker.service.submit(bodies, False)) == ["7"] * 4
    assert [prediction["id"] for prediction in predictions(rig, 4)] == ["7"] * 4
    assert len({(m.key(), m.partition()) for m in rig.messages(rig.events)}) == 1
