"""These functions find, select, rename and add the cells of a field, by its name."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from streamclf.jit import Bytes, Ints, StructArray, int64, kernel
from streamclf.jit.arrays import opaque
from streamclf.jit.hashing import SEED, digest
from streamclf.records.batch import CELL, Cells, as_bytes, field_key

Mask = NDArray[np.bool_]


def running_starts(counts: NDArray[np.int64 | np.bool_]) -> Ints:
    """Give where each of some consecutive runs starts, and where the last ends."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def select_cells(records: Cells, wanted: Mask) -> Cells:
    """Give the same records with only the wanted cells."""
    return Cells(
        running_starts(wanted)[records.starts], records.cells.compress(wanted), records.text
    )


def spread(records: Cells, rows: Ints, count: int) -> Cells:
    """Put records at these rows, among `count` that are otherwise empty."""
    return records._replace(starts=records.starts[np.searchsorted(rows, np.arange(count + 1))])


def cells_in(records: Cells, rows: Mask) -> Mask:
    """Mark the cells of the marked rows."""
    return np.repeat(rows, np.diff(records.starts))


def rows_with(records: Cells, cells: Mask) -> Mask:
    """Mark the rows that have a marked cell."""
    rows = np.zeros(len(records.starts) - 1, np.bool_)
    rows[np.searchsorted(records.starts, np.flatnonzero(cells), side="right") - 1] = True
    return rows


def named(records: Cells, names: Iterable[str]) -> Mask:
    """Mark the cells of these fields."""
    keys = records.cells["key"][: records.starts[-1]]
    marked = np.zeros(len(keys), np.bool_)
    for name in names:
        marked |= keys == field_key(name)
    return marked


def prefixed(records: Cells, prefix: str) -> Mask:
    """Mark the cells whose names begin so."""
    marked = np.empty(records.starts[-1], np.bool_)
    _mark_prefixed(records.cells, records.text, as_bytes(prefix.encode()), marked)
    return marked


def within(records: Cells, name: str) -> Mask:
    """Mark the cells of a field, be it a single value, a list or an object."""
    return named(records, [name, f"{name}[]"]) | prefixed(records, f"{name}.")


def lifted(records: Cells, parent: str, rows: Mask) -> Cells:
    """Replace each of the marked rows with the object that it has in the field `parent`."""
    replaced = cells_in(records, rows)
    wanted = ~replaced | prefixed(records, f"{parent}.")
    inner = select_cells(records, wanted)
    _shorten_names(inner.cells, inner.text, replaced[wanted], len(parent.encode()) + 1)
    return inner


def with_strings(records: Cells, name: str, values: Sequence[str | None]) -> Cells:
    """Set a field in each record for which there is a value, in place of any that it has."""
    rows = np.fromiter(map(bool, values), np.bool_, len(values))
    if not rows.any():
        return records
    pieces = [name.encode(), *map(str.encode, filter(None, values))]
    ends = np.cumsum(np.fromiter(map(len, pieces), np.int64, len(pieces))) + len(records.text)
    cells = np.zeros(len(pieces) - 1, CELL)
    cells["key"], cells["number"] = field_key(name), np.nan
    cells["name"], cells["name_end"] = len(records.text), ends[0]
    cells["begin"], cells["end"] = ends[:-1], ends[1:]
    if (old := named(records, [name])).any():
        records = select_cells(records, ~(old & cells_in(records, rows)))
    own = opaque(records.cells[: records.starts[-1]])
    merged = np.insert(own, records.starts[1:][rows], opaque(cells)).view(CELL)
    text = np.concatenate([records.text, as_bytes(b"".join(pieces))])
    return Cells(records.starts + running_starts(rows), merged, text)


@kernel
def _mark_prefixed(cells: StructArray, text: Bytes, prefix: Bytes, marked: Mask) -> None:
    for index in range(len(marked)):
        name, length = int64(cells[index].name), 0
        room = min(len(prefix), cells[index].name_end - name)
        while length < room and text[name + length] == prefix[length]:
            length += 1
        marked[index] = length == len(prefix)


@kernel
def _shorten_names(cells: StructArray, text: Bytes, marked: Mask, length: int) -> None:
    """Take `length` bytes off the start of each marked cell's name, and give it its new key."""
    for index in range(len(marked)):
        if marked[index]:
            cell = cells[index]
            cell.name += length
            cell.key = digest(SEED, text, int64(cell.name), int64(cell.name_end))
