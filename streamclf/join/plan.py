"""A plan: the steps that a stretch of records asks of the model, and where their answers go."""

from typing import NamedTuple

import numpy as np

from streamclf import limits
from streamclf.features import columns, events, recent_ids
from streamclf.features.columns import Columns
from streamclf.features.derived import derivation
from streamclf.features.derived.derivation import Derivation
from streamclf.features.events import Events
from streamclf.features.recent_ids import RecentIds
from streamclf.jit import (
    Bytes,
    Ints,
    Struct,
    StructArray,
    inline,
    int64,
    kernel,
    routine,
    struct_dtype,
)
from streamclf.jit.arrays import extend
from streamclf.jit.dispatch import monomorphic
from streamclf.join import corrections, logged_labels, messages
from streamclf.join.corrections import NEVER
from streamclf.join.logged_labels import GIVEN, LoggedLabels
from streamclf.join.messages import Messages
from streamclf.models.base import (
    CORRECT,
    LEARN,
    NO_DOUBT,
    NO_LABELS,
    PREDICT,
    STEP,
    UNKNOWN,
    VALUE,
    Answers,
    Steps,
)

COUNTS = struct_dtype(
    events=np.int64,  # new events, each of which was predicted
    rejected=np.int64,  # bad records
    duplicates=np.int64,  # re-sends
    reused_ids=np.int64,  # new events that took over the id of another
    corrections=np.int64,  # labels that replaced another
    labelled=np.int64,  # events that got a label from outside
    matched=np.int64,  # feedback that found its event
    repeated=np.int64,  # feedback that changed nothing
    defaulted=np.int64,  # events that got the default label
    expired=np.int64,  # events that were evicted before they were learned
    unmatched=np.int64,  # labels that gave up on their events
    censored=np.int64,  # events that got no default label, since nobody may have seen them
    updates=np.int64,  # records with an event's id, other fields and a label, taken as feedback
    edits=np.int64,  # such records that changed the event's text, and so were new events
    mistimed=np.int64,  # records whose times were out of step with the stream's
)
"""What has become of the records so far."""

POLICY = struct_dtype(
    default=np.int64,  # the class slot of `labels.default`, or -1
    after_ms=np.int64,  # `labels.after` if it is a time, or else -1
    after_events=np.int64,  # `labels.after` if it is a count of events, or else -1
    patience_ms=np.int64,  # `labels.patience`
    horizon_ms=np.int64,  # the longer of those two times
    tolerance_ms=np.int64,  # how far one record may move stream time, beyond the stream's pace
    censors=np.bool_,  # there are verdicts against the default class, which may hide events
    explore=np.float64,  # `verdicts.explore`
    budget=np.int64,  # `labels.memory_mb`, in bytes
    until_ms=np.int64,  # default labels are given as if the stream had got no further than these
    until_events=np.int64,
    shards=np.int64,  # how many engines share the stream
)
"""The settings that kernels read."""

PLAN_CURSOR = struct_dtype(
    classes=np.int64,  # how many class slots are in use
    received_ms=np.int64,  # these two are the batch's
    history=np.bool_,
    trial=np.bool_,  # its events are only predicted, and join no history
    start=np.int64,  # the row of the batch at which this plan begins
    row=np.int64,  # the next row
    stop=np.int64,  # the row at which this plan ends, at the latest
    turns=np.int64,  # how many are left; a turn takes one record or timer, and two steps at most
    last_event=np.int64,  # the plan ends after this event, when a metrics record is due
    first_entry=np.int64,  # the store's entries from here on have their answers in this plan
    steps=np.int64,  # how much of each of the plan's arrays is filled
    values=np.int64,
    tokens=np.int64,
    unmatched=np.int64,
    wanted=np.int64,  # the label that ended the plan because it has no class slot, or -1
    relearns=np.bool_,  # it ended before a new event, since corrections are due to be relearned
    labeller=np.int64,  # who gave the label in hand, or zero
    given_ms=np.int64,  # and when
)
"""How far one plan has got."""

ROUTE = struct_dtype(
    row=np.int32,  # the row of the batch that gets the step's answer, or -1
    entry=np.int32,  # the entry of the store that keeps it, or -1
    verdict=np.int16,  # these three are set by `metrics.verdicts.judge`, once the model has run
    band=np.uint8,
    probe=np.uint8,
)

_TURNS = 4096
_VALUES = 32 * limits.RECORD_FIELDS
_TOKENS = 13 * limits.TOKENS
_ANSWER_SLOTS = 1 << 17  # Many classes make for shorter plans, whose answers stay in the cache.
_TIMER_TURNS = 64  # A short batch may still end the wait of some events.
_MESSAGES_A_TURN = 5  # a claim, a sighting, an example, a report and a correction


