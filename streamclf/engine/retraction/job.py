"""Learning the example log again on a thread, while the old model goes on answering.

No result depends on how long the thread takes, and a job that is saved half way just begins again.
"""

from concurrent.futures import Future
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streamclf.background import in_background
from streamclf.engine.admissions import Admission
from streamclf.engine.retraction import hindsight, key_history
from streamclf.engine.retraction.parts import EngineParts
from streamclf.engine.retraction.relearning import Relearner
from streamclf.features import columns
from streamclf.features.classes import Classes
from streamclf.features.derived.revision import Setting
from streamclf.join import logged_labels
from streamclf.join.logged_labels import LoggedLabels


class Outset(NamedTuple):
    """What a job starts from. Its thread must read nothing that goes on changing."""

    generation: int
    """It learns from this one's checkpoint,"""
    rows: int
    """up to this row of the newest generation."""
    admissions: list[Admission]
    setting: Setting

    @classmethod
    def now(cls, parts: EngineParts, generation: int) -> Self:
        parts.log.admissions.note(parts.learner, parts.join.events, parts.log.newest)
        rows, admissions = logged_labels.length(parts.log.newest), parts.log.admissions.taken
        return cls(generation, rows, admissions, key_history.setting_of(parts))


class RelearningJob:
    """If the log has been `edited`, the job also makes new scores and checkpoints."""

    def __init__(self, parts: EngineParts, outset: Outset, edited: bool) -> None:
        self._parts, self.outset, self._edited = parts, outset, edited

    def start(self) -> "Future[Relearner]":
        """Give the thread's work, which begins now if it has not yet."""
        return self._work

    @cached_property
    def _work(self) -> "Future[Relearner]":
        parts, (first, rows, admissions, setting) = self._parts, self.outset
        logs, start = parts.logged[first:], parts.log.generations[first].checkpoint
        marks = [np.ones(logged_labels.length(log), np.bool_) for log in logs]
        marks[-1][rows:] = False
        copy = logged_labels.gathered(list(zip(logs, marks, strict=True)))
        cut = len(marks[0]) if len(logs) > 1 and self._edited else None
        classes = parts.learner.classes.names

        def relearn() -> Relearner:
            relearner = Relearner(start, parts.learner, parts.config, Classes(classes), admissions)
            if relearner.learner.model.keeps_traces:
                key_history.foresee_corrections(copy, setting)
                hindsight.fold_corrections(copy, cut)
            relearner.run(copy, classes, cut)
            return relearner

        return in_background("relearning", relearn)

    def later_rows(self) -> LoggedLabels:
        """Copy what has been logged since the outset."""
        newest = self._parts.log.newest
        later = np.arange(logged_labels.length(newest)) >= self.outset.rows
        return logged_labels.gathered([(newest, later)])

    def adopt(self) -> None:
        """Wait for the new model, teach it what has been logged meanwhile, and let it take over."""
        parts, relearner = self._parts, self._work.result()
        names = parts.learner.classes.names
        relearner.run(self.later_rows(), names)
        relearner.follow(Classes(names))
        # A derived feature is admitted by its column, before any example has it.
        columns.add(relearner.learner.columns, key_history.setting_of(parts).keys)
        parts.learner.adopt(relearner.learner)
        key_history.restore_latest_labels(parts)
        relearner.set_pace(parts.join.clock, parts.join.events)
        if self._edited:
            for checkpoint in relearner.checkpoints:
                parts.log.generations[-1].checkpoint = checkpoint
            parts.evaluator.adopt(relearner.evaluator, parts.learner.classes)
