"""What an event gains from its keys' past, whatever the model."""

import math

import numpy as np
import pytest

from streamclf.errors import UserError
from streamclf.features.derived.catalogue import HORIZON_SECONDS, LONG_AGO
from tests.engine.retraction.support import erase, undo
from tests.engine.streams import reopened
from tests.features.derived.support import KEYED, START, payments, rows, stored, warmed_up
from tests.join.test_replication import Cluster
from tests.support import batch_of, configured, engine_with, feed

SPANS = dict(
    zip(("3 minutes", "1 hour", "1 day", "1 week", "4 weeks"), HORIZON_SECONDS, strict=True)
)
REPORTED = KEYED | {"labels.default": "a", "labels.after": "7d"}


def payment(number, seconds, card="c", amount=50.0, **more):
    return {"id": number, "ts": START + seconds, "card": card, "amount": amount} | more


def reference(event, earlier, labels):
    """Work an event's counts out from the events and the labels that came before it."""
    own = [each for each in earlier if each["card"] == event["card"]]
    ages = [event["ts"] - each["ts"] for each in own]
    reported = [age for age, each in zip(ages, own, strict=True) if labels.get(each["id"]) == "b"]
    expected = {
        "card: earlier events": len(own),
        "card: time since last": min(ages, default=LONG_AGO),
    }
    for name, span in SPANS.items():
        count, reports = (sum(math.exp(-age / span) for age in part) for part in (ages, reported))
        expected[f"card: events within {name}"] = count
        expected[f"card: b reports within {name}"] = reports
        expected[f"card: b share within {name}"] = reports / (count + 1)
    return expected | {"card: time since b": min(reported, default=LONG_AGO)}


@pytest.mark.parametrize("seed", range(2))
def test_an_event_has_what_was_known_just_before_it_and_keeps_it(seed):
    rng, engine = np.random.default_rng(seed), warmed_up(REPORTED)
    events, labels, records, expected = payments(rng, 150), {}, [], []
    for number, event in enumerate(events):
        expected.append(reference(event, events[:number], labels))
        if rng.random() < 0.1:
            labels[number], event = "b", event | {"label": "b"}
        records += [event] * rng.integers(1, 3)
        if rng.random() < 0.3:
            earlier = int(rng.integers(number + 1))
            labels[earlier] = "b"
            records += [{"id": earlier, "label": "b"}] * rng.integers(1, 3)
    feed(engine, records)
    for number, wanted in enumerate(expected):
        found = stored(engine, number)
        assert {name: found[name] for name in wanted} == pytest.approx(wanted, rel=1e-9, abs=1e-9)


def test_a_late_label_teaches_what_was_predicted_on():
    engine, seen = warmed_up(), []
    deriver, run = engine.learner.deriver, engine.learner.model.run
    deriver._admit(dict.fromkeys(deriver.arrays.candidates["key"].tolist()[-1:], 1e9))

    def spy(steps, answers):
        seen.extend(steps.values[step.first : step.last].tolist() for step in steps.head)
        run(steps, answers)

    feed(engine, [payment(n, n) for n in range(100)])
    engine.learner.model.run = spy
    feed(
        engine, [payment(n, 9 * n, amount=n) for n in range(100, 110)] + [{"id": 100, "label": "b"}]
    )
    assert len(seen[0]) > 2
    assert seen[-1] == seen[0] != seen[1]


def test_numbers_are_compared_with_the_usual_ones_which_an_outlier_moves_little():
    engine = warmed_up()
    amounts = [48, 52] * 10 + [1e25, 260]
    feed(engine, [payment(n, n, amount=amount) for n, amount in enumerate(amounts)])
    assert stored(engine, 20)["card: usual amount"] == pytest.approx(50, abs=0.1)
    assert stored(engine, 21)["card: amount over usual"] == pytest.approx(5.2, rel=0.02)
    assert stored(engine, 21)["card: amount less usual"] > 50
    assert "card: amount over usual" not in stored(engine, 0)


def test_without_a_time_field_events_are_the_clock():
    engine = warmed_up({"fields.keys": ["card"], "fields.ignore": ["ts"]})
    events = [payment(n, 0, card="c" if n % 10 == 0 else "d") for n in range(11)]
    feed(engine, events, times_ms=np.arange(11) * 10**9)
    assert stored(engine, 10)["card: time since last"] == pytest.approx(10)
    assert stored(engine, 10)["card: events within 20 events"] == pytest.approx(math.exp(-0.5))


