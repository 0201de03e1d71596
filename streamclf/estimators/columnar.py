"""Columns become cells with no dictionary for each row: only distinct values are decoded."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamclf.jit import Ints
from streamclf.jit.arrays import grown
from streamclf.records.batch import Batch, Cells
from streamclf.records.decode import from_objects
from streamclf.records.named_cells import select_cells
from streamclf.records.numbers.digits import EXACT

_PLAIN = {str, float, type(None)}
"""Values of these types are equal only if they decode alike, which True, 1 and "1" do not."""


class Categorical(NamedTuple):
    """A column whose row `r` has `values[codes[r]]`."""

    values: Sequence[Any]
    codes: Ints

    def tolist(self) -> list[Any]:
        return [self.values[code] for code in self.codes.tolist()]


def from_columns(columns: Mapping[str, np.ndarray | Categorical], length: int) -> Batch:
    """Make the batch that `from_objects` would make of the rows. NaN is missing."""
    coded = list(map(_categorical, columns.values()))
    # One record stands for each distinct value, and one for all of a column's numbers.
    samples = [own.values if isinstance(own, Categorical) else [0.0] for own in coded]
    named = zip(columns, samples, strict=True)
    decoded = from_objects([{name: value} for name, values in named for value in values])
    starts, cells, text = decoded.records
    if decoded.errors or np.diff(starts).max() > 1:  # Lists and objects have several cells.
        rows = zip(*(values.tolist() for values in columns.values()), strict=True)
        return from_objects([dict(zip(columns, row, strict=True)) for row in rows])
    chosen = np.tile(np.cumsum([0, *map(len, samples[:-1])]), (length, 1))
    for at, own in enumerate(coded):
        if isinstance(own, Categorical):
            chosen[:, at] += own.codes
    padded = grown(cells, (len(cells) + 1,))  # A null has no cell.
    table = padded.take(starts[:-1]).take(chosen)
    for at, own in enumerate(coded):
        if not isinstance(own, Categorical):
            table["number"][:, at] = own
    records = Cells(np.arange(length + 1) * len(coded), table.ravel(), text)
    has_cell = np.diff(starts) > 0
    return Batch(records if has_cell.all() else select_cells(records, has_cell[chosen].ravel()))


def _categorical(column: np.ndarray | Categorical) -> np.ndarray | Categorical:
    """Code a column, unless it is one of numbers that doubles hold."""
    if isinstance(column, Categorical) or _is_numeric(column):
        return column
    if column.dtype.kind == "b" and column.ndim == 1:
        return Categorical([False, True], column.astype(np.int64))
    values = column.tolist()
    if not _PLAIN.issuperset(map(type, values)):
        return Categorical(values, np.arange(len(values)))
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return Categorical(list(codes), np.fromiter(map(codes.get, values), np.int64, len(values)))


def _is_numeric(values: np.ndarray) -> bool:
    if values.ndim != 1 or values.dtype.kind not in "fiu":
        return False
    if values.dtype.kind == "f":
        return not np.isinf(values).any()
    return bool(np.abs(values).max(initial=0) <= EXACT)
