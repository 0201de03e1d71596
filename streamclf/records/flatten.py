"""Flattening turns nested objects into cells with dotted names.

msgspec validates the records and repacks them as MessagePack, which a kernel can walk without
touching a Python object.
"""

import math

import numpy as np

from streamclf import limits
from streamclf.jit import (
    Bytes,
    Ints,
    Struct,
    StructArray,
    inline,
    int64,
    kernel,
    routine,
    struct_dtype,
)
from streamclf.jit.arrays import extend
from streamclf.jit.dispatch import monomorphic
from streamclf.jit.hashing import SEED, digest
from streamclf.records.batch import Cells
from streamclf.records.numbers.digits import EXACT, ROOM, write_whole

FRAME = struct_dtype(
    left=np.int64,  # how many of its items have yet to be read
    index=np.int64,  # how many have been
    name=np.int64,  # its dotted name is text[name:name_end]
    name_end=np.int64,
    is_list=np.bool_,
)
"""A frame is an object or a list that the walk is inside."""

# These are the faults that a record can have. Zero is none.
NOT_AN_OBJECT, TOO_DEEP, TOO_WIDE, LONG_NAME, NOT_PLAIN, COSTLY_NAMES = range(1, 7)
REASONS = {
    NOT_AN_OBJECT: "not a JSON object with at least one field",
    TOO_DEEP: f"nested more than {limits.NESTING} deep",
    TOO_WIDE: f"more than {limits.RECORD_FIELDS} fields",
    LONG_NAME: f"a field's name is longer than {limits.NAME_BYTES} bytes",
    NOT_PLAIN: "holds something other than strings, numbers, lists and objects",
    COSTLY_NAMES: "has too many nested values under long names; shorten the names",
}
NO_ROOM = -1
"""The caller must try again with larger arrays."""

LITERAL = -math.nan
"""A cell has this NaN, with its sign set, if its string stood in JSON without quotes."""

# These are the types of item in MessagePack.
_NULL, _BOOLEAN, _WHOLE, _NEGATIVE, _FLOAT, _STRING, _LIST, _MAP, _EXTENSION = range(9)
_DOT, _OPEN, _CLOSE = b".[]"
_BOOLEANS = np.frombuffer(b"falsetrue", np.uint8)
_INFINITY = np.frombuffer(b"-inf", np.uint8)

# Each nested item repeats the names around it. A record's dotted names may take so many bytes for
# each of its cells and its packed bytes, and so many more.
NAMES_PER_CELL, _NAMES_PER_BYTE, SPARE_NAMES = 64, 4, 2048


def _tags() -> Ints:
    """Tabulate the first byte of a MessagePack item.

    Its row has the item's type, and then how many bytes hold its value or length. If none do, the
    last column has that number.
    """
    tags = np.zeros((256, 3), np.int64)
    for first, count, kind in [(0, 128, _WHOLE), (128, 16, _MAP), (144, 16, _LIST),
                               (160, 32, _STRING), (0xC2, 2, _BOOLEAN)]:  # fmt: skip
        tags[first : first + count] = [(kind, 0, value) for value in range(count)]
    tags[224:] = [(_NEGATIVE, 0, value) for value in range(-32, 0)]
    for first, kind, sizes in [
        (0xC4, _STRING, (1, 2, 4)), (0xC7, _EXTENSION, (1, 2, 4)), (0xCB, _FLOAT, (8,)),
        (0xCC, _WHOLE, (1, 2, 4, 8)), (0xD0, _NEGATIVE, (1, 2, 4, 8)), (0xD9, _STRING, (1, 2, 4)),
        (0xD4, _EXTENSION, (0,) * 5), (0xDC, _LIST, (2, 4)), (0xDE, _MAP, (2, 4)),
    ]:  # fmt: skip
        tags[first : first + len(sizes)] = [(kind, size, 0) for size in sizes]
    return tags


_TAGS = _tags()


@inline
def _read_item(text: Bytes, at: int) -> tuple[int, int, int]:
    """Give the type of the item at `at`, its value or length, and where its content starts."""
    tag = text[at]
    kind, size, value = _TAGS[tag, 0], _TAGS[tag, 1], _TAGS[tag, 2]
    if size:
        value = -1 if kind == _NEGATIVE else 0
        for place in range(at + 1, at + 1 + size):
            value = value << 8 | text[np.uint64(place)]
    return kind, value, at + 1 + size