class Plan(NamedTuple):
    steps: Steps
    answers: Answers
    routes: StructArray  # [step]
    cursor: StructArray  # [1]
    outgoing: Messages  # for the other shards
    entry_steps: Ints  # the step that answers each entry from `first_entry` on
    unmatched: Ints  # the entries of labels that have given up
    statuses: Bytes  # by row from `start`, what became of feedback: see `results.feedback`
    # Planning reads and updates these, which outlast the plan.
    policy: StructArray  # [1]
    clock: StructArray  # [1]
    counts: StructArray  # [1]
    exposure: StructArray  # [band]
    corrections: StructArray  # [1]
    columns: Columns
    ids: RecentIds
    log: LoggedLabels
    derivation: Derivation


class Planner:
    """Makes empty plans. What an `Outcome` keeps is new in each; other buffers are used again."""

    def __init__(self, table: Columns, ids: RecentIds, logits: int) -> None:
        self._columns, self._ids, self._logits = table, ids, logits
        self._no_derivation = derivation.create(enabled=False)
        self._values, self._tokens = np.zeros(_VALUES, VALUE), np.empty(_TOKENS, np.uint32)
        self._entry_steps, self._unmatched = np.empty((2, _TURNS), np.int64)
        self._outgoing = messages.allocate(_TURNS * _MESSAGES_A_TURN, _VALUES, _TOKENS)
        self._no_log = logged_labels.create()

    def begin(
        self,
        lasting: tuple[StructArray, ...],
        classes: int,
        rows: range,
        single: bool = False,
        log: LoggedLabels | None = None,
        derived: Derivation | None = None,
    ) -> Plan:
        """Begin a plan for the first of `rows`, or for a `single` turn.

        `lasting` holds its policy, clock, counts, exposure and schedule of corrections.
        """
        most = min(_TURNS, _ANSWER_SLOTS // max(classes, 1), len(rows) + _TIMER_TURNS)
        turns, cursors = 1 if single else most, np.zeros(1, PLAN_CURSOR)
        cursor = cursors[0]
        cursor.classes, cursor.turns, cursor.wanted = classes, turns, -1
        cursor.start = cursor.row = rows.start
        cursor.stop = min(rows.stop, rows.start + turns)
        cursor.last_event = cursor.first_entry = NEVER
        self._outgoing.events.used[0] = 0
        steps, (policy, clock, counts, exposure, schedule) = 2 * turns, lasting
        return Plan(
            Steps(np.empty(steps, STEP), self._values, self._tokens),
            Answers(np.empty((steps, classes)), np.empty((steps, classes, self._logits), np.int16)),
            np.empty(steps, ROUTE),
            cursors,
            self._outgoing,
            self._entry_steps,
            self._unmatched,
            np.zeros(turns, np.uint8),
            policy,
            clock,
            counts,
            exposure,
            schedule,
            self._columns,
            self._ids,
            log or self._no_log,
            derived or self._no_derivation,
        )


@inline
def take_turn(plan: Plan) -> bool:
    """Say whether more can be planned before the model runs and the engine tidies up."""
    cursor = plan.cursor[0]
    cursor.turns -= 1
    return bool(
        cursor.turns >= 0
        and cursor.row < cursor.stop
        and cursor.values + 2 * limits.RECORD_FIELDS <= _VALUES
        and cursor.tokens + 2 * limits.TOKENS <= _TOKENS
        and plan.outgoing.events.used[0].features + 4 * limits.RECORD_FIELDS <= _VALUES
        and plan.outgoing.events.used[0].tokens + 2 * limits.TOKENS <= _TOKENS
        and plan.counts[0].events < cursor.last_event
        and plan.log.space[0].free > 0
        and not columns.crowded(plan.columns)
        and not derivation.needs_deriver(plan.derivation)
    )


@inline
def lacks_slot(plan: Plan, slots: Ints, label: int) -> bool:
    """Say whether the plan must end here, so that the engine can give a label its class slot."""
    if label >= 0 and slots[label] < 0:
        plan.cursor[0].wanted = label
    return bool(plan.cursor[0].wanted >= 0)


@inline
def awaits_relearning(plan: Plan) -> bool:
    """Say whether the plan must end before a new event, for the sake of earlier corrections."""
    plan.cursor[0].relearns = corrections.is_due(plan.corrections[0], plan.counts[0].events)
    return bool(plan.cursor[0].relearns)


@inline
def note_correction(plan: Plan, previous: int) -> None:
    rows, of_default = plan.log.events.used[0].head, previous == plan.policy[0].default
    corrections.note(plan.corrections, plan.counts[0].events, rows, of_default)


@inline
def add_step(plan: Plan, source: Events, index: int, action: int, label: int, previous: int) -> int:
    """Add a step for an event, with its answer going nowhere yet; return its number."""
    cursor, event = plan.cursor[0], source.head[index]
    number: int = cursor.steps
    step, route = plan.steps.head[number], plan.routes[number]
    step.key, step.action, step.label, step.previous = event.key, action, label, previous
    step.weight = step.previous_weight = events.weight_of(event)
    step.tenant, step.group = event.tenant, event.group
    step.classes, step.choice, step.replicated = cursor.classes, -1, False
    step.since_label = min(plan.clock[0].since_label, NO_LABELS)
    step.label_lag = min(plan.clock[0].label_lag, NO_LABELS)
    step.origin = number if action == PREDICT | LEARN else -1
    step.first, step.first_token = cursor.values, cursor.tokens
    route.row, route.entry, route.probe = -1, -1, 0
    learns, fields = action & (LEARN | CORRECT) != 0, plan.columns.sizes[0].live
    if action:
        features, values = source.features[event.first : event.last], plan.steps.values
        cursor.values = columns.bind(plan.columns, features, learns, values, cursor.values)
        cursor.tokens = extend(
            plan.steps.tokens, cursor.tokens, source.tokens, event.first_token, event.last_token
        )
    step.vectors = min(event.vectors, cursor.tokens - step.first_token)
    step.spelling = min(event.spelling, cursor.tokens - step.first_token - step.vectors)
    step.last, step.last_token = cursor.values, cursor.tokens - step.vectors - step.spelling
    new_fields = plan.columns.sizes[0].live - fields
    step.doubt = NO_DOUBT if step.last - step.first > new_fields else UNKNOWN
    if action & LEARN:
        recent_ids.add(plan.ids, event, source.text)
        if len(plan.derivation.candidates):
            derivation.note_example(
                plan.derivation, source.features[event.first : event.last], number
            )
    cursor.steps += 1
    return number


@inline
def add_event(plan: Plan, source: Events, index: int, label: int) -> int:
    """Count the event of the cursor's row and predict it; learn it too, if there is a label."""
    clock = plan.clock[0]
    step = add_step(plan, source, index, PREDICT | LEARN * (label >= 0), label, int64(-1))
    plan.routes[step].row = plan.cursor[0].row
    plan.counts[0].events += 1
    clock.since_label = 0 if label >= 0 else clock.since_label + 1
    clock.label_lag = 0 if label >= 0 else clock.label_lag
    return step


@inline
def take_label_of(plan: Plan, record: Struct) -> None:
    """Make a record's label the one in hand. Without a time of its own, it has the stream's."""
    cursor, clock = plan.cursor[0], plan.clock[0]
    cursor.labeller = record.labeller
    cursor.given_ms = record.time_ms or clock.now_ms - clock.offset_ms


@routine
def log_label(plan: Plan, source: Events, index: int, kind: int, label: int, step: int) -> Struct:
    """Log the label in hand, as if it had come with its event; return the row, to be amended.

    `step` predicts the event. Call this only if the log is wanted.
    """
    cursor = plan.cursor[0]
    row = plan.log.about[plan.log.events.used[0].head]
    event = logged_labels.append(plan.log, source, index)
    event.label, event.labeller = label, 0 if kind == logged_labels.DUE else cursor.labeller
    row.kind, row.given_ms, row.events = kind, cursor.given_ms, plan.counts[0].events
    row.step, row.classes, row.carried, row.waited = step, cursor.classes, True, 0
    row.previous, row.previous_weight = -1, events.weight_of(event)
    row.replicated = row.inherited = row.contradicts = False
    return row


@monomorphic
@kernel
def plan_without_join(plan: Plan, source: Events, slots: Ints) -> None:
    """Plan events that nothing needs to remember. `slots` maps their labels to class slots."""
    cursor, counts = plan.cursor[0], plan.counts[0]
    while take_turn(plan):
        event = source.head[cursor.row]
        if event.kind == events.BAD:
            counts.rejected += 1
        elif lacks_slot(plan, slots, event.label) or awaits_relearning(plan):
            return
        else:
            label = slots[event.label] if event.weight else -1
            derived, index = derivation.derive(
                plan.derivation, source, cursor.row, not cursor.trial, label
            )
            step = add_event(plan, derived, index, label)
            counts.labelled += label >= 0
            if label >= 0 and plan.log.space[0].wanted:
                take_label_of(plan, event)
                log_label(plan, derived, index, int64(GIVEN), label, step)
        cursor.row += 1
