"""The rules that say what each record is: a new event, a re-send or feedback."""

from streamclf.features import events
from streamclf.features.derived.derivation import count_own
from streamclf.features.events import TYPE_BITS, Events
from streamclf.jit import Ints, Struct, StructArray, inline, int64, kernel, routine
from streamclf.jit.dispatch import monomorphic
from streamclf.join import store as stores
from streamclf.join import transitions
from streamclf.join.plan import Plan, awaits_relearning, lacks_slot, take_label_of, take_turn
from streamclf.join.states import ANY_EVENT
from streamclf.join.store import Store

_SAME_EVENT, _EDITED, _OTHER_EVENT = range(3)
_LEAST_TIMESTAMP = 1e9  # Unix time in 2001


@inline
def _is_measurement(old: Struct, new: Struct) -> bool:
    """Say whether two values of a field can tell events apart, as flags and timestamps cannot."""
    if old.key & TYPE_BITS != events.NUMBER or new.key & TYPE_BITS != events.NUMBER:
        return False
    is_flag = (old.value == 0 or old.value == 1) and (new.value == 0 or new.value == 1)
    return not is_flag and old.value < _LEAST_TIMESTAMP


@routine
def _compare(known: StructArray, features: StructArray) -> int:
    """Say whether a labelled record with an event's id speaks of that event, or rewrites it.

    A record rewrites the event if it changes one of its texts. It also does if it restates most of
    its fields, and changes over two thirds of the measurements among them or, if there are none,
    over half of the values.
    """
    fields = shared = changed = measured = remeasured = at = 0
    for old in known:
        if old.key == events.TAG:
            continue
        fields += 1
        for _ in range(len(features)):  # Fields mostly keep their order, so this ends at once.
            new, at = features[at], at + 1 if at + 1 < len(features) else 0
            if old.key | TYPE_BITS != new.key | TYPE_BITS:
                continue
            differs = old.value != new.value
            if old.key & TYPE_BITS == events.TEXT and old.value and differs:
                return _EDITED
            shared, changed = shared + 1, changed + differs
            measured += _is_measurement(old, new)
            remeasured += _is_measurement(old, new) and differs
            break
    rewritten = 3 * remeasured > 2 * measured if measured else 2 * changed > shared
    return _OTHER_EVENT if not fields or (2 * shared > fields and rewritten) else _SAME_EVENT


@inline
def _relation(store: Store, entry: int, source: Events, row: int) -> int:
    """Say what a record with fields is to the event that has its id, if it has a label."""
    event, known = source.head[row], store.entries[entry]
    if event.label < 0 or known.fingerprint == event.fingerprint:
        return _OTHER_EVENT
    stored = stores.load(store, entry)
    old = stored.features[: stored.head[0].last]
    new = source.features[event.first : event.last]
    return _compare(old[: count_own(old)], new[: count_own(new)])


@inline
def _is_resend(store: Store, entry: int, source: Events, row: int) -> bool:
    """A record with an id and nothing else is a re-send too: it must not displace its event."""
    event = source.head[row]
    for feature in source.features[event.first : event.last]:
        if feature.key != events.TAG:
            return bool(store.entries[entry].fingerprint == event.fingerprint)
    return True


@inline
def _plan_record(plan: Plan, store: Store, source: Events, row: int, label: int) -> None:
    kind, none = source.head[row].kind, int64(-1)
    stores.prefetch_slot(store, source.head, row)
    entry = none if kind == events.ANONYMOUS else stores.find(store, source.head[row].key)
    is_known = kind == events.NAMED and entry >= 0 and store.entries[entry].state & ANY_EVENT != 0
    take_label_of(plan, source.head[row])
    relation = _relation(store, entry, source, row) if is_known else int64(_OTHER_EVENT)
    if kind == events.FEEDBACK or relation == _SAME_EVENT:
        plan.counts[0].updates += relation == _SAME_EVENT
        status = transitions.on_feedback(plan, store, source, row, label, False)
        plan.statuses[row - plan.cursor[0].start] = status
        return
    if is_known and _is_resend(store, entry, source, row):
        plan.routes[transitions.add_stored_step(plan, store, entry, int64(0), none, none)].row = row
        plan.counts[0].duplicates += 1
        feedback = label if label != store.entries[entry].carried else none
        weight = source.head[row].weight
    elif awaits_relearning(plan):
        return
    else:
        plan.counts[0].edits += relation == _EDITED
        early = entry
        weight = store.entries[entry].weight if entry >= 0 else events.UNWEIGHTED
        feedback = transitions.on_id_taken(plan, store, entry, source, row) if entry >= 0 else none
        entry = transitions.on_event(plan, store, source, row, label, feedback >= 0)
        if feedback >= 0:
            take_label_of(plan, stores.load(store, early).head[0])
    if feedback >= 0:
        transitions.on_label(plan, store, entry, feedback, weight)


@monomorphic
@kernel
def plan_records(plan: Plan, store: Store, source: Events, slots: Ints) -> None:
    """Plan records until the plan is full or the engine is needed. `slots` maps their labels."""
    cursor, clock = plan.cursor[0], plan.clock[0]
    while take_turn(plan) and not stores.is_full(store):
        event = source.head[cursor.row]
        if event.kind == events.BAD:
            plan.counts[0].rejected += 1
        else:
            if lacks_slot(plan, slots, event.label):
                return
            if not clock.observed and not cursor.history:
                transitions.on_time(plan, store, event)
            clock.observed = True
            if transitions.fire_timer(plan, store):
                continue
            if event.kind != events.TICK:
                _plan_record(plan, store, source, cursor.row, slots[event.label])
            if cursor.relearns:
                return
            clock.observed = False
        cursor.row += 1