@routine
def write_name(text: Bytes, free: int, frame: Struct, begin: int, end: int, is_string: bool) -> int:
    """Write `parent.key`, `parent.3` or, for the strings of a list, `parent[]`."""
    free = extend(text, free, text, frame.name, frame.name_end)
    if frame.is_list and is_string:
        text[free], text[free + 1] = _OPEN, _CLOSE
        return free + 2
    text[free] = _DOT
    if frame.is_list:
        return write_whole(text, free + 1, np.uint64(frame.index), False, int64(0))
    return extend(text, free + 1, text, begin, end)


@inline
def _set_value(cell: Struct, text: Bytes, free: int, kind: int, value: int, at: int) -> int:
    """Give a cell its value, and return the new end of the used text."""
    cell.number, cell.begin, cell.end = math.nan, free, free
    if kind == _FLOAT:
        cell.number = np.int64(value).view(np.float64)
        if math.isinf(cell.number):  # It is the category that it would be in a table.
            cell.end = free = extend(text, free, _INFINITY, int64(value > 0), int64(4))
            cell.number = math.nan
    elif kind == _STRING:
        cell.begin, cell.end = at, at + value
    elif kind == _BOOLEAN:
        cell.end = free = extend(text, free, _BOOLEANS, 5 * value, 5 + 4 * value)
        cell.number = LITERAL
    elif -EXACT <= value <= EXACT and (value < 0) == (kind == _NEGATIVE):
        cell.number = value
    else:
        size = np.uint64(-value if kind == _NEGATIVE else value)
        cell.end = free = write_whole(text, free, size, kind == _NEGATIVE, int64(0))
        cell.number = LITERAL
    return free


@inline
def _flatten_record(
    out: Cells, frames: StructArray, at: int, end: int, count: int, free: int
) -> tuple[int, int, int]:
    """Flatten `text[at:end]`. Return its fault, the count of cells and the end of the text."""
    text, first = out.text, count
    allowance = free + _NAMES_PER_BYTE * (end - at) + SPARE_NAMES
    kind, size, at = _read_item(text, at)
    if kind != _MAP or size == 0:
        return NOT_AN_OBJECT, count, free
    frames[0].left, frames[0].is_list, depth = size, False, 0
    while depth >= 0:
        frame = frames[depth]
        if frame.left == 0:
            depth -= 1
            continue
        name = name_end = at
        if not frame.is_list:
            kind, size, name = _read_item(text, at)
            if kind != _STRING:
                return NOT_PLAIN, count, free
            at = name_end = name + size
        kind, value, at = _read_item(text, at)
        if count == len(out.cells) or free + 2 * (limits.NAME_BYTES + ROOM) > len(text):
            return NO_ROOM, count, free
        if depth and kind != _NULL and name_end - name <= limits.NAME_BYTES:
            name, name_end = free, write_name(text, free, frame, name, name_end, kind == _STRING)
            free = name_end
        if name_end - name > limits.NAME_BYTES:
            return LONG_NAME, count, free
        if free > allowance + NAMES_PER_CELL * (count - first):
            return COSTLY_NAMES, count, free
        frame.left, frame.index = frame.left - 1, frame.index + 1
        if kind == _EXTENSION:
            return NOT_PLAIN, count, free
        if kind >= _LIST:
            depth += 1
            if depth == limits.NESTING:
                return TOO_DEEP, count, free
            frame = frames[depth]
            frame.left, frame.index, frame.is_list = value, 0, kind == _LIST
            frame.name, frame.name_end = name, name_end
            free = free if value or depth == 1 else name
        elif kind != _NULL:
            if count - first == limits.RECORD_FIELDS:
                return TOO_WIDE, count, free
            cell = out.cells[count]
            cell.key, cell.name, cell.name_end = digest(SEED, text, name, name_end), name, name_end
            free = _set_value(cell, text, free, kind, value, at)
            at += value if kind == _STRING else 0
            count += 1
    return 0, count, free


@monomorphic
@kernel
def flatten(out: Cells, bounds: Ints, frames: StructArray, faults: Bytes) -> int:
    """Fill `out` and `faults`; record `r` is packed in `out.text[bounds[r]:bounds[r + 1]]`.

    Dotted names and digits go after the last record. Return the number of faults, or `NO_ROOM`.
    """
    count, free, faulty = 0, bounds[-1], 0
    out.starts[0] = 0
    for row in range(len(bounds) - 1):
        begin, end = bounds[row], bounds[row + 1]
        fault, new_count, new_free = _flatten_record(out, frames, begin, end, count, free)
        if fault == NO_ROOM:
            return NO_ROOM
        if fault:
            faulty += 1
        else:
            count, free = new_count, new_free
        faults[row], out.starts[row + 1] = fault, count
    return faulty
