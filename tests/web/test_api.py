"""The API over a real engine."""

import asyncio
import subprocess

import jsonschema
import pytest

from tests.support import engine_with, feed, need
from tests.web.helpers import events, running


async def test_predictions_are_the_engines_however_they_are_sent(client):
    stream = events(120)
    answers = [(await client.post("/events", json=event)).json() for event in stream[:20]]
    answers += (await client.post("/events", json=stream[20:])).json()
    assert answers == feed(engine_with(), stream)


async def test_each_record_of_a_list_gets_its_answer(client):
    records = [{"id": "a", "x": 1}, 7, {"id": "a", "label": "ham"}, {"id": "b", "x": 2}]
    answers = (await client.post("/events", json=records)).json()
    assert [a["type"] for a in answers] == ["prediction", "rejected", "feedback", "prediction"]
    stats = (await client.get("/stats")).json()
    assert (stats["events"], stats["scored"], stats["rejected"]) == (2, 1, 1)


@pytest.mark.parametrize("path", ["/events", "/labels", "/predict"])
async def test_one_bad_record_is_an_error(client, path):
    response = await client.post(path, json="words")
    assert response.status_code == 422
    assert response.json()["error"]


async def test_nan_is_a_missing_value_as_on_the_topic(client):
    response = await client.post("/events", content=b'[{"id": "a", "x": NaN, "y": 1}]')
    assert [answer["id"] for answer in response.json()] == ["a"]


async def test_a_generated_id_takes_feedback_and_is_nobodys_own(client):
    _, answer = (await client.post("/events", json=[{"id": 2, "x": 1}, {"x": 5}])).json()
    await client.post("/labels", json={"id": answer["id"], "label": "ham"})
    stats = (await client.get("/stats")).json()
    assert (answer["id"], stats["scored"], stats["reused_ids"]) == ("http-2", 1, 0)


async def test_labels_are_only_ever_feedback(client):
    await client.post("/events", json={"id": "a", "x": 1})
    response = await client.post("/labels", json={"id": "a", "label": "ham", "x": 5, "by": "me"})
    assert response.json() == {"type": "feedback", "status": "learned"}
    stats = (await client.get("/stats")).json()
    assert (stats["events"], stats["scored"]) == (1, 1)


async def test_a_request_sent_again_is_answered_alike_and_learned_once(client):
    first, again = [(await client.post("/events", json=events(50))).json() for _ in range(2)]
    assert first == again
    stats = (await client.get("/stats")).json()
    assert (stats["events"], stats["learned"], stats["duplicates"]) == (50, 50, 50)


async def test_predict_changes_nothing(client):
    await client.post("/events", json=events(50))
    before = (await client.get("/stats")).json()
    answers = (await client.post("/predict", json=[{"x": 4, "label": "ham"}, {"x": -1}, 7])).json()
    assert [answer.get("prediction") for answer in answers] == ["spam", "ham", None]
    assert "explain" not in answers[0]
    assert (await client.post("/predict?explain=true", json={"x": 4})).json()["explain"]
    assert (await client.get("/stats")).json() == before


async def test_a_prediction_is_the_same_in_any_company(client):
    await client.post("/events", json=events(50))
    bodies = [[{"x": n}, {"x": -n}] for n in range(8)]
    alone = [(await client.post("/predict", json=body)).json() for body in bodies]
    together = await asyncio.gather(*(client.post("/predict", json=body) for body in bodies))
    assert [response.json() for response in together] == alone


async def test_a_service_that_gets_no_labels_logs_that_once(client, caplog):
    for _ in range(2):
        await client.post("/events", json=[{"x": 1}] * 10_000)
        assert "\nstreamclf_warnings 1.0" in (await client.get("/metrics")).text
    [message] = caplog.messages
    assert "fields.label" in message


async def test_records_fit_their_published_schemas(client):
    stream = events(30)
    records = {
        "event": stream,
        "feedback": [{"id": 17, "label": "spam"}],
        "metrics": [(await client.get("/stats")).json()],
        "prediction": (await client.post("/events", json=stream)).json(),
    }
    records["prediction"].append((await client.post("/predict?explain", json={"x": 1})).json())
    records["metrics"].append((await client.get("/stats")).json())
    for name, examples in records.items():
        schema = (await client.get(f"/schemas/{name}.json")).json()
        for example in examples:
            jsonschema.validate(example, schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"id": []}, schema)


async def test_the_openapi_document_describes_what_its_examples_get(client):
    document = (await client.get("/openapi.json")).json()
    for path, methods in document["paths"].items():
        [(method, operation)] = methods.items()
        body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
        response = await client.request(method, path.format(id="e17"), json=body.get("example"))
        [(kind, content)] = operation["responses"][str(response.status_code)]["content"].items()
        assert response.is_success
        assert response.headers["content-type"].startswith(kind)
        if schema := content.get("schema"):
            jsonschema.validate(response.json(), schema | {"components": document["components"]})


async def test_promtool_accepts_the_metrics_whatever_the_labels(client):
    need("promtool", "apt-get install prometheus")
    empty = (await client.get("/metrics")).text
    await client.post("/events", json=events(40, labels=('a"} 1\nstreamclf_fake 1', "b\\")))
    text = (await client.get("/metrics")).text
    for exposition in (empty, text):
        subprocess.run(["promtool", "check", "metrics"], input=exposition.encode(), check=True)
    assert "\nstreamclf_events_total 40.0\n" in text
    assert 'streamclf_status{status="active"} 1.0' in text
    assert 'streamclf_accuracy{window="recent"} 0.' in text
    assert "\nstreamclf_fake" not in text


async def test_each_label_is_answered_with_what_became_of_it(standalone):
    async def statuses(client, path, *labels):
        body = [{"id": id_, "label": label} for id_, label in labels]
        return [answer["status"] for answer in (await client.post(path, json=body)).json()]

    async with running(standalone({"labels.default": "ham", "labels.after": 2})) as client:
        await client.post("/events", json=[{"id": n, "x": n} for n in range(5)])
        labels = (4, "spam"), (4, "spam"), (0, "spam"), (9, "spam")
        expected = ["held", "repeated", "corrected", "waiting"]
        assert await statuses(client, "/labels", *labels) == expected
        assert await statuses(client, "/events", (0, "spam")) == ["repeated"]


async def test_prometheus_gets_the_joins_counts(client):
    await client.post("/events", json={"id": 1, "x": 5.5, "status": "new"})
    await client.post("/events", json={"id": 1, "x": 5.5, "status": "refunded", "label": "fraud"})
    text = (await client.get("/metrics")).text
    for name, count in {"updates": 1, "edits": 0, "mistimed": 0, "censored_events": 0}.items():
        assert f"\nstreamclf_{name}_total {count}.0\n" in text
