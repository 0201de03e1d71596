"""Taking in another shard's messages, so that every shard learns from every label."""

from streamclf.features import events
from streamclf.features.derived import derivation
from streamclf.jit import Ints, int64, kernel
from streamclf.join import messages, transitions
from streamclf.join import store as stores
from streamclf.join.messages import Messages
from streamclf.join.plan import Plan, add_step, lacks_slot, log_label, note_correction, take_turn
from streamclf.join.store import Store
from streamclf.models.base import CORRECT, LEARN


@kernel
def plan_messages(plan: Plan, store: Store, incoming: Messages, slots: Ints) -> None:
    """Plan messages until the plan is full or the engine is needed. `slots` maps their labels."""
    cursor, source = plan.cursor[0], incoming.events
    while take_turn(plan) and not stores.is_full(store):
        event, about = source.head[cursor.row], incoming.about[cursor.row]
        if event.kind == events.BAD:  # Its class was refused here.
            cursor.row += 1
            continue
        if lacks_slot(plan, slots, event.label):
            return
        label, previous = slots[event.label], slots[about.previous]
        cursor.labeller, cursor.given_ms = event.labeller, about.given_ms
        if messages.is_logged(about.subject) and plan.log.space[0].wanted:
            row = log_label(plan, source, cursor.row, int64(about.kind), label, int64(-1))
            row.previous, row.previous_weight = previous, about.previous_weight
            row.carried, row.replicated = False, True
        if about.subject == messages.EXAMPLE or about.subject == messages.CORRECTION:
            action = CORRECT if previous >= 0 else LEARN
            step = add_step(plan, source, cursor.row, action, label, previous)
            plan.steps.head[step].replicated, plan.clock[0].since_label = True, 0
            plan.steps.head[step].previous_weight = about.previous_weight
            if previous >= 0:
                note_correction(plan, previous)
        elif about.subject == messages.SIGHTING:
            derivation.count_sighting(
                plan.derivation, source.features[event.first : event.last], event.tenant, label
            )
        elif about.subject == messages.REPORT:
            features = source.features[event.first : event.last]
            derivation.count_report(plan.derivation, features, event.tenant, label, previous)
        elif about.subject == messages.FORWARD:
            status = transitions.on_feedback(plan, store, source, cursor.row, label, True)
            plan.statuses[cursor.row - cursor.start] = status
        elif about.subject != messages.UNLEARNED:
            entry = stores.find(store, event.key)
            if entry >= 0 and about.subject == messages.CLAIM:
                transitions.on_claim(store, entry, label)
            elif entry >= 0:
                transitions.on_release(plan, store, entry)
        cursor.row += 1
