"""A layout is all that decoding needs of a schema, in one form for every format.

Journals store layouts, so a replay needs neither the registry nor a format's library.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import msgspec
import numpy as np

from streamclf.jit import Bytes, StructArray, struct_dtype
from streamclf.records.batch import as_bytes

# These are the kinds of type. Journals hold the numbers, so a new kind goes at the end of its line.
NULL, BOOLEAN, ZIGZAG, FLOAT, DOUBLE, TEXT, ENUM, DECIMAL, RECORD = range(9)
FIXED, UUID, DATE, ARRAY, MAP, UNION = range(20, 26)  # Avro alone has these,
SIGNED, UNSIGNED, FIXED32, SFIXED32, FIXED64, SFIXED64 = range(40, 46)  # and Protobuf these.
TIMESTAMP, WRAPPER, MAP_ENTRY, SCOPE = range(60, 64)

# A Protobuf field that is absent is missing, or has its zero value, or is an empty list or map.
OPTIONAL, IMPLICIT, REPEATED = range(3)

_MEMBERS_NEEDED = {ARRAY: 1, MAP: 1, MAP_ENTRY: 2, TIMESTAMP: 2}


class TypeMember(msgspec.Struct, array_like=True, omit_defaults=True):
    """A member is a field, an enum's symbol, a union's branch or the item of an array or a map."""

    type: int
    """It indexes `SchemaLayout.types`."""
    name: str | None = None
    number: int = 0
    """This is Protobuf's number of the field or the symbol. Members are in its order."""
    presence: int = OPTIONAL


class DataType(msgspec.Struct, array_like=True, omit_defaults=True):
    """A data type is one node of a schema."""

    kind: int
    members: list[TypeMember] = []
    size: int = -1
    """An Avro `fixed` has this many bytes."""
    scale: int = 0
    """An Avro decimal has this many digits after the point."""
    scope: int = 0
    """This `SCOPE` lists the messages that are declared inside a Protobuf message."""


class SchemaLayout(msgspec.Struct, omit_defaults=True):
    """The first of its types is that of a whole record."""

    format: Literal["avro", "protobuf", "json", "unreadable"]
    types: list[DataType] = []
    reason: str = ""
    """This says why the records of an unreadable schema are refused."""

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    def checked(self) -> Self:
        """Check all that a kernel takes on trust, since it checks no bounds."""
        has_root = self.types or self.format not in ("avro", "protobuf")
        if not (has_root and all(map(self._is_sound, self.types))):
            raise SchemaError("its types do not fit together")
        return self

    def _is_sound(self, type_: DataType) -> bool:
        indices = [type_.scope, *(member.type for member in type_.members)]
        if len(type_.members) < _MEMBERS_NEEDED.get(type_.kind, 0):
            return False
        if not all(0 <= index < len(self.types) for index in indices):
            return False
        entries = (member for member in type_.members if self.types[member.type].kind == MAP_ENTRY)
        return type_.kind == SCOPE or all(member.presence == REPEATED for member in entries)


class SchemaError(ValueError):
    """A schema is not valid. The message says why."""


TYPE = struct_dtype(
    kind=np.int64,
    first=np.int64,  # its members are members[first:first + count]
    count=np.int64,
    size=np.int64,
    scale=np.int64,
    scope=np.int64,
)
TYPE_MEMBER = struct_dtype(
    type=np.int64,
    name=np.int64,  # its name, as MessagePack, is names[name:name_end]
    name_end=np.int64,
    number=np.int64,
    presence=np.int64,
)


class TypeTables(NamedTuple):
    """These are layouts as kernels read them, with the fields of `DataType` and `TypeMember`."""

    types: StructArray
    members: StructArray
    names: Bytes


def tabulate(layouts: Sequence[SchemaLayout]) -> tuple[TypeTables, list[int]]:
    """Put layouts end to end, and give the index of each one's first type."""
    types: list[tuple[int, ...]] = []
    members: list[tuple[int, ...]] = []
    names, roots = bytearray(), []
    for layout in layouts:
        roots.append(root := len(types))
        for each in layout.checked().types:
            span = len(members), len(each.members)
            types.append((each.kind, *span, each.size, each.scale, root + each.scope))
            for member in each.members:
                name = len(names)
                names += msgspec.msgpack.encode(member.name)
                members.append(
                    (root + member.type, name, len(names), member.number, member.presence)
                )
    tables = TypeTables(
        np.array(types, TYPE), np.array(members, TYPE_MEMBER), as_bytes(bytes(names))
    )
    return tables, roots
