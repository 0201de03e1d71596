"""The kernel that turns Protobuf's wire format into MessagePack.

Fields may come in any order, and those at their zero value do not come at all. So each message is
first scanned for where its fields are, and then written in the order of their numbers.
"""

import numpy as np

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
from streamclf.records.binary import layout as kinds
from streamclf.records.binary import wire_values as wire
from streamclf.records.binary.layout import TypeTables
from streamclf.records.numbers.digits import write_whole

MESSAGE_FRAME = struct_dtype(
    type=np.int64,
    end=np.int64,  # where the message ends in the source
    header=np.int64,  # where its MessagePack begins
    count=np.int64,  # how many fields have been written
    field=np.int64,  # the next of its type's members to write
    at=np.int64,  # the next place to read in a repeated field, or -1 outside one
    packed_end=np.int64,  # up to here, that field's items have no tags
    list_header=np.int64,  # where that field's MessagePack begins
    list_count=np.int64,
)
"""A frame is a message that the walk is inside."""
FIELD_PLACE = struct_dtype(
    first=np.int64,  # where a field's first tag is, or -1 if it is absent
    stop=np.int64,  # where its last occurrence ends
    value=np.int64,  # the number in that one, or where its bytes begin
)
"""`places[depth, member]` is what the scan of a frame's message found."""

_VARINT, _EIGHT_BYTES, _DELIMITED, _FOUR_BYTES = 0, 1, 2, 5
_WIRE_TYPES = np.full(64, _DELIMITED, np.int64)
_WIRE_TYPES[[kinds.BOOLEAN, kinds.ZIGZAG, kinds.ENUM, kinds.SIGNED, kinds.UNSIGNED]] = _VARINT
_WIRE_TYPES[[kinds.DOUBLE, kinds.FIXED64, kinds.SFIXED64]] = _EIGHT_BYTES
_WIRE_TYPES[[kinds.FLOAT, kinds.FIXED32, kinds.SFIXED32]] = _FOUR_BYTES
_BOOLEANS = np.frombuffer(b"falsetrue", np.uint8)


@inline
def _wire_type(tables: TypeTables, index: int) -> int:
    return int64(_WIRE_TYPES[tables.types[index].kind & 63])


@inline
def _read_value(source: Bytes, at: int, end: int, wire_type: int) -> tuple[int, int]:
    """Give a number, or where delimited bytes begin; and the place after the value."""
    if wire_type == _EIGHT_BYTES:
        return wire.read_little_endian(source, at, end, int64(8))
    if wire_type == _FOUR_BYTES:
        return wire.read_little_endian(source, at, end, int64(4))
    value, at = wire.read_varint(source, at, end)
    if wire_type == _VARINT:
        return value, at
    return at, at + value if wire_type == _DELIMITED and 0 <= value <= end - at else end + 1


@inline
def _find(tables: TypeTables, type_: Struct, number: int) -> int:
    """Give the index, among a type's members, of the one with this number, or -1."""
    low, high = 0, type_.count
    middle = number - 1 if 0 < number <= high else high // 2  # Most are numbered 1, 2, 3...
    while low < high:
        found = tables.members[type_.first + middle].number
        if found == number:
            return int64(middle)
        low, high = (middle + 1, high) if found < number else (low, middle)
        middle = (low + high) // 2
    return -1


@inline
def _scan(
    tables: TypeTables, type_: Struct, source: Bytes, at: int, end: int, places: StructArray
) -> bool:
    """Fill `places` for a message, and tell whether it is well formed."""
    for place in places[: type_.count]:
        place.first, place.stop, place.value = -1, 0, 0
    while at < end:
        tag, after_tag = wire.read_varint(source, at, end)
        value, stop = _read_value(source, after_tag, end, tag & 7)
        if tag < 8 or stop > end:
            return False
        index = _find(tables, type_, tag >> 3)
        if index >= 0:
            field, place = tables.members[type_.first + index], places[index]
            packed = field.presence == kinds.REPEATED and tag & 7 == _DELIMITED
            if tag & 7 != _wire_type(tables, field.type) and not packed:
                return False
            place.first = at if place.first < 0 else place.first
            place.stop, place.value = stop, value
        at = stop
    return True