def test_one_wrong_time_wipes_no_history():
    engine = warmed_up()
    feed(engine, [payment(0, 0, label="b"), payment(1, 10**9), payment(2, 60), payment(3, 120)])
    assert stored(engine, 3)["card: b reports within 1 week"] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("card", [7, "Ann Marie van der Berg of Ghent"])
def test_a_named_key_may_be_a_number_or_many_words(card):
    engine = warmed_up()
    feed(engine, [payment(0, 0, card), payment(1, 1, 8), payment(2, 2, card)])
    assert stored(engine, 2)["card: earlier events"] == pytest.approx(1)


def test_a_correction_moves_the_report():
    engine = warmed_up()
    feed(engine, [payment(0, 0, label="b"), {"id": 0, "label": "a"}, payment(1, 0)])
    found = stored(engine, 1)
    assert found["card: a reports within 1 day"] == pytest.approx(1)
    assert found["card: b reports within 1 day"] == 0


def test_predicting_changes_nothing():
    engine = warmed_up()
    before = engine.snapshot().encode()
    engine.predict(batch_of([payment(1, 5, "c1x"), payment(2, 10**7, "new")]))
    assert engine.snapshot().encode() == before


def test_the_table_is_bounded_and_saved_and_a_flood_spares_the_keys_that_recur():
    engine = warmed_up(KEYED | {"fields.keys_mb": 1})
    flood = [payment(n, n, "c" if n % 2000 in (0, 1) else f"once{n}") for n in range(6001)]
    feed(engine, flood[:4000])
    engine = reopened(engine)
    feed(engine, flood[4000:])
    assert 1 << 19 < rows(engine).nbytes < 1 << 20
    feed(engine, [payment(7000, 7000), payment(7001, 7001, "once2")])
    assert stored(engine, 7000)["card: earlier events"] == pytest.approx(7)
    assert stored(engine, 7001)["card: earlier events"] == 0


def test_every_shard_has_the_whole_history():
    rng, cluster, alone = np.random.default_rng(0), Cluster(3, KEYED), engine_with(KEYED)
    for event in payments(rng, 120):
        for record in event, {"id": max(event["id"] - 5, 0), "label": "ab"[event["id"] % 2]}:
            feed(alone, [record])
            cluster.send(rng.integers(3), [record])
            cluster.deliver_all()
    for engine in cluster.engines:
        for name in "key", "total", "events", "labelled":
            np.testing.assert_allclose(rows(engine)[name], rows(alone)[name], atol=1e-12)


@pytest.mark.parametrize("settings", [KEYED, REPORTED], ids=["labelled", "reported"])
def test_undo_takes_a_report_back(settings):
    engine = warmed_up(settings | {"fields.labeller": "by"})
    reports = [{"id": n, "label": "b", "by": by} for n, by in enumerate(["ann", "vandal"])]
    feed(engine, [payment(0, 0), payment(1, 0), *reports])
    undo(engine, by="vandal")
    feed(engine, [payment(2, 0)])
    assert stored(engine, 2)["card: b reports within 1 day"] == pytest.approx(1)


def test_erasure_drops_a_key_and_its_events_from_the_other_keys():
    engine = warmed_up(KEYED | {"fields.keys": ["card", "shop"]})
    feed(engine, [payment(0, 0, "ann", 900, shop="s", label="b"), payment(1, 0, "bob", shop="s")])
    count = len(rows(engine))
    erase(engine, {"card": "ann"})
    assert len(rows(engine)) == count - 1
    feed(engine, [payment(2, 0, "ann", shop="s")])
    found = stored(engine, 2)
    assert found["card: earlier events"] == found["shop: b reports within 1 day"] == 0
    assert found["shop: events within 1 day"] == pytest.approx(1)
    assert "shop: usual amount" not in found


@pytest.mark.parametrize("role", ["ignore", "text", "time"])
def test_a_key_cannot_have_a_role_that_hides_its_values(role):
    with pytest.raises(UserError, match="card"):
        configured({"fields.keys": "card", f"fields.{role}": "card"})
