"""Prequential evaluation (Dawid 1984): verdicts, scores and drift for the steps that have run."""

from typing import Self

import numpy as np

from streamclf.config import Config
from streamclf.features.classes import Classes
from streamclf.jit import Floats, Ints, StructArray
from streamclf.metrics import accumulators
from streamclf.metrics.drift import DriftDetector
from streamclf.metrics.groups import GroupScores
from streamclf.metrics.quota import Quota
from streamclf.metrics.verdicts import CUTOFFS
from streamclf.persist.state import State


class Evaluator:
    def __init__(self, config: Config, detects_drift: bool) -> None:
        self._config = config
        self.accumulators = accumulators.create(config.metrics.recent)
        self.drift = DriftDetector() if detects_drift else None
        self.quota = Quota(config.verdicts.rate) if config.verdicts.rate else None
        self.groups = GroupScores(config.metrics.by) if config.metrics.by else None
        self.ranks_trials = False
        """Whether the quota follows predictions that are not counted, as those of a file."""
        self.cutoffs = np.zeros(1, CUTOFFS)
        self.set_classes(Classes())

    @property
    def learned(self) -> Ints:
        """How many examples of each class slot the model has."""
        return self.accumulators.learned

    @property
    def positive(self) -> int:
        """The slot of `verdicts.positive`, or -1."""
        return int(self.cutoffs[0].positive)

    @property
    def cutoff(self) -> float:
        """The probability from which the verdict is now the positive class."""
        return (self.quota and self.quota.cutoff) or self._config.verdicts.above

    def set_classes(self, classes: Classes) -> None:
        """Follow a change of the classes."""
        verdicts, cutoffs = self._config.verdicts, self.cutoffs[0]
        cutoffs.above, cutoffs.below = verdicts.above, verdicts.below
        cutoffs.min_examples, cutoffs.by_rate = verdicts.min_examples, bool(verdicts.rate)
        cutoffs.positive = classes.find(verdicts.positive)
        cutoffs.expected = cutoffs.positive >= 0 or "positive" in verdicts.model_fields_set
        self.accumulators = accumulators.resized(self.accumulators, len(classes.names))
        if self.groups:
            self.groups.resize(len(classes.names))
        if cutoffs.positive >= 0:
            accumulators.rank_by(self.accumulators, int(cutoffs.positive))

    def forget_classes(self, slots: list[int]) -> None:
        accumulators.forget(self.accumulators, slots)
        if self.groups:
            self.groups.forget_classes(slots)

    def evaluate(self, steps: StructArray, routes: StructArray, proba: Floats, trial: bool) -> None:
        """Finish and score the steps' answers. Those of a `trial` are not counted."""
        counts = self.accumulators
        if trial:
            counts = counts._replace(sums=np.zeros(1, accumulators.SUMS))
        if self.quota and self.cutoffs[0].positive >= 0:
            self.quota.flag(self.cutoffs, steps, routes, proba, trial and not self.ranks_trials)
        errors = np.empty(len(steps), np.uint8)
        scored = accumulators.evaluate(counts, self.cutoffs, steps, routes, proba, errors)
        if self.groups and not trial:
            self.groups.evaluate(steps, routes, proba)
        if scored and self.drift:
            self.drift.update(errors[:scored], int(counts.sums[0].scored))

    def merge(self, other: Self, slots: Ints) -> None:
        """Add another shard's lifetime scores. Its class `c` is `slots[c]` here."""
        own = self.accumulators
        joined = accumulators.joined(own, other.accumulators, slots, len(own.confusion))
        joined.status["written"] = own.status["written"]
        self.accumulators = joined._replace(recent=own.recent)
        if self.groups and other.groups:
            self.groups.merge(other.groups, slots)

    def set_learned(self, learned: Ints) -> None:
        """Say how many examples of the first class slots the model has. It has none of the rest."""
        self.learned[:], self.learned[: len(learned)] = 0, learned
        self.accumulators.status["known"] = np.count_nonzero(learned)

    def adopt(self, other: Self, classes: Classes) -> None:
        """Take over the scores of one that has seen the same labels, but not every prediction."""
        other.accumulators.sums["abstained"] = self.accumulators.sums["abstained"]
        other.quota = self.quota
        if self.groups and other.groups:
            self.groups.adopt_scores(other.groups)
            other.groups = self.groups
        self.restore(other.state(), classes, scores=True)

    @staticmethod
    def classes_in(saved: State) -> int:
        """Tell how many class slots a `state` has."""
        return len(saved.parts["scores"].arrays["learned"])

    def state(self) -> State:
        optional = {"drift": self.drift, "quota": self.quota, "groups": self.groups}
        parts = {name: part.state() for name, part in optional.items() if part}
        facts = {"positive": self._config.verdicts.positive} if self.quota else {}
        return State(facts=facts, parts={"scores": accumulators.state(self.accumulators)} | parts)

    def restore(self, saved: State, classes: Classes, scores: bool) -> None:
        """Take over a `state`; without `scores`, only the counts of what has been learned."""
        saved.require("evaluator", 1)
        self.set_classes(classes)
        if self.quota:
            self._restore_quota(self.quota, saved, len(classes.names))
        recent = self._config.metrics.recent
        restored = accumulators.restore(saved.parts["scores"], len(classes.names), recent)
        if not scores:
            self.set_learned(restored.learned)
            return
        self.accumulators = restored
        self.set_classes(classes)
        if self.groups:
            self.groups.restore(saved.parts.get("groups"))
        if self.drift and "drift" in saved.parts:
            self.drift.restore(saved.parts["drift"])

    def _restore_quota(self, quota: Quota, saved: State, classes: int) -> None:
        """Take over the saved quota or, where there was none for this class, the recent odds."""
        if saved.facts.get("positive") == self._config.verdicts.positive:
            quota.restore(saved.parts["quota"])
        elif (positive := int(self.cutoffs[0].positive)) >= 0:
            counts = accumulators.restore(saved.parts["scores"], classes)
            accumulators.rank_by(counts, positive)
            scores = np.roll(accumulators.recent_scores(counts), -counts.status[0].written)
            quota.seed(scores["odds"][scores["choice"] >= 0])
