"""Events, feedback, re-sends and reused ids."""

import numpy as np
import pytest

from streamclf.engine import Engine
from tests.join.reference import Recorder, Router, cut, tangled
from tests.support import batch_of, configured, engine_with, feed

DAY = 86_400_000
PRIMER = [{"x": 0.0, "label": "ham"}, {"x": 9.0, "label": "spam"}] * 2


def primed(**settings):
    engine = engine_with(settings)
    feed(engine, PRIMER)
    return engine


def learned(engine):
    return {name: row["learned"] for name, row in engine.metrics()["classes"].items()}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("after", [None, 7])
def test_the_engine_follows_the_reference_rules(seed, after):
    rng, default = np.random.default_rng(seed), after and "a"
    settings = {"model": "nb", "labels.history_mb": 0} | (
        {"labels.default": default, "labels.after": after} if after else {}
    )
    model, reference = Recorder(), Router(default, after)
    engine, records = Engine(configured(settings), model=model), tangled(rng, 600)
    engine.class_slots.take("a")  # An answer over no classes would have no logits.

    answers = [answer for part in cut(rng, records, 50) for answer in feed(engine, part)]

    for record in records:
        reference.take(record)
    assert model.log == reference.log
    assert [answer["id"] for answer in answers] == reference.answered
    metrics = engine.metrics()
    assert {key: metrics[key] for key in reference.counts} == reference.counts
    assert metrics["scored"] == sum(entry[0] == "learn" for entry in reference.log)


def test_a_late_label_scores_the_prediction_that_was_made():
    engine = primed()
    (answer,) = feed(engine, [{"id": "a", "x": 8.0}])
    feed(engine, [{"x": 8.0, "label": "ham"}] * 50)
    before = engine.metrics()["confusion"]["ham"]["spam"]
    assert feed(engine, [{"id": "a", "label": "ham"}]) == []
    assert answer["prediction"] == "spam"
    assert engine.metrics()["confusion"]["ham"]["spam"] == before + 1


def test_a_resend_gets_its_first_prediction_whatever_the_order_of_its_fields():
    engine = primed()
    first = feed(engine, [{"id": 77, "x": 4.0, "text": "one two three four five six"}])
    feed(engine, [{"x": 4.0, "label": "new"}] * 9)
    assert feed(engine, [{"text": "one two three four five six", "x": 4, "id": "77"}]) == first


def test_a_correction_moves_the_counts_and_scores_nothing_twice():
    engine = primed()
    event = {"id": "a", "x": 1.0, "label": "spam"}
    feed(engine, [event, {"id": "a", "label": "ham"}, {"id": "a", "label": "HAM "}, event])
    metrics = engine.metrics()
    assert learned(engine) == {"ham": 3, "spam": 2}
    assert (metrics["scored"], metrics["corrections"], metrics["labels"]["repeated"]) == (5, 1, 1)


def test_a_generated_id_is_always_a_new_event_and_takes_feedback():
    engine = primed()
    stamped = {"id": "9", "_generated_id": True, "x": 1.0}
    answers = feed(engine, [{"x": 1.0}, stamped, stamped, {"id": 5, "label": "ham"}])
    assert [answer["id"] for answer in answers] == ["5", "9", "9"]
    assert (engine.metrics()["duplicates"], engine.metrics()["scored"]) == (0, 5)


def test_an_event_is_named_by_its_coordinates():
    where = {"sources": ["t-0-", "t-1-"], "source": np.array([1, 0]), "positions": np.array([5, 0])}
    answers = feed(primed(), [{"x": 1}, {"x": 2}], **where)
    assert [answer["id"] for answer in answers] == ["t-1-5", "t-0-0"]


def test_the_labels_topic_carries_feedback_only():
    engine = primed()
    feed(engine, [{"id": "a", "x": 1.0}])
    records = [{"id": "a", "x": 1e99, "label": "ham"}, {"id": "b", "x": 2.0}, {"label": "ham"}]
    (outcome,) = engine.process(batch_of(records, feedback=np.ones(3, bool)))
    assert [row for row, _ in outcome.rejected] == [1, 2]
    assert (engine.metrics()["events"], learned(engine)["ham"]) == (5, 3)


def test_a_label_gives_up_after_its_patience():
    engine = primed()
    records = [{"id": "lost", "label": "ham"}, {"x": 1}, {"x": 1}]
    outcomes = engine.process(batch_of(records[:2], times_ms=np.array([DAY, DAY + 1000])))
    assert [outcome.unmatched for outcome in outcomes] == [[]]
    (outcome,) = engine.process(batch_of(records[2:], times_ms=np.array([2 * DAY])))
    assert outcome.unmatched == [("lost", "ham")]
    assert engine.finish().unmatched == []


