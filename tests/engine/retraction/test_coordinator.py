"""Undo and erasure on several shards, with messages in flight."""

import numpy as np
import pytest

from scripts.traces import plain_bytes
from streamclf.engine import Engine
from streamclf.engine.retraction.requests import Erase, Undo
from streamclf.results import Outcome
from tests.engine.retraction.support import beliefs, engine_after, undo, vandalised, without_labels
from tests.join.test_replication import Cluster
from tests.support import configured

SHARDS = 3
SETTINGS = {
    "model": "nb",
    "fields.time": "time",
    "fields.labeller": "by",
    "fields.ignore": ["author"],
}
REPORTED = {"labels.default": "ham", "labels.after": 10_000}


class Service(Cluster):
    def __init__(self, settings):
        super().__init__(SHARDS)
        sharded = {"kafka.shards": SHARDS, "kafka.bootstrap_servers": "none"}
        self.engines = [Engine(configured(SETTINGS | sharded | settings)) for _ in range(SHARDS)]
        self.fields = self.engines[0].config.fields

    def take(self, records, rng):
        """Send each event to its own shard, and each label to any."""
        for record in records:
            own = int(record["id"].removeprefix("post")) % SHARDS
            self.send(own if "x" in record else rng.integers(SHARDS), [record])
            self.deliver_all()

    def begin(self, shard, request):
        self._spread(
            shard, [Outcome(replication=self.engines[shard].retractions.begin(request, shard))]
        )

    def finish(self):
        self.deliver_all()
        return [engine.retractions.finish() for engine in self.engines]

    def metrics(self):
        return self.engines[0].metrics([engine.encoded_scores() for engine in self.engines[1:]])


@pytest.fixture(scope="module")
def records():
    return [r | {"author": r["id"][-1]} for r in vandalised(np.random.default_rng(4), 60)]


def assert_close(engine, clean):
    for ours, theirs in zip(beliefs(engine), beliefs(clean), strict=True):
        assert ours == pytest.approx(theirs)


def test_every_shard_takes_back_the_same_labels(records, rng):
    service = Service({})
    service.take(records, rng)
    assert service.metrics()["labellers"]["vandal"]["labels"] == (
        false := sum(record.get("by") == "vandal" for record in records)
    )
    request = Undo.of(service.fields, by="vandal")
    counts = [engine.retractions.count(request, n) for n, engine in enumerate(service.engines)]
    assert sum(count.labels for count in counts) == false

    # One label is in flight. Another comes after its own shard's step, but before the next's.
    late = {"id": "post300", "x": 5, "label": "ham", "by": "vandal"}
    service.send(2, [late | {"id": "post302"}])
    service.begin(0, request)
    service.send(0, [late])
    service.deliver(1)
    service.begin(1, request)
    assert not any(engine.retractions.can_finish() for engine in service.engines)
    service.begin(2, request)
    assert [[record["labels"] for record in done] for done in service.finish()] == [[false + 1]] * 3

    honest = without_labels(
        [{k: v for k, v in r.items() if k != "author"} for r in records],
        lambda r: r["by"] == "vandal",
    )
    clean = engine_after([*honest, late], SETTINGS)
    for engine in service.engines:
        assert_close(engine, clean)
    assert service.metrics()["scored"] == clean.metrics()["scored"]
    assert service.metrics()["labellers"]["vandal"]["labels"] == 1


@pytest.mark.parametrize("settings", [{}, REPORTED], ids=["learned", "held"])
def test_no_shard_keeps_an_erased_event(records, rng, settings):
    service = Service(settings)
    service.take(records, rng)
    request = Erase.of(service.fields, {"author": 7}, ())
    for shard in range(SHARDS):
        service.begin(shard, request)
        service.deliver_all()
    assert [done[0]["events"] for done in service.finish()] == [6] * SHARDS
    for engine in service.engines:
        saved = plain_bytes(engine.snapshot().encode())
        assert b"post17" not in saved
        assert b"post57" not in saved


def test_labels_can_be_undone_in_the_export_of_a_service(records, rng):
    service = Service({})
    service.take(records, rng)
    whole, *others = service.engines
    for other in others:
        whole.merge(other)
    engine = Engine.restore(whole.snapshot(), configured(), adopt=True)
    assert undo(engine, by="vandal")["labels"] == sum(r.get("by") == "vandal" for r in records)
    clean = engine_after(records, SETTINGS)
    undo(clean, by="vandal")
    assert_close(engine, clean)
    assert engine.metrics()["labels"]["waiting"] == clean.metrics()["labels"]["waiting"]
