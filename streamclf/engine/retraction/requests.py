"""Requests to undo or to erase, as they are journaled and sent between shards.

They name labellers, ids and strings by hash, so that a request does not spread what it erases.
"""

import re
import time
import uuid
from collections.abc import Mapping, Sequence
from typing import Literal, Self, TypedDict

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamclf.config.section import milliseconds
from streamclf.config.stream import FieldsConfig
from streamclf.errors import UserError
from streamclf.features.conditions import Condition
from streamclf.features.event_time import time_of
from streamclf.features.labellers import labeller_code
from streamclf.features.tenants import NO_TENANT, event_key, group_code, tenant_code
from streamclf.records.labels import spell_number

Value = str | int | float | bool
"""An id, a name, a time or a field's value, as JSON or a command line gives it."""


class BeyondReachError(UserError):
    """Some of the labels to be undone may have left the example log."""


class _Request(msgspec.Struct, kw_only=True, omit_defaults=True):
    id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    events: list[int] = []
    """The keys of the events that it names."""
    tenant: int | None = None
    """The code of the only tenant whose events it touches."""

    @property
    def keys(self) -> NDArray[np.uint64]:
        return np.array(self.events, np.uint64)


class Undo(_Request, tag="undo", kw_only=True):
    """It takes back the labels that meet all of its criteria."""

    labeller: int | None = None
    since_ms: int | None = None
    until_ms: int | None = None

    @classmethod
    def of(
        cls,
        fields: FieldsConfig,
        by: Value | None = None,
        since: Value | None = None,
        until: Value | None = None,
        ids: Sequence[Value] = (),
        tenant: Value | None = None,
    ) -> Self:
        if by is None and since is None and until is None and not ids and tenant is None:
            raise UserError("say which labels to take back: by whom, since or until when, or ids")
        if by is not None and not fields.labeller:
            raise UserError("this model does not know who gave its labels; set fields.labeller")
        since_ms, until_ms = _time("since", since), _time("until", until)
        if since_ms is not None and until_ms is not None and since_ms > until_ms:
            raise UserError("`since` is later than `until`; swap them")
        labeller = None if by is None else labeller_code(_spelled(by))
        code = _tenant(fields, tenant, ids)
        return cls(
            events=_keys(ids, code),
            tenant=code,
            labeller=labeller,
            since_ms=since_ms,
            until_ms=until_ms,
        )


class Erase(_Request, tag="erase", kw_only=True):
    """It forgets the events that it names, and those that meet all of its conditions."""

    conditions: list[Condition] = []
    labeller: int | None = None
    """The labeller whom the only condition names. Their labels go too, and their name."""

    group: int = 0
    """The group of the only value that it names, in case `metrics.by` is that field."""

    @property
    def whole_tenant(self) -> int | None:
        """The tenant that is erased with all that it has, if the request names nothing else."""
        return None if self.events or self.conditions else self.tenant

    @classmethod
    def of(
        cls,
        fields: FieldsConfig,
        where: Mapping[str, Value],
        ids: Sequence[Value],
        tenant: Value | None = None,
    ) -> Self:
        values = {field: _spelled(value) for field, value in where.items()}
        if fields.tenant and fields.tenant in values:
            if tenant is not None:
                raise UserError(f"the tenant is named twice; leave out {fields.tenant!r}")
            tenant = values.pop(fields.tenant)
        if not values and not ids and tenant is None:
            raise UserError("say which events to erase: where a field has a value, or their ids")
        if fields.label in values:
            raise UserError("events cannot be erased by their label; `undo` takes labels back")
        if fields.id in values:
            if len(values) > 1:
                raise UserError("an id is enough to name an event; give no other field with it")
            ids = [*ids, values.pop(fields.id)]
        named = values.get(fields.labeller or "") if len(values) == 1 else None
        code = _tenant(fields, tenant, ids)
        if code and fields.labeller == fields.tenant and not values and not ids:
            named = _spelled(0 if tenant is None else tenant)
        alone = values | (
            {fields.tenant or "": _spelled(0 if tenant is None else tenant)} if code else {}
        )
        return cls(
            events=_keys(ids, code),
            tenant=code,
            group=group_code(*alone.popitem()) if len(alone) == 1 and not (code and ids) else 0,
            conditions=[Condition.of(field, value) for field, value in values.items()],
            labeller=None if named is None else labeller_code(named),
        )


Request = Undo | Erase


class Tally(msgspec.Struct, frozen=True):
    """How much a request took back, or would."""

    events: int = 0
    labels: int = 0

    def __add__(self, other: Self) -> "Tally":
        return Tally(self.events + other.events, self.labels + other.labels)


class Record(TypedDict):
    """What an undo or an erasure leaves in the results: counts, and no content."""

    type: Literal["undo", "erase"]
    labels: int
    events: int
    dry_run: bool


def record_of(request: Request, tally: Tally, dry_run: bool = False) -> Record:
    return Record(
        type="undo" if isinstance(request, Undo) else "erase",
        labels=tally.labels,
        events=tally.events,
        dry_run=dry_run,
    )


def _spelled(value: Value) -> str:
    """Spell a value as the engine spells an id."""
    if isinstance(value, bool):
        return str(value).lower()
    spelled = spell_number(value) if isinstance(value, float) else str(value).strip()
    if not spelled:
        raise UserError("a name, an id or a value is empty")
    return spelled.encode(errors="replace").decode()


def _tenant(fields: FieldsConfig, name: Value | None, ids: Sequence[Value]) -> int | None:
    """Give the code of the tenant that a request is about, or None if it is about all."""
    if name is None:
        if fields.tenant and ids:
            raise UserError('ids are per tenant; name the tenant too, or "" for events with none')
        return None
    if not fields.tenant:
        raise UserError("this model has no tenants; set fields.tenant")
    return NO_TENANT if name == "" else tenant_code(_spelled(name))


def _keys(ids: Sequence[Value], tenant: int | None) -> list[int]:
    return sorted({event_key(_spelled(name), tenant or NO_TENANT) for name in ids})


def _time(name: str, value: Value | None) -> int | None:
    if value is None:
        return None
    spelled = _spelled(value)
    try:
        if re.search(r"\d ?[a-z]{1,2}$", spelled) and ":" not in spelled:
            return time.time_ns() // 1_000_000 - milliseconds(spelled)
        return time_of(spelled)
    except (ValueError, OverflowError):
        raise UserError(
            f"`{name}` is not a time; write 2025-03-01T14:00Z, a Unix time, or an age such as 2h"
        ) from None
