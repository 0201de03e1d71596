"""The smallest useful model, as an example of what a new one has to implement."""

import numpy as np

from streamclf.jit.arrays import grown
from streamclf.models.base import CORRECT, LEARN, PREDICT, Model
from streamclf.persist.state import State


class Majority(Model):
    """Predicts the class that has had the most examples."""

    def __init__(self, config):
        self._counts = np.zeros(0, np.int64)

    def resize(self, columns, classes):
        self._counts = grown(self._counts, (max(classes, len(self._counts)),))

    def run(self, steps, answers):
        for step, proba in zip(steps.head, answers.proba, strict=True):
            counts = self._counts[: step.classes]
            if step.action & PREDICT:
                proba[: step.classes] = counts / max(counts.sum(), 1)
                step.choice = counts.argmax() if counts.any() else -1
            if step.action & CORRECT:
                counts[step.previous] = max(counts[step.previous] - 1, 0)
            if step.action & (LEARN | CORRECT):
                counts[step.label] += 1

    def forget(self, columns, classes):
        self._counts[list(classes)] = 0

    def explain(self, steps, index, names):
        return {"examples": dict(zip(names.classes, self._counts.tolist(), strict=False))}

    def describe(self, names):
        return {"fields": {}}

    @property
    def nbytes(self):
        return self._counts.nbytes

    def state(self):
        return State(arrays={"counts": self._counts})

    def restore(self, state):
        state.require("majority model", 1)
        state.load_into("counts", self._counts)
