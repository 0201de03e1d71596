"""What a record has beside its value: the fields `@key`, `@topic` and `@header.NAME`, and traces.

The fields are spelled before the journal, which holds only those that a setting names. A replay
therefore needs no schema registry for a key.
"""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from streamclf.kafka.client.headers import header_values, keys_of, one_header, select_headers
from streamclf.persist.journal import JournalEntry
from streamclf.records import framing
from streamclf.records.composite_ids import joined_id
from streamclf.records.envelopes import connect
from streamclf.records.labels import spell_number
from streamclf.results import Strings

_MARK = "streamclf"
"""`publish` and the HTTP API set this header. Their keys are for partitioning, and are no data."""
_AWAITED = b"wait"
RELAYED, AWAITED = one_header(_MARK, b"sent"), one_header(_MARK, _AWAITED)
"""With the second, a request waits for the record's answer."""
_TRACE_HEADERS = (
    *("traceparent", "tracestate", "baggage"),
    *("b3", "x-b3-traceid", "x-b3-spanid", "x-b3-parentspanid", "x-b3-sampled", "x-b3-flags"),
)
"""These are the headers of W3C Trace Context and Baggage, and of Zipkin's B3."""
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_JSON_BYTES = 4096
"""A longer key or header is not parsed."""
_INTEGER_BYTES, _UUID_BYTES = (4, 8), 16


def _sent_with(entry: JournalEntry) -> Strings | None:
    return Strings(*entry.keys_and_headers) if entry.keys_and_headers else None


def awaited_rows(entry: JournalEntry) -> set[int]:
    """Give the rows for whose answers a request waits."""
    marks = _header(entry, _MARK)
    return {row for row, mark in enumerate(marks) if mark == _AWAITED}


def trace_headers(entry: JournalEntry) -> Strings | None:
    """Give each record's trace headers, in the form that is produced, if any has one."""
    found = select_headers(metadata, _TRACE_HEADERS) if (metadata := _sent_with(entry)) else None
    return found if found and len(found.data) else None


def has_binary_cloudevents(entry: JournalEntry) -> bool:
    return bool(_header(entry, "ce_specversion"))


def key_schema_ids(entry: JournalEntry, names: Sequence[str]) -> list[int]:
    """List the schemas that the keys need, if any of these fields is read from them."""
    metadata = _sent_with(entry)
    if not (metadata and any(name.startswith("@key") for name in names)):
        return []
    keys = keys_of(metadata)
    # No schema has the id 0, but a small binary integer begins so.
    return list(filter(None, framing.schema_ids(keys.data.tobytes(), keys.offsets)))


def read_fields(entry: JournalEntry, names: Sequence[str]) -> dict[str, list[str | None]]:
    """Spell these fields for each record. One that no record has is left out."""
    relayed = [row for row, mark in enumerate(_header(entry, _MARK)) if mark]
    columns = {}
    for name in names:
        if any(values := _column(entry, name)):
            for row in relayed:
                values[row] = None
            columns[name] = values
    return columns


def _column(entry: JournalEntry, name: str) -> list[str | None]:
    if name == "@topic":
        assert entry.source is not None
        topics = [prefix.rsplit("-", 2)[0] for prefix in entry.sources]
        return [topics[index] for index in entry.source.tolist()]
    if name.startswith("@header."):
        return [_text(value) for value in _header(entry, name.removeprefix("@header."))]
    metadata, path = _sent_with(entry), name.split(".")[1:]
    keys = keys_of(metadata).tolist() if metadata else []
    return [_spelled(_parsed_key(key, entry.schemas), path) for key in keys]


def _header(entry: JournalEntry, name: str) -> list[bytes]:
    """Give a header of each record, or nothing if none has it."""
    values = header_values(metadata, name) if (metadata := _sent_with(entry)) else None
    return values.tolist() if values and len(values.data) else []


def _parsed_key(key: bytes, schemas: framing.Schemas) -> Any:
    """Read a key as the serialiser that it looks like wrote it."""
    if key.startswith((b"{", b'"', b"\0")) and len(key) <= _JSON_BYTES:
        with suppress(ValueError, msgspec.DecodeError, RecursionError):
            if key[0]:
                return msgspec.json.decode(connect.unwrap(key))
            if schemas and framing.is_framed(key):
                return framing.value_of(key, schemas)
    return _text(key)


def _text(value: bytes) -> str | None:
    """Spell bytes as UTF-8, or else as Java's binary integers and UUIDs, or in hexadecimal."""
    try:
        text = value.decode()
        if text.isprintable() or not _CONTROL.search(text):
            return text.strip() or None
    except UnicodeDecodeError:
        pass
    if len(value) in _INTEGER_BYTES:
        return str(int.from_bytes(value, "big", signed=True))
    return str(uuid.UUID(bytes=value)) if len(value) == _UUID_BYTES else value.hex()


def _spelled(key: Any, path: Sequence[str]) -> str | None:
    """Spell a part of a key as an id. One with several values is spelled as `fields.id` is."""
    for step in path:
        key = key.get(step) if isinstance(key, dict) else None
    return key.strip() or None if isinstance(key, str) else joined_id(list(_leaves(key)))


def _leaves(value: Any) -> Iterator[str | None]:
    stack = [value]
    while stack:
        match value := stack.pop():
            case dict():
                stack += reversed(value.values())
            case list():
                stack += reversed(value)
            case None:
                yield None
            case bytes():
                yield _text(value)
            case bool():
                yield str(value).lower()
            case _:
                yield spell_number(value) if isinstance(value, float) else str(value).strip()
