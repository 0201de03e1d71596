import numpy as np
import pytest

from streamclf.engine import Engine
from streamclf.engine.retraction.requests import BeyondReachError, Undo
from streamclf.errors import UserError
from tests.engine.retraction.support import (
    START,
    beliefs,
    engine_after,
    post,
    through_file,
    undo,
    vandalised,
    without_labels,
)
from tests.support import batch_of, configured, feed

SCORES = ("scored", "learned", "accuracy", "log_loss", "confusion", "corrections")
REPORTED = {"labels.default": "ham", "labels.after": 30, "verdicts.positive": "none"}


@pytest.fixture(scope="module")
def records():
    return vandalised(np.random.default_rng(3), 400)


def by_vandal(record):
    return record["by"] == "vandal"


def assert_alike(engine, clean):
    assert beliefs(engine) == beliefs(clean)
    ours, theirs = engine.metrics(), clean.metrics()
    for name in SCORES:
        assert ours[name] == theirs[name], name
    assert ours["labels"]["waiting"] == theirs["labels"]["waiting"]
    assert ours["labels"]["labelled_share"] == theirs["labels"]["labelled_share"]


@pytest.mark.parametrize("settings", [{}, REPORTED], ids=["labelled", "reported"])
@pytest.mark.parametrize("model", ["nb", "knn", "auto"])
def test_the_model_is_the_one_that_never_got_the_labels(records, model, settings):
    settings = settings | {"model": model}
    engine = engine_after(records, settings)
    clean = engine_after(without_labels(records, by_vandal), settings)
    assert beliefs(engine) != beliefs(clean)
    engine = through_file(engine)
    record = undo(engine, by="vandal")
    assert record["labels"] == sum(each.get("by") == "vandal" for each in records)
    assert_alike(engine, clean)


@pytest.mark.parametrize("settings", [{}, REPORTED], ids=["labelled", "reported"])
def test_later_labels_find_the_events_as_they_would_have_been(records, settings):
    first, rest = records[:500], records[500:]
    engine = engine_after(first, settings)
    undo(engine, by="vandal")
    clean = engine_after(without_labels(first, by_vandal), settings)
    statuses = [
        [status for outcome in each.process(batch_of(rest)) for status in outcome.feedback()]
        for each in (engine, clean)
    ]
    assert statuses[0] == statuses[1]
    assert beliefs(engine) == beliefs(clean)
    assert engine.metrics()["scored"] == clean.metrics()["scored"]


@pytest.mark.parametrize(
    ("criteria", "gone"),
    [
        ({"since": START + 300}, lambda r: r["time"] >= START + 300),
        (
            {"since": "2023-11-14T22:15:00Z", "until": 1000 * (START + 200), "by": "bob"},
            lambda r: START + 100 <= r["time"] <= START + 200 and r["by"] == "bob",
        ),
        ({"ids": ["post20", " post31"]}, lambda r: r["id"] in ("post20", "post31")),
    ],
)
def test_labels_are_chosen_by_time_and_by_event(records, criteria, gone):
    engine = engine_after(records)
    assert undo(engine, **criteria)["labels"] == sum("label" in r and gone(r) for r in records)
    assert_alike(engine, engine_after(without_labels(records, gone)))


def test_undoing_twice_takes_back_both(records):
    engine = engine_after(records)
    undo(engine, by="vandal")
    engine = through_file(engine)
    assert undo(engine, by="vandal")["labels"] == 0
    undo(engine, by="bob")
    assert_alike(engine, engine_after(without_labels(records, lambda r: r["by"] != "ann")))


@pytest.mark.parametrize("default", ["quiet", None])
def test_a_file_whose_default_has_changed_gives_its_events_the_new_one(records, default):
    saved = engine_after(records, REPORTED).snapshot()
    changed = {"labels.default": default, "labels.after": default and 30}
    engine = Engine.restore(saved, configured(changed), adopt=True)
    before = engine.metrics()["learned"]
    undo(engine, by="vandal")
    after = through_file(engine).metrics()
    assert ("quiet" in after["classes"]) == (after["learned"] == before) == bool(default)


def test_a_label_gives_way_to_the_one_it_replaced_with_its_weight(records):
    honest = [*records[:50], {"id": "new", "x": 3, "label": "spam", "w": 5, "by": "ann"}]
    engine = engine_after(honest, {"fields.weight": "w"})
    before = beliefs(engine)
    feed(engine, [{"id": "new", "label": "ham", "w": 9, "by": 42}])
    assert undo(engine, by="42")["labels"] == 1
    assert beliefs(engine) == before


def test_a_label_that_waits_for_its_event_is_taken_back(records):
    engine = engine_after([*records[:50], {"id": "soon", "label": "spam", "by": "eve"}])
    learned = engine.metrics()["learned"]
    assert undo(engine, by="eve")["labels"] == 1
    feed(engine, [{"id": "soon", "x": 1}])
    assert engine.metrics()["learned"] == learned


def test_an_early_label_is_its_giver_s_once_it_has_met_its_event(records):
    early = [{"id": "soon", "label": "spam", "by": "eve"}, {"id": "soon", "x": 1}]
    engine = engine_after([*records[:50], *early])
    undo(engine, by="eve")
    assert_alike(engine, engine_after([*records[:50], early[1]]))


def test_a_dry_run_counts_and_changes_nothing(records):
    engine = engine_after(records)
    saved = engine.snapshot().encode()
    counted = undo(engine, by="vandal", dry_run=True)
    assert engine.snapshot().encode() == saved
    assert undo(engine, by="vandal") == counted | {"dry_run": False}


