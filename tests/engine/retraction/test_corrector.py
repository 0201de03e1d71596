"""Corrections are learned again, at a bounded cost, whatever the batches and the questions."""

import numpy as np
import pytest

from streamclf.engine.retraction.job import RelearningJob
from streamclf.engine.retraction.requests import Undo
from tests.engine.retraction.support import beliefs, engine_after, erase, post, through_file, undo
from tests.support import batch_of, feed

LABELS, WRONG = ("ham", "spam"), range(101, 161, 2)
FIXES = [{"id": f"post{n}", "label": "spam", "by": "fixer"} for n in WRONG]


def stream(size, wrong=()):
    rng = np.random.default_rng(0)
    labels = [LABELS[n % 2 and n not in wrong] for n in range(size)]
    return [post(rng, n, n % 2) | {"label": labels[n]} for n in range(size)]


def taught(records, **settings):
    return engine_after(records, settings, model="auto")


@pytest.fixture
def relearned(monkeypatch):
    """List how many rows each relearning has taken."""
    rows, adopt = [], RelearningJob.adopt
    monkeypatch.setattr(RelearningJob, "adopt", lambda j: (rows.append(j.outset.rows), adopt(j)))
    return rows


def long_log(engine):
    """Make an engine take its log for one that no event may wait for."""
    engine.join.corrections.older_rows = 40_000
    return engine


def test_the_next_event_meets_the_model_that_never_got_the_wrong_labels(relearned):
    later, engine = stream(330)[300:], taught(stream(300, WRONG))
    assert feed(engine, FIXES + later) == feed(clean := taught(stream(300)), later)
    assert len(relearned) == 1
    assert engine.metrics()["log_loss"] > clean.metrics()["log_loss"]  # What it said, it said.


def test_a_question_gets_it_too_and_changes_no_later_answer(relearned):
    unlabelled = {key: value for key, value in stream(301)[-1].items() if key != "label"}
    first = [*stream(300, WRONG), unlabelled, *FIXES]
    rest = [{"id": "post300", "label": "ham"}, *stream(320)[301:]]
    asked = taught(first)
    assert beliefs(asked) == beliefs(taught([*stream(300), unlabelled]))
    asked = through_file(asked)
    beliefs(asked)
    assert len(relearned) == 1
    assert feed(asked, rest) == feed(taught(first), rest)


def test_a_correction_may_bring_a_new_class_and_a_weight():
    fixed, fix = stream(300), {"label": "other", "w": 3}
    fixed[120] = fixed[120] | fix
    twice = [{"id": "post120", "label": "spam"}, {"id": "post120"} | fix]
    engines = (taught(each, **{"fields.weight": "w"}) for each in (stream(300) + twice, fixed))
    assert beliefs(next(engines)) == beliefs(next(engines))


def test_undoing_the_corrections_brings_the_old_labels_back():
    engine = taught(stream(300, WRONG) + FIXES)
    beliefs(engine)
    undo(engine, by="fixer")
    assert beliefs(engine) == beliefs(taught(stream(300, WRONG)))


def test_a_label_is_followed_into_the_older_generation():
    small, wrong = {"labels.history_mb": 1}, stream(2400, WRONG)
    engine = taught(wrong + FIXES, **small)
    assert len(engine.log.generations) == 2
    assert beliefs(engine) == beliefs(taught(stream(2400), **small))


def test_a_long_log_is_learned_while_the_old_model_answers(relearned):
    wrong, later, answers = WRONG[:3], stream(360)[300:], []
    for restart in (lambda engine: engine), through_file:
        engine = long_log(taught(stream(300, wrong)))
        said = feed(engine, FIXES[:3] + later[:10])
        assert len(relearned) == len(answers)
        engine = restart(engine)
        answers.append(said + feed(engine, later[10:]))
    assert answers[0] == answers[1]
    assert beliefs(engine) == beliefs(taught(stream(360)))


def test_a_burst_is_waited_for_however_long_the_log():
    engine = long_log(taught(stream(300, WRONG)))
    feed(engine, FIXES)
    assert beliefs(engine) == beliefs(taught(stream(300)))


def test_a_thread_does_not_bring_back_what_is_erased():
    engine, records = long_log(taught(stream(300, WRONG[:3]))), stream(360)
    feed(engine, FIXES[:3] + records[300:310])
    erase(engine, ids=["post7"])
    feed(engine, records[310:])
    clean = taught(records[:310])
    erase(clean, ids=["post7"])
    feed(clean, records[310:])
    assert beliefs(engine) == beliefs(clean)


def test_corrections_during_an_undo_are_learned_again_after_it():
    engine, records = (
        taught([*stream(300, WRONG), {"x": 1, "label": "ham", "by": "eve"}]),
        stream(400),
    )
    engine.retractions.begin(Undo.of(engine.config.fields, by="eve"))
    feed(engine, FIXES + records[300:310])
    engine.retractions.finish()
    feed(engine, records[310:])
    assert beliefs(engine) == beliefs(taught([*records[:300], {"x": 1}, *records[300:]]))


def reported_late(size):
    records = []
    for number, record in enumerate(stream(size)):
        records.append({key: value for key, value in record.items() if key != "label"})
        if number % 2 and number > 40:
            records.append({"id": f"post{number - 40}", "label": "spam"})
    return records


def test_endless_late_reports_are_learned_again_only_as_the_budget_allows(relearned):
    taught(reported_late(600), **{"labels.default": "ham", "labels.after": 20})
    assert 0 < len(relearned) <= 8


def test_an_hour_forgives_the_debt():
    engine = taught(stream(300, WRONG))
    engine.join.corrections.repaid_at = 10**9
    feed(engine, FIXES[:-1])
    assert beliefs(engine) != beliefs(taught(stream(300, WRONG[-1:])))
    batch = batch_of(FIXES[-1:])
    batch.received_ms = 1_700_000_400_000
    engine.process(batch)
    assert beliefs(engine) == beliefs(taught(stream(300)))
