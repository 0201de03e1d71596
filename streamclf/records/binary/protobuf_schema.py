"""A Protobuf schema becomes a layout. This needs the extra `protobuf`."""

import base64
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from streamclf.errors import UserError, printable
from streamclf.records.binary import layout as kinds
from streamclf.records.binary.layout import DataType, SchemaError, SchemaLayout, TypeMember
from streamclf.records.extras import needing_extra

with needing_extra("protobuf", "Protobuf"):
    import grpc_tools  # noqa: F401  It is run as a program.
    from google.protobuf.descriptor import FieldDescriptor as Field
    from google.protobuf.descriptor_pb2 import FileDescriptorSet
    from google.protobuf.descriptor_pool import DescriptorPool
    from google.protobuf.message import DecodeError
    from google.type import date_pb2

_ROOT = "registered-schema.proto"
_KNOWN_IMPORTS = [
    f"-Iconfluent={Path(__file__).with_name('protos') / 'confluent'}",
    f"-Igoogle/type={Path(date_pb2.__file__).parent}",
]
"""A registry lists no reference for these, nor for `google/protobuf`, which protoc has."""
_IMPORT_NAME = re.compile(r"(\w[\w.+ -]*/)*\w[\w.+ -]*")
"""Such a name stays inside the folder in which it is written."""
_MAP_ENTRY_OPTION = re.compile(r"\boption\s+map_entry\s*=\s*true\b")
_MAP_ENTRY_MARK = "option no_standard_descriptor_accessor = true"
"""Confluent's registry spells a map as a message with an option that protoc refuses in source.
This one, which has no use in a schema, stands in for it."""
_WARNING = re.compile(r"^WARNING|^W\d{4} |: warning: ")
_KINDS = {
    Field.TYPE_BOOL: kinds.BOOLEAN,
    Field.TYPE_BYTES: kinds.TEXT,
    Field.TYPE_STRING: kinds.TEXT,
    Field.TYPE_DOUBLE: kinds.DOUBLE,
    Field.TYPE_FLOAT: kinds.FLOAT,
    Field.TYPE_INT32: kinds.SIGNED,
    Field.TYPE_INT64: kinds.SIGNED,
    Field.TYPE_UINT32: kinds.UNSIGNED,
    Field.TYPE_UINT64: kinds.UNSIGNED,
    Field.TYPE_SINT32: kinds.ZIGZAG,
    Field.TYPE_SINT64: kinds.ZIGZAG,
    Field.TYPE_FIXED32: kinds.FIXED32,
    Field.TYPE_FIXED64: kinds.FIXED64,
    Field.TYPE_SFIXED32: kinds.SFIXED32,
    Field.TYPE_SFIXED64: kinds.SFIXED64,
}
_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
_WELL_KNOWN = {
    "google.protobuf.Timestamp": kinds.TIMESTAMP,
    "confluent.type.Decimal": kinds.DECIMAL,
    "google.protobuf.Struct": kinds.WRAPPER,
    **{f"google.protobuf.{name}Value": kinds.WRAPPER for name in (*_WRAPPED, "List", "")},
}


def protobuf_layout(text: str, references: Sequence[tuple[str, str]] = ()) -> SchemaLayout:
    """Read a schema, as source or as a descriptor in base64. A reference is a name and a schema."""
    pool, builder = DescriptorPool(), _ProtobufTypes()
    try:
        files = _compile({**dict(references), _ROOT: text}).file
        for file in files:
            pool.Add(file)
        declared = pool.FindFileByName(_ROOT).message_types_by_name
        builder.add_scope(declared[message.name] for message in files[-1].message_type)
    except (DecodeError, TypeError, RecursionError) as error:
        raise SchemaError(str(error)) from None
    return SchemaLayout("protobuf", builder.types).checked()


