"""An engine for a Python program, which asks and teaches by separate calls that carry no ids.

A batch costs a hundred microseconds however small it is. So single events go through the engine's
own kernels in buffers that are used again, which costs a few.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf import limits
from streamclf.engine.engine import Engine
from streamclf.engine.pending_answers import PendingAnswer, PendingAnswers, checksum_of
from streamclf.features import events, weights
from streamclf.features.derived import derivation
from streamclf.features.events import Events
from streamclf.features.single import SingleEncoder
from streamclf.jit import Floats, StructArray, int64, kernel
from streamclf.jit.dispatch import prepared
from streamclf.join.plan import Plan, add_step
from streamclf.metrics import accumulators
from streamclf.models.base import LEARN, NO_LABELS, PREDICT, Answers
from streamclf.persist.snapshot import Snapshot
from streamclf.persist.state import State
from streamclf.records.batch import Batch
from streamclf.results import Outcome

BULK = 64
"""So many examples with no question between them are a training set, not a live stream."""

PENDING = "pending_answers"
"""This is their part of a snapshot, which an engine passes over."""


@kernel
def _plan_one(
    plan: Plan,
    source: Events,
    history: StructArray,
    action: int,
    label: int,
    weight: float,
    since_label: int,
    label_lag: int,
) -> tuple[int, bool]:
    """Make the plan one step. Return the count of columns, and whether the deriver has work."""
    source.head[0].weight = weights.bounded(history[0], weight) if action & LEARN else 1.0
    cursor, clock = plan.cursor[0], plan.clock[0]
    cursor.steps = cursor.values = cursor.tokens = 0
    clock.since_label, clock.label_lag = since_label, label_lag
    source, index = derivation.derive(plan.derivation, source, int64(0), action & LEARN != 0, label)
    add_step(plan, source, index, action, label, int64(-1))
    has_work = plan.derivation.status[0].noted > 0 or derivation.needs_deriver(plan.derivation)
    return int(plan.columns.sizes[0].live), bool(has_work)


class OneStep:
    """Runs one step at a time. It serves only while the engine's classes stay the same."""

    def __init__(self, engine: Engine, encoder: SingleEncoder) -> None:
        self._engine, self._learner = engine, engine.learner
        self._encode, self._run_model = encoder.encode, engine.learner.model.run
        self._plan = plan = engine.begin_plan(range(1), single=True, trial=True)
        self._steps = plan.steps._replace(head=plan.steps.head[:1])
        self._answers = Answers(plan.answers.proba[:1], plan.answers.logits[:1])
        evaluator, errors = engine.evaluator, np.empty(1, np.uint8)
        self._evaluated = (evaluator.accumulators, evaluator.cutoffs, self._steps.head, plan.routes,
                           self._answers.proba, errors)  # fmt: skip
        self._history, blank = engine.learner.encoder.weight_history, events.allocate(1, 0, 0, 0)
        self._plan_one = prepared(_plan_one, plan, blank, self._history, 0, 0, 1.0, 0, 0)
        self._evaluate = prepared(accumulators.evaluate, *self._evaluated)
        self._fields = -1
        self.proba = self._answers.proba[0].data
        """The latest step's probabilities, by class slot."""
        self.choice = self._steps.head["choice"].data
        """The latest step's class slot, as an array of one."""

    def run(
        self,
        record: Any,
        action: int,
        label: int,
        weight: float,
        since_label: int,
        label_lag: int,
        origin: PendingAnswer | None = None,
    ) -> None:
        """Raises ValueError, and changes nothing, if the record is bad."""
        learns = action & LEARN != 0
        event = self._encode(record, learns, self._engine.records + 1)
        fields, derived = self._plan_one(
            self._plan, event, self._history, action, label, weight, since_label, label_lag
        )
        if origin:
            self._put_back(origin)
        if fields != self._fields:
            self._learner.announce_names()
        self._run_model(self._steps, self._answers)
        if learns:
            self._engine.records += 1
            self._evaluate(*self._evaluated)
            if derived:
                self._tidy_up_deriver()
        if fields != self._fields:
            self._fields = fields if fields <= limits.FIELDS else -1
            self._learner.forget_rare_fields()

    def answer(self) -> tuple[int, Floats, NDArray[np.int16]]:
        """Give the latest step's choice, and views of its probabilities and logits."""
        return self.choice[0], self._answers.proba[0], self._answers.logits[0]

    def _put_back(self, origin: PendingAnswer) -> None:
        """Make an earlier answer the step's origin. The classes that are new since have zeros."""
        step, (_, proba, logits) = self._steps.head[0], self.answer()
        classes = min(len(proba), len(origin.proba))
        step.origin, step.choice = 0, min(origin.choice, classes - 1)
        proba[:classes], logits[:classes] = origin.proba[:classes], origin.logits[:classes]
        proba[classes:] = logits[classes:] = 0

    def _tidy_up_deriver(self) -> None:
        learner, deriver = self._learner, self._learner.deriver
        deriver.tidy_up(self._steps.head, self._answers.proba, learner.classes.names)
        if deriver.arrays is not self._plan.derivation:
            self._plan = self._plan._replace(derivation=deriver.arrays)
        learner.announce_names()


