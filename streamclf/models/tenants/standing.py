"""What is known of each tenant, and how its labels compare with the shared models' answers.

There are one or two shared models. `ALL` learns from every tenant that does not dissent from it.
If one tenant, the *founder*, has given much of what that knows, nothing can show whether it is
honest. So for as long as that is in doubt, `OTHERS` learns from everyone but the founder.

Dissent is a CUSUM (Page 1954) of the evidence that a tenant agrees with a model a third as often as
the model expects. It is acted on only at reviews, which come at fixed counts of labels.
"""

import math
from typing import NamedTuple

import numpy as np

from streamclf import limits
from streamclf.jit import (
    Floats,
    Ints,
    Struct,
    StructArray,
    hash_table,
    inline,
    int64,
    kernel,
    struct_dtype,
)

ALL, OTHERS = range(2)
"""These number the shared models."""

MOST_TENANTS = 1 << 16
PANEL_SEATS = 64
KNOWN_CLASS = 20
"""A label contradicts a model only once that has so many examples of its class."""

_MOST_CONFIDENCE = 0.9  # So a contradiction is two nats of evidence at most,
_DISSENT, _MOST_DISSENT = 9.0, 15.0  # and five in a row make a dissenter.
_DISSENTERS_AGREEMENT = 1 / 3

TENANT = struct_dtype(
    key=np.uint64,  # its code
    # Routing keeps these.
    serial=np.int64,  # it marks the cells of its correction, and is never used again
    given=np.int64,  # how many labels it has given,
    withheld=np.int64,  # and how many of those no shared model has learned
    seen=np.int64,  # how many labels there had been in all, at its latest
    period=np.int64,  # the period between reviews that the next three are for
    allowance=np.int64,  # how many labels it may give before a review,
    spent=np.int64,  # and how many it has
    teaches=(np.uint8, 2),  # by shared model
    is_founder=np.bool_,
    # Answering keeps these.
    labels=np.int64,
    weight=np.float64,  # of those labels
    agreements=np.int64,  # how many of them its shared model predicted
    first_label=np.int64,
    other_labels=np.int64,  # how many were of another class than the first
    dissent=(np.float64, (2, 2)),  # by model, and by whether that answered with its commonest class
    dissents=(np.uint8, 2),  # by model
    lead=np.float64,  # the nats by which `OTHERS` has lately served it better than `ALL`
    gain=np.float64,  # the nats by which its correction has lately bettered its shared model
    slope=np.float64,  # what its correction adds to the weight of the shared logits, which is one
    slope_gradients=np.float64,  # AdaGrad's accumulator
    has_cells=np.bool_,
)
"""Row zero of a table stays blank, and stands for every tenant that has given no label."""

TENANTS_STATUS = struct_dtype(
    rows=np.int64,  # how many are in use
    serials=np.int64,  # how many have ever been
    labels=np.int64,
    period=np.int64,  # how many reviews there have been
    left=np.int64,  # how many labels may still come before the next
    given=(np.int64, limits.CLASSES),  # the labels of each class slot
    learned=(np.int64, (2, limits.CLASSES)),  # each model's examples of each class slot
    commonest=(np.int64, 2),  # and the slot that has most
    positive=np.int64,  # the class slot of `verdicts.positive`, or -1
    # A review sets these.
    models=np.int64,  # how many shared models there are
    mutes=(np.uint8, 2),  # whether each model does without its dissenters
    lead=np.float64,  # added to each tenant's, so that a new one starts with the majority
    corrects=np.bool_,  # there are several tenants, so corrections count
    fair_labels=np.bool_,  # most tenants label more than the model's mistakes
)


class TenantTable(NamedTuple):
    status: StructArray  # [1]
    rows: StructArray
    by_code: StructArray  # a hash index over `rows`
    panel: Ints  # the rows of some tenants that have lately given labels; each has one vote


def create() -> TenantTable:
    status = np.zeros(1, TENANTS_STATUS)
    status["rows"] = status["models"] = status["period"] = status["left"] = 1
    rows, index = np.zeros(MOST_TENANTS, TENANT), hash_table.new_index(MOST_TENANTS)
    return TenantTable(status, rows, index, np.zeros(PANEL_SEATS, np.int64))


def in_use(table: TenantTable) -> StructArray:
    return table.rows[1 : table.status[0].rows]


def set_rows(table: TenantTable, rows: StructArray) -> None:
    """Replace the tenants. Each seat of the panel goes to the latest that can have it."""
    in_use(table)[:] = table.by_code[:] = table.panel[:] = 0
    table.status["rows"] = 1 + len(rows)
    in_use(table)[:] = rows
    _index_rows(table)


@kernel
def _index_rows(table: TenantTable) -> None:
    for row in range(1, table.status[0].rows):
        tenant = table.rows[row]
        slot = hash_table.locate(table.by_code, table.rows, tenant.key, tenant.key)
        hash_table.point(table.by_code, slot, tenant.key, row)
        if tenant.seen > table.rows[table.panel[tenant.serial % PANEL_SEATS]].seen:
            table.panel[tenant.serial % PANEL_SEATS] = row


@inline
def find_row(table: TenantTable, code: np.uint64, add: bool) -> int:
    """Give a tenant's row. One that has none gets the blank row, unless it is to be added."""
    slot, status = hash_table.locate(table.by_code, table.rows, code, code), table.status[0]
    row = max(hash_table.entry_at(table.by_code, slot), 0)
    if add and not row:
        row, status.rows, status.serials = status.rows, status.rows + 1, status.serials + 1
        table.rows[row].key, table.rows[row].serial = code, status.serials
        hash_table.point(table.by_code, slot, code, row)
    return int64(row)


@inline
def preferred_model(status: Struct, tenant: Struct) -> int:
    """Give the shared model that answers a tenant."""
    return int64(status.models > 1 and not tenant.is_founder and tenant.lead + status.lead > 0)


@inline
def likeliest(proba: Floats) -> int:
    """Give the first of the likeliest classes, or -1 if none has any probability."""
    best, most = -1, 0.0
    for slot in range(len(proba)):
        if proba[slot] > most:
            best, most = slot, proba[slot]
    return best


@inline
def weigh_label(status: Struct, tenant: Struct, model: int, proba: Floats, label: int) -> None:
    """Add what a label says of the tenant's dissent from a model, which answered `proba`.

    The answers of a rare class are followed apart, or agreeing on the rest would make up for them.
    """
    answer = likeliest(proba)
    if answer < 0 or status.learned[model, label] < KNOWN_CLASS:
        return
    expected = min(proba[answer], _MOST_CONFIDENCE)
    ratio = (1.0 - _DISSENTERS_AGREEMENT * expected) / (1.0 - expected)
    evidence = math.log(_DISSENTERS_AGREEMENT if label == answer else ratio)
    part = int64(answer == status.commonest[model])
    dissent = min(max(tenant.dissent[model, part] + evidence, 0.0), _MOST_DISSENT)
    tenant.dissent[model, part] = dissent
    most = max(dissent, tenant.dissent[model, 1 - part])
    tenant.dissents[model] = most >= _DISSENT or (
        tenant.dissents[model] > 0 and most > _DISSENT / 3
    )


@inline
def count_example(status: Struct, model: int, label: int) -> None:
    status.learned[model, label] += 1
    if status.learned[model, label] > status.learned[model, status.commonest[model]]:
        status.commonest[model] = label
