"""Whose event a record is, by `fields.tenant`, and its group, by `metrics.by`.

Both are spelled as an id is. An id names an event only within its tenant: the event's `key` is a
hash of the two, while its text stays as the user gave it.
"""

import numpy as np

from streamclf.jit import Bytes, Ints, StructArray, inline, kernel
from streamclf.jit.hashing import SEED, digest, mix
from streamclf.records.batch import Cells, as_bytes, field_key
from streamclf.records.ids import key_of, spelled_values

NO_TENANT = 0
"""The code of the events that name no tenant. They are one tenant among the others."""

_ONE, _HALF = np.uint64(1), np.uint64(32)


def tenant_code(name: str | None) -> int:
    """Give the hash that stands for a tenant in events, in steps and between shards."""
    return key_of(name.strip()) if name and name.strip() else NO_TENANT


def event_key(name: str, tenant: int) -> int:
    """Give the key of the event that has this id, in the tenant that has this code."""
    return int(_event_key(np.uint64(key_of(name)), np.uint64(tenant))) if tenant else key_of(name)


def qualified_id(name: str, tenant: int) -> str:
    """Spell an id so that it differs from the same id of another tenant. No user sees this."""
    return f"{tenant:x} {name}" if tenant else name


def read_tenants(records: Cells, field: str, head: StructArray) -> None:
    """Give each encoded event its tenant, and make its key that tenant's own."""
    _set_tenants(*spelled_values(records, field), head)


def read_groups(records: Cells, field: str, head: StructArray) -> None:
    _set_groups(*spelled_values(records, field), field_key(field), head)


def group_code(field: str, value: str) -> int:
    """Give the `group` of the events that have this value in the field."""
    text = as_bytes(value.encode())
    return int(_group_code(field_key(field), text))


@inline
def _within(key: np.uint64, tenant: np.uint64) -> np.uint64:
    return mix(key + mix(tenant))


@inline
def _group(field: np.uint64, text: Bytes, begin: int, end: int) -> np.uint64:
    return mix(digest(field, text, begin, end)) >> _HALF | _ONE


@kernel
def _event_key(key: np.uint64, tenant: np.uint64) -> np.uint64:
    return _within(key, tenant)


@kernel
def _group_code(field: np.uint64, text: Bytes) -> np.uint64:
    return _group(field, text, 0, len(text))


@kernel
def _set_tenants(names: Bytes, bounds: Ints, head: StructArray) -> None:
    for row in range(len(bounds) - 1):
        event = head[row]
        event.tenant = NO_TENANT
        if bounds[row] < bounds[row + 1]:
            event.tenant = mix(digest(SEED, names, bounds[row], bounds[row + 1]))
            event.key = _within(event.key, event.tenant)


@kernel
def _set_groups(names: Bytes, bounds: Ints, field: np.uint64, head: StructArray) -> None:
    for row in range(len(bounds) - 1):
        if bounds[row] < bounds[row + 1]:
            head[row].group = _group(field, names, bounds[row], bounds[row + 1])
