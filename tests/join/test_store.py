"""The saved form of the join's store."""

import numpy as np
import pytest

from streamclf.engine import Engine
from streamclf.errors import UserError
from tests.join.reference import Recorder
from tests.support import configured, engine_with, feed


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


@pytest.mark.parametrize(
    ("array", "field"),
    [("head", name) for name in ("last", "last_token", "id_end", "label")]
    + [("entries", name) for name in ("proba", "logits", "classes", "choice", "verdict")],
)
def test_an_entry_that_points_out_of_bounds_never_reaches_a_kernel(array, field):
    engine = engine_with()
    feed(engine, [{"x": 1, "label": "a"}, {"x": 2, "label": "b"}, {"id": "e", "x": 1}])
    snapshot = engine.snapshot()
    snapshot.state.parts["join"].parts["store"].arrays[array][field][-1] = np.int16(999)
    with pytest.raises(UserError, match="damaged"):
        Engine.restore(snapshot, engine.config)
