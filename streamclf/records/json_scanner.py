"""A kernel that goes from JSON to cells in one pass, for the records that are ordinary.

It gives the cells that msgspec and `flatten` would. It leaves them each record that is wrong, is
near a limit, or repeats a key, so what such a record means is decided in one place.
"""

import math
from typing import NamedTuple

import numpy as np

from streamclf import limits
from streamclf.jit import Bytes, Ints, Struct, StructArray, inline, int64, kernel, struct_dtype
from streamclf.jit.hashing import GOLDEN_RATIO, SEED, digest
from streamclf.jit.simd_bytes import load_uint64
from streamclf.records.batch import Cells
from streamclf.records.flatten import (
    FRAME,
    LITERAL,
    NAMES_PER_CELL,
    NO_ROOM,
    SPARE_NAMES,
    write_name,
)
from streamclf.records.json_tokens import UNUSUAL, byte_at, read_number, read_string, skip_space
from streamclf.records.numbers.digits import ROOM

_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_LIST, _CLOSE_LIST, _QUOTE, _COLON, _COMMA = b'{}[]":,'
_LETTERS = ord("a")
_TRUE, _FALSE, _NULL = (int.from_bytes(word, "little") for word in (b"true", b"false", b"null"))

_SEEN = struct_dtype(
    key=np.uint64,  # the hash of a dotted name
    row=np.int64,  # the record that had it, counting from one
)
_SEEN_BITS = limits.RECORD_FIELDS.bit_length()
"""A record fills at most half of a table of this size."""


class Scratch(NamedTuple):
    """These are the arrays that one `scan` works in."""

    frames: StructArray
    seen: StructArray
    """It is a hash table of the names in the current record. Those of other rows count as gaps."""


def scratch() -> Scratch:
    return Scratch(np.empty(limits.NESTING, FRAME), np.empty(1 << _SEEN_BITS, _SEEN))


@inline
def _is_repeated(seen: StructArray, key: np.uint64, row: int) -> bool:
    """Add a name to those of a record, and tell whether it was among them."""
    slot = int64(key * GOLDEN_RATIO >> np.uint64(64 - _SEEN_BITS))
    while seen[np.uint64(slot)].row == row:
        if seen[np.uint64(slot)].key == key:
            return True
        slot = (slot + 1) & ((1 << _SEEN_BITS) - 1)
    entry = seen[np.uint64(slot)]
    entry.key, entry.row = key, row
    return False


@inline
def _read_scalar(cell: Struct, text: Bytes, at: int) -> tuple[int, bool]:
    """Give a cell the value at `at`. Return the end of the token, and whether it is not null."""
    byte, cell.begin = byte_at(text, at), at
    if byte == _QUOTE:
        cell.number, cell.begin = math.nan, at + 1
        cell.end, at = read_string(text, at + 1)
    elif byte < _LETTERS:
        cell.number, at = read_number(text, at)
        cell.end = at if math.isnan(cell.number) else cell.begin
    else:
        word = int64(load_uint64(text, at))
        four, five = word & 0xFFFFFFFF, word & 0xFFFFFFFFFF
        if four == _NULL:
            return at + 4, False
        at = at + 4 if four == _TRUE else at + 5 if five == _FALSE else UNUSUAL
        cell.number, cell.end = LITERAL, at
    return at, True


@inline
def _closer(frame: Struct) -> int:
    return _CLOSE_LIST if frame.is_list else _CLOSE_OBJECT


@inline
def _read_key(text: Bytes, at: int) -> tuple[int, int]:
    """Give the end of the key whose quote is at `at`, and the start of its value."""
    if byte_at(text, at) != _QUOTE:
        return at, UNUSUAL
    end, at = read_string(text, at + 1)
    if at == UNUSUAL:
        return end, UNUSUAL
    at = skip_space(text, at)
    return end, skip_space(text, at + 1) if byte_at(text, at) == _COLON else UNUSUAL


@inline
def _scan_record(
    out: Cells, scratch: Scratch, row: int, at: int, count: int, free: int
) -> tuple[int, int, int]:
    """Read the object at `at`. Return its end, the count of cells and the end of the text."""
    text, frames, first = out.text, scratch.frames, count
    # `flatten` allows more names than this, by enough for the literals that it copies.
    allowance, per_cell = free + SPARE_NAMES, NAMES_PER_CELL - ROOM
    if byte_at(text, at) != _OPEN_OBJECT:
        return UNUSUAL, count, free
    frames[0].is_list, depth, at = False, 0, at + 1
    for _ in range(limits.RECORD_FIELDS):
        if count == len(out.cells) or free + 2 * (limits.NAME_BYTES + ROOM) > len(text):
            return NO_ROOM, count, free
        frame, at = frames[np.uint64(depth)], skip_space(text, at)
        name = name_end = at + 1
        if not frame.is_list:
            name_end, at = _read_key(text, at)
        if at == UNUSUAL or name_end - name > limits.NAME_BYTES:
            break
        byte = byte_at(text, at)
        if depth:
            name, name_end = free, write_name(text, free, frame, name, name_end, byte == _QUOTE)
            free, frame.index = name_end, frame.index + 1
            if name_end - name > limits.NAME_BYTES or free > allowance + per_cell * (count - first):
                break
        key = digest(SEED, text, name, name_end)
        if not frame.is_list and _is_repeated(scratch.seen, key, row + 1):
            break
        if byte in (_OPEN_OBJECT, _OPEN_LIST):
            depth += 1
            if depth == limits.NESTING:
                break
            frame, at = frames[np.uint64(depth)], skip_space(text, at + 1)
            frame.index, frame.is_list = 0, byte == _OPEN_LIST
            frame.name, frame.name_end = name, name_end
            if byte_at(text, at) != _closer(frame):
                continue
        else:
            cell = out.cells[np.uint64(count)]
            cell.key, cell.name, cell.name_end = key, name, name_end
            at, is_present = _read_scalar(cell, text, at)
            if at == UNUSUAL:
                break
            count, at = count + is_present, skip_space(text, at)
        while byte_at(text, at) == _closer(frames[np.uint64(depth)]):
            depth, at = depth - 1, skip_space(text, at + 1)
            if depth < 0:
                return at, count, free
        if byte_at(text, at) != _COMMA:
            break
        at += 1
    return UNUSUAL, count, free


@kernel
def scan(out: Cells, bounds: Ints, scratch: Scratch, unusual: StructArray) -> int:
    """Fill `out` and `unusual`; record `r` is `out.text[bounds[r]:bounds[r + 1]]`, and is spoilt.

    An unusual record gets no cells. Dotted names go after the last record. Return 0 or `NO_ROOM`.
    """
    text, count, free = out.text, int64(0), bounds[-1] + 1
    out.starts[0] = 0
    for slot in range(len(scratch.seen)):
        scratch.seen[slot].row = 0
    for row in range(len(unusual)):
        begin, end = bounds[row], bounds[row + 1]
        following, text[end] = text[end], 0
        begin = skip_space(text, begin)
        at, new_count, new_free = _scan_record(out, scratch, row, begin, count, free)
        if at == NO_ROOM:
            return NO_ROOM
        unusual[row] = at != end or end - bounds[row] > limits.RECORD_BYTES
        if not unusual[row]:
            count, free = new_count, new_free
        text[end], out.starts[row + 1] = following, count
    return 0
