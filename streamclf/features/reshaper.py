"""The stage between a decoder and the engine, which gives records the shape that the engine reads.

Afterwards no record has an envelope, and each has its id and its label in the fields that the
settings name. The stage keeps no state, so a replayed journal gives the same records.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamclf.config import Config
from streamclf.features.feedback_shape import FeedbackShape
from streamclf.records.batch import GENERATED, Batch, Cells, side_by_side
from streamclf.records.composite_ids import composite_ids
from streamclf.records.decode import from_json
from streamclf.records.envelopes import cloudevents, connect, debezium
from streamclf.records.envelopes.opened import Opened
from streamclf.records.ids import ids_of
from streamclf.records.json_values import json_values
from streamclf.records.named_cells import cells_in, named, rows_with, select_cells, with_strings

Metadata = Mapping[str, Sequence[str | None]]
"""These are the values of fields such as `@key`, by row, which a record had beside its value."""

_OPENERS: dict[str | None, Callable[[Cells], Opened]] = {
    "debezium": debezium.open_changes,
    "cloudevents": cloudevents.open_events,
}
_METADATA = re.compile(r"@key|@topic|@(key|header)\.[^,]+")
_NO_METADATA: Metadata = {}
_EMPTY = "its envelope holds no fields"


class Reshaped(NamedTuple):
    batch: Batch
    kept: list[bytes] | None = None
    """This is the JSON of each record's `results.keep`, if that is set."""
    stripped: Sequence[int] = ()
    """These rows were feedback in its own shape, and are now plain."""


def is_metadata(name: str) -> bool:
    """Tell whether a name stands for a part of a Kafka record other than its value."""
    return bool(_METADATA.fullmatch(name))


class Reshaper:
    """With none of its settings, it hands every batch on untouched."""

    def __init__(self, config: Config) -> None:
        self.fields, self.envelope = config.fields, config.records.envelope
        self._keep, self._feedback = config.results.keep, FeedbackShape(config)
        self._named = _named_fields(config)
        self._all_named = [*self._named, *config.labels.id_parts, *self._keep]
        self.unwraps = self.envelope in ("connect", "debezium")
        """Whether JSON must go through `connect.unwrap_all` before it is parsed."""
        self.changes_fields = bool(
            self.envelope
            or self._feedback.is_needed
            or len(self.fields.id_parts) > 1
            or any(map(is_metadata, self._named))
        )
        """Whether the fields that the engine reads can differ from those that came."""

    @property
    def metadata(self) -> list[str]:
        """List the fields such as `@key` that `reshape` has a use for."""
        names = list(self._all_named)
        if self.envelope == "cloudevents":
            names += [header for name in names if (header := cloudevents.header_of(name))]
        return list(dict.fromkeys(filter(is_metadata, names)))

    def from_json(self, payloads: Sequence[bytes], feedback: bool = False) -> Reshaped:
        """Decode and reshape JSON records."""
        payloads, errors = connect.unwrap_all(payloads) if self.unwraps else (payloads, {})
        batch = from_json(payloads)
        batch.errors |= errors
        batch.feedback = np.ones(len(batch), np.bool_) if feedback else None
        return self.reshape(batch)

    def reshape(
        self, batch: Batch, metadata: Metadata = _NO_METADATA, mixed: bool = False
    ) -> Reshaped:
        """Reshape a batch. `mixed` is for files, which have no way of their own for feedback."""
        if not (self.changes_fields or self._keep):
            return Reshaped(batch)
        opened = self._opened(batch.records, metadata)
        records = self._with_id(_with_named(opened, metadata, self._named))
        kept = self._kept(records, opened, metadata) if self._keep else None
        # No event gets what only feedback needs, or it would be a feature.
        meant = self._feedback.event_ids(_with_named(opened, metadata, self._feedback.id_parts))
        records, stripped = self._feedback.made_plain(records, meant, batch.feedback, mixed)
        emptied = (np.diff(records.starts) == 0) & (np.diff(opened.outer.starts) > 0)
        errors = dict.fromkeys(np.flatnonzero(emptied).tolist(), _EMPTY)
        errors |= self._feedback.errors(records, stripped) | opened.errors | batch.errors
        return Reshaped(replace(batch, records=records, errors=errors), kept, stripped)

    def _opened(self, records: Cells, metadata: Metadata) -> Opened:
        if opener := _OPENERS.get(self.envelope):
            inner, outer, errors = opener(records)
        else:
            inner, outer, errors = records, select_cells(records, named(records, ())), {}
        for name in self._all_named if self.envelope == "cloudevents" else ():
            if values := metadata.get(cloudevents.header_of(name) or ""):
                outer = with_strings(outer, name, values)
        return Opened(inner, outer, errors)

    def _with_id(self, records: Cells) -> Cells:
        """Join an id's parts. A record may also give the whole, as a delayed label does."""
        if len(self.fields.id_parts) == 1:
            return records
        ids = composite_ids(records, self.fields.id_parts)
        if named(records, [self.fields.id]).any():
            whole = ids_of(Batch(records), self.fields.id)
            ids = [None if given else made for given, made in zip(whole, ids, strict=True)]
        return with_strings(records, self.fields.id, ids)

    def _kept(self, records: Cells, opened: Opened, metadata: Metadata) -> list[bytes]:
        kept: list[dict[str, Any]] = [{} for _ in range(len(records.starts) - 1)]
        for name in self._keep:
            values = json_values(opened.outer, name) | json_values(records, name)
            values |= {row: value for row, value in enumerate(metadata.get(name, ())) if value}
            for row, value in values.items():
                kept[row][name] = value
        return list(map(msgspec.json.encode, kept))


def _with_named(opened: Opened, metadata: Metadata, names: Sequence[str]) -> Cells:
    """Give the records these fields from their metadata, and from their envelopes if they lack."""
    records, outer = opened.inner, opened.outer
    wanted = named(outer, ())
    for name in [*names, GENERATED] if len(wanted) else ():
        if (offered := named(outer, [name])).any():
            wanted |= offered & cells_in(outer, ~rows_with(records, named(records, [name])))
    if wanted.any():
        records = side_by_side(records, select_cells(outer, wanted))
    for name in names:
        if name in metadata:
            records = with_strings(records, name, metadata[name])
    return records


def _named_fields(config: Config) -> list[str]:
    """List the fields of an event that have a role. Every string in these sections names one."""
    names = list(config.fields.id_parts)
    for value in [*vars(config.fields).values(), *vars(config.metrics).values()]:
        names += [value] if isinstance(value, str) else value if isinstance(value, tuple) else ()
    return list(dict.fromkeys(names))
