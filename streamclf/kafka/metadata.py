"""What a record has beside its value: the fields `@key`, `@topic` and `@header.NAME`, and traces.

The fields are spelled before the journal, which holds only those that a setting names. A replay
therefore needs no schema registry for a key.
"""

import re
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from streamclf.kafka.client.headers import header_values, keys_of, select_headers
from streamclf.persist.journal import JournalEntry
from streamclf.records import framing
from streamclf.records.composite_ids import joined_id
from streamclf.records.envelopes import connect
from streamclf.records.labels import spell_number
from streamclf.results import Strings
from streamclf.runtime.traces import TRACE_HEADERS

_MARK = "streamclf"
"""`publish` and the HTTP API set this header. Their keys are for partitioning, and are no data."""
_AWAITED = b"wait"
RELAYED, AWAITED = ((_MARK, b"sent"),), ((_MARK, _AWAITED),)
"""With the second, a request waits for the record's answer."""
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_PARSED_BYTES = 4096
"""A longer key is not parsed."""
_INT_BYTES, _LONG_BYTES, _UUID_BYTES = 4, 8, 16


def _sent_with(entry: JournalEntry) -> Strings | None:
    return Strings(*entry.keys_and_headers) if entry.keys_and_headers else None


def awaited_rows(entry: JournalEntry) -> set[int]:
    """Give the rows for whose answers a request waits."""
    marks = _header(entry, _MARK)
    return {row for row, mark in enumerate(marks) if mark == _AWAITED}


def trace_headers(entry: JournalEntry) -> Strings | None:
    """Give each record's trace headers, in the form that is produced, if any has one."""
    found = select_headers(metadata, TRACE_HEADERS) if (metadata := _sent_with(entry)) else None
    return found if found and len(found.data) else None


def has_binary_cloudevents(entry: JournalEntry) -> bool:
    return bool(_header(entry, "ce_specversion"))


def key_schema_ids(entry: JournalEntry, names: Sequence[str]) -> list[int]:
    """List the schemas that the keys need, if any of these fields is read from them."""
    needed = any(name.startswith("@key") for name in names)
    return list(_framed_rows(entry, _keys(entry))) if needed else []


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
    path = name.split(".")[1:]
    return [_spelled(key, path) for key in _parsed_keys(entry)]


def _header(entry: JournalEntry, name: str) -> list[bytes]:
    """Give a header of each record, or nothing if none has it."""
    values = header_values(metadata, name) if (metadata := _sent_with(entry)) else None
    return values.tolist() if values and len(values.data) else []


def _keys(entry: JournalEntry) -> list[bytes]:
    return keys_of(metadata).tolist() if (metadata := _sent_with(entry)) else []


def _framed_rows(entry: JournalEntry, keys: Sequence[bytes]) -> dict[int, list[int]]:
    """Give, by schema, the rows whose keys may be in a registry's framing.

    A binary integer can look the same. No schema has the id 0, which settles small ones, and a key
    of a long's size counts only beside a framed value.
    """
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        if framing.is_framed(key) and len(key) <= _PARSED_BYTES:
            schema_id = int.from_bytes(key[: framing.PREFIX_BYTES], "big")
            if schema_id and (len(key) != _LONG_BYTES or framing.is_framed(entry.payload(row))):
                rows[schema_id].append(row)
    return rows


def _parsed_keys(entry: JournalEntry) -> list[Any]:
    """Read each key as the serialiser that it looks like wrote it."""
    keys = _keys(entry)
    read: dict[int, Any] = {}
    for schema_id, rows in _framed_rows(entry, keys).items() if entry.schemas else ():
        if schema_id in entry.schemas:
            values = framing.values_of([keys[row] for row in rows], entry.schemas)
            pairs = zip(rows, values, strict=True)
            read |= {row: value for row, value in pairs if not isinstance(value, ValueError)}
    return [read[row] if row in read else _unframed(key) for row, key in enumerate(keys)]


def _unframed(key: bytes) -> Any:
    if key.startswith((b"{", b'"')) and len(key) <= _PARSED_BYTES:
        with suppress(ValueError, msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(connect.unwrap(key))
    return _text(key)


def _text(value: bytes) -> str | None:
    """Spell bytes as UTF-8, or else as Java's binary integers and UUIDs, or in hexadecimal."""
    try:
        text = value.decode()
        if text.isprintable() or not _CONTROL.search(text):
            return text.strip() or None
    except UnicodeDecodeError:
        pass
    if len(value) in (_INT_BYTES, _LONG_BYTES):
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
