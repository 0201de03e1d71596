import numpy as np
import pytest

from streamclf import limits
from streamclf.engine import Engine
from tests.engine.retraction.support import beliefs, engine_after, post, undo
from tests.engine.streams import random_settings, random_stream
from tests.support import batch_of, configured, feed, predictions


@pytest.mark.parametrize(
    ("model", "seed"), [("nb", 0), ("nb", 1), ("knn", 2), ("auto", 3), ("auto", 4)]
)
def test_any_stream_is_learned_again_to_the_bit(model, seed):
    rng = np.random.default_rng(seed)
    settings, records = random_settings(rng, model), random_stream(rng, 600)
    engine = Engine(configured(settings | {"fields.labeller": "by", "labels.memory_mb": 64}))
    engine.process(batch_of(records))
    probes = batch_of([record for record in records[:80] if isinstance(record, dict)])
    feed(engine, [{"id": "last", "x": 1, "label": "c1"}, {"id": "last", "label": "c1"}])
    engine.corrector.relearn()
    before = predictions(engine.predict(probes, live=True)), engine.metrics()
    feed(engine, [{"id": "last", "label": "c1", "by": "eve"}])
    assert undo(engine, by="eve")["labels"] == 1
    assert predictions(engine.predict(probes, live=True)) == before[0]
    # A model that has learned with hindsight did not give the predictions that were first scored.
    for score in ["scored", "learned", "accuracy", "confusion"][: 2 if model == "auto" else None]:
        assert engine.metrics()[score] == before[1][score]


def test_classes_that_were_dropped_stay_out(rng):
    honest = [post(rng, n, n % 2) | {"label": ["ham", "spam"][n % 2]} for n in range(30)]
    junk = [{"x": 1, "label": f"junk{n}", "by": "eve"} for n in range(limits.CLASSES)]
    engine = engine_after([*honest, *junk, *junk[-2:], *junk[-2:]])
    assert "junk0" not in engine.classes
    undo(engine, by="eve")
    assert engine.classes == ["ham", "spam"]
    for ours, theirs in zip(beliefs(engine), beliefs(engine_after(honest)), strict=True):
        assert ours == pytest.approx(theirs)
