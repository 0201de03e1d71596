"""Which labels become classes. When the slots are full, only a label that recurs gets one."""

import numpy as np

from streamclf.engine.retraction.coordinator import Retractions
from streamclf.engine.retraction.parts import EngineParts
from streamclf.features import events
from streamclf.features.classes import TOO_MANY_CLASSES, UNLISTED_CLASS
from streamclf.features.encoder import Encoded
from streamclf.jit import Ints

_LOOK_AHEAD = 4096  # How many rows with new labels are refused in one go.


class ClassSlots:
    """It gives slots out, and keeps every part of an engine in step with them."""

    def __init__(self, parts: EngineParts, retractions: Retractions) -> None:
        self._parts, self._retractions = parts, retractions

    def take(self, label: str) -> int:
        """Give the slot of a class, a new one if need be, or -1 if there is no room for it."""
        classes = self._parts.learner.classes
        if (slot := classes.find(label)) >= 0:
            return slot
        if classes.full and not self._drop_rare_classes():
            return -1
        slot = classes.add(label)
        self.follow()
        return slot

    def take_default(self) -> None:
        """Give `labels.default` its slot, in an engine that is new or has just been restored."""
        if (default := self._parts.config.labels.default) is not None:
            self._parts.join.policy.default = self.take(default)
            self.follow()

    def follow(self) -> None:
        """Tell the scores and the join that the classes have changed."""
        self._parts.evaluator.set_classes(self._parts.learner.classes)
        policy, positive = self._parts.join.policy, self._parts.evaluator.positive
        policy.censors = policy.default >= 0 and positive not in (-1, policy.default)

    def refuse_unlisted(self, encoded: Encoded) -> None:
        """Refuse the rows whose labels are not in `labels.classes`."""
        allows = self._parts.config.labels.allows
        if unlisted := [at for at, label in enumerate(encoded.labels) if not allows(label)]:
            head = encoded.events.head
            rows = np.isin(head["label"], unlisted) & (head["kind"] != events.BAD)
            for row in np.flatnonzero(rows).tolist():
                encoded.refuse(row, UNLISTED_CLASS)

    def admit(self, encoded: Encoded, row: int, slots: Ints) -> None:
        """Put the label of a row into `slots`, or else refuse the row."""
        classes, wanted = self._parts.learner.classes, encoded.events.head[row].label
        label = encoded.labels[wanted]
        if not classes.full or classes.find(label) >= 0:
            slots[wanted] = self.take(label)
        elif not classes.is_candidate(label):
            self._refuse_new_labels(encoded, row, slots)
        elif self.take(label) >= 0:
            slots[:] = classes.find_all(encoded.labels)
        else:
            encoded.refuse(row, TOO_MANY_CLASSES)

    def _refuse_new_labels(self, encoded: Encoded, first: int, slots: Ints) -> None:
        """Refuse the rows whose labels are new, up to the first whose label recurs."""
        classes, head = (
            self._parts.learner.classes,
            encoded.events.head[first : first + _LOOK_AHEAD],
        )
        unknown = (head["label"] >= 0) & (slots[head["label"]] < 0) & (head["kind"] != events.BAD)
        for row in np.flatnonzero(unknown).tolist():
            label = encoded.labels[head[row].label]
            if classes.find(label) >= 0 or classes.is_candidate(label):
                return
            classes.add_candidate(label)
            encoded.refuse(first + row, TOO_MANY_CLASSES)

    def _drop_rare_classes(self) -> bool:
        _, learner, evaluator, join, log, _ = self._parts
        self._retractions.settle()
        dropped = learner.classes.drop_rare(evaluator.learned, join.policy.default)
        if dropped:
            learner.announce_names()
            learner.model.forget([], dropped)
            for part in learner.deriver, evaluator, join, log:
                part.forget_classes(dropped)
            self._retractions.corrector.follow_log()
        return bool(dropped)
