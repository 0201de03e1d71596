"""Tables as batches: those of pandas, Polars and Arrow, NumPy's arrays and SciPy's matrices."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np

from streamclf import limits
from streamclf.estimators.columnar import Categorical, from_columns
from streamclf.jit import Floats, Ints
from streamclf.records.batch import Batch
from streamclf.records.decode import from_objects

_CELLS = 1 << 16
_ROWS = 1024


def batches(
    frame: Any,
    label: str,
    classes: Sequence[str] = (),
    slots: Ints | None = None,
    weights: Floats | None = None,
    record_of: Callable[[Any], dict[str, Any]] | None = None,
) -> Iterator[Batch]:
    """Cut a frame into batches. With `slots`, row `r` has the label `classes[slots[r]]`.

    With `record_of`, each row goes through it as a dictionary.
    """
    classes, length = classes or [""], frame.shape[0]
    if record_of:
        records, step = map(record_of, dictionaries(frame)), _ROWS
    else:
        columns = {name: values for name, values in _columns(frame).items() if name != label}
        step = max(1, _CELLS // (len(columns) + 1))
    for first in range(0, length, step):
        rows = slice(first, min(first + step, length))
        given = np.full(rows.stop - first, -1) if slots is None else slots[rows]
        if record_of:
            pairs = zip(islice(records, step), given.tolist(), strict=True)
            batch = from_objects([record | {label: classes[slot]} for record, slot in pairs])
        else:
            part = {name: values[rows] for name, values in columns.items()}
            labels = Categorical(classes, given % len(classes))
            batch = from_columns({**part, label: labels}, len(given))
        batch.weights = None if weights is None else weights[rows]
        yield batch


def is_sparse(frame: Any) -> bool:
    """Tell whether a frame stores no zeros, or is an array too wide to be read with them."""
    if isinstance(frame, np.ndarray):
        return frame.ndim == 2 and frame.shape[1] > limits.RECORD_FIELDS
    kinds = list(getattr(frame, "dtypes", ()))
    stores_no_zeros = bool(kinds) and all(getattr(k, "fill_value", None) == 0 for k in kinds)
    return stores_no_zeros or hasattr(type(frame), "tocsr")


def column_names(frame: Any) -> list[str]:
    """Name the columns of a sparse frame. Those of a matrix have numbers, from 0."""
    return list(map(str, getattr(frame, "columns", range(frame.shape[1]))))


def dictionaries(frame: Any) -> Iterator[dict[str, Any]]:
    """Give each row as a dictionary, without the zeros of a sparse frame."""
    if not is_sparse(frame):
        columns = _columns(frame)
        for first in range(0, frame.shape[0], _ROWS):
            part = [values[first : first + _ROWS].tolist() for values in columns.values()]
            for row in range(min(_ROWS, frame.shape[0] - first)):
                yield {name: values[row] for name, values in zip(columns, part, strict=True)}
        return
    from scipy.sparse import csr_array

    matrix = csr_array(frame.sparse.to_coo() if hasattr(frame, "sparse") else frame, dtype=float)
    names = np.array(frame.columns, object) if hasattr(frame, "columns") else None
    for begin, end in pairwise(matrix.indptr.tolist()):
        keys = matrix.indices[begin:end] if names is None else names[matrix.indices[begin:end]]
        pairs = zip(keys.tolist(), matrix.data[begin:end].tolist(), strict=True)
        yield {str(key): value for key, value in pairs if value}


def as_list(labels: Any) -> list[Any]:
    """Give a column of labels or weights as Python's own objects."""
    if hasattr(labels, "to_pylist"):
        return list(labels.to_pylist())
    if isinstance(labels, np.ndarray):
        return list(labels.ravel().tolist())
    return list(labels.tolist() if hasattr(labels, "tolist") else labels)


def _columns(frame: Any) -> dict[str, np.ndarray]:
    if isinstance(frame, np.ndarray):
        return {str(name): _array_values(values) for name, values in _array_columns(frame)}
    if hasattr(type(frame), "column_names"):
        return dict(zip(frame.column_names, map(_arrow_values, frame.columns), strict=True))
    return {str(name): _values(frame[name]) for name in frame.columns}


def _array_columns(array: np.ndarray) -> list[tuple[Any, np.ndarray]]:
    """An array's columns are its named fields, or have numbers. One of strings alone is texts."""
    if array.dtype.names:
        return [(name, array[name]) for name in array.dtype.names]
    if array.ndim == 1 and all(isinstance(value, str) for value in array):
        return [("text", array)]
    if array.ndim != 2:
        raise ValueError(f"X has the shape {array.shape}; give rows of columns, as reshape does")
    return list(enumerate((np.asarray(array) if isinstance(array, np.matrix) else array).T))


def _array_values(values: np.ndarray) -> np.ndarray:
    if np.ma.isMaskedArray(values):
        return np.array(values.tolist(), object)
    return values.astype(str) if values.dtype.kind == "M" else values


def _arrow_values(column: Any) -> np.ndarray:
    import pyarrow as pa

    from streamclf.records.arrow_columns import as_objects, numbers_of

    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    numbers: np.ndarray | None = numbers_of(column)
    return np.fromiter(as_objects(column), object) if numbers is None else numbers


def _values(column: Any) -> np.ndarray:
    is_time = hasattr(getattr(column, "array", None), "to_pydatetime")
    if is_time and not column.dt.nanosecond.any():
        # Python's times are spelled as pandas spells its own, in a third of the time.
        return np.fromiter(map(str, column.array.to_pydatetime()), object)
    values: np.ndarray = np.asarray(column)
    plain = values.dtype.kind in "fiub" and values.ndim == 1
    return values if plain else np.fromiter(column.to_list(), object)
