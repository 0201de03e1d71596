"""The kernel that turns Avro's binary encoding into MessagePack."""

import numpy as np

from streamclf.jit import Bytes, Ints, Struct, StructArray, inline, int64, kernel, struct_dtype
from streamclf.jit.arrays import extend
from streamclf.records.binary import layout as kinds
from streamclf.records.binary import wire_values as wire
from streamclf.records.binary.layout import TypeTables

AVRO_FRAME = struct_dtype(
    type=np.int64,
    header=np.int64,  # where its MessagePack begins
    count=np.int64,  # how many of its items have been read
    left=np.int64,  # how many more the current block of an array or a map has
)
"""A frame is a record, an array or a map that the walk is inside."""


@inline
def _read_long(source: Bytes, at: int, end: int) -> tuple[int, int]:
    value, at = wire.read_varint(source, at, end)
    return wire.unzigzag(value), at


@inline
def _read_bytes(source: Bytes, at: int, end: int, size: int) -> tuple[int, int]:
    """Give the bounds of `size` bytes or, if that is negative, of as many as the source says."""
    if size < 0:
        size, at = _read_long(source, at, end)
    return at, at + size if 0 <= size <= end - at else end + 1


@inline
def _copy_value(
    tables: TypeTables, type_: Struct, source: Bytes, at: int, end: int, out: Bytes, free: int
) -> tuple[int, int]:
    """Transcode a value that has no parts. Return the places after it, in `source` and `out`."""
    kind = type_.kind
    if kind == kinds.DOUBLE:
        bits, at = wire.read_little_endian(source, at, end, int64(8))
        return at, wire.put_double(out, free, bits)
    if kind == kinds.FLOAT:
        bits, at = wire.read_little_endian(source, at, end, int64(4))
        return at, wire.put_float(out, free, bits)
    if kind == kinds.NULL:
        return at, wire.put_nil(out, free)
    if kind == kinds.BOOLEAN:
        bits, at = wire.read_little_endian(source, at, end, int64(1))
        return at if bits <= 1 else end + 1, wire.put_boolean(out, free, bits)
    if kind == kinds.ZIGZAG or kind == kinds.DATE or kind == kinds.ENUM:
        value, at = _read_long(source, at, end)
        if kind == kinds.ZIGZAG:
            return at, wire.put_whole(out, free, value, True)
        if kind == kinds.DATE:
            return at, wire.put_date(out, free, value)
        if not 0 <= value < type_.count:
            return end + 1, free
        symbol = tables.members[type_.first + value]
        return at, extend(out, free, tables.names, symbol.name, symbol.name_end)
    begin, at = _read_bytes(source, at, end, type_.size)
    if at > end or (kind == kinds.DECIMAL and at - begin > wire.DECIMAL_BYTES):
        return end + 1, free
    if kind == kinds.TEXT:
        return at, wire.put_text(out, free, source, begin, at)
    if kind == kinds.DECIMAL:
        return at, wire.put_decimal(out, free, source, begin, at, type_.scale)
    return at, wire.put_hex(out, free, source, begin, at, kind == kinds.UUID)


@inline
def _next_item(
    tables: TypeTables, frame: Struct, source: Bytes, at: int, end: int, out: Bytes, free: int
) -> tuple[int, int, int]:
    """Write the key of a frame's next item. Return its type, or -1 at the end, and both places."""
    type_ = tables.types[frame.type]
    if type_.kind == kinds.RECORD:
        if frame.count == type_.count:
            return -1, at, free
        field = tables.members[type_.first + frame.count]
        return field.type, at, extend(out, free, tables.names, field.name, field.name_end)
    if frame.left == 0:
        frame.left, at = _read_long(source, at, end)
        if frame.left < 0:  # The block's size in bytes follows.
            frame.left, at = -frame.left, _read_long(source, at, end)[1]
        if frame.left == 0:
            return -1, at, free
    frame.left -= 1
    if type_.kind == kinds.MAP:
        begin, at = _read_bytes(source, at, end, int64(-1))
        free = wire.put_text(out, free, source, begin, at) if at <= end else free
    return tables.members[type_.first].type, at, free


@inline
def _copy_record(
    tables: TypeTables, span: Struct, source: Bytes, at: int, out: Bytes, free: int,
    frames: StructArray,
) -> tuple[int, int, int]:  # fmt: skip
    """Transcode one record. Return its fault, and the places after it."""
    index, end, start, depth, items = span.root, span.end, free, 0, 0
    while at <= end:
        room = len(out) - free - 2 * (end - at) - 2 * len(tables.names)
        fault = wire.limit_passed(items, free - start, room)
        if fault:
            return fault, at, free
        type_, items = tables.types[index], items + 1
        if type_.kind == kinds.UNION:
            branch, at = _read_long(source, at, end)
            if not 0 <= branch < type_.count:
                break
            index = tables.members[type_.first + branch].type
            type_ = tables.types[index]
        if type_.kind == kinds.RECORD or type_.kind == kinds.ARRAY or type_.kind == kinds.MAP:
            if depth == len(frames):
                return wire.TOO_DEEP, at, free
            frame = frames[depth]
            frame.type, frame.header, frame.count, frame.left = index, free, 0, 0
            depth, free = depth + 1, free + wire.HEADER_BYTES
        else:
            at, free = _copy_value(tables, type_, source, at, end, out, free)
        while depth:
            frame = frames[depth - 1]
            index, at, free = _next_item(tables, frame, source, at, end, out, free)
            if index >= 0:
                frame.count += 1
                break
            tag = wire.LIST_TAG if tables.types[frame.type].kind == kinds.ARRAY else wire.MAP_TAG
            wire.put_tagged(out, frame.header, tag, frame.count, int64(4))
            depth -= 1
        if depth == 0 and at <= end:
            return 0, at, free
    return wire.MALFORMED, at, free


@kernel
def transcode_avro(
    tables: TypeTables, source: Bytes, spans: StructArray, out: Bytes, bounds: Ints,
    frames: StructArray,
) -> bool:  # fmt: skip
    """Pack record `r` in `out[bounds[r]:bounds[r + 1]]`, or set its fault. Tell whether all fit.

    A span with a negative `begin` starts where the record before it ends, as in a file's block.
    """
    at, fault = 0, 0
    for row in range(len(spans)):
        span, free = spans[row], bounds[row]
        if span.begin >= 0 or not fault:
            at = span.begin if span.begin >= 0 else at
            fault, at, free = _copy_record(tables, span, source, at, out, free, frames)
        else:
            fault = wire.AFTER_FAULT
        if fault == wire.NO_ROOM or bounds[row] == len(out):
            return False
        if not fault and at < span.end and (row + 1 == len(spans) or spans[row + 1].begin >= 0):
            fault = wire.LEFT_OVER
        span.fault, bounds[row + 1] = fault, wire.put_nil(out, bounds[row]) if fault else free
    return True
