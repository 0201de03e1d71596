"""The transitions of the state machine in `states`, and the steps and messages that they cause."""

from streamclf.features import events
from streamclf.features.events import Events
from streamclf.jit import inline, int64, kernel, routine
from streamclf.join import messages
from streamclf.join import store as stores
from streamclf.join.plan import Plan, add_event, add_step
from streamclf.join.states import (
    ANY_EVENT,
    ANY_LABEL,
    EARLY,
    FORWARDED,
    GONE,
    HELD,
    LEARNED,
    PENDING,
    UNMATCHED,
    WAITING,
)
from streamclf.join.store import Store, set_state
from streamclf.models.base import ABSENT, CORRECT, LEARN


@inline
def broadcast(
    plan: Plan, source: Events, index: int, subject: int, label: int, previous: int
) -> None:
    """Write a message for the other shards, if there are any."""
    if plan.policy[0].shards > 1:
        messages.append(plan.outgoing, source, index, int64(subject), int64(label), int64(previous))


@inline
def holds_labels(plan: Plan) -> bool:
    """Say whether every event is learned at one age, since some get the default label."""
    return bool(plan.policy[0].default >= 0)


# An event arrives.


@inline
def on_event(plan: Plan, store: Store, source: Events, row: int, label: int) -> int:
    """Predict a new event and store it; return its entry, or -1 if it needs none."""
    cursor, counts = plan.cursor[0], plan.counts[0]
    at_once = label >= 0 and not holds_labels(plan)
    step = add_event(plan, source, row, label if at_once else -1)
    counts.labelled += label >= 0
    if at_once:
        broadcast(plan, source, row, messages.EXAMPLE, label, -1)
        if source.head[row].kind == events.ANONYMOUS:
            return -1
    state = LEARNED if at_once else HELD if label >= 0 else WAITING
    entry = stores.add(store, source, row, state, cursor.classes)
    event, known = store.events.head[entry], store.entries[entry]
    event.label, event.time_ms = label, plan.clock[0].now_ms
    known.carried, known.serial = label, counts.events
    plan.routes[step].entry, plan.entry_steps[entry - cursor.first_entry] = entry, step
    return entry


@inline
def on_id_taken(plan: Plan, store: Store, entry: int, source: Events, row: int) -> int:
    """A new event has the id of `entry`. Return the label that was waiting for it, or -1."""
    state, label = store.entries[entry].state, int64(store.events.head[entry].label)
    if state & ANY_LABEL:
        broadcast(plan, source, row, messages.CLAIM, label, -1)
        set_state(store, entry, int64(GONE))
        return label
    plan.counts[0].reused_ids += source.head[row].kind == events.NAMED
    # With default labels the old event is still learned when its time comes.
    if state == LEARNED or not holds_labels(plan):
        set_state(store, entry, int64(GONE))
    return -1


@routine
def add_stored_step(
    plan: Plan, store: Store, entry: int, action: int, label: int, previous: int
) -> int:
    """Add a step for a stored event, whose origin is the answer that the event got.

    With no `action`, the step only repeats that answer.
    """
    cursor, known = plan.cursor[0], store.entries[entry]
    number = add_step(plan, store.events, entry, action, label, previous)
    step, (proba, logits) = plan.steps.head[number], plan.answers
    if action and known.state == LEARNED:  # Its answer has been scored, and its logits let go.
        return number
    if entry >= cursor.first_entry:
        step.origin = plan.entry_steps[entry - cursor.first_entry]
        return number
    step.origin, step.choice, plan.routes[number].verdict = number, known.choice, known.verdict
    for slot in range(cursor.classes):
        existed = slot < known.classes
        proba[number, slot] = store.proba[known.proba + slot] if existed else ABSENT
        for at in range(logits.shape[2] if action else 0):
            logits[number, slot, at] = store.logits[known.logits + slot, at] if existed else 0
    return number


@kernel
def store_answers(plan: Plan, store: Store) -> None:
    """Once the model has run, keep the answers of the events that the plan has stored."""
    proba, logits = plan.answers
    for number in range(plan.cursor[0].steps):
        route = plan.routes[number]
        if route.entry < 0:
            continue
        known = store.entries[route.entry]
        known.choice, known.verdict = plan.steps.head[number].choice, route.verdict
        for slot in range(known.classes):
            store.proba[known.proba + slot] = proba[number, slot]
            for at in range(logits.shape[2] if known.state & PENDING else 0):
                store.logits[known.logits + slot, at] = logits[number, slot, at]


# A label arrives.


