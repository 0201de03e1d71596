import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from river import feature_extraction, naive_bayes

import streamclf
from streamclf.cli.main import main
from streamclf.estimators.sparse_dicts import looks_sparse

CLASSIFIERS = [streamclf.NaiveBayes, streamclf.WindowKNN, streamclf.Blend]


def messages(rng, count):
    """Give texts of common words, and of a few that their class favours."""
    for label in rng.integers(2, size=count).tolist():
        words = [*rng.zipf(1.3, 8) % 500, *(600 + 15 * label + rng.integers(20, size=4))]
        yield " ".join(f"w{word}" for word in words) + " label", label


def accuracy(model, examples):
    right = 0
    for x, y in examples:
        right += model.predict_one(x) == y
        model.learn_one(x, y)
    return right / len(examples)


@pytest.mark.parametrize("classifier", CLASSIFIERS)
@pytest.mark.parametrize("extractor", [feature_extraction.BagOfWords, feature_extraction.TFIDF])
def test_rivers_text_pipelines_work(rng, classifier, extractor):
    examples = list(messages(rng, 300))
    theirs = accuracy(extractor() | naive_bayes.MultinomialNB(), examples)
    assert accuracy(extractor() | classifier(), examples) > max(0.85, theirs - 0.06)


def test_a_large_vocabulary_fills_in_only_the_parameters_that_are_unset(rng):
    words = feature_extraction.BagOfWords()
    examples = [(words.transform_one(text), label) for text, label in messages(rng, 256)]

    def belief(model):
        accuracy(model, examples)
        return pickle.loads(pickle.dumps(model)).predict_proba_one(examples[0][0])

    unset, light, usual = (belief(streamclf.NaiveBayes(alpha)) for alpha in (None, 0.1, 1.0))
    assert unset == light != usual


def test_counts_give_the_textbook_answer():
    model = feature_extraction.BagOfWords() | streamclf.NaiveBayes()
    for text in ("Chinese Beijing Chinese", "Chinese Chinese Shanghai", "Chinese Macao"):
        model.learn_one(text, "yes")
    model.learn_one("Tokyo Japan Chinese", "no")
    proba = model.predict_proba_one("Chinese Chinese Chinese Tokyo Japan")
    assert proba["yes"] == pytest.approx(0.68976, abs=1e-5)


@pytest.mark.parametrize("names", [5, 300])
@pytest.mark.parametrize("kept", [0.05, 0.3, 0.9])
def test_tables_with_missing_values_are_not_sparse(rng, names, kept):
    for draw in (rng.normal, rng.random, lambda: rng.integers(1, 6), lambda: rng.integers(2)):
        rows = [
            {f"x{n}": draw() for n in np.flatnonzero(rng.random(names) < kept)} for _ in range(256)
        ]
        assert not looks_sparse(rows)


def test_a_measurement_beside_counts_stays_a_number(rng):
    model = streamclf.NaiveBayes()
    for n in range(100):
        model.learn_one({f"w{rng.integers(200)}": 1, "size": rng.normal(50 + 9 * (n % 2))}, n % 2)
    assert [model.predict_one({"size": size, "w1": 1}) for size in (50, 59)] == [0, 1]


def test_every_way_in_and_out_gives_one_model(rng, tmp_path):
    texts, labels = zip(*messages(rng, 60), strict=True)
    words = feature_extraction.BagOfWords()
    xs, frame = list(map(words.transform_one, texts)), words.transform_many(pd.Series(texts))
    one, many, matrix = (streamclf.NaiveBayes() for _ in range(3))
    for x, y in zip(xs, labels, strict=True):
        one.learn_one(x, y)
        one = pickle.loads(pickle.dumps(one)) if x is xs[0] else one
    one.save(tmp_path / "m")
    many.learn_many(frame, labels)
    counts = scipy.sparse.csr_array(frame.drop(columns="label").sparse.to_coo())
    matrix.learn_many(counts, labels)
    expected = [one.predict_proba_one(x)[1] for x in xs]
    assert [streamclf.load(tmp_path / "m").predict_proba_one(xs[0])[1]] == expected[:1]
    assert list(many.predict_proba_many(frame)[1]) == pytest.approx(expected)
    assert list(matrix.predict_proba_many(counts)[1]) == pytest.approx(expected)


def test_a_model_of_a_sparse_file_keeps_its_named_columns(rng, tmp_path):
    names = ["size", *(f"w{n}" for n in range(200))]
    lines = ["@relation r", *(f"@attribute {name} numeric" for name in names)]
    lines += ["@attribute class {a,b}", "@data"]
    for n in range(100):
        pairs = f"0 {rng.normal(50 + 9 * (n % 2)):.1f}, {1 + rng.integers(200)} 1"
        lines.append(f"{{{pairs}, 201 {'ab'[n % 2]}}}")
    (tmp_path / "t.arff").write_text("\n".join(lines))
    assert main(["train", str(tmp_path / "t.arff"), "--model=nb", f"--save={tmp_path / 'm'}"]) == 0
    model = streamclf.load(tmp_path / "m")
    assert [model.predict_one({"size": size, "w1": 1}) for size in (50, 59)] == ["a", "b"]
    laid_out = model.predict_proba_one({"size": 54, "_sparse": "w1:1"})
    assert laid_out == model.predict_proba_one({"size": 54, "w1": 1})