class Interactive:
    """Tells a live stream from a training set, by how questions and examples alternate.

    `unasked` and `pending` are those of an `Interactive` whose snapshot this engine came from.
    """

    def __init__(
        self, engine: Engine, unasked: int | None = None, pending: State | None = None
    ) -> None:
        self.engine = engine
        engine.log_keeper.close()  # These examples have no ids, times or labellers to be undone by.
        self.unasked = BULK if unasked is None else unasked
        """How many examples have come since the last question."""
        clock, model = engine.join.clock, engine.learner.model
        self._since_label = NO_LABELS if unasked is None else int(clock.since_label)
        self._label_lag = 0 if unasked is None else int(clock.label_lag)
        asks_first = model.learns_from_answers or engine.learner.deriver.enabled
        self._learning = LEARN | PREDICT * asks_first
        self._pending = PendingAnswers(model.logit_names) if model.learns_from_answers else None
        if self._pending and pending:
            self._pending.restore(pending)
        self._encoder: SingleEncoder | None = None
        self._step: OneStep | None = None

    def class_slot(self, label: str) -> int:
        """Give the slot of a class, a new one if need be, or -1 if there is no room for it."""
        if self.engine.learner.classes.find(label) < 0:
            self._step = None
        return self.engine.class_slots.take(label)

    def learn_one(self, record: Any, slot: int, weight: float = 1.0) -> None:
        step, since, lag = self._step or self._prepare(), self._since_label, self._label_lag
        if self._pending and (late := self._pending.take_late(checksum_of(record))):
            step.run(record, LEARN, slot, weight, since, lag, late)
            self._label_lag = min(lag + since, self._pending.asked - late.serial)
        else:
            step.run(record, self._learning, slot, weight, since, lag)
            self._label_lag = 0
        self._since_label = 0 if self.unasked < BULK else NO_LABELS
        self.unasked += 1

    def predict_one(self, record: Any) -> OneStep:
        step = self._step or self._prepare()
        step.run(record, PREDICT, -1, 1.0, self._since_label, self._label_lag)
        if self._pending:
            checksum = checksum_of(record)
            if self.unasked or not self._pending.is_latest(checksum):  # Or it is asked twice.
                self._pending.add(checksum, *step.answer())
        self._since_label += 1
        self.unasked = 0
        return step

    def learn_many(self, batches: Iterable[Batch]) -> list[list[Outcome]]:
        self._set_clock(self._since_label)
        self._step = None
        outcomes = list(map(self.engine.learn, batches))
        self._since_label, self._label_lag, self.unasked = NO_LABELS, 0, BULK
        return outcomes

    def predict_many(
        self, batches: Iterable[Batch], rows: int, explain: bool = False
    ) -> Iterator[list[Outcome]]:
        """Answer each of so many `rows` as the last of them would be, if they came one by one."""
        self._set_clock(self._since_label + rows - 1)
        return (self.engine.predict(batch, explain, live=True) for batch in batches)

    def snapshot(self, extra: dict[str, Any]) -> Snapshot:
        self._set_clock(self._since_label)
        snapshot = self.engine.snapshot(extra)
        if self._pending:
            snapshot.state.parts[PENDING] = self._pending.state()
        return snapshot

    def _set_clock(self, since_label: int) -> None:
        clock = self.engine.join.clock
        clock.since_label, clock.label_lag = since_label, self._label_lag

    def _prepare(self) -> OneStep:
        self._encoder = self._encoder or SingleEncoder(self.engine.learner.encoder)
        self._step = OneStep(self.engine, self._encoder)
        return self._step
