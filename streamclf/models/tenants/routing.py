"""The kernel that gives each shared model its own copy of a run of steps."""

from typing import NamedTuple

import numpy as np

from streamclf.jit import Floats, Struct, StructArray, inline, kernel, struct_dtype
from streamclf.models.base import CORRECT, LEARN, PREDICT, Answers
from streamclf.models.tenants.standing import (
    ALL,
    OTHERS,
    PANEL_SEATS,
    TenantTable,
    find_row,
    preferred_model,
)

_FIRST_ALLOWANCE, _LEAST_ALLOWANCE, _MOST_ALLOWANCE = 8, 16, 256
_ONE = np.uint64(1)

ROUTING = struct_dtype(
    row=np.int64,  # its tenant's
    teaches=(np.uint8, 2),  # by shared model
)


class RoutedSteps(NamedTuple):
    """A run of steps as the shared models see it. Its rows count from the first that it takes."""

    routing: StructArray  # [step]
    heads: StructArray  # [model, step]
    proba: Floats  # [model, step, class]


@inline
def _allowance(tenant: Struct, was_active: bool) -> int:
    """Give how many labels a tenant may teach unreviewed: few, if it is new or begins a burst."""
    by_pace = max(2 * tenant.spent * was_active, _LEAST_ALLOWANCE)
    return int(min(_FIRST_ALLOWANCE + tenant.given // 8, by_pace, _MOST_ALLOWANCE))


@inline
def _admit_label(table: TenantTable, row: int, routing: Struct) -> None:
    """Say which models learn a tenant's label. That is settled at its first in each period."""
    status, tenant = table.status[0], table.rows[row]
    if tenant.period != status.period:
        tenant.allowance = _allowance(tenant, tenant.period == status.period - 1)
        tenant.period, tenant.spent = status.period, 0
        for model in range(2):
            muted = status.mutes[model] > 0 and tenant.dissents[model] > 0
            tenant.teaches[model] = model == ALL if tenant.is_founder else not muted
        if preferred_model(status, tenant) == OTHERS:  # It leaves the founder its own taste.
            tenant.teaches[ALL] = False
    status.labels, status.left = status.labels + 1, status.left - 1
    tenant.given, tenant.seen = tenant.given + 1, status.labels
    tenant.withheld += not tenant.teaches[ALL] and not (
        status.models > 1 and tenant.teaches[OTHERS]
    )
    table.panel[tenant.serial % PANEL_SEATS] = row
    for model in range(2):
        routing.teaches[model] = tenant.teaches[model] > 0 and model < status.models
    can_harm = routing.teaches[ALL] + routing.teaches[OTHERS] > 0
    tenant.spent += status.corrects and can_harm
    if tenant.spent >= tenant.allowance or (status.rows > 2 and not status.corrects):
        status.left = 0


@inline
def _action(step: Struct, tenant: Struct, teaches: bool) -> int:
    """Give a shared model's action. A label that has no answer to be compared with gets one."""
    if step.action & CORRECT:
        was_withheld = 2 * tenant.withheld > tenant.given
        return (LEARN if was_withheld else CORRECT) if teaches else 0
    asks = step.action & PREDICT or (step.action & LEARN and step.origin < 0)
    return (PREDICT if asks else 0) | (LEARN if teaches else 0)


@kernel
def route_steps(
    table: TenantTable,
    head: StructArray,
    answers: Answers,
    column: int,
    begin: int,
    routed: RoutedSteps,
) -> int:
    """Route steps from `begin` until a review is due, and give the first that is left.

    The answer of `ALL` is in this `column` of the logits. Only that model gets its members' logits
    back with a late label: `OTHERS` is asked again.
    """
    status, logits = table.status[0], answers.logits
    for index in range(begin, min(len(head), begin + len(routed.routing))):
        step, at = head[index], index - begin
        routing, labelled = routed.routing[at], step.action & (LEARN | CORRECT) != 0
        routing.row = find_row(table, step.tenant, labelled)
        routing.teaches[ALL] = routing.teaches[OTHERS] = False
        if labelled:
            _admit_label(table, routing.row, routing)
        tenant = table.rows[routing.row]
        for model in range(status.models):
            routed.heads[model, at] = head[index]
            copy = routed.heads[model, at]
            copy.action = _action(step, tenant, routing.teaches[model] > 0)
            if model == OTHERS:
                copy.action |= PREDICT if copy.action & LEARN else 0
                if tenant.is_founder and step.key & _ONE:  # Half its events show if it dissents.
                    copy.action = 0
            copy.origin = at if copy.action == PREDICT | LEARN else -1
            for slot in range(routed.proba.shape[2]):
                routed.proba[model, at, slot] = 0.0
        if step.action == LEARN and step.origin >= 0:
            is_in_run = begin <= step.origin < index
            routed.heads[ALL, at].origin = step.origin - begin if is_in_run else at
            for slot in range(0 if is_in_run else step.classes):
                for member in range(logits.shape[2]):
                    logits[index, slot, member] = logits[step.origin, slot, member]
                # A model asks of a past answer only which classes it had.
                routed.proba[ALL, at, slot] = logits[index, slot, column] != 0
        if status.left <= 0:
            return index + 1
    return min(len(head), begin + len(routed.routing))
