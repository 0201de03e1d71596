"""Tenants on a real broker, with two shards."""

import asyncio
import json

from scripts.rig import until
from streamclf.engine.retraction.requests import Erase
from tests.kafka.support import predictions


def test_one_id_in_two_tenants_is_two_events_on_any_shard(rig, workers):
    rig.create(rig.events, 2)
    rig.create(rig.labels, 3)
    settings = {"fields.tenant": "forum", "metrics.by": "forum", "kafka.shards": 2}
    worker = workers.active(settings | {"kafka.labels_topic": rig.labels})

    async def post(records, feedback):
        payloads = [json.dumps(record).encode() for record in records]
        answers = await worker.service.submit_awaited(payloads, feedback)
        return list(map(json.loads, await asyncio.gather(*answers)))

    def scored_by_forum():
        latest = rig.read(rig.results, "metrics")[-1:]
        return {forum: row["scored"] for m in latest for forum, row in m["by"].items()}

    worker.do(post([{"id": n, "forum": f, "x": n} for n in range(8) for f in "ab"], False))
    assert sorted(p["id"] for p in predictions(rig, 16)) == sorted("01234567" * 2)
    labels = [{"id": n, "forum": f, "label": f"c{n % 2}"} for n in range(8) for f in "cab"]
    statuses = [answer["status"] for answer in worker.do(post(labels, True))]
    assert statuses == ["waiting", "learned", "learned"] * 8
    until(lambda: scored_by_forum() == {"a": 8, "b": 8})

    erase = Erase.of(worker.service.engine.config.fields, {"forum": "a"}, ())
    assert worker.do(worker.service.retract(erase, dry_run=False))["events"] == 8
    until(lambda: scored_by_forum() == {"b": 8})
