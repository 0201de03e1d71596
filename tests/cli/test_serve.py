"""`streamclf serve` as a process, over real sockets."""

import json
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import pytest

from streamclf.errors import UserError
from streamclf.web.client import Client
from tests.web.helpers import events


def encoded(records):
    return [json.dumps(record).encode() for record in records]


def test_what_was_acknowledged_survives_kill_9(serve):
    first = serve("--model", "nb", "--set", "state.journal_mb=1").wait_until_ready()
    sent, answers, enough = [], {}, threading.Event()

    def send(start):
        with Client(first.url) as client, pytest.raises(UserError):  # noqa: PT012
            for number in count(start, 25):
                batch = events(25, number)
                answers.update({a["id"]: a for a in client.send("/events", encoded(batch))})
                sent.extend(batch)
                if len(sent) > 15_000:  # Past the first snapshot.
                    enough.set()

    with ThreadPoolExecutor() as pool:
        senders = [pool.submit(send, start * 10**6) for start in range(4)]
        enough.wait(120)
        first.kill()
        for sender in senders:
            sender.result()
    second = serve("--model", "nb").wait_until_ready()
    assert second.post("/events", sent).json() == [answers[event["id"]] for event in sent]
    assert second.stats()["duplicates"] == len(sent) > 15_000


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_write_cut_short_is_refused_and_the_logs_hold_no_content(serve):
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
    process = serve("--model", "nb").wait_until_ready()
    signal.signal(signal.SIGHUP, inherited)
    private = [
        {"id": "secret-id", "secret-field": "secret words", "label": "secret-label"},
        "secret",
    ]
    assert process.post("/events?secret", private).status_code == 200
    resource.prlimit(process.popen.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    assert process.post("/events", events(2000)).status_code == 503
    assert process.post("/events", events(5)).status_code == 200
    process.popen.send_signal(signal.SIGHUP)
    assert process.popen.wait(60) == 0
    assert "stopping on SIGHUP" in process.log
    lines = [json.loads(line) for line in process.log.splitlines()]
    assert {"listening", "active", "cannot write the journal"} <= {x["message"] for x in lines}
    assert "secret" not in process.log
    assert serve("--model", "nb").wait_until_ready().stats()["events"] == 6


def test_limits_the_token_and_the_lock_hold_over_real_sockets(serve):
    limits = ["--set", "http.max_pending=7", "--set", "http.max_body_mb=1"]
    process = serve("--model", "nb", "--set", "http.token=t0ken", *limits).wait_until_ready()
    second = serve("--model", "nb")
    records = [*events(20), {"text": "x" * 5_000_000}, *events(5, 20)]
    with Client(process.url, "t0ken") as client:
        answers = client.send("/events", encoded(records))
    assert [answer.get("id") for answer in answers] == [record.get("id") for record in records]
    assert "http.max_body_mb" in answers[20]["reason"]
    with Client(process.url, "wrong") as client, pytest.raises(UserError, match="401: the token"):
        client.request("/stats")
    with pytest.raises(httpx.TransportError):
        process.post("/events", {}, headers={"x-endless": "x" * 4_000_000})
    assert second.popen.wait() == 1
    assert "in use by another process" in second.log.splitlines()[-1]
    assert "t0ken" not in process.log
