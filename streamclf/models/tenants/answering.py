"""The kernel that turns the shared models' answers into each tenant's own, and learns from labels.

An answer is a mixture of the shared one and the corrected one, by how each has lately done for that
tenant (Herbster and Warmuth 1998). So a correction that does not help costs next to nothing.
"""

import math

import numpy as np

from streamclf.jit import Floats, Struct, inline, int64, kernel, routine
from streamclf.models.base import CORRECT, LEARN, PREDICT, Answers, Steps
from streamclf.models.stacker import LOGIT_UNIT, Logits, to_logit
from streamclf.models.tenants import correction
from streamclf.models.tenants.correction import Corrections
from streamclf.models.tenants.routing import RoutedSteps
from streamclf.models.tenants.standing import (
    ALL,
    OTHERS,
    TenantTable,
    count_example,
    likeliest,
    preferred_model,
    weigh_label,
)

FAIR_AGREEMENT = 0.25
"""A tenant whose labels agree with the model less often may be labelling only its mistakes."""
MOST_LEAD = 12.0

_FLOOR = math.exp(-10.0)  # A correction has no further to lift a class than from here.
_LEAST_GAIN, _MOST_GAIN = -4.0, 8.0
_MOST_EVIDENCE = 3.0  # No one label counts for more nats than this.
_SMALL_ERROR = 0.03  # It teaches a correction nothing, which spares most cells.
_SLOPE_RATE = 0.3
_MOST_WEIGHT = 4.0  # times the tenant's mean
_MIXED_LABELS, _MIXED_MINORITY = 16, 3
_SHARED, _LOGITS, _CORRECTED = 2, 3, 4  # Rows of scratch, after one for each model.
SCRATCH_ROWS = 5


@inline
def _is_mixed(tenant: Struct) -> bool:
    """Say whether a tenant has given more than a few labels, and of more than one class."""
    minority = min(tenant.other_labels, tenant.labels - tenant.other_labels)
    return bool(tenant.labels >= _MIXED_LABELS and minority >= _MIXED_MINORITY)


@inline
def _labels_fairly(status: Struct, tenant: Struct) -> bool:
    """Say whether a tenant's labels speak for all its events, and not just for similar ones.

    Reports of spam, however many, must not make everything spam. And labels that all contradict the
    model are a taste, and not reports of its mistakes, only if other tenants' are not like that.
    """
    agrees = tenant.agreements >= max(FAIR_AGREEMENT * tenant.labels, 2)
    if _is_mixed(tenant):
        return bool(agrees or status.fair_labels)
    usual = status.commonest[ALL] if status.positive < 0 else tenant.first_label
    return bool(agrees and tenant.first_label == usual and usual != status.positive)


@inline
def _evidence(probability: float, other: float) -> float:
    nats = math.log(max(probability, _FLOOR) / max(other, _FLOOR))
    return min(max(nats, -_MOST_EVIDENCE), _MOST_EVIDENCE)


@inline
def _keep(proba: Floats, logits: Logits, column: int) -> None:
    """Keep an answer for its label. Zero stands for a class that the model lacked."""
    for slot in range(len(proba)):
        nats = min(math.log(proba[slot]), -1 / LOGIT_UNIT) if proba[slot] > 0 else 0.0
        logits[slot, column] = to_logit(nats)


@inline
def _recall(logits: Logits, column: int, proba: Floats) -> None:
    for slot in range(len(proba)):
        proba[slot] = math.exp(logits[slot, column] / LOGIT_UNIT) if logits[slot, column] else 0.0


@routine
def _correct(
    own: Corrections, count: int, tenant: Struct, fair: bool, scratch: Floats, classes: int
) -> None:
    """Fill the corrected answer, from the shared one and the `count` features."""
    shared, logits = scratch[_SHARED, :classes], scratch[_LOGITS, :classes]
    corrected, top, total = scratch[_CORRECTED, :classes], -math.inf, 0.0
    for slot in range(classes):
        logits[slot] = math.log(max(shared[slot], _FLOOR))
        corrected[slot] = logits[slot] * (1.0 + (tenant.slope if fair else 0.0))
    correction.add_scores(own, count, int64(tenant.serial), corrected)
    for slot in range(classes):
        top = max(top, corrected[slot])
    for slot in range(classes):
        corrected[slot] = math.exp(corrected[slot] - top)
        total += corrected[slot]
    for slot in range(classes):
        corrected[slot] /= total


@inline
def _mix(status: Struct, tenant: Struct, scratch: Floats, proba: Floats) -> None:
    """Write the answer. It has only the classes that someone has taught."""
    share, total = 1.0 / (1.0 + math.exp(-tenant.gain)), 0.0
    for slot in range(len(proba)):
        shared, corrected = scratch[_SHARED, slot], scratch[_CORRECTED, slot]
        is_taught = shared > 0 or status.given[slot] > 0
        proba[slot] = shared + share * (corrected - shared) if is_taught else 0.0
        total += proba[slot]
    for slot in range(len(proba)):
        proba[slot] /= total


