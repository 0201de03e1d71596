"""An ARFF file's header declares its attributes, and so which are categories."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from streamclf import limits
from streamclf.config.stream import FieldsConfig
from streamclf.errors import UserError
from streamclf.files.column_names import fold_name

ARFF_START = re.compile(rb"(?:\s*+%.*+)*+\s*+@(?:relation|attribute)\b", re.IGNORECASE)
"""An ARFF file starts like this."""
QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
"""This matches a quoted name or value."""

_ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_NOMINAL_VALUE = re.compile(rf"\s*+({QUOTED}|[^,}}]++)\s*+[,}}]")
_ESCAPE = re.compile(r"\\(.)")
_NUMERIC_TYPES = ("numeric", "real", "integer")
_CLASS_NAMES = ("class", "@@class@@", "target")
_CODE = re.compile(r"[-+]?[\d.]+")


class ArffAttribute(NamedTuple):
    """An attribute is numeric, or nominal with its `values`, or else a string or a date."""

    name: str
    numeric: bool
    values: tuple[str, ...]

    @property
    def has_codes(self) -> bool:
        """Tell whether its categories would pass for numbers. For just two, that does no harm."""
        return len(self.values) > 2 and any(map(_CODE.fullmatch, self.values))


class ArffHeader(NamedTuple):
    """This is a header, and the text that was read past it."""

    attributes: list[ArffAttribute]
    lines: int
    rest: bytes

    def label_index(self, fields: FieldsConfig) -> int | None:
        """Find the attribute that `fields.label` names or, if that is not set, the class."""
        names = [fold_name(attribute.name) for attribute in self.attributes]
        unset = fields.label == FieldsConfig().label
        for name in [fold_name(fields.label), *_CLASS_NAMES * unset]:
            if name in names:
                return names.index(name)
        # By convention the class is last, but Weka's filters append their numbers after it.
        nominal = [at for at, attribute in enumerate(self.attributes) if attribute.values]
        return (0 if nominal == [0] else len(names) - 1) if unset else None


def read_header(blocks: Iterator[bytes], file: str) -> ArffHeader:
    """Read blocks of whole lines as far as `@data`."""
    attributes: list[ArffAttribute] = []
    number = size = 0
    for block in blocks:
        lines, size = block.splitlines(keepends=True), size + len(block)
        for at, raw in enumerate(lines, 1):
            line = raw.decode(errors="replace").strip()
            if line[:5].lower() == "@data" and attributes:
                return ArffHeader(attributes, number + at, b"".join(lines[at:]))
            if line and not line.lower().startswith(("%", "@relation")):
                attributes.append(_attribute(line, f"{file} line {number + at}"))
        number += len(lines)
        if size > limits.RECORD_BYTES:
            raise UserError(f"the header of {file} is over {limits.RECORD_BYTES >> 20} MiB")
    raise UserError(f"{file} has no @data line after its attributes; save or copy it again")


def _attribute(line: str, place: str) -> ArffAttribute:
    if not (found := _ATTRIBUTE.fullmatch(line)):
        raise UserError(f"{place} is neither an @attribute with its type nor @data")
    name, kind = unquoted(found[1]), found[2]
    if kind.lower().startswith("relational"):
        raise UserError(f"{place} declares a relational attribute; flatten the data first")
    values, at = [], 1
    while kind.startswith("{") and (value := _NOMINAL_VALUE.match(kind, at)):
        values.append(unquoted(value[1].strip()))
        at = value.end()
    return ArffAttribute(name, kind.lower().startswith(_NUMERIC_TYPES), tuple(values))


def unquoted(value: str) -> str:
    """Give a name or a value without its quotes and escapes. A line break becomes a space."""
    if len(value) < 2 or value[0] not in "'\"" or value[-1] != value[0]:
        return value
    return _ESCAPE.sub(lambda escape: " " if escape[1] in "nrt" else escape[1], value[1:-1])
