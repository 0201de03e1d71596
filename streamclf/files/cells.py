"""These functions make, filter, reorder and join `Cells`."""

import math
from collections.abc import Sequence

import numpy as np

from streamclf.config.stream import FieldsConfig
from streamclf.jit import Bytes, Ints, StructArray, int64, kernel
from streamclf.jit.arrays import copied, extend, opaque, spans
from streamclf.records.batch import CELL, Cells, field_key, trim
from streamclf.records.named_cells import running_starts
from streamclf.records.numbers.plain import UNREAD

SPANS = ("name", "name_end", "begin", "end")
"""These fields of a cell are places in its text."""


def column_cells(names: Sequence[str], fields: FieldsConfig) -> tuple[StructArray, bytes]:
    """Make a template cell for each column, and the text of names that must open their batch.

    The values of a column with no name, or whose kind is declared, are left as written. The others
    start as `UNREAD`.
    """
    verbatim = fields.verbatim
    encoded = [name.encode() for name in names]
    lengths = np.array([len(name) for name in encoded])
    cells = np.zeros(len(names), CELL)
    cells["key"] = [field_key(name) for name in names]
    cells["name"] = (np.cumsum(lengths) - lengths) * (lengths > 0)
    cells["name_end"] = cells["name"] + lengths
    cells["number"] = [np.nan if name in verbatim or not name else UNREAD for name in names]
    return cells, b"".join(encoded) + b"\n"


def tiled(templates: StructArray, rows: int) -> StructArray:
    """Make a table of [row, column], whose cells are copies of their columns' templates."""
    return np.tile(opaque(templates), (rows, 1)).view(CELL)


def select_rows(records: Cells, rows: Ints) -> Cells:
    """Give some of the records, in any order. They share the text."""
    first, last = records.starts[rows], records.starts[rows + 1]
    cells = records.cells.take(spans(first, last)[1])
    return Cells(running_starts(last - first), cells, records.text)


def concatenate_cells(parts: Sequence[Cells]) -> Cells:
    """Put the records of several parts end to end."""
    starts = running_starts(np.concatenate([np.diff(part.starts) for part in parts]))
    cells = np.empty(starts[-1], CELL)
    at = shift = 0
    for part in parts:
        moved = cells[at : at + len(part.cells)]
        opaque(moved)[:] = opaque(part.cells)
        for span in SPANS if shift else ():
            moved[span] += shift
        at, shift = at + len(part.cells), shift + len(part.text)
    return Cells(starts, cells, np.concatenate([part.text for part in parts]))


def compact(records: Cells) -> Cells:
    """Give the records a text of their own, which holds only what they use."""
    cells = copied(records.cells)
    size = (cells["name_end"] - cells["name"] + cells["end"] - cells["begin"]).sum(dtype=np.int64)
    text = np.empty(size, np.uint8)
    return Cells(records.starts, cells, text[: _copy_spans(cells, records.text, text)])


@kernel
def _copy_spans(cells: StructArray, source: Bytes, target: Bytes) -> int:
    """Copy each cell's name and value to `target`, point the cell there, and return the size."""
    at = 0
    for cell in cells:
        middle = extend(target, at, source, cell.name, cell.name_end)
        end = extend(target, middle, source, cell.begin, cell.end)
        cell.name, cell.name_end, cell.begin, cell.end = at, middle, middle, end
        at = end
    return at


def find(records: Cells, name: str) -> Ints:
    """Give the index of each record's cell for a field, or -1 where it has no value."""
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
