"""`verdicts.rate` flags about a fixed share of the events, the riskiest first."""

import json

import numpy as np
import pytest

from streamclf.engine import Engine
from tests.engine.retraction.support import engine_after, undo, vandalised
from tests.support import batch_of, configured, engine_with, feed, predictions

RATE = {"verdicts.rate": 0.05}


def labelled(rng, size):
    spam = rng.random(size) < 0.2
    return [{"x": rng.normal(2 * bad), "label": "spam" if bad else "ham"} for bad in spam]


def unlabelled(values):
    return [{"x": value} for value in np.asarray(values).tolist()]


def flags(answers):
    return np.array([answer.get("verdict") == "spam" for answer in answers])


@pytest.fixture
def trained(rng):
    engine = engine_with(RATE)
    feed(engine, labelled(rng, 2000))
    return engine


def test_flags_go_to_the_riskiest_of_the_latest_events(rng, trained):
    answers = feed(trained, unlabelled(rng.normal(0.4, 1.3, 6000)))
    risk, flagged = np.array([answer["proba"]["spam"] for answer in answers]), flags(answers)
    ranks = np.array([np.mean(risk[at - 1000 : at] > risk[at]) for at in range(1000, 6000)])
    assert flagged[1000:][ranks < 0.03].all()
    assert not flagged[1000:][ranks > 0.07].any()
    assert flagged.mean() == pytest.approx(0.05, abs=0.004)
    cutoff = trained.charts()["decisions"]["cutoff"]
    assert cutoff == pytest.approx(np.sort(risk[-1000:])[-50], abs=0.001)


def test_questions_get_the_share_even_while_flags_are_overdrawn(rng, trained):
    feed(trained, unlabelled(rng.normal(6, 0.1, 1000)))
    answers = predictions(trained.predict(batch_of(unlabelled(rng.normal(6, 0.1, 3000)))))
    assert flags(answers).mean() == pytest.approx(0.05, abs=0.02)


def test_an_undo_leaves_the_quota_as_it_was(rng):
    engine = engine_after(vandalised(rng, 300), RATE)
    before = engine.evaluator.cutoff
    undo(engine, by="vandal")
    assert engine.evaluator.cutoff == before != 0.99


@pytest.mark.parametrize(
    "values",
    [
        lambda rng: np.full(6000, 1.0),
        lambda rng: rng.integers(0, 3, 6000),
        lambda rng: rng.normal(np.linspace(-2, 4, 6000)),
        lambda rng: rng.normal(-1, 0.1, 6000),
        lambda rng: rng.normal(6, 0.1, 6000),
    ],
    ids=["all tied", "three levels", "creeping up", "sudden fall", "sudden rise"],
)
def test_the_share_holds_through_ties_and_drift(rng, trained, values):
    shares = flags(feed(trained, unlabelled(values(rng)))).reshape(3, -1).mean(axis=1)
    assert shares == pytest.approx(0.05, abs=0.02)
    assert shares.mean() == pytest.approx(0.05, abs=0.007)


def test_batches_restarts_and_questions_change_no_verdict(rng):
    records = [{"id": n} | r | {"x": round(r["x"])} for n, r in enumerate(labelled(rng, 2400))]
    expected, engine, found = feed(engine_with(RATE), records), engine_with(RATE), []
    for start in range(0, len(records), 300):
        engine.predict(batch_of(records[start : start + 50]), live=True)
        found += feed(engine, records[start : start + 300])
        engine = Engine.restore(engine.snapshot(), engine.config)
    assert found == expected


@pytest.mark.parametrize("saved_with", [RATE, {}, {"verdicts.positive": "ham"} | RATE])
def test_a_loaded_model_flags_the_share_at_once(rng, saved_with):
    engine = engine_with(saved_with)
    feed(engine, labelled(rng, 2000))
    config = configured(RATE | {"verdicts.positive": "spam"})
    loaded = Engine.restore(engine.snapshot(), config, adopt=True, scores=False)
    answers = predictions(loaded.predict(batch_of(labelled(rng, 3000))))
    assert flags(answers).mean() == pytest.approx(0.05, abs=0.02)


def test_predict_flags_the_share_of_its_own_file(rng, trained, command, saved, tmp_path):
    trained.snapshot().save(tmp_path / "model")
    table = saved("x\n" + "\n".join(map(str, rng.normal(2, 1, 3000))))
    out = command("predict", tmp_path / "model", table, "--set", "verdicts.rate=0.1").out
    assert flags(map(json.loads, out.splitlines())).mean() == pytest.approx(0.1, abs=0.015)


def test_a_rate_with_no_class_to_flag_gets_a_warning(rng, trained):
    engine = engine_with(RATE | {"verdicts.positive": "fraud"})
    feed(engine, labelled(rng, 200))
    assert "set verdicts.positive" in engine.metrics()["warnings"][0]
    assert not trained.metrics()["warnings"]
