"""A file's records go through the `Reshaper`, as a service's do."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streamclf.features.envelope_warnings import envelope_warnings
from streamclf.features.reshaper import Reshaper
from streamclf.files.chunk import Chunk
from streamclf.records.batch import Cells
from streamclf.records.envelopes.opened import NO_RECORD

_SAMPLE_CELLS = 4096


def reshaped(chunk: Chunk, reshaper: Reshaper) -> Chunk:
    """Give a chunk as the engine reads it, without the rows that hold no record."""
    original = chunk.batch()
    batch, kept, stripped = reshaper.reshape(original, mixed=True)
    if batch is original:
        return chunk
    if chunk.documents is not None:
        chunk.documents[list(stripped)] = None
    objects = None if kept is None else np.array(kept, object)
    chunk = replace(chunk, records=batch.records, errors=batch.errors, kept=objects)
    skipped = [row for row, reason in batch.errors.items() if reason == NO_RECORD]
    return chunk.select(np.delete(np.arange(len(chunk)), skipped)) if skipped else chunk


def warn_of_envelope(records: Cells, reshaper: Reshaper, warn: Callable[[str], None]) -> None:
    """Name an envelope that the first of a file's reshaped records are still in."""
    for warning in envelope_warnings(records.cells["key"][:_SAMPLE_CELLS], reshaper.envelope):
        warn(warning)
