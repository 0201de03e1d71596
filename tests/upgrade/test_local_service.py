"""A service with no broker takes over the directory that a killed one of any format left."""

import shutil
from contextlib import contextmanager

import httpx
import pytest

from scripts.rig import Process
from tests.upgrade.support import (
    FORMATS,
    ModelFile,
    assert_answers_agree,
    assert_holds,
    command,
    counts,
    probabilities,
    read_json,
)

pytestmark = pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)


@pytest.fixture
def expected(folder):
    return read_json(folder / "local" / "expected.json")


@pytest.fixture
def state(folder, tmp_path):
    return shutil.copytree(folder / "local" / "state", tmp_path / "state")


@contextmanager
def serving(state, expected):
    """A client of a service on that directory, which ends by kill -9."""
    settings = expected["settings"] | {"state.dir": state, "http.port": 0}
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


def test_export_reads_it_and_changes_nothing(state, expected, tmp_path):
    before = {path.name: path.read_bytes() for path in state.iterdir()}
    command("export", tmp_path / "exported.model", f"--set=state.dir={state}")
    assert {path.name: path.read_bytes() for path in state.iterdir()} == before
    model = ModelFile(tmp_path / "exported.model", tmp_path)
    assert_holds(model.inspect(), expected["inspect"])


def test_nothing_is_lost_or_doubled(state, expected):
    feedback, more = expected["feedback"], expected["more"]
    with serving(state, expected) as client:
        assert stats(client) == expected["counts"]
        queued = {event["id"] for event in client.get("/review?limit=500").json()}
        assert queued >= set(expected.get("review", ()))
        answers = probabilities(post(client, "/predict", expected["probes"]))
        assert_answers_agree(answers, expected["answers"], "auto")

        answers = post(client, "/events", feedback["records"])
        resent = [answer for answer in answers if answer["type"] == "prediction"]
        assert [answer["id"] for answer in resent] == [then["id"] for then in feedback["resent"]]
        assert_answers_agree(probabilities(resent), probabilities(feedback["resent"]), "auto")
        assert stats(client) == feedback["counts"]

    # The directory may now hold what two versions wrote.
    with serving(state, expected) as client:
        assert stats(client) == feedback["counts"]
        post(client, "/events", more["records"])
        assert stats(client) == more["counts"]
        assert post(client, "/predict", more["novel"])["prediction"] == "novel"
