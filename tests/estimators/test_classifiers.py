"""The River classifiers."""

import doctest
import pickle

import numpy as np
import pandas as pd
import pytest
from river import checks, datasets, evaluate, metrics, preprocessing

import streamclf
from streamclf.estimators import models
from tests.support import engine_with, feed

KINDS = {"nb": streamclf.NaiveBayes, "knn": streamclf.WindowKNN, "auto": streamclf.Blend}


@pytest.fixture(params=KINDS)
def name(request):
    return request.param


@pytest.fixture
def model(name):
    return KINDS[name]()


@pytest.fixture
def table(rng):
    y = pd.Series(rng.integers(3, size=200), range(500, 700))
    frame = pd.DataFrame({"size": rng.normal(y), "count": y + rng.integers(3, size=200)}, y.index)
    frame.loc[::7, "size"] = np.nan
    return frame, y


def test_rivers_checks_pass_with_no_skips(model):
    assert not model._unit_test_skips()
    checks.check_estimator(model)


def test_the_examples_in_the_docstrings():
    assert doctest.testmod(models) == (0, 11)


def test_a_pipeline_is_scored_by_river(model):
    pipeline = preprocessing.StandardScaler() | model
    score = evaluate.progressive_val_score(datasets.Phishing(), pipeline, metrics.Accuracy())
    assert score.get() > 0.85


def test_event_by_event_gives_what_the_engine_gives(name, model):
    events = [
        (x | {"note": f"looks like {x['https']} to me"}, str(y))
        for x, y in datasets.Phishing().take(150)
    ]
    answers = feed(engine_with(model=name), [x | {"label": y} for x, y in events])
    for (x, y), answer in zip(events, answers, strict=True):
        if answer["prediction"]:
            assert model.predict_proba_one(x) == answer["proba"]
        else:
            model.predict_one(x)
        model.learn_one(x, y)


@pytest.mark.parametrize("delay", [1, 40, 300])
def test_late_labels_give_what_the_engine_gives_across_a_save(delay, rng, tmp_path):
    classes = np.minimum(rng.integers(3, size=900), np.arange(900) // 200 + 1)  # One comes late.
    events = [({"a": rng.normal(y), "b": rng.normal(-y)}, str(y)) for y in classes]
    events[350:353] = [events[350]] * 3 if delay > 3 else events[350:353]
    records = []
    for at, (x, _) in enumerate(events):
        records.append(x | {"id": at + 1})  # The ids that Python generates.
        records += [{"id": at + 1 - delay, "label": events[at - delay][1]}] * (at >= delay)
    model = streamclf.Blend()
    for at, answer in enumerate(feed(engine_with(model="auto"), records)):
        proba = model.predict_proba_one(events[at][0])
        assert proba == answer["proba"] or not answer["prediction"]
        if at >= delay:
            model.learn_one(*events[at - delay])
        if at == 500:
            model.save(tmp_path / "model")
            model = pickle.loads(pickle.dumps(streamclf.load(tmp_path / "model")))
    assert at == len(events) - 1


@pytest.mark.parametrize("colour", [False, True])
def test_a_frame_is_learned_as_its_rows_are(model, table, colour):
    frame, y = table
    if colour:
        frame["colour"] = pd.Categorical(y.map({0: "red", 1: "blue", 2: None}))
    twin = model.clone()
    model.learn_many(frame, y)
    for x, label in zip(frame.to_dict("records"), y, strict=True):
        twin.learn_one(x, label)
    many = model.predict_proba_many(frame)
    assert many.to_dict("records") == list(map(twin.predict_proba_one, frame.to_dict("records")))
    assert many.index.equals(frame.index)
    assert (model.predict_many(frame) == y).mean() > 0.6


def test_labels_are_the_callers_own_objects(model, tmp_path):
    assert (model.predict_one({"x": 1}), model.predict_proba_one({"x": 1})) == (None, {})
    model.learn_one({"x": 1}, True)
    assert model.predict_proba_one({}) == {True: 1.0}
    for _ in range(9):
        model.learn_one({"x": 1}, True)
        model.learn_one({"x": 9}, 7)
    model.learn_one({"x": 9}, None)
    model.save(tmp_path / "m")
    for each in (model, streamclf.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert each.predict_one({"x": 1}) is True
        assert each.predict_proba_one({"x": 8}) == model.predict_proba_one({"x": 8})
        assert type(each.clone()) is type(model)


def test_a_bad_event_raises_and_changes_nothing(model, table):
    model.learn_many(*table)
    before = model.predict_proba_one({"size": 1})
    with pytest.raises(ValueError, match="'size' is beyond"):
        model.learn_one({"size": 1e200}, "new")
    assert model.predict_proba_one({"size": 1}) == before


def test_an_explanation_names_the_nearest_row():
    model = streamclf.WindowKNN(k=1)
    model.learn_many(pd.DataFrame({"x": [0, 5]}), pd.Series(["a", "b"]))
    model.learn_one({"x": 9, "note": "word " * 9000}, "c")
    assert [model.explain_one({"x": x})["neighbors"][0]["id"] for x in (4, 9)] == ["2", "3"]


def test_a_bad_parameter_is_named():
    with pytest.raises(ValueError, match=r"knn\.metric"):
        streamclf.WindowKNN(metric="taxi")
