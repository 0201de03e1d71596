"""The kernels that assemble prediction records from pieces of JSON."""

import math

import numpy as np

from streamclf.features.events import Events
from streamclf.jit import Bytes, Floats, Ints, StructArray, inline, int64, kernel
from streamclf.jit.bits import trailing_zeros
from streamclf.jit.dispatch import monomorphic
from streamclf.jit.memcpy import copy_bytes
from streamclf.jit.simd_bytes import SCAN_BYTES, places_of
from streamclf.metrics.verdicts import NO_VERDICT, UNSURE
from streamclf.results.strings import Strings

PIECES = [b'{"type":"prediction","id":"', b'","prediction":', b',"proba":{', b'},"verdict":', b"}",
          b"null", b'"unsure"']  # fmt: skip
"""The table of pieces has these, then the end of a record, then the classes as JSON strings."""
_START, _CHOICE, _PROBA, _VERDICT, _CLOSE, _NULL, _UNSURE, _END, _CLASSES = range(9)

_QUOTE, _BACKSLASH, _COMMA, _COLON, _BRACKET = b'"\\,:]'
PADDING = bytes(SCAN_BYTES)
_ESCAPE = np.frombuffer(b"\\u00", np.uint8)
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)


@inline
def _put(out: Bytes, at: int, pieces: Strings, piece: int) -> int:
    return int64(copy_bytes(out, at, pieces.data, pieces.offsets[piece], pieces.offsets[piece + 1]))


@inline
def _put_escaped(out: Bytes, at: int, text: Bytes) -> int:
    for byte in text:
        if byte < 32 or byte == _QUOTE or byte == _BACKSLASH:
            for offset in range(len(_ESCAPE)):
                out[at + offset] = _ESCAPE[offset]
            out[at + 4], out[at + 5] = _HEX[byte >> 4], _HEX[byte & 15]
            at += 6
        else:
            out[at] = byte
            at += 1
    return at


@inline
def _number_end(numbers: Bytes, at: int) -> int:
    """No number is as long as `SCAN_BYTES`."""
    return at + int64(trailing_zeros(places_of(numbers, at, _COMMA, _BRACKET, _BRACKET)))


@monomorphic
@kernel
def write_ids(source: Events, rows: Ints, out: Strings) -> None:
    out.offsets[0] = 0
    for index, row in enumerate(rows):
        event = source.head[row]
        out.offsets[index + 1] = copy_bytes(
            out.data, out.offsets[index], source.text, event.id, event.id_end
        )


@monomorphic
@kernel
def write_predictions(
    ids: Strings,
    choices: Ints,
    verdicts: StructArray,
    proba: Floats,
    numbers: Bytes,
    pieces: Strings,
    out: Strings,
) -> None:
    """Fill `out` with one record a prediction. `numbers` is `proba` in JSON, and `PADDING`."""
    data, at, number = out.data, 0, 1
    out.offsets[0] = 0
    for index, choice in enumerate(choices):
        at = _put(data, at, pieces, _START)
        at = _put_escaped(data, at, ids.data[ids.offsets[index] : ids.offsets[index + 1]])
        at = _put(data, at, pieces, _CHOICE)
        at = _put(data, at, pieces, _CLASSES + choice if choice >= 0 else _NULL)
        at = opened = _put(data, at, pieces, _PROBA)
        for slot in range(proba.shape[1]):
            end = _number_end(numbers, number)
            if choice >= 0 and math.copysign(1.0, proba[index, slot]) > 0:
                data[at] = _COMMA
                at = _put(data, at + (at > opened), pieces, _CLASSES + slot)
                data[at] = _COLON
                at = copy_bytes(data, at + 1, numbers, number, end)
            number = end + 1
        verdict = verdicts[index]
        at = _put(data, at, pieces, _CLOSE if verdict == NO_VERDICT else _VERDICT)
        if verdict != NO_VERDICT:
            at = _put(data, at, pieces, _UNSURE if verdict == UNSURE else _CLASSES + verdict)
        at = out.offsets[index + 1] = _put(data, at, pieces, _END)