@inline
def _whole(kind: int, value: int) -> tuple[int, bool]:
    """Give an integer's 64 bits, and whether the first of them is a sign."""
    if kind == kinds.ZIGZAG:
        return wire.unzigzag(value), True
    if kind == kinds.SFIXED32:
        return value << 32 >> 32, True
    return value, kind == kinds.SIGNED or kind == kinds.SFIXED64


@inline
def _put_scalar(
    tables: TypeTables, type_: Struct, source: Bytes, value: int, stop: int, out: Bytes, free: int
) -> int:
    kind = type_.kind
    if kind == kinds.DOUBLE:
        return wire.put_double(out, free, value)
    if kind == kinds.TEXT:
        return wire.put_text(out, free, source, value, stop)
    if kind == kinds.FLOAT:
        return wire.put_float(out, free, value)
    if kind == kinds.BOOLEAN:
        return wire.put_boolean(out, free, value)
    index = _find(tables, type_, value) if kind == kinds.ENUM else -1
    if index >= 0:
        symbol = tables.members[type_.first + index]
        return extend(out, free, tables.names, symbol.name, symbol.name_end)
    value, signed = _whole(kind, value)
    return wire.put_whole(out, free, value, signed or kind == kinds.ENUM)


@routine
def _put_key(kind: int, source: Bytes, place: Struct, out: Bytes, header: int) -> int:
    """Write a map's key as a string, whatever its type."""
    if kind == kinds.TEXT:
        return wire.put_text(out, header, source, place.value, place.stop)
    free = header + wire.HEADER_BYTES
    if kind == kinds.BOOLEAN:
        true = place.value != 0
        return wire.close_string(out, header, extend(out, free, _BOOLEANS, 5 * true, 5 + 4 * true))
    value, signed = _whole(kind, place.value)
    negative = signed and value < 0
    free = write_whole(out, free, np.uint64(-value if negative else value), negative, int64(0))
    return wire.close_string(out, header, free)


@inline
def _next_repeat(
    frame: Struct, field: Struct, wire_type: int, source: Bytes, last_stop: int
) -> tuple[int, bool]:
    """Move `frame.at` past a repeated field's next item. Give its value, if there is one."""
    while frame.at < last_stop:
        if frame.at < frame.packed_end:
            value, frame.at = _read_value(source, frame.at, frame.packed_end, wire_type)
            if frame.at > frame.packed_end:
                frame.at = frame.end + 1
            return value, True
        tag, at = wire.read_varint(source, frame.at, frame.end)
        value, frame.at = _read_value(source, at, frame.end, tag & 7)
        if tag >> 3 == field.number:
            if tag & 7 == wire_type:
                return value, True
            frame.at, frame.packed_end = value, frame.at
    return 0, False


@inline
def _next_item(
    tables: TypeTables, frame: Struct, places: StructArray, source: Bytes, out: Bytes, free: int
) -> tuple[int, int, int, int]:
    """Write the key of a frame's next value, or else close the frame and give the type -1.

    Return the value's type, its number or beginning, its end, and the free place in `out`.
    """
    type_ = tables.types[frame.type]
    named = type_.kind == kinds.RECORD
    while frame.field < type_.count and (named or frame.at >= 0 or not frame.count):
        field, place = tables.members[type_.first + frame.field], places[frame.field]
        if frame.at >= 0:
            wire_type = _wire_type(tables, field.type)
            value, found = _next_repeat(frame, field, wire_type, source, place.stop)
            if found:
                frame.list_count += 1
                return field.type, value, frame.at, free
            is_map = tables.types[field.type].kind == kinds.MAP_ENTRY
            tag = wire.MAP_TAG if is_map else wire.LIST_TAG
            wire.put_tagged(out, frame.list_header, tag, frame.list_count, int64(4))
            frame.at = -1
        elif place.first >= 0 or field.presence == kinds.IMPLICIT:
            frame.count += 1
            if named:
                free = extend(out, free, tables.names, field.name, field.name_end)
            if field.presence != kinds.REPEATED:
                frame.field += 1
                return field.type, place.value, place.stop, free
            frame.at, frame.packed_end = place.first, 0
            frame.list_header, frame.list_count, free = free, 0, free + wire.HEADER_BYTES
            continue
        frame.field += 1
    if named:
        wire.put_tagged(out, frame.header, int64(wire.MAP_TAG), frame.count, int64(4))
    return -1, 0, 0, free if named or frame.count else wire.put_nil(out, free)


