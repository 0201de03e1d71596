"""A stretch of a stream, and where each of its records came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamclf.config.stream import FieldsConfig
from streamclf.files import cells
from streamclf.files.payloads import encode
from streamclf.jit import Ints, StructArray, struct_dtype
from streamclf.records.batch import Batch, Cells

CHUNK_CELLS = 1 << 17
"""Enough to repay the calls on a chunk, and few enough to stay in the processor's cache."""

ORIGIN = struct_dtype(position=np.int64, line=np.int64, file=np.int32, label_delayed=np.bool_,
                feedback=np.bool_)  # fmt: skip
"""A record's row number across the files, and its place in one. `feedback` is a delayed label."""


class Payload(NamedTuple):
    row: int
    key: bytes
    value: bytes
    feedback: bool


@dataclass(frozen=True)
class Chunk:
    records: Cells
    origins: StructArray
    errors: dict[int, str] = field(default_factory=dict)
    documents: NDArray[Any] | None = None
    """Each record's own JSON, where it has any."""
    files: Sequence[str] = ()
    """By `origins.file`, what comes before a line number, such as "a.csv line"."""
    anonymous: bool = False

    @classmethod
    def of(
        cls,
        records: Cells,
        lines: Ints,
        errors: dict[int, str],
        documents: Sequence[bytes] = (),
    ) -> Self:
        origins = np.zeros(len(lines), ORIGIN)
        origins["line"] = lines
        return cls(records, origins, errors, np.array(documents, object) if documents else None)

    def __len__(self) -> int:
        return len(self.origins)

    def batch(self) -> Batch:
        positions = np.ascontiguousarray(self.origins["position"])
        return Batch(self.records, dict(self.errors), positions, anonymous=self.anonymous)

    def payloads(self, fields: FieldsConfig) -> list[Payload]:
        """The readable records as JSON that means to a service what `batch` means to an engine."""
        feedback = self.origins["feedback"].tolist()
        encoded = encode(self.records, self.documents, self.origins, self.errors, fields)
        return [Payload(row, key, value, feedback[row]) for row, key, value in encoded]

    def where(self, row: int) -> str:
        origin = self.origins[row]
        return f"{self.files[origin['file']]} {origin['line']}"

    def readable(self) -> NDArray[np.bool_]:
        mask = np.ones(len(self), bool)
        mask[list(self.errors)] = False
        return mask

    def take(self, rows: Ints) -> Self:
        unreadable = np.flatnonzero(~self.readable()[rows]).tolist() if self.errors else []
        return replace(
            self,
            records=cells.take(self.records, rows),
            origins=self.origins.take(rows),
            errors={row: self.errors[rows[row]] for row in unreadable},
            documents=None if self.documents is None else self.documents[rows],
        )


def joined(chunks: Sequence[Chunk]) -> Chunk:
    errors: dict[int, str] = {}
    rows = 0
    for chunk in chunks:
        errors |= {rows + row: reason for row, reason in chunk.errors.items()}
        rows += len(chunk)
    documents = None
    if any(chunk.documents is not None for chunk in chunks):
        documents = np.concatenate(
            [np.full(len(c), None) if c.documents is None else c.documents for c in chunks]
        )
    return replace(
        chunks[0],
        records=cells.joined([chunk.records for chunk in chunks]),
        origins=np.concatenate([chunk.origins.view(np.uint8) for chunk in chunks]).view(ORIGIN),
        errors=errors,
        documents=documents,
    )
