"""A wait for default labels that is many times what fits in memory."""

import numpy as np
import pytest

from tests.engine.streams import reopened, results_of
from tests.features.derived.support import KEYED, START, rows, warmed_up
from tests.support import batch_of, engine_with, feed

EVENTS, WAIT = 100_000, 30_000
TIGHT = {"labels.default": "ok", "labels.after": WAIT, "labels.memory_mb": 1}


@pytest.fixture(scope="module")
def stream():
    """Give records, and each event's truth. A report comes at any time within the wait."""
    rng = np.random.default_rng(0)
    fraud = rng.random(EVENTS) < 0.03
    x, due = rng.normal(2.0 * fraud).round(3), np.arange(EVENTS) + rng.uniform(0, WAIT, EVENTS)
    timed = [(n, {"id": n, "x": value}) for n, value in enumerate(x.tolist())]
    reported = np.flatnonzero(fraud & (due < EVENTS)).tolist()
    timed += [(due[n], {"id": n, "label": "fraud"}) for n in reported]
    return [record for _, record in sorted(timed, key=lambda pair: pair[0])], fraud


def test_a_sample_is_learned_and_scored_without_bias(stream):
    records, fraud = stream
    sampled, whole = (
        engine_with(
            TIGHT | {"labels.memory_mb": size, "verdicts.positive": "fraud", "verdicts.below": 0.98}
        )
        for size in (1, 64)
    )
    risks = []
    for engine in sampled, whole:
        outcomes = engine.process(batch_of(records))
        risks.append(np.concatenate([outcome.proba[:, -1] for outcome in outcomes])[-20_000:])
    ours, theirs = sampled.metrics(), whole.metrics()
    assert sampled.join.nbytes <= 1 << 20
    assert ours["labels"]["kept_share"] == pytest.approx(ours["labels"]["waiting"] / WAIT, rel=0.1)
    assert ours["labels"]["kept_share"] < 0.25 < theirs["labels"]["kept_share"] == 1
    assert risks[0].mean() == pytest.approx(fraud.mean(), rel=0.2)
    assert np.abs(risks[0] - risks[1]).mean() < 0.005
    assert ours["average_precision"] == pytest.approx(theirs["average_precision"], abs=0.07)
    assert ours["labels"]["unmatched"] < 0.7 * fraud.sum()  # Risky events are kept more often.


def test_batching_and_saving_change_nothing(stream):
    settings = TIGHT | {"model": "nb", "labels.after": 12_000, "fields.keys": ["card"]}
    records = [
        record if "label" in record else record | {"card": f"c{record['id'] % 50}"}
        for record in stream[0][:25_000]
    ]
    pieces = [records[at : at + 3001] for at in range(0, len(records), 3001)]
    assert results_of(settings, pieces, reopened) == results_of(settings, [records])


def test_the_report_of_a_dropped_event_still_counts_once_in_its_keys_history():
    engine = warmed_up(KEYED | {"labels.default": "a", "labels.after": "7d", "labels.memory_mb": 1})
    events = [{"id": n, "ts": START, "card": "c", "amount": 1.0} for n in range(20_000)]
    feed(engine, events[:10_000] + [{"id": n, "label": "b"} for n in range(100)] * 2)
    assert engine.metrics()["labels"]["early"] > 50
    feed(engine, events[10_000:])
    assert rows(engine)[-1]["labelled"] == pytest.approx([100] * 5)
    assert engine.join.nbytes <= 1 << 20
