"""A service with no broker takes over the directory that a killed one of the first release left."""

import shutil
from contextlib import contextmanager

import httpx
import pytest

from scripts.rig import Process
from tests.upgrade.support import (
    FORMAT_1,
    ModelFile,
    assert_answers_agree,
    assert_holds,
    command,
    counts,
    probabilities,
    read_json,
)

EXPECTED = read_json(FORMAT_1 / "local" / "expected.json")


@pytest.fixture
def state(tmp_path):
    return shutil.copytree(FORMAT_1 / "local" / "state", tmp_path / "state")


@contextmanager
def serving(state):
    """A client of a service on that directory, which ends by kill -9."""
    settings = EXPECTED["settings"] | {"state.dir": state, "http.port": 0}
    options = [f"--set={key}={value}" for key, value in settings.items()]
    service = Process(["serve", *options], state.parent / "serve.log")
    try:
        url = service.await_log("listening")["url"]
        service.await_log("active")
        with httpx.Client(base_url=url, trust_env=False, timeout=180) as client:
            yield client
    finally:
        service.kill()


def post(client, path, body):
    return client.post(path, json=body).raise_for_status().json()


def stats(client):
    return counts(client.get("/stats").raise_for_status().json())


def test_export_reads_it_and_changes_nothing(state, tmp_path):
    before = {path.name: path.read_bytes() for path in state.iterdir()}
    command("export", tmp_path / "exported.model", f"--set=state.dir={state}")
    assert {path.name: path.read_bytes() for path in state.iterdir()} == before
    model = ModelFile(tmp_path / "exported.model", tmp_path)
    assert_holds(model.inspect(), EXPECTED["inspect"])


def test_nothing_is_lost_or_doubled(state):
    feedback, more = EXPECTED["feedback"], EXPECTED["more"]
    with serving(state) as client:
        assert stats(client) == EXPECTED["counts"]
        answers = probabilities(post(client, "/predict", EXPECTED["probes"]))
        assert_answers_agree(answers, EXPECTED["answers"], "auto")

        answers = post(client, "/events", feedback["records"])
        resent = [answer for answer in answers if answer["type"] == "prediction"]
        assert [answer["id"] for answer in resent] == [then["id"] for then in feedback["resent"]]
        assert_answers_agree(probabilities(resent), probabilities(feedback["resent"]), "auto")
        assert stats(client) == feedback["counts"]

    # The directory may now hold what two versions wrote.
    with serving(state) as client:
        assert stats(client) == feedback["counts"]
        post(client, "/events", more["records"])
        assert stats(client) == more["counts"]
        assert post(client, "/predict", more["novel"])["prediction"] == "novel"
