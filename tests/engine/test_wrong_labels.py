"""A few wrong labels do little harm, and corrected ones none. Real change is still followed."""

import numpy as np
import pytest

from scripts.benchmarks import wrong_labels
from scripts.benchmarks.wrong_labels import ASKED, Trial, corpus_of, measure
from tests.models.text.support import corpus
from tests.support import engine_with, feed

TRUE, WRONG, CORRECTED = range(3)
FLAGGED, HELD_UP, CHANGED = range(3)
MANY = [Trial(60, False, 0), Trial(200, True, 0), Trial(60, True, 500)]


def texts(rng, count):
    written, labels = corpus(rng, 2 * count)
    kept = np.flatnonzero((labels == 0) | (rng.random(len(labels)) < 0.3))[:count]
    return [{"text": written[at], "label": ["ham", "spam"][labels[at]]} for at in kept]


def table(rng, count):
    labels = (rng.random(count) < 0.3).astype(int).tolist()
    return [
        {"x": rng.normal(3 * y), "z": rng.normal(-2 * y), "shop": f"s{y + rng.integers(4)}"}
        | {"label": ["ham", "spam"][y]}
        for y in labels
    ]


@pytest.fixture(autouse=True)
def _shorter(monkeypatch):
    monkeypatch.setattr(wrong_labels, "SPREAD", 600)


def test_three_wrong_labels_change_few_verdicts(rng):
    (counts,) = measure(corpus_of(texts(rng, 3200)), [Trial(3, False, 0)], range(2))
    assert (counts[:, WRONG, CHANGED] < 0.05 * counts[:, TRUE, FLAGGED]).all()
    assert (counts[:, CORRECTED, CHANGED] <= 1).all()


@pytest.mark.parametrize(
    ("rows", "trials", "seed"),
    [(texts, MANY[1:], 1), (table, MANY[1:2], 0)],
    ids=["late-text", "table"],
)
def test_corrections_bring_the_verdicts_back(rows, trials, seed, rng):
    counts = measure(corpus_of(rows(rng, 4500)), trials, range(seed, seed + 1))
    assert counts[..., WRONG, CHANGED].max() > 0.2 * ASKED
    assert not counts[..., CORRECTED, CHANGED].any()


@pytest.mark.parametrize("model", ["nb", "knn"])
def test_the_textbook_models_keep_no_trace(model, rng):
    rows = [
        one | {"text": other["text"]}
        for one, other in zip(table(rng, 4000), texts(rng, 4000), strict=True)
    ]
    counts = measure(corpus_of(rows, model=model), MANY[2:], range(1, 2))
    assert not counts[..., CORRECTED, CHANGED].any()


def test_a_real_change_of_meaning_is_followed(rng):
    engine, before, after = engine_with(model="auto"), texts(rng, 2000), texts(rng, 1000)
    after = [row | {"label": "ham" if row["label"] == "spam" else "spam"} for row in after]
    said = feed(engine, before + after)[-300:]
    assert (
        np.mean([a["prediction"] == b["label"] for a, b in zip(said, after[-300:], strict=True)])
        > 0.9
    )
