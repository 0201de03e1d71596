"""Scores follow corrections, and outlive a mistyped label."""

import pytest
from sklearn.metrics import average_precision_score, recall_score, roc_auc_score

from tests.support import batch_of, engine_with, feed


def payments(rng, count):
    frauds = rng.random(count) < 0.2
    return [
        {"id": n, "x": rng.normal(3 * fraud), "label": "fraud" if fraud else "ok"}
        for n, fraud in enumerate(frauds.tolist())
    ]


def assert_scores_match(metrics, rows, answers):
    pairs = [(row["label"] == "fraud", answers[row["id"]]) for row in rows]
    recall = recall_score(*zip(*[(y, a["prediction"] == "fraud") for y, a in pairs], strict=True))
    pairs = [(y, answer) for y, answer in pairs if answer["prediction"]]
    truth, risks = [y for y, _ in pairs], [a["proba"].get("fraud", 0) for _, a in pairs]
    for scores in metrics, metrics["recent"]:
        assert scores["classes"]["fraud"]["recall"] == pytest.approx(recall, abs=0.003)
        assert scores["roc_auc"] == pytest.approx(roc_auc_score(truth, risks), abs=0.003)
        expected = average_precision_score(truth, risks)
        assert scores["average_precision"] == pytest.approx(expected, abs=0.003)


def test_a_report_after_the_default_label_corrects_the_scores(rng):
    rows = payments(rng, 900)
    engine = engine_with(
        {
            "labels.default": "ok",
            "labels.after": 10,
            "verdicts.positive": "fraud",
            "verdicts.min_examples": 900,
        }
    )
    answers = []
    for n, row in enumerate(rows):
        answers += feed(engine, [{"id": n, "x": row["x"]}])
        if n >= 30 and rows[n - 30]["label"] == "fraud":
            feed(engine, [{"id": n - 30, "label": "fraud"}])
    reported = rows[:870] + [row | {"label": "ok"} for row in rows[870:890]]
    assert_scores_match(engine.metrics(), reported, answers)


@pytest.mark.parametrize("at", [0, 300])
def test_a_mistyped_label_leaves_verdicts_and_ranking_scores(rng, at):
    rows = payments(rng, 600)
    rows[at]["label"] = "frad"
    engine = engine_with({"verdicts.positive": "fraud"})
    answers = feed(engine, rows)
    assert {answer["verdict"] for answer in answers[400:]} == {"ok", "unsure", "fraud"}
    assert_scores_match(engine.metrics(), rows, answers)


def test_a_label_that_is_not_listed_is_refused():
    engine = engine_with({"labels.classes": "ok,fraud"})
    rows = [{"id": 1, "x": 1, "label": "frad"}, {"id": 2, "x": 2, "label": "Fraud "}]
    (outcome,) = engine.process(batch_of([*rows, {"id": 2, "label": "okay"}]))[-1:]
    assert "labels.classes" in outcome.rejected[-1][1]
    assert (engine.metrics()["rejected"], engine.classes) == (2, ["Fraud"])
