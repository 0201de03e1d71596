"""Neither batching nor saving shows in a result."""

import numpy as np
import pytest

from streamclf.engine import Engine
from streamclf.persist.snapshot import Snapshot
from tests.join.reference import cut, mixed
from tests.support import batch_of, configured, predictions

pytestmark = pytest.mark.parametrize("model", ["nb", "knn", "auto"])


def run(model, batches, between=lambda engine: engine, **settings):
    engine = Engine(configured({"model": model, "metrics.every": 250} | settings))
    results = []
    for batch in batches:
        for outcome in engine.process(batch_of(batch)):
            results += outcome.lines().tolist() + outcome.unmatched
            results += [outcome.metrics] if outcome.metrics else []
        engine = between(engine)
    return [*results, engine.metrics()]


@pytest.fixture(scope="module")
def records():
    return mixed(np.random.default_rng(1), 900)


@pytest.mark.parametrize("longest", [1, 9, 300])
def test_any_batch_size_gives_the_same_bytes(model, records, rng, longest):
    assert run(model, cut(rng, records, longest)) == run(model, [records])


def test_saving_mid_stream_changes_nothing(model, records, rng):
    def reopen(engine):
        return Engine.restore(Snapshot.decode(engine.snapshot().encode()), engine.config)

    assert run(model, cut(rng, records, 200), reopen) == run(model, [records])


def test_predicting_changes_nothing(model, records, rng):
    def ask(engine):
        engine.predict(batch_of([{"new": 1, "user": {"country": "Z"}, "label": "q"}, *records[:9]]))
        return engine

    assert run(model, cut(rng, records, 100), ask) == run(model, [records])


def test_a_bad_record_changes_nothing_but_its_count(model, records):
    bad = [{"fresh": "a b c d e f", "size": 1e200, "label": "new"}, b"\xff", b"[1]"]
    spoiled = [each for n, record in enumerate(records) for each in (record, bad[n % 3])]
    for ours, clean in zip(run(model, [spoiled]), run(model, [records]), strict=True):
        if isinstance(ours, dict):
            assert ours.pop("rejected") > clean.pop("rejected")
        assert ours == clean


def test_the_order_of_fields_changes_nothing(model, records):
    flipped = [dict(reversed(r.items())) if isinstance(r, dict) else r for r in records]
    assert run(model, [flipped]) == run(model, [records])


def test_a_small_memory_is_swept_at_the_same_points(model, rng):
    records = mixed(rng, 5000)
    small = {"labels.memory_mb": 1}
    assert run(model, cut(rng, records, 400), **small) == run(model, [records], **small)


def test_explanations_leave_the_predictions_alone(model, records):
    plain, explained = (
        predictions(
            Engine(configured(model=model, explain=explain)).process(batch_of(records[:80]))
        )
        for explain in (False, True)
    )
    explanations = [answer.pop("explain", None) for answer in explained]
    assert explained == plain
    assert sum(map(bool, explanations)) > 40
