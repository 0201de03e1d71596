import random

import httpx
import pytest

from scripts.traces import in_folder
from streamclf.web.app import App
from tests.web.helpers import events, running

SPAM, HAM = "cheap pills offer winner prize", "lunch meeting agenda notes today"
POSTS = [
    {"id": f"t{n}", "text": f"{text} w{n}", "label": label}
    for n in range(10)
    for text, label in [[(SPAM, "spam"), (HAM, "ham")][n % 2]]
]


def unlabelled(count, start=1000):
    return [{k: v for k, v in event.items() if k != "label"} for event in events(count, start)]


async def queued(client, query="limit=500"):
    return [item["id"] for item in (await client.get(f"/review?{query}")).json()]


async def test_an_empty_model_offers_events_as_they_were_sent(client):
    assert (await client.get("/review")).json() == []
    event = {"id": "a/b c", "user": {"name": "Zoë", "tags": ["x", "y"]}, "n": 2**70, "z": None}
    await client.post("/events", json=event)
    expected = {"id": "a/b c", "prediction": None, "proba": {}, "event": event}
    assert (await client.get("/review")).json() == [expected]
    answer = (await client.get("/events/a%2Fb%20c")).json()
    assert answer.items() >= (expected | {"label": None, "status": "waiting"}).items()


async def test_the_order_is_by_what_the_model_knows_now(client):
    await client.post("/events", json=unlabelled(200))
    await client.post("/events", json=events(100))
    items = (await client.get("/review?limit=8")).json()
    now = (await client.post("/predict", json=unlabelled(200))).json()
    margins = {answer["id"]: abs(answer["proba"]["ham"] - 0.5) for answer in now}
    found = [margins[item["id"]] for item in items]
    assert len(found) == 8
    assert min(margins.values()) in found
    assert max(found) <= sorted(margins.values())[15]
    assert items[0]["proba"] == next(a["proba"] for a in now if a["id"] == items[0]["id"])


async def test_near_copies_are_offered_once(client):
    rng, words = random.Random(1), f"{SPAM} {HAM}".split()
    copies = [
        {"id": f"c{n}", "who": f"u{n}", "text": " ".join([*words, f"v{n}x"])} for n in range(50)
    ]
    others = [
        {"id": f"o{n}", "text": "cheap " + " ".join(f"q{rng.random()}z" for _ in range(6))}
        for n in range(5)
    ]
    await client.post("/events", json=POSTS + copies + others)
    assert sorted(name[0] for name in await queued(client)) == ["c", *"ooooo"]


async def test_a_labelled_event_leaves_and_comes_back_with_undo(client):
    await client.post("/events", json=events(40) + unlabelled(30))
    before = await queued(client)
    await client.post("/labels", json={"id": before[0], "label": "spam"})
    assert before[0] not in await queued(client)
    await client.post("/undo", json={"ids": [before[0]]})
    assert await queued(client) == before


async def test_an_event_has_its_first_prediction_its_label_and_reasons(client):
    await client.post("/events", json=POSTS)
    first = (await client.post("/events", json={"id": 7, "text": "cheap pills for lunch"})).json()
    await client.post("/events", json={"id": 8, "text": "pills are in the other post"})
    assert "pills" in [
        w["word"] for w in (await client.get("/events/7")).json()["explain"]["words"]
    ]
    await client.post("/labels", json={"id": 7, "label": "ham"})
    answer = (await client.get("/events/7")).json()
    assert (answer["prediction"], answer["proba"]) == ("spam", first["proba"])
    assert (answer["label"], answer["status"], "event" in answer) == ("ham", "learned", False)
    assert answer["explain"]["for"] == "spam"
    assert "pills" in [
        w["word"] for w in (await client.get("/events/t0")).json()["explain"]["words"]
    ]
    assert (await client.get("/events/t3")).json()["explain"]["words"][0]["word"] == "lunch"
    assert (await client.get("/events/9")).status_code == 404


async def test_an_old_events_reasons_have_its_own_values_and_argue_for_its_prediction(client):
    def post(town, **more):
        return {"town": town, "text": "a note from the town"} | more

    await client.post("/events", json=[post("Ely", label="ham"), post("Rye", label="spam")])
    await client.post("/events", json=[post("Rye", id=1), post("Ely", id=2)])
    await client.post("/labels", json={"id": 1, "label": "ham"})
    await client.post("/events", json=[post("Rye", label="ham")] * 9)
    answer = (await client.get("/events/1")).json()
    assert answer["prediction"] == answer["explain"]["for"] == "spam"
    assert [feature["value"] for feature in answer["explain"]["features"]] == ["Rye"]


async def test_the_queue_survives_a_restart_and_no_file_keeps_the_erased(standalone, tmp_path):
    settings = {"fields.ignore": ["author", "note"]}
    private = {"id": "p", "x": 1.5, "y": 0.5, "author": "mallory", "note": "Innsmouth"}
    async with running(standalone(settings)) as client:
        await client.post("/events", json=[*events(40), *unlabelled(30), private])
        before = (await client.get("/review?limit=99")).json()
    assert b"Innsmouth" in in_folder(tmp_path / "state")
    async with running(standalone(settings)) as client:
        assert (await client.get("/review?limit=99")).json() == before
        await client.post("/erase", json={"where": {"author": "mallory"}})
        assert b"Innsmouth" not in in_folder(tmp_path / "state")
        assert "p" not in await queued(client)
        assert (await client.get("/events/p")).status_code == 404


async def test_a_tenant_sees_only_its_own(standalone):
    async with running(standalone({"fields.tenant": "forum"})) as client:
        await client.post("/events", json=[post | {"forum": "a"} for post in POSTS])
        texts = {"a": "cheap lunch and a secret", "b": "cheap lunch and a secret too", 7: "x y z"}
        await client.post(
            "/events", json=[{"id": 1, "forum": f, "text": t} for f, t in texts.items()]
        )
        for forum, text in texts.items():
            (item,) = (await client.get(f"/review?tenant={forum}")).json()
            assert (item["tenant"], item["event"]["text"]) == (str(forum), text)
            assert (await client.get(f"/events/1?tenant={forum}")).json()["event"] == item["event"]
        assert len(await queued(client)) == 3
        assert await queued(client, "tenant=") == await queued(client, "tenant=c") == []
        for path in ("/events/1", "/events/t0?tenant=b"):
            assert (await client.get(path)).status_code == 404
        assert (await client.get("/review?tennant=a")).status_code == 422


@pytest.mark.parametrize("query", ["limit=-1", "limit=x", "limit=", "limit=²", "tenant=a"])
async def test_a_wrong_parameter_is_refused(client, query):
    assert (await client.get(f"/review?{query}")).status_code == 422


@pytest.mark.parametrize("path", ["/review", "/events/e1", "/moderate"])
async def test_the_classify_token_reads_nothing(standalone, path):
    service = standalone({"http.token": "full", "http.classify_token": "narrow"})
    transport = httpx.ASGITransport(App(service))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        assert (await client.get(path, auth=("", "narrow"))).status_code == 403
