"""Several shards, exports, and changing the number of shards."""

import asyncio
import time

import pytest
from confluent_kafka import Producer

from scripts.rig import until
from streamclf.errors import UserError
from streamclf.kafka.merge import merge_shards
from tests.kafka.support import configure, events, feedback, metrics, offline, predictions


def learned(worker):
    """Give the class counts of each shard that a worker owns."""
    service = worker.service
    found = {}
    for index, shard in list(service._shards.items()):
        if shard.owned and (state := shard.state):
            classes = worker.do(service.call(state.engine.metrics))["classes"]
            found[index] = {name: scores["learned"] for name, scores in classes.items()}
    return found


def exported(rig, path):
    snapshot, _ = asyncio.run(merge_shards(configure(rig))).snapshot()
    snapshot.save(path)
    return path


def test_every_shard_learns_every_label_once(rig, workers):
    rig.settings |= {
        "kafka.shards": 3,
        "kafka.labels_topic": rig.labels,
        "kafka.snapshot_every": "300ms",
        "labels.patience": "30s",
    }
    rig.create(rig.events, 4)
    rig.create(rig.labels, 2)
    first = workers.active()
    rig.produce(rig.events, events(0, 300) + events(300, 600, labelled=False))
    second = workers.active()
    rig.produce(rig.labels, [*feedback(300, 600) * 2, {"id": "nobody", "label": "a"}])
    metrics(rig, events=600, scored=600)
    everything = {shard: {"a": 300, "b": 300} for shard in range(3)}
    until(lambda: learned(first) | learned(second) == everything)
    first.stop()
    until(lambda: learned(second) == everything)
    assert second.do(second.service.stats())["scored"] == 600
    rig.produce(rig.events, events(600, 630), timestamp=int(1000 * time.time()) + 300_000)
    metrics(rig, events=630)
    assert sorted(p["id"] for p in predictions(rig, 630)) == sorted(f"e{n}" for n in range(630))
    dead_letters = until(lambda: rig.read(f"{rig.name}-dead-letters"))
    assert [dead["id"] for dead in dead_letters] == ["nobody"]
    until(lambda: rig.bounds(f"{rig.name}-lessons")[0] > 0)


def test_a_shard_does_not_outrun_the_labels_that_another_reads_for_it(rig, workers):
    """Shard 1 has all the events and room for a fraction of them; shard 0 has all the labels."""
    rig.settings |= {"kafka.shards": 2, "kafka.labels_topic": rig.labels, "labels.memory_mb": 1}
    rig.create(rig.events, 2)
    rig.create(rig.labels)
    producer, count = Producer(rig.client), 20_000
    for n in range(count):
        producer.produce(rig.events, f'{{"id": {n}, "x": {n % 7}}}', partition=1, timestamp=1 + n)
        producer.produce(rig.labels, f'{{"id": {n}, "label": {n % 2}}}', timestamp=50 + n)
    producer.flush()
    workers.active()
    assert metrics(rig, events=count, scored=count)["labels"]["expired"] == 0


def test_an_export_of_a_running_service_resumes_where_it_stood(rig, workers, tmp_path):
    records = events(0, 100) + events(100, 200, labelled=False)
    rig.create(rig.events)
    rig.produce(rig.events, records)
    old = workers.active({"nb.alpha": 0.5})
    predictions(rig, 200)
    rig.start("export", tmp_path / "model").finish()
    old.stop()
    later = feedback(100, 200) + events(200, 300)
    rig.produce(rig.events, later)
    for _ in range(2):  # The second time, the seed is ignored.
        new = workers.active({"name": f"{rig.name}-2"}, seed=tmp_path / "model")
        metrics(rig, events=300, scored=300)
        new.stop()
    assert predictions(rig, 300) == offline(rig, records + later, {"nb.alpha": 0.5})


def test_changing_the_number_of_shards_loses_nothing(rig, workers, tmp_path):
    rig.create(rig.events, 6)
    seed = None
    for turn, shards in enumerate((2, 3, 1)):
        rig.settings |= {"name": f"{rig.name}-{turn}", "kafka.shards": shards}
        begin, end = 200 * turn, 200 * (turn + 1)
        # The labels are for events that the previous service predicted.
        rig.produce(rig.events, feedback(max(0, begin - 100), begin))
        rig.produce(rig.events, events(begin, end - 100) + events(end - 100, end, labelled=False))
        worker = workers.active(seed=seed)
        predictions(rig, end)
        worker.stop()  # Perhaps with updates still on their way.
        seed = exported(rig, tmp_path / f"model-{turn}")
    final = metrics(rig, events=600, scored=500)
    assert [scores["learned"] for scores in final["classes"].values()] == [250, 250]
    assert len(predictions(rig, 600)) == 600


def test_exporting_a_service_that_does_not_exist(rig, tmp_path):
    with pytest.raises(UserError, match=f"no service named {rig.name}"):
        exported(rig, tmp_path / "model")
