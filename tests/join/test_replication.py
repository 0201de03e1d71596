"""Several engines that share what they learn."""

from collections import Counter

import numpy as np
import pytest

from streamclf.engine import Engine
from streamclf.errors import UserError
from tests.support import batch_of, configured, feed

HOUR = 3_600_000


class Cluster:
    """Messages reach each shard in order, but only when `deliver` says."""

    def __init__(self, shards, more=None):
        settings = {"model": "nb", "kafka.shards": shards, "kafka.bootstrap_servers": "none"}
        self.engines = [Engine(configured(settings | (more or {}))) for _ in range(shards)]
        self.inboxes = [[] for _ in self.engines]
        self.unmatched = []

    def send(self, shard, records, hour=1):
        times = np.full(len(records), hour * HOUR)
        self._spread(
            shard,
            self.engines[shard].process(batch_of(records, times_ms=times, received_ms=hour * HOUR)),
        )

    def deliver(self, shard):
        inbox, self.inboxes[shard] = self.inboxes[shard], []
        for messages in inbox:
            self._spread(shard, self.engines[shard].replicate(messages))

    def deliver_all(self):
        while any(self.inboxes):
            for shard in range(len(self.engines)):
                self.deliver(shard)

    def _spread(self, shard, outcomes):
        for outcome in outcomes:
            self.unmatched += outcome.unmatched
            for other, inbox in enumerate(self.inboxes):
                if other != shard and outcome.replication:
                    inbox.append(outcome.replication)

    def metrics(self):
        return self.engines[0].metrics([engine.encoded_scores() for engine in self.engines[1:]])


def learned(engine):
    return {name: row["learned"] for name, row in engine.metrics()["classes"].items()}


@pytest.mark.parametrize("seed", range(4))
def test_every_shard_learns_every_label_once_wherever_it_lands(seed):
    rng, cluster = np.random.default_rng(seed), Cluster(3)
    truth = [str(rng.choice(["a", "b"])) for _ in range(200)]
    timed = [(n, {"id": n, "x": rng.normal(label == "a")}) for n, label in enumerate(truth)]
    for n, label in [*enumerate(truth), *enumerate(truth[:50]), (999, "a")]:
        timed.append((n + rng.normal(0, 20), {"id": n, "label": label}))
    for _, record in sorted(timed, key=lambda pair: pair[0]):
        cluster.send(rng.integers(3), [record])
        cluster.deliver(rng.integers(3))
    cluster.deliver_all()
    for shard in range(3):
        cluster.send(shard, [{"x": 0}], hour=5)
    cluster.deliver_all()

    assert [learned(engine) for engine in cluster.engines] == [Counter(truth)] * 3
    assert cluster.unmatched == [("999", "a")]
    metrics = cluster.metrics()
    assert (metrics["events"], metrics["scored"], metrics["labels"]["early"]) == (203, 200, 0)
    assert {name: row["support"] for name, row in metrics["classes"].items()} == Counter(truth)
    assert metrics["roc_auc"] == pytest.approx(metrics["recent"]["roc_auc"], abs=0.005)
    assert metrics["roc_auc"] > 0.6


def test_a_label_outlasts_its_patience_while_another_shard_is_behind():
    cluster = Cluster(2)
    cluster.send(0, [{"id": "a", "label": "spam"}])
    cluster.send(0, [{"x": 0}], hour=9)
    cluster.deliver_all()
    cluster.send(1, [{"id": "a", "x": 1}])
    cluster.deliver_all()
    assert cluster.unmatched == []
    assert [learned(engine) for engine in cluster.engines] == [{"spam": 1}] * 2


def test_a_correction_reaches_every_shard():
    cluster = Cluster(2)
    cluster.send(0, [{"id": "a", "x": 1, "label": "ham"}, {"id": "b", "x": 1, "label": "ham"}])
    cluster.send(1, [{"id": "a", "label": "spam"}])
    cluster.deliver_all()
    assert [learned(engine) for engine in cluster.engines] == [{"ham": 1, "spam": 1}] * 2


def test_merged_shards_keep_their_scores_and_waiting_events():
    cluster = Cluster(2)
    cluster.send(0, [{"x": n, "label": "ab"[n % 2]} for n in range(6)] + [{"id": "p", "x": 0}])
    cluster.send(1, [{"x": n, "label": "ba"[n % 2]} for n in range(6)])
    first = feed(cluster.engines[1], [{"id": "q", "x": 9}])
    cluster.deliver_all()
    whole, (engine, other) = cluster.metrics(), cluster.engines

    engine.merge(other)

    for key in ("events", "confusion", "log_loss", "roc_auc", "classes"):
        assert engine.metrics()[key] == whole[key]
    assert feed(engine, [{"id": "q", "x": 9}]) == first
    feed(engine, [{"id": "p", "label": "a"}, {"id": "q", "label": "a"}])
    assert learned(engine) == {"a": 8, "b": 6}


def test_damaged_messages_never_reach_a_kernel(rng):
    cluster = Cluster(2)
    cluster.send(0, [{"x": 1, "label": "a"}])
    (messages,) = cluster.inboxes[1]
    for length in rng.integers(1, len(messages), 20):
        with pytest.raises(UserError, match="examples cannot be read"):
            cluster.engines[1].replicate(messages[:length])