def _compile(schemas: dict[str, str]) -> Any:
    """Give the descriptors of `_ROOT` and all that it imports, each after its own imports."""
    with tempfile.TemporaryDirectory() as scratch:
        sources, compiled = Path(scratch, "sources"), FileDescriptorSet()
        sources.mkdir()
        for name, text in schemas.items():
            if re.fullmatch(r"(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2}", text):
                compiled.file.add().MergeFromString(base64.b64decode(text))
                compiled.file[-1].name = name
            elif _IMPORT_NAME.fullmatch(name):
                (sources / name).parent.mkdir(parents=True, exist_ok=True)
                (sources / name).write_bytes(_MAP_ENTRY_OPTION.sub(_MAP_ENTRY_MARK, text).encode())
            else:
                raise SchemaError("the name of a reference is not a relative path")
        Path(scratch, "in").write_bytes(compiled.SerializeToString())
        options = ["--descriptor_set_in=in", "--descriptor_set_out=out", "--include_imports"]
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "-Isources", *_KNOWN_IMPORTS]
        done = subprocess.run([*protoc, *options, _ROOT], cwd=scratch, capture_output=True)
        if done.returncode:
            raise _failure(done.stderr.decode(errors="replace"))
        return FileDescriptorSet.FromString(Path(scratch, "out").read_bytes())


def _failure(output: str) -> Exception:
    """Blame the schema only if protoc does, or a full disk would make dead letters of a topic."""
    lines = [line.removeprefix("sources/") for line in output.splitlines()]
    lines = [line for line in lines if not _WARNING.search(line)]
    if any(line.startswith(_ROOT) for line in lines):
        return SchemaError(lines[0])
    cause = printable(lines[-1]) if lines else "it was killed"
    return UserError(f"protoc could not run ({cause}); it needs a writable temporary folder")


class _ProtobufTypes:
    """It lists the types that a file's messages use, each once."""

    def __init__(self) -> None:
        self.types: list[DataType] = []
        self._indices: dict[str | int, int] = {}

    def add_scope(self, messages: Iterable[Any]) -> int:
        index = len(self.types)
        self.types.append(scope := DataType(kinds.SCOPE))
        scope.members = [TypeMember(self._message(message)) for message in messages]
        return index

    def _new(self, key: str | int, kind: int) -> DataType:
        self._indices[key] = len(self.types)
        self.types.append(DataType(kind))
        return self.types[-1]

    def _message(self, message: Any) -> int:
        if (name := message.full_name) not in self._indices:
            options = message.GetOptions()
            is_marked = options.no_standard_descriptor_accessor and name.endswith("Entry")
            is_entry = options.map_entry or is_marked
            kind = kinds.MAP_ENTRY if is_entry else _WELL_KNOWN.get(name, kinds.RECORD)
            added = self._new(name, kind)
            fields = sorted(message.fields, key=lambda field: field.number)
            added.members = [self._field(field, kind) for field in fields]
            added.scope = self.add_scope(message.nested_types)
        return self._indices[name]

    def _field(self, field: Any, parent: int) -> TypeMember:
        if field.message_type:
            index = self._message(field.message_type)
        elif field.enum_type:
            index = self._enum(field.enum_type)
        else:
            if (kind := _KINDS[field.type]) not in self._indices:
                self._new(kind, kind)
            index = self._indices[kind]
        if field.is_repeated:
            return TypeMember(index, field.name, field.number, kinds.REPEATED)
        # An empty string is a missing value, and so need not be written.
        is_text = self.types[index].kind == kinds.TEXT and parent == kinds.RECORD
        optional = parent != kinds.MAP_ENTRY and (field.has_presence or is_text)
        presence = kinds.OPTIONAL if optional else kinds.IMPLICIT
        return TypeMember(index, field.name, field.number, presence)

    def _enum(self, enum: Any) -> int:
        if enum.full_name not in self._indices:
            names = {value.number: value.name for value in reversed(enum.values)}
            # Protobuf's style guide has this name for the zero that stands for no value.
            if names.get(0, "").endswith(("UNSPECIFIED", "NULL_VALUE")):
                names[0] = None
            symbols = [TypeMember(0, names[number], number) for number in sorted(names)]
            self._new(enum.full_name, kinds.ENUM).members = symbols
        return self._indices[enum.full_name]
