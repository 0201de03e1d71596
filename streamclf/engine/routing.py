"""What each record is: a new event, a re-send or feedback."""

from streamclf.engine import labels
from streamclf.engine.plan import Plan, add_event, lacks_slot, take_turn
from streamclf.features import events
from streamclf.features.events import Events
from streamclf.jit import Ints, Struct, StructArray, inline, int64, kernel, routine
from streamclf.join import store as entries
from streamclf.join.store import Memory


@routine
def _shares_little(known: StructArray, features: StructArray) -> bool:
    """Whether `features` has at most half of the fields of `known`."""
    shared = 0
    for old in known:
        for new in features:
            if old.key | events.SORT == new.key | events.SORT:
                shared += 1
                break
    return len(known) > 0 and 2 * shared <= len(known)


@inline
def _is_feedback(memory: Memory, entry: int, source: Events, row: int) -> bool:
    event = source.head[row]
    if event.kind == events.FEEDBACK:
        return True
    if entry < 0 or event.kind != events.NAMED or event.label < 0:
        return False
    known = memory.events.head[entry]
    return bool(known.kind < entries.EARLY and known.fingerprint != event.fingerprint) and (
        _shares_little(
            memory.events.features[known.first : known.last],
            source.features[event.first : event.last],
        )
    )


@inline
def _is_resent(memory: Memory, entry: int, event: Struct) -> bool:
    """A record with an id and nothing else is one too: it must not displace its event."""
    if entry < 0 or event.kind != events.NAMED or memory.events.head[entry].kind >= entries.EARLY:
        return False
    return bool(
        memory.events.head[entry].fingerprint == event.fingerprint or event.first == event.last
    )


@inline
def _new_event(plan: Plan, memory: Memory, source: Events, row: int, label: int) -> int:
    """Predict an event and remember it; returns its entry, or -1 if it needs none."""
    cursor, counts = plan.cursor[0], plan.counts[0]
    at_once = label >= 0 and not labels.holds_labels(plan)
    step = add_event(plan, source, row, label if at_once else -1)
    counts.labelled += label >= 0
    if at_once:
        labels.tell(plan, source, row, events.EXAMPLE, label, -1)
        if source.head[row].kind == events.ANONYMOUS:
            return -1
    kind = entries.SETTLED if at_once else entries.HELD if label >= 0 else entries.WAITING
    entry = entries.remember(memory, source, row, kind, cursor.classes)
    event = memory.events.head[entry]
    event.label, event.previous = label, label
    event.time_ms, event.serial = cursor.now_ms, counts.events
    plan.routes[step].entry, plan.entry_steps[entry - cursor.first_entry] = entry, step
    counts.waiting += not at_once
    return entry


@inline
def _take_over(plan: Plan, memory: Memory, entry: int, source: Events, row: int) -> int:
    """A new event has the id of `entry`; returns the label that was waiting for it, or -1."""
    old, counts = memory.events.head[entry], plan.counts[0]
    if old.kind >= entries.EARLY:
        labels.tell(plan, source, row, events.CLAIM, old.label, -1)
        labels.drop_early(plan, old)
        return int(old.label)
    counts.reused_ids += source.head[row].kind == events.NAMED
    # With default labels the old event is still learned when its time comes.
    if old.kind == entries.SETTLED or not labels.holds_labels(plan):
        counts.waiting -= old.kind != entries.SETTLED
        old.kind = entries.GONE
    return -1


@inline
def _take_record(plan: Plan, memory: Memory, source: Events, row: int, label: int) -> None:
    event = source.head[row]
    entry = -1 if event.kind == events.ANONYMOUS else entries.find(memory, event.key)
    if _is_feedback(memory, entry, source, row):
        labels.take_feedback(plan, memory, source, row, label)
        return
    if _is_resent(memory, entry, event):
        none = int64(-1)
        plan.routes[labels.recall(plan, memory, entry, int64(0), none, none)].row = row
        plan.counts[0].duplicates += 1
        feedback = label if label != memory.events.head[entry].previous else -1
    else:
        feedback = _take_over(plan, memory, entry, source, row) if entry >= 0 else -1
        entry = _new_event(plan, memory, source, row, label)
    if feedback >= 0:
        labels.give_label(plan, memory, entry, feedback)


@kernel
def plan_records(plan: Plan, memory: Memory, source: Events, slots: Ints) -> None:
    """Plan records until the plan is full or the engine is needed. `slots` maps their labels."""
    cursor = plan.cursor[0]
    while take_turn(plan) and not entries.overfull(memory.events.used, memory.marks):
        event = source.head[cursor.row]
        if event.kind == events.BAD:
            plan.counts[0].rejected += 1
        else:
            if lacks_slot(plan, slots, event.label):
                return
            cursor.now_ms = max(cursor.now_ms, event.time_ms)
            if labels.expire_one(plan, memory):
                continue
            _take_record(plan, memory, source, cursor.row, slots[event.label])
        cursor.row += 1
