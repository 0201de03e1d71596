"""What a label does to a remembered event, and what becomes of those that wait."""

from streamclf.engine.plan import Plan, add_step
from streamclf.features import events
from streamclf.features.events import Events
from streamclf.jit import Struct, inline, int64, kernel, routine
from streamclf.join import store as entries
from streamclf.join.store import Memory
from streamclf.models.base import CORRECT, LEARN


@routine
def _write_lesson(lessons: Events, source: Events, index: int, kind: int) -> Struct:
    lesson = events.append(lessons, source, index, kind <= events.CORRECTION)
    lesson.kind, lesson.previous = kind, -1
    return lesson


@inline
def tell(plan: Plan, source: Events, index: int, kind: int, label: int, previous: int) -> None:
    """Write a lesson for the other shards, if there are any."""
    if plan.cursor[0].teach:
        lesson = _write_lesson(plan.lessons, source, index, int64(kind))
        lesson.label, lesson.previous = label, previous


@routine
def recall(plan: Plan, memory: Memory, entry: int, action: int, label: int, previous: int) -> int:
    """Add a step for a remembered event, whose origin is the answer that it got."""
    cursor, event = plan.cursor[0], memory.events.head[entry]
    number = add_step(plan, memory.events, entry, action, label, previous)
    step, (proba, logits) = plan.steps.head[number], plan.answers
    if action:
        cursor.since_label = 0
        kind = events.EXAMPLE if action == LEARN else events.CORRECTION
        tell(plan, memory.events, entry, kind, label, previous)
    if action and event.kind == entries.SETTLED:
        return number
    if entry >= cursor.first_entry:
        step.origin = plan.entry_steps[entry - cursor.first_entry]
        return number
    step.origin, step.choice, plan.routes[number].verdict = number, event.choice, event.verdict
    width = logits.shape[2]
    for slot in range(cursor.classes):
        known = slot < event.classes
        proba[number, slot] = memory.proba[event.proba + slot] if known else -0.0
        for at in range(width if action else 0):
            logits[number, slot, at] = (
                memory.logits[event.logits + slot * width + at] if known else 0
            )
    return number


@kernel
def keep_answers(plan: Plan, memory: Memory) -> None:
    """Once the model has run, store the answers of the events that were remembered."""
    proba, logits = plan.answers
    width = logits.shape[2]
    for number in range(plan.cursor[0].steps):
        route = plan.routes[number]
        if route.entry < 0:
            continue
        event = memory.events.head[route.entry]
        event.choice, event.verdict = plan.steps.head[number].choice, route.verdict
        for slot in range(event.classes):
            memory.proba[event.proba + slot] = proba[number, slot]
            for at in range(width if entries.WAITING <= event.kind <= entries.HELD else 0):
                memory.logits[event.logits + slot * width + at] = logits[number, slot, at]


@inline
def holds_labels(plan: Plan) -> bool:
    return bool(plan.cursor[0].default >= 0)


@inline
def _settle(plan: Plan, memory: Memory, entry: int, label: int) -> None:
    """Learn an event, or move what was learned from it to another class."""
    event = memory.events.head[entry]
    previous = int64(event.label) if event.kind == entries.SETTLED else -1
    recall(plan, memory, entry, CORRECT if previous >= 0 else LEARN, label, previous)
    event.label = label
    if event.kind != entries.SETTLED:
        plan.counts[0].waiting -= 1
        entries.settle(memory, event)


@routine
def give_label(plan: Plan, memory: Memory, entry: int, label: int) -> None:
    """The first label is scored and learned, the same again is nothing, another a correction."""
    event, counts = memory.events.head[entry], plan.counts[0]
    counts.matched += 1
    if label == event.label:
        counts.repeated += 1
        return
    counts.labelled += event.kind == entries.WAITING
    counts.corrections += event.kind != entries.WAITING
    if event.kind != entries.SETTLED and holds_labels(plan):
        event.kind, event.label = entries.HELD, label
    else:
        _settle(plan, memory, entry, label)


@routine
def take_feedback(plan: Plan, memory: Memory, source: Events, row: int, label: int) -> None:
    """Give a label to its event, or keep it until the event comes."""
    cursor, counts = plan.cursor[0], plan.counts[0]
    forwarded = source.head[row].kind == events.FORWARDED
    entry = entries.find(memory, source.head[row].key)
    if entry >= 0 and memory.events.head[entry].kind < entries.EARLY:
        give_label(plan, memory, entry, label)
        if forwarded:
            tell(plan, source, row, events.CLAIM, label, -1)
        return
    if entry < 0:
        entry = entries.remember(memory, source, row, entries.FOREIGN, int64(0))
        memory.events.head[entry].time_ms = max(cursor.now_ms, source.head[row].time_ms)
        memory.events.head[entry].serial = counts.events
    early = memory.events.head[entry]
    if not forwarded:
        if early.kind == entries.EARLY:
            counts.repeated += label == early.label
            counts.corrections += label != early.label
        else:
            early.kind, early.lookers = entries.EARLY, cursor.shards
            counts.early += 1
        tell(plan, source, row, events.FORWARDED, label, -1)
    early.label = label


@inline
def drop_early(plan: Plan, early: Struct) -> None:
    plan.counts[0].early -= early.kind == entries.EARLY
    early.kind = entries.GONE


@inline
def stop_looking(plan: Plan, memory: Memory, entry: int) -> None:
    """One shard has given up on an early label. When all have, it is unmatched."""
    early, cursor = memory.events.head[entry], plan.cursor[0]
    early.lookers -= 1
    if early.kind == entries.EARLY and early.lookers == 0:
        drop_early(plan, early)
        plan.unmatched[cursor.unmatched] = entry
        cursor.unmatched += 1


@inline
def next_due(plan: Plan, memory: Memory) -> int:
    """The entry that has waited for `labels.after`, or -1."""
    cursor, marks = plan.cursor[0], memory.marks[0]
    while holds_labels(plan) and marks.next_due < memory.events.used[0].head:
        event = memory.events.head[marks.next_due]
        if event.kind == entries.WAITING or event.kind == entries.HELD:
            by_count = 0 <= cursor.after_events <= plan.counts[0].events - event.serial
            by_time = 0 <= cursor.after_ms <= cursor.now_ms - event.time_ms
            return int(marks.next_due) if by_count or by_time else -1
        marks.next_due += 1
    return -1


@inline
def next_overdue(plan: Plan, memory: Memory) -> int:
    """The early label that has waited for `labels.patience`, or -1. Each is given once."""
    cursor, marks = plan.cursor[0], memory.marks[0]
    while marks.next_early < memory.events.used[0].head:
        early = memory.events.head[marks.next_early]
        is_label = early.kind == entries.EARLY or early.kind == entries.FOREIGN
        if is_label and cursor.now_ms - early.time_ms < cursor.patience_ms:
            break
        marks.next_early += 1
        if is_label:
            return int(marks.next_early) - 1
    return -1


@inline
def expire_one(plan: Plan, memory: Memory) -> bool:
    """Deal with one event or label whose time has come; False if there is none."""
    entry = next_due(plan, memory)
    if entry >= 0:
        label = int64(memory.events.head[entry].label)
        plan.counts[0].defaulted += label < 0
        _settle(plan, memory, entry, plan.cursor[0].default if label < 0 else label)
        return True
    entry = next_overdue(plan, memory)
    if entry >= 0:
        tell(plan, memory.events, entry, events.RELEASE, -1, -1)
        if memory.events.head[entry].kind == entries.FOREIGN:
            memory.events.head[entry].kind = entries.GONE
        else:
            stop_looking(plan, memory, entry)
    return entry >= 0
