"""Kafka Connect's `JsonConverter` writes `{"schema": ..., "payload": ...}`, unless told not to.

The schema is often many times the size of the payload, so it is taken off before the record is
parsed. It is read only for the logical types whose values mean nothing without it.
"""

import base64
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from functools import lru_cache, partial
from typing import Any

import msgspec

from streamclf import limits
from streamclf.records.envelopes.opened import NO_RECORD
from streamclf.records.json_size import has_more_items

_Convert = Callable[[Any], Any]
_NULL = b"null"
_SCHEMA_BYTES = 1 << 20
_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
_DATES = ("org.apache.kafka.connect.data.Date", "io.debezium.time.Date")
_EPOCH = date(1970, 1, 1)
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


class _Wrapped(msgspec.Struct, forbid_unknown_fields=True):
    payload: msgspec.Raw
    schema: msgspec.Raw = msgspec.Raw(_NULL)


_decode_wrapped = msgspec.json.Decoder(_Wrapped).decode


def unwrap_all(documents: Sequence[bytes]) -> tuple[list[bytes], dict[int, str]]:
    """Give each document's payload, and by row the errors that outrank those of parsing it."""
    payloads, errors = list(documents), {}
    for row, document in enumerate(documents):
        try:
            payloads[row] = unwrap(document)
        except ValueError as error:
            errors[row] = str(error)
        if payloads[row] == _NULL:  # A tombstone looks so in a file, and from older converters.
            errors[row] = NO_RECORD
    return payloads, errors


def unwrap(document: bytes) -> bytes:
    """Give the payload's JSON, or the document if it is not wrapped. It may raise ValueError."""
    if b'"payload"' not in document or _is_oversized(document):
        return document
    try:
        wrapped = _decode_wrapped(document)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return document
    if len(wrapped.schema) > _SCHEMA_BYTES:
        raise ValueError(f"its Connect schema is larger than {_SCHEMA_BYTES >> 20} MiB")
    try:
        convert = _converter_of(bytes(wrapped.schema))
        if convert is None:
            return bytes(wrapped.payload)
        return msgspec.json.encode(convert(msgspec.json.decode(wrapped.payload)))
    except (msgspec.DecodeError, *_MALFORMED):
        raise ValueError("its payload does not fit its Connect schema") from None


def _is_oversized(document: bytes) -> bool:
    return len(document) > limits.RECORD_ITEMS and (
        len(document) > limits.RECORD_BYTES or has_more_items(document, limits.RECORD_ITEMS)
    )


@lru_cache(maxsize=64)
def _converter_of(schema: bytes) -> _Convert | None:
    return _converter(msgspec.json.decode(schema))


def _converter(schema: Any) -> _Convert | None:
    """Give the function that makes a value plain, or None if it is so already."""
    if not isinstance(schema, dict):
        return None
    name, kind = schema.get("name"), schema.get("type")
    if name == _DECIMAL:
        return partial(_decimal, int(schema["parameters"]["scale"]))
    if name == _VARIABLE_DECIMAL:
        return lambda value: value and _decimal(int(value["scale"]), value["value"])
    if name in _DATES:
        return _date
    if kind == "struct":
        fields = {field["field"]: _converter(field) for field in schema.get("fields", ())}
        needed = {field: convert for field, convert in fields.items() if convert}
        return partial(_struct, needed) if needed else None
    inner = _converter(schema.get("items" if kind == "array" else "values"))
    return partial(_array if kind == "array" else _map, inner) if inner else None


def _decimal(scale: int, value: Any) -> Any:
    """Read the unscaled number in two's complement, unless `decimal.format` is `NUMERIC`."""
    if not isinstance(value, str):
        return value
    unscaled = int.from_bytes(base64.b64decode(value, validate=True), "big", signed=True)
    return float(f"{unscaled}e{-scale}") if scale else unscaled


def _date(days: Any) -> str | None:
    """Spell a date. One past the year 9999, as PostgreSQL's `infinity` is, counts as missing."""
    try:
        return None if days is None else (_EPOCH + timedelta(days)).isoformat()
    except OverflowError:
        return None


def _struct(fields: dict[str, _Convert], value: Any) -> Any:
    return value and value | {name: convert(value.get(name)) for name, convert in fields.items()}


def _array(convert: _Convert, value: Any) -> Any:
    return value and list(map(convert, value))


def _map(convert: _Convert, value: Any) -> Any:
    if isinstance(value, list):  # A map whose keys are not strings is a list of pairs.
        return [[key, convert(item)] for key, item in value]
    return value and {key: convert(item) for key, item in value.items()}
