"""Learning the log again after corrections, so that the wrong labels leave no trace.

`join.corrections` says when. A short log, or any after a burst of corrections, is learned before
the next event is predicted. Otherwise a thread learns it, and takes over at a later count of
events. Until then the model answers as its own CORRECT steps have left it. Scores are not made
again: they are those of the predictions that were given.

While relearning is due before the next event, nothing that is recorded depends on the model. So a
question that changes nothing may have it done early, as a *preview*, and the event does it again if
the log has grown since.
"""

import msgspec

from streamclf.engine.retraction import hindsight
from streamclf.engine.retraction.job import Outset, RelearningJob
from streamclf.engine.retraction.parts import EngineParts
from streamclf.join import corrections, logged_labels
from streamclf.join.corrections import NEVER
from streamclf.persist.state import State

_ROWS_AN_EVENT = 8  # A thread has one event's time for each so many rows.
_PREVIEWED_ROWS = 1 << 19  # Past so many, a preview waits until the corrections have doubled.
_FORGIVING_MS = 3_600_000  # A service with few events would never repay its debt, so time does.


class _Preview(msgspec.Struct):
    outset: Outset | None = None
    corrections: int = 0
    rows: int = 0
    """How many have been learned for previews, since the last event."""


class Corrector:
    def __init__(self, parts: EngineParts) -> None:
        self._parts, self._schedule = parts, parts.join.corrections
        self._job: RelearningJob | None = None
        self._preview = _Preview()
        self._forgiven_ms = 0
        self.suspended = False
        """An undo or an erasure is learning the log again."""

    @property
    def is_busy(self) -> bool:
        return self._job is not None

    @property
    def _is_awaited(self) -> bool:
        """Whether the next event waits for a new model."""
        is_due = self._parts.join.events >= self._schedule.due_at
        return bool(is_due and self._schedule.at_once and not self.suspended)

    def before_batch(self, received_ms: int) -> None:
        schedule, events = self._schedule, self._parts.join.events
        if received_ms - self._forgiven_ms > _FORGIVING_MS:
            self._forgiven_ms = received_ms
            if schedule.repaid_at > events:
                schedule.repaid_at = events
                schedule.due_at = events if schedule.pending else NEVER
        if self._job:
            self._job.start()

    def before_event(self) -> None:
        """Do what `corrections.is_due` has ended a plan for."""
        schedule, events = self._schedule, self._parts.join.events
        if self.suspended:
            schedule.due_at = NEVER  # `after_edit` takes it up.
        elif self._is_awaited:
            self.relearn()
        elif events >= schedule.adopt_at:
            self.settle()
        elif self._job:
            schedule.due_at = schedule.adopt_at
        elif outset := self._take_on():
            self._job = RelearningJob(self._parts, outset, edited=False)
            schedule.adopt_at = events + 1 + self._rows(outset) // _ROWS_AN_EVENT
            self._job.start()

    def relearn(self) -> None:
        """Learn the log again now, if any correction waits for that."""
        if self._schedule.pending and not self.suspended:
            previewed = self._preview.outset
            self._drop_job()
            if (outset := self._take_on()) and outset != previewed:
                RelearningJob(self._parts, outset, edited=False).adopt()

    def preview(self, exact: bool = False) -> None:
        """Give the model now what the next event would wait for.

        Unless it is `exact`, it may still differ by how later labels have been learned.
        """
        if not self._is_awaited:
            return
        last, pending = self._preview, int(self._schedule.pending)
        wanted = 2 * last.corrections if last.rows > _PREVIEWED_ROWS else last.corrections + 1
        if (exact or pending >= wanted) and (outset := self._outset()) and outset != last.outset:
            RelearningJob(self._parts, outset, edited=False).adopt()
            self._preview = _Preview(outset, pending, last.rows + self._rows(outset))

    def settle(self) -> None:
        """Finish what is awaited or has begun, since the log or the model is about to change."""
        if self._is_awaited:
            self.relearn()
        elif self._job:
            self._job.adopt()
            self._drop_job()

    def before_edit(self) -> None:
        """Make way for an undo or an erasure, which must not wait for a thread."""
        if self._is_awaited:
            self.relearn()
        elif self._job:
            self._drop_job()
            self._ask_again()

    def after_edit(self, job: RelearningJob) -> None:
        """Go on from a job that has learned an edited log, and most of its corrections with it."""
        logs, self.suspended = self._parts.logged, False
        self._schedule.due_at, self._schedule.pending = NEVER, 0
        spans_both = len(logs) > 1 and hindsight.first_corrected(logs) == 0
        if self._parts.learner.model.keeps_traces and (
            spans_both or len(hindsight.correcting(job.later_rows()))
        ):
            self._ask_again()

    def follow_log(self) -> None:
        """Take note of the log's generations, which have changed."""
        logs, schedule = self._parts.logged, self._schedule
        schedule.older_rows = sum(map(logged_labels.length, logs[:-1]))
        schedule.wanted = bool(self._parts.log.half) and self._parts.learner.model.keeps_traces
        if not schedule.wanted:
            schedule.due_at, schedule.pending = NEVER, 0

    def _ask_again(self) -> None:
        schedule = self._schedule
        schedule.due_at, schedule.at_once = self._parts.join.events, False
        schedule.pending = max(schedule.pending, 1)

    def _drop_job(self) -> None:
        self._job, self._schedule.adopt_at = None, NEVER

    def _outset(self) -> Outset | None:
        first = hindsight.first_corrected(self._parts.logged)
        return None if first is None else Outset.now(self._parts, first)

    def _rows(self, outset: Outset) -> int:
        return sum(map(logged_labels.length, self._parts.logged[outset.generation :]))

    def _take_on(self) -> Outset | None:
        """Pay for the pending corrections. There is no outset if their labels have left the log."""
        schedule, outset, self._preview = self._schedule, self._outset(), _Preview()
        schedule.due_at, schedule.pending, schedule.run = NEVER, 0, 0
        corrections.charge(schedule, self._parts.join.events, self._rows(outset) if outset else 0)
        return outset

    def state(self) -> State:
        job = self._job and self._job.outset
        facts = {"job": job, "preview": self._preview, "forgiven_ms": self._forgiven_ms}
        return State(facts=msgspec.to_builtins(facts))

    def restore(self, saved: State) -> None:
        saved.require("relearning of corrections", 1)
        self._preview = msgspec.convert(saved.facts["preview"], _Preview)
        self._forgiven_ms = int(saved.facts["forgiven_ms"])
        if saved.facts["job"]:
            outset = msgspec.convert(saved.facts["job"], Outset)
            self._job = RelearningJob(self._parts, outset, edited=False)
