"""The scores, against scikit-learn's and River's."""

import numpy as np
import pytest
from sklearn import metrics as sk

from tests.support import batch_of, engine_with, feed


def stream(rng, classes, size=1500):
    labels = rng.choice(
        len(classes), size, p=np.arange(1, len(classes) + 1) / sum(range(len(classes) + 1))
    )
    return [{"x": rng.normal(label), "label": classes[label]} for label in labels]


def expected(truth, answers, classes):
    chosen = [answer["prediction"] or "none" for answer in answers]
    answered = [(y, a["proba"]) for y, a in zip(truth, answers, strict=True) if a["prediction"]]
    labels = [y for y, _ in answered]
    proba = np.array([[p.get(name, 0.0) for name in classes] for _, p in answered])
    scores = {
        "accuracy": sk.accuracy_score(truth, chosen),
        "kappa": sk.cohen_kappa_score(truth, chosen),
        "macro_f1": sk.f1_score(truth, chosen, labels=classes, average="macro"),
        "log_loss": sk.log_loss(labels, proba, labels=classes),
    }
    ranking = len(classes) == 2 and {
        "roc_auc": sk.roc_auc_score(labels, proba[:, 1]),
        "average_precision": sk.average_precision_score(labels, proba[:, 1], pos_label="spam"),
    }
    return scores, ranking or {"roc_auc": None, "average_precision": None}, chosen


@pytest.mark.parametrize("classes", [["ham", "spam"], ["a", "b", "c"]])
@pytest.mark.parametrize("model", ["nb", "knn"])
def test_scores_match_scikit_learn(rng, classes, model):
    records, engine = stream(rng, classes), engine_with(model=model)
    answers, truth = feed(engine, records), [record["label"] for record in records]
    lifetime = engine.metrics()

    for ours, span in ((lifetime, slice(None)), (lifetime["recent"], slice(-1000, None))):
        scores, ranking, chosen = expected(truth[span], answers[span], classes)
        assert {key: ours[key] for key in scores} == pytest.approx(scores)
        assert {key: ours[key] for key in ranking} == pytest.approx(ranking, abs=5e-4)
        matrix = [[ours["confusion"][a][b] for b in classes] for a in classes]
        assert matrix == sk.confusion_matrix(truth[span], chosen, labels=classes).tolist()
        columns = sk.precision_recall_fscore_support(
            truth[span], chosen, labels=classes, average=None
        )
        for key, column in zip(("precision", "recall", "f1", "support"), columns, strict=True):
            assert [ours["classes"][name][key] for name in classes] == pytest.approx(column)


def test_baselines_and_abstentions():
    engine = engine_with()
    answers = feed(engine, [{"x": "ab".index(label), "label": label} for label in "aaabbab"])
    metrics = engine.metrics()
    assert [answer["prediction"] for answer in answers] == [None] * 4 + ["b", "a", "b"]
    assert (metrics["abstained"], metrics["accuracy"]) == (4, 3 / 7)
    assert metrics["baselines"] == {"majority": 3 / 7, "no_change": 3 / 7}
    assert metrics["kappa_temporal"] == 0


def test_an_engine_that_has_seen_nothing_has_no_scores():
    metrics = engine_with().metrics()
    assert (metrics["events"], metrics["accuracy"], metrics["recent"]["kappa"]) == (0, None, None)


def test_metrics_come_every_so_many_events(rng):
    outcomes = engine_with({"metrics.every": 400}).process(batch_of(stream(rng, "ab")))
    assert [o.metrics["events"] for o in outcomes if o.metrics] == [400, 800, 1200]


def test_verdicts_wait_for_examples_and_follow_the_cut_offs(rng):
    settings = {"verdicts.above": 0.9, "verdicts.below": 0.3, "verdicts.min_examples": 5}
    records = stream(rng, ["fine", "fraud"], 300)
    answers = feed(engine_with(settings | {"verdicts.positive": "Fraud"}), records)
    for seen, answer in enumerate(answers):
        counts = [sum(r["label"] == y for r in records[:seen]) for y in ("fine", "fraud")]
        risk = answer["proba"].get("fraud")
        sure = min(counts) >= 5 and not 0.3 < risk < 0.9
        assert answer["verdict"] == (("fraud" if risk > 0.5 else "fine") if sure else "unsure")
    assert {answer["verdict"] for answer in answers} == {"fine", "fraud", "unsure"}
    assert not any("verdict" in answer for answer in feed(engine_with(), records))
