"""Making, joining and reordering `Cells`."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamclf.config.stream import FieldsConfig
from streamclf.features.strings import trim
from streamclf.files.numbers import UNREAD
from streamclf.jit import Bytes, Ints, StructArray, int64, kernel
from streamclf.jit.arrays import extend
from streamclf.records.batch import CELL, Cells, field_key

SPANS = ("name", "name_end", "begin", "end")


def column_cells(names: Sequence[str], fields: FieldsConfig) -> tuple[StructArray, bytes]:
    """The cell that each column's values start from, and the text that must open their batch."""
    spelled = {fields.id, fields.label, *fields.categorical, *fields.text, *fields.mail}
    spelled.update(fields.ignore)
    encoded = [name.encode() for name in names]
    lengths = np.array([len(name) for name in encoded])
    cells = np.zeros(len(names), CELL)
    cells["key"] = [field_key(name) for name in names]
    cells["name"] = (np.cumsum(lengths) - lengths) * (lengths > 0)
    cells["name_end"] = cells["name"] + lengths
    cells["number"] = [np.nan if name in spelled else UNREAD for name in names]
    return cells, b"".join(encoded) + b"\n"


def name_of(records: Cells, at: int) -> str:
    cell = records.cells[at]
    return records.text[cell.name : cell.name_end].tobytes().decode(errors="replace")


def starts_of(counts: NDArray[np.int64 | np.bool_]) -> Ints:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def keep(records: Cells, wanted: NDArray[np.bool_]) -> Cells:
    """The same records, with only the wanted cells."""
    return Cells(starts_of(wanted)[records.starts], records.cells.compress(wanted), records.text)


def take(records: Cells, rows: Ints) -> Cells:
    """Some of the records, in any order. They share the text."""
    counts = records.starts[rows + 1] - records.starts[rows]
    starts = starts_of(counts)
    at = np.repeat(records.starts[rows] - starts[:-1], counts) + np.arange(starts[-1])
    return Cells(starts, records.cells.take(at), records.text)


def joined(parts: Sequence[Cells]) -> Cells:
    starts = starts_of(np.concatenate([np.diff(part.starts) for part in parts]))
    cells = np.empty(starts[-1], CELL)
    at = shift = 0
    for part in parts:
        moved = cells[at : at + len(part.cells)]
        moved.view(np.uint8)[:] = part.cells.view(np.uint8)
        for span in SPANS if shift else ():
            moved[span] += shift
        at, shift = at + len(part.cells), shift + len(part.text)
    return Cells(starts, cells, np.concatenate([part.text for part in parts]))


def compact(records: Cells) -> Cells:
    """The same records with a text of their own, which holds only what they use."""
    cells = records.cells.view(np.uint8).copy().view(CELL)  # Far quicker than field by field.
    size = (cells["name_end"] - cells["name"] + cells["end"] - cells["begin"]).sum(dtype=np.int64)
    text = np.empty(size, np.uint8)
    return Cells(records.starts, cells, text[: _move(cells, records.text, text)])


@kernel
def _move(cells: StructArray, old: Bytes, new: Bytes) -> int:
    """Copy each cell's name and value to `new`, and point the cell there."""
    at = 0
    for cell in cells:
        middle = extend(new, at, old, cell.name, cell.name_end)
        end = extend(new, middle, old, cell.begin, cell.end)
        cell.name, cell.name_end, cell.begin, cell.end = at, middle, middle, end
        at = end
    return at


def find(records: Cells, name: str) -> Ints:
    """The index of each record's cell for a field; -1 where it has none."""
    found = np.full(len(records.starts) - 1, -1)
    _find(records, field_key(name), found)
    return found


@kernel
def _find(records: Cells, key: np.uint64, found: Ints) -> None:
    for row in range(len(found)):
        for at in range(records.starts[row], records.starts[row + 1]):
            cell = records.cells[at]
            if cell.key == key:
                begin, end = trim(records.text, int64(cell.begin), int64(cell.end))
                found[row] = at if begin < end or not math.isnan(cell.number) else -1
