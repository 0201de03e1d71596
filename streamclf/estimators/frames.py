"""Data frames as batches."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamclf.jit import Floats, Ints
from streamclf.records.batch import Batch, Cells
from streamclf.records.decode import from_objects
from streamclf.records.numbers.digits import EXACT

_CELLS = 1 << 16


def batches(
    frame: Any,
    label: str,
    classes: Sequence[str] = (),
    slots: Ints | None = None,
    weights: Floats | None = None,
) -> Iterator[Batch]:
    """Cut a frame into batches. With `slots`, row `r` has the label `classes[slots[r]]`."""
    if isinstance(frame, np.ndarray):
        columns = dict(enumerate(frame.T))
    else:
        columns = {name: _values(frame[name]) for name in frame.columns if name != label}
    convert = _numbers if columns and all(map(_is_numeric, columns.values())) else _objects
    step = max(1, _CELLS // (len(columns) + 1))
    for first in range(0, len(frame), step):
        rows = slice(first, min(first + step, len(frame)))
        part = {name: values[rows] for name, values in columns.items()}
        given = np.full(rows.stop - first, -1) if slots is None else slots[rows]
        batch = convert(part, label, classes or [""], given)
        batch.weights = None if weights is None else weights[rows]
        yield batch


def _values(column: Any) -> np.ndarray:
    values: np.ndarray = np.asarray(column)
    return values if values.dtype.kind in "fiub" else np.array(column.to_list(), object)


def _is_numeric(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" or (
        values.dtype.kind in "iu" and bool(np.abs(values).max(initial=0) <= EXACT)
    )


def _objects(part: dict[Any, np.ndarray], label: str, classes: Sequence[str], slots: Ints) -> Batch:
    names = [*map(str, part), label]
    columns = [*(values.tolist() for values in part.values()), [classes[s] for s in slots.tolist()]]
    return from_objects([dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)])


def _numbers(part: dict[Any, np.ndarray], label: str, classes: Sequence[str], slots: Ints) -> Batch:
    """Make copies of one row's cells, with the numbers filled in. NaN is missing."""
    models = from_objects([dict.fromkeys(map(str, part), 0.0), *({label: c} for c in classes)])
    if models.errors:
        return _objects(part, label, classes, slots)
    _, pattern, text = models.records
    cells = np.tile(pattern[: len(part) + 1].view(np.uint8), len(slots)).view(pattern.dtype)
    table = cells.reshape(len(slots), -1)
    for index, values in enumerate(part.values()):
        table["number"][:, index] = values
    for edge in ("begin", "end"):
        table[edge][:, -1] = pattern[edge][len(part) :][slots]
    return Batch(Cells(np.arange(len(slots) + 1) * table.shape[1], cells, text))
