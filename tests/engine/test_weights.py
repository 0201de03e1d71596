"""An example's weight, from the record to the models and the scores."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics as sk

import streamclf
from tests.engine.streams import reopened
from tests.support import batch_of, engine_with, feed, predictions

MODELS = pytest.mark.parametrize("model", ["nb", "knn", "auto"])


def examples(rng, count=400, fields=("x", "shop", "text")):
    """Give labelled events of two classes that overlap."""
    records = []
    for number, label in enumerate(rng.integers(2, size=count).tolist()):
        words = " ".join(f"word{word}" for word in rng.integers(2 * label, 2 * label + 30, 6))
        event = {"x": rng.normal(label), "shop": f"s{label + rng.integers(5)}", "text": words}
        records.append({"id": number, "label": "ab"[label]} | {key: event[key] for key in fields})
    return records


def taught(model, records, **settings):
    engine = engine_with({"fields.weight": "w"} | settings, model=model)
    feed(engine, records)
    return engine


def answers(engine, fields=("x", "shop", "text")):
    """Give the probability of "b" for some other events."""
    asked = batch_of(examples(np.random.default_rng(7), 100, fields))
    return np.array([record["proba"]["b"] for record in predictions(engine.predict(asked))])


def weighted(records, weights):
    return [record | {"w": float(w)} for record, w in zip(records, weights, strict=True)]


@pytest.mark.parametrize("style", ["multinomial", "bernoulli", "complement"])
def test_naive_bayes_takes_a_whole_weight_as_so_many_copies(rng, style):
    records, weights = examples(rng), rng.integers(4, size=400)
    copies = [r | {"id": None} for r, w in zip(records, weights, strict=True) for _ in range(w)]
    heavy, repeated = (
        taught("nb", r, **{"nb.text": style}) for r in (weighted(records, weights), copies)
    )
    assert_allclose(answers(heavy), answers(repeated), atol=1e-9)


@pytest.mark.parametrize("unit", [1e-6, 30])
@MODELS
def test_the_unit_of_weight_hardly_matters(model, unit, rng):
    records, weights = examples(rng, fields=["x"]), rng.uniform(1, 3, 400)
    plain, scaled = (taught(model, weighted(records, weights * u)) for u in (1, unit))
    assert np.abs(answers(plain, ["x"]) - answers(scaled, ["x"])).mean() < 0.005


@pytest.mark.parametrize("fields", [["x"], ["shop"], ["text"]], ids=str)
@MODELS
def test_a_heavier_class_is_likelier(model, fields, rng):
    records = examples(rng, fields=fields)
    heavy = weighted(records, [8 if record["label"] == "b" else 1 for record in records])
    shift = answers(taught(model, heavy), fields) - answers(taught(model, records), fields)
    assert shift.mean() > 0.1


@MODELS
def test_a_weight_of_zero_teaches_nothing(model, rng):
    records = examples(rng, fields=["x", "shop"])
    void = [{"id": f"v{n}", "x": 50.0, "w": 0} for n in range(3)]
    labels = [{"id": "v1", "label": "a"}, {"id": 5, "label": "other", "w": 0}]
    engine = taught(model, [*records, void[0] | {"label": "a"}, *void[1:], *labels])
    assert engine.classes == taught(model, records).classes
    assert engine.metrics()["scored"] == engine.metrics()["learned"] == 400
    assert_allclose(answers(engine, ["x"]), answers(taught(model, records), ["x"]))
    assert "w" not in engine.fields


def test_a_weight_of_zero_gets_no_default_label():
    records = [{"id": n, "x": n, "w": n % 2} for n in range(21)]
    engine = taught("nb", records, **{"labels.default": "a", "labels.after": 1})
    assert engine.metrics()["learned"] == 9


@pytest.mark.parametrize("weight", [-1, "heavy", "NaN", "inf", True])
def test_a_bad_weight_refuses_its_record(weight):
    (outcome,) = taught("nb", []).process(batch_of([{"x": 1, "label": "a", "w": weight}]))
    assert "'w' is fields.weight" in outcome.rejected[0][1]


@pytest.mark.parametrize("place", [0, 500])
@MODELS
def test_one_enormous_weight_does_no_lasting_harm(model, place, rng):
    records = examples(rng, 2500)
    slip = {"x": 1.5, "shop": "s5", "text": "word30 word31 a b c d", "label": "a", "w": 1e300}
    spoiled, clean = (
        taught(model, [*records[:place], slip, *records[place:]]),
        taught(model, records),
    )
    assert np.abs(answers(spoiled) - answers(clean)).mean() < 0.1
    lately = [engine.metrics()["recent"]["accuracy"] for engine in (spoiled, clean)]
    assert lately[0] == pytest.approx(lately[1], abs=0.05)


@pytest.mark.parametrize("model", ["nb", "knn"])
def test_weights_pass_through_waiting_corrections_saves_and_shards(model, rng):
    records = weighted(examples(rng), rng.uniform(0.1, 4, 400))
    events = [{key: value for key, value in r.items() if key != "label"} for r in records]
    wrong = [{"id": r["id"], "label": "a", "w": 2.5} for r in records if r["label"] == "b"][::3]
    right = [
        {key: r[key] for key in ("id", "label", "w")[: 3 - (r["label"] == "a")]} for r in records
    ]
    engine, other = taught(model, events), taught(model, [])
    for feedback in wrong, right:
        engine = reopened(engine)
        engine.join.policy.shards = 2
        for outcome in engine.process(batch_of(feedback)):
            other.replicate(outcome.replication)
    for learner in engine, other:
        assert_allclose(answers(learner), answers(taught(model, records)), atol=1e-6)
    supports = [e.metrics()["classes"]["b"]["support"] for e in (engine, taught(model, records))]
    assert supports[0] == pytest.approx(supports[1])


def test_the_scores_are_weighted(rng):
    records, weights = examples(rng), rng.uniform(0.1, 4, 400)
    engine = taught("nb", [], **{"verdicts.positive": "b"})
    said = feed(engine, weighted(records, weights))
    truth, chosen = [r["label"] for r in records], [str(r["prediction"]) for r in said]
    first = chosen.count("None")
    ranked = np.equal(truth, "b")[first:], [r["proba"]["b"] for r in said[first:]]
    for scores in engine.metrics(), engine.metrics()["recent"]:
        assert scores["accuracy"] == pytest.approx(
            sk.accuracy_score(truth, chosen, sample_weight=weights)
        )
        for name, score in ("log_loss", sk.log_loss), ("roc_auc", sk.roc_auc_score):
            assert scores[name] == pytest.approx(
                score(*ranked, sample_weight=weights[first:]), abs=1e-3
            )


def test_python_takes_weights_one_by_one_and_many_at_once(rng):
    table = pd.DataFrame(examples(rng)).drop(columns="id")
    labels, weights = table.pop("label"), pd.Series(rng.uniform(0, 4, 400).round())
    one, many = streamclf.NaiveBayes(), streamclf.NaiveBayes()
    for row, label, weight in zip(table.to_dict("records"), labels, weights, strict=True):
        one.learn_one(row, label, w=weight)
    many.learn_many(table, labels, w=weights)
    expected = answers(
        taught("nb", weighted(table.assign(label=labels).to_dict("records"), weights))
    )
    for classifier in one, many:
        asked = examples(np.random.default_rng(7), 100)
        assert_allclose([classifier.predict_proba_one(x)["b"] for x in asked], expected)
    for bad in -1, float("nan"), "heavy":
        with pytest.raises(ValueError, match="weight"):
            one.learn_one({"x": 1}, "a", w=bad)
        with pytest.raises(ValueError, match="weight"):
            many.learn_many(table[:2], labels[:2], w=[1, bad])
