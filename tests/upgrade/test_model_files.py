"""A model file of any format opens with all that it had learned, and goes on learning."""

import pickle
import shutil

import pytest

import streamclf
from tests.upgrade.support import (
    FORMAT_2,
    FORMATS,
    ModelFile,
    assert_answers_agree,
    assert_holds,
    class_counts,
    command,
    counts,
    probabilities,
    read_json,
    scores,
)

MODELS = [path for folder in FORMATS for path in sorted(folder.glob("models/*.model"))]


@pytest.fixture(params=MODELS, ids=lambda path: f"{path.parents[1].name}-{path.stem}")
def model(request, tmp_path):
    return ModelFile(request.param, tmp_path)


@pytest.fixture
def expected(model):
    return read_json(model.path.with_suffix(".json"))


def test_it_holds_what_was_learned(model, expected):
    found, then = model.inspect(), expected["inspect"]
    assert class_counts(found) == class_counts(then)
    assert set(found["fields"]) == set(then["fields"])
    assert_holds(found, then)


def test_it_holds_its_scores(model, expected):
    _, metrics = model.replay(expected["opened"]["records"])
    assert_holds(metrics, expected["opened"]["metrics"])


def test_its_answers_agree(model, expected):
    found = probabilities(model.predict(expected["probes"]))
    assert_answers_agree(found, expected["answers"], expected["inspect"]["model"])


def test_python_opens_it_with_the_parameters_it_was_trained_with(model, expected):
    classifier, then = streamclf.load(model.path), expected["python"]
    assert type(classifier) is getattr(streamclf, then["class"])
    assert {key: getattr(classifier, key) for key in then["parameters"]} == then["parameters"]
    answers = [classifier.predict_proba_one(probe) for probe in expected["probes"]]
    assert sorted(map(repr, answers[0])) == then["labels"]
    spelled = [{str(label): p for label, p in proba.items()} for proba in answers]
    assert_answers_agree(spelled, then["answers"], expected["inspect"]["model"])


@pytest.mark.parametrize("saved_again", [False, True], ids=["as-it-is", "saved-again"])
def test_late_labels_score_the_predictions_that_were_made(model, expected, saved_again):
    then = expected["feedback"]
    if saved_again:
        model = model.after(expected["opened"]["records"])
        then = then | expected["feedback_once_saved_again"]
    resent, metrics = model.replay(then["records"])
    assert_holds(resent, then["resent"])
    assert counts(metrics) == then["counts"]
    # The first release's scores did not follow corrections, which are the last records.
    if corrections := then["counts"]["corrections"] - expected["opened"]["metrics"]["corrections"]:
        _, metrics = model.replay(then["records"][:-corrections] or expected["opened"]["records"])
        for name, row in metrics["classes"].items():
            row["learned"] = then["counts"]["classes"][name]
    assert_holds(scores(metrics), then["scores"])


def test_it_goes_on_learning(model, expected):
    then, uncensored = expected["more"], "--set=verdicts.positive=none"
    assert counts(model.replay(then["records"], uncensored)[1]) == then["counts"]
    taught = model.after(then["records"], uncensored)
    assert class_counts(taught.inspect()) == then["counts"]["classes"]
    assert taught.predict([then["novel"]])[0]["prediction"] == "novel"


@pytest.mark.parametrize("name", ["auto-payments", "auto-tenants", "auto-vectors", "knn-weights"])
def test_its_example_log_still_serves_an_undo(name, tmp_path):
    path = shutil.copy(FORMAT_2 / "models" / f"{name}.model", tmp_path)
    command("undo", path, "--by", "eve")
    expected = read_json(FORMAT_2 / "models" / f"{name}.json")["without_eve"]
    assert class_counts(ModelFile(path, tmp_path).inspect()) == expected


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_a_pickled_classifier(folder):
    expected = read_json(folder / "models" / "python-auto.json")
    classifier = pickle.loads((folder / "models" / "python-auto.pickle").read_bytes())
    answers = [classifier.predict_proba_one(probe) for probe in expected["probes"]]
    spelled = [{str(label): p for label, p in proba.items()} for proba in answers]
    assert_answers_agree(spelled, expected["python"]["answers"], "auto")
