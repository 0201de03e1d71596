"""Requests that wait for what the shards record."""

from unittest.mock import AsyncMock

import pytest

from streamclf.web import ingest
from tests.kafka.support import events, predictions
from tests.web.helpers import client_of


def post(worker, path, body):
    async def request():
        async with client_of(worker.service) as client:
            return await client.post(path, json=body)

    return worker.do(request())


def test_the_owner_and_a_standby_answer_with_the_recorded_predictions(rig, workers):
    rig.create(rig.events, 2)
    owner = workers.active()
    standby = workers.start().becomes("standby")
    answers = post(owner, "/events?wait=true", events(0, 30)).json()
    answers += post(standby, "/events?wait=true", [*events(30, 40), {"x": 1}]).json()
    answers.append(post(standby, "/events?wait=true", events(35, 36)[0]).json())
    assert [answer["id"] for answer in answers[:40]] == [f"e{n}" for n in range(40)]
    assert answers[-1] == answers[35]
    assert sorted(answers, key=str) == sorted(predictions(rig, 42), key=str)
    refused = post(standby, "/events?wait=true", [7, {"x": 1e300}, {"id": "e1", "label": "a"}])
    assert [answer["type"] for answer in refused.json()] == ["rejected", "rejected", "feedback"]
    assert post(standby, "/events?wait=true", {"x": 1e300}).status_code == 422
    assert post(standby, "/events?wait=false", {"x": 1}).status_code == 202


def test_a_worker_that_has_lost_its_shard_still_answers(rig, workers):
    rig.create(rig.events)
    first = workers.active()
    second = workers.start().becomes("standby")
    answers = [post(first, "/events?wait=true", event).json() for event in events(0, 5)]
    assert first.service._bridge.listener._told_at
    first.do(first.service._shards[0].become(owned=False))
    second.service._shards[0]._context.group.confirm = AsyncMock()
    second.do(second.service._shards[0].become(owned=True))
    for worker, event in zip([first, second] * 3, events(5, 11), strict=True):
        answers.append(post(worker, "/events?wait=true", event).json())
    assert answers == predictions(rig, 11)


@pytest.mark.parametrize("shards", [1, 3])
def test_a_label_gets_its_status_from_the_shard_that_has_its_event(rig, workers, shards):
    rig.settings |= {"kafka.shards": shards, "kafka.labels_topic": rig.labels}
    rig.create(rig.events, 3)
    rig.create(rig.labels, 2)
    worker = workers.active()
    post(worker, "/events?wait=true", events(0, 12, labelled=False))
    for label, status in (("a", "learned"), ("a", "repeated"), ("b", "corrected")):
        labels = [{"id": f"e{n}", "label": label} for n in range(13)]
        answers = post(worker, "/labels?wait=true", labels).json()
        assert [answer["status"] for answer in answers] == [status] * 12 + ["waiting"]


def test_a_request_gives_up_when_no_shard_answers(rig, workers, monkeypatch):
    rig.create(rig.events)
    worker = workers.active()
    worker.do(worker.service._shards[0].stop())
    monkeypatch.setattr(ingest, "_WAIT_SECONDS", 0.2)
    assert post(worker, "/events?wait=true", {"x": 1}).status_code == 504
    assert not worker.service._bridge.listener._waiters
