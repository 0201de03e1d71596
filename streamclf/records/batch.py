"""A batch is the form in which every edge hands records to the engine."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Bytes, Floats, Ints, StructArray, kernel, routine, struct_dtype
from streamclf.jit.hashing import SEED, digest

GENERATED = "_generated_id"
"""A record that has this field did not come with its id, so it is never a re-send."""

CELL = struct_dtype(
    key=np.uint64,  # the `field_key` of the name
    number=np.float64,  # NaN for a string
    name=np.int32,  # the field's dotted name is text[name:name_end]
    name_end=np.int32,
    begin=np.int32,  # a string is text[begin:end]
    end=np.int32,
)
"""A cell is one value of one record.

A null has no cell, and booleans are the strings "true" and "false". A number may have its digits
in `text[begin:end]` as well, and ids, labels and texts then use those.
"""

_SPACE = ord(" ")
_NO_BREAK_SPACE = tuple("\N{NO-BREAK SPACE}".encode())


class Cells(NamedTuple):
    """Record `r` is `cells[starts[r]:starts[r + 1]]`, and `text` holds the names and strings."""

    starts: Ints
    cells: StructArray
    text: Bytes


class Embeddings(NamedTuple):
    """These are the vectors that a sentence encoder gave for a batch."""

    fingerprint: str
    vectors: list[bytes]  # by row, its floats of 32 bits, or nothing


@dataclass
class Batch:
    """A batch has records in the order of processing, and what their edge knows of them.

    A record without an id is called `sources[source[r]]` followed by `positions[r]`.
    """

    records: Cells
    errors: dict[int, str] = field(default_factory=dict)
    """This says, by row, why a record could not be read."""
    positions: Ints | None = None
    """By default, a position is the number of records that have come, this one included."""
    sources: Sequence[str] = ("",)
    source: Ints | None = None
    times_ms: Ints | None = None
    """These are the records' times of arrival, which `fields.time` overrules."""
    weights: Floats | None = None
    """These are the weights that a Python program gave, which `fields.weight` overrules."""
    received_ms: int = 0
    """This is when a service took the batch, by its own clock. Stream time may keep up with it."""
    feedback: NDArray[np.bool_] | None = None
    """This is true for each record that can only be feedback, as on the labels topic."""
    anonymous: bool = False
    """No later record can name one that has no id and has had its label."""
    distinct: bool = False
    """Every record with features is a new event, even if its id has been seen."""
    history: bool = False
    """The records are a finished history in no order: every event is as old as `labels.after`."""
    embeddings: Embeddings | None = None
    """A service has these made before it writes the journal. Otherwise the engine makes them."""

    def __len__(self) -> int:
        return len(self.records.starts) - 1


def as_bytes(data: bytes) -> Bytes:
    """Make a writable copy, since a read-only array would compile each kernel a second time."""
    return np.frombuffer(bytearray(data), np.uint8)


def field_key(name: str) -> np.uint64:
    """Give the hash that stands for a dotted field name."""
    return np.uint64(_key(as_bytes(name.encode())))


@kernel
def _key(name: Bytes) -> np.uint64:
    return digest(SEED, name, 0, len(name))


def name_of(records: Cells, index: int) -> str:
    """Give the dotted name of a cell."""
    cell = records.cells[index]
    return records.text[cell.name : cell.name_end].tobytes().decode(errors="replace")


def cells_of(records: Cells, name: str) -> tuple[Ints, StructArray]:
    """Give the cells of a field: their rows, and copies of them."""
    starts, cells, _ = records
    found = np.flatnonzero(cells["key"][: starts[-1]] == field_key(name))
    return np.searchsorted(starts, found, side="right") - 1, cells.take(found)


def values_of(records: Cells, name: str) -> Iterator[tuple[int, str | float]]:
    """Give the row and the number or trimmed string of each cell of a field, except blank ones."""
    (rows, cells), text = cells_of(records, name), records.text
    columns = (cells[column].tolist() for column in ("number", "begin", "end"))
    for row, number, begin, end in zip(rows.tolist(), *columns, strict=True):
        if not math.isnan(number):
            yield row, number
        elif string := text[begin:end].tobytes().strip():
            yield row, string.decode(errors="replace")


def side_by_side(left: Cells, right: Cells) -> Cells:
    """Give records that each have their cells from `left`, and then those from `right`."""
    starts = left.starts + right.starts
    cells = np.empty(starts[-1], CELL)
    on_left = np.arange(left.starts[-1]) + np.repeat(right.starts[:-1], np.diff(left.starts))
    on_right = np.arange(right.starts[-1]) + np.repeat(left.starts[1:], np.diff(right.starts))
    cells[on_left], cells[on_right] = left.cells[: len(on_left)], right.cells[: len(on_right)]
    for offset in ("name", "name_end", "begin", "end"):
        cells[offset][on_right] += len(left.text)
    return Cells(starts, cells, np.concatenate([left.text, right.text]))


@routine
def trim(text: Bytes, begin: int, end: int) -> tuple[int, int]:
    """Drop white space, no-break spaces included, from both ends of `text[begin:end]`."""
    first, second = _NO_BREAK_SPACE
    while begin < end:
        if text[begin] <= _SPACE:
            begin += 1
        elif text[end - 1] <= _SPACE:
            end -= 1
        elif end - begin > 1 and text[begin] == first and text[begin + 1] == second:
            begin += 2
        elif end - begin > 1 and text[end - 2] == first and text[end - 1] == second:
            end -= 2
        else:
            break
    return begin, end
