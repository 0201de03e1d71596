"""Encoding one record at a time, in buffers that are used again.

A batch costs a hundred microseconds however small it is. This costs a few.
"""

from typing import Any

import numpy as np

from streamclf import limits
from streamclf.features import encoding, events
from streamclf.features.encoder import Encoder
from streamclf.features.events import Events
from streamclf.jit.dispatch import prepared
from streamclf.records import flatten
from streamclf.records.batch import CELL, Cells
from streamclf.records.decode import pack, quick_pack

_EMPTY = pack({"": None})


class SingleEncoder:
    """This runs an encoder's kernels on single dictionaries, whose labels it does not read."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._bounds, self._faults = np.zeros(2, np.int64), np.zeros(1, np.uint8)
        self._frames = np.empty(limits.NESTING, flatten.FRAME)
        self._size = self._bounds.data
        self._make_room(1 << 14)
        self._event = events.allocate(1, limits.RECORD_FIELDS, 0, 2 * limits.ID_BYTES)
        self._asking, self._teaching = (encoder.scratch(1, limits.RECORD_FIELDS) for _ in "ab")
        self._teaching.run["learn"] = True
        self._position = self._teaching.rows["position"].data
        self._reports = [s.run.view(np.int64).data for s in (self._asking, self._teaching)]
        flattening = (self._cells, self._bounds, self._frames, self._faults)
        self._flatten = prepared(flatten.flatten, *flattening, strided=False)
        reading = (self._cells, encoder.words, self._asking, self._event)
        self._encode = prepared(encoding.encode, *reading, strided=False)

    def encode(self, record: Any, learn: bool, position: int) -> Events:
        """Give the record as one event, which is valid until the next call.

        `position` counts the records so far, this one included. A bad record raises ValueError,
        and changes nothing.
        """
        try:
            packed = quick_pack(record)
            self._text[: len(packed)] = packed
            self._size[1] = len(packed)
            failed = self._flatten(self._cells, self._bounds, self._frames, self._faults)
        except (TypeError, ValueError, OverflowError, RecursionError):
            failed = True
        if failed:
            self._flatten_with_care(record)

        scratch = self._teaching if learn else self._asking
        self._position[0] = position
        self._encode(self._cells, self._encoder.words, scratch, self._event)
        spans, _, faults, _, _, _ = self._reports[learn]
        if faults:
            reason = self._encoder.reason(self._cells, scratch.rows[0])
            scratch.rows["fault"] = 0
            raise ValueError(reason)
        if spans:
            return self._encoder.tokenised(self._cells, scratch.spans[:spans], self._event)
        return self._event

    def _make_room(self, size: int) -> None:
        cells = np.empty(limits.RECORD_FIELDS + 1, CELL)
        self._cells = Cells(np.zeros(2, np.int64), cells, np.empty(size, np.uint8))
        self._text = self._cells.text.data

    def _flatten_with_care(self, record: Any) -> None:
        try:
            packed = pack(record) if record else _EMPTY
        except RecursionError:
            raise ValueError(flatten.REASONS[flatten.TOO_DEEP]) from None
        self._size[1], failed = len(packed), flatten.NO_ROOM
        while failed == flatten.NO_ROOM:
            if len(packed) <= len(self._text):
                self._text[: len(packed)] = packed
                failed = self._flatten(self._cells, self._bounds, self._frames, self._faults)
            if failed == flatten.NO_ROOM:
                self._make_room(2 * max(len(packed), len(self._text)))
        if failed:
            raise ValueError(flatten.REASONS[self._faults[0]])
