"""The table of cut-offs and the two curves, against counts over the prediction records."""

import numpy as np
import pytest

from tests.support import engine_with, feed


def run(rng, shares):
    names = list(shares)
    labels = [0, *rng.choice(len(names), 2000, p=list(shares.values())).tolist()]
    records = [{"x": rng.normal(1.5 * label), "label": names[label]} for label in labels]
    engine = engine_with()
    pairs = zip(records, feed(engine, records), strict=True)
    return engine, [(record["label"], answer) for record, answer in pairs if answer["prediction"]]


@pytest.mark.parametrize(
    ("shares", "subject"),
    [
        ({"ham": 0.3, "spam": 0.7}, "spam"),
        ({"a": 0.5, "b": 0.3, "spam": 0.2}, "spam"),
        ({"down": 0.8, "up": 0.2}, "up"),
        ({"down": 0.2, "up": 0.8}, "down"),
        ({"a": 0.5, "b": 0.3, "c": 0.2}, None),
    ],
)
def test_each_cutoff_flags_and_catches_what_a_count_finds(rng, shares, subject):
    engine, answered = run(rng, shares)
    named = [(label, subject or answer["prediction"], answer) for label, answer in answered]
    proba = np.array([answer["proba"].get(name, 0) for _, name, answer in named])
    hit = np.array([label == name for label, name, _ in named])
    found = engine.charts()["decisions"]
    assert (found["class"], found["events"]) == (subject, len(hit))
    assert found["cutoff"] == (0.99 if subject == "spam" else None)
    for cutoff, flagged, caught in found["cutoffs"] + found["curve"]:
        chosen = proba >= cutoff
        assert (flagged, caught) == pytest.approx((chosen.sum(), hit[chosen].sum()), abs=12)
    assert [0.5, (proba >= 0.5).sum(), hit[proba >= 0.5].sum()] in found["cutoffs"]
    assert found["curve"][-1][1:] == [len(hit), hit.sum()]
    predicted, observed, events = np.transpose(found["reliability"])
    assert (predicted @ events, observed @ events) == pytest.approx((proba.sum(), hit.sum()), 1e-3)
    assert np.abs(predicted - observed)[events > 100].max() < 0.12


def test_shards_add_up_and_the_metrics_record_stays_small(rng):
    (one, first), (other, second) = (run(rng, {"a": 0.5, "b": 0.3, "c": 0.2}) for _ in range(2))
    assert one.charts([other.encoded_scores()])["decisions"]["events"] == len(first + second)
    assert one.charts()["metrics"] == one.metrics()
    assert len(str(one.metrics())) < 3000


def test_there_is_nothing_to_decide_until_something_could_be_caught():
    engine = engine_with()
    assert engine.charts()["decisions"] is None
    feed(engine, [{"x": 1, "label": "ham"}, {"x": 2, "label": "spam"}, {"x": 1, "label": "ham"}])
    assert engine.charts()["decisions"] is None
