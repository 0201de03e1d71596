"""The engine's kernels on one event at a time, in buffers that are used again.

A batch costs a hundred microseconds however small it is. This costs a few.
"""

from functools import partial
from typing import Any

import numpy as np

from streamclf import limits
from streamclf.engine.engine import Engine
from streamclf.engine.plan import COUNTS, Plan, add_step
from streamclf.features import encoding, events
from streamclf.features.events import Events
from streamclf.jit import Ints, int64, kernel
from streamclf.jit.dispatch import prepared
from streamclf.metrics import tally
from streamclf.models.base import LEARN, Answers
from streamclf.records import flatten
from streamclf.records.batch import CELL, Cells
from streamclf.records.decode import pack, quick_pack

_direct = partial(prepared, strided=False)  # The very code that batches use.
_EMPTY = pack({"": None})


@kernel
def _plan_one(plan: Plan, source: Events, action: int, label: int, since_label: int) -> int:
    """Returns how many fields have a column."""
    cursor = plan.cursor[0]
    cursor.steps, cursor.values, cursor.tokens, cursor.since_label = 0, 0, 0, since_label
    add_step(plan, source, int64(0), action, label, int64(-1))
    return int(plan.columns.sizes[0].live)


class Single:
    """Serves while the engine's classes stay the same; make another when they change."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._learner = engine, engine.learner
        self._encoder, self._run = engine.learner.encoder, engine.learner.model.run
        self._bounds, self._faults = np.zeros(2, np.int64), np.zeros(1, np.uint8)
        self._frames = np.empty(limits.NESTING, flatten.FRAME)
        self._size = self._bounds.data
        self._make_room(1 << 14)
        self._event = events.allocate(1, limits.RECORD_FIELDS, 0, 2 * limits.ID_BYTES)
        self._asking, self._teaching = (
            self._encoder.scratch(1, limits.RECORD_FIELDS) for _ in "ab"
        )
        self._teaching.run["learn"] = True
        self._position = self._teaching.rows["position"].data
        self._reports = [s.run.view(np.int64).data for s in (self._asking, self._teaching)]

        plan = engine.planner.begin(engine.cursor.copy(), np.zeros(1, COUNTS), 0, 1, single=True)
        self._plan, self._steps = plan, plan.steps._replace(head=plan.steps.head[:1])
        self._answers = Answers(plan.answers.proba[:1], plan.answers.logits[:1])
        self._judging = (engine.scorer.tally, engine.scorer.cutoffs, self._steps.head, plan.routes,
                         self._answers.proba, np.empty(1, np.uint8))  # fmt: skip
        self.proba = self._answers.proba[0].data
        """Of the latest step, by class slot."""
        self.choice = self._steps.head["choice"].data
        self._fields = -1

        flattening = (self._cells, self._bounds, self._frames, self._faults)
        self._flatten = _direct(flatten.flatten, *flattening)
        reading = (self._cells, self._encoder.words, self._asking, self._event)
        self._encode = _direct(encoding.encode, *reading)
        self._plan_one = _direct(_plan_one, plan, self._event, 0, 0, 0)
        self._judge = _direct(tally.judge, *self._judging)

    def _make_room(self, size: int) -> None:
        starts: Ints = np.zeros(2, np.int64)
        cells = np.empty(limits.RECORD_FIELDS + 1, CELL)
        self._cells = Cells(starts, cells, np.empty(size, np.uint8))
        self._text = self._cells.text.data

    def take(self, record: Any, action: int, label: int, since_label: int) -> None:
        """Run one step. Raises ValueError, and changes nothing, if the record is bad."""
        try:
            packed = quick_pack(record)
            self._text[: len(packed)] = packed
            self._size[1] = len(packed)
            failed = self._flatten(self._cells, self._bounds, self._frames, self._faults)
        except (TypeError, ValueError, OverflowError, RecursionError):
            failed = True
        if failed:
            self._flatten_with_care(record)

        learns = action & LEARN != 0
        scratch, event = self._teaching if learns else self._asking, self._event
        self._position[0] = self._engine.taken + 1
        self._encode(self._cells, self._encoder.words, scratch, event)
        spans, _, faults, _, _, _ = self._reports[learns]
        if faults:
            reason = self._encoder.reason(self._cells, scratch.rows[0])
            scratch.rows["fault"] = 0
            raise ValueError(reason)
        if spans:
            event = self._encoder.tokenised(self._cells, scratch.spans[:spans], event)

        fields = self._plan_one(self._plan, event, action, label, since_label)
        if fields != self._fields:
            self._learner.fit()
        self._run(self._steps, self._answers)
        if learns:
            self._engine.taken += 1
            self._judge(*self._judging)
        if fields != self._fields:
            self._fields = fields if fields <= limits.FIELDS else -1
            self._learner.tidy()

    def _flatten_with_care(self, record: Any) -> None:
        try:
            packed = pack(record) if record else _EMPTY
        except RecursionError:
            raise ValueError(flatten.REASONS[flatten.TOO_DEEP]) from None
        self._size[1], failed = len(packed), flatten.NO_ROOM
        while failed == flatten.NO_ROOM:
            if len(packed) <= len(self._text):
                self._text[: len(packed)] = packed
                failed = self._flatten(self._cells, self._bounds, self._frames, self._faults)
            if failed == flatten.NO_ROOM:
                self._make_room(2 * max(len(packed), len(self._text)))
        if failed:
            raise ValueError(flatten.REASONS[self._faults[0]])
