"""Tiny events for a model with hundreds of classes, whose answers dwarf them."""

import json
import tracemalloc

import pytest

from streamclf.persist.journal import JournalEntry
from streamclf.runtime.answer_size import prediction_bytes
from streamclf.runtime.replica import Replica
from tests.support import batch_of, configured, engine_with
from tests.web.helpers import running

CLASSES = 500


def labelled(count):
    return [{"x": n % 7, "label": f"c{n % CLASSES}"} for n in range(count)]


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_the_estimate_is_near_the_truth():
    engine = engine_with()
    [*_, last] = engine.process(batch_of(labelled(2 * CLASSES)))
    estimate = prediction_bytes(engine.learner.classes.names)
    assert 0.8 * estimate < len(last.lines().tolist()[-1]) <= estimate


@pytest.mark.parametrize("path", ["/events", "/predict"])
async def test_a_request_whose_answers_would_not_fit_is_refused_whole(client, path):
    await client.post("/events", json=labelled(CLASSES))
    refused = await client.post(path, json=[{"x": 1}] * 90_000)
    assert refused.status_code == 413
    assert "send 8" in refused.json()["error"]
    assert (await client.get("/stats")).json()["events"] == CLASSES


async def test_the_classes_that_a_request_brings_along_count(standalone):
    async with running(standalone({"http.max_body_mb": 1})) as client:
        assert (await client.post("/events", json=labelled(3000))).status_code == 413
        assert (await client.post("/events", json=[{"x": 1, "label": 1}] * 3000)).status_code == 200


def test_a_replay_does_not_hold_the_answers():
    replica = Replica.start(configured({"labels.memory_mb": 1, "labels.history_mb": 1}, model="nb"))
    payloads = [json.dumps(record).encode() for record in labelled(8000)]
    replica.apply(JournalEntry.of(0, payloads[:1000]))
    assert peak_bytes(lambda: replica.apply(JournalEntry.of(1, payloads))) < 8000 * CLASSES * 8
