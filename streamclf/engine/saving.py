"""An engine to a snapshot, and back."""

from typing import TYPE_CHECKING, Any

from streamclf.config import saved as saved_settings
from streamclf.features.classes import Classes
from streamclf.jit.arrays import as_dict, copied
from streamclf.persist.snapshot import Snapshot
from streamclf.persist.state import State

if TYPE_CHECKING:
    from streamclf.engine.engine import Engine


def capture(engine: "Engine", extra: dict[str, Any], remembered: bool) -> Snapshot:
    state, counts = engine.learner.state() | engine.scorer.state(), as_dict(engine.counts)
    if remembered:
        state |= engine.waiting.state()
    else:
        counts |= {"waiting": 0, "early": 0}
    facts = {
        "classes": engine.learner.classes.names,
        "classes_by_age": engine.learner.classes.by_age,
        "classes_refused": list(engine.learner.classes.refused),
        "counts": counts,
        "now_ms": int(engine.cursor[0].now_ms),
        "quiet": int(engine.cursor[0].since_label),
        "taken": engine.taken,
    }
    parts = {"encoder": engine.learner.encoder.state(), "model": engine.learner.model.state()}
    tree = State(facts=facts, arrays=state, parts=parts)
    for part in tree.walk():
        part.arrays = {name: copied(array) for name, array in part.arrays.items()}
    return Snapshot(saved_settings.saved(engine.config), tree, extra)


def fill(engine: "Engine", snapshot: Snapshot, scores: bool) -> None:
    """Make a new engine the one that was captured."""
    facts, state = snapshot.state.facts, snapshot.state.arrays
    classes = Classes(facts["classes"], facts["classes_by_age"], facts["classes_refused"])
    engine.learner.restore(classes, snapshot.state)
    engine.scorer.fit(engine.learner.classes)
    engine.scorer.restore(state, scores)
    engine.cursor["now_ms"], engine.cursor["since_label"] = facts["now_ms"], facts["quiet"]
    if not scores:
        return
    engine.taken = facts["taken"]
    for name, count in facts["counts"].items():
        engine.counts[name] = count
    if "memory.marks" in state:
        engine.waiting.restore(state)
