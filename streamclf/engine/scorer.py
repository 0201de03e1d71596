"""Verdicts and prequential scores for the plans that have run."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf.config import Config
from streamclf.features.classes import Classes
from streamclf.jit import Floats, Ints, StructArray
from streamclf.jit.arrays import State, adopt, copied, named
from streamclf.metrics import tally
from streamclf.metrics.drift import Drift
from streamclf.metrics.tally import Tally


class Scorer:
    def __init__(self, config: Config, reports_drift: bool) -> None:
        self._config = config
        self.tally = tally.create(config.metrics.recent)
        self._drift = Drift() if reports_drift else None
        self.cutoffs = np.zeros(1, tally.CUTOFFS)
        self.fit(Classes())

    def fit(self, classes: Classes) -> None:
        """Called when the classes have changed."""
        verdicts = self._config.verdicts
        positive = classes.find(verdicts.positive)
        expected = positive >= 0 or "positive" in verdicts.model_fields_set
        self.cutoffs[0] = verdicts.above, verdicts.below, verdicts.min_examples, positive, expected
        self.tally = tally.resized(self.tally, len(classes.names))

    def judge(self, steps: StructArray, routes: StructArray, proba: Floats, counted: bool) -> None:
        """Unless `counted`, the steps only predict, and leave no trace."""
        counts = self.tally if counted else self.tally._replace(totals=np.zeros(1, tally.TOTALS))
        errors = np.empty(len(steps), np.uint8)
        scored = tally.judge(counts, self.cutoffs, steps, routes, proba, errors)
        if scored and self._drift:
            self._drift.update(errors[:scored], int(self.tally.totals[0].scored))

    def copy(self) -> Tally:
        return Tally(*map(copied, self.tally))

    @property
    def drift(self) -> dict[str, Any] | None:
        return {"count": self._drift.count, "at": self._drift.at} if self._drift else None

    def merge(self, other: "Scorer", slots: Ints) -> None:
        """Add another shard's lifetime scores."""
        joined = tally.joined(self.tally, other.tally, slots, len(self.tally.confusion))
        joined.marks["written"] = self.tally.marks["written"]
        self.tally = joined._replace(recent=self.tally.recent)

    def state(self) -> State:
        state = named("tally", self.tally)
        if self._drift:
            state["drift.marks"] = np.array([self._drift.count, *self._drift.at])
            state["drift.errors"] = np.array(self._drift.errors, np.uint8)
        return state

    def restore(self, state: Mapping[str, NDArray[Any]], scores: bool) -> None:
        """After `fit`. Without `scores`, only the counts of what has been learned."""
        recent = np.zeros(len(state["tally.recent"]), tally.SCORE)
        saved = adopt("tally", self.tally._replace(recent=recent), state)
        if not scores:
            self.tally.learned[:], self.tally.marks["known"] = saved.learned, saved.marks["known"]
            return
        if len(recent) != len(self.tally.recent):
            saved.marks["written"] = 0
            saved = saved._replace(recent=self.tally.recent)
        self.tally = saved
        if self._drift:
            count, *at = state["drift.marks"].tolist()
            self._drift = Drift(count, at, state["drift.errors"].tobytes())