def test_the_end_of_a_stream_reports_labels_that_never_matched():
    engine = primed()
    feed(engine, [{"id": "lost", "label": "typo"}])
    assert engine.finish().unmatched == [("lost", "typo")]
    assert engine.metrics()["labels"]["unmatched"] == 1
    assert list(feed(engine, [{"x": 1}])[0]["proba"]) == ["ham", "spam"]


def test_reports_and_default_labels_are_learned_at_the_same_age():
    settings = {"labels.default": "fine", "labels.after": "30d", "fields.time": "at"}
    engine = engine_with(settings)
    feed(engine, [{"id": n, "x": n, "at": "2026-01-01T00:00:00Z"} for n in range(10)])
    feed(engine, [{"id": 3, "label": "fraud", "at": "2026-01-02"}, {"x": 1, "at": "2026-01-30"}])
    assert engine.metrics()["learned"] == 0
    feed(engine, [{"x": 1, "at": 1769817600}])
    assert learned(engine) == {"fine": 9, "fraud": 1}
    feed(engine, [{"id": 4, "label": "fraud"}])
    assert learned(engine) == {"fine": 8, "fraud": 2}
    assert engine.fields == ["x"]


def test_learned_events_make_room_before_waiting_ones():
    engine = primed(**{"labels.memory_mb": 1})
    feed(engine, [{"id": "patient", "x": 1.0}])
    feed(engine, [{"id": n, "x": 1.0, "label": "ham"} for n in range(100, 30_000)])
    feed(engine, [{"id": "patient", "label": "spam"}])
    assert learned(engine)["spam"] == 3
    assert engine.join.nbytes <= 1 << 20
    assert engine.metrics()["labels"]["expired"] == 0


def test_labelled_events_without_ids_take_little_memory_and_can_still_be_corrected():
    engine = primed()
    batch = batch_of([dict.fromkeys(map(str, range(300)), 1) | {"label": "ham"}] * 1000)
    for _ in range(30):
        engine.process(batch)
    feed(engine, [{"id": 29_000, "label": "spam"}])
    assert engine.join.nbytes < 50 << 20
    assert learned(engine)["spam"] == 3


def test_anonymous_events_are_let_go_once_their_late_labels_have_come():
    engine = engine_with()
    batch = batch_of([dict.fromkeys(map(str, range(300)), 1)] * 1000, anonymous=True)
    for first in range(1, 30_000, 1000):
        batch.positions = np.arange(first, first + 1000)
        engine.process(batch)
        feed(engine, [{"id": n, "label": "ham"} for n in batch.positions.tolist()[:-1]])
    assert engine.join.nbytes < 50 << 20
    assert (engine.metrics()["learned"], engine.metrics()["labels"]["waiting"]) == (29_970, 30)


def test_eviction_for_room_is_counted_and_implies_no_label():
    engine = engine_with({"labels.memory_mb": 1, "labels.default": "ok", "labels.after": "1d"})
    records = [{"id": n, "x": 1.0} for n in range(30_000)]
    outcomes = engine.process(batch_of([records[0], {"id": 0, "label": "bad"}, *records[1:]]))
    metrics = engine.metrics()
    assert metrics["learned"] == 0
    assert metrics["labels"]["expired"] + metrics["labels"]["waiting"] == 30_000
    assert metrics["labels"]["reach_events"] == 30_000
    assert metrics["labels"]["kept_share"] * 30_000 == pytest.approx(
        metrics["labels"]["waiting"], rel=0.05
    )
    assert not any(outcome.unmatched for outcome in outcomes)
    assert "labels.memory_mb" in metrics["warnings"][0]


def test_the_default_memory_holds_a_million_events_of_ten_features():
    engine = engine_with(model="auto")
    feed(engine, [{"x": 0, "label": label} for label in "abc"])
    feed(engine, [{"id": f"{n:036}", **dict.fromkeys("qwertyuiop", 0.5)} for n in range(1000)])
    kept = (engine.config.labels.memory_mb << 20) * 3 // 4
    assert engine.join.nbytes * 1000 <= kept


@pytest.mark.parametrize(
    ("records", "setting"),
    [
        ([{"x": n, "Label": "a"} for n in range(200)], "fields.label"),
        ([{"x": n, "label": "fraud"} for n in range(200)], "labels.default"),
        ([r for n in range(50) for r in ({"x": n}, {"id": f"e{n}", "label": "a"})], "fields.id"),
    ],
)
def test_a_stream_that_teaches_nothing_says_why(records, setting):
    engine = engine_with()
    feed(engine, records)
    (warning,) = engine.metrics()["warnings"]
    assert setting in warning
