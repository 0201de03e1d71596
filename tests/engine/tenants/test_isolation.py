"""Nothing of one tenant is shown to another, and nothing is left of one that is erased."""

import json

import numpy as np
import pytest

from scripts.traces import plain_bytes
from streamclf.features.tenants import tenant_code
from tests.engine.retraction.support import erase
from tests.engine.tenants.forums import answers, labelled, marked, shared_by, strict
from tests.support import batch_of, feed, predictions


def named(records):
    return [record | {"id": f"{record['forum']}-{n}"} for n, record in enumerate(records)]


@pytest.mark.parametrize("kind", ["text", "table", "vector"])
@pytest.mark.parametrize("model", ["nb", "knn", "auto"])
def test_an_explanation_names_only_the_tenants_own_events_and_words(rng, model, kind):
    records = named(labelled(rng, "table" if kind == "table" else "text", ["ours", "theirs"] * 60))
    for record in records:
        if kind == "vector":
            record["vector"] = rng.normal(record["label"] == "spam", 1, 32).round(2).tolist()
        if record["forum"] == "theirs" and kind != "table":
            record["text"] += " theirs"
    engine = shared_by(records, model)
    asked = [{k: v for k, v in r.items() if k not in ("id", "label")} for r in records[-20:]]
    asked = [
        r | {"forum": "ours"} | ({"text": r["text"].removesuffix(" theirs")} if "text" in r else {})
        for r in asked
    ]
    explained = [a["explain"] for a in predictions(engine.predict(batch_of(asked), explain=True))]
    assert "theirs" not in json.dumps(explained)
    neighbors = [n["id"] for explanation in explained for n in explanation.get("neighbors", ())]
    assert all(name.startswith("ours-") for name in neighbors)
    assert bool(neighbors) == (model != "nb")


def test_a_keys_history_is_its_tenants_own(rng):
    def rows_after(forums):
        events = [
            {"card": f"c{n % 3}", "x": n, "forum": forums[n % len(forums)]} for n in range(300)
        ]
        engine = shared_by(events, **{"fields.keys": ["card"]})
        return engine, lambda: engine.learner.deriver.arrays.rows[
            1 : engine.learner.deriver.status.rows
        ]

    engine, rows = rows_after(["a", "b"])
    assert rows()["total"].tolist() == [50] * 6
    erase(engine, {"card": "c0", "forum": "a"})
    assert sorted(rows()["tenant"] == np.uint64(tenant_code("a"))) == [False] * 3 + [True] * 2
    erase(engine, {"card": "c1"})
    erase(engine, {"forum": "b"})
    assert rows()["total"].tolist() == [50]


def test_only_a_field_with_many_values_is_found_to_be_a_key():
    events = [{"card": f"c{n % 200}", "town": f"t{n % 20}", "forum": n % 3} for n in range(700)]
    assert shared_by(events).learner.deriver.status.keys == 1


@pytest.mark.parametrize("history_mb", [0, 8])
@pytest.mark.parametrize("first", [False, True])
def test_an_erased_tenant_is_as_a_new_one(rng, history_mb, first):
    forums = ["contrary"] * (300 if first else 80) + strict(rng, 500)
    records = named(labelled(rng, "text", forums if first else rng.permutation(forums).tolist()))
    engine = shared_by(records, **{"metrics.by": "forum", "labels.history_mb": history_mb})
    traces = [b"contrary", np.uint64(tenant_code("contrary")).tobytes()]
    assert all(trace in plain_bytes(engine.snapshot().encode()) for trace in traces)

    assert erase(engine, {"forum": "contrary"})["events"] == forums.count("contrary")

    assert not any(trace in plain_bytes(engine.snapshot().encode()) for trace in traces)
    assert answers(engine, "text", "contrary", True) == answers(engine, "text", "new", True)
    assert marked(engine, "text", "new") >= 0.9
    by_forum = engine.metrics()["by"]
    assert {forum: row["scored"] for forum, row in by_forum.items()} == {
        forum: forums.count(forum) for forum in set(forums) - {"contrary"}
    }


def test_erasure_spares_a_tenant_whose_name_differs_in_case():
    engine = shared_by([{"id": 1, "x": 1, "forum": forum} for forum in ("Bob", "bob")], "nb")
    assert erase(engine, {"forum": "Bob"})["events"] == 1
    feed(engine, [{"id": 1, "forum": "bob", "label": "spam"}])
    assert engine.classes == ["spam"]


def test_a_file_with_late_labels_and_the_commands(command, saved, tmp_path):
    rows = "".join(f"{n // 2},{'ab'[n % 2]},{n % 3},c{n % 3}\n" for n in range(60))
    path, model = saved("id,forum,x,label\n" + rows), tmp_path / "model"
    command(
        "replay",
        path,
        "--delay",
        5,
        "--model",
        "nb",
        "--set",
        "fields.tenant=forum",
        "--save",
        model,
    )
    assert "per tenant" in command("undo", model, "--event", 3, status=1).err
    assert json.loads(command("undo", model, "--event", 3, "--tenant", "a").out)["labels"] == 1
    assert json.loads(command("erase", model, "--where", "forum=b").out)["labels"] == 30
