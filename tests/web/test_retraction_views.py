import asyncio
import logging
import shutil
import threading

import httpx
import pytest

from scripts.traces import in_folder
from streamclf.engine.retraction.relearning import Relearner
from streamclf.errors import UserError
from streamclf.web.app import App
from tests.web.helpers import events, running

SETTINGS = {"fields.labeller": "by", "fields.ignore": ["author"]}
HONEST = [event | {"by": "ann", "author": "ann"} for event in events(60)]
FALSE = [{"id": f"e{n}", "label": "scam", "by": "eve"} for n in range(20)]
PRIVATE = [{"id": f"private{n}", "x": n, "author": "mallory", "label": "ham"} for n in range(5)]
PROBES = [{"x": x} for x in range(4)]


async def beliefs(client):
    return (await client.post("/predict", json=PROBES)).json()


@pytest.fixture
def gate(monkeypatch):
    """Hold up the relearning of a log as long as `HONEST`, until the gate is set."""
    gate, run = threading.Event(), Relearner.run
    gate.reached = False

    def held_up(self, log, *more):
        if len(log.rows) >= len(HONEST):
            gate.reached = True
            gate.wait(30)
        run(self, log, *more)

    monkeypatch.setattr(Relearner, "run", held_up)
    yield gate
    gate.set()


async def test_undo_is_counted_done_logged_and_kept(standalone, caplog):
    caplog.set_level(logging.INFO)
    async with running(standalone(SETTINGS)) as client:
        await client.post("/events", json=HONEST)
        before = await beliefs(client)
        await client.post("/labels", json=FALSE)
        assert (await client.get("/stats")).json()["labellers"]["eve"]["labels"] == 20
        record = {"type": "undo", "labels": 20, "events": 20}
        dry = await client.post("/undo", json={"by": "eve", "since": "1h", "dry_run": True})
        assert dry.json() == record | {"dry_run": True}
        assert await beliefs(client) != before
        assert (await client.post("/undo", json={"by": "eve"})).json() == record | {
            "dry_run": False
        }
        assert await beliefs(client) == before
    assert [line.labels for line in caplog.records if line.message == "undo done"] == [20]
    async with running(standalone(SETTINGS)) as client:
        assert await beliefs(client) == before


async def test_no_file_holds_what_was_erased(standalone, tmp_path):
    async with running(standalone(SETTINGS)) as client:
        await client.post("/events", json=HONEST + PRIVATE)
        (tmp_path / "state/unmatched.jsonl").write_text('{"id":"private1"}\n{"id":"other"}\n')
        (tmp_path / "state/rejected.jsonl").write_text("mallory")
        assert b"mallory" in in_folder(tmp_path / "state")
        answer = await client.post("/erase", json={"where": {"author": "mallory"}})
        assert answer.json() == {"type": "erase", "labels": 5, "events": 5, "dry_run": False}
        held = in_folder(tmp_path / "state")
    assert [word in held for word in (b"mallory", b"private", b"other")] == [False, False, True]


@pytest.mark.parametrize(
    ("path", "body"), [("/undo", {"ids": ["private1"]}), ("/erase", {"ids": ["private1"]})]
)
async def test_the_service_answers_meanwhile_and_a_crash_leaves_it_done_once(
    standalone, tmp_path, gate, path, body
):
    async with running(standalone(SETTINGS)) as client:
        await client.post("/events", json=HONEST + PRIVATE)
        request = asyncio.create_task(client.post(path, json=body))
        while not gate.reached:
            await asyncio.sleep(0.01)
        assert (await client.post("/events", json=events(9, start=100))).status_code == 200
        await beliefs(client)
        assert not request.done()
        shutil.copytree(tmp_path / "state", tmp_path / "crashed")
        gate.set()
        assert (await request).json()["labels"] == 1
        expected = await beliefs(client), (await client.get("/stats")).json()
    assert expected[1]["learned"] == 60 + 4 + 9
    async with running(standalone(SETTINGS | {"state.dir": tmp_path / "crashed"})) as client:
        assert (await beliefs(client), (await client.get("/stats")).json()) == expected
        assert (b"private1" in in_folder(tmp_path / "crashed")) == (path == "/undo")


async def test_a_record_cannot_undo_or_erase(client):
    await client.post("/events", json=HONEST)
    await client.post(
        "/events", json=[{"type": "undo", "since": 0}, {"type": "erase", "ids": ["e1"]}]
    )
    assert (await client.get("/stats")).json()["learned"] == len(HONEST)


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/undo", b"{}", 422),
        ("/undo", b'{"ids": []}', 422),
        ("/undo", b'{"since": "1h", "dryrun": true}', 422),
        ("/undo", b'{"since": 1e300}', 409),
        ("/undo", b'{"ids": ["e1"]}', 409),
        ("/erase", b'{"where": {"a": null}}', 422),
        ("/erase", b'{"where": "a=1"}', 422),
        ("/erase", b"{oops", 400),
        ("/erase", b" " * 2_000_000, 413),
    ],
    ids=range(9),
)
async def test_a_bad_request_is_refused(standalone, path, body, status):
    async with running(standalone({"labels.history_mb": 0})) as client:
        answer = await client.post(path, content=body)
    assert (answer.status_code, list(answer.json())) == (status, ["error"])


async def test_the_classify_token_gets_predictions_and_nothing_else(standalone):
    async with running(standalone({"http.token": "all", "http.classify_token": "ask"})) as client:
        client.headers["authorization"] = "Bearer ask"
        assert (await client.post("/predict", json=HONEST)).status_code == 200
        posts = [
            "/events",
            "/labels",
            "/undo",
            "/erase",
            "/predict?explain",
            "/predict?%65xplain=1",
        ]
        answers = [await client.post(path, json=HONEST[0]) for path in posts]
        answers += [await client.get(path) for path in ("/stats", "/", "/metrics", "/events/e1")]
        assert {answer.status_code for answer in answers} == {httpx.codes.FORBIDDEN}
        client.headers["authorization"] = "Bearer all"
        assert (await client.get("/stats")).json()["events"] == 0
        del client.headers["authorization"]
        assert (await client.post("/undo", json={"since": "1h"})).status_code == 401


@pytest.mark.parametrize("token", [{}, {"http.token": "ask"}])
def test_a_classify_token_that_would_limit_nobody_is_refused(standalone, token):
    with pytest.raises(UserError, match="limits nobody"):
        App(standalone({"http.classify_token": "ask"} | token))
