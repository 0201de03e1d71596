"""The upkeep of an engine's example log, and of the counts by labeller that are read from it."""

import numpy as np

from streamclf.engine.checkpoint import Checkpoint
from streamclf.engine.retraction.coordinator import Retractions
from streamclf.engine.retraction.parts import EngineParts
from streamclf.features import events
from streamclf.features.encoder import Encoded
from streamclf.join.logged_labels import LoggedLabels, given_in
from streamclf.join.plan import Plan
from streamclf.persist.state import State


class LogKeeper:
    """It begins and ends the log's generations, once whatever is learning from them has settled."""

    def __init__(self, parts: EngineParts, retractions: Retractions) -> None:
        self._parts, self._retractions = parts, retractions
        self._log, self._labellers = parts.log, parts.labellers

    def close(self) -> None:
        """Keep no log, where nobody could ever correct, undo or erase what is in it."""
        if not self._log.half:
            return
        self._retractions.abandon()
        self._retractions.settle()
        self._log.close()
        self._retractions.corrector.follow_log()

    def with_room(self) -> LoggedLabels:
        """Give the rows to which the next plan appends."""
        _, learner, evaluator, join, log, _ = self._parts
        # A generation grows on while the model is learned again, rather than wait for that.
        if log.is_due(stretch=2 if self._retractions.is_stale else 1):
            self._retractions.settle()
            log.begin(Checkpoint.of(learner, evaluator, join.events, join.clock))
            self._retractions.corrector.follow_log()
        log.admissions.note(learner, join.events, log.newest)
        return log.for_plan()

    def count_labellers(self, plan: Plan, encoded: Encoded) -> None:
        """Count the labels of a plan that has run."""
        first = plan.cursor[0].start
        head = encoded.events.head[first : plan.cursor[0].row]
        labelled = np.flatnonzero((head["label"] >= 0) & (head["kind"] != events.BAD)) + first
        if names := encoded.labellers:
            self._labellers.meet(name for row in labelled.tolist() if (name := names[row]))
        self._labellers.count(given_in(plan.log, plan.steps.head["choice"], plan.answers.proba))

    def states(self) -> dict[str, State]:
        """Give its parts of the engine's state."""
        saved = {"log": self._log.state(), "labellers": self._labellers.state()}
        return saved | {"retractions": self._retractions.state()}

    def restore(self, saved: State, scores: bool) -> None:
        """Take its parts from an engine's state, after the rest. Format 1 has none of them."""
        _, learner, evaluator, join, log, labellers = self._parts
        if "log" in saved.parts:
            log.restore(saved.parts["log"], len(learner.classes.names))
            labellers.restore(saved.parts["labellers"])
            self._retractions.restore(saved.parts["retractions"])
        if not scores and log.generations:
            log.inherit(evaluator.state(), -join.events_in(saved.parts["join"]))
        if not log.half:
            self._retractions.settle()
            log.close()
        self._retractions.corrector.follow_log()
        if not log.generations and evaluator.learned.any():
            now_ms = int(join.clock.now_ms - join.clock.offset_ms)
            log.departed.add(now_ms, np.array([*labellers.tallies], np.int64))
        if not scores:
            labellers.tallies.clear()
