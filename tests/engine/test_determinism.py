"""Neither batching nor saving shows in a result."""

import numpy as np
import pytest

from streamclf.engine import Engine
from tests.engine.streams import check_determinism, check_retractions, results_of
from tests.join.reference import mixed
from tests.support import batch_of, configured, predictions

pytestmark = pytest.mark.parametrize("model", ["nb", "knn", "auto"])


def run(model, batches):
    return results_of({"model": model, "metrics.every": 250}, batches)


@pytest.fixture(scope="module")
def records():
    return mixed(np.random.default_rng(1), 900)


@pytest.mark.parametrize(("seed", "events"), [(0, 9000), (1, 1000), (2, 1000), (3, 1000)])
def test_batching_saving_and_asking_change_nothing(model, seed, events):
    """The long stream outlasts every window and ring. `scripts/determinism.py` goes further."""
    check_determinism(model, seed, events)


@pytest.mark.parametrize("seed", [0, 4])
def test_nor_do_they_with_tenants(model, seed):
    check_determinism(model, seed, 1200, tenants=True)


@pytest.mark.parametrize("seed", range(4))
def test_nor_does_saving_around_an_undo_or_an_erasure(model, seed):
    check_retractions(model, seed, 400, tenants=seed == 0)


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
