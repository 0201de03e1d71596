"""The ensemble with text, late labels and names, through the engine."""

import pytest

from streamclf.config import Config
from streamclf.engine import Engine
from streamclf.models.text import TextModel, ngrams
from tests.support import batch_of, engine_with, feed, predictions


def messages(rng, count):
    def one(spam):
        words = rng.integers(40, size=8) + 12 * spam
        return {"text": " ".join(f"word{chr(97 + n % 26) * (1 + n // 26)}" for n in words)}

    return [one(spam) | {"label": ("ham", "spam")[spam]} for spam in rng.integers(2, size=count)]


def parcels(rng, count):
    return [
        {"id": f"p{n}", "row": n, "kilos": rng.normal(3 * big, 1), "luck": rng.normal()}
        | {"box": f"k{rng.integers(2) + big}", "label": ("small", "big")[big]}
        for n, big in enumerate(rng.integers(2, size=count).tolist())
    ]


def accuracy(records):
    engine = engine_with(model="auto")
    feed(engine, records)
    return engine.metrics()["accuracy"]


def test_text_alone_is_answered_by_the_text_model(rng):
    """That is once character n-grams have no more to add."""
    records, few = messages(rng, ngrams.FEW + 100), ngrams.FEW
    alone = Engine(Config(), model=TextModel(Config()))
    assert feed(engine_with(model="auto"), records)[few:] == feed(alone, records)[few:]


def test_text_and_fields_do_not_hurt_each_other(rng):
    texts, fields = messages(rng, 2000), parcels(rng, 2000)
    both = list(zip(texts, fields, strict=True))
    assert accuracy([field | text for text, field in both]) > accuracy(texts) - 0.015
    assert accuracy([text | field for text, field in both]) > accuracy(fields) - 0.015


def test_text_may_start_in_the_middle_of_a_batch(rng):
    records = parcels(rng, 120)
    for record, message in zip(records[50::2], messages(rng, 35), strict=True):
        record["text"] = message["text"]
    engine = engine_with(model="auto")
    singly = [answer for record in records for answer in feed(engine, [record])]
    assert feed(engine_with(model="auto"), records) == singly


def test_late_labels_teach_nearly_as_much(rng):
    records, delayed = parcels(rng, 3000), []
    for n, record in enumerate(records):
        delayed.append(record | {"label": None})
        if n >= 100:
            delayed.append({key: records[n - 100][key] for key in ("id", "label")})
    assert accuracy(delayed) > accuracy(records) - 0.045  # The first hundred get no answer.


@pytest.fixture
def trained(rng):
    engine, records = engine_with(model="auto"), parcels(rng, 1500)
    feed(engine, records)
    return engine, records


def test_an_explanation_names_neighbours_and_features(trained):
    engine, records = trained
    event = records[77] | {"label": None}
    (answer,) = predictions(engine.predict(batch_of([event]), explain=True))
    neighbours = answer["explain"]["neighbors"]
    assert neighbours[0] == {"id": "p77", "distance": 0.0, "label": records[77]["label"]}
    assert len(neighbours) == 5
    assert neighbours == sorted(neighbours, key=lambda neighbour: neighbour["distance"])
    assert {feature["field"] for feature in answer["explain"]["features"]} == {
        "kilos",
        "luck",
        "box",
    }


def test_the_description_has_moments_and_weights(trained):
    engine, records = trained
    described = engine.learner.model.describe(engine.learner.names())
    fields = described["fields"]
    big = [record["kilos"] for record in records if record["label"] == "big"]
    assert fields["kilos"]["classes"]["big"]["mean"] == pytest.approx(sum(big) / len(big))
    assert fields["box"]["kind"] == "categorical"
    assert fields["kilos"]["weight"] > 3 * fields["luck"]["weight"] > fields["row"]["weight"] == 0
    assert "ignored" in fields["row"]
    assert described["members"] == engine.metrics()["members"]
    assert described["members"]["bayes_lasting"]["accuracy"] > 0.9
