"""How the join's store packs events, and its saved form."""

import numpy as np
import pytest

from streamclf.engine import Engine
from streamclf.errors import UserError
from streamclf.features.events import id_of
from streamclf.join.store import unpacked
from tests.join.reference import Recorder
from tests.support import batch_of, configured, engine_with, feed


def test_a_waiting_events_logits_go_by_the_names_of_the_members():
    class Numbering(Recorder):
        def run(self, steps, answers):
            self.logits = answers.logits[0, 0].tolist()
            answers.proba[:], answers.logits[:] = 1, [1, 2, 3]

    class Reordered(Numbering):
        logit_names = ("c", "new", "a")

    config = configured({"labels.history_mb": 0})  # These models cannot be copied for undo.
    before, after = (Engine(config, model()) for model in (Numbering, Reordered))
    before.class_slots.take("ham"), after.class_slots.take("ham")
    feed(before, [{"id": "e", "x": 1}])
    after.join.restore(before.join.state(), classes=1)
    feed(after, [{"id": "e", "label": "ham"}])
    assert after.learner.model.logits == [3, 0, 1]


def test_logits_follow_their_classes_through_a_sweep_and_a_merge():
    class ByClass(Recorder):
        def run(self, steps, answers):
            self.logits = answers.logits[0].tolist()
            answers.proba[:] = 1
            answers.logits[:] = np.outer(np.arange(answers.logits.shape[1]), [1, 0, -1])

    one, other = (Engine(configured({"labels.history_mb": 0}), ByClass()) for _ in range(2))
    for engine, classes in (one, "abc"), (other, "cb"):
        for name in classes:
            engine.class_slots.take(name)
    feed(other, [{"id": name, "x": 1} for name in "def"])
    other.join.erase(np.array([0]))
    one.merge(other)
    feed(one, [{"id": "f", "label": "a"}])
    assert one.learner.model.logits == [[0, 0, 0], [1, 0, -1], [0, 0, 0]]


@pytest.mark.parametrize(
    ("array", "field"),
    [("layouts", "last")]
    + [("entries", name) for name in ("first", "token_count", "id_length", "label", "layout")]
    + [("entries", name) for name in ("proba", "logits", "classes", "choice", "verdict")],
)
def test_an_entry_that_points_out_of_bounds_never_reaches_a_kernel(array, field):
    engine = engine_with()
    feed(engine, [{"x": 1, "label": "a"}, {"x": 2, "label": "b"}, {"id": "e", "x": 1}])
    snapshot = engine.snapshot()
    snapshot.state.parts["join"].parts["store"].arrays[array][field][-1] = np.int16(999)
    with pytest.raises(UserError, match="damaged"):
        Engine.restore(snapshot, engine.config)


def varied_records(rng, count):
    """Each has some of the fields, in some order, and one of a few tenants and labellers."""
    for n in range(count):
        fields = {
            name: rng.normal() for name in rng.permutation(list("wxyz"))[: rng.integers(1, 5)]
        }
        text = {"text": " ".join(rng.choice(list("abcdefg"), 9))} if n % 3 else {}
        who = {"forum": f"f{rng.integers(3)}", "by": f"m{rng.integers(3)}"}
        yield {"id": "e" * (n % 5) + str(n), **fields, **text, **who}


def contents(held, row):
    event = held.head[row]
    return (
        event[["key", "fingerprint", "weight", "labeller", "tenant", "group", "kind"]].item(),
        held.features[event["first"] : event["last"]].tolist(),
        held.tokens[event["first_token"] : event["last_token"]].tolist(),
        id_of(held, row),
    )


def test_events_come_out_as_they_went_in_after_gaps_are_closed_and_after_a_restart(rng):
    engine = engine_with({"fields.tenant": "forum", "fields.labeller": "by", "metrics.by": "forum"})
    encoded = engine.prepare(batch_of(list(varied_records(rng, 400))))
    engine.process(encoded)
    kept = np.flatnonzero(rng.random(400) < 0.6)
    engine.join.erase(np.setdiff1d(np.arange(400), kept))
    for each in engine, Engine.restore(engine.snapshot(), engine.config):
        held = unpacked(each.join.store, np.arange(len(kept)))
        assert [contents(held, row) for row in range(len(kept))] == [
            contents(encoded.events, row) for row in kept
        ]
        assert each.join.nbytes == each.join.store.totals[0].pending_bytes


def test_a_waiting_event_takes_eight_bytes_for_each_number():
    sizes = []
    for width in 10, 50:
        engine = engine_with()
        feed(engine, [{"id": n, **dict.fromkeys(map(str, range(width)), 0.5)} for n in range(1000)])
        sizes.append(engine.join.nbytes / 1000)
    assert sizes[0] < 200
    assert sizes[1] - sizes[0] == pytest.approx(8 * 40, abs=1)


def test_events_that_share_no_layout_stay_within_the_budget(rng):
    engine = engine_with({"labels.memory_mb": 1})
    for batch in range(12):
        names = rng.integers(200, size=(1000, 12)).astype(str).tolist()
        feed(
            engine, [{"id": f"{batch}/{n}"} | dict.fromkeys(own, 1) for n, own in enumerate(names)]
        )
        assert engine.join.nbytes <= 1 << 20
    assert engine.metrics()["labels"]["expired"]
