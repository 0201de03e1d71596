"""Giving labels their class slots.

When none is free, a new label is refused. One that recurs displaces classes that never did, so that
endless new labels neither grow the model nor keep a real class out.
"""

from typing import TYPE_CHECKING

import numpy as np

from streamclf import limits
from streamclf.features import events
from streamclf.features.classes import Classes
from streamclf.features.encoder import Encoded
from streamclf.jit import Ints
from streamclf.metrics import tally

if TYPE_CHECKING:
    from streamclf.engine.engine import Engine

TOO_MANY_CLASSES = f"more than {limits.CLASSES} classes; is the right field the label?"
_LOOK_AHEAD = 4096


def admit(engine: "Engine", encoded: Encoded, row: int, slots: Ints) -> None:
    """Put the label of a row into `slots`, or else refuse the row."""
    classes, wanted = engine.learner.classes, encoded.events.head[row].label
    label = encoded.labels[wanted]
    if not classes.full or classes.find(label) >= 0:
        slots[wanted] = slot_for(engine, label)
    elif not classes.has_knocked(label):
        _turn_away(classes, encoded, row, slots)
    elif slot_for(engine, label) >= 0:
        slots[:-1] = list(map(classes.find, encoded.labels))
    else:
        encoded.refuse(row, TOO_MANY_CLASSES)


def _turn_away(classes: Classes, encoded: Encoded, first: int, slots: Ints) -> None:
    """Refuse the rows whose labels are new, up to the first whose label recurs."""
    head = encoded.events.head[first : first + _LOOK_AHEAD]
    unknown = (head["label"] >= 0) & (slots[head["label"]] < 0) & (head["kind"] != events.BAD)
    for row in np.flatnonzero(unknown).tolist():
        label = encoded.labels[head[row].label]
        if classes.find(label) >= 0 or classes.has_knocked(label):
            return
        classes.knock(label)
        encoded.refuse(first + row, TOO_MANY_CLASSES)


def slot_for(engine: "Engine", label: str) -> int:
    """The slot of a class, new if need be, for which stray ones may be dropped; or -1."""
    learner = engine.learner
    if (slot := learner.classes.find(label)) >= 0:
        return slot
    if learner.classes.full:
        dropped = learner.classes.drop_strays(engine.scorer.tally.learned, engine.cursor[0].default)
        if not dropped:
            return -1
        learner.fit()
        learner.model.forget([], dropped)
        tally.forget(engine.scorer.tally, dropped)
        engine.waiting.forget_classes(dropped)
    slot = learner.classes.add(label)
    engine.scorer.fit(learner.classes)
    return slot
