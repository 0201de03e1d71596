"""These functions read Arrow's columns as a CSV or JSON file would spell them."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclf import limits
from streamclf.jit import Ints
from streamclf.records.numbers.digits import EXACT

ArrowArray = Any  # pyarrow ships no types.

_ITEM_BYTES = 64
"""An item of a list takes about this much as a Python object."""
_STRINGS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def flatten_structs(table: Any) -> Any:
    """Give each field of a struct a column with a dotted name."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def row_sizes(column: ArrowArray) -> Ints:
    """Give the bytes that each row's strings and lists will take, without decoding them."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        sizes = np.append(row_sizes(column.dictionary), 0)
        return sizes[column.indices.cast(pa.int64()).fill_null(-1).to_numpy()]  # type: ignore[no-any-return]
    if kind in _STRINGS:
        return np.asarray(pc.binary_length(column).fill_null(0), np.int64)
    if pa.types.is_struct(kind):
        return sum(map(row_sizes, column.flatten()), np.zeros(len(column), np.int64))
    if pa.types.is_map(kind):
        return row_sizes(column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if not pa.types.is_nested(kind):
        return np.zeros(len(column), np.int64)
    lengths: Ints = pc.list_value_length(column).fill_null(0).to_numpy().astype(np.int64)
    sizes = lengths * _ITEM_BYTES
    if (is_short := sizes <= limits.RECORD_BYTES).all():
        totals = np.append(0, np.cumsum(row_sizes(column.flatten())))
        sizes += np.diff(np.append(0, totals[np.cumsum(lengths)]))
    else:  # The items of a list that is too long anyway are not worth a number each.
        sizes[is_short] = row_sizes(column.filter(pa.array(is_short)))
    return sizes


def numbers_of(column: ArrowArray) -> Any:
    """Give a column as doubles with NaN for null, or None if doubles would change a value."""
    whole = pa.types.is_integer(column.type)
    if not (whole or pa.types.is_float64(column.type)):
        return None
    numbers = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return None if (np.abs(numbers) >= (EXACT if whole else np.inf)).any() else numbers


def strings_of(column: ArrowArray) -> tuple[Any, bytes]:
    """Give the offsets and the text of a column's values."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_floating(column.type):
        column = pa.array(column.to_numpy(zero_copy_only=False), from_pandas=True)
    if pa.types.is_fixed_size_binary(column.type) or isinstance(column.type, pa.BaseExtensionType):
        values = column.to_pylist()
        column = pa.array([v and (v.hex() if isinstance(v, bytes) else str(v)) for v in values])
    if not (pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type)):
        column = column.cast(pa.string())
    column = column.cast(pa.binary()).fill_null(b"")
    offsets = np.frombuffer(column.buffers()[1], np.int32)[column.offset :][: len(column) + 1]
    return offsets - offsets[0], column.buffers()[2][offsets[0] : offsets[-1]].to_pybytes()


def as_objects(column: ArrowArray) -> list[Any]:
    """Give a column's values as Python objects. Times are strings, as Python's lack nanoseconds."""
    own = pa.concat_arrays([column])  # A cast would decode all the lists behind a slice.
    return own.cast(_plain_type(column.type)).to_pylist(maps_as_pydicts="lossy")  # type: ignore[no-any-return]


def _plain_type(kind: Any) -> Any:
    """Give a type with strings in the place of times, and nothing coded, however it is nested."""
    if pa.types.is_temporal(kind):
        return pa.string()
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _plain_type(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_plain_type(kind.key_type), _plain_type(kind.item_type))
    return pa.large_list(_plain_type(kind.value_type)) if pa.types.is_nested(kind) else kind
