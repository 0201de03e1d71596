"""A chunk is a stretch of a stream, and knows where each of its records came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamclf.config.stream import FieldsConfig
from streamclf.files.cells import concatenate_cells, select_rows
from streamclf.files.payloads import encode
from streamclf.jit import Ints, StructArray, struct_dtype
from streamclf.jit.arrays import opaque
from streamclf.records.batch import Batch, Cells

CHUNK_CELLS = 1 << 17
"""This many cells repay the calls on a chunk, and still fit in the processor's cache."""
MIN_ROW_CELLS = 8
"""A narrower row counts as this many cells, since a row has costs of its own."""

ORIGIN = struct_dtype(
    position=np.int64,  # the record's row number across the files, from 1
    line=np.int64,  # its line, row or message number in its own file
    file=np.int32,  # that file, as an index into `Chunk.files`
    label_delayed=np.bool_,  # it is an event whose label was taken off, to follow later
    feedback=np.bool_,  # it is such a label
)


class Payload(NamedTuple):
    """A payload is one record as `publish` sends it, with its row in the chunk."""

    row: int
    key: bytes
    value: bytes
    feedback: bool


@dataclass(frozen=True)
class Chunk:
    """A chunk holds consecutive records, with an `ORIGIN` for each."""

    records: Cells
    origins: StructArray
    errors: dict[int, str] = field(default_factory=dict)
    """This says, by row, why a record could not be read."""
    documents: NDArray[Any] | None = None
    """These are the records' own JSON, where they have any."""
    files: Sequence[str] = ()
    """Each file has the words that come before a line number, such as "a.csv line"."""
    anonymous: bool = False
    """No record in the whole stream has an id; see `Batch.anonymous`."""
    kept: NDArray[Any] | None = None
    """This is the JSON of each record's `results.keep`, if that is set."""

    @classmethod
    def from_lines(
        cls,
        records: Cells,
        lines: Ints,
        errors: dict[int, str],
        documents: Sequence[bytes] = (),
    ) -> Self:
        """Make a chunk whose origins hold only `lines`. The stream fills in the rest."""
        origins = np.zeros(len(lines), ORIGIN)
        origins["line"] = lines
        return cls(records, origins, errors, np.array(documents, object) if documents else None)

    def __len__(self) -> int:
        return len(self.origins)

    def batch(self) -> Batch:
        """Give the records in the form that an engine takes."""
        positions = np.ascontiguousarray(self.origins["position"])
        return Batch(self.records, dict(self.errors), positions, anonymous=self.anonymous)

    def payloads(self, fields: FieldsConfig) -> list[Payload]:
        """Give the readable records as JSON that a service reads as an engine reads `batch`."""
        feedback = self.origins["feedback"].tolist()
        encoded = encode(self.records, self.documents, self.origins, self.errors, fields)
        return [Payload(row, key, value, feedback[row]) for row, key, value in encoded]

    def where(self, row: int) -> str:
        """Name a record's place for a message, as in "a.csv line 3"."""
        origin = self.origins[row]
        return f"{self.files[origin['file']]} {origin['line']}"

    def file_records(self) -> int:
        """Count the records that stand in a file, which a delayed label does not."""
        return len(self) - int(np.count_nonzero(self.origins["feedback"]))

    def readable(self) -> NDArray[np.bool_]:
        """Give a mask of the rows that have no error."""
        mask = np.ones(len(self), bool)
        mask[list(self.errors)] = False
        return mask

    def select(self, rows: Ints) -> Self:
        """Give some of the rows, in any order."""
        unreadable = np.flatnonzero(~self.readable()[rows]).tolist() if self.errors else []
        return replace(
            self,
            records=select_rows(self.records, rows),
            origins=self.origins.take(rows),
            errors={row: self.errors[rows[row]] for row in unreadable},
            documents=None if self.documents is None else self.documents[rows],
            kept=None if self.kept is None else self.kept[rows],
        )


def concatenate_chunks(chunks: Sequence[Chunk]) -> Chunk:
    """Put chunks of one stream end to end."""
    errors: dict[int, str] = {}
    rows = 0
    for chunk in chunks:
        errors |= {rows + row: reason for row, reason in chunk.errors.items()}
        rows += len(chunk)
    return replace(
        chunks[0],
        records=concatenate_cells([chunk.records for chunk in chunks]),
        origins=np.concatenate([opaque(chunk.origins) for chunk in chunks]).view(ORIGIN),
        errors=errors,
        documents=_concatenate_objects(chunks, [chunk.documents for chunk in chunks]),
        kept=_concatenate_objects(chunks, [chunk.kept for chunk in chunks]),
    )


def _concatenate_objects(
    chunks: Sequence[Chunk], columns: Sequence[NDArray[Any] | None]
) -> NDArray[Any] | None:
    if all(column is None for column in columns):
        return None
    pairs = zip(chunks, columns, strict=True)
    return np.concatenate([np.full(len(chunk), None) if c is None else c for chunk, c in pairs])
