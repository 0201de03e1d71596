"""Explanations are of the prediction that was made, and in the event's own terms."""

import math

import numpy as np
import pytest

from streamclf.engine import explanations
from streamclf.models.ensemble import attribution
from streamclf.models.ensemble.members.trees.member import TreesMember
from tests.features.derived.support import KEYED, payments
from tests.support import batch_of, engine_with, feed, predictions

MODELS = "nb", "knn", "auto"


def ask(engine, events, live=False):
    return predictions(engine.predict(batch_of(events), explain=True, live=live))


def lead(answer, reasons):
    return math.log(answer["proba"][reasons["for"]] / answer["proba"][reasons["against"]])


def readings(rng, count):
    """The class is in the signs of `x` and `y` together, which naive Bayes cannot see."""
    return [
        {"id": n, "x": x, "y": y, "noise": noise, "site": f"s{n % 3}", "label": "ab"[x * y > 0]}
        for n, (x, y, noise) in enumerate(rng.normal(size=(count, 3)).tolist())
    ]


def taught(model, records):
    feed(engine := engine_with(model=model), records)
    return engine


@pytest.mark.parametrize("model", MODELS)
def test_a_stream_is_explained_for_the_class_that_was_predicted(model, rng):
    answers = feed(engine_with(model=model, explain=True), readings(rng, 80))
    assert answers[0]["prediction"] is None
    assert [a["explain"].get("for") for a in answers] == [a["prediction"] for a in answers]


@pytest.mark.parametrize("model", MODELS)
def test_a_run_is_explained_as_its_events_are_alone(model, rng, monkeypatch):
    records = [
        {key: value for key, value in event.items() if key in ("id", "label") or rng.random() < 0.8}
        | ({"text": f"well it looks {event['label']}ish {event['site']}"} if n % 3 else {"x": 1})
        for n, event in enumerate(readings(rng, 500))
    ]
    engine, asked = taught(model, records[:420]), records[420:]
    monkeypatch.setattr(explanations, "_MOST_WORK", 5000)
    assert ask(engine, asked, live=True) == [ask(engine, [one], live=True)[0] for one in asked]


def test_the_fields_that_decide_weigh_most(rng):
    engine = taught("auto", readings(rng, 1200))
    asked = [{"x": x, "y": y, "noise": 0.5, "site": "s1"} for x in (-1, 1) for y in (-1.2, 1.2)]
    for answer in ask(engine, asked):
        first, second, *_ = answer["explain"]["features"]
        assert {first["field"], second["field"]} == {"x", "y"}
        assert second["weight"] > 0


def test_a_weight_is_the_fall_in_log_odds_without_its_part(rng, monkeypatch):
    monkeypatch.setattr(TreesMember, "needs_stand_ins", False)
    records = [e | {"text": f"it all looks {e['site']} {e['label']}"} for e in readings(rng, 400)]
    engine, event = taught("auto", records[1:]), records[0]
    (answer,) = ask(engine, [event], live=True)
    reasons = answer["explain"]
    weights = {feature["field"]: feature["weight"] for feature in reasons["features"]}
    for field in "x", "y", "site", "text":
        (without,) = ask(engine, [event | {field: None}], live=True)
        fall = lead(answer, reasons) - lead(without, reasons)
        assert (weights | reasons)[field] == pytest.approx(fall)
    fall = lead(answer, reasons) - lead(ask(engine, [event])[0], reasons)
    assert reasons["recent_labels"] == pytest.approx(fall)


def test_an_answer_that_follows_the_labels_says_so(rng):
    records = [e | {"label": "aab"[e["id"] // 40 % 3]} for e in readings(rng, 1075)]
    reasons = ask(taught("auto", records), records[:1], live=True)[0]["explain"]
    assert reasons["for"] == "b"
    assert reasons["prior"] == pytest.approx(math.log(355 / 720))
    assert reasons["recent_labels"] > max(abs(feature["weight"]) for feature in reasons["features"])


def test_a_derived_feature_is_put_in_words(rng):
    records = payments(rng, 2500)
    for event in records:
        stolen = rng.random() < 0.1
        event |= {"amount": event["amount"] * (1 + stolen), "label": "fraud" if stolen else "fine"}
    feed(engine := engine_with(KEYED, model="auto"), records)
    (answer,) = ask(engine, [{"ts": records[-1]["ts"] + 60, "card": "c2", "amount": 80}])
    features = {feature["field"]: feature for feature in answer["explain"]["features"]}
    assert answer["prediction"] == "fraud"
    assert features.keys() <= {"ts", "card", "amount"}
    assert (features["amount"]["value"], features["card"]["value"]) == (80, "c2")
    assert features["amount"]["reason"].startswith("amount is ")
    assert "this card's" in features["amount"]["reason"]


def test_a_wide_event_has_its_most_relevant_fields_tried(rng, monkeypatch):
    monkeypatch.setattr(attribution, "_MOST_VALUES", 2)
    (answer,) = ask(taught("auto", records := readings(rng, 600)), records[:1])
    assert {feature["field"] for feature in answer["explain"]["features"]} == {"x", "y"}


def test_values_are_as_given_and_weights_can_be_read(rng):
    records = [
        {"amount": rng.normal(5 + n % 2, 1 + n % 2), "town": "PR"[n % 2] + "aris", "label": n % 2}
        for n in range(40)
    ]
    (answer,) = ask(taught("nb", records), [{"amount": 123456789, "town": "Raris"}])
    amount, town = answer["explain"]["features"]
    assert (amount, town["value"]) == (
        {"field": "amount", "value": 123456789, "weight": 230},
        "Raris",
    )


def test_the_neighbours_are_the_nearest_and_of_equals_the_newest(rng):
    levels = (rng.integers(30, size=700) + 0.5).tolist()
    engine = taught("auto", [{"id": n, "x": x, "label": x > 9} for n, x in enumerate(levels)])
    for x, answer in enumerate(ask(engine, [{"x": x + 0.5} for x in range(30)])):
        expected = [str(n) for n in reversed(range(700)) if levels[n] == x + 0.5][:5]
        assert [neighbour["id"] for neighbour in answer["explain"]["neighbors"]] == expected


def test_a_text_is_its_own_nearest_neighbour_and_then_come_its_like(rng):
    words = np.array([f"word{a}{b}" for a in "abcdefghij" for b in "abcdefghij"])
    texts = [" ".join(rng.choice(words, 8, replace=False)) for _ in range(300)]
    texts[250] = texts[7].rpartition(" ")[0] + " other"
    records = [{"id": n, "text": text, "label": n % 2} for n, text in enumerate(texts)]
    answers = ask(taught("auto", records), records)
    nearest = [[(n["id"], n["distance"]) for n in a["explain"]["neighbors"]] for a in answers]
    assert [found[0] for found in nearest] == [(str(n), 0) for n in range(300)]
    assert (nearest[7][1][0], nearest[250][1][0]) == ("250", "7")
