"""Envelopes, feedback in its own shape and kept fields, through the local service."""

import shutil

from streamclf.runtime.local import StandaloneService
from tests.envelopes import attributes, change, cloudevent, connect
from tests.support import configured
from tests.web.helpers import events, running


def service(folder, settings):
    return StandaloneService(configured({"model": "nb", "state.dir": str(folder)} | settings))


async def test_changes_and_chargebacks_are_answered_and_replay_from_the_journal(tmp_path):
    settings = {"records.envelope": "debezium", "fields.id": ["shop", "id"], "results.keep": "op"}
    settings |= {"labels.id": ["merchant", "ref"], "labels.value": "spam"}
    rows = [event | {"shop": "s"} for event in events(20)]
    rows[-1].pop("label")
    deletion, question = change(rows[0], "d"), change(rows[1])
    async with running(service(tmp_path / "live", settings)) as client:
        body = [deletion, *(connect(change(row)) for row in rows)]
        skipped, *answers = (await client.post("/events", json=body)).json()
        assert (
            skipped == (await client.post("/predict", json=deletion)).json() == {"type": "skipped"}
        )
        assert (answers[0]["id"], answers[0]["fields"]) == ("s|e0", {"op": "c"})
        feedback = [
            change({"id": 1, "merchant": "s", "ref": "e19"}),
            {"id": "s|e19", "label": "spam"},
        ]
        statuses = [one["status"] for one in (await client.post("/labels", json=feedback)).json()]
        assert statuses == ["learned", "repeated"]
        expected = (await client.post("/predict", json=question)).json()
        assert (await client.get("/stats")).json()["rejected"] == 0
        shutil.copytree(tmp_path / "live", tmp_path / "crashed")
    async with running(service(tmp_path / "crashed", settings)) as client:
        assert (await client.post("/predict", json=question)).json() == expected
        erased = await client.post("/erase", json={"where": {"shop": "s"}})
        assert erased.json()["events"] == 20


async def test_cloudevents_come_in_all_three_modes(tmp_path):
    def typed(suffix):
        return {"content-type": f"application/cloudevents{suffix}+json; charset=utf-8"}

    first, second = map(cloudevent, events(2))
    binary = {f"ce-{name}": value for name, value in attributes("caf%C3%A9").items()}
    async with running(service(tmp_path, {"records.envelope": "cloudevents"})) as client:
        answers = [
            (await client.post("/events", json=first, headers=typed(""))).json(),
            *(await client.post("/events", json=[second], headers=typed("-batch"))).json(),
            (await client.post("/events", json={"x": 1}, headers=binary)).json(),
        ]
    assert [answer["id"] for answer in answers] == ["e0", "e1", "caf\u00e9"]
