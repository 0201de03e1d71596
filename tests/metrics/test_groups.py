"""Scores by the value of a field."""

import pytest
from sklearn.metrics import accuracy_score, f1_score, log_loss

from streamclf.metrics.groups import SHOWN
from tests.engine.retraction.support import through_file, undo
from tests.join.test_replication import Cluster
from tests.support import engine_with, feed
from tests.web.helpers import running

BY = {"metrics.by": "shop"}


def sales(rng, size, shops=("north", "south", 7)):
    return [
        {"id": n, "shop": shops[n % len(shops)], "x": rng.normal(n % 2), "label": "ab"[n % 2]}
        for n in range(size)
    ]


@pytest.mark.parametrize("ignored", [[], ["shop"]], ids=["a feature", "ignored"])
def test_late_and_corrected_labels_score_as_in_scikit_learn(rng, ignored):
    engine, records = engine_with(BY | {"fields.ignore": ignored}), sales(rng, 300)
    feed(engine, [{"x": n % 2 + n / 9, "label": "ab"[n % 2]} for n in range(6)])
    truth = [record.pop("label") for record in records]
    said = feed(engine, records)
    feed(engine, [{"id": n, "label": "a"} for n in range(40)])
    feed(engine := through_file(engine), [{"id": n, "label": truth[n]} for n in range(300)])
    by_shop = engine.metrics()["by"]
    assert list(by_shop) == ["7", "north", "south"]
    chosen, proba = zip(*((a["prediction"], a["proba"]["b"]) for a in said[::3]), strict=True)
    assert by_shop["north"]["events"] == by_shop["north"]["scored"] == 100
    assert [
        by_shop["north"][score] for score in ("accuracy", "macro_f1", "log_loss")
    ] == pytest.approx(
        [
            accuracy_score(truth[::3], chosen),
            f1_score(truth[::3], chosen, average="macro"),
            log_loss(truth[::3], proba),
        ]
    )


def test_a_flood_of_values_leaves_the_common_ones_whole(rng):
    records = [{"shop": "big" if n % 50 == 0 else f"s{n}", "x": 1} for n in range(30_000)]
    engine = engine_with(BY)
    feed(engine, records)
    by_shop = engine.metrics()["by"]
    assert len(by_shop) == SHOWN
    assert next(iter(by_shop.items())) == ("big", by_shop["big"] | {"events": 600})


def test_shards_add_up_both_live_and_merged(rng):
    cluster, records = Cluster(2, BY), sales(rng, 90)
    cluster.send(0, records[:31])
    cluster.send(1, records[31:])
    cluster.deliver_all()
    live = cluster.metrics()["by"]
    assert [(row["events"], row["scored"]) for row in live.values()] == [(30, 30)] * 3
    cluster.engines[0].merge(cluster.engines[1])
    assert cluster.engines[0].metrics()["by"] == live


def test_scores_follow_an_undo(rng):
    engine = engine_with(BY)
    feed(engine, sales(rng, 30))
    undo(engine, ids=[0, 3])
    assert [(row["events"], row["scored"]) for row in engine.metrics()["by"].values()] == [
        (10, 10),
        (10, 8),
        (10, 10),
    ]


async def test_prometheus_gets_few_values_and_each_as_text(rng, standalone):
    shops = ['a"} 1\n', *(f"s{n}" for n in range(39))]
    async with running(standalone(BY)) as client:
        await client.post("/events", json=sales(rng, 81, shops))
        lines = (await client.get("/metrics")).text.splitlines()
    series = [line for line in lines if line.startswith("streamclf_group_events{")]
    assert len(series) == 20
    assert series[0] == 'streamclf_group_events{value="a\\"} 1"} 3.0'