@inline
def _learn_correction(
    own: Corrections, count: int, tenant: Struct, fair: bool, scratch: Floats, step: Struct
) -> None:
    label, rival, expected = int64(step.label), int64(-1), 0.0
    corrected, weight = scratch[_CORRECTED], step.weight * tenant.labels / tenant.weight
    weight = min(weight, _MOST_WEIGHT)
    for slot in range(step.classes):
        expected += corrected[slot] * scratch[_LOGITS, slot]
        if slot != label and (rival < 0 or corrected[slot] > corrected[rival]):
            rival = slot
    if fair:
        gradient = weight * (scratch[_LOGITS, label] - expected)
        tenant.slope_gradients += gradient * gradient
        tenant.slope += _SLOPE_RATE * gradient / math.sqrt(1.0 + tenant.slope_gradients)
    if count and 1.0 - corrected[label] >= _SMALL_ERROR:
        tenant.has_cells = True
        correction.update(own, count, int64(tenant.serial), label, weight * (1 - corrected[label]))
        correction.update(own, count, int64(tenant.serial), rival, -weight * corrected[rival])


@inline
def _count_label(status: Struct, tenant: Struct, step: Struct, answer: int) -> None:
    tenant.first_label = tenant.first_label if tenant.labels else step.label
    tenant.other_labels += step.label != tenant.first_label
    tenant.labels, tenant.weight = tenant.labels + 1, tenant.weight + step.weight
    tenant.agreements += answer == step.label
    status.given[step.label] += 1


@routine
def _change_label(
    table: TenantTable, own: Corrections, steps: Steps, step: Struct, row: int, proba: Floats
) -> None:
    """Move a correction from one class to another. `proba` is the event's answer, or is empty.

    The change counts towards dissent, or labels could be given honestly and then spoiled.
    """
    status, tenant = table.status[0], table.rows[row]
    status.given[step.label] += 1
    for model in range(status.models):
        weigh_label(status, tenant, model, proba, int64(step.label))
    count = correction.extract(own, steps, step, int64(tenant.serial), int64(-1))
    tenant.has_cells |= count > 0
    correction.update(own, count, int64(tenant.serial), int64(step.previous), -1.0)
    correction.update(own, count, int64(tenant.serial), int64(step.label), 1.0)


@kernel
def answer_steps(
    table: TenantTable,
    own: Corrections,
    scratch: Floats,
    steps: Steps,
    answers: Answers,
    column: int,
    begin: int,
    end: int,
    routed: RoutedSteps,
) -> None:
    """Finish the steps that the shared models have run. Their answers go from `column` on."""
    status = table.status[0]
    for index in range(begin, end):
        step, at = steps.head[index], index - begin
        routing, classes, label = routed.routing[at], int64(step.classes), int64(step.label)
        tenant, learns = table.rows[routing.row], step.action & LEARN != 0
        if step.action & CORRECT:
            answered = answers.proba[max(step.origin, 0), : classes * (step.origin >= 0)]
            _change_label(table, own, steps, step, int64(routing.row), answered)
        if not step.action & (PREDICT | LEARN):
            continue
        for model in range(2):
            if step.action == LEARN and step.origin >= 0:
                _recall(answers.logits[step.origin], column + model, scratch[model, :classes])
                continue
            knows = model < status.models and routed.heads[model, at].choice >= 0
            for slot in range(classes):
                scratch[model, slot] = routed.proba[model, at, slot] if knows else 0.0
            _keep(scratch[model, :classes], answers.logits[index], column + model)
        model = preferred_model(status, tenant)
        model = model if likeliest(scratch[model, :classes]) >= 0 else ALL
        for slot in range(classes):
            scratch[_SHARED, slot] = scratch[model, slot]
        answer = likeliest(scratch[_SHARED, :classes])
        fair, count = _labels_fairly(status, tenant), int64(0)
        corrects = status.corrects and answer >= 0 and classes > 1
        if corrects:
            if tenant.has_cells or (learns and 1 - scratch[_SHARED, label] >= _SMALL_ERROR):
                wide = answer if fair else -1
                count = correction.extract(own, steps, step, int64(tenant.serial), wide)
            _correct(own, count * tenant.has_cells, tenant, fair, scratch, classes)
        if step.action & PREDICT:
            shared, proba = routed.heads[model, at], answers.proba[index, :classes]
            step.choice, step.doubt = shared.choice, shared.doubt
            for slot in range(classes):
                proba[slot] = scratch[_SHARED, slot]
            if corrects and tenant.labels:
                _mix(status, tenant, scratch, proba)
                step.choice = likeliest(proba)
        if not learns:
            continue
        _count_label(status, tenant, step, answer)
        if corrects:
            gain = tenant.gain + _evidence(scratch[_CORRECTED, label], scratch[_SHARED, label])
            tenant.gain = min(max(gain, _LEAST_GAIN), _MOST_GAIN)
            _learn_correction(own, count, tenant, fair, scratch, step)
        if status.models > 1 and _is_mixed(tenant) and likeliest(scratch[OTHERS, :classes]) >= 0:
            lead = tenant.lead + _evidence(scratch[OTHERS, label], scratch[ALL, label])
            tenant.lead = min(max(lead, -MOST_LEAD), MOST_LEAD)
        for model in range(status.models):
            weigh_label(status, tenant, model, scratch[model, :classes], label)
            if routing.teaches[model]:
                count_example(status, model, label)
        correction.observe(own, steps, step)


def new_scratch(classes: int) -> Floats:
    return np.zeros((SCRATCH_ROWS, classes))
