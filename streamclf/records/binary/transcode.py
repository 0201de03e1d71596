"""This module runs the kernels, in a buffer whose size has a bound."""

from typing import NamedTuple

import numpy as np

from streamclf import limits
from streamclf.jit import Bytes, Ints, StructArray
from streamclf.records.binary import avro_kernel, protobuf_kernel
from streamclf.records.binary.layout import TypeTables
from streamclf.records.binary.wire_values import REASONS

_USUAL_GROWTH, _USUAL_RECORD_BYTES = 4, 256
"""These make a first guess at the room that is needed. Too little costs another pass."""
_MOST_ROOM = 2 * limits.RECORD_BYTES
_PROTOBUF_FRAMES = 3 * limits.NESTING
"""Each level of a `google.protobuf.Struct` is three messages."""


class OversizedBatchError(Exception):
    """The records must be decoded in smaller batches. One record alone never raises this.

    Names, symbols and zero values take no room on the wire, so a few bytes may stand for many.
    """


class Transcoded(NamedTuple):
    """Record `r` is the MessagePack in `data[bounds[r]:bounds[r + 1]]`, unless it has an error."""

    data: Bytes
    bounds: Ints
    errors: dict[int, str]


def transcode(format_: str, tables: TypeTables, source: Bytes, spans: StructArray) -> Transcoded:
    """Pack the records that `spans` mark in `source`, which are all Avro or all Protobuf."""
    bounds = np.zeros(len(spans) + 1, np.int64)

    def fits(out: Bytes) -> bool:
        if format_ == "avro":
            frames = np.empty(limits.NESTING, avro_kernel.AVRO_FRAME)
            return avro_kernel.transcode_avro(tables, source, spans, out, bounds, frames)
        frames = np.empty(_PROTOBUF_FRAMES, protobuf_kernel.MESSAGE_FRAME)
        places = np.empty(
            (len(frames), tables.types["count"].max() + 1), protobuf_kernel.FIELD_PLACE
        )
        return protobuf_kernel.transcode_protobuf(
            tables, source, spans, out, bounds, frames, places
        )

    least = _USUAL_GROWTH * (len(source) + len(tables.names))
    for room in (_USUAL_RECORD_BYTES * (len(spans) + 4), _MOST_ROOM):
        if fits(out := np.empty(least + room, np.uint8)):
            faults = spans["fault"]
            errors = {row: REASONS[faults[row]] for row in np.flatnonzero(faults).tolist()}
            return Transcoded(out[: bounds[-1]], bounds, errors)
    raise OversizedBatchError
