"""An Avro schema becomes a layout. This needs the extra `avro`."""

import json
from collections.abc import Sequence
from typing import Any

from streamclf.records.binary import layout as kinds
from streamclf.records.binary.layout import DataType, SchemaError, SchemaLayout, TypeMember
from streamclf.records.extras import needing_extra

with needing_extra("avro", "Avro"):
    import fastavro

_KINDS = {
    "null": kinds.NULL,
    "boolean": kinds.BOOLEAN,
    "int": kinds.ZIGZAG,
    "long": kinds.ZIGZAG,
    "float": kinds.FLOAT,
    "double": kinds.DOUBLE,
    "bytes": kinds.TEXT,
    "string": kinds.TEXT,
    "fixed": kinds.FIXED,
    "enum": kinds.ENUM,
    "array": kinds.ARRAY,
    "map": kinds.MAP,
    "union": kinds.UNION,
    "record": kinds.RECORD,
    "error": kinds.RECORD,
}
_NAMED = ("record", "error", "enum", "fixed")
_LOGICAL_KINDS = {
    ("bytes", "decimal"): kinds.DECIMAL,
    ("fixed", "decimal"): kinds.DECIMAL,
    ("fixed", "uuid"): kinds.UUID,
    ("int", "date"): kinds.DATE,
}
"""Other logical types, such as timestamps, keep the number or the string that is stored."""
_INVALID = (
    fastavro.schema.SchemaParseException,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
)


def avro_layout(text: str, references: Sequence[tuple[str, str]] = ()) -> SchemaLayout:
    """Read a schema. Each reference is a name and a schema, and comes after those that it uses."""
    named: dict[str, Any] = {}
    try:
        for each in (*(schema for _, schema in references), text):
            parsed = fastavro.parse_schema(json.loads(each, object_hook=_forgiven), named)
        builder = _AvroTypes(named)
        builder.add(parsed)
    except _INVALID as error:
        raise SchemaError(f"{type(error).__name__}: {error}") from None
    return SchemaLayout("avro", builder.types)


def _forgiven(schema: dict[str, Any]) -> Any:
    """Rewrite what Java accepts, and so registries hold, but the library refuses.

    That is a default or a decimal that is not valid, and a type that is wrapped in an object.
    """
    inner = schema.get("type")
    if inner and "name" not in schema and not (isinstance(inner, str) and inner in _KINDS):
        return inner
    renamed = {"logicalType": "logical", "default": "unused"}
    return {renamed.get(key, key): value for key, value in schema.items()}


class _AvroTypes:
    """It lists the types of a parsed schema, each named or primitive one once."""

    def __init__(self, named: dict[str, Any]) -> None:
        self.types: list[DataType] = []
        self._named = named
        self._indices: dict[str, int] = {}

    def add(self, schema: Any) -> int:
        """Give the index of a type."""
        if isinstance(schema, list):
            schema = {"type": "union", "branches": schema}
        elif isinstance(schema, str):
            schema = {"type": schema, "name": schema} if schema in _KINDS else self._named[schema]
        index, base = len(self.types), schema["type"]
        if base in _NAMED or schema.get("name") == base:
            if schema["name"] in self._indices:
                return self._indices[schema["name"]]
            self._indices[schema["name"]] = index
        kind = _LOGICAL_KINDS.get((base, schema.get("logical", "")), _KINDS[base])
        self.types.append(added := DataType(kind))
        added.size = _bounded(schema["size"], 0) if base == "fixed" else -1
        added.scale = _bounded(schema.get("scale", 0), -99) if kind == kinds.DECIMAL else 0
        added.members = self._members(kind, schema)
        return index

    def _members(self, kind: int, schema: dict[str, Any]) -> list[TypeMember]:
        match kind:
            case kinds.RECORD:
                return [TypeMember(self.add(f["type"]), str(f["name"])) for f in schema["fields"]]
            case kinds.ENUM:
                return [TypeMember(0, symbol) for symbol in schema["symbols"]]
            case kinds.UNION:
                return [TypeMember(self.add(branch)) for branch in schema["branches"]]
            case kinds.ARRAY | kinds.MAP:
                return [TypeMember(self.add(schema["items" if kind == kinds.ARRAY else "values"]))]
        return []


def _bounded(number: Any, least: int) -> int:
    if not least <= int(number) < 2**31:
        raise ValueError("a size or a scale is out of range")
    return int(number)
