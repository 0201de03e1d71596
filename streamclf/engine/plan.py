"""A plan: the steps that a stretch of records asks of the model, and how to add one."""

from typing import NamedTuple

import numpy as np

from streamclf import limits
from streamclf.engine import recent_ids
from streamclf.engine.recent_ids import RecentIds
from streamclf.features import columns, events
from streamclf.features.columns import Columns
from streamclf.features.events import Events
from streamclf.jit import Ints, StructArray, inline, int64, kernel, struct_dtype
from streamclf.jit.arrays import extend
from streamclf.models.base import CORRECT, LEARN, PREDICT, Answers, Steps

COUNTS = struct_dtype(
    events=np.int64,
    rejected=np.int64,
    duplicates=np.int64,
    reused_ids=np.int64,
    corrections=np.int64,
    labelled=np.int64,  # events that got a label from outside
    matched=np.int64,  # feedback that found its event
    repeated=np.int64,
    defaulted=np.int64,
    expired=np.int64,
    unmatched=np.int64,
    waiting=np.int64,
    early=np.int64,
)

CURSOR = struct_dtype(
    # Lasting.
    now_ms=np.int64,  # the latest record time so far
    since_label=np.int64,
    # Settings.
    after_ms=np.int64,  # -1 unless labels are held for a time
    after_events=np.int64,  # -1 unless they are held for a count of events
    default=np.int64,
    patience_ms=np.int64,
    shards=np.int64,
    # For one plan.
    teach=np.bool_,  # what is learned goes into the lessons too
    classes=np.int64,
    row=np.int64,
    stop=np.int64,
    turns=np.int64,  # left; a turn takes one record or expiry, and adds two steps at most
    last_event=np.int64,  # a metrics record is due after this one
    first_entry=np.int64,  # the entries from here on have their answers in this plan
    steps=np.int64,
    values=np.int64,
    tokens=np.int64,
    unmatched=np.int64,
    wanted=np.int64,  # the label that has no class slot yet, or -1
)

ROUTE = struct_dtype(row=np.int32, entry=np.int32, verdict=np.int16)
"""Where a step's answer goes: to a row of the batch, to an entry of the memory, or -1."""

VALUES = 1 << 17
TOKENS = 1 << 18


class Plan(NamedTuple):
    steps: Steps
    answers: Answers
    routes: StructArray
    cursor: StructArray
    counts: StructArray
    columns: Columns
    ids: RecentIds
    lessons: Events
    entry_steps: Ints  # the step that answers each entry from `first_entry` on
    unmatched: Ints  # the entries of labels that have given up


@inline
def take_turn(plan: Plan) -> bool:
    """False when the model must run, or the engine tidy up, before any more is planned."""
    cursor = plan.cursor[0]
    cursor.turns -= 1
    return bool(
        cursor.turns >= 0
        and cursor.row < cursor.stop
        and cursor.values + 2 * limits.RECORD_FIELDS <= VALUES
        and cursor.tokens + 2 * limits.TOKENS <= TOKENS
        and plan.lessons.used[0].features + 2 * limits.RECORD_FIELDS <= VALUES
        and plan.counts[0].events < cursor.last_event
        and not columns.crowded(plan.columns)
    )


@inline
def lacks_slot(plan: Plan, slots: Ints, label: int) -> bool:
    """Whether to stop and ask for a class slot."""
    if label >= 0 and slots[label] < 0:
        plan.cursor[0].wanted = label
    return bool(plan.cursor[0].wanted >= 0)


@inline
def add_step(plan: Plan, source: Events, index: int, action: int, label: int, previous: int) -> int:
    """Add a step for an event, with its answer going nowhere yet; returns its number."""
    cursor, event = plan.cursor[0], source.head[index]
    number: int = cursor.steps
    step, route = plan.steps.head[number], plan.routes[number]
    step.key, step.action, step.label, step.previous = event.key, action, label, previous
    step.classes, step.since_label, step.choice = (
        cursor.classes,
        min(cursor.since_label, 1 << 30),
        -1,
    )
    step.replicated = False
    step.origin = number if action == PREDICT | LEARN else -1
    step.first, step.first_token = cursor.values, cursor.tokens
    route.row, route.entry = -1, -1
    teaches = action & (LEARN | CORRECT) != 0
    if action:
        features, values = source.features[event.first : event.last], plan.steps.values
        cursor.values = columns.bind(plan.columns, features, teaches, values, cursor.values)
        cursor.tokens = extend(
            plan.steps.tokens, cursor.tokens, source.tokens, event.first_token, event.last_token
        )
    step.last, step.last_token = cursor.values, cursor.tokens
    if action & LEARN:
        recent_ids.add(plan.ids, event, source.text)
    cursor.steps += 1
    return number


@inline
def add_event(plan: Plan, source: Events, row: int, label: int) -> int:
    """Count a new event and predict it; learn it too, if there is a label."""
    cursor, counts = plan.cursor[0], plan.counts[0]
    step = add_step(plan, source, row, PREDICT | LEARN * (label >= 0), label, int64(-1))
    plan.routes[step].row = row
    counts.events += 1
    cursor.since_label = 0 if label >= 0 else cursor.since_label + 1
    return step


@kernel
def plan_plainly(plan: Plan, source: Events, slots: Ints) -> None:
    """Plan events that nothing needs to remember."""
    cursor, counts = plan.cursor[0], plan.counts[0]
    while take_turn(plan):
        event = source.head[cursor.row]
        if event.kind == events.BAD:
            counts.rejected += 1
        elif lacks_slot(plan, slots, event.label):
            return
        else:
            add_event(plan, source, cursor.row, slots[event.label])
            counts.labelled += event.label >= 0
            cursor.now_ms = max(cursor.now_ms, event.time_ms)
        cursor.row += 1
