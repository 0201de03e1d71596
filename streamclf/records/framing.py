"""Records in a schema registry's framing: a zero byte, a schema's id in four bytes, and the data.

A topic may mix formats, schemas and plain JSON, so each record is taken by its own first bytes.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamclf.jit import Bytes, Ints
from streamclf.records.batch import Batch, as_bytes, side_by_side
from streamclf.records.binary.layout import SchemaLayout, TypeTables, tabulate
from streamclf.records.binary.transcode import OversizedBatchError, Transcoded, transcode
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


def values_of(payloads: Sequence[bytes], schemas: Schemas) -> list[Any]:
    """Read framed values of one of the schemas, which need not be records.

    In the place of one that cannot be read is a ValueError with the reason.
    """
    catalogue = _catalogue(schemas)
    at = np.searchsorted(catalogue.ids, int.from_bytes(payloads[0][:PREFIX_BYTES], "big"))
    layout = catalogue.layouts[at]
    if layout.format == "unreadable":
        return [ValueError(layout.reason)] * len(payloads)
    if layout.format == "json":
        return [_decoded(msgspec.json.decode, payload[PREFIX_BYTES:]) for payload in payloads]
    source, bounds = as_bytes(b"".join(payloads)), np.cumsum([0, *map(len, payloads)])
    begins, roots = bounds[:-1] + PREFIX_BYTES, np.full(len(payloads), catalogue.roots[at])
    try:
        data, bounds, errors = _packed(layout.format, catalogue, source, begins, bounds[1:], roots)
    except OversizedBatchError:
        half = len(payloads) // 2
        return values_of(payloads[:half], schemas) + values_of(payloads[half:], schemas)
    packed = data.data
    return [
        ValueError(errors[row]) if row in errors else _decoded(msgspec.msgpack.decode, packed[a:b])
        for row, (a, b) in enumerate(pairwise(bounds.tolist()))
    ]


def _decoded(decode: Callable[[Any], Any], data: bytes | memoryview) -> Any:
    try:
        return decode(data)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        return ValueError(str(error))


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
