"""The rules that say what each record is: a new event, a re-send or feedback."""

from streamclf.features import events
from streamclf.features.events import Events
from streamclf.jit import Ints, StructArray, inline, int64, kernel, routine
from streamclf.join import store as stores
from streamclf.join import transitions
from streamclf.join.plan import Plan, lacks_slot, take_turn
from streamclf.join.states import ANY_EVENT
from streamclf.join.store import Store


@routine
def _shares_few_fields(known: StructArray, features: StructArray) -> bool:
    """Say whether `features` has at most half of the fields of `known`."""
    shared = 0
    for old in known:
        for new in features:
            if old.key | events.TYPE_BITS == new.key | events.TYPE_BITS:
                shared += 1
                break
    return len(known) > 0 and 2 * shared <= len(known)


@inline
def _is_feedback_with_extras(store: Store, entry: int, source: Events, row: int) -> bool:
    event, known = source.head[row], store.events.head[entry]
    return bool(event.label >= 0 and known.fingerprint != event.fingerprint) and _shares_few_fields(
        store.events.features[known.first : known.last], source.features[event.first : event.last]
    )


@inline
def _is_resend(store: Store, entry: int, source: Events, row: int) -> bool:
    """A record with an id and nothing else is a re-send too: it must not displace its event."""
    event = source.head[row]
    same = store.events.head[entry].fingerprint == event.fingerprint
    return bool(same or event.first == event.last)


@inline
def _plan_record(plan: Plan, store: Store, source: Events, row: int, label: int) -> None:
    kind, none = source.head[row].kind, int64(-1)
    entry = none if kind == events.ANONYMOUS else stores.find(store, source.head[row].key)
    names_event = (
        kind == events.NAMED and entry >= 0 and store.entries[entry].state & ANY_EVENT != 0
    )
    if kind == events.FEEDBACK or (
        names_event and _is_feedback_with_extras(store, entry, source, row)
    ):
        transitions.on_feedback(plan, store, source, row, label, False)
        return
    if names_event and _is_resend(store, entry, source, row):
        plan.routes[transitions.add_stored_step(plan, store, entry, int64(0), none, none)].row = row
        plan.counts[0].duplicates += 1
        feedback = label if label != store.entries[entry].carried else none
    else:
        feedback = transitions.on_id_taken(plan, store, entry, source, row) if entry >= 0 else none
        entry = transitions.on_event(plan, store, source, row, label)
    if feedback >= 0:
        transitions.on_label(plan, store, entry, feedback)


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
            clock.now_ms = max(clock.now_ms, event.time_ms)
            if transitions.fire_timer(plan, store):
                continue
            _plan_record(plan, store, source, cursor.row, slots[event.label])
        cursor.row += 1
