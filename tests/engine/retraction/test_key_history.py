"""Features that came from a key's labels follow when those are undone or corrected."""

from itertools import product

import numpy as np
import pytest

from scripts.benchmarks.keyed_undo import Vandalism
from scripts.keyed_streams import posts, shops
from streamclf.engine.retraction.requests import Undo
from streamclf.features.derived.derivation import MOMENT_KEY
from streamclf.features.derived.revision import keys_by_label
from streamclf.join import states
from streamclf.join.store import unpacked
from tests.engine.retraction.support import undo
from tests.engine.retraction.test_coordinator import SHARDS, Service
from tests.support import batch_of, predictions


def label_features(held, indexes):
    """Give the admitted features that come from labels, by event and key."""
    found = {}
    for event in held.head[indexes]:
        features = held.features[event["first"] : event["last"]].tolist()
        admitted = dict(features[: [*dict(features), MOMENT_KEY].index(MOMENT_KEY)])
        derived = keys_by_label(key for key in admitted if key & 3 == 3)
        found |= {(int(event["key"]), key): admitted[key] for key in derived}
    return found


def logged_and_waiting(engine):
    log, waiting = engine.log.newest, engine.join.in_state(states.PENDING)
    logged = label_features(log.events, np.arange(len(log.rows)))
    return logged | label_features(unpacked(engine.join.store, waiting), slice(None))


@pytest.mark.parametrize("stream", [shops(0, 0.15), posts(0, 0.1)], ids=["labelled", "reported"])
def test_events_get_the_features_that_they_would_have_had(stream):
    trial = Vandalism(stream, aimed=False, count=100)
    engine, clean = (trial.taught(trial.records(label)) for label in (stream.positive, None))
    misled, expected = logged_and_waiting(engine), logged_and_waiting(clean)
    undo(engine, by="vandal")
    revised = logged_and_waiting(engine)
    shared = sorted(revised.keys() & expected.keys())
    before, after, wanted = (
        np.array([each[k] for k in shared]) for each in (misled, revised, expected)
    )
    assert np.count_nonzero(abs(before - wanted) > 0.1) > 100
    assert after == pytest.approx(wanted, abs=0.02)


def test_a_log_with_derived_features_is_learned_again_to_the_bit():
    trial = Vandalism(shops(1, 0.1), aimed=False, count=0)
    records = list(trial.records(None))
    repeat = next(each for each in reversed(records) if "label" in each) | {"by": "eve"}
    engine, probes = trial.taught([*records, repeat]), batch_of(records[-100:])
    before = predictions(engine.predict(probes))
    assert undo(engine, by="eve")["labels"] == 1
    assert engine.log.admissions.taken
    assert predictions(engine.predict(probes)) == before


def test_the_verdicts_follow():
    misled, undone, corrected = Vandalism(shops(0, 0.2), aimed=False, count=200).measure()
    assert max(undone, corrected) <= 0.03 < misled


def test_each_shard_revises_its_copies_of_the_others_events():
    trial = Vandalism(shops(1, 0.15), aimed=False, count=100)

    def taught(label):
        service = Service({"fields.time": None, "fields.keys": ["shop"]})
        records = list(trial.records(label))
        for first, shard in product(range(0, len(records), 150), range(SHARDS)):
            service.send(
                shard, [r for r in records[first : first + 150] if r["id"] % SHARDS == shard]
            )
            service.deliver_all()
        return service

    service, clean = taught("failed"), taught(None).engines[0]
    misled, request = logged_and_waiting(service.engines[0]), Undo.of(service.fields, by="vandal")
    for shard in range(SHARDS):
        service.begin(shard, request)
    service.finish()
    revised, expected = logged_and_waiting(service.engines[0]), logged_and_waiting(clean)
    shared = revised.keys() & expected.keys()
    before, after = (
        sum(abs(each[k] - expected[k]) > 0.1 for k in shared) for each in (misled, revised)
    )
    assert after < before / 3 > 20
