"""A tenant starts from what all know, learns its own taste, and does not blunt the others."""

import numpy as np
import pytest

from streamclf import Blend
from streamclf.engine import Engine
from streamclf.models.tenants import correction, standing
from tests.engine.tenants.forums import answers, labelled, marked, post, shared_by, strict
from tests.join.test_replication import Cluster
from tests.support import batch_of, configured, engine_with, feed

KINDS = pytest.mark.parametrize("kind", ["text", "table"])


@KINDS
@pytest.mark.parametrize("wrong", ["lenient", "contrary"])
@pytest.mark.parametrize(("size", "first"), [(100, False), (1500, False), (800, True)])
def test_one_forum_does_not_blunt_the_others(rng, kind, wrong, size, first):
    forums = [wrong] * size + strict(rng, 700)
    engine = shared_by(labelled(rng, kind, forums if first else rng.permutation(forums).tolist()))
    for forum in "strict1", "new":
        assert marked(engine, kind, forum) >= 0.9
        assert marked(engine, kind, forum, is_spam=False) <= 0.1
    engine.process(batch_of(labelled(rng, kind, [wrong] * 60)))
    assert marked(engine, kind, wrong) <= 0.1 < 0.9 <= marked(engine, kind, "new")
    assert engine.metrics()["tenants"] == {"known": 8, "dissenting": 1}


@KINDS
def test_labels_that_come_late_on_other_shards_give_the_same_tastes(rng, kind):
    cluster = Cluster(2, {"model": "auto", "fields.tenant": "forum"})
    records = labelled(rng, kind, rng.permutation(["lenient"] * 150 + strict(rng, 650)).tolist())
    for first in range(0, len(records), 50):
        part = [record | {"id": first + at} for at, record in enumerate(records[first:][:50])]
        labels = [
            {key: record[key] for key in ("id", "forum")} | {"label": record.pop("label")}
            for record in part
        ]
        cluster.send(first // 50 % 2, part)
        cluster.send(0, labels)
        cluster.deliver_all()
    for engine in cluster.engines:
        assert marked(engine, kind, "lenient") <= 0.1 < 0.9 <= marked(engine, kind, "new")


def test_a_forum_may_allow_one_kind_of_spam(rng):
    records = labelled(rng, "text", strict(rng, 1200))
    advert = "visit our shop for handmade candles and soap"
    for number, record in enumerate(records[::9]):
        record |= {"text": f"{advert} w{number}"}
        record["label"] = "ham" if record["forum"] == "strict0" else "spam"
    engine = shared_by(records)
    asked = [{"text": advert, "forum": forum} for forum in ("strict0", "strict1", "new")]
    assert [answer["prediction"] for answer in feed(engine, asked)] == ["ham", "spam", "spam"]
    assert marked(engine, "text", "strict0") >= 0.9


def test_a_forum_may_have_its_own_rule_for_a_table(rng):
    records = labelled(rng, "table", strict(rng, 2800))
    for record in records:
        if record["forum"] == "strict0" and record["board"] == "b0":
            record["label"] = "spam"
    asked = [
        {"x": 0, "y": 0, "board": f"b{b}", "forum": f} for f in ("strict0", "new") for b in (0, 1)
    ]
    said = [answer["prediction"] for answer in feed(shared_by(records), asked)]
    assert said == ["spam", "ham", "ham", "ham"]


def test_reports_of_missed_spam_do_not_make_everything_spam(rng):
    engine = shared_by(labelled(rng, "text", ["founder"] * 600))
    texts = [" ".join(f"new{n}" for n in rng.integers(40, size=6)) for _ in range(40)]
    feed(
        engine, [{"text": f"word1 word2 {t}", "forum": "reporter", "label": "spam"} for t in texts]
    )
    assert marked(engine, "text", "reporter", is_spam=False) <= 0.1
    asked = {"text": "word1 word2 new1 new2 new3 new4", "forum": "reporter"}
    assert feed(engine, [asked])[0]["prediction"] == "spam"


def test_labels_cannot_be_given_honestly_and_then_spoiled(rng):
    records = labelled(rng, "text", rng.permutation(["sly"] * 200 + strict(rng, 1400)).tolist())
    records = [record | {"id": number} for number, record in enumerate(records)]
    engine = shared_by(records)
    other = {"ham": "spam", "spam": "ham"}
    own = [record for record in records if record["forum"] == "sly"]
    feed(engine, [{"id": r["id"], "forum": "sly", "label": other[r["label"]]} for r in own])
    assert engine.metrics()["tenants"]["dissenting"] == 1
    assert marked(engine, "text", "new") >= 0.9


def test_when_every_forum_changes_its_mind_a_new_one_follows(rng):
    before, after = (labelled(rng, "table", strict(rng, size)) for size in (500, 2500))
    engine = shared_by(before + [record | {"x": 4 - record["x"]} for record in after])
    assert marked(engine, "table", "new") <= 0.1


@KINDS
def test_a_sole_tenant_gets_the_answers_that_it_would_without_tenants(rng, kind):
    records = labelled(rng, kind, ["only"] * 400)
    plain = engine_with({"model": "auto", "fields.ignore": ["forum"]})
    assert feed(shared_by([]), records) == feed(plain, records)


def test_a_model_without_tenants_is_what_all_start_from_and_the_first_cannot_spoil(rng):
    plain = engine_with({"model": "auto", "fields.ignore": ["forum"]})
    feed(plain, labelled(rng, "text", ["any"] * 400))
    engine = Engine.restore(plain.snapshot(), configured({"fields.tenant": "forum"}), adopt=True)
    assert answers(engine, "text", "new", True) == answers(plain, "text", "new", True)
    feed(engine, labelled(rng, "text", ["contrary"] * 1000))
    assert marked(engine, "text", "contrary") <= 0.1 < 0.9 <= marked(engine, "text", "new")


def test_python_has_tenants_too(rng):
    model = Blend(tenant="forum")
    for record in labelled(
        rng, "table", rng.permutation(["lenient"] * 80 + strict(rng, 400)).tolist()
    ):
        model.learn_one(record, record.pop("label"))
    said = [model.predict_one({"x": 4.5, "forum": forum}) for forum in ("lenient", "new")]
    assert said == ["ham", "spam"]


def test_memory_is_bounded_and_the_tenants_that_label_stay(rng, monkeypatch):
    monkeypatch.setattr(standing, "MOST_TENANTS", 4096)
    monkeypatch.setattr(correction, "MOST_CELLS", correction.FIRST_CELLS)
    forums = ["lenient" if number % 20 == 0 else f"f{number}" for number in range(9000)]
    posts = [
        post(rng, "table", number % 2) | {"label": ["ham", "spam"][number % 2]}
        for number in range(100)
    ]
    records = [posts[rng.integers(100)] | {"forum": forum} for forum in forums]
    engine = shared_by(
        [r | {"label": "ham"} if r["forum"] == "lenient" else r for r in records], "nb"
    )
    saved = engine.learner.model.state().parts["tenants"].arrays
    assert 1000 < len(saved["tenants"]) < 4096
    assert len(saved["cells"]) == correction.FIRST_CELLS
    assert np.unique(saved["tenants"]["key"]).size == len(saved["tenants"])
    assert marked(engine, "table", "lenient") <= 0.1 < 0.9 <= marked(engine, "table", "f1")
