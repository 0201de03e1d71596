"""The transitions of the state machine in `states`, and the steps and messages that they cause."""

from streamclf.features import events
from streamclf.features.derived import derivation
from streamclf.features.events import Events
from streamclf.jit import Struct, inline, int64, kernel, routine
from streamclf.jit.dispatch import monomorphic
from streamclf.join import exposure, logged_labels, messages, packed_logits, stream_time
from streamclf.join import store as stores
from streamclf.join.logged_labels import DUE, GIVEN
from streamclf.join.plan import Plan, add_event, add_step, log_label, note_correction
from streamclf.join.states import (
    ANY_EVENT,
    ANY_LABEL,
    CENSORED,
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
from streamclf.metrics.labeller_counts import CONFIDENT
from streamclf.models.base import ABSENT, CORRECT, LEARN
from streamclf.results import feedback

_LONGEST_WAIT = (1 << 31) - 1


@inline
def broadcast(
    plan: Plan, source: Events, index: int, subject: int, label: int, previous: int
) -> None:
    """Write a message for the other shards, if there are any."""
    if plan.policy[0].shards > 1:
        event = messages.append(
            plan.outgoing, source, index, int64(subject), int64(label), int64(previous)
        )
        about = messages.latest(plan.outgoing)
        event.labeller, about.given_ms = plan.cursor[0].labeller, plan.cursor[0].given_ms
        about.kind = GIVEN


@routine
def _publish(
    plan: Plan, store: Store, entry: int, kind: int, label: int, previous: int, weight: float
) -> None:
    """Tell the example log and the other shards of a label, before the entry takes it."""
    known, cursor, source = store.entries[entry], plan.cursor[0], stores.load(store, entry)
    previous_weight, source.head[0].weight = events.weight_of(known), weight
    if plan.policy[0].shards > 1:
        subject = messages.CORRECTION if previous >= 0 else messages.EXAMPLE
        learned = kind != logged_labels.HELD and label != previous
        broadcast(plan, source, 0, subject if learned else messages.UNLEARNED, label, previous)
        about = messages.latest(plan.outgoing)
        about.kind, about.previous_weight = kind, previous_weight
    if plan.log.space[0].wanted:
        answered = entry < cursor.first_entry
        step = -1 if answered else plan.entry_steps[entry - cursor.first_entry]
        row = log_label(plan, source, int64(0), kind, label, step)
        row.previous, row.previous_weight, row.carried = previous, previous_weight, False
        row.waited = min(plan.counts[0].events - known.serial, _LONGEST_WAIT)
        if answered and known.choice >= 0 and known.choice != label:
            row.contradicts = store.proba[known.proba + known.choice] >= CONFIDENT


@inline
def holds_labels(plan: Plan) -> bool:
    """Say whether every event is learned at one age, since some get the default label."""
    return bool(plan.policy[0].default >= 0 and not plan.cursor[0].history)


# An event arrives.


@inline
def on_event(plan: Plan, store: Store, source: Events, row: int, label: int, awaited: bool) -> int:
    """Predict a new event and store it; return its entry, or -1 if it needs none.

    It is `awaited` if an early label is about to be given to it.
    """
    cursor, counts, policy, carried = plan.cursor[0], plan.counts[0], plan.policy[0], label
    teaches = source.head[row].weight != 0
    label = label if teaches else -1
    counts.labelled += label >= 0
    if cursor.history and label < 0 and teaches and not awaited and policy.default >= 0:
        label, source.head[row].fleeting = policy.default, False  # Its report may be still to come.
        counts.defaulted += 1
    at_once = label >= 0 and not holds_labels(plan)
    source, row = derivation.derive(plan.derivation, source, row, not cursor.trial, label)
    if plan.derivation.status[0].keys:
        broadcast(plan, source, row, messages.SIGHTING, label, -1)
    step = add_event(plan, source, row, label if at_once else -1)
    if label >= 0:
        kind = logged_labels.HELD if not at_once else GIVEN if carried >= 0 else DUE
        if plan.log.space[0].wanted:
            log_label(plan, source, row, int64(kind), label, step)
        if policy.shards > 1:
            subject = messages.EXAMPLE if at_once else messages.UNLEARNED
            broadcast(plan, source, row, subject, label, -1)
            messages.latest(plan.outgoing).kind = kind
    if at_once and source.head[row].kind == events.ANONYMOUS:
        return -1
    state = LEARNED if at_once else HELD if label >= 0 else WAITING
    entry = stores.add(store, source, row, state, cursor.classes)
    known, route = store.entries[entry], plan.routes[step]
    known.label, known.time_ms = label, plan.clock[0].now_ms
    known.carried, known.serial = carried, counts.events
    route.entry, plan.entry_steps[entry - cursor.first_entry] = entry, step
    if policy.censors and state == WAITING:
        route.probe = exposure.bands_to_probe(plan.exposure, known.key, policy.explore)
    return entry


@inline
def on_id_taken(plan: Plan, store: Store, entry: int, source: Events, row: int) -> int:
    """A new event has the id of `entry`. Return the label that was waiting for it, or -1."""
    state, label = store.entries[entry].state, int64(store.entries[entry].label)
    if state & ANY_LABEL:
        broadcast(plan, source, row, messages.CLAIM, label, -1)
        set_state(store, entry, int64(GONE))
        return label
    plan.counts[0].reused_ids += source.head[row].kind == events.NAMED
    # With default labels the old event is still learned when its time comes.
    if not state & PENDING or not holds_labels(plan):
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
    number = add_step(plan, stores.load(store, entry), int64(0), action, label, previous)
    step, (proba, logits) = plan.steps.head[number], plan.answers
    if action == LEARN and known.state == LEARNED:  # Its class was dropped, and its score with it.
        return number
    if entry >= cursor.first_entry:
        step.origin = plan.entry_steps[entry - cursor.first_entry]
        return number
    step.origin, step.choice, plan.routes[number].verdict = number, known.choice, known.verdict
    step.doubt = known.doubt
    for slot in range(cursor.classes):
        proba[number, slot] = store.proba[known.proba + slot] if slot < known.classes else ABSENT
    if action == LEARN:
        packed_logits.unpack(logits[number], int64(known.classes), store.logits[known.logits :])
    return number


@monomorphic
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
        known.band, known.probe = route.band, route.probe
        known.doubt = plan.steps.head[number].doubt
        for slot in range(known.classes):
            store.proba[known.proba + slot] = proba[number, slot]
        if known.state & (PENDING | CENSORED):
            packed_logits.pack(store.logits[known.logits :], logits[number, : known.classes])


# A label arrives.


@inline
def _learn(plan: Plan, store: Store, entry: int, kind: int, label: int, weight: float) -> None:
    """Learn a pending event, or move what was learned from an event to another class."""
    event = store.entries[entry]
    first = event.state != LEARNED
    previous = -1 if first else int64(event.label)
    _publish(plan, store, entry, int64(kind), label, previous, weight)
    previous_weight, event.weight = events.weight_of(event), weight
    step = add_stored_step(plan, store, entry, CORRECT if previous >= 0 else LEARN, label, previous)
    plan.steps.head[step].previous_weight = previous_weight
    if previous >= 0:
        note_correction(plan, previous)
    stream_time.note_label(plan.clock[0], plan.counts[0].events - event.serial)
    event.label = label
    if first:
        set_state(store, entry, int64(LEARNED))


@routine
def on_label(plan: Plan, store: Store, entry: int, label: int, weight: float) -> int:
    """The first label is scored and learned, the same again is nothing, another a correction.

    A label that has no weight of its own takes its event's. Returns the label's status.
    """
    event, counts = store.entries[entry], plan.counts[0]
    state = event.state
    counts.matched += 1
    own_weight = weight * event.stands_for
    weight = events.weight_of(event) if weight == events.UNWEIGHTED else own_weight
    held = state & PENDING != 0 and holds_labels(plan)
    if weight and (held or label == event.label):  # A repeat counts if the first is taken back.
        kind = logged_labels.HELD if held else GIVEN
        _publish(plan, store, entry, int64(kind), label, int64(event.label), weight)
    if label == event.label or not weight:
        counts.repeated += 1
        return feedback.REPEATED
    first = state & (WAITING | CENSORED) != 0
    counts.labelled += first
    counts.corrections += not first
    if plan.derivation.status[0].keys:
        source = stores.load(store, entry)
        features, tenant = source.features[: source.head[0].last], source.head[0].tenant
        derivation.count_report(plan.derivation, features, tenant, label, int64(event.label))
        broadcast(plan, source, 0, messages.REPORT, label, event.label)
    if held:
        event.label, event.weight = label, weight
        set_state(store, entry, int64(HELD))
        return feedback.HELD if first else feedback.CORRECTED
    _learn(plan, store, entry, GIVEN, label, weight)
    return feedback.LEARNED if first else feedback.CORRECTED


@routine
def on_feedback(
    plan: Plan, store: Store, source: Events, row: int, label: int, forwarded: bool
) -> int:
    """Give a label to its event, or keep it until the event comes. Return its status."""
    counts, clock = plan.counts[0], plan.clock[0]
    entry = stores.find(store, source.head[row].key)
    if entry >= 0 and store.entries[entry].state & ANY_EVENT:
        status = on_label(plan, store, entry, label, source.head[row].weight)
        if forwarded:
            broadcast(plan, source, row, messages.CLAIM, label, -1)
        return status
    if entry < 0:
        entry = stores.add(store, source, row, int64(FORWARDED), int64(0))
        # A shard that is behind the sender must not give up before it gets as far.
        sent_ms = source.head[row].time_ms + clock.offset_ms if forwarded else 0
        store.entries[entry].time_ms = max(clock.now_ms, sent_ms)
        store.entries[entry].serial = counts.events
    early = store.entries[entry]
    if not forwarded:
        if early.state == EARLY:
            counts.repeated += label == early.label
            counts.corrections += label != early.label
        else:
            set_state(store, entry, int64(EARLY))
            early.searching = plan.policy[0].shards
        source.head[row].time_ms = clock.now_ms - clock.offset_ms
        broadcast(plan, source, row, messages.FORWARD, label, -1)
    stores.replace_label(store, entry, source, row, label)
    return feedback.WAITING


# Another shard has news of an early label.


@inline
def on_claim(store: Store, entry: int, label: int) -> None:
    """Another shard has given this label to its event."""
    if store.entries[entry].state & ANY_LABEL and store.entries[entry].label == label:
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
def on_time(plan: Plan, store: Store, event: Struct) -> None:
    """Take a record's time. What came while a jump was being voted on waits from after the jump.

    Feedback has no vote: it often has its event's time, or only the time of its delivery.
    """
    clock, may_vote = plan.clock[0], event.kind != events.FEEDBACK or not plan.clock[0].now_ms
    policy, counts, received_ms = plan.policy[0], plan.counts[0], plan.cursor[0].received_ms
    if stream_time.observe(clock, policy, counts, event.time_ms, received_ms, may_vote):
        for entry in range(store.totals[0].entries - 1, -1, -1):
            is_label = store.entries[entry].state & ANY_LABEL != 0
            if store.entries[entry].serial + is_label <= clock.voting_since:
                break
            store.entries[entry].time_ms = max(store.entries[entry].time_ms, clock.now_ms)


@inline
def _next_due(plan: Plan, store: Store) -> int:
    """Find the event that has waited for `labels.after`, or give -1."""
    policy, totals = plan.policy[0], store.totals[0]
    now_ms, count = plan.clock[0].now_ms, plan.counts[0].events
    if totals.pending_bytes < policy.budget // 2:  # A default label is better than an eviction.
        now_ms, count = min(now_ms, policy.until_ms), min(count, policy.until_events)
    while holds_labels(plan) and totals.next_due < totals.entries:
        known = store.entries[totals.next_due]
        if known.state & PENDING:
            by_count = 0 <= policy.after_events <= count - known.serial
            by_time = 0 <= policy.after_ms <= now_ms - known.time_ms
            return int(totals.next_due) if by_count or by_time else -1
        totals.next_due += 1
    return -1


@inline
def _on_due(plan: Plan, store: Store, entry: int) -> None:
    """Learn an event as its label, or else as the default class, unless nobody may have seen it."""
    known, policy = store.entries[entry], plan.policy[0]
    label, weight = known.label, events.weight_of(known)
    if not weight:  # It may still be reported with a weight.
        set_state(store, entry, int64(CENSORED))
        return
    if policy.censors and known.band and policy.default < known.classes:
        band, risk = int64(known.band), 1.0 - store.proba[known.proba + policy.default]
        # Neither a label that came with its event nor an appeal shows that the event was seen.
        if not known.probe and known.carried < 0 and label != policy.default:
            exposure.observe(plan.exposure, band, risk, label >= 0)
            weight *= exposure.weight_of_report(plan.exposure) if label >= 0 else 1.0
        is_hidden = exposure.is_hidden(plan.exposure, band, risk)
        is_moot = is_hidden or exposure.distrusts_silence(plan.exposure, known.key, risk)
        if label < 0 and not known.probe and is_moot:
            plan.counts[0].censored += 1
            set_state(store, entry, int64(CENSORED))
            return
    plan.counts[0].defaulted += label < 0
    plan.cursor[0].given_ms = 0
    _learn(plan, store, entry, DUE, policy.default if label < 0 else int64(label), weight)


@inline
def _next_overdue(plan: Plan, store: Store) -> int:
    """Find the label that has waited for `labels.patience`, or give -1. Each is found once."""
    totals = store.totals[0]
    while totals.next_early < totals.entries:
        is_label = store.entries[totals.next_early].state & ANY_LABEL != 0
        age_ms = plan.clock[0].now_ms - store.entries[totals.next_early].time_ms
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
    if entry >= plan.cursor[0].first_entry and plan.policy[0].censors:
        plan.cursor[0].turns = 0  # Its verdict is not known until this plan has run.
        return True
    if entry >= 0:
        _on_due(plan, store, entry)
        return True
    entry = _next_overdue(plan, store)
    if entry >= 0:
        broadcast(plan, stores.load(store, entry), 0, messages.RELEASE, -1, -1)
        if store.entries[entry].state == FORWARDED:
            set_state(store, entry, int64(GONE))
        on_release(plan, store, entry)
    return entry >= 0