def test_the_metrics_show_whom_to_undo(records):
    engine = engine_after(records)
    labellers = engine.metrics()["labellers"]
    assert next(iter(labellers)) == "vandal"
    assert (
        labellers["vandal"]["contradiction_rate"]
        > 0.5
        > 0.05
        > labellers["ann"]["contradiction_rate"]
    )
    for name, counts in labellers.items():
        assert counts["labels"] == sum(record.get("by") == name for record in records)
    assert engine_after(records, {"labels.history_mb": 0}).metrics()["labellers"] == labellers
    assert "by" not in engine.fields
    undo(engine, by="vandal")
    assert engine.metrics()["labellers"] == {name: labellers[name] for name in ("ann", "bob")}


@pytest.mark.parametrize(
    ("settings", "criteria", "complaint"),
    [
        ({}, {}, "say which labels"),
        ({}, {"since": "yesterday"}, "is not a time"),
        ({}, {"since": "1h", "until": "2h"}, "later than"),
        ({"fields.labeller": None}, {"by": "ann"}, "set fields.labeller"),
        ({"fields.time": None}, {"since": "1h"}, "no time"),
        ({"labels.history_mb": 0}, {"by": "ann"}, "history_mb is 0"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(records, settings, criteria, complaint):
    with pytest.raises(UserError, match=complaint):
        undo(engine_after(records[:30], settings), **criteria)


SMALL = {"labels.history_mb": 1}


@pytest.fixture(scope="module")
def many():
    rng = np.random.default_rng(5)
    events = [post(rng, n, n % 2) | {"label": ["ham", "spam"][n % 2]} for n in range(5000)]
    for number, event in enumerate(events):
        event["by"] = "early" if number < 9 else "ann"
        if number > 9 and number % 7 == 0:
            event |= {"label": "ham", "by": "vandal"}
    return events


@pytest.mark.parametrize("model", ["nb", "auto"])
def test_undo_goes_back_to_a_checkpoint(many, model):
    engine = through_file(engine_after(many, SMALL, model=model))
    reach = engine.log.departed.until_ms // 1000 + 1
    assert reach > START + 1000

    def gone(record):
        return (by_vandal(record) and record["time"] >= reach) or record["time"] >= START + 4990

    undo(engine, by="vandal", since=reach)
    undo(engine, since=START + 4990)  # This starts from a checkpoint that the first undo took.
    assert_alike(engine, engine_after(without_labels(many, gone), model=model))


@pytest.mark.parametrize(
    "criteria", [{"by": "ann"}, {"by": "early"}, {"until": START + 4900}, {"ids": ["post1"]}]
)
def test_a_request_beyond_the_log_is_refused_with_its_reach(many, criteria):
    engine = engine_after(many, SMALL)
    before = beliefs(engine)
    with pytest.raises(BeyondReachError, match="reaches back only to 2023-11-1") as refusal:
        undo(engine, **criteria)
    assert beliefs(engine) == before
    reach = str(refusal.value).partition("only to ")[2].split()[0]
    assert undo(engine, by="ann", since=reach)["labels"] > 500


def test_the_log_is_bounded_and_blind_to_batches_and_restarts(many):
    whole, pieces = engine_after(many, SMALL), engine_after([], SMALL)
    for at in range(0, len(many), 333):
        pieces.process(batch_of(many[at : at + 333]))
        pieces = through_file(pieces) if at % 2 else pieces
    states = whole.log.state(), pieces.log.state()
    for ours, theirs in zip(*(state.walk() for state in states), strict=True):
        assert ours.facts == theirs.facts
        for name, array in ours.arrays.items():
            assert array.tolist() == theirs.arrays[name].tolist(), name
    rows = sum(part.nbytes for name, part in states[0].parts.items() if "labels" in name)
    assert 1 << 19 <= rows <= 1.01 * (1 << 20)


def test_a_model_that_was_saved_without_a_log_refuses_its_old_labels(many):
    engine = engine_after(many[:100])
    engine.log_keeper.close()
    engine = through_file(engine)
    feed(engine, many[100:200])
    with pytest.raises(BeyondReachError):
        undo(engine, by="ann")
    assert undo(engine, since=START + 150)["labels"] == 50


@pytest.mark.parametrize("model", ["nb", "auto"])
def test_the_old_model_answers_until_the_new_is_adopted_even_across_a_restart(records, model):
    first, meanwhile = records[:500], records[500:600]
    results = []
    for restart in (lambda engine: engine), through_file:
        engine = engine_after(first, model=model)
        before = beliefs(engine)
        engine.retractions.begin(Undo.of(engine.config.fields, by="vandal"))
        assert beliefs(engine) == before
        answers = feed(engine, meanwhile)
        engine = restart(engine)
        assert len(engine.retractions.finish()) == 1
        results.append((answers, beliefs(engine), engine.metrics()))
    assert results[0] == results[1]
    clean = engine_after(without_labels(first, by_vandal) + meanwhile, model=model)
    assert engine.metrics()["learned"] == clean.metrics()["learned"]
    for each in engine, clean:  # The vandal's later labels include corrections.
        each.corrector.relearn()
    for ours, theirs in zip(beliefs(engine), beliefs(clean), strict=True):
        assert ours == pytest.approx(theirs, abs=0.02 if model == "auto" else 0)


def test_scores_that_were_started_afresh_stay_so(records):
    engine = through_file(engine_after(records[:300]), scores=False)
    later = [record for record in records[300:] if "x" in record]
    feed(engine, later)
    undo(engine, by="vandal")
    kept = without_labels(later, by_vandal)
    assert engine.metrics()["scored"] == sum("label" in record for record in kept)
    assert beliefs(engine) == beliefs(engine_after(without_labels(records[:300], by_vandal) + kept))
