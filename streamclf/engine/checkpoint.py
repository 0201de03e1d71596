"""A copy of what labels have taught, from which the example log can be learned again."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from streamclf.config import Config
from streamclf.engine.learner import Learner
from streamclf.features.classes import Classes
from streamclf.features.events import check_slots
from streamclf.jit import Ints, Struct
from streamclf.metrics.evaluator import Evaluator
from streamclf.persist.state import State


@dataclass
class Checkpoint:
    """It has no names of fields or categories: the encoder that knows them runs ahead."""

    knowledge: State
    """The learner's."""
    scores: State
    learned: Ints
    """How many examples the model has of each class slot that was in use."""
    events: int
    """How many events had come."""
    since_label: int
    label_lag: int
    """These two are the stream clock's."""
    forgotten_classes: set[int] = field(default_factory=set)
    """The class slots that have since been given to other labels."""

    @classmethod
    def of(cls, learner: Learner, evaluator: Evaluator, events: int, clock: Struct) -> Self:
        learned = evaluator.learned[: len(learner.classes.names)].copy()
        knowledge, scores = learner.knowledge().copy(), evaluator.state().copy()
        return cls(knowledge, scores, learned, events, int(clock.since_label), int(clock.label_lag))

    @property
    def nbytes(self) -> int:
        return self.knowledge.nbytes + self.scores.nbytes

    def learner(self, like: Learner, config: Config, classes: Classes) -> Learner:
        """Make the learner that was copied. It shares the encoder of the one it is `like`."""
        learner = Learner(config, encoder=like.encoder)
        learner.classes = Classes(classes.names[: len(self.learned)])
        learner.restore_knowledge(self.knowledge.copy())
        if forgotten := self._forgotten():
            learner.model.forget([], forgotten)
        return learner

    def evaluator(self, like: Learner, config: Config, classes: Classes) -> Evaluator:
        evaluator = Evaluator(config, like.model.reports_drift)
        scored = Classes(classes.names[: Evaluator.classes_in(self.scores)])
        evaluator.restore(self.scores.copy(), scored, scores=True)
        evaluator.set_learned(self.learned)
        if forgotten := [slot for slot in self.forgotten_classes if slot < len(scored.names)]:
            evaluator.forget_classes(forgotten)
        return evaluator

    def rebase(self, scores: State, events_gained: int) -> None:
        """Go on from other scores, in a stream that counts its events from another point."""
        self.scores, self.events = scores.copy(), self.events + events_gained

    def _forgotten(self) -> list[int]:
        return sorted(slot for slot in self.forgotten_classes if slot < len(self.learned))

    def state(self) -> State:
        facts = {
            "events": self.events,
            "since_label": self.since_label,
            "label_lag": self.label_lag,
        }
        return State(
            facts=facts | {"forgotten_classes": sorted(self.forgotten_classes)},
            arrays={"learned": self.learned},
            parts={"knowledge": self.knowledge, "scores": self.scores},
        )

    @classmethod
    def restore(cls, saved: State, classes: int) -> Self:
        saved.require("checkpoint", 1)
        facts, learned = saved.facts, saved.array("learned", np.int64)
        check_slots(np.array([len(learned) - 1, *facts["forgotten_classes"]]), classes)
        events, since_label, label_lag = [
            int(facts[name]) for name in ("events", "since_label", "label_lag")
        ]
        knowledge, scores = saved.parts["knowledge"], saved.parts["scores"]
        return cls(
            knowledge,
            scores,
            learned,
            events,
            since_label,
            label_lag,
            set(facts["forgotten_classes"]),
        )
