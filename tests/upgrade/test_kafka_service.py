"""Workers take over the topics that killed workers of the first release left.

Snapshots and journals name topic ids and offsets, which no client can choose. So the broker here
starts on the log directory of the broker that those workers used.
"""

import tarfile
from collections import Counter
from contextlib import closing

import httpx
import pytest

from scripts import broker as brokers
from scripts.rig import Rig, until
from tests.support import need
from tests.upgrade.support import (
    FORMAT_1,
    ModelFile,
    assert_answers_agree,
    assert_holds,
    class_counts,
    command,
    counts,
    probabilities,
    read_json,
)

FOLDER = FORMAT_1 / "kafka"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    need("java", brokers.INSTALL)
    need("mvn", brokers.INSTALL)
    home = tmp_path_factory.mktemp("kafka")
    with tarfile.open(FOLDER / "broker.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            path = home / "broker-0" / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    # The records and the group's offsets are older than the default retention.
    keep = {"log.retention.ms": -1, "offsets.retention.minutes": 2**31 - 1}
    with brokers.running(home, jvm=brokers.SHORT_LIVED, properties=keep) as (one,):
        yield one


class Service(Rig):
    """A service whose topics are on the broker already."""

    def __init__(self, broker, home, settings):
        super().__init__(broker.address, home, settings | {"kafka.session_timeout_ms": 2000})
        self.name, self.events = settings["name"], settings["kafka.events_topic"]
        self.labels = settings.get("kafka.labels_topic", self.events)
        self.results = settings["kafka.results_topic"]
        self.shards = settings.get("kafka.shards", 1)

    def export(self):
        path = self.home / "exported.model"
        command("export", path, *(f"--set={key}={value}" for key, value in self.settings.items()))
        return ModelFile(path, self.home)

    def start_workers(self):
        """One for each shard, so that each shard's model can be asked what it has learned."""
        workers = [self.start("serve") for _ in range(self.shards)]

        def shared_out():
            lines = [worker.logged("shards assigned") for worker in _alive(workers)]
            return all(found and len(found[-1]["shards"]) == 1 for found in lines)

        until(shared_out, 180)
        return workers

    def predictions(self):
        return self.read(self.results, "prediction")


def _alive(workers):
    for worker in workers:
        assert worker.popen.poll() is None, worker.output()
    return workers


def assert_reaches(workers, wanted):
    """Every worker's counts come to hold these."""
    for worker in workers:
        url = worker.await_log("listening")["url"]

        def check(url=url):
            answer = httpx.get(f"{url}/stats", trust_env=False, timeout=60)
            assert answer.status_code == 200, answer.text
            assert_holds(counts(answer.json()), wanted)

        def passes():
            _alive(workers)
            try:
                check()
            except AssertionError:
                return False
            return True

        try:
            until(passes, pause=0.1)
        except TimeoutError:
            check()


@pytest.mark.parametrize("name", ["one-shard", "three-shards"])
def test_nothing_is_lost_or_doubled(broker, tmp_path, name):
    expected = read_json(FOLDER / f"{name}.json")
    with closing(Service(broker, tmp_path, expected["settings"])) as service:
        killed, exported = expected["killed"], service.export()
        assert len(service.predictions()) == expected["predicted"] < expected["events"]
        assert_holds(exported.inspect(), killed["inspect"])
        answers = probabilities(exported.predict(killed["probes"]))
        assert_answers_agree(answers, killed["answers"], "auto")

        # The input and the lessons that the old workers never read.
        workers = service.start_workers()
        read = {
            "events": expected["events"],
            "duplicates": 0,
            "classes": expected["classes_once_read"],
            "labels": {"waiting": len(expected["late_labels"]), "unmatched": 0},
        }
        assert_reaches(workers, read)
        until(lambda: service.committed() >= expected["input_records"])

        # The topics may now hold what two versions wrote.
        for worker in workers:
            worker.kill()
        workers = service.start_workers()

        # Record time is the engine's clock, so it goes on from where it stood.
        now = expected["last_timestamp"]
        service.produce(service.events, expected["resent"], timestamp=now)
        service.produce(service.labels, expected["late_labels"], timestamp=now)
        everything = Counter(expected["labels"].split())
        settled = {
            "events": expected["events"],
            "scored": expected["events"],
            "duplicates": len(expected["resent"]),
            "classes": everything,
            "labels": {"waiting": 0, "unmatched": 0},
        }
        assert_reaches(workers, settled)
        for worker in workers:
            worker.stop()

        assert class_counts(service.export().inspect()) == everything
        assert_each_result_once(service, expected)


def assert_each_result_once(service, expected):
    """But for the re-sent events, which get their first predictions again."""
    predictions = service.predictions()
    ids = [f"e{n}" for n in range(expected["events"])] + [e["id"] for e in expected["resent"]]
    assert Counter(prediction["id"] for prediction in predictions) == Counter(ids)

    latest = {prediction["id"]: prediction for prediction in predictions}
    first = expected["first_predictions"]
    assert_holds([latest[prediction["id"]] for prediction in first], first)

    letters = service.read(f"{service.name}-dead-letters")
    assert {letter["type"] for letter in letters} == {"rejected"}
    places = {(letter["partition"], letter["offset"]) for letter in letters}
    assert len(letters) == len(places) == len(expected["dead_letters"])


def test_the_small_file_of_lessons(broker, tmp_path):
    """It lies unread in this service's lessons topic, as if from the second shard."""
    settings = {
        "name": "small-lessons",
        "kafka.events_topic": "small-lessons-events",
        "kafka.results_topic": "small-lessons-results",
    }
    with closing(Service(broker, tmp_path, settings)) as service:
        learned = service.export().inspect()["examples"]
    assert learned == read_json(FORMAT_1 / "expected.json")["lessons"]
