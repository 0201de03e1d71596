"""The encoder's kernels can also run on one record at a time, in buffers that are used again.

A batch costs a hundred microseconds however small it is. This costs a few.
"""

from typing import Any

import numpy as np

from streamclf import limits
from streamclf.features import encode_kernel, events
from streamclf.features.encoder import Encoder
from streamclf.features.event_time import read_instants
from streamclf.features.events import Events
from streamclf.features.tenants import read_tenants
from streamclf.features.vector_reader import BatchVectors
from streamclf.jit.dispatch import prepared
from streamclf.records import flatten
from streamclf.records.batch import CELL, Batch, Cells
from streamclf.records.decode import pack, quick_pack

_FIRST_TEXT_BYTES = 1 << 14
"""The buffer for a packed record starts at this size, and grows when one does not fit."""
_NO_FEATURES = pack({"": None})
"""This stands for an empty dictionary, which is a bad record in a stream but a good one here."""


class SingleEncoder:
    """This encodes one dictionary at a time for an `Encoder`. It does not read labels."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._lacks_vectors = encoder.vectors.finder.lacks_vectors
        self._is_plain = not encoder.declarations.derivations and not encoder.vectors.embedder
        self._narrowest = encoder.vectors.finder.narrowest if self._is_plain else 0
        """A record of fewer cells goes to the kernel as it is."""
        self._bounds, self._faults = np.zeros(2, np.int64), np.zeros(1, np.uint8)
        self._frames = np.empty(limits.NESTING, flatten.FRAME)
        self._allocate_cells(_FIRST_TEXT_BYTES)
        self._buffers = encode_kernel.new_buffers(1, limits.RECORD_FIELDS)
        encoder.configure(self._buffers)
        self._event = events.allocate(1, limits.RECORD_FIELDS, 0, 2 * limits.ID_BYTES)

        # A memoryview reads or writes one number several times faster than NumPy does.
        run = self._buffers.run
        self._learn, self._position = run["learn"].data, self._buffers.statuses["position"].data
        self._span_count, self._fault_count = run["spans"].data, run["faults"].data
        self._packed_bounds, self._instant_count = self._bounds.data, run["instants"].data

        # This is the machine code that batches use, so nothing more is compiled.
        flattening = (self._cells, self._bounds, self._frames, self._faults)
        encoding = (self._cells, encoder.dictionaries, self._buffers, self._event)
        self._flatten = prepared(flatten.flatten, *flattening)
        self._encode = prepared(encode_kernel.encode, *encoding)

    def encode(self, record: Any, learn: bool, position: int) -> Events:
        """Give the record as one event, which is valid until the next call.

        `position` counts the records so far, this one included. A bad record raises ValueError,
        and changes nothing.
        """
        try:
            packed = quick_pack(record)
            self._text[: len(packed)] = packed
            self._packed_bounds[1] = len(packed)
            failed = self._flatten(self._cells, self._bounds, self._frames, self._faults)
        except (TypeError, ValueError, OverflowError, RecursionError):
            failed = True
        if failed:
            self._flatten_slowly(record)
        cells, vectors = self._cells, None
        if self._starts[1] >= self._narrowest and not (
            self._is_plain and self._lacks_vectors(cells)
        ):
            cells, vectors = self._with_outputs(learn)

        self._learn[0], self._position[0] = learn, position
        self._encode(cells, self._encoder.dictionaries, self._buffers, self._event)
        if self._fault_count[0]:
            reason = self._encoder.reason(cells, self._buffers.statuses[0])
            self._buffers.statuses["fault"] = 0
            raise ValueError(reason)
        if self._encoder.tenant_field:
            read_tenants(cells, self._encoder.tenant_field, self._event.head)
        if instants := self._instant_count[0]:
            read_instants(cells, self._buffers.instants[:instants], self._event.features)
        if spans := self._span_count[0]:
            add_tokens = self._encoder.token_adder(cells, self._buffers.spans[:spans], vectors)
            return add_tokens(self._event)
        return self._event

    def _allocate_cells(self, text_bytes: int) -> None:
        # The cell to spare lets `flatten` find that a record is too wide, and not ask for room.
        cells = np.empty(limits.RECORD_FIELDS + 1, CELL)
        self._cells = Cells(np.zeros(2, np.int64), cells, np.empty(text_bytes, np.uint8))
        self._text, self._starts = self._cells.text.data, self._cells.starts.data

    def _flatten_slowly(self, record: Any) -> None:
        """Flatten a record that has unusual types or needs more room, or say why it is bad."""
        try:
            packed = pack(record) if record else _NO_FEATURES
        except RecursionError:
            raise ValueError(flatten.REASONS[flatten.TOO_DEEP]) from None
        self._packed_bounds[1], failed = len(packed), flatten.NO_ROOM
        while failed == flatten.NO_ROOM:
            if len(packed) <= len(self._text):
                self._text[: len(packed)] = packed
                failed = self._flatten(self._cells, self._bounds, self._frames, self._faults)
            if failed == flatten.NO_ROOM:
                self._allocate_cells(2 * max(len(packed), len(self._text)))
        if failed:
            raise ValueError(flatten.REASONS[self._faults[0]])

    def _with_outputs(self, learn: bool) -> tuple[Cells, BatchVectors | None]:
        batch, vectors = self._encoder.vectors.read(Batch(self._cells), learn)
        batch = self._encoder.declarations.with_outputs(batch)
        if batch.errors:
            raise ValueError(batch.errors[0])
        return batch.records, vectors
