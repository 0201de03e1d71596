"""Batching, limits and statuses, over a service that only echoes."""

import asyncio
import tracemalloc

import pytest

from streamclf.runtime.service import Rejected, UnavailableError
from streamclf.web.bodies import split_records
from streamclf.web.replies import RefusalError
from tests.web.helpers import Echo, client_of


async def until(condition):
    while not condition():
        await asyncio.sleep(0.001)


async def test_concurrent_requests_share_a_batch_and_get_their_own_answers():
    service = Echo()
    bodies = [[{"n": n, "i": i} for i in range(n % 4)] or {"n": n} for n in range(40)]
    async with client_of(service) as client:
        responses = await asyncio.gather(*(client.post("/events", json=body) for body in bodies))
    assert [response.json() for response in responses] == bodies
    assert len(service.batches) < 5


async def test_overload_is_refused_and_passes():
    service = Echo({"http.max_pending": 3})
    service.gate.clear()
    async with client_of(service) as client:
        held = asyncio.create_task(client.post("/events", json=[{}, {}]))
        await until(lambda: service.batches)
        refused = await client.post("/events", json=[{}, {}])
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert (await client.get("/healthz")).status_code == 200
        service.gate.set()
        assert (await held).status_code == 200
        assert (await client.post("/events", json=[{}] * 3)).status_code == 200
        assert (await client.post("/events", json=[{}] * 4)).status_code == 413


async def test_large_bodies_in_progress_have_a_ceiling_together():
    service = Echo({"http.max_body_mb": 1})
    service.gate.clear()
    body = {"text": "x" * 1_000_000}
    async with client_of(service) as client:
        posts = [asyncio.create_task(client.post("/events", json=body)) for _ in range(10)]
        await until(lambda: sum(post.done() for post in posts) == 2)
        service.gate.set()
        assert sorted(r.status_code for r in await asyncio.gather(*posts)) == [200] * 8 + [429] * 2
        assert (await client.post("/events", json=body)).status_code == 200


async def test_a_body_past_the_limit_is_refused_without_being_read():
    sent = 0

    async def endless():
        nonlocal sent
        while True:
            sent += 1
            yield b" " * 100_000

    async with client_of(Echo({"http.max_body_mb": 1})) as client:
        declared = {"content-length": str(2 << 20)}
        response = await client.post("/events", content=endless(), headers=declared)
        assert (response.status_code, sent) == (413, 0)
        response = await client.post("/events", content=endless())
        assert (response.status_code, sent) == (413, 11)


@pytest.mark.parametrize("body", [b"", b"{", b"a=1", b'{"a":1}{"a":2}', b"[{},]", b"[" * 100_000])
async def test_what_is_not_json_never_reaches_the_service(body):
    service = Echo()
    async with client_of(service) as client:
        response = await client.post("/events", content=body)
    assert (response.status_code, service.batches) == (400, [])
    assert "JSON" in response.json()["error"]


def test_millions_of_tiny_records_are_refused_before_they_are_split():
    body = bytearray(b"[" + b"0," * 2_000_000 + b"0]")
    tracemalloc.start()
    with pytest.raises(RefusalError, match="over 1000 records"):
        split_records(body, 1000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3 * len(body)
    commas = b'{"text":"%b"}' % (b"," * 600_000)
    assert split_records(bytearray(b"[%b]" % commas), 1) == ([commas], True)


async def test_an_empty_list_and_a_byte_order_mark_are_fine():
    async with client_of(Echo()) as client:
        assert (await client.post("/events", json=[])).json() == []
        assert (await client.post("/events", content=b"\xef\xbb\xbf\n [{}]")).json() == [{}]


async def test_a_service_that_queues_answers_with_ids():
    class Queue(Echo):
        queues = True

        async def submit(self, payloads, feedback):
            return ["a", Rejected("too large")]

    async with client_of(Queue()) as client:
        response = await client.post("/events", json=[{}, {}])
    assert response.status_code == 202
    assert response.json() == {
        "ids": ["a", None],
        "rejected": [{"index": 1, "reason": "too large"}],
    }


@pytest.mark.parametrize(("error", "status"), [(UnavailableError(), 503), (KeyError("text"), 500)])
async def test_a_failed_batch_does_not_stop_the_next(error, status):
    class Flaky(Echo):
        async def submit(self, payloads, feedback):
            if payloads == [b"{}"]:
                raise error
            return payloads

    async with client_of(Flaky()) as client:
        response = await client.post("/events", json={})
        assert response.status_code == status
        assert "text" not in response.text
        assert (await client.post("/events", json={"x": 1})).status_code == 200


@pytest.mark.parametrize(
    ("status", "ready", "active"),
    [("restoring", 503, 503), ("standby", 200, 503), ("stalled", 200, 503), ("active", 200, 200)],
)
async def test_probes_tell_the_statuses_apart(status, ready, active):
    service = Echo()
    service.status = status
    async with client_of(service) as client:
        probes = [await client.get(path) for path in ("/healthz", "/readyz", "/readyz?active")]
    assert [probe.status_code for probe in probes] == [200, ready, active]
    assert {probe.json()["status"] for probe in probes} == {status}


async def test_wrong_paths_and_methods_are_named():
    async with client_of(Echo()) as client:
        assert (await client.get("/events")).status_code == 405
        assert (await client.post("/stats")).status_code == 405
        for path in ("/nothing", "/docs/__init__.py", "/schemas/other.json"):
            assert (await client.get(path)).status_code == 404