@inline
def _open_message(
    tables: TypeTables, frame: Struct, places: StructArray, source: Bytes, out: Bytes, free: int
) -> int:
    """Write what comes before a scanned message's fields, or the whole of a well-known one."""
    type_ = tables.types[frame.type]
    frame.header, frame.count, frame.field, frame.at = free, 0, 0, -1
    if type_.kind == kinds.RECORD:
        return free + wire.HEADER_BYTES
    if type_.kind == kinds.WRAPPER:
        return free
    if type_.kind == kinds.MAP_ENTRY:
        frame.field, key = 1, tables.types[tables.members[type_.first].type]
        return _put_key(key.kind, source, places[0], out, free)
    frame.count = 1
    if type_.kind == kinds.TIMESTAMP:
        return wire.put_timestamp(out, free, places[0].value, places[1].value)
    begin, end = places[0].value, places[0].stop  # These are the digits of Confluent's Decimal.
    if type_.count < 3 or not 0 <= begin <= end <= begin + wire.DECIMAL_BYTES:
        return wire.put_nil(out, free)
    return wire.put_decimal(out, free, source, begin, end, places[2].value << 32 >> 32)


@inline
def _read_message_indexes(
    tables: TypeTables, scope: int, source: Bytes, at: int, end: int
) -> tuple[int, int]:
    """Follow the path by which Confluent's framing names one of a file's messages."""
    steps, at = wire.read_varint(source, at, end)
    index, message = 0, 0
    for _ in range(max(wire.unzigzag(steps), 1)):  # No steps stand for the first message.
        if steps:
            index, at = wire.read_varint(source, at, end)
            index = wire.unzigzag(index)
        if at > end or not 0 <= index < tables.types[scope].count:
            return 0, end + 1
        message = tables.members[tables.types[scope].first + index].type
        scope = tables.types[message].scope
    return message, at


@inline
def _copy_record(
    tables: TypeTables, span: Struct, source: Bytes, out: Bytes, free: int, frames: StructArray,
    places: StructArray,
) -> tuple[int, int]:  # fmt: skip
    """Transcode one record. Return its fault, and the free place in `out`."""
    index, value = _read_message_indexes(tables, span.root, source, span.begin, span.end)
    stop, start, depth, items = span.end, free, 0, 0
    if value > stop:
        return wire.MALFORMED, free
    reserve = 2 * (span.end - span.begin + len(tables.names)) + len(frames)
    while True:
        fault = wire.limit_passed(items, free - start, len(out) - free - reserve)
        if fault:
            return fault, free
        type_, items = tables.types[index], items + 1
        if type_.kind == kinds.TEXT or _wire_type(tables, index) != _DELIMITED:
            free = _put_scalar(tables, type_, source, value, stop, out, free)
        elif depth == len(frames):
            return wire.TOO_DEEP, free
        elif _scan(tables, type_, source, value, stop, places[depth]):
            frames[depth].type, frames[depth].end = index, stop
            free = _open_message(tables, frames[depth], places[depth], source, out, free)
            depth += 1
        else:
            return wire.MALFORMED, free
        while depth:
            frame = frames[depth - 1]
            index, value, stop, free = _next_item(
                tables, frame, places[depth - 1], source, out, free
            )
            if stop > frame.end:
                return wire.MALFORMED, free
            if index >= 0:
                break
            depth -= 1
        if depth == 0:
            return 0, free


@kernel
def transcode_protobuf(
    tables: TypeTables, source: Bytes, spans: StructArray, out: Bytes, bounds: Ints,
    frames: StructArray, places: StructArray,
) -> bool:  # fmt: skip
    """Pack record `r` in `out[bounds[r]:bounds[r + 1]]`, or set its fault. Tell whether all fit."""
    for row in range(len(spans)):
        span = spans[row]
        fault, free = _copy_record(tables, span, source, out, bounds[row], frames, places)
        if fault == wire.NO_ROOM or bounds[row] == len(out):
            return False
        span.fault, bounds[row + 1] = fault, wire.put_nil(out, bounds[row]) if fault else free
    return True