@inline
def _learn(plan: Plan, store: Store, entry: int, label: int) -> None:
    """Learn a pending event, or move what was learned from an event to another class."""
    event, first = store.events.head[entry], store.entries[entry].state != LEARNED
    previous = -1 if first else int64(event.label)
    add_stored_step(plan, store, entry, CORRECT if previous >= 0 else LEARN, label, previous)
    subject = messages.CORRECTION if previous >= 0 else messages.EXAMPLE
    broadcast(plan, store.events, entry, subject, label, previous)
    event.label, plan.clock[0].since_label = label, 0
    if first:
        set_state(store, entry, int64(LEARNED))


@routine
def on_label(plan: Plan, store: Store, entry: int, label: int) -> None:
    """The first label is scored and learned, the same again is nothing, another a correction."""
    event, state, counts = store.events.head[entry], store.entries[entry].state, plan.counts[0]
    counts.matched += 1
    if label == event.label:
        counts.repeated += 1
        return
    counts.labelled += state == WAITING
    counts.corrections += state != WAITING
    if state & PENDING and holds_labels(plan):
        event.label = label
        set_state(store, entry, int64(HELD))
    else:
        _learn(plan, store, entry, label)


@routine
def on_feedback(
    plan: Plan, store: Store, source: Events, row: int, label: int, forwarded: bool
) -> None:
    """Give a label to its event, or keep it until the event comes."""
    counts = plan.counts[0]
    entry = stores.find(store, source.head[row].key)
    if entry >= 0 and store.entries[entry].state & ANY_EVENT:
        on_label(plan, store, entry, label)
        if forwarded:
            broadcast(plan, source, row, messages.CLAIM, label, -1)
        return
    if entry < 0:
        entry = stores.add(store, source, row, int64(FORWARDED), int64(0))
        store.events.head[entry].time_ms = max(plan.clock[0].now_ms, source.head[row].time_ms)
        store.entries[entry].serial = counts.events
    early = store.events.head[entry]
    if not forwarded:
        if store.entries[entry].state == EARLY:
            counts.repeated += label == early.label
            counts.corrections += label != early.label
        else:
            set_state(store, entry, int64(EARLY))
            store.entries[entry].searching = plan.policy[0].shards
        broadcast(plan, source, row, messages.FORWARD, label, -1)
    early.label = label


# Another shard has news of an early label.


@inline
def on_claim(store: Store, entry: int, label: int) -> None:
    """Another shard has given this label to its event."""
    if store.entries[entry].state & ANY_LABEL and store.events.head[entry].label == label:
        set_state(store, entry, int64(GONE))


@inline
def on_release(plan: Plan, store: Store, entry: int) -> None:
    """One shard has stopped looking for a label's event. When all have, it is unmatched."""
    known, cursor = store.entries[entry], plan.cursor[0]
    if known.state != EARLY:
        return
    known.searching -= 1
    if known.searching == 0:
        set_state(store, entry, int64(UNMATCHED))
        plan.unmatched[cursor.unmatched] = entry
        cursor.unmatched += 1


# Time passes.


@inline
def _next_due(plan: Plan, store: Store) -> int:
    """Find the event that has waited for `labels.after`, or give -1."""
    policy, totals = plan.policy[0], store.totals[0]
    while holds_labels(plan) and totals.next_due < store.events.used[0].head:
        known, event = store.entries[totals.next_due], store.events.head[totals.next_due]
        if known.state & PENDING:
            by_count = 0 <= policy.after_events <= plan.counts[0].events - known.serial
            by_time = 0 <= policy.after_ms <= plan.clock[0].now_ms - event.time_ms
            return int(totals.next_due) if by_count or by_time else -1
        totals.next_due += 1
    return -1


@inline
def _next_overdue(plan: Plan, store: Store) -> int:
    """Find the label that has waited for `labels.patience`, or give -1. Each is found once."""
    totals = store.totals[0]
    while totals.next_early < store.events.used[0].head:
        is_label = store.entries[totals.next_early].state & ANY_LABEL != 0
        age_ms = plan.clock[0].now_ms - store.events.head[totals.next_early].time_ms
        if is_label and age_ms < plan.policy[0].patience_ms:
            break
        totals.next_early += 1
        if is_label:
            return int(totals.next_early) - 1
    return -1


@inline
def fire_timer(plan: Plan, store: Store) -> bool:
    """Deal with one event or label whose time has come. Say whether there was one."""
    entry = _next_due(plan, store)
    if entry >= 0:
        label = int64(store.events.head[entry].label)
        plan.counts[0].defaulted += label < 0
        _learn(plan, store, entry, plan.policy[0].default if label < 0 else label)
        return True
    entry = _next_overdue(plan, store)
    if entry >= 0:
        broadcast(plan, store.events, entry, messages.RELEASE, -1, -1)
        if store.entries[entry].state == FORWARDED:
            set_state(store, entry, int64(GONE))
        on_release(plan, store, entry)
    return entry >= 0
