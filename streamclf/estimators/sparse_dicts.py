"""A key that a dictionary lacks may be a missing value, or a zero, as in River's `BagOfWords`.

Nothing marks the second kind, so the first examples have to show it.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from streamclf import limits
from streamclf.config.stream import FieldsConfig
from streamclf.records.sparse import (
    SPARSE,
    SparseLayout,
    SparseRow,
    have_unit_length,
    values_by_name,
    without_constant_names,
)

_NUMBERS = (int, float, np.integer, np.floating)
_MEASURED = 0.95
"""A number that was joined to the words is in this share of examples, as few words are."""
_ZEROS = 0.01
"""With a larger share of zeros written out, an absent number is not one."""
_ONES = 0.4
"""Of counts, at least this share are 1."""
_COUNT_DENSITY, _UNIT_DENSITY = 0.5, 0.8
"""Counts, and rows of unit length, fill at most this share of their table."""
_OPEN_ROWS, _OPEN_SHARE = 32, 0.4
"""Names never stop coming if, in so many rows, this share of them occurs only once."""


class SparseDicts:
    """This makes records of dictionaries whose numbers are sparse. Other values are unchanged."""

    def __init__(self, columns: Sequence[str], fields: FieldsConfig) -> None:
        self._layout, self._declared = SparseLayout(columns), set(fields.declared)
        self._no_features = {fields.id, fields.label}

    def record(self, x: Mapping[Any, Any] | str) -> dict[str, Any]:
        if isinstance(x, str):
            return {"text": x}
        if SPARSE in x:  # It is laid out already.
            return {
                str(key): value for key, value in x.items() if str(key) not in self._no_features
            }
        numbers = _numbers_in(x, self._declared)
        record = self._layout.record(numbers)
        if len(numbers) < len(x):
            for key, value in x.items():
                if (name := str(key)) not in numbers and name not in self._no_features:
                    record[name] = value
        return record


def sparse_columns(
    sample: Sequence[Mapping[Any, Any]], names: Sequence[str], fields: FieldsConfig
) -> list[str] | None:
    """Give the columns of a `SparseLayout` for these dictionaries, or None if they need none.

    `names` are the columns of a frame that is known to be sparse.
    """
    # "id" and "label" may be words, without which a row of TF-IDF would not have its length.
    declared = set(fields.declared)
    rows = [_numbers_in(x, declared - {fields.id, fields.label}) for x in sample]
    if looks_sparse(rows):
        layout = SparseLayout.of_common(rows, _MEASURED)
    elif names:
        layout = SparseLayout.choose(rows, names)
    else:
        return None
    return sorted(set(layout.columns) - declared)


def _numbers_in(x: Mapping[Any, Any], declared: Collection[str]) -> dict[str, Any]:
    """Give the numbers of a dictionary, except declared ones, NaN and those past the limit."""
    return {
        name: value
        for key, value in x.items()
        if isinstance(value, _NUMBERS)
        and not isinstance(value, bool)
        and abs(float(value) if isinstance(value, np.generic) else value) <= limits.MAGNITUDE
        and (name := str(key)) not in declared
    }


def looks_sparse(sample: Sequence[SparseRow]) -> bool:
    """Tell whether the rows leave out their zeros, and are no table with missing values."""
    if len(sample) == 1:
        return len(sample[0]) > limits.RECORD_FIELDS and all(sample[0].values())
    varying = without_constant_names(sample)
    by_name = values_by_name(varying)
    values = np.array([value for some in by_name.values() for value in some], float)
    if not len(values) or np.mean(values == 0) > _ZEROS:
        return False
    density = len(values) / (len(sample) * len(by_name))
    if (values % 1 == 0).all() and np.mean(np.abs(values) == 1) >= _ONES:
        return density <= _COUNT_DENSITY
    if have_unit_length(sample) or have_unit_length(varying):
        return density <= _UNIT_DENSITY
    once = np.mean([len(some) == 1 for some in by_name.values()])
    endless = len(sample) >= _OPEN_ROWS and once >= _OPEN_SHARE and values.min() >= 0
    return bool(endless) or len(by_name) > limits.FIELDS // 2
