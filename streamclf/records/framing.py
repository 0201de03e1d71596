"""Records in a schema registry's framing: a zero byte, a schema's id in four bytes, and the data.

A topic may mix formats, schemas and plain JSON, so each record is taken by its own first bytes.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamclf.jit import Bytes, Ints
from streamclf.records.batch import Batch, as_bytes, side_by_side
from streamclf.records.binary.layout import SchemaLayout, TypeTables, tabulate
from streamclf.records.binary.transcode import Transcoded, transcode
from streamclf.records.binary.wire_values import SPAN
from streamclf.records.decode import from_json, from_packed
from streamclf.records.named_cells import spread

Schemas = Mapping[int, str]
"""These are encoded layouts, by the registry's ids."""

PREFIX_BYTES = 5
NO_REGISTRY = "is in a schema registry's framing; set kafka.schema_registry_url"
_FORMATS = ("json", "avro", "protobuf", "unreadable")
_UNREADABLE = SchemaLayout("unreadable").encode().removesuffix("}")
_PLAIN = -1
"""This stands for the id of a record that is not framed."""


class _Catalogue(NamedTuple):
    """The lists and arrays have an item for each schema, in the order of their ids."""

    ids: Ints
    layouts: list[SchemaLayout]
    formats: Ints
    """They index `_FORMATS`."""
    roots: Ints
    tables: TypeTables


def is_framed(payload: bytes) -> bool:
    return len(payload) >= PREFIX_BYTES and payload[0] == 0


def prefix(schema_id: int) -> bytes:
    return schema_id.to_bytes(PREFIX_BYTES, "big")


def schema_ids(data: bytes, offsets: Ints) -> list[int]:
    """List the schemas that records use. Record `r` is `data[offsets[r]:offsets[r + 1]]`."""
    ids = _ids(np.frombuffer(data, np.uint8), offsets)
    found: list[int] = np.unique(ids[ids != _PLAIN]).tolist()
    return found


def remember(known: dict[int, str], schemas: Schemas, most: int) -> None:
    """Add schemas to `known`, and drop the least recently used past `most`."""
    for schema_id, layout in schemas.items():
        known.pop(schema_id, None)
        known[schema_id] = layout
    while len(known) > most:
        del known[next(iter(known))]


def readable(schemas: Schemas) -> Schemas:
    return {key: layout for key, layout in schemas.items() if not layout.startswith(_UNREADABLE)}


def from_framed(data: bytes, offsets: Ints, schemas: Schemas, skipped: Iterable[int] = ()) -> Batch:
    """Make a batch of records, leaving the `skipped` rows unread. It may raise as `transcode` does.

    `schemas` has every id in `schema_ids`.
    """
    data = data[offsets[0] : offsets[-1]]
    source, offsets, catalogue = as_bytes(data), offsets - offsets[0], _catalogue(schemas)
    ids = _ids(source, offsets)
    which = np.searchsorted(catalogue.ids, ids)
    begins, ends = offsets[:-1] + PREFIX_BYTES * (ids != _PLAIN), offsets[1:].copy()
    for row in skipped:
        which[row], ends[row] = 0, begins[row]
    errors: dict[int, str] = {}
    parts, formats = [], catalogue.formats[which]
    for index, format_ in enumerate(_FORMATS):
        if not len(rows := np.flatnonzero(formats == index)):
            continue
        if format_ == "json":
            spans = zip(begins[rows].tolist(), ends[rows].tolist(), strict=True)
            part = from_json([data[begin:end] for begin, end in spans])
        elif format_ == "unreadable":
            reasons = {at: catalogue.layouts[i].reason for at, i in enumerate(which[rows].tolist())}
            part = Batch(from_json([b""] * len(rows)).records, reasons)
        else:
            roots = catalogue.roots[which[rows]]
            part = from_packed(
                *_packed(format_, catalogue, source, begins[rows], ends[rows], roots)
            )
        if len(rows) == len(ids):
            return part
        parts.append(spread(part.records, rows, len(ids)))
        errors |= {int(rows[at]): reason for at, reason in part.errors.items()}
    return Batch(reduce(side_by_side, parts), errors)


def value_of(payload: bytes, schemas: Schemas) -> Any:
    """Give one framed value, which need not be a record, or raise ValueError with a reason."""
    catalogue, schema_id = _catalogue(schemas), int.from_bytes(payload[:PREFIX_BYTES], "big")
    if schema_id not in schemas:
        raise ValueError(NO_REGISTRY)
    at = np.searchsorted(catalogue.ids, [schema_id])
    layout = catalogue.layouts[at[0]]
    if layout.format == "unreadable":
        raise ValueError(layout.reason)
    if layout.format == "json":
        return msgspec.json.decode(payload[PREFIX_BYTES:])
    begins, ends = np.array([PREFIX_BYTES]), np.array([len(payload)])
    packed = _packed(layout.format, catalogue, as_bytes(payload), begins, ends, catalogue.roots[at])
    if packed.errors:
        raise ValueError(packed.errors[0])
    return msgspec.msgpack.decode(packed.data.data)


def _ids(source: Bytes, offsets: Ints) -> Ints:
    ids = np.full(len(offsets) - 1, _PLAIN)
    rows = np.flatnonzero(np.diff(offsets) >= PREFIX_BYTES)
    rows = rows[source[offsets[rows]] == 0]
    if len(rows):
        at_every_byte = np.ndarray(len(source) - 3, ">u4", source.data, strides=1)
        ids[rows] = at_every_byte[offsets[rows] + 1]
    return ids


def _catalogue(schemas: Schemas) -> _Catalogue:
    return _compiled(tuple(sorted(schemas.items())))


@lru_cache(maxsize=16)
def _compiled(schemas: tuple[tuple[int, str], ...]) -> _Catalogue:
    layouts = [
        SchemaLayout("json"),
        *(msgspec.json.decode(text, type=SchemaLayout) for _, text in schemas),
    ]
    ids = np.array([_PLAIN, *(schema_id for schema_id, _ in schemas)])
    formats = np.array([_FORMATS.index(layout.format) for layout in layouts])
    tables, roots = tabulate(layouts)
    return _Catalogue(ids, layouts, formats, np.array(roots), tables)


def _packed(
    format_: str, catalogue: _Catalogue, source: Bytes, begins: Ints, ends: Ints, roots: Ints
) -> Transcoded:
    spans = np.empty(len(begins), SPAN)
    spans["begin"], spans["end"], spans["root"] = begins, ends, roots
    return transcode(format_, catalogue.tables, source, spans)
