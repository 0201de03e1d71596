"""JSON and Python objects become batches.

A kernel reads ordinary JSON. All else goes by way of MessagePack, which `flatten` reads.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np

from streamclf import limits
from streamclf.jit import Bytes, Ints
from streamclf.records import flatten, json_scanner
from streamclf.records.batch import CELL, Batch, Cells, side_by_side
from streamclf.records.json_size import has_more_items
from streamclf.records.named_cells import spread
from streamclf.records.payloads import Payloads

_decode = msgspec.json.Decoder().decode
quick_pack = msgspec.msgpack.Encoder(decimal_format="number", enc_hook=lambda x: _plain(x)).encode
"""This packs the usual types directly. What it refuses, or packs as an extension, needs `pack`."""
_NOTHING = quick_pack(None)
_TOO_LARGE = f"larger than {limits.RECORD_BYTES >> 20} MiB"
_FAILURES = (ValueError, TypeError, OverflowError, RecursionError, msgspec.MsgspecError)

# These make a first guess at the room that flattening needs. Too little costs another pass.
_PACKED_BYTES_PER_CELL = 8
_CELLS_PER_RECORD = 64
_SPARE_CELLS = 256
_TEXT_BYTES_PER_CELL = 16

_SCANNED_RECORDS = 32
"""Fewer records are not worth a call to the scanner, nor a small file the wait to compile it."""


def from_json(payloads: Sequence[bytes | None]) -> Batch:
    """Make a record of each JSON payload. One that cannot be read is in the batch's `errors`."""
    if len(payloads) < _SCANNED_RECORDS:
        return parse_json(payloads)
    return scan_json(Payloads.of(payloads))


def scan_json(payloads: Payloads) -> Batch:
    """Do what `parse_json` does, with Python objects only for the records that are unusual."""
    first, last = payloads.offsets[0], payloads.offsets[-1]
    data, bounds = np.frombuffer(payloads.data, np.uint8)[first:last], payloads.offsets - first
    unusual, scratch = np.empty(len(payloads), np.bool_), json_scanner.scratch()
    records = _filled(data, bounds, lambda out: json_scanner.scan(out, bounds, scratch, unusual))
    if not len(rows := np.flatnonzero(unusual)):
        return Batch(records)
    rest = parse_json([payloads[row] for row in rows.tolist()])
    errors = {int(rows[at]): reason for at, reason in rest.errors.items()}
    return Batch(side_by_side(records, spread(rest.records, rows, len(payloads))), errors)


def parse_json(payloads: Sequence[bytes | None]) -> Batch:
    """Read any JSON, through Python objects."""
    present: Sequence[Any] = payloads
    try:
        if max(map(len, present), default=0) > limits.RECORD_ITEMS:
            for payload in present:
                _check_size(payload)
        return _flattened(list(map(quick_pack, map(_decode, present))), {})
    except _FAILURES:
        pass
    return _one_by_one(payloads, _pack_json)


def from_objects(records: Sequence[Mapping[Any, Any]]) -> Batch:
    """Make a record of each dictionary."""
    try:
        batch = _flattened(list(map(quick_pack, records)), {})
        if not batch.errors:
            return batch
    except _FAILURES:
        pass
    return _one_by_one(records, pack)


def from_payloads(payloads: Sequence[bytes], parse: Callable[[bytes], Any]) -> Batch:
    """Make a batch with a parser that gives a dictionary, or raises ValueError with a reason."""

    def pack_parsed(payload: bytes) -> bytes:
        if len(payload) > limits.RECORD_BYTES:
            raise ValueError(_TOO_LARGE)
        return pack(parse(payload))

    return _one_by_one(payloads, pack_parsed)


def pack(record: Any) -> bytes:
    """Pack a record as MessagePack, whatever Python types it holds."""
    return quick_pack(_plain(record))


def _check_size(payload: bytes) -> None:
    """Raise ValueError for JSON that is too costly to parse."""
    if len(payload) > limits.RECORD_BYTES:
        raise ValueError(_TOO_LARGE)
    if has_more_items(payload, limits.RECORD_ITEMS):
        raise ValueError(f"more than {limits.RECORD_ITEMS} values, lists and objects")


def _pack_json(payload: bytes | None) -> bytes:
    if not payload:
        raise ValueError("the record is empty")
    _check_size(payload)
    try:
        return quick_pack(_decode(payload))
    except _FAILURES:
        pass
    # Python's own parser takes what Python programs write: NaN, Infinity, half a surrogate pair.
    try:
        return pack(json.loads(payload))
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error.msg} at character {error.pos + 1}") from None
    except UnicodeDecodeError:
        raise ValueError("not valid JSON: the text is not UTF-8") from None


def _plain(value: Any) -> Any:
    """Convert a value to JSON's types, or to bytes. What has no counterpart becomes a string."""
    if value is None or isinstance(value, bool | bytes):
        return value
    if isinstance(value, Mapping):
        return {str(_plain(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        return _plain(value.tolist())
    if isinstance(value, float | Decimal):
        return float(value)
    if isinstance(value, int) and abs(value) < 2**63:
        return int(value)
    return str(value).encode(errors="replace").decode()


def _one_by_one(records: Sequence[Any], packer: Callable[[Any], bytes]) -> Batch:
    """Pack the records separately, so that each failure is put down to its own row."""
    packed, errors = [], {}
    for row, record in enumerate(records):
        try:
            packed.append(packer(record))
        except _FAILURES as error:
            too_deep = isinstance(error, RecursionError)
            errors[row] = flatten.REASONS[flatten.TOO_DEEP] if too_deep else str(error)
            packed.append(_NOTHING)
    return _flattened(packed, errors)


def _flattened(packed: list[bytes], errors: dict[int, str]) -> Batch:
    """Flatten packed records, and add those that are bad to `errors`."""
    bounds = np.cumsum([0, *map(len, packed)])
    return from_packed(np.frombuffer(b"".join(packed), np.uint8), bounds, errors)


def from_packed(data: Bytes, bounds: Ints, errors: dict[int, str]) -> Batch:
    """Flatten records that lie end to end. Each must be well-formed MessagePack."""
    faults = np.empty(len(bounds) - 1, np.uint8)
    frames = np.empty(limits.NESTING, flatten.FRAME)
    records = _filled(data, bounds, lambda out: flatten.flatten(out, bounds, frames, faults))
    for row in faults.nonzero()[0].tolist():
        errors.setdefault(row, flatten.REASONS[faults[row]])
    return Batch(records, errors)


def _filled(data: Bytes, bounds: Ints, fill: Callable[[Cells], int]) -> Cells:
    """Run a kernel on cells whose text begins with `data`, and on more if it gives `NO_ROOM`."""
    room = min(len(data) // _PACKED_BYTES_PER_CELL, _CELLS_PER_RECORD * len(bounds)) + _SPARE_CELLS
    while True:
        text = np.empty(len(data) + _TEXT_BYTES_PER_CELL * room, np.uint8)
        text[: len(data)] = data
        out = Cells(np.empty_like(bounds), np.empty(room, CELL), text)
        if fill(out) != flatten.NO_ROOM:
            return out._replace(cells=out.cells[: out.starts[-1]])
        room *= 4
